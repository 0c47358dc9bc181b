"""Estimates and compares latencies from timed rounds. docs/measuring.md gives the reasons for the method.

Noise multiplies a latency and has a long upper tail, so these functions work on logarithms and trim the extremes.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from statistics import median, median_low
from typing import Literal

from litepick.records.measurement import CurvePoint, Measurement, Round, Statistic
from litepick.records.plan import Latency

NEGLIGIBLE_GAP = 0.05
# A machine's speed also moves from one run to the next, which no round of either run can show.
DRIFT_BETWEEN_RUNS = 0.05
NOISY_MARGIN = 0.15
THROTTLED_SLOWDOWN = 1.15

_SINGLE_ROUND_MARGIN = math.log(1.25)
# The yardstick is a fixed piece of work that is timed with each round, to show how fast the machine was. Another
# process on the same core has slowed integer kernels by up to the square of the yardstick's slowdown.
_MAX_YARDSTICK_EXPONENT = 2
# Two intervals from equally noisy rounds often differ by less than this factor.
_MUCH_WIDER_FACTOR = 2
_MIN_MS = 1e-6  # a tool that counts in microseconds can report 0
# Student's t for a two-sided 95% interval, by degrees of freedom.
_T_95 = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57, 6: 2.45, 7: 2.36}


@dataclass(frozen=True)
class Estimate:
    """A latency in milliseconds. Another run's `typical` on the same machine should lie from `low` to `high`."""

    typical: float
    low: float
    high: float
    p95: float | None
    statistic: Statistic

    @property
    def noisy(self) -> bool:
        return self.high > self.typical * (1 + NOISY_MARGIN)


@dataclass(frozen=True)
class Comparison:
    """The ratio of the first candidate's latency to the second's, with its 95% interval."""

    ratio: float
    low: float
    high: float
    verdict: Literal["faster", "slower", "tie"]
    decided: bool  # False for a tie that is due to noise, which more rounds could break


@dataclass(frozen=True)
class Sustained:
    """The latencies of a sustained run, in milliseconds. `low` and `high` are the interval of `sustained`."""

    cold: float
    sustained: float
    low: float
    high: float
    throttled_after_s: float | None

    @property
    def slowdown(self) -> float:
        return self.sustained / self.cold

    @property
    def throttled(self) -> bool:
        return self.throttled_after_s is not None


def estimate(rounds: Sequence[Round]) -> Estimate:
    """Combines one or more rounds into a typical latency with an interval."""
    typical, low, high = _with_interval([round_.typical_ms for round_ in rounds])
    tails = [round_.p95_ms for round_ in rounds if round_.p95_ms is not None]
    statistic: Statistic = "median" if all(round_.statistic == "median" for round_ in rounds) else "mean"
    return Estimate(typical, low, high, median(tails) if tails else None, statistic)


def sustained(curve: Sequence[CurvePoint]) -> Sustained:
    """Summarises a curve of one or more points.

    The first twentieth of the points gives the cold latency, and the last quarter gives the sustained one.
    """
    latencies = [max(point.latency_ms, _MIN_MS) for point in curve]
    cold = median(latencies[: math.ceil(len(curve) / 20)])
    hot, low, high = _with_interval(latencies[-math.ceil(len(curve) / 4) :])
    limit = cold * THROTTLED_SLOWDOWN
    if hot <= limit:
        return Sustained(cold, hot, low, high, None)
    # The median of three points must be slow too, so that one slow point is not taken for the start of throttling.
    slow = (
        position
        for position, value in enumerate(latencies)
        if min(value, median(latencies[position : position + 3])) > limit
    )
    return Sustained(cold, hot, low, high, curve[next(slow, -1)].seconds)


def latency_of(measurement: Measurement) -> Latency | None:
    """Returns the latency for the manifest, or None if nothing was timed.

    It is the sustained latency if the candidate had a sustained run.
    """
    if not measurement.rounds:
        return None
    cold = estimate(measurement.rounds)
    if not measurement.curve:
        best, yardstick = _best_and_yardstick(measurement.rounds)
        return Latency(**asdict(cold), best=best, yardstick=yardstick)
    hot = sustained(measurement.curve)
    return Latency(
        typical=hot.sustained,
        statistic=cold.statistic,
        p95=_sustained_p95(measurement.curve),
        low=hot.low,
        high=hot.high,
        cold=cold.typical,
        sustained=hot.sustained,
    )


def compare(first: Sequence[Round], second: Sequence[Round], negligible: float = NEGLIGIBLE_GAP) -> Comparison:
    """Compares two candidates of one run pass by pass, so that whatever slowed both alike cancels out."""
    pairs = _pair_by_pass(first, second)
    if len(pairs) < 2:
        return compare_apart(estimate(first), estimate(second), negligible)
    gaps = [_log(ours.typical_ms) - _log(theirs.typical_ms) for ours, theirs in pairs]
    comparison = _judge(median(gaps), _margin(gaps), negligible)
    if _stalls_cancel_gain(comparison, pairs, negligible):
        return Comparison(comparison.ratio, comparison.low, comparison.high, "tie", decided=False)
    return comparison


def compare_apart(
    first: Estimate | Latency, second: Estimate | Latency, negligible: float = NEGLIGIBLE_GAP
) -> Comparison:
    """Compares latencies that were not measured in the same passes, such as those of two sustained runs."""
    margin = math.hypot(_margin_of(first), _margin_of(second))
    return _judge(_log(first.typical) - _log(second.typical), margin, negligible)


