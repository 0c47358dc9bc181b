"""Words the problems that stop a release, and the warnings that a reviewer should read."""

from collections.abc import Iterator

from litepick.backends import DEFAULT_CPU, backend_for, delegates_on
from litepick.backends.estimates import cpu_setting, on_phone_text, on_platform
from litepick.core.errors import suggest
from litepick.core.wording import listed, ms
from litepick.measure.statistics import NOISY_MARGIN
from litepick.records.measurement import TargetResult
from litepick.select.chains import Chain
from litepick.select.classes import Decision
from litepick.select.filters import BUDGETS_THAT_NEED_A_DEVICE, is_checked, is_proven
from litepick.select.groups import DeviceGroup
from litepick.select.inputs import PHONES, MeasuredTarget, is_plain

_MAX_MISSES_SHOWN = 3


def unmeasured_requirements(required: list[str], results: list[TargetResult]) -> Iterator[str]:
    by_name = {result.target: result for result in results}
    for name in sorted(set(required)):
        start, result = f"policy.require_targets names {name!r}", by_name.get(name)
        if result is None:
            remedy = suggest(name, by_name) if by_name else "Add it there."
            yield f"{start}, which is not among `targets` in params.yaml. {remedy}"
        elif result.status == "skipped":
            yield f"{start}, which was skipped: {result.reason}"
        elif result.device and result.device.emulator:
            yield f"{start}, which is an emulator. Its timings are not a phone's, so attach a real one."
        elif result.field:
            yield f"{start}, which is a folder of records from the field. Name a device of your own."
        elif not any(measurement.outcome == "ok" and measurement.rounds for measurement in result.measurements):
            yield f"{start}, on which no candidate could be timed. The report has each one's outcome."


def problem_of(decision: Decision) -> str:
    """Explains why a platform has no plan, and names the candidates that came closest."""
    if problem := _problem_with_named_variant(decision):
        return problem
    platform, max_files, usable = decision.inputs.platform, decision.inputs.settings.max_files, []
    for group in (chain.group for chain in (decision.default, *decision.measured) if chain.group.must_meet_budgets):
        where = f"{platform} ({group.name})" if group.match else platform
        if not any(contender.on_cpu for contender in group.admitted):
            why = decision.inputs.check.source.main_entry_point.conversion_fault or _why_each_file_is_out(group)
            return f"No .tflite is left for {where}. {why}"
        files = sorted({contender.artifact.name for contender in group.admitted if contender.can_lead})
        if not files:
            return f"Nothing may lead on {where}. {_nearest_misses(group)}"
        usable.append(f"{group.name} can use {listed(files)}")
    return (
        f"No choice of files (policy.max_files={max_files}) gives every {platform} device a chain "
        f"that keeps the limits and ends on the CPU: {'; '.join(usable)}. Allow more files, or loosen a budget."
    )


def lacks_flex(decision: Decision) -> bool:
    """Whether a computer's platform has no plan because the model needs Flex ops.

    An app can include the Flex library but a computer's runtime cannot, and that must not stop the release for phones.
    """
    group = decision.default.group
    flex = any(contender.artifact.flex_ops for contender in group.contenders)
    return flex and decision.inputs.platform not in PHONES and not any(contender.on_cpu for contender in group.usable)


def warnings_of(decision: Decision) -> Iterator[str]:
    for target in decision.inputs.emulators:
        yield f"{target.name} is an emulator: it can veto on accuracy, but does not choose for phones."
    if not decision.default.steps:
        return
    yield from _budgets_not_checked(decision)
    yield from _weak_lead(decision.default)
    for chain in (decision.default, *(device_class.chain for device_class in decision.classes)):
        for contender in (*chain.steps, *chain.trials):
            if accuracy := contender.variant.accuracy:
                yield from (f"{contender.artifact.name}: {warning}" for warning in accuracy.warnings)
            if contender.artifact.soc and not (is_checked(contender.variant) or contender.outputs_passed_everywhere):
                artifact = contender.artifact
                yield f"{artifact.name} ships for {artifact.soc}, though nothing has checked its outputs."
    for target in decision.inputs.targets:
        if target in (chain := decision.chain_on(target)).steps[0].timings:
            yield from _overruled_winners(chain, target)
            yield from _too_noisy(chain, target)


