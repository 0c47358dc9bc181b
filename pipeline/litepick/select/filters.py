"""Finds what keeps a candidate out of a chain, or from its first step, regardless of the other candidates."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from litepick.backends import CPU_PATHS, DEFAULT_CPU, PLAIN_CPU
from litepick.backends.app_coverage import predicted_coverage, runtime_difference
from litepick.config.runtime_names import uses_compiled_model
from litepick.core.wording import BYTES_PER_MB, number, percent
from litepick.records.artifact import Artifact
from litepick.records.check import CheckedVariant
from litepick.records.generation import DECODE
from litepick.records.match import Match, describe_match, holds
from litepick.records.measurement import Measurement
from litepick.records.selection import Reason
from litepick.select.contender import Contender, Outcome, node_count
from litepick.select.inputs import PHONES
from litepick.select.policies import Policy

BUDGETS_THAT_NEED_A_DEVICE = ("budget_ms", "budget_load_ms", "budget_memory_mb")
SIZE_BUDGETS = ("budget_size_mb", "budget_download_mb")
_SIZE_UNITS = ("MB on disk", "MB to download")
# With an output of another type the Kotlin loader must use the Interpreter, which has no accelerator in LiteRT 2.
_COMPILED_MODEL_OUTPUT_TYPES = ("float32", "int64", "int32", "int8", "uint8", "bool")


def exclusion(contender: Contender, policy: Policy, match: Match) -> Outcome | None:
    """Returns the most basic reason to leave a candidate out of the chain for the devices of `match`, or None."""
    excluded = _basic_exclusion(contender, policy)
    for_other_phones = contender.inputs.platform in PHONES and not match
    if excluded and excluded.reason is Reason.UNAVAILABLE and policy.has_fixed_order and for_other_phones:
        excluded = _basic_exclusion(_without_targets_lacking_delegate(contender), policy)
    return (
        excluded
        or _other_chip(contender, match)
        or next(_device_specific(contender, policy, match), None)
        or _loader_or_variant_exclusion(contender)
    )


def exclusion_elsewhere(contender: Contender, policy: Policy, match: Match) -> Outcome | None:
    """Returns the reason why devices of `match` that were not measured may not even try the candidate, or None."""
    excluded = _basic_exclusion(_without_targets_lacking_delegate(contender), policy)
    if not excluded and (hardware := contender.backend.named_hardware(contender.candidate.options)):
        excluded = Outcome(Reason.DEVICE_SPECIFIC, f"other phones may have no accelerator called {hardware}")
    return excluded or _other_chip(contender, match) or _loader_or_variant_exclusion(contender)


def lead_blockers(contender: Contender, policy: Policy, *, budgets_apply: bool) -> Iterator[Outcome]:
    """Yields each reason why a candidate may not be the first step of a chain. It may still be a fallback."""
    yield from _missed_budgets(contender)
    needed = contender.inputs.settings.lead_coverage
    applies = policy.needs_lead_coverage and contender.backend.partitions_graph and not contender.on_cpu
    if applies and contender.coverage and contender.coverage.share < needed:
        detail = f"{node_count(contender.coverage)}; leading takes {percent(needed)} (policy.lead_coverage)"
        yield Outcome(Reason.COVERAGE, detail, "lead_coverage")
    if not contender.timed:
        yield from (Outcome(Reason.UNMEASURED, detail) for detail in _needs_timing(contender, budgets_apply))
    elif not (is_proven(contender) or _was_asked_for(contender) or contender.inputs.settings.allow_unchecked):
        detail = "a quantized file leads only if it passed on real samples (model.samples)"
        yield Outcome(Reason.NOT_CHECKED, detail, "allow_unchecked")


def failure_of(measurement: Measurement, target: str) -> Outcome | None:
    accuracy = measurement.accuracy
    if measurement.outcome == "inaccurate" or (accuracy and accuracy.status == "failed"):
        detail = measurement.detail or (accuracy.detail if accuracy else "the outputs differ from the CPU's")
        return Outcome(Reason.INACCURATE, f"on {target}: {detail}")
    if measurement.outcome in ("ok", "not_tried", "unavailable"):
        return None
    return Outcome(Reason(measurement.outcome), f"on {target}: {measurement.detail or measurement.outcome}")


def is_checked(variant: CheckedVariant) -> bool:
    return variant.accuracy is not None and variant.accuracy.status == "passed"


def is_proven(contender: Contender) -> bool:
    """Whether the file's accuracy is trusted: it is float, or it passed on real samples.

    Generated inputs say little about the effect of quantizing. A source that was already quantized is trusted too,
    because the user chose it.
    """
    if contender.inputs.check.source.quantized or contender.artifact.has_float_weights:
        return True
    accuracy = contender.variant.accuracy
    return accuracy is not None and (accuracy.status, accuracy.samples) == ("passed", "real")


def sizes_of(artifact: Artifact) -> dict[str, int]:
    """Returns the bytes that each size budget counts. A file whose download size is unknown counts in full."""
    size = artifact.bytes or 0
    return dict(zip(SIZE_BUDGETS, (size, artifact.download_bytes or size), strict=True))


def is_for_chip(match: Match, soc: str) -> bool:
    named = match.get("soc_model")
    return isinstance(named, list) and [name.casefold() for name in named] == [soc.casefold()]


def _without_targets_lacking_delegate(contender: Contender) -> Contender:
    """Keeps only the targets that tried the candidate's delegate, since other devices may have what a target lacks."""
    able = [
        target
        for target in contender.targets
        if any(other.candidate.delegate == contender.backend.name for other in target.tried)
    ]
    return contender if len(able) == len(contender.targets) else replace(contender, targets=able)


