"""What keeps a candidate out of a chain, or from its first step, whatever the other candidates are."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from litepick.backends import CPU_PATHS, DEFAULT_CPU, PLAIN_CPU
from litepick.backends.app_coverage import predicted_coverage, runtime_difference
from litepick.config.runtime_names import uses_compiled_model
from litepick.core.wording import BYTES_PER_MB, number, percent
from litepick.records.check import CheckedVariant
from litepick.records.match import Match, describe_match, holds
from litepick.records.measurement import Measurement
from litepick.records.selection import Reason
from litepick.select.contender import Contender, Outcome, node_count
from litepick.select.inputs import PHONES
from litepick.select.policies import Policy

BUDGETS_THAT_NEED_A_DEVICE = ("budget_ms", "budget_load_ms", "budget_memory_mb")
# With an output of another type the Kotlin loader must use the Interpreter, which has no accelerator in LiteRT 2.
_COMPILED_MODEL_READS = ("float32", "int64", "int32", "int8", "uint8", "bool")


def exclusion(one: Contender, policy: Policy, match: Match) -> Outcome | None:
    """The most basic reason to leave it out of the chain for the devices of `match`."""
    found = _first_exclusion(one, policy)
    for_other_phones = one.inputs.platform in PHONES and not match
    if found and found.reason is Reason.UNAVAILABLE and policy.has_fixed_order and for_other_phones:
        found = _first_exclusion(_where_it_could_be_tried(one), policy)
    return found or _other_chip(one, match) or next(_device_specific(one, policy, match), None) or _last_exclusion(one)


def exclusion_elsewhere(one: Contender, policy: Policy, match: Match) -> Outcome | None:
    """Why devices of `match` that are not among its targets may not even time it."""
    found = _first_exclusion(_where_it_could_be_tried(one), policy)
    if not found and (hardware := one.backend.named_hardware(one.candidate.options)):
        found = Outcome(Reason.DEVICE_SPECIFIC, f"other phones may have no accelerator called {hardware}")
    return found or _other_chip(one, match) or _last_exclusion(one)


def lead_blockers(one: Contender, policy: Policy, *, budgets_apply: bool) -> Iterator[Outcome]:
    yield from _missed_budgets(one)
    needed = one.inputs.settings.lead_coverage
    applies = policy.needs_lead_coverage and one.backend.partitions_graph and not one.on_cpu
    if applies and one.coverage and one.coverage.share < needed:
        detail = f"{node_count(one.coverage)}; leading takes {percent(needed)} (policy.lead_coverage)"
        yield Outcome(Reason.COVERAGE, detail, "lead_coverage")
    if not one.timed:
        yield from (Outcome(Reason.UNMEASURED, detail) for detail in _needs_timing(one, budgets_apply))
    elif not (is_proven(one) or _was_asked_for(one) or one.inputs.settings.allow_unchecked):
        detail = "a quantized file leads only if it passed on real samples (model.samples)"
        yield Outcome(Reason.NOT_CHECKED, detail, "allow_unchecked")


def failure_of(measurement: Measurement, target: str) -> Outcome | None:
    accuracy = measurement.accuracy
    if measurement.outcome == "inaccurate" or (accuracy and accuracy.status == "failed"):
        found = measurement.detail or (accuracy.detail if accuracy else "the outputs differ from the CPU's")
        return Outcome(Reason.INACCURATE, f"on {target}: {found}")
    if measurement.outcome in ("ok", "not_tried", "unavailable"):
        return None
    return Outcome(Reason(measurement.outcome), f"on {target}: {measurement.detail or measurement.outcome}")


def is_checked(variant: CheckedVariant) -> bool:
    return variant.accuracy is not None and variant.accuracy.status == "passed"


def is_proven(one: Contender) -> bool:
    """Generated inputs say little of what quantizing does. A model that came quantized is the user's own choice."""
    if one.inputs.check.source.quantized or one.artifact.precision in ("fp32", "fp16"):
        return True
    accuracy = one.variant.accuracy
    return accuracy is not None and (accuracy.status, accuracy.samples) == ("passed", "real")


def is_for_chip(match: Match, soc: str) -> bool:
    named = match.get("soc_model")
    return isinstance(named, list) and [name.casefold() for name in named] == [soc.casefold()]


