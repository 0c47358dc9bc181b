"""Figures and comparisons from rounds. Pure and light; docs/measuring.md gives the reasons for the method.

Noise scales a latency and has a long upper tail, so all of this works on logarithms and trims the extremes.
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

_MARGIN_OF_A_LONE_ROUND = math.log(1.25)
# A neighbour on the same core has slowed integer kernels by up to the square of what it did to the yardstick.
_MOST_SENSITIVE = 2
# Two intervals from equally noisy rounds often differ by less than this factor.
_MUCH_WIDER = 2
_MIN_MS = 1e-6  # a tool that counts in microseconds can report 0
# Student's t for a two-sided 95% interval, by degrees of freedom.
_T_95 = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57, 6: 2.45, 7: 2.36}


@dataclass(frozen=True)
class Estimate:
    """Milliseconds. `low` to `high` is meant to hold another run's `typical` on the same machine."""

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
    """The first candidate's latency over the second's, with its 95% interval."""

    ratio: float
    low: float
    high: float
    verdict: Literal["faster", "slower", "tie"]
    decided: bool  # False for a tie that only noise makes: more rounds could break it


@dataclass(frozen=True)
class Sustained:
    """A sustained run, in milliseconds. `low` and `high` belong to `sustained`."""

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
    """Needs at least one round."""
    typical, low, high = _with_interval([one.typical_ms for one in rounds])
    tails = [one.p95_ms for one in rounds if one.p95_ms is not None]
    statistic: Statistic = "median" if all(one.statistic == "median" for one in rounds) else "mean"
    return Estimate(typical, low, high, median(tails) if tails else None, statistic)


def sustained(curve: Sequence[CurvePoint]) -> Sustained:
    """Needs at least one point. The first twentieth of the points is cold, and the last quarter sustained."""
    latencies = [max(point.latency_ms, _MIN_MS) for point in curve]
    cold = median(latencies[: math.ceil(len(curve) / 20)])
    hot, low, high = _with_interval(latencies[-math.ceil(len(curve) / 4) :])
    limit = cold * THROTTLED_SLOWDOWN
    if hot <= limit:
        return Sustained(cold, hot, low, high, None)
    # Three points at a time, so that one hiccup is not taken for the onset.
    slow = (at for at, value in enumerate(latencies) if min(value, median(latencies[at : at + 3])) > limit)
    return Sustained(cold, hot, low, high, curve[next(slow, -1)].seconds)


def latency_of(measurement: Measurement) -> Latency | None:
    """The figure for the manifest: the sustained one where there is a curve, and None where nothing was timed."""
    if not measurement.rounds:
        return None
    cold = estimate(measurement.rounds)
    if not measurement.curve:
        best, yardstick = _at_best(measurement.rounds)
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
    """Two candidates of one run, pass by pass, so that what slowed both alike cancels out."""
    pairs = _side_by_side(first, second)
    if len(pairs) < 2:
        return compare_apart(estimate(first), estimate(second), negligible)
    gaps = [_log(ours.typical_ms) - _log(theirs.typical_ms) for ours, theirs in pairs]
    comparison = _judge(median(gaps), _margin(gaps), negligible)
    if _stalls_undo(comparison, pairs, negligible):
        return Comparison(comparison.ratio, comparison.low, comparison.high, "tie", decided=False)
    return comparison


def compare_apart(
    first: Estimate | Latency, second: Estimate | Latency, negligible: float = NEGLIGIBLE_GAP
) -> Comparison:
    """Figures that were not taken side by side: two sustained runs, for one."""
    margin = math.hypot(_margin_of(first), _margin_of(second))
    return _judge(_log(first.typical) - _log(second.typical), margin, negligible)


def is_slower_beyond_own_noise(
    first: Latency, second: Latency, rounds: tuple[Sequence[Round], Sequence[Round]], gap: float
) -> bool:
    """Whether the first ties with the second by its own noise alone.

    Its typical time is then over `gap` above the top of the second's interval, and its own interval is much wider.
    """
    if _margin_of(first) < max(math.log1p(NOISY_MARGIN), _MUCH_WIDER * _margin_of(second)):
        return False
    found = _judge(_log(first.typical) - _log(second.typical) - math.log1p(gap), _margin_of(second), 0)
    return found.verdict == "slower" and not _stalls_undo(found, _side_by_side(*rounds), NEGLIGIBLE_GAP)