def _other_chip(contender: Contender, match: Match) -> Outcome | None:
    if (soc := contender.artifact.soc) and not is_for_chip(match, soc):
        return Outcome(Reason.DEVICE_SPECIFIC, f"it is compiled for {soc} alone")
    return None


def _loader_or_variant_exclusion(contender: Contender) -> Outcome | None:
    """Returns an exclusion by the loader or by `policy.variant`.

    That setting is checked last of all, so that a file which nothing else excludes can be named as the runner-up.
    """
    if refusal := contender.backend.loader_refusal(contender.inputs.platform, contender.candidate.options):
        return Outcome(Reason.LOADER, refusal)
    if contender.inputs.named_variant and not (_is_named(contender) or contender.requested):
        return Outcome(Reason.OTHER_FILE, f"policy.variant is {contender.inputs.settings.variant}", "variant")
    return None


def _is_named(contender: Contender) -> bool:
    """Whether `policy.variant` names the candidate's file or, for a compiled file, the file it was compiled from."""
    named = contender.inputs.named_variant
    return named is not None and named == (
        contender.artifact.parent if contender.artifact.soc else contender.artifact.name
    )


def _basic_exclusion(contender: Contender, policy: Policy) -> Outcome | None:
    compiled_model = uses_compiled_model(contender.inputs.check.app_runtimes.get(contender.inputs.platform))
    if lacking := contender.backend.runtime_refusal(contender.inputs.platform, compiled_model):
        return Outcome(Reason.UNAVAILABLE, lacking)
    # CPU paths are exempt: there such an option is for apps that use the C API, and `policy.native_api` decides.
    switches = contender.backend.compiled_model_lacks if compiled_model and not contender.on_cpu else ()
    if switch := next(filter(contender.candidate.options.get, switches), None):
        return Outcome(Reason.LOADER, f"LiteRT 2 has no {switch} (runtime.android)")
    unreadable = [spec for spec in contender.artifact.outputs if spec.dtype not in _COMPILED_MODEL_OUTPUT_TYPES]
    if compiled_model and unreadable and not contender.on_cpu:
        return Outcome(Reason.LOADER, f"LiteRT 2 cannot read the {unreadable[0].dtype} output {unreadable[0].name!r}")
    excluded = chain(
        _unusable_file(contender),
        filter(None, (failure_of(measurement, target.name) for target, measurement in contender.measurements.items())),
        _wrong_precision(contender),
        _unproven_accuracy(contender, policy),
        _low_coverage(contender),
        _against_settings(contender, policy),
        _not_run(contender),
    )
    return next(excluded, None)


