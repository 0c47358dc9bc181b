"""Joins a candidate with its measurements on a group's targets, and compares the speed of two candidates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from litepick.backends import PLAIN_CPU, backend_for, describe
from litepick.backends.app_coverage import coverage_in_app, predicted_coverage
from litepick.backends.backend import Backend
from litepick.core.wording import percent
from litepick.records.artifact import Artifact
from litepick.records.candidate import Candidate
from litepick.records.check import CheckedVariant
from litepick.records.coverage import Coverage
from litepick.records.measurement import Measurement
from litepick.records.selection import Reason
from litepick.select.inputs import MeasuredTarget, PlatformInputs
from litepick.select.timing import Timing

# The text does not say which rule broke the tie, because accepting a manifest as the baseline must not change it.
TIE_RULE = "a tie goes to the baseline, or else to the simpler"


@dataclass(frozen=True)
class Outcome:
    """What became of a candidate, or what stands in its way."""

    reason: Reason
    detail: str
    setting: str | None = None  # the key under `policy` that the user could change to allow the candidate
    budget_ratio: float = math.inf  # for a missed budget, the measured figure divided by the budget


@dataclass(frozen=True, eq=False)
class Contender:
    """A candidate as one group of devices sees it, with the measurements from that group's targets."""

    label: str
    candidate: Candidate
    inputs: PlatformInputs
    targets: list[MeasuredTarget]
    in_baseline: bool
    exclusion: Outcome | None = None  # why it may not be in the chain at all
    lead_blockers: tuple[Outcome, ...] = ()  # why it may not be the first step

    def __str__(self) -> str:
        return describe(self.candidate.variant, self.candidate.delegate, self.candidate.options)

    @property
    def backend(self) -> Backend:
        return backend_for(self.candidate.delegate)

    @property
    def on_cpu(self) -> bool:
        return self.backend.on_cpu

    @property
    def can_lead(self) -> bool:
        return not self.lead_blockers

    @property
    def requested(self) -> bool:
        return self.inputs.requests(self.backend)

    @property
    def variant(self) -> CheckedVariant:
        return self.inputs.check.variants[self.candidate.variant]

    @property
    def artifact(self) -> Artifact:
        return self.variant.artifact

    @property
    def threads(self) -> int:
        threads = self.candidate.options.get("threads")
        return threads if isinstance(threads, int) else 0

    @property
    def place_in_settings(self) -> int:
        """The index of its options among those in conf/delegate/. Options that are not listed there come last."""
        options, configured = self.candidate.options, self.inputs.delegates.combinations(self.backend.name)
        return configured.index(options) if options in configured else len(configured)

    @cached_property
    def measurements(self) -> dict[MeasuredTarget, Measurement]:
        return {target: target.measurements[self.label] for target in self.targets if self.label in target.measurements}

    @property
    def outputs_passed_everywhere(self) -> bool:
        passed = [
            measurement
            for measurement in self.measurements.values()
            if measurement.accuracy and measurement.accuracy.status == "passed"
        ]
        return bool(self.targets) and len(passed) == len(self.targets)

    @cached_property
    def proxy_checks(self) -> list[tuple[MeasuredTarget, Measurement]]:
        """The measurements that proxies made of the same file, with a matching delegate and the same arithmetic."""
        return [
            (proxy, measurement)
            for proxy in self.inputs.proxies
            for measurement in proxy.tried
            if measurement.candidate.variant == self.candidate.variant
            and backend_for(measurement.candidate.delegate).stands_in_for(self.inputs.platform)
            == self.candidate.delegate
            and self.backend.arithmetic(measurement.candidate.options)
            == self.backend.arithmetic(self.candidate.options)
        ]

    @cached_property
    def coverage(self) -> Coverage | None:
        """The lowest coverage that was measured on this platform, adjusted for the app's runtime.

        If none was measured, this is the prediction. A proxy's count is used only if there is no prediction.
        """
        check, candidate = self.inputs.check, self.candidate
        predicted = predicted_coverage(check, candidate)
        counted = [
            coverage_in_app(check, candidate, target.device, replace(measurement.coverage, evidence=target.evidence))
            for target, measurement in self.measurements.items()
            if measurement.coverage and measurement.coverage.evidence != "predicted"
            if target.evidence == "measured" or not predicted
        ]
        return min(counted, key=lambda coverage: coverage.share, default=predicted)

    @cached_property
    def timings(self) -> dict[MeasuredTarget, Timing]:
        return {target: target.timings[self.label] for target in self.targets if self.label in target.timings}

    @property
    def timed(self) -> bool:
        """Whether it was timed on every target of the group."""
        return bool(self.targets) and len(self.timings) == len(self.targets)

    @property
    def slowest(self) -> tuple[MeasuredTarget, Timing]:
        """The target on which it was slowest, and its timing there. It must have at least one timing."""
        return max(self.timings.items(), key=lambda item: item[1].ms)

    @property
    def near_budget(self) -> bool:
        """Whether it meets `budget_ms` by so little that another run could miss it."""
        highest = max((timing.sustained.high or timing.ms for timing in self.timings.values()), default=0.0)
        return self.can_lead and highest > (self.inputs.settings.budget_ms or highest)

    @property
    def figures(self) -> str:
        speed = f"{self.slowest[1]} on {self.slowest[0].name}" if self.timings else "not timed"
        return f"{speed}; {node_count(self.coverage)}" if self.coverage and self.backend.name != PLAIN_CPU else speed

    def beats(self, other: Self, target: MeasuredTarget) -> bool:
        """Whether it is faster than `other` on `target`, by a gap that is beyond the noise and big enough to matter."""
        ours, theirs, settings = self.timings.get(target), other.timings.get(target), self.inputs.settings
        if not (ours and theirs and theirs.ms - ours.ms > settings.tie_ms):
            return False
        return ours.is_faster_than(theirs, settings.tie_share, other_is_accepted=other.in_baseline)

    def against(self, other: Self, target: MeasuredTarget) -> str:
        return f"{self.timings[target]} on {target.name}, against {other.timings[target]} for {other}"


