"""Chooses the trials, which are the steps that a loader's `tune` may time on a user's device.

A trial passed every check, but was not timed on that kind of device.
"""

from collections.abc import Iterator
from dataclasses import replace

from litepick.backends import DEFAULT_CPU, PLAIN_CPU
from litepick.records.candidate import Candidate
from litepick.records.selection import Reason
from litepick.select.chains import Chain
from litepick.select.contender import Contender
from litepick.select.filters import SIZE_BUDGETS, exclusion, exclusion_elsewhere, is_proven, lead_blockers
from litepick.select.groups import DeviceGroup
from litepick.select.inputs import is_plain

_MAX_TRIALS = 8  # `tune` divides its time among them


def files_for_trials(default: Chain, ranked: list[str]) -> frozenset[str]:
    """Returns the files that trials may use.

    These are the files that ship and, while `policy.max_files` has room, the best of `ranked` that add a delegate or
    compute differently.
    """
    inputs = default.group.policy.inputs
    artifacts = {name: inputs.check.variants[name].artifact for name in (*default.files, *ranked)}
    plain = [name for name in default.files if is_plain(artifacts[name])]
    if not inputs.settings.trials or len(plain) >= inputs.settings.max_files:
        return frozenset(name for name in default.files if not artifacts[name].soc)
    eligible = [contender for contender in _eligible(default.group) if is_proven(contender)]

    def delegates(*names: str) -> set[str]:
        return {contender.backend.name for contender in eligible if contender.artifact.name in names}

    def is_float(name: str) -> bool:
        return artifacts[name].has_float_weights

    while len(plain) < inputs.settings.max_files:
        others = [name for name in ranked if name not in plain and delegates(name)]
        adds_a_delegate = [name for name in others if delegates(name) - delegates(*plain)]
        # An fp16 file computes as an fp32 file does, so a second float file adds nothing.
        runs_differently = [name for name in others if not (is_float(name) and any(map(is_float, plain)))]
        if not (useful := [*adds_a_delegate, *runs_differently]):
            break
        plain.append(useful[0])
    return default.files.union(plain)


def with_trials(chain: Chain, files: frozenset[str]) -> Chain:
    """Adds the trials to a chain.

    Each delegate's first trial comes before any delegate's second, and accelerators come before the CPU.
    """
    inputs = chain.group.policy.inputs
    if not inputs.settings.trials:
        return chain

    def rank(contender: Contender) -> tuple[object, ...]:
        name, likely_slower = (
            contender.artifact.name,
            bool(contender.artifact.soc) and not contender.artifact.has_int8_activations,
        )
        return name not in chain.files, likely_slower, inputs.file_places[name], contender.place_in_settings

    seen = set(map(_similarity_key, chain.steps))
    by_delegate: dict[str, list[Contender]] = {}
    for contender in sorted(
        (contender for contender in _eligible(chain.group) if contender.artifact.name in files), key=rank
    ):
        if _similarity_key(contender) not in seen:
            seen.add(_similarity_key(contender))
            by_delegate.setdefault(contender.backend.name, []).append(contender)
    turns = {contender: turn for contenders in by_delegate.values() for turn, contender in enumerate(contenders)}
    trials = sorted(turns, key=lambda contender: (turns[contender], contender.on_cpu, contender.backend.rank))
    return replace(chain, trials=[_without_timings(contender) for contender in trials[:_MAX_TRIALS]])


def _eligible(group: DeviceGroup) -> Iterator[Contender]:
    policy = group.policy
    for contender in (*group.contenders, *_other_thread_counts(group)):
        if contender.backend.name == PLAIN_CPU or (group.is_own_kind and contender.timings):
            continue
        # A generator's Core ML model ships only for a chain, since it would store the encoder a second time.
        if contender.backend.runs_converted_model and contender.inputs.check.source.generation:
            continue
        if group.is_own_kind:
            excluded = contender.exclusion or exclusion(contender, policy, group.match)
        else:
            excluded = exclusion_elsewhere(contender, policy, group.match)
        # Only coverage and size rule out a trial here. `tune` checks the other budgets on the device itself.
        blockers = lead_blockers(contender, policy, budgets_apply=False)
        if not (
            excluded
            or any(blocker.reason is Reason.COVERAGE or blocker.setting in SIZE_BUDGETS for blocker in blockers)
        ):
            yield contender


def _other_thread_counts(group: DeviceGroup) -> Iterator[Contender]:
    """Yields the default CPU path with the configured options that are not candidates yet.

    Where nothing was timed, only the first thread count is a candidate, but the best count differs from phone to phone.
    """
    inputs = group.policy.inputs
    for name in sorted(
        {contender.artifact.name for contender in group.usable if contender.backend.name == DEFAULT_CPU}
    ):
        for options in inputs.delegates.combinations(DEFAULT_CPU):
            candidate = Candidate(variant=name, delegate=DEFAULT_CPU, options=options)
            if candidate.label not in inputs.candidates:
                yield Contender(candidate.label, candidate, inputs, group.targets, in_baseline=False)


def _similarity_key(contender: Contender) -> tuple[object, ...]:
    """Returns a key that is equal for candidates that are too alike for a short timing to tell apart."""
    file = contender.artifact.soc or contender.artifact.name  # one compiled file for each chip is enough
    return contender.backend.name, file, contender.backend.arithmetic(contender.candidate.options), contender.threads


def _without_timings(contender: Contender) -> Contender:
    """Drops other devices' latencies, which do not hold for a trial. Their coverage and accuracy still do."""
    return replace(contender, targets=[replace(target, timings={}) for target in contender.targets], lead_blockers=())