def _unusable_file(contender: Contender) -> Iterator[Outcome]:
    variant, artifact = contender.variant, contender.artifact
    if artifact.status != "built":
        reason = Reason.SKIPPED if artifact.status == "skipped" else Reason.NOT_BUILT
        yield Outcome(reason, artifact.reason or "it has no file")
    if variant.same_as:
        yield Outcome(Reason.DUPLICATE, f"the same file as {variant.same_as}")
    if contender.inputs.platform in variant.unfit_for:
        yield Outcome(Reason.UNFIT, variant.unfit_for[contender.inputs.platform])
    faults = variant.faulty_on.get(contender.inputs.platform, {})
    # XNNPACK runs the nodes that an accelerator does not take, so its faults affect the accelerator too.
    if fault := faults.get(contender.backend.name) or (not contender.on_cpu and faults.get(DEFAULT_CPU)):
        yield Outcome(Reason.UNFIT, fault)
    if contender.backend.name in variant.cannot_run:
        yield Outcome(Reason.CANNOT_RUN, variant.cannot_run[contender.backend.name])
    if not artifact.soc and all(path in variant.cannot_run for path in CPU_PATHS):
        yield Outcome(Reason.CANNOT_RUN, f"there is no CPU path to fall back on: {variant.cannot_run[PLAIN_CPU]}")
    if variant.accuracy and variant.accuracy.status == "failed":
        yield Outcome(Reason.INACCURATE, variant.accuracy.detail)
    # A quantized file has wide limits to allow for rounding. They must not let a wrong conversion pass.
    check = contender.inputs.check
    floats = (other for other in check.variants.values() if other.artifact.is_float32)
    if check.source.main_entry_point.conversion_fault and not any(map(is_checked, floats)):
        yield Outcome(Reason.INACCURATE, check.source.main_entry_point.conversion_fault)


def _wrong_precision(contender: Contender) -> Iterator[Outcome]:
    precision, half = contender.artifact.precision, contender.inputs.check.source.main_entry_point.half_precision
    # A file can be less safe than the source, as a .mlmodel is when it holds token ids as floats.
    if (own := contender.artifact.half_precision) and not own.safe:
        half = own
    # On the CPU, a generator's `decode` runs in the same runtime, and so with the same options.
    if contender.on_cpu and contender.inputs.check.source.generation:
        half = contender.inputs.check.source.entry_point(DECODE).half_precision
    # A file that asks XNNPACK for fp16 counts as fp16 on every delegate. XNNPACK runs the nodes that an accelerator
    # does not take, and Swift cannot switch it off.
    uses_fp16 = (
        contender.backend.uses_fp16(contender.candidate.options, precision) or contender.artifact.fp16_arithmetic
    )
    if uses_fp16 and not half.safe:
        yield Outcome(Reason.HALF_PRECISION, f"the model is not safe in fp16: {half.detail}")
    if contender.inputs.settings.precision == "fp32" and (uses_fp16 or not contender.artifact.is_float32):
        what = "it computes in fp16" if contender.artifact.is_float32 else f"the file is {precision}"
        yield Outcome(Reason.PRECISION, f"{what}, and policy.precision is fp32", "precision")


