"""Makes the choice for every platform. The package's docstring lists the steps, and `_decide` takes them."""

from dataclasses import replace

from litepick.config.delegate import DelegateSettings
from litepick.config.policy import PolicySettings
from litepick.records.check import Check
from litepick.records.generation import DECODE
from litepick.records.manifest import Manifest
from litepick.records.measurement import TargetResult
from litepick.records.names import Evidence, Platform
from litepick.records.plan import Plan
from litepick.records.selection import Selection
from litepick.select import generator
from litepick.select.chains import Chain, build_chain
from litepick.select.classes import Decision, device_classes
from litepick.select.field import field_warnings, with_field_kinds
from litepick.select.files import Ranking, fit_one_chain, rank_files
from litepick.select.filters import is_for_chip
from litepick.select.findings import lacks_flex, problem_of, unmeasured_requirements, warnings_of
from litepick.select.generator_timing import for_whole_texts, untimed_decode_warnings
from litepick.select.groups import chip_groups, device_groups, field_group
from litepick.select.inputs import PlatformInputs, is_plain, measured_targets, platform_inputs
from litepick.select.plans import plan_of, verdicts_of
from litepick.select.size_choices import size_choices
from litepick.select.trials import files_for_trials, with_trials

_MAX_PASSES = 4  # how often a plan is chosen again with itself as the baseline, at most


def select(
    check: Check,
    results: list[TargetResult],
    policy: PolicySettings,
    platforms: list[Platform],
    delegates: DelegateSettings,
    baseline: Manifest | None,
) -> Selection:
    """Makes a plan for each of `platforms` and for the platform of each measured target.

    If the result has `problems`, nothing may be published. Raises `ManifestError` for a result that was measured on
    other files than those of `check`.
    """
    if not (generation := check.source.generation):
        return _select(check, results, policy, platforms, delegates, baseline)
    whole = [for_whole_texts(result, generation) for result in results]
    selection, plans = _select(check, whole, generator.with_one_file(policy), platforms, delegates, baseline), {}
    problems = list(selection.problems)
    for platform, plan in selection.plans.items():
        file = plan.chain[-1].artifact
        own = generator.decode_check(check, file)
        targets = measured_targets([generator.decode_result(result, file) for result in results], own)
        accepted = generator.decode_baseline(baseline.platforms.get(platform) if baseline else None)
        inputs = platform_inputs(
            platform, generator.decode_policy(policy.on(platform)), own, targets, delegates, accepted
        )
        decision, decode = _decide_until_stable(inputs)
        if decode:
            plans[platform] = generator.with_decode(plan, decode, results, generation)
        else:
            problems.append(f"For {DECODE}: {problem_of(decision)}")
    warnings = [*selection.warnings, *untimed_decode_warnings(results)]
    if any(policy.on(platform).max_files > 1 for platform in plans):
        warnings.append(generator.ONE_FILE)
    return selection.model_copy(update={"plans": plans, "problems": problems, "warnings": warnings})


def _select(
    check: Check,
    results: list[TargetResult],
    policy: PolicySettings,
    platforms: list[Platform],
    delegates: DelegateSettings,
    baseline: Manifest | None,
) -> Selection:
    targets = measured_targets(results, check)
    problems = list(unmeasured_requirements(policy.require_targets, results))
    warnings = sorted(
        f"Target {result.target} was skipped: {result.reason}" for result in results if result.status == "skipped"
    )
    warnings += sorted(warning for result in results if result.field for warning in result.warnings)
    plans, verdicts, unplanned = {}, [], []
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
            unplanned.append(inputs)
    in_records = {timings.device.platform for result in results if result.field for timings in result.field.devices}
    for platform in sorted(in_records - {*platforms, *plans}):
        warnings.append(f"The {platform} records from the field do not count: `platforms` does not list {platform}.")
    if not platforms and not targets:
        problems.append("There is nothing to plan for. List `platforms` or `targets` in params.yaml.")
    warnings = list(dict.fromkeys(warnings))
    return Selection(
        policy=policy.name,
        problems=problems,
        warnings=warnings,
        plans=plans,
        verdicts=verdicts,
        size_choices=size_choices(unplanned, policy),
    )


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
    """Adds what does not affect the choice of files: the trials, and the classes for chips and field records."""
    shipped = default.steps[-1].artifact.name
    alike = [name for name in _plain_files(inputs, ranking) if fit_one_chain(inputs, shipped, name)]
    for_trials = files_for_trials(default, alike)
    chips = [
        build_chain(group, default.files) for group in chip_groups(default.group, [chain.group for chain in measured])
    ]
    default = _with_outcomes_of_compiled_files(default, [*measured, *chips])
    field = [build_chain(field_group(kind, default.group), default.files | for_trials) for kind in inputs.field]

    default, *measured = (with_trials(chain, for_trials) for chain in (default, *measured))
    field = [
        with_trials(chain, for_trials)
        for chain in field
        if any(contender.timed and contender.on_cpu for contender in chain.steps)
    ]
    chips = [with_trials(chain, for_trials) for chain in chips if chain.steps]
    chips = [chain for chain in chips if any(contender.artifact.soc for contender in (*chain.steps, *chain.trials))]

    lead = next(iter(measured), default).steps[0]
    evidence: Evidence = "proxy" if ranking.by_proxy else "predicted"
    if lead.timed:
        evidence = lead.targets[0].evidence
    if inputs.named_variant:
        # `policy.variant` excludes every other file, so rank again without it to find the runner-up.
        unnamed = replace(inputs, settings=inputs.settings.model_copy(update={"variant": None}))
        ranking = rank_files(unnamed, device_groups(unnamed))
    runner_up = next((name for name in _plain_files(inputs, ranking) if name not in default.files), None)
    classes = device_classes(default, [*measured, *field, *chips])
    return Decision(inputs, default, measured, classes, field, chips, evidence, runner_up)


def _plain_files(inputs: PlatformInputs, ranking: Ranking) -> list[str]:
    names = dict.fromkeys(name for files in ranking.sets for name in sorted(files))
    return [name for name in names if is_plain(inputs.check.variants[name].artifact)]


def _with_outcomes_of_compiled_files(default: Chain, classes: list[Chain]) -> Chain:
    """Gives each compiled file that lost on its own chip the outcome that it had there.

    That tells a reader more than the default chain's outcome, which is only that the file is for one chip.
    """
    outcomes = dict(default.outcomes)
    for chain in reversed(classes):
        for contender in chain.group.contenders:
            if (
                contender.artifact.soc
                and is_for_chip(chain.group.match, contender.artifact.soc)
                and contender not in chain.steps
            ):
                outcomes[contender.label] = chain.outcomes[contender.label]
    return replace(default, outcomes=outcomes)


def _decide_until_stable(inputs: PlatformInputs) -> tuple[Decision, Plan | None]:
    """Decides again with the plan as its own baseline, until the plan stops changing.

    A plan must stay the same after the user accepts it, so that a release gets what was reviewed.
    """
    for _ in range(_MAX_PASSES):
        decision = _decide(inputs)
        plan = plan_of(decision) if decision.default.steps else None
        if plan is None or plan == inputs.baseline:
            break
        inputs = replace(inputs, baseline=plan)
    return decision, plan
