"""Builds one group's chain from the files that ship, and gives every candidate an outcome."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

from litepick.backends import DEFAULT_CPU, all_backends
from litepick.records.names import Delegate
from litepick.records.selection import Reason
from litepick.select.contender import TIE_RULE, Contender, Outcome, slowdown_ratio, slower_than
from litepick.select.groups import DeviceGroup
from litepick.select.policies import Tier


@dataclass(frozen=True)
class Chain:
    group: DeviceGroup
    files: frozenset[str]
    # `steps` is empty if no CPU path works, or if the group must meet the budgets and no candidate may lead.
    steps: list[Contender]
    outcomes: dict[str, Outcome]  # by candidate label
    trials: Sequence[Contender] = ()


class _Speed(IntEnum):
    """How a candidate's speed compares with the CPU paths of the other delegates, best first."""

    FASTER_ACCELERATOR = auto()
    FASTER_CPU_PATH = auto()
    CPU_PATH = auto()
    OTHER_ACCELERATOR = auto()


class _Eligibility(NamedTuple):
    """The first sort key among the candidates of one delegate."""

    cannot_lead: bool
    tier: Tier
    speed: _Speed


class _OptionRank(NamedTuple):
    """The sort key among a delegate's candidates that have the same `_Eligibility`."""

    slowdown: float
    leaves_baseline: bool
    # Without this field, two gaps that each count as a tie could add up to a real slowdown.
    slower_than_another_file: bool
    no_sustained_run: bool
    likely_slower_file: bool
    file_place: int
    uses_fp16: bool
    threads: int
    place_in_settings: int
    label: str


class _DelegateRank(NamedTuple):
    """The sort key that orders the delegates in a chain."""

    not_requested: bool
    tier: Tier
    speed: _Speed
    slowdown: float  # against the other accelerators
    place_in_baseline: int
    backend_rank: int


def build_chain(group: DeviceGroup, files: frozenset[str], denied: Collection[Delegate] = ()) -> Chain:
    outcomes = {contender.label: contender.exclusion for contender in group.contenders if contender.exclusion}
    shipped = [
        contender
        for contender in group.admitted
        if contender.artifact.name in files and contender.backend.name not in denied
    ]
    cpu_paths = [contender for contender in shipped if contender.on_cpu]

    slower = {
        contender: outcome
        for contender in group.usable
        if not contender.on_cpu and (outcome := _beaten_by_cpu(group, contender, cpu_paths))
    }
    outcomes |= {contender.label: outcome for contender, outcome in slower.items() if contender.timed}
    speeds = {contender: _speed(group, contender, cpu_paths) for contender in shipped if contender not in slower}
    if group.policy.needs_measured_win and not group.must_meet_budgets:
        speeds = {
            contender: speed
            for contender, speed in speeds.items()
            if speed != _Speed.OTHER_ACCELERATOR or contender.requested
        }

    # Take the best candidate of each delegate, and put the delegates in order.
    steps = _cut_to_chain(_best_of_each_delegate(group, speeds), group.must_meet_budgets and not denied)
    outcomes |= {
        contender.label: Outcome(Reason.FALLBACK if index else Reason.CHOSEN, contender.figures)
        for index, contender in enumerate(steps)
    }

    # Explain why each remaining candidate is not in the chain.
    for contender in group.usable:
        if contender.label not in outcomes:
            outcomes[contender.label] = _why_left_out(group, contender, steps, ships=contender.artifact.name in files)
    return Chain(group, files, steps, outcomes)


def _beaten_by_cpu(group: DeviceGroup, accelerator: Contender, cpu_paths: list[Contender]) -> Outcome | None:
    """Returns a `SLOWER` outcome if a CPU path beats the accelerator on any target.

    A CPU path that misses a budget does not count against an accelerator that meets the budgets.
    """
    if group.must_meet_budgets and accelerator.can_lead and accelerator.timed:
        cpu_paths = [
            contender
            for contender in cpu_paths
            if all(blocker.reason is not Reason.OVER_BUDGET for blocker in contender.lead_blockers)
        ]
    return slower_than(accelerator, cpu_paths)