def _where_it_could_be_tried(one: Contender) -> Contender:
    """Other devices may have a delegate that a target lacks."""
    able = [t for t in one.targets if any(other.candidate.delegate == one.backend.name for other in t.tried)]
    return one if len(able) == len(one.targets) else replace(one, targets=able)


def _other_chip(one: Contender, match: Match) -> Outcome | None:
    if (soc := one.artifact.soc) and not is_for_chip(match, soc):
        return Outcome(Reason.DEVICE_SPECIFIC, f"it is compiled for {soc} alone")
    return None


def _last_exclusion(one: Contender) -> Outcome | None:
    """`policy.variant` comes after all else, so that what it alone keeps out can be named as the runner-up."""
    if refusal := one.backend.loader_refusal(one.inputs.platform, one.candidate.options):
        return Outcome(Reason.LOADER, refusal)
    if one.inputs.named_variant and not (_is_named(one) or one.requested):
        return Outcome(Reason.OTHER_FILE, f"policy.variant is {one.inputs.settings.variant}", "variant")
    return None


def _is_named(one: Contender) -> bool:
    named = one.inputs.named_variant
    return named is not None and named == (one.artifact.parent if one.artifact.soc else one.artifact.name)


def _first_exclusion(one: Contender, policy: Policy) -> Outcome | None:
    compiled_model = uses_compiled_model(one.inputs.check.app_runtimes.get(one.inputs.platform))
    if lacking := one.backend.runtime_refusal(one.inputs.platform, compiled_model):
        return Outcome(Reason.UNAVAILABLE, lacking)
    # On the CPU, such an option is for an app that calls the C API, which `policy.native_api` settles.
    switches = one.backend.compiled_model_lacks if compiled_model and not one.on_cpu else ()
    if switch := next(filter(one.candidate.options.get, switches), None):
        return Outcome(Reason.LOADER, f"LiteRT 2 has no {switch} (runtime.android)")
    unreadable = [spec for spec in one.artifact.outputs if spec.dtype not in _COMPILED_MODEL_READS]
    if compiled_model and unreadable and not one.on_cpu:
        return Outcome(Reason.LOADER, f"LiteRT 2 cannot read the {unreadable[0].dtype} output {unreadable[0].name!r}")
    found = chain(
        _unusable_file(one),
        filter(None, (failure_of(measurement, target.name) for target, measurement in one.measurements.items())),
        _wrong_precision(one),
        _unproven_accuracy(one, policy),
        _low_coverage(one),
        _against_settings(one, policy),
        _not_run(one),
    )
    return next(found, None)


def _unusable_file(one: Contender) -> Iterator[Outcome]:
    variant, artifact = one.variant, one.artifact
    if artifact.status != "built":
        reason = Reason.SKIPPED if artifact.status == "skipped" else Reason.NOT_BUILT
        yield Outcome(reason, artifact.reason or "it has no file")
    if variant.same_as:
        yield Outcome(Reason.DUPLICATE, f"the same file as {variant.same_as}")
    if one.inputs.platform in variant.unfit_for:
        yield Outcome(Reason.UNFIT, variant.unfit_for[one.inputs.platform])
    faults = variant.faulty_on.get(one.inputs.platform, {})
    # What an accelerator leaves goes to XNNPACK, so it shares XNNPACK's faults.
    if fault := faults.get(one.backend.name) or (not one.on_cpu and faults.get(DEFAULT_CPU)):
        yield Outcome(Reason.UNFIT, fault)
    if one.backend.name in variant.cannot_run:
        yield Outcome(Reason.CANNOT_RUN, variant.cannot_run[one.backend.name])
    if not artifact.soc and all(path in variant.cannot_run for path in CPU_PATHS):
        yield Outcome(Reason.CANNOT_RUN, f"there is no CPU path to fall back on: {variant.cannot_run[PLAIN_CPU]}")
    if variant.accuracy and variant.accuracy.status == "failed":
        yield Outcome(Reason.INACCURATE, variant.accuracy.detail)
    # The wide limits for a quantized file are for its rounding. They must not let a wrong conversion through.
    check = one.inputs.check
    floats = (other for other in check.variants.values() if other.artifact.precision == "fp32")
    if check.source.main_entry_point.conversion_fault and not any(map(is_checked, floats)):
        yield Outcome(Reason.INACCURATE, check.source.main_entry_point.conversion_fault)


