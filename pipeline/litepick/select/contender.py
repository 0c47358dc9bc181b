"""A candidate with all that a group's targets found out about it, and how two of them compare."""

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

# Which of the two applied is not said: accepting a manifest as the baseline must not change its text.
TIE_RULE = "a tie goes to the baseline, or else to the simpler"


@dataclass(frozen=True)
class Outcome:
    """What became of a candidate, or what stands in its way."""

    reason: Reason
    detail: str
    setting: str | None = None  # the key under `policy` that would lift it
    budget_ratio: float = math.inf  # for a missed budget, the figure over the limit


@dataclass(frozen=True, eq=False)
class Contender:
    label: str
    candidate: Candidate
    inputs: PlatformInputs
    targets: list[MeasuredTarget]
    in_baseline: bool
    exclusion: Outcome | None = None  # keeps it out of the chain
    lead_blockers: tuple[Outcome, ...] = ()  # keep it from the first step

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
        """Of its options, among those of conf/delegate/."""
        options = self.candidate.options
        return [*self.inputs.delegates.combinations(self.backend.name), options].index(options)

    @cached_property
    def measurements(self) -> dict[MeasuredTarget, Measurement]:
        return {target: target.measurements[self.label] for target in self.targets if self.label in target.measurements}

    @property
    def outputs_passed_everywhere(self) -> bool:
        passed = [one for one in self.measurements.values() if one.accuracy and one.accuracy.status == "passed"]
        return bool(self.targets) and len(passed) == len(self.targets)

    @cached_property
    def proxy_checks(self) -> list[tuple[MeasuredTarget, Measurement]]:
        """What other machines found of the same arithmetic on the same file."""
        return [
            (proxy, one)
            for proxy in self.inputs.proxies
            for one in proxy.tried
            if one.candidate.variant == self.candidate.variant
            and backend_for(one.candidate.delegate).stands_in_for(self.inputs.platform) == self.candidate.delegate
            and self.backend.arithmetic(one.candidate.options) == self.backend.arithmetic(self.candidate.options)
        ]

    @cached_property
    def coverage(self) -> Coverage | None:
        """The lowest that was measured on this platform and holds in the app; else the prediction; else a proxy's."""
        check, candidate = self.inputs.check, self.candidate
        predicted = predicted_coverage(check, candidate)
        counted = [
            coverage_in_app(check, candidate, target.device, replace(one.coverage, evidence=target.evidence))
            for target, one in self.measurements.items()
            if one.coverage and one.coverage.evidence != "predicted"
            if target.evidence == "measured" or not predicted
        ]
        return min(counted, key=lambda coverage: coverage.share, default=predicted)

    @cached_property
    def timings(self) -> dict[MeasuredTarget, Timing]:
        return {target: target.timings[self.label] for target in self.targets if self.label in target.timings}

    @property
    def timed(self) -> bool:
        """On every target of the group."""
        return bool(self.targets) and len(self.timings) == len(self.targets)

    @property
    def slowest(self) -> tuple[MeasuredTarget, Timing]:
        """Requires a timing."""
        return max(self.timings.items(), key=lambda item: item[1].ms)

    @property
    def near_budget(self) -> bool:
        """It meets `budget_ms`, but another run could well miss it."""
        highest = max((timing.sustained.high or timing.ms for timing in self.timings.values()), default=0.0)
        return self.can_lead and highest > (self.inputs.settings.budget_ms or highest)

    @property
    def figures(self) -> str:
        speed = f"{self.slowest[1]} on {self.slowest[0].name}" if self.timings else "not timed"
        return f"{speed}; {node_count(self.coverage)}" if self.coverage and self.backend.name != PLAIN_CPU else speed

    def beats(self, other: Self, target: MeasuredTarget) -> bool:
        """Faster there, by a gap that is outside the noise and large enough to matter."""
        ours, theirs, settings = self.timings.get(target), other.timings.get(target), self.inputs.settings
        if not (ours and theirs and theirs.ms - ours.ms > settings.tie_ms):
            return False
        return ours.is_faster_than(theirs, settings.tie_share, other_is_accepted=other.in_baseline)

    def against(self, other: Self, target: MeasuredTarget) -> str:
        return f"{self.timings[target]} on {target.name}, against {other.timings[target]} for {other}"


def slower_than(one: Contender, rivals: Sequence[Contender]) -> Outcome | None:
    """Names the first target on which a rival beats `one`, and the fastest such rival."""
    for target in one.timings:
        if winners := [rival for rival in rivals if rival.beats(one, target)]:
            return Outcome(Reason.SLOWER, one.against(min(winners, key=lambda w: w.timings[target].ms), target))
    return None


def slowdown_ratio(ours: Sequence[Contender], rivals: Sequence[Contender], allowance: float = 0) -> float:
    """How many times slower the best of `ours` is than a rival, on the worst target. Exactly 1 for a tie or a win.

    Ties are not transitive, so rankings use this figure and never a pairwise sort. It can only fall when one of
    `ours` gets faster, which is why getting faster never demotes a candidate.
    `allowance` shrinks a real slowdown, but never to a tie: with it the baseline wins over one that loses as much.
    """
    ours, rivals, worst = [one for one in ours if one.timed], [one for one in rivals if one.timed], 1.0
    for target in ours[0].targets if ours else ():
        # A compiled file is timed only on its own chip.
        fastest_first = sorted((one for one in rivals if target in one.timings), key=lambda one: one.timings[target].ms)
        if winner := next((rival for rival in fastest_first if all(rival.beats(one, target) for one in ours)), None):
            worst = max(worst, min(one.timings[target].ms for one in ours) / max(winner.timings[target].ms, 1e-9))
    return max(worst / (1 + allowance), math.nextafter(1, 2)) if worst > 1 else worst


def node_count(coverage: Coverage) -> str:
    bound = "at most " if coverage.upper_bound else ""
    return f"{bound}{coverage.delegated} of {coverage.total} nodes ({percent(coverage.share)}, {coverage.evidence})"
