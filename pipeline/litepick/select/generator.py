"""Chooses a generator's chains. The policy compares files and delegates by the time of a whole typical text.

The platform's own chain is that of the first entry point. A step on the CPU runs `decode` in the same runtime, so that
the weights are in memory once. After a step on an accelerator, `decode` takes its own chain, which is on the CPU.
"""

from typing import get_args

from litepick.backends import all_backends
from litepick.config.policy import PlatformPolicy, PolicySettings
from litepick.records.check import Check
from litepick.records.generation import DECODE, Generation
from litepick.records.measurement import TargetResult
from litepick.records.names import Platform
from litepick.records.plan import EntryPointPlan, Plan
from litepick.select.filters import BUDGETS_THAT_NEED_A_DEVICE, SIZE_BUDGETS
from litepick.select.generator_timing import speed_of

_NO_CACHE = "decode keeps its cache in the runtime's variables, which an accelerator would have to copy for every token"
ONE_FILE = "policy.max_files does not apply: only the two entry points of one file were judged together."


def with_one_file(policy: PolicySettings) -> PolicySettings:
    own = {platform: {**getattr(policy, platform), "max_files": 1} for platform in get_args(Platform)}
    return policy.model_copy(update=own)


def decode_check(check: Check, variant: str) -> Check:
    """Returns the findings on one file, as they apply to `decode`."""
    accelerators = {name: _NO_CACHE for name, backend in all_backends().items() if not backend.on_cpu}
    own = check.variants[variant]
    changes = {
        "coverage": own.coverage_by_signature[DECODE],
        "coverage_with_other_options": {},
        "faulty_on": {platform: own.faulty_on.get(platform, {}) | accelerators for platform in get_args(Platform)},
    }
    source = check.source.model_copy(update={"entry_points": [check.source.entry_point(DECODE)]})
    return check.model_copy(update={"source": source, "variants": {variant: own.model_copy(update=changes)}})


def decode_result(result: TargetResult, variant: str) -> TargetResult:
    own = [other for other in result.entry_points.get(DECODE, []) if other.candidate.variant == variant]
    artifacts = {name: sha256 for name, sha256 in result.artifacts.items() if name == variant}
    return result.model_copy(update={"measurements": own, "artifacts": artifacts})


def decode_policy(policy: PlatformPolicy) -> PlatformPolicy:
    """The budgets hold for a whole text, and the choice of the file has met them already."""
    unlimited = dict.fromkeys((*BUDGETS_THAT_NEED_A_DEVICE, *SIZE_BUDGETS, "variant"))
    return policy.model_copy(update={**unlimited, "name": "fastest", "trials": False, "coreml_native_first": False})


def decode_baseline(accepted: Plan | None) -> Plan | None:
    if not (accepted and (own := accepted.entry_points.get(DECODE))):
        return None
    return Plan(delegate=own.chain[0].delegate, **dict(own))


def with_decode(plan: Plan, decode: Plan, results: list[TargetResult], generation: Generation) -> Plan:
    own = EntryPointPlan(
        why=decode.why, chain=decode.chain, device_classes=decode.device_classes, rejected=decode.rejected
    )
    # Only the candidates that ship count for the speed.
    shipped = {plan.chain[0].candidate, decode.chain[0].candidate}
    results = [
        result.model_copy(update={"entry_points": {DECODE: [other for other in timings if other.candidate in shipped]}})
        for result in results
        if (timings := result.entry_points.get(DECODE))
    ]
    return plan.model_copy(update={"entry_points": {DECODE: own}, "speed": speed_of(plan, results, generation)})