def _wrong_precision(one: Contender) -> Iterator[Outcome]:
    precision, half = one.artifact.precision, one.inputs.check.source.main_entry_point.half_precision
    # Any step may end up on XNNPACK: it runs what an accelerator leaves, and Swift cannot switch it off.
    uses_fp16 = one.backend.uses_fp16(one.candidate.options, precision) or one.artifact.fp16_arithmetic
    if uses_fp16 and not half.safe:
        yield Outcome(Reason.HALF_PRECISION, f"the model is not safe in fp16: {half.detail}")
    if one.inputs.settings.precision == "fp32" and (uses_fp16 or precision != "fp32"):
        what = "it computes in fp16" if precision == "fp32" else f"the file is {precision}"
        yield Outcome(Reason.PRECISION, f"{what}, and policy.precision is fp32", "precision")


def _unproven_accuracy(one: Contender, policy: Policy) -> Iterator[Outcome]:
    inputs, passed_here = one.inputs, one.outputs_passed_everywhere
    if not (passed_here and one.targets[0].evidence == "measured"):
        failures = (failure_of(measurement, f"{proxy.name}, as a proxy") for proxy, measurement in one.proxy_checks)
        yield from (failure for failure in failures if failure and failure.reason is Reason.INACCURATE)
    if is_checked(one.variant) or inputs.settings.allow_unchecked:
        return
    has_checked_file = any(
        is_checked(other) and one.backend.runs_file(other.artifact) and inputs.platform not in other.unfit_for
        for other in inputs.check.variants.values()
    )
    if one.backend.runs_converted_model:
        # A target compares a converted model with a checked .tflite, but a .tflite only with itself.
        wanted = one.requested or (policy.has_fixed_order and one.backend.name in inputs.settings.full_order)
        allowed = passed_here or (wanted and not has_checked_file)
    elif one.artifact.soc:
        allowed = passed_here  # a target compares it with the checked file that it was compiled from
    else:
        allowed = not has_checked_file
    if not allowed:
        why = one.variant.accuracy.detail if one.variant.accuracy else "nothing was compared"
        yield Outcome(Reason.NOT_CHECKED, f"its accuracy was not checked: {why}", "allow_unchecked")


def _low_coverage(one: Contender) -> Iterator[Outcome]:
    coverage, floor = one.coverage, one.inputs.settings.min_coverage
    if coverage is None or not one.backend.partitions_graph:
        return
    if not one.on_cpu and coverage.share < floor:
        detail = f"{node_count(coverage)}; the floor is {percent(floor)} (policy.min_coverage)"
        yield Outcome(Reason.COVERAGE, detail, "min_coverage")
    predicted = predicted_coverage(one.inputs.check, one.candidate)
    if predicted and predicted.expected_to_fail and not _was_right_in_the_apps_runtime(one):
        yield Outcome(Reason.EXPECTED_TO_FAIL, " ".join(predicted.warnings))
    if any(measurement.outcome == "ok" for measurement in one.measurements.values()):
        return
    if coverage.share == 0 and PLAIN_CPU not in one.variant.cannot_run:
        yield Outcome(Reason.COVERAGE, node_count(coverage))


def _was_right_in_the_apps_runtime(one: Contender) -> bool:
    """A run that compared no outputs, or that used another release, cannot overrule a predicted fault."""
    check = one.inputs.check
    same = all(target.evidence == "measured" and not runtime_difference(check, target.device) for target in one.targets)
    return one.outputs_passed_everywhere and same


def _against_settings(one: Contender, policy: Policy) -> Iterator[Outcome]:
    settings, delegate = one.inputs.settings, one.backend.name
    if not settings.native_api and (why := one.backend.native_api_reason(one.candidate.options)):
        yield Outcome(Reason.NATIVE_API, f"{why}; if the app uses one, set policy.native_api=true", "native_api")
    devices = [target.device for target in one.targets if target.evidence == "measured"]
    for match in (denial.match for denial in settings.deny if denial.delegate == delegate):
        if not match or any(holds(match, device) for device in devices):
            yield Outcome(Reason.DENIED, f"policy.deny rules it out on {describe_match(match)}", "deny")
    if policy.has_fixed_order and delegate not in settings.full_order and not one.requested:
        yield Outcome(Reason.NOT_IN_ORDER, f"policy.order leaves out {delegate}", "order")


