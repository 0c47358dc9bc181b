"""The steps that a loader's `tune` may time: they passed every check, and were not timed on that kind of device."""

from collections.abc import Iterator
from dataclasses import replace

from litepick.backends import DEFAULT_CPU, PLAIN_CPU
from litepick.records.candidate import Candidate
from litepick.records.selection import Reason
from litepick.select.chains import Chain
from litepick.select.contender import Contender
from litepick.select.filters import exclusion, exclusion_elsewhere, is_proven, lead_blockers
from litepick.select.groups import DeviceGroup
from litepick.select.inputs import is_plain

_MAX_TRIALS = 8  # `tune` divides its time among them


def files_for_trials(default: Chain, ranked: list[str]) -> frozenset[str]:
    """The files that ship and, while `policy.max_files` has room, the best of `ranked` that add something."""
    inputs = default.group.policy.inputs
    artifacts = {name: inputs.check.variants[name].artifact for name in (*default.files, *ranked)}
    plain = [name for name in default.files if is_plain(artifacts[name])]
    if not inputs.settings.trials or len(plain) >= inputs.settings.max_files:
        return frozenset(name for name in default.files if not artifacts[name].soc)
    eligible = [one for one in _eligible(default.group) if is_proven(one)]

    def delegates(*names: str) -> set[str]:
        return {one.backend.name for one in eligible if one.artifact.name in names}

    def is_float(name: str) -> bool:
        return artifacts[name].precision in ("fp32", "fp16")

    while len(plain) < inputs.settings.max_files:
        others = [name for name in ranked if name not in plain and delegates(name)]
        opens_a_delegate = [name for name in others if delegates(name) - delegates(*plain)]
        # Float files of either width compute alike.
        runs_differently = [name for name in others if not (is_float(name) and any(map(is_float, plain)))]
        if not (useful := [*opens_a_delegate, *runs_differently]):
            break
        plain.append(useful[0])
    return default.files.union(plain)


def with_trials(chain: Chain, files: frozenset[str]) -> Chain:
    """Each delegate's first trial comes before any delegate's second, and the accelerators before the CPU."""
    inputs = chain.group.policy.inputs
    if not inputs.settings.trials:
        return chain

    def rank(one: Contender) -> tuple[object, ...]:
        name, likely_slower = one.artifact.name, bool(one.artifact.soc) and one.artifact.precision != "int8"
        return name not in chain.files, likely_slower, inputs.file_places[name], one.place_in_settings

    seen = set(map(_what_matters, chain.steps))
    by_delegate: dict[str, list[Contender]] = {}
    for one in sorted((one for one in _eligible(chain.group) if one.artifact.name in files), key=rank):
        if _what_matters(one) not in seen:
            seen.add(_what_matters(one))
            by_delegate.setdefault(one.backend.name, []).append(one)
    turns = {one: turn for found in by_delegate.values() for turn, one in enumerate(found)}
    trials = sorted(turns, key=lambda one: (turns[one], one.on_cpu, one.backend.rank))
    return replace(chain, trials=[_without_timings(one) for one in trials[:_MAX_TRIALS]])


def _eligible(group: DeviceGroup) -> Iterator[Contender]:
    policy = group.policy
    for one in (*group.contenders, *_other_thread_counts(group)):
        if one.backend.name == PLAIN_CPU or (group.is_own_kind and one.timings):
            continue
        if group.is_own_kind:
            excluded = one.exclusion or exclusion(one, policy, group.match)
        else:
            excluded = exclusion_elsewhere(one, policy, group.match)
        # `tune` checks the other budgets itself, on the device that they are about.
        blockers = lead_blockers(one, policy, budgets_apply=False)
        if not (excluded or any(b.reason is Reason.COVERAGE or b.setting == "budget_size_mb" for b in blockers)):
            yield one


def _other_thread_counts(group: DeviceGroup) -> Iterator[Contender]:
    """Where nothing was timed, only the first count is a candidate. The best one differs from phone to phone."""
    inputs = group.policy.inputs
    for name in sorted({one.artifact.name for one in group.usable if one.backend.name == DEFAULT_CPU}):
        for options in inputs.delegates.combinations(DEFAULT_CPU):
            candidate = Candidate(variant=name, delegate=DEFAULT_CPU, options=options)
            if candidate.label not in inputs.candidates:
                yield Contender(candidate.label, candidate, inputs, group.targets, in_baseline=False)


def _what_matters(one: Contender) -> tuple[object, ...]:
    """Sets of options that agree in these are too alike for a short timing to tell apart."""
    file = one.artifact.soc or one.artifact.name  # and one compiled file for each chip is enough to ship
    return one.backend.name, file, one.backend.arithmetic(one.candidate.options), one.threads


def _without_timings(one: Contender) -> Contender:
    """Other devices' findings on coverage and accuracy hold for a trial. Their latencies do not."""
    return replace(one, targets=[replace(target, timings={}) for target in one.targets], lead_blockers=())
