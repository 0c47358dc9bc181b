"""Lets a device cool down, and keeps it under load to see how much heat slows it."""

import math
from statistics import median

from litepick.config.measure import MeasureSettings
from litepick.core.terminal import say
from litepick.measure.clock import Clock
from litepick.measure.retrying import RetryingBench
from litepick.records.measurement import CurvePoint, Device, Measurement
from litepick.targets.bench import BenchJob

# Phones begin to throttle a little above 35 °C, so a phone that starts warmer than this does not count as at rest.
_MAX_RESTING_PHONE_C = 33
_POLL_S = 2
# If the temperature reaches no new low for this long, the device is as cool as it will get.
_STEADY_S = 20
# The user is told about the wait only when the device has to cool by more than this.
_ANNOUNCED_EXCESS_C = 3
# A sustained run is timed in stretches, each of which gives one point of the curve.
_STRETCH_S = 10
_MIN_STRETCHES = 8
_MAX_SUSTAINED_ATTEMPTS = 3
# Each stretch loads the model again, which leaves the chip idle. So a stretch is made this many times as long as a
# load, provided that the run still has `_MIN_LONG_STRETCHES` of them.
_STRETCH_PER_LOAD = 20
_MIN_LONG_STRETCHES = 5


def idle_share(measurement: Measurement, seconds: float) -> float:
    """Returns the share of a sustained run that is spent loading the model."""
    load_ms = median(round_.load_ms or 0 for round_ in measurement.rounds)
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
        self._resting_c = _MAX_RESTING_PHONE_C if device.is_phone else math.inf
        self._has_levelled_off = False
        self._pending_rest_s = 0.0

    def cool_down(self) -> None:
        temperature = self._bench.conditions().temperature_c
        if temperature is not None:
            if not self._has_levelled_off:
                self._resting_c = min(self._resting_c, temperature)
            self._wait_for_resting_temperature(temperature)
        elif self._pending_rest_s:
            # There is no sensor, but a sustained run has certainly warmed it.
            self._clock.sleep(min(self._pending_rest_s, self._settings.max_cool_s))
        self._pending_rest_s = 0

    def sustain(self, job: BenchJob, seconds: float) -> list[CurvePoint]:
        """Cools the device, runs the job under sustained load, and returns its latency over time.

        The curve is empty if the load could not be kept up, since it would then make the candidate look too fast.
        """
        for _ in range(_MAX_SUSTAINED_ATTEMPTS):
            self.cool_down()
            self._pending_rest_s = seconds
            curve = self._run_under_load(job, seconds)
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
                # The goal may be out of reach: a charging phone stays warm, and a noisy sensor reports lows that it
                # never repeats. So the lowest reading becomes the resting temperature.
                self._resting_c, self._has_levelled_off = lowest, True
                return

    def _run_under_load(self, job: BenchJob, seconds: float) -> list[CurvePoint] | None:
        """Returns the curve, or None if the link dropped, since the device cooled during the interruption."""
        stretch = _stretch_s(seconds, None)  # the first stretch is short, so that it shows the cold latency
        start, drops = self._clock.monotonic(), self._bench.drops
        curve: list[CurvePoint] = []
        while (began := self._clock.monotonic()) - start < seconds:
            round_ = self._bench.time(job, stretch, 1)
            ended = self._clock.monotonic()
            conditions = self._bench.conditions()
            if self._bench.drops != drops:
                return None
            # A runner that answers from saved output returns at once, and has put no load on the device.
            if round_ is None or ended - began < stretch / 2:
                self._pending_rest_s = began - start
                return []
            curve.append(
                CurvePoint(
                    seconds=round(ended - start, 2),
                    latency_ms=round_.typical_ms,
                    p95_ms=round_.p95_ms,
                    temperature_c=conditions.temperature_c,
                    battery_percent=conditions.battery_percent,
                )
            )
            stretch = _stretch_s(seconds, round_.load_ms)
        return curve