def _problem_with_named_variant(decision: Decision) -> str | None:
    inputs, named = decision.inputs, decision.inputs.named_variant
    if named is None:
        return None
    start = f"policy.variant names {inputs.settings.variant!r}"
    plain = [name for name, variant in inputs.check.variants.items() if is_plain(variant.artifact)]
    if named not in plain:
        return f"{start}, which is not among the .tflite variants. {suggest(named, plain)}"
    for chain in (*decision.measured, decision.default):
        exclusions = [
            contender.exclusion
            for contender in chain.group.contenders
            if contender.on_cpu and contender.artifact.name == named
        ]
        if all(exclusions) and (first := next(filter(None, exclusions), None)):
            return (
                f"{start}, which cannot ship to {inputs.platform}: {first.detail.rstrip('.')}. "
                f"Name another, or lift it with policy.{inputs.platform}.variant=null."
            )
    return None


def _why_each_file_is_out(group: DeviceGroup) -> str:
    reasons: dict[str, str] = {}
    for contender in group.contenders:
        if contender.on_cpu and contender.exclusion:
            reasons.setdefault(contender.artifact.name, contender.exclusion.detail.rstrip("."))
    artifacts = (contender.artifact for contender in group.contenders if contender.on_cpu)
    has_source = any(artifact.is_float32 or artifact.listed_as for artifact in artifacts)
    remedy = "The report has every candidate's outcome." if has_source else "An fp32 variant is the likeliest to pass."
    return " ".join([*(f"{name}: {reason}." for name, reason in sorted(reasons.items())), remedy])


def _nearest_misses(group: DeviceGroup) -> str:
    nearest: dict[str, str] = {}
    for contender in sorted(
        group.admitted, key=lambda contender: max(blocker.budget_ratio for blocker in contender.lead_blockers)
    ):
        nearest.setdefault(str(contender), " and ".join(blocker.detail for blocker in contender.lead_blockers))
    misses = " ".join(f"{name}: {detail}." for name, detail in list(nearest.items())[:_MAX_MISSES_SHOWN])
    return f"The nearest misses: {misses} Loosen the policy, or try other variants or targets."


def _budgets_not_checked(decision: Decision) -> Iterator[str]:
    inputs, settings = decision.inputs, decision.inputs.settings
    budgets = [f"policy.{key}={value:g}" for key in BUDGETS_THAT_NEED_A_DEVICE if (value := getattr(settings, key))]
    if budgets and not any(chain.group.measured for chain in (decision.default, *decision.measured)):
        yield f"Nothing was timed on {inputs.platform}, so {listed(budgets)} could not be checked there."
        yield from _budget_unlikely_to_hold(decision)
    for target in inputs.targets:
        if target.evidence == "measured" and (timing := decision.chain_on(target).steps[0].timings.get(target)):
            for key, figure in (("budget_load_ms", "load_ms"), ("budget_memory_mb", "peak_memory_mb")):
                if getattr(settings, key) and all(getattr(round_, figure) is None for round_ in timing.rounds):
                    yield f"{target.name} gave no figure for policy.{key}, so it could not be checked there."