def is_slower_beyond_own_noise(
    first: Latency, second: Latency, rounds: tuple[Sequence[Round], Sequence[Round]], gap: float
) -> bool:
    """Whether the first candidate ties with the second only because its own timings are noisy.

    Its typical time is then over `gap` above the top of the second's interval, and its own interval is much wider.
    """
    if _margin_of(first) < max(math.log1p(NOISY_MARGIN), _MUCH_WIDER_FACTOR * _margin_of(second)):
        return False
    comparison = _judge(_log(first.typical) - _log(second.typical) - math.log1p(gap), _margin_of(second), 0)
    return comparison.verdict == "slower" and not _stalls_cancel_gain(
        comparison, _pair_by_pass(*rounds), NEGLIGIBLE_GAP
    )


def compare_runs(new: Latency, old: Latency, negligible: float = NEGLIGIBLE_GAP) -> Comparison:
    """Compares a manifest's latency with its baseline's.

    The ratio is that of the best times, which stay steady on a shared machine even when the medians double. If the
    yardstick shows that the machine was faster in one run, the interval widens to include what the ratio could have
    been at equal speeds. The verdict is a tie unless the measured ratio and the middle of that interval agree.
    """
    if not (new.best and old.best and new.yardstick and old.yardstick):
        return compare_apart(new, old, negligible)
    machine_gap = (_log(new.yardstick) - _log(old.yardstick)) * _MAX_YARDSTICK_EXPONENT / 2
    gap, drift = _log(new.best) - _log(old.best), math.log1p(DRIFT_BETWEEN_RUNS)
    corrected = _judge(gap - machine_gap, abs(machine_gap) + drift, negligible)
    agreed = _judge(gap, drift, negligible).verdict == corrected.verdict
    return replace(corrected, ratio=math.exp(gap), verdict=corrected.verdict if agreed else "tie")


def _best_and_yardstick(rounds: Sequence[Round]) -> tuple[float | None, float | None]:
    """Returns the time of the fastest run, and the yardstick's time in the rounds that came close to it."""
    pairs = [(round_.best_ms, round_.yardstick_ms) for round_ in rounds if round_.best_ms and round_.yardstick_ms]
    if not pairs:
        return None, None
    best = min(pairs)[0]
    return best, median_low(yardstick for ms, yardstick in pairs if ms <= best * (1 + NEGLIGIBLE_GAP))


def _pair_by_pass(first: Sequence[Round], second: Sequence[Round]) -> list[tuple[Round, Round]]:
    ours, theirs = (
        {position if round_.turn is None else round_.turn: round_ for position, round_ in enumerate(rounds)}
        for rounds in (first, second)
    )
    return [(round_, theirs[turn]) for turn, round_ in ours.items() if turn in theirs]


def _judge(gap: float, margin: float, negligible: float) -> Comparison:
    """Turns a difference of logarithms and its margin into a verdict. `negligible` is a plain fraction."""
    min_gap = math.log1p(negligible)
    verdict: Literal["faster", "slower", "tie"] = "tie"
    if abs(gap) > max(margin, min_gap):
        verdict = "faster" if gap < 0 else "slower"
    decided = verdict != "tie" or abs(gap) + margin <= 2 * min_gap
    return Comparison(math.exp(gap), math.exp(gap - margin), math.exp(gap + margin), verdict, decided)


def _stalls_cancel_gain(comparison: Comparison, pairs: Sequence[tuple[Round, Round]], negligible: float) -> bool:
    """Whether the candidate with the better median has next to no gain in the mean.

    That happens when its threads share a core with other work, so that most runs are fast and the others stall.
    """
    gaps = [_log(ours.mean_ms) - _log(theirs.mean_ms) for ours, theirs in pairs if ours.mean_ms and theirs.mean_ms]
    if comparison.verdict == "tie" or not gaps:
        return False
    gain_in_means = median(gaps) if comparison.verdict == "slower" else -median(gaps)
    return gain_in_means < math.log1p(negligible) / 2


def _sustained_p95(curve: Sequence[CurvePoint]) -> float | None:
    tails = [point.p95_ms for point in curve[-math.ceil(len(curve) / 4) :] if point.p95_ms is not None]
    return median(tails) if tails else None


def _with_interval(values: Sequence[float]) -> tuple[float, float, float]:
    """Returns the median, and the low and high ends of its interval."""
    typical = median(values)
    factor = math.exp(math.hypot(_margin([_log(value) for value in values]), math.log1p(DRIFT_BETWEEN_RUNS)))
    return typical, typical / factor, typical * factor


def _margin(values: Sequence[float]) -> float:
    """Returns half the width of Tukey and McLaughlin's 95% interval, with up to a third trimmed from each end."""
    if len(values) < 2:
        return _SINGLE_ROUND_MARGIN
    ordered, count, cut = sorted(values), len(values), (len(values) - 2) // 3
    winsorized = [min(max(value, ordered[cut]), ordered[-1 - cut]) for value in ordered]
    mean = sum(winsorized) / count
    kept = count - 2 * cut
    error = math.sqrt(sum((value - mean) ** 2 for value in winsorized) / (kept * (kept - 1)))
    # Beyond the table, this formula approximates Student's t.
    return _T_95.get(kept - 1, 1.96 + 2.8 / (kept - 1)) * error


def _margin_of(figure: Estimate | Latency) -> float:
    if figure.low is None or figure.high is None:
        return math.log1p(DRIFT_BETWEEN_RUNS)
    return (_log(figure.high) - _log(figure.low)) / 2


def _log(milliseconds: float) -> float:
    return math.log(max(milliseconds, _MIN_MS))