def _unproven_accuracy(contender: Contender, policy: Policy) -> Iterator[Outcome]:
    inputs, passed_here = contender.inputs, contender.outputs_passed_everywhere
    if not (passed_here and contender.targets[0].evidence == "measured"):
        failures = (
            failure_of(measurement, f"{proxy.name}, as a proxy") for proxy, measurement in contender.proxy_checks
        )
        yield from (failure for failure in failures if failure and failure.reason is Reason.INACCURATE)
    if is_checked(contender.variant) or inputs.settings.allow_unchecked:
        return
    has_checked_file = any(
        is_checked(other) and contender.backend.runs_file(other.artifact) and inputs.platform not in other.unfit_for
        for other in inputs.check.variants.values()
    )
    if contender.backend.runs_converted_model:
        # A target compares a converted model with a checked .tflite, but a .tflite only with itself.
        wanted = contender.requested or (
            policy.has_fixed_order and contender.backend.name in inputs.settings.full_order
        )
        allowed = passed_here or (wanted and not has_checked_file)
    elif contender.artifact.soc:
        allowed = passed_here  # a target compares it with the checked file that it was compiled from
    else:
        allowed = not has_checked_file
    if not allowed:
        why = contender.variant.accuracy.detail if contender.variant.accuracy else "nothing was compared"
        yield Outcome(Reason.NOT_CHECKED, f"its accuracy was not checked: {why}", "allow_unchecked")


def _low_coverage(contender: Contender) -> Iterator[Outcome]:
    coverage, floor = contender.coverage, contender.inputs.settings.min_coverage
    if coverage is None or not contender.backend.partitions_graph:
        return
    if not contender.on_cpu and coverage.share < floor:
        detail = f"{node_count(coverage)}; the floor is {percent(floor)} (policy.min_coverage)"
        yield Outcome(Reason.COVERAGE, detail, "min_coverage")
    predicted = predicted_coverage(contender.inputs.check, contender.candidate)
    if predicted and predicted.expected_to_fail and not _passed_in_app_runtime(contender):
        yield Outcome(Reason.EXPECTED_TO_FAIL, " ".join(predicted.warnings))
    if any(measurement.outcome == "ok" for measurement in contender.measurements.values()):
        return
    if coverage.share == 0 and PLAIN_CPU not in contender.variant.cannot_run:
        yield Outcome(Reason.COVERAGE, node_count(coverage))


def _passed_in_app_runtime(contender: Contender) -> bool:
    """Whether every target ran the app's own runtime release and gave right outputs.

    Only such a run can overrule a predicted fault.
    """
    check = contender.inputs.check
    same = all(
        target.evidence == "measured" and not runtime_difference(check, target.device) for target in contender.targets
    )
    return contender.outputs_passed_everywhere and same


def _against_settings(contender: Contender, policy: Policy) -> Iterator[Outcome]:
    settings, delegate = contender.inputs.settings, contender.backend.name
    if not settings.native_api and (why := contender.backend.native_api_reason(contender.candidate.options)):
        yield Outcome(Reason.NATIVE_API, f"{why}; if the app uses one, set policy.native_api=true", "native_api")
    devices = [target.device for target in contender.targets if target.evidence == "measured"]
    for match in (denial.match for denial in settings.deny if denial.delegate == delegate):
        if not match or any(holds(match, device) for device in devices):
            yield Outcome(Reason.DENIED, f"policy.deny rules it out on {describe_match(match)}", "deny")
    if policy.has_fixed_order and delegate not in settings.full_order and not contender.requested:
        yield Outcome(Reason.NOT_IN_ORDER, f"policy.order leaves out {delegate}", "order")