def _speed(group: DeviceGroup, contender: Contender, cpu_paths: list[Contender]) -> _Speed:
    """Classifies a candidate's speed. To count as faster, it must win on every target.

    A tie is enough for a delegate that was ahead of the default CPU path in the baseline.
    """
    paths = [path for path in cpu_paths if path.backend is not contender.backend]
    faster = False
    if (
        contender.timed
        and contender.backend.name != DEFAULT_CPU
        and (not contender.on_cpu or any(path.timed for path in paths))
    ):
        was_ahead = _place_in_baseline(group, contender.backend.name) < _place_in_baseline(group, DEFAULT_CPU)
        wins = all(contender.beats(path, target) for path in paths for target in path.timings)
        faster = wins or (was_ahead and not slower_than(contender, paths))
    if contender.on_cpu:
        return _Speed.FASTER_CPU_PATH if faster else _Speed.CPU_PATH
    return _Speed.FASTER_ACCELERATOR if faster else _Speed.OTHER_ACCELERATOR


def _best_of_each_delegate(group: DeviceGroup, speeds: dict[Contender, _Speed]) -> list[Contender]:
    """Returns the best candidate of each delegate, in the order of the chain."""
    finalists: dict[Contender, list[Contender]] = {}
    for backend in all_backends().values():
        options = (contender for contender in speeds if contender.backend is backend)
        eligibility = {
            contender: _Eligibility(not contender.can_lead, group.policy.tier(contender), speeds[contender])
            for contender in options
        }
        if equals := [contender for contender, rank in eligibility.items() if rank == min(eligibility.values())]:
            finalists[min(equals, key=lambda contender: _option_rank(group, contender, equals))] = equals
    accelerators = [contender for equals in finalists.values() for contender in equals if not contender.on_cpu]

    def rank(best: Contender) -> _DelegateRank:
        slowdown = 1 if best.on_cpu else slowdown_ratio(finalists[best], accelerators)
        place = 0 if best.on_cpu else _place_in_baseline(group, best.backend.name)
        tier = group.policy.tier_in_chain(best)
        return _DelegateRank(not best.requested, tier, speeds[best], slowdown, place, best.backend.rank)

    return sorted(finalists, key=rank)


def _option_rank(group: DeviceGroup, contender: Contender, equals: list[Contender]) -> _OptionRank:
    """Ranks a candidate among `equals`. Without timings, the options listed first in conf/delegate/ are preferred."""
    inputs, options = contender.inputs, contender.candidate.options
    on_any_file = [other for other in group.usable if other.backend is contender.backend and other.can_lead]
    is_int8 = contender.artifact.format == "tflite" and contender.artifact.has_int8_activations
    return _OptionRank(
        slowdown=slowdown_ratio([contender], equals, inputs.settings.tie_share if contender.in_baseline else 0),
        leaves_baseline=not contender.in_baseline,
        slower_than_another_file=slowdown_ratio([contender], on_any_file) > 1,
        no_sustained_run=contender.timed and any(timing.is_estimate for timing in contender.timings.values()),
        likely_slower_file=not (contender.timed or is_int8),
        file_place=inputs.file_places[contender.artifact.name],
        uses_fp16=contender.timed and contender.backend.uses_fp16(options),
        threads=contender.threads if contender.timed else 0,
        place_in_settings=contender.place_in_settings,
        label=contender.label,
    )


def _place_in_baseline(group: DeviceGroup, delegate: Delegate) -> int:
    """Returns the delegate's index in the baseline's chain, or the chain's length if it is not there."""
    delegates = [step.delegate for step in group.policy.baseline]
    return delegates.index(delegate) if delegate in delegates else len(delegates)


