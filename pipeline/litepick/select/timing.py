"""Works out how fast each candidate was on one target, allowing for thermal throttling."""

from dataclasses import dataclass
from statistics import median
from typing import Literal, Self

from litepick.backends import CPU_PATHS
from litepick.core.wording import ms
from litepick.measure.statistics import Comparison, compare, compare_apart, is_slower_beyond_own_noise, latency_of
from litepick.records.candidate import Candidate
from litepick.records.measurement import Measurement, Round
from litepick.records.plan import Latency

_MIN_GAP_AGAINST_BASELINE = 0.25  # how much slower a noisy baseline must be before it loses, as a share


@dataclass(frozen=True)
class Timing:
    rounds: list[Round]
    measured: Latency  # the latency that is published; an estimate never is
    sustained: Latency  # what policies compare; estimated where the candidate had no sustained run
    throttling: float  # the sustained latency divided by the cold one

    @property
    def ms(self) -> float:
        return self.sustained.typical

    @property
    def is_estimate(self) -> bool:
        return self.sustained != self.measured

    def median_of(self, figure: Literal["load_ms", "first_ms", "peak_memory_mb"]) -> float | None:
        known: list[float] = [value for round_ in self.rounds if (value := getattr(round_, figure)) is not None]
        return median(known) if known else None

    def compared_with(self, other: Self, tie_share: float) -> Comparison:
        if self.throttling == other.throttling:
            return compare(self.rounds, other.rounds, tie_share)
        return compare_apart(self.sustained, other.sustained, tie_share)

    def is_faster_than(self, other: Self, tie_share: float, *, other_is_accepted: bool) -> bool:
        """Whether this timing beats `other`. `other_is_accepted` says that `other` is in the baseline.

        A slower candidate must not reach a tie just by being noisy, because it might then win the tie-break. So a tie
        still counts as a win if `other` is slower by a wide gap. The gap must be wide because a noisy figure moves from
        run to run, and it must be wider still against the baseline.
        """
        verdict = self.compared_with(other, tie_share).verdict
        if verdict != "tie":
            return verdict == "faster"
        gap = max(2 * tie_share, _MIN_GAP_AGAINST_BASELINE if other_is_accepted else 0)
        return is_slower_beyond_own_noise(other.sustained, self.sustained, (other.rounds, self.rounds), gap)

    def __str__(self) -> str:
        if self.is_estimate:
            return f"{ms(self.measured.typical)} cold, taken as {ms(self.ms)} under sustained load"
        return f"{ms(self.ms)} sustained ({ms(self.measured.cold)} cold)" if self.measured.cold else ms(self.ms)


def timings_of(measurements: list[Measurement]) -> dict[str, Timing]:
    """Returns the timing of each candidate that ran, keyed by label.

    Only the finalists get a sustained run. Another candidate's cold latency would unfairly beat a finalist's hot one,
    so that candidate is assumed to throttle as much as the most similar finalist.
    """
    timed = [
        (measurement, latency)
        for measurement in measurements
        if measurement.outcome == "ok" and (latency := latency_of(measurement))
    ]
    finalists = {
        measurement.candidate: hot.sustained / hot.cold for measurement, hot in timed if hot.sustained and hot.cold
    }
    timings = {}
    for measurement, latency in timed:
        own = finalists.get(measurement.candidate)
        factor = own or _likely_throttling(measurement.candidate, finalists)
        timings[measurement.candidate.label] = Timing(
            measurement.rounds, latency, latency if own else _scaled(latency, factor), factor
        )
    return timings


def _likely_throttling(candidate: Candidate, finalists: dict[Candidate, float]) -> float:
    """Estimates throttling from the most similar finalists. For a CPU candidate, only CPU runs are used."""
    same_delegate = [finalist for finalist in finalists if finalist.delegate == candidate.delegate]
    same_options = [finalist for finalist in same_delegate if finalist.options == candidate.options]
    others = [
        finalist for finalist in finalists if finalist.delegate in CPU_PATHS or candidate.delegate not in CPU_PATHS
    ]
    return max((finalists[finalist] for finalist in same_options or same_delegate or others), default=1.0)


def _scaled(latency: Latency, factor: float) -> Latency:
    figures = {"typical": latency.typical, "low": latency.low, "high": latency.high}
    return latency.model_copy(update={key: value * factor for key, value in figures.items() if value})
