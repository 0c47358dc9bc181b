"""The choice for every platform. `_decide` is the whole flow, and docs/policies.md has the rules."""

from dataclasses import replace

from litepick.config.delegate import DelegateSettings
from litepick.config.policy import PolicySettings
from litepick.records.check import Check
from litepick.records.manifest import Manifest
from litepick.records.measurement import TargetResult
from litepick.records.names import Platform
from litepick.records.plan import Plan
from litepick.records.selection import Selection
from litepick.select.chains import Chain, build_chain
from litepick.select.classes import Decision, device_classes
from litepick.select.field import field_warnings, with_field_kinds
from litepick.select.files import Ranking, fit_one_chain, rank_files
from litepick.select.filters import is_for_chip
from litepick.select.findings import lacks_flex, problem_of, unmeasured_requirements, warnings_of
from litepick.select.groups import chip_groups, device_groups, field_group
from litepick.select.inputs import PlatformInputs, is_plain, measured_targets, platform_inputs
from litepick.select.plans import plan_of, verdicts_of
from litepick.select.trials import files_for_trials, with_trials

_MAX_PASSES = 4


def select(
    check: Check,
    results: list[TargetResult],
    policy: PolicySettings,
    platforms: list[Platform],
    delegates: DelegateSettings,
    baseline: Manifest | None,
) -> Selection:
    """Plans for `platforms` and for each measured target's own. If it has `problems`, nothing may be published.

    Raises `ManifestError` for a result that was measured on other files than those of `check`.
    """
    targets = measured_targets(results, check)
    problems = list(unmeasured_requirements(policy.require_targets, results))
    warnings = sorted(f"Target {one.target} was skipped: {one.reason}" for one in results if one.status == "skipped")
    warnings += sorted(warning for one in results if one.field for warning in one.warnings)
    plans, verdicts = {}, []
    for platform in sorted({*platforms, *(target.device.platform for target in targets)}):
        accepted = baseline.platforms.get(platform) if baseline else None
        inputs = platform_inputs(platform, policy.on(platform), check, targets, delegates, accepted)
        decision, plan = _decide_until_stable(with_field_kinds(inputs, results))
        warnings += [*warnings_of(decision), *field_warnings(inputs, results, len(decision.field))]
        verdicts += verdicts_of(decision)
        if plan:
            plans[platform] = plan
        elif platforms and platform not in platforms and lacks_flex(decision):
            warnings.append(f"There is no plan for {platform}: its runtime cannot run the model's Flex ops.")
        else:
            problems.append(problem_of(decision))
    in_records = {found.device.platform for one in results if one.field for found in one.field.devices}
    for platform in sorted(in_records - {*platforms, *plans}):
        warnings.append(f"The {platform} records from the field do not count: `platforms` does not list {platform}.")
    if not platforms and not targets:
        problems.append("There is nothing to plan for. List `platforms` or `targets` in params.yaml.")
    warnings = list(dict.fromkeys(warnings))
    return Selection(policy=policy.name, problems=problems, warnings=warnings, plans=plans, verdicts=verdicts)


def _decide(inputs: PlatformInputs) -> Decision:
    """Filter the candidates for each group of devices, rank the files, build the chains, and list the classes."""
    groups = device_groups(inputs)
    ranking = rank_files(inputs, groups)
    for files in ranking.sets:
        default, *measured = chains = [build_chain(group, files) for group in groups]
        if all(chain.steps for chain in chains):
            return _complete(inputs, default, measured, ranking)
    default, *measured = (build_chain(group, files=frozenset()) for group in groups)
    return Decision(inputs, default, measured)


def _complete(inputs: PlatformInputs, default: Chain, measured: list[Chain], ranking: Ranking) -> Decision:
    """Adds what has no say in the choice of files: the trials, and the classes of chips and from the field."""
    shipped = default.steps[-1].artifact.name
    alike = [name for name in _plain_files(inputs, ranking) if fit_one_chain(inputs, shipped, name)]
    for_trials = files_for_trials(default, alike)
    chips = [build_chain(one, default.files) for one in chip_groups(default.group, [c.group for c in measured])]
    default = _with_outcomes_of_compiled_files(default, [*measured, *chips])
    field = [build_chain(field_group(kind, default.group), default.files | for_trials) for kind in inputs.field]

    default, *measured = (with_trials(chain, for_trials) for chain in (default, *measured))
    field = [with_trials(chain, for_trials) for chain in field if any(one.timed and one.on_cpu for one in chain.steps)]
    chips = [with_trials(chain, for_trials) for chain in chips if chain.steps]
    chips = [chain for chain in chips if any(one.artifact.soc for one in (*chain.steps, *chain.trials))]

    lead = next(iter(measured), default).steps[0]
    evidence = lead.targets[0].evidence if lead.timed else "proxy" if ranking.by_proxy else "predicted"
    if inputs.named_variant:
        unnamed = replace(inputs, settings=inputs.settings.model_copy(update={"variant": None}))
        ranking = rank_files(unnamed, device_groups(unnamed))
    runner_up = next((name for name in _plain_files(inputs, ranking) if name not in default.files), None)
    classes = device_classes(default, [*measured, *field, *chips])
    return Decision(inputs, default, measured, classes, field, chips, evidence, runner_up)


def _plain_files(inputs: PlatformInputs, ranking: Ranking) -> list[str]:
    names = dict.fromkeys(name for files in ranking.sets for name in sorted(files))
    return [name for name in names if is_plain(inputs.check.variants[name].artifact)]


def _with_outcomes_of_compiled_files(default: Chain, classes: list[Chain]) -> Chain:
    """That a compiled file is not for every device says less than what became of it on its own chip."""
    outcomes = dict(default.outcomes)
    for chain in reversed(classes):
        for one in chain.group.contenders:
            if one.artifact.soc and is_for_chip(chain.group.match, one.artifact.soc) and one not in chain.steps:
                outcomes[one.label] = chain.outcomes[one.label]
    return replace(default, outcomes=outcomes)


def _decide_until_stable(inputs: PlatformInputs) -> tuple[Decision, Plan | None]:
    """A plan must stay the same once it is accepted as the baseline, so that a release gets what was reviewed."""
    for _ in range(_MAX_PASSES):
        decision = _decide(inputs)
        plan = plan_of(decision) if decision.default.steps else None
        if plan is None or plan == inputs.baseline:
            break
        inputs = replace(inputs, baseline=plan)
    return decision, plan