def slower_than(contender: Contender, rivals: Sequence[Contender]) -> Outcome | None:
    """Returns a `SLOWER` outcome if a rival beats `contender` on any target.

    The outcome names the first such target and the fastest rival that wins there.
    """
    for target in contender.timings:
        if winners := [rival for rival in rivals if rival.beats(contender, target)]:
            return Outcome(
                Reason.SLOWER, contender.against(min(winners, key=lambda winner: winner.timings[target].ms), target)
            )
    return None


def slowdown_ratio(ours: Sequence[Contender], rivals: Sequence[Contender], allowance: float = 0) -> float:
    """Returns how many times slower the best of `ours` is than a rival, on the target where that ratio is largest.

    The result is exactly 1 for a tie or a win. Ties are not transitive, so rankings use this ratio and never a pairwise
    sort. The ratio can only fall when one of `ours` gets faster, so getting faster never demotes a candidate.

    `allowance` shrinks a real slowdown, but never to a tie. Callers give it to the baseline, so that the baseline wins
    against a candidate with about the same slowdown.
    """
    ours = [contender for contender in ours if contender.timed]
    rivals = [rival for rival in rivals if rival.timed]
    worst = 1.0
    for target in ours[0].targets if ours else ():
        # A compiled file is timed only on its own chip.
        fastest_first = sorted(
            (contender for contender in rivals if target in contender.timings),
            key=lambda contender: contender.timings[target].ms,
        )
        if winner := next(
            (rival for rival in fastest_first if all(rival.beats(contender, target) for contender in ours)), None
        ):
            worst = max(
                worst, min(contender.timings[target].ms for contender in ours) / max(winner.timings[target].ms, 1e-9)
            )
    return max(worst / (1 + allowance), math.nextafter(1, 2)) if worst > 1 else worst


def node_count(coverage: Coverage) -> str:
    bound = "at most " if coverage.upper_bound else ""
    return f"{bound}{coverage.delegated} of {coverage.total} nodes ({percent(coverage.share)}, {coverage.evidence})"