def _budget_unlikely_to_hold(decision: Decision) -> Iterator[str]:
    """Warns of the published phones on which the chain's CPU step is estimated to miss `policy.budget_ms`."""
    platform, budget = decision.inputs.platform, decision.inputs.settings.budget_ms
    step = next((step for step in decision.default.steps if step.backend.name == DEFAULT_CPU), None)
    if budget and step:
        estimated, subject = step.variant, str(step)
        if relatives := step.variant.estimated_relatives(decision.inputs.check.variants.values()):
            estimated = relatives[0]
            subject = f"{step} has no estimate, but the same model as {estimated.artifact.name}"
        estimates = on_platform(estimated.estimates, platform, cpu_setting(step.threads))
        if misses := [on_phone_text(estimate) for estimate in estimates if estimate.latency_ms > budget]:
            yield (
                f"policy.budget_ms={budget:g} is unlikely to hold on every {platform} phone: {subject} is estimated "
                f"to take {listed(misses)}."
            )


def _weak_lead(chain: Chain) -> Iterator[str]:
    """Warns if the first step may miss a limit, was not fully checked, or is not the delegate that was requested."""
    lead = chain.steps[0]
    platform = lead.inputs.platform
    if lead.lead_blockers:
        yield f"The {platform} chain for devices that nobody measured may fall short: {lead.lead_blockers[0].detail}."
    if not is_checked(lead.variant):
        yield f"{platform} ships {lead.artifact.name}, whose accuracy against the source model was not checked."
    elif not (lead.timed or is_proven(lead)):
        yield f"{platform} ships {lead.artifact.name}, which passed on generated inputs only. Set model.samples."
    for backend in map(backend_for, delegates_on(platform) if platform in PHONES else ()):
        if lead.inputs.requests(backend) and backend is not lead.backend:
            details = (
                chain.outcomes[contender.label].detail
                for contender in chain.group.contenders
                if contender.backend is backend
            )
            why = next(details, f"params.yaml lists no {' or '.join(backend.formats)} variant")
            yield f"policy.{backend.lead_setting} is set, but no converted Core ML model can lead on {platform}: {why}."


def _overruled_winners(chain: Chain, target: MeasuredTarget) -> Iterator[str]:
    """Warns once for each setting that ruled out a candidate that is faster than all the allowed ones."""
    lead, named = chain.steps[0], set()
    timed = (contender for contender in chain.group.contenders if target in contender.timings)
    for contender in sorted(timed, key=lambda contender: contender.timings[target].ms):
        cause = contender.exclusion or next(iter(contender.lead_blockers), chain.outcomes[contender.label])
        if not (contender.exclusion or contender.lead_blockers or cause.setting):
            return
        if cause.setting and cause.setting not in named and contender.beats(lead, target):
            named.add(cause.setting)
            yield (
                f"On {target.name}, policy.{cause.setting} turned away {contender} at {contender.timings[target]}, "
                f"against {ms(lead.timings[target].ms)} for the choice: {cause.detail}."
            )


def _too_noisy(chain: Chain, target: MeasuredTarget) -> Iterator[str]:
    """Warns if the first step ties with another candidate only because the timings are too uncertain."""
    lead, tier = chain.steps[0], chain.group.policy.tier
    ours, settings, unsettled = lead.timings[target], lead.inputs.settings, []
    for contender in chain.group.usable:
        if contender is not lead and contender.timed and contender.can_lead and tier(contender) == tier(lead):
            comparison = ours.compared_with(contender.timings[target], settings.tie_share)
            tied = comparison.verdict == "tie" and comparison.ratio > 1 - settings.tie_share
            if tied and comparison.high > 1 + NOISY_MARGIN and ours.ms * (1 - 1 / comparison.high) > settings.tie_ms:
                unsettled.append((comparison, contender))
    if unsettled:
        comparison, contender = max(unsettled, key=lambda pair: pair[0].ratio)
        if min(len(ours.rounds), len(contender.timings[target].rounds)) == 1:
            problem, remedy = "gave too few timings", "A runner that can time them again would settle it."
        else:
            problem, remedy = "was too noisy", "Measure when it is idle, or raise measure.max_rounds."
        yield (
            f"{target.name} {problem} to decide: {lead} takes {comparison.low:.2f} to {comparison.high:.2f} "
            f"times as long as {contender}. {remedy}"
        )
