"""Lists what each size costs in accuracy, and the settings that would admit each file, when none fits a size budget."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import ROUND_CEILING, Context, Decimal

from litepick.backends import DEFAULT_CPU
from litepick.config.policy import PolicySettings
from litepick.core.wording import BYTES_PER_MB
from litepick.records.artifact import Artifact
from litepick.records.check import CheckedVariant
from litepick.records.selection import SizeChoice
from litepick.select.filters import BUDGETS_THAT_NEED_A_DEVICE, SIZE_BUDGETS, sizes_of
from litepick.select.groups import device_groups
from litepick.select.inputs import PlatformInputs, is_plain

_ROUND_UP = Context(prec=3, rounding=ROUND_CEILING)


def size_choices(unplanned: Sequence[PlatformInputs], policy: PolicySettings) -> list[SizeChoice]:
    """Returns a choice for each .tflite, the smallest first, if a size budget stopped any of these platforms.

    The settings of a choice give all of these platforms a plan.
    """
    if not any(map(_has_no_file_within_budget, unplanned)):
        return []
    variants = unplanned[0].check.variants.values()
    files = [variant for variant in variants if variant.path and not variant.same_as and is_plain(variant.artifact)]
    files.sort(key=lambda variant: (variant.artifact.bytes, variant.artifact.name))
    return [_choice(variant, unplanned, policy) for variant in files]


def _has_no_file_within_budget(inputs: PlatformInputs) -> bool:
    if not inputs.settings.size_budget.is_set:
        return False
    usable = (contender for contender in device_groups(inputs)[0].usable if contender.on_cpu)
    return all(any(blocker.setting in SIZE_BUDGETS for blocker in contender.lead_blockers) for contender in usable)


def _choice(variant: CheckedVariant, unplanned: Sequence[PlatformInputs], policy: PolicySettings) -> SizeChoice:
    name, limits = variant.artifact.name, _limits_to_loosen(variant)
    if limits is None:
        return SizeChoice(variant=name, detail="no change to the accuracy limits is known to admit it")
    if obstacle := next((text for inputs in unplanned for text in _other_obstacles(variant, inputs)), None):
        return SizeChoice(variant=name, detail=obstacle)
    budgets = (setting for inputs in unplanned for setting in _budgets_to_raise(variant.artifact, inputs, policy))
    accuracy = (f"accuracy.{setting}={value:g}" for setting, value in limits.items())
    return SizeChoice(variant=name, settings=[*dict.fromkeys(budgets), *accuracy])


def _limits_to_loosen(variant: CheckedVariant) -> dict[str, float] | None:
    """Returns the values with which every entry point passes, or None if there are none."""
    verdicts = variant.accuracy_by_signature.values() or filter(None, [variant.accuracy])
    limits: dict[str, float] = {}
    for verdict in (verdict for verdict in verdicts if verdict.status == "failed"):
        # A file that computes in fp16 has further checks, which are not made once it has failed.
        if not verdict.passes_with or variant.artifact.fp16_arithmetic:
            return None
        for setting, value in verdict.passes_with.items():
            looser = max if setting.startswith("max_") else min
            limits[setting] = looser(value, limits.get(setting, value))
    return limits


def _budgets_to_raise(artifact: Artifact, inputs: PlatformInputs, policy: PolicySettings) -> Iterator[str]:
    for setting, size in sizes_of(artifact).items():
        if (budget := getattr(inputs.settings, setting)) and size / BYTES_PER_MB > budget:
            scope = f"{inputs.platform}." if setting in getattr(policy, inputs.platform) else ""
            yield f"policy.{scope}{setting}={_ROUND_UP.divide(Decimal(size), Decimal(BYTES_PER_MB)).normalize():f}"


def _other_obstacles(variant: CheckedVariant, inputs: PlatformInputs) -> Iterator[str]:
    """Yields what would still keep the file from leading on the CPU, if it passed the gate and its size was allowed."""
    name, has_device = variant.artifact.name, any(target.evidence == "measured" for target in inputs.targets)
    if variant.accuracy and variant.accuracy.status == "failed":
        if has_device and any(getattr(inputs.settings, budget) for budget in BUDGETS_THAT_NEED_A_DEVICE):
            yield f"it was not timed on {inputs.platform}, so it may miss the other budgets"
        passed = variant.model_copy(update={"accuracy": variant.accuracy.model_copy(update={"status": "passed"})})
        check = inputs.check.model_copy(update={"variants": inputs.check.variants | {name: passed}})
        inputs = replace(inputs, check=check, targets=[])  # no target runs a file that failed
    for group in device_groups(inputs):
        on_cpu = (contender for contender in group.contenders if contender.on_cpu and contender.artifact.name == name)
        obstacles = [
            contender.exclusion
            or next((blocker for blocker in contender.lead_blockers if blocker.setting not in SIZE_BUDGETS), None)
            for contender in sorted(on_cpu, key=lambda contender: contender.backend.name != DEFAULT_CPU)
        ]
        if group.must_meet_budgets and all(obstacles):
            yield from (f"on {inputs.platform}, {obstacle.detail}" for obstacle in filter(None, obstacles))
