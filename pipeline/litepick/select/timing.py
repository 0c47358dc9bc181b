"""How fast each candidate was on one target, allowing for heat."""

from dataclasses import dataclass
from statistics import median
from typing import Literal, Self

from litepick.backends import CPU_PATHS
from litepick.core.wording import ms
from litepick.measure.statistics import Comparison, compare, compare_apart, is_slower_beyond_own_noise, latency_of
from litepick.records.candidate import Candidate
from litepick.records.measurement import Measurement, Round
from litepick.records.plan import Latency

_GAP_TO_UNSEAT = 0.25


@dataclass(frozen=True)
class Timing:
    rounds: list[Round]
    measured: Latency  # the only one that is published
    sustained: Latency  # what policies compare; estimated where the candidate had no sustained run
    throttling: float  # sustained over cold

    @property
    def ms(self) -> float:
        return self.sustained.typical

    @property
    def is_estimate(self) -> bool:
        return self.sustained != self.measured

    def median_of(self, figure: Literal["load_ms", "first_ms", "peak_memory_mb"]) -> float | None:
        known: list[float] = [value for one in self.rounds if (value := getattr(one, figure)) is not None]
        return median(known) if known else None

    def compared_with(self, other: Self, tie_share: float) -> Comparison:
        if self.throttling == other.throttling:
            return compare(self.rounds, other.rounds, tie_share)
        return compare_apart(self.sustained, other.sustained, tie_share)

    def is_faster_than(self, other: Self, tie_share: float, *, other_is_accepted: bool) -> bool:
        """A slower candidate's own noise must not earn it a tie, which it might then win.

        A noisy figure moves from run to run, so that takes a wider gap, and a wider one yet against the baseline.
        """
        verdict = self.compared_with(other, tie_share).verdict
        if verdict != "tie":
            return verdict == "faster"
        gap = max(2 * tie_share, _GAP_TO_UNSEAT if other_is_accepted else 0)
        return is_slower_beyond_own_noise(other.sustained, self.sustained, (other.rounds, self.rounds), gap)

    def __str__(self) -> str:
        if self.is_estimate:
            return f"{ms(self.measured.typical)} cold, taken as {ms(self.ms)} under sustained load"
        return f"{ms(self.ms)} sustained ({ms(self.measured.cold)} cold)" if self.measured.cold else ms(self.ms)


def timings_of(measurements: list[Measurement]) -> dict[str, Timing]:
    """By candidate label.

    Only finalists get a sustained run, so a runner-up's cold figure would beat its own finalist's hot one.
    It is assumed to throttle as much as the finalist that is most like it.
    """
    timed = [(one, latency) for one in measurements if one.outcome == "ok" and (latency := latency_of(one))]
    finalists = {one.candidate: hot.sustained / hot.cold for one, hot in timed if hot.sustained and hot.cold}
    timings = {}
    for one, latency in timed:
        own = finalists.get(one.candidate)
        factor = own or _likely_throttling(one.candidate, finalists)
        timings[one.candidate.label] = Timing(one.rounds, latency, latency if own else _scaled(latency, factor), factor)
    return timings


def _likely_throttling(candidate: Candidate, finalists: dict[Candidate, float]) -> float:
    """A CPU candidate's throttling is estimated from CPU runs only."""
    same_delegate = [one for one in finalists if one.delegate == candidate.delegate]
    same_options = [one for one in same_delegate if one.options == candidate.options]
    others = [one for one in finalists if one.delegate in CPU_PATHS or candidate.delegate not in CPU_PATHS]
    return max((finalists[one] for one in same_options or same_delegate or others), default=1.0)


def _scaled(latency: Latency, factor: float) -> Latency:
    figures = {"typical": latency.typical, "low": latency.low, "high": latency.high}
    return latency.model_copy(update={key: value * factor for key, value in figures.items() if value})
