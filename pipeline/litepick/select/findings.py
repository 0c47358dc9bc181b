"""What stops a release, and what a reviewer should know even when nothing does."""

from collections.abc import Iterator

from litepick.backends import backend_for, delegates_on
from litepick.core.errors import suggest
from litepick.core.wording import listed, ms
from litepick.measure.statistics import NOISY_MARGIN
from litepick.records.measurement import TargetResult
from litepick.select.chains import Chain
from litepick.select.classes import Decision
from litepick.select.filters import BUDGETS_THAT_NEED_A_DEVICE, is_checked, is_proven
from litepick.select.groups import DeviceGroup
from litepick.select.inputs import PHONES, MeasuredTarget, is_plain

_NEAREST_MISSES = 3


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
        elif not any(one.outcome == "ok" and one.rounds for one in result.measurements):
            yield f"{start}, on which no candidate could be timed. The report has each one's outcome."


def problem_of(decision: Decision) -> str:
    """Why a platform has no plan, with the nearest misses."""
    if problem := _problem_with_named_variant(decision):
        return problem
    platform, max_files, usable = decision.inputs.platform, decision.inputs.settings.max_files, []
    for group in (chain.group for chain in (decision.default, *decision.measured) if chain.group.must_meet_budgets):
        where = f"{platform} ({group.name})" if group.match else platform
        if not any(one.on_cpu for one in group.admitted):
            why = decision.inputs.check.source.main_entry_point.conversion_fault or _why_each_file_is_out(group)
            return f"No .tflite is left for {where}. {why}"
        files = sorted({one.artifact.name for one in group.admitted if one.can_lead})
        if not files:
            return f"Nothing may lead on {where}. {_nearest_misses(group)}"
        usable.append(f"{group.name} can use {listed(files)}")
    return (
        f"No choice of files (policy.max_files={max_files}) gives every {platform} device a chain "
        f"that keeps the limits and ends on the CPU: {'; '.join(usable)}. Allow more files, or loosen a budget."
    )


def lacks_flex(decision: Decision) -> bool:
    """An app brings the Flex library, but a computer has none. That must not cost the phones their plans."""
    group = decision.default.group
    flex = any(one.artifact.flex_ops for one in group.contenders)
    return flex and decision.inputs.platform not in PHONES and not any(one.on_cpu for one in group.usable)


def warnings_of(decision: Decision) -> Iterator[str]:
    for target in decision.inputs.emulators:
        yield f"{target.name} is an emulator: it can veto on accuracy, but does not choose for phones."
    if not decision.default.steps:
        return
    yield from _budgets_not_checked(decision)
    yield from _weak_lead(decision.default)
    for chain in (decision.default, *(one.chain for one in decision.classes)):
        for one in (*chain.steps, *chain.trials):
            if accuracy := one.variant.accuracy:
                yield from (f"{one.artifact.name}: {warning}" for warning in accuracy.warnings)
            if one.artifact.soc and not (is_checked(one.variant) or one.outputs_passed_everywhere):
                yield f"{one.artifact.name} ships for {one.artifact.soc}, though nothing has checked its outputs."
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
        found = [one.exclusion for one in chain.group.contenders if one.on_cpu and one.artifact.name == named]
        if all(found) and (first := next(filter(None, found), None)):
            return (
                f"{start}, which cannot ship to {inputs.platform}: {first.detail.rstrip('.')}. "
                f"Name another, or lift it with policy.{inputs.platform}.variant=null."
            )
    return None


def _why_each_file_is_out(group: DeviceGroup) -> str:
    reasons: dict[str, str] = {}
    for one in group.contenders:
        if one.on_cpu and one.exclusion:
            reasons.setdefault(one.artifact.name, one.exclusion.detail.rstrip("."))
    has_float = any(one.on_cpu and one.artifact.precision == "fp32" for one in group.contenders)
    remedy = "The report has every candidate's outcome." if has_float else "An fp32 variant is the likeliest to pass."
    return " ".join([*(f"{name}: {reason}." for name, reason in sorted(reasons.items())), remedy])


