"""Adds up the timings of a generator's two entry points: into the time of a typical text, and into its speed."""

from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from litepick.backends import backend_for
from litepick.core.wording import BYTES_PER_MB
from litepick.measure.statistics import latency_of
from litepick.records.candidate import Candidate
from litepick.records.generation import DECODE, Generation, GenerationSpeed, TimingSpread
from litepick.records.measurement import Measurement, Round, TargetResult, cold_ms
from litepick.records.plan import Plan


class _Timed(NamedTuple):
    """The timings of a candidate for the first entry point, and of the one that then runs `decode`."""

    first: Measurement
    decode: Measurement

    @property
    def decode_ms(self) -> float:
        return cold_ms(self.decode)

    def peak_memory_mb(self, generation: Generation) -> float | None:
        """Each entry point was measured with the whole file loaded, so in one runtime their weights count once."""
        first, decode = (_median_memory(measurement) for measurement in self)
        if first is None or decode is None:
            return None
        if self.first.candidate != self.decode.candidate:
            return first + decode
        return max(first + generation.state_bytes / BYTES_PER_MB, decode)


def for_whole_texts(result: TargetResult, generation: Generation) -> TargetResult:
    """Returns the result with the time of a typical text in place of that of the first entry point alone."""
    measurements = [_whole_text(measurement, result, generation) for measurement in result.measurements]
    return result.model_copy(update={"measurements": measurements})


def untimed_decode_warnings(results: list[TargetResult]) -> Iterator[str]:
    for result in results:
        decode = result.entry_points.get(DECODE, [])
        if any(first.rounds for first in result.measurements) and not any(other.rounds for other in decode):
            why = next((other.detail for other in decode if other.detail), "its runner gave no timing")
            yield f"{result.target} could not time {DECODE} ({why}), so its timings decide nothing."


def speed_of(plan: Plan, results: list[TargetResult], generation: Generation) -> GenerationSpeed | None:
    """Returns the speed of the chain's first step, on the slowest target that timed it."""
    lead = plan.chain[0]
    timed = [
        pair
        for result in results
        if result.target in lead.measured_on
        for first in result.measurements
        if first.candidate == lead.candidate and (pair := _timed(first, result))
    ]
    if not (timed and lead.evidence.latency):
        return None
    slowest = max(timed, key=lambda pair: cold_ms(pair.first) + generation.typical_calls * pair.decode_ms)
    memory = slowest.peak_memory_mb(generation)
    return GenerationSpeed(
        first_token_ms=round(cold_ms(slowest.first) + (generation.prefix_length + 1) * slowest.decode_ms, 4),
        tokens_per_second=round(1000 / max(slowest.decode_ms, 1e-6), 2),
        peak_memory_mb=None if memory is None else round(memory, 1),
        measured_on=lead.measured_on,
        evidence=lead.evidence.latency,
        first_token_spread=_spread((slowest.first, 1), (slowest.decode, generation.prefix_length + 1)),
        each_token_spread=_spread((slowest.decode, 1)),
    )


def _spread(*parts: tuple[Measurement, int]) -> TimingSpread:
    """Returns the spread of a total time. Each part is an entry point's measurement and its number of calls."""
    cold = ((latency_of(measurement.model_copy(update={"curve": []})), calls) for measurement, calls in parts)
    timed = [(latency, calls) for latency, calls in cold if latency]
    low = sum(calls * (latency.low or 0) for latency, calls in timed)
    high = sum(calls * (latency.high or 0) for latency, calls in timed)
    fastest = [(calls * each.best, each.yardstick) for each, calls in timed if each.best and each.yardstick]
    if len(fastest) < len(timed):
        return TimingSpread(low=low, high=high)
    best = sum(part_ms for part_ms, _ in fastest)
    return TimingSpread(low=low, high=high, best=best, yardstick=_combined_yardstick(fastest))


def _combined_yardstick(parts: list[tuple[float, float]]) -> float:
    """Each part is a time and its yardstick. The machine's speed may have changed from one part to the next."""
    return sum(part_ms * yardstick_ms for part_ms, yardstick_ms in parts) / sum(part_ms for part_ms, _ in parts)


def _whole_text(first: Measurement, result: TargetResult, generation: Generation) -> Measurement:
    if first.outcome != "ok":
        return first
    decode = _decode_for(first.candidate, result)
    if decode and decode.outcome not in ("ok", "unavailable", "not_tried"):
        return decode.model_copy(update={"candidate": first.candidate, "detail": f"in {DECODE}, {decode.detail}"})
    if not (timed := _timed(first, result)):
        return first.model_copy(update={"rounds": [], "curve": []})
    calls, memory, others = generation.typical_calls, timed.peak_memory_mb(generation), timed.decode.rounds
    is_shared = timed.decode.candidate == first.candidate
    rounds = [
        _sum_of(own, others[number % len(others)], calls, is_shared).model_copy(update={"peak_memory_mb": memory})
        for number, own in enumerate(first.rounds)
    ]
    curve = []
    for number, point in enumerate(first.curve):
        decode_curve = timed.decode.curve
        # A sustained run of `decode` shows how it slows as the device warms up.
        decode_ms = decode_curve[number * len(decode_curve) // len(first.curve)].latency_ms if decode_curve else None
        latency_ms = point.latency_ms + calls * (decode_ms or timed.decode_ms)
        curve.append(point.model_copy(update={"latency_ms": latency_ms, "p95_ms": None}))
    return first.model_copy(update={"rounds": rounds, "curve": curve})


def _sum_of(first: Round, decode: Round, calls: int, is_shared: bool) -> Round:
    def total(own: float | None, other: float | None, times: int = calls) -> float | None:
        return None if own is None or other is None else own + times * other

    figures = ("typical_ms", "mean_ms", "best_ms")
    sums: dict[str, object] = {name: total(getattr(first, name), getattr(decode, name)) for name in figures}
    sums |= {"p95_ms": total(first.p95_ms, decode.typical_ms), "first_ms": total(first.first_ms, decode.typical_ms)}
    sums |= {"load_ms": total(first.load_ms, decode.load_ms, 0 if is_shared else 1)}
    if first.yardstick_ms and decode.yardstick_ms:
        parts = [(first.typical_ms, first.yardstick_ms), (calls * decode.typical_ms, decode.yardstick_ms)]
        sums["yardstick_ms"] = _combined_yardstick(parts)
    return first.model_copy(update={**sums, "samples_ms": [], "warmup_ms": []})


def _timed(first: Measurement, result: TargetResult) -> _Timed | None:
    decode = _decode_for(first.candidate, result)
    return _Timed(first, decode) if first.rounds and decode and decode.outcome == "ok" and decode.rounds else None


def _decode_for(candidate: Candidate, result: TargetResult) -> Measurement | None:
    """Returns the same candidate for one on the CPU, and otherwise the fastest one of the same file."""
    measurements = result.entry_points.get(DECODE, [])
    if backend_for(candidate.delegate).on_cpu:
        return next((other for other in measurements if other.candidate == candidate), None)
    timed = [other for other in measurements if other.outcome == "ok" and other.rounds]
    # A Core ML encoder has no `decode` of its own, and goes with whichever .tflite ships.
    same_file = [other for other in timed if other.candidate.variant == candidate.variant]
    return min(same_file or timed, key=cold_ms, default=None)


def _median_memory(measurement: Measurement) -> float | None:
    known = [round_.peak_memory_mb for round_ in measurement.rounds if round_.peak_memory_mb is not None]
    return median(known) if known else None