def _not_run(contender: Contender) -> Iterator[Outcome]:
    """Yields the reasons why a target did not really run the candidate.

    If a target tried the delegate but not this candidate, predictions alone must not admit the candidate.
    """
    backend, candidate = contender.backend, contender.candidate
    for target in contender.targets:
        own = contender.measurements.get(target)
        if backend.on_gpu and target.device.software_gpu:
            yield Outcome(Reason.SOFTWARE_GPU, f"the GPU of {target.name} is a software one, which checks outputs only")
        if own and own.outcome == "ok":
            continue
        lacking = (own.detail or "no such option") if own and own.outcome == "unavailable" else None
        lacking = lacking or target.device.missing.get(backend.name)
        # Every runtime has the fp32 CPU paths, and a phone may have what a proxy lacks.
        if lacking and target.evidence == "measured" and (not contender.on_cpu or backend.uses_fp16(candidate.options)):
            yield Outcome(Reason.UNAVAILABLE, f"on {target.name}: {lacking}")
        tried = [other for other in target.tried if other.candidate.delegate == backend.name]
        on_this_file = [other.outcome for other in tried if other.candidate.variant == candidate.variant]
        if (on_this_file and "ok" not in on_this_file) if contender.on_cpu else tried:
            detail = (own and own.detail) or f"{backend.title} was tried only with other files or options"
            yield Outcome(Reason.NOT_TRIED, f"on {target.name}: {detail}")


def _device_specific(contender: Contender, policy: Policy, match: Match) -> Iterator[Outcome]:
    backend, inputs = contender.backend, contender.inputs
    if (hardware := backend.named_hardware(contender.candidate.options)) and not (match and contender.timed):
        configured = backend.named_hardware(inputs.delegates.combinations(backend.name)[0])
        if inputs.targets or hardware != configured:
            yield Outcome(Reason.DEVICE_SPECIFIC, f"other phones may have no accelerator called {hardware}")
    if backend.device_specific and contender.timed and not match and policy.needs_measured_win:
        yield Outcome(Reason.DEVICE_SPECIFIC, backend.device_specific)


def _missed_budgets(contender: Contender) -> Iterator[Outcome]:
    timings = {target.name: timing for target, timing in contender.timings.items() if target.evidence == "measured"}
    figures: dict[tuple[str, str], dict[str, float | None]] = {
        ("budget_ms", "ms"): {name: timing.ms for name, timing in timings.items()},
        ("budget_load_ms", "ms to load"): {name: timing.median_of("load_ms") for name, timing in timings.items()},
        ("budget_memory_mb", "MB of memory"): {
            name: timing.median_of("peak_memory_mb") for name, timing in timings.items()
        },
    }
    worst: dict[str, tuple[float, str]] = {}
    for (setting, unit), by_target in figures.items():
        value, target = max(((value or 0.0, target) for target, value in by_target.items()), default=(0.0, ""))
        worst[setting] = value, f"{unit} on {target}"
    for (setting, size), unit in zip(sizes_of(contender.artifact).items(), _SIZE_UNITS, strict=True):
        worst[setting] = size / BYTES_PER_MB, unit
    for setting, (value, unit) in worst.items():
        if (budget := getattr(contender.inputs.settings, setting)) and value > budget:
            excess = f"{percent(value / budget - 1)} over policy.{setting}={budget:g}"
            yield Outcome(Reason.OVER_BUDGET, f"{number(value)} {unit}, {excess}", setting, value / budget)


def _was_asked_for(contender: Contender) -> bool:
    """Whether the user asked for the file, by name or through a size budget, and it passed on the available samples."""
    has_size_budget = contender.inputs.settings.size_budget.is_set
    return (_is_named(contender) or has_size_budget) and is_checked(contender.variant)


def _needs_timing(contender: Contender, budgets_apply: bool) -> Iterator[str]:
    if budgets_apply and any(getattr(contender.inputs.settings, key) for key in BUDGETS_THAT_NEED_A_DEVICE):
        yield "it was not timed, so it cannot be held to the budgets"
    if contender.inputs.check.source.quantized or _was_asked_for(contender):
        return
    is_often_slow = contender.artifact.is_dynamic_range or contender.artifact.has_int16_activations
    if is_often_slow and not (contender.on_cpu or contender.artifact.soc):
        yield f"accelerators are often slow on {contender.artifact.precision} files, so they lead there only when timed"
    if not is_proven(contender) and not (contender.artifact.soc and contender.inputs.settings.allow_unchecked):
        yield "a quantized file ships untimed only if it passed on real samples (model.samples)"