def compare_runs(new: Latency, old: Latency, negligible: float = NEGLIGIBLE_GAP) -> Comparison:
    """A manifest and its baseline. A shared machine's medians can double between runs, but its best times hold.

    The ratio is that of the best times. Where the yardstick shows that the machine never reached the same speed, the
    interval stretches to what the ratio could have been at equal speeds, and a verdict must hold halfway there too.
    """
    if not (new.best and old.best and new.yardstick and old.yardstick):
        return compare_apart(new, old, negligible)
    machine = (_log(new.yardstick) - _log(old.yardstick)) * _MOST_SENSITIVE / 2
    gap, drift = _log(new.best) - _log(old.best), math.log1p(DRIFT_BETWEEN_RUNS)
    corrected = _judge(gap - machine, abs(machine) + drift, negligible)
    agreed = _judge(gap, drift, negligible).verdict == corrected.verdict
    return replace(corrected, ratio=math.exp(gap), verdict=corrected.verdict if agreed else "tie")


def _at_best(rounds: Sequence[Round]) -> tuple[float | None, float | None]:
    """The fastest run, and the yardstick in the rounds that came near it."""
    pairs = [(one.best_ms, one.yardstick_ms) for one in rounds if one.best_ms and one.yardstick_ms]
    if not pairs:
        return None, None
    best = min(pairs)[0]
    return best, median_low(yardstick for ms, yardstick in pairs if ms <= best * (1 + NEGLIGIBLE_GAP))


def _side_by_side(first: Sequence[Round], second: Sequence[Round]) -> list[tuple[Round, Round]]:
    ours, theirs = (
        {position if one.turn is None else one.turn: one for position, one in enumerate(rounds)}
        for rounds in (first, second)
    )
    return [(one, theirs[turn]) for turn, one in ours.items() if turn in theirs]


def _judge(gap: float, margin: float, negligible: float) -> Comparison:
    least = math.log1p(negligible)
    verdict: Literal["faster", "slower", "tie"] = "tie"
    if abs(gap) > max(margin, least):
        verdict = "faster" if gap < 0 else "slower"
    decided = verdict != "tie" or abs(gap) + margin <= 2 * least
    return Comparison(math.exp(gap), math.exp(gap - margin), math.exp(gap + margin), verdict, decided)


def _stalls_undo(comparison: Comparison, pairs: Sequence[tuple[Round, Round]], negligible: float) -> bool:
    """Threads that share a core with other work win most runs and stall in the rest. That is no win."""
    gaps = [_log(ours.mean_ms) - _log(theirs.mean_ms) for ours, theirs in pairs if ours.mean_ms and theirs.mean_ms]
    if comparison.verdict == "tie" or not gaps:
        return False
    gain_in_means = median(gaps) if comparison.verdict == "slower" else -median(gaps)
    return gain_in_means < math.log1p(negligible) / 2


def _sustained_p95(curve: Sequence[CurvePoint]) -> float | None:
    tails = [point.p95_ms for point in curve[-math.ceil(len(curve) / 4) :] if point.p95_ms is not None]
    return median(tails) if tails else None


def _with_interval(values: Sequence[float]) -> tuple[float, float, float]:
    typical = median(values)
    factor = math.exp(math.hypot(_margin([_log(value) for value in values]), math.log1p(DRIFT_BETWEEN_RUNS)))
    return typical, typical / factor, typical * factor


def _margin(values: Sequence[float]) -> float:
    """Half the width of Tukey and McLaughlin's 95% interval, with up to a third trimmed from each end."""
    if len(values) < 2:
        return _MARGIN_OF_A_LONE_ROUND
    ordered, count, cut = sorted(values), len(values), (len(values) - 2) // 3
    winsorized = [min(max(value, ordered[cut]), ordered[-1 - cut]) for value in ordered]
    mean = sum(winsorized) / count
    kept = count - 2 * cut
    error = math.sqrt(sum((value - mean) ** 2 for value in winsorized) / (kept * (kept - 1)))
    return _T_95.get(kept - 1, 1.96 + 2.8 / (kept - 1)) * error


def _margin_of(figure: Estimate | Latency) -> float:
    if figure.low is None or figure.high is None:
        return math.log1p(DRIFT_BETWEEN_RUNS)
    return (_log(figure.high) - _log(figure.low)) / 2


def _log(milliseconds: float) -> float:
    return math.log(max(milliseconds, _MIN_MS))
