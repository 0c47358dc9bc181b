"""Letting a device cool, and loading it until it is hot."""

import math
from statistics import median

from litepick.config.measure import MeasureSettings
from litepick.core.terminal import say
from litepick.measure.clock import Clock
from litepick.measure.retrying import RetryingBench
from litepick.records.measurement import CurvePoint, Device, Measurement
from litepick.targets.bench import BenchJob

# Phones begin to throttle a little above 35 °C, so one that is found warmer than this is not taken to be at rest.
_WARMEST_PHONE_AT_REST_C = 33
_POLL_S = 2
_STEADY_S = 20  # with no new low for this long, the device is as cool as it will get
_ANNOUNCED_EXCESS_C = 3
_STRETCH_S = 10
_MIN_STRETCHES = 8
_TRIES = 3
# Each stretch loads the model again, which leaves the chip idle. A slow load gets longer stretches, within a limit.
_STRETCH_PER_LOAD = 20
_MIN_LONG_STRETCHES = 5


def idle_share(measurement: Measurement, seconds: float) -> float:
    """The share of a sustained run that goes to loading."""
    load_ms = median(one.load_ms or 0 for one in measurement.rounds)
    return load_ms / (load_ms + 1000 * _stretch_s(seconds, load_ms))


def _stretch_s(seconds: float, load_ms: float | None) -> float:
    usual = min(_STRETCH_S, seconds / _MIN_STRETCHES)
    return max(usual, min(_STRETCH_PER_LOAD * (load_ms or 0) / 1000, seconds / _MIN_LONG_STRETCHES))


class Heat:
    def __init__(
        self, name: str, bench: RetryingBench, device: Device, settings: MeasureSettings, clock: Clock
    ) -> None:
        self._name = name
        self._bench = bench
        self._settings = settings
        self._clock = clock
        self._resting_c = _WARMEST_PHONE_AT_REST_C if device.is_phone else math.inf
        self._has_levelled_off = False
        self._rest_owed_s = 0.0

    def cool_down(self) -> None:
        temperature = self._bench.conditions().temperature_c
        if temperature is not None:
            if not self._has_levelled_off:
                self._resting_c = min(self._resting_c, temperature)
            self._wait_for_resting_temperature(temperature)
        elif self._rest_owed_s:
            # There is no sensor, but a sustained run has certainly warmed it.
            self._clock.sleep(min(self._rest_owed_s, self._settings.max_cool_s))
        self._rest_owed_s = 0

    def sustain(self, job: BenchJob, seconds: float) -> list[CurvePoint]:
        """From cold. Empty where the load could not be kept up, since such a curve would flatter the candidate."""
        for _ in range(_TRIES):
            self.cool_down()
            self._rest_owed_s = seconds
            curve = self._load(job, seconds)
            if curve is not None:
                return curve
        return []

    def _wait_for_resting_temperature(self, lowest: float) -> None:
        goal = self._resting_c + self._settings.cool_within_c
        if lowest > goal + _ANNOUNCED_EXCESS_C and self._settings.max_cool_s:
            say(f"{self._name}: cooling from {lowest:.0f} to {goal:.0f} °C")
        start = last_fall = self._clock.monotonic()
        while lowest > goal and self._clock.monotonic() - start < self._settings.max_cool_s:
            self._clock.sleep(_POLL_S)
            temperature = self._bench.conditions().temperature_c
            if temperature is not None and temperature < lowest:
                lowest, last_fall = temperature, self._clock.monotonic()
            elif self._clock.monotonic() - last_fall >= _STEADY_S:
                # A charging phone stays warm, and a jumpy sensor sets lows that it never repeats.
                self._resting_c, self._has_levelled_off = lowest, True
                return

    def _load(self, job: BenchJob, seconds: float) -> list[CurvePoint] | None:
        """None if the link dropped, which let the device cool half way through."""
        stretch = _stretch_s(seconds, None)  # a short one first, for the cold figure
        start, drops = self._clock.monotonic(), self._bench.drops
        curve: list[CurvePoint] = []
        while (began := self._clock.monotonic()) - start < seconds:
            found = self._bench.time(job, stretch, 1)
            ended = self._clock.monotonic()
            conditions = self._bench.conditions()
            if self._bench.drops != drops:
                return None
            # A runner that answers from saved output returns at once, and has loaded nothing.
            if found is None or ended - began < stretch / 2:
                self._rest_owed_s = began - start
                return []
            curve.append(
                CurvePoint(
                    seconds=round(ended - start, 2),
                    latency_ms=found.typical_ms,
                    p95_ms=found.p95_ms,
                    temperature_c=conditions.temperature_c,
                    battery_percent=conditions.battery_percent,
                )
            )
            stretch = _stretch_s(seconds, found.load_ms)
        return curve