def _cut_to_chain(order: list[Contender], must_meet_budgets: bool) -> list[Contender]:
    """Moves the first candidate that may lead to the front, and drops the steps that would never be reached.

    The chain ends at the last resort, which is its most basic CPU path. If the budgets need not be met and no candidate
    may lead, a CPU path or a candidate that only misses a budget leads. The result is empty if there is no lead or no
    CPU path.
    """
    last_resort = max(
        (contender for contender in order if contender.on_cpu),
        key=lambda contender: contender.backend.rank,
        default=None,
    )
    leads = [contender for contender in order if contender.can_lead]
    if not must_meet_budgets:
        leads += [
            contender
            for contender in order
            if contender.on_cpu or {blocker.reason for blocker in contender.lead_blockers} == {Reason.OVER_BUDGET}
        ]
    if not (leads and last_resort):
        return []
    steps = [leads[0], *(contender for contender in order if contender is not leads[0])]
    steps = steps[: steps.index(last_resort) + 1]
    # Drop compiled files that come after a CPU path. They are large, and a CPU path rarely fails.
    return [
        contender
        for index, contender in enumerate(steps)
        if not (contender.artifact.soc and any(step.on_cpu for step in steps[:index]))
    ]


def _why_left_out(group: DeviceGroup, contender: Contender, steps: list[Contender], *, ships: bool) -> Outcome:
    """Explains why a usable candidate is not in the chain. `ships` says whether its file is among those that ship."""
    same_delegate = next((step for step in steps if step.backend is contender.backend), None)
    over_budget = any(blocker.reason is Reason.OVER_BUDGET for blocker in contender.lead_blockers)
    if not (contender.timed or contender.on_cpu or same_delegate or over_budget):
        return Outcome(Reason.WORTH_MEASURING, contender.figures)
    if contender.lead_blockers and not (contender.timed and steps):
        return contender.lead_blockers[0]
    if not steps:
        return Outcome(Reason.NO_CHAIN, "no file gives every device a chain within the limits")
    fallback = next(step for step in steps if step.on_cpu)
    if contender.timed:
        return group.policy.held_back(contender) or _why_it_lost(
            group, contender, same_delegate or fallback, steps[0], ships=ships
        )
    if ships:
        return Outcome(Reason.UNMEASURED, f"not timed; {same_delegate or steps[0]} serves instead")
    return Outcome(Reason.OTHER_FILE, f"not timed; the platform ships {fallback.artifact.name}")


def _why_it_lost(
    group: DeviceGroup, contender: Contender, rival: Contender, lead: Contender, *, ships: bool
) -> Outcome:
    """Explains why a timed candidate lost to `rival`: the step of the same delegate, or else the CPU fallback."""
    if slower := slower_than(contender, [rival]) or (None if ships else slower_than(contender, [lead])):
        return slower
    if contender.lead_blockers:
        return contender.lead_blockers[0]
    if not rival.timed:
        return Outcome(Reason.NOT_NEEDED if ships else Reason.OTHER_FILE, f"{contender.figures}; {lead} leads")
    won_on = next((target for target in contender.targets if contender.beats(rival, target)), None)
    if won_on is None:
        return Outcome(Reason.TIE, f"{contender.against(rival, contender.slowest[0])}; {TIE_RULE}")
    gain = contender.against(rival, won_on)
    if group.policy.is_content_with(rival):
        return Outcome(Reason.NOT_NEEDED, f"{gain}, which already meets the budget")
    if not ships:
        limit = f"policy.max_files={contender.inputs.settings.max_files}"
        return Outcome(Reason.OTHER_FILE, f"{gain}, but other files serve the platform better ({limit})", "max_files")
    if len(contender.targets) > 1:
        return Outcome(Reason.NOT_EVERYWHERE, f"{gain}, but it did not win on every target")
    return Outcome(Reason.TIE, f"{gain}, but no faster than a simpler candidate")