def _not_run(one: Contender) -> Iterator[Outcome]:
    """Where a target tried the delegate, a candidate that it passed over must not get in on predictions."""
    backend, candidate = one.backend, one.candidate
    for target in one.targets:
        own = one.measurements.get(target)
        if backend.on_gpu and target.device.software_gpu:
            yield Outcome(Reason.SOFTWARE_GPU, f"the GPU of {target.name} is a software one, which checks outputs only")
        if own and own.outcome == "ok":
            continue
        lacking = (own.detail or "no such option") if own and own.outcome == "unavailable" else None
        lacking = lacking or target.device.missing.get(backend.name)
        # Every runtime has the fp32 CPU paths, and a phone may have what a proxy lacks.
        if lacking and target.evidence == "measured" and (not one.on_cpu or backend.uses_fp16(candidate.options)):
            yield Outcome(Reason.UNAVAILABLE, f"on {target.name}: {lacking}")
        tried = [other for other in target.tried if other.candidate.delegate == backend.name]
        on_this_file = [other.outcome for other in tried if other.candidate.variant == candidate.variant]
        if (on_this_file and "ok" not in on_this_file) if one.on_cpu else tried:
            detail = (own and own.detail) or f"{backend.title} was tried only with other files or options"
            yield Outcome(Reason.NOT_TRIED, f"on {target.name}: {detail}")


def _device_specific(one: Contender, policy: Policy, match: Match) -> Iterator[Outcome]:
    backend, inputs = one.backend, one.inputs
    if (hardware := backend.named_hardware(one.candidate.options)) and not (match and one.timed):
        configured = backend.named_hardware(inputs.delegates.combinations(backend.name)[0])
        if inputs.targets or hardware != configured:
            yield Outcome(Reason.DEVICE_SPECIFIC, f"other phones may have no accelerator called {hardware}")
    if backend.device_specific and one.timed and not match and policy.needs_measured_win:
        yield Outcome(Reason.DEVICE_SPECIFIC, backend.device_specific)


def _missed_budgets(one: Contender) -> Iterator[Outcome]:
    timings = {target.name: timing for target, timing in one.timings.items() if target.evidence == "measured"}
    figures: dict[tuple[str, str], dict[str, float | None]] = {
        ("budget_ms", "ms"): {name: timing.ms for name, timing in timings.items()},
        ("budget_load_ms", "ms to load"): {name: timing.median_of("load_ms") for name, timing in timings.items()},
        ("budget_memory_mb", "MB of memory"): {name: t.median_of("peak_memory_mb") for name, t in timings.items()},
        ("budget_size_mb", "MB"): {"disk": (one.artifact.bytes or 0) / BYTES_PER_MB},
    }
    for (setting, unit), by_place in figures.items():
        budget = getattr(one.inputs.settings, setting)
        worst, place = max(((value or 0.0, place) for place, value in by_place.items()), default=(0.0, ""))
        if budget and worst > budget:
            excess = f"{percent(worst / budget - 1)} over policy.{setting}={budget:g}"
            yield Outcome(Reason.OVER_BUDGET, f"{number(worst)} {unit} on {place}, {excess}", setting, worst / budget)


def _was_asked_for(one: Contender) -> bool:
    """By its name or by a limit on size. It must still have passed on whatever samples there are."""
    return (_is_named(one) or one.inputs.settings.budget_size_mb is not None) and is_checked(one.variant)


def _needs_timing(one: Contender, budgets_apply: bool) -> Iterator[str]:
    if budgets_apply and any(getattr(one.inputs.settings, key) for key in BUDGETS_THAT_NEED_A_DEVICE):
        yield "it was not timed, so it cannot be held to the budgets"
    if one.inputs.check.source.quantized or _was_asked_for(one):
        return
    if one.artifact.precision in ("dynamic", "int16") and not (one.on_cpu or one.artifact.soc):
        yield f"accelerators are often slow on {one.artifact.precision} files, so they lead there only when timed"
    if not is_proven(one) and not (one.artifact.soc and one.inputs.settings.allow_unchecked):
        yield "a quantized file ships untimed only if it passed on real samples (model.samples)"