def _nearest_misses(group: DeviceGroup) -> str:
    nearest: dict[str, str] = {}
    for one in sorted(group.admitted, key=lambda one: max(blocker.budget_ratio for blocker in one.lead_blockers)):
        nearest.setdefault(str(one), " and ".join(blocker.detail for blocker in one.lead_blockers))
    misses = " ".join(f"{name}: {detail}." for name, detail in list(nearest.items())[:_NEAREST_MISSES])
    return f"The nearest misses: {misses} Loosen the policy, or try other variants or targets."


def _budgets_not_checked(decision: Decision) -> Iterator[str]:
    inputs, settings = decision.inputs, decision.inputs.settings
    budgets = [f"policy.{key}={value:g}" for key in BUDGETS_THAT_NEED_A_DEVICE if (value := getattr(settings, key))]
    if budgets and not any(chain.group.measured for chain in (decision.default, *decision.measured)):
        yield f"Nothing was timed on {inputs.platform}, so {listed(budgets)} could not be checked there."
    for target in inputs.targets:
        if target.evidence == "measured" and (timing := decision.chain_on(target).steps[0].timings.get(target)):
            for key, figure in (("budget_load_ms", "load_ms"), ("budget_memory_mb", "peak_memory_mb")):
                if getattr(settings, key) and all(getattr(one, figure) is None for one in timing.rounds):
                    yield f"{target.name} gave no figure for policy.{key}, so it could not be checked there."


def _weak_lead(chain: Chain) -> Iterator[str]:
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
            found = (chain.outcomes[one.label].detail for one in chain.group.contenders if one.backend is backend)
            why = next(found, f"params.yaml lists no {' or '.join(backend.formats)} variant")
            yield f"policy.{backend.lead_setting} is set, but no converted Core ML model can lead on {platform}: {why}."


def _overruled_winners(chain: Chain, target: MeasuredTarget) -> Iterator[str]:
    """Each setting that turned away a candidate faster than anything that was allowed."""
    lead, named = chain.steps[0], set()
    timed = (one for one in chain.group.contenders if target in one.timings)
    for one in sorted(timed, key=lambda one: one.timings[target].ms):
        cause = one.exclusion or next(iter(one.lead_blockers), chain.outcomes[one.label])
        if not (one.exclusion or one.lead_blockers or cause.setting):
            return
        if cause.setting and cause.setting not in named and one.beats(lead, target):
            named.add(cause.setting)
            yield (
                f"On {target.name}, policy.{cause.setting} turned away {one} at {one.timings[target]}, "
                f"against {ms(lead.timings[target].ms)} for the choice: {cause.detail}."
            )


def _too_noisy(chain: Chain, target: MeasuredTarget) -> Iterator[str]:
    lead, tier = chain.steps[0], chain.group.policy.tier
    ours, settings, unsettled = lead.timings[target], lead.inputs.settings, []
    for one in chain.group.usable:
        if one is not lead and one.timed and one.can_lead and tier(one) == tier(lead):
            found = ours.compared_with(one.timings[target], settings.tie_share)
            tied = found.verdict == "tie" and found.ratio > 1 - settings.tie_share
            if tied and found.high > 1 + NOISY_MARGIN and ours.ms * (1 - 1 / found.high) > settings.tie_ms:
                unsettled.append((found, one))
    if unsettled:
        found, one = max(unsettled, key=lambda pair: pair[0].ratio)
        if min(len(ours.rounds), len(one.timings[target].rounds)) == 1:
            problem, remedy = "gave too few timings", "A runner that can time them again would settle it."
        else:
            problem, remedy = "was too noisy", "Measure when it is idle, or raise measure.max_rounds."
        yield (
            f"{target.name} {problem} to decide: {lead} takes {found.low:.2f} to {found.high:.2f} "
            f"times as long as {one}. {remedy}"
        )
