"""Sets how long each step lasts on this kind of device, and forecasts how long the whole measurement will take."""

from collections.abc import Sequence
from typing import NamedTuple

from litepick.config.measure import MeasureSettings
from litepick.core.wording import in_words
from litepick.measure.shortlist import MIN_RELIABLE_ROUNDS
from litepick.records.measurement import Device, Measurement
from litepick.records.names import Delegate


class _Durations(NamedTuple):
    round_s: float
    sustained_s: float
    # The time to start the runner and load a model of the usual size. Only the forecast uses it.
    start_s: float


# A governor takes tenths of a second to raise its clocks, and each round's launch lets them fall again.
_PHONE = _Durations(0.5, 300, 1.0)
_COMPUTER = _Durations(0.2, 0, 0.3)
# In process there is no pause between rounds, so many short rounds compare candidates better than a few long ones.
_IN_PROCESS = _Durations(0.02, 0, 0.025)
_CLOSE_CALLS_PER_DELEGATE = 4


class Pace:
    def __init__(self, device: Device, settings: MeasureSettings) -> None:
        defaults = _PHONE if device.is_phone else _IN_PROCESS if device.in_process else _COMPUTER
        self.round_s = settings.round_s or defaults.round_s
        self.sustained_s = defaults.sustained_s if settings.sustained_s is None else settings.sustained_s
        self._start_s = defaults.start_s
        self._device = device
        self._settings = settings

    def forecast(self, unproved: int, to_time: Sequence[Measurement], round_cost_s: float | None = None) -> str:
        """Returns the remaining time in words, as a range.

        The low end is the work that is certain, and the high end adds close calls, challengers and cooling.
        """
        proofs_s = unproved * self._start_s * (1 if self._device.in_process else self._settings.samples)
        shortest, longest = (
            in_words(proofs_s + rounds * (round_cost_s or self._start_s + self.round_s) + load_s)
            for rounds, load_s in zip(self._rounds_left(to_time), self._sustained_left_s(to_time), strict=True)
        )
        return f"about {shortest}" if shortest == longest else f"{shortest} to {longest}"

    def _rounds_left(self, to_time: Sequence[Measurement]) -> tuple[int, int]:
        """Returns the smallest and the largest number of rounds that are expected to remain."""
        min_rounds, max_rounds = self._settings.min_rounds, self._settings.max_rounds
        delegates = len({measurement.candidate.delegate for measurement in to_time})
        required = sum(max(0, min_rounds - len(measurement.rounds)) for measurement in to_time)
        for_reliable_estimates = delegates * max(0, min(MIN_RELIABLE_ROUNDS, max_rounds) - min_rounds)
        for_close_calls = min(len(to_time), delegates * _CLOSE_CALLS_PER_DELEGATE) * (max_rounds - min_rounds)
        return required + for_reliable_estimates, required + for_close_calls

    def _sustained_left_s(self, to_time: Sequence[Measurement]) -> tuple[float, float]:
        """Returns the shortest and the longest time that the remaining sustained runs may take."""
        finalists = len(unsustained_delegates(to_time))
        if not (finalists and self.sustained_s):
            return 0, 0
        max_runs = min(len(to_time), finalists + self._settings.challengers)
        return finalists * self.sustained_s, max_runs * (self.sustained_s + self._settings.max_cool_s)


def unsustained_delegates(measurements: Sequence[Measurement]) -> set[Delegate]:
    """Returns the delegates none of whose candidates has had a sustained run."""
    return {measurement.candidate.delegate for measurement in measurements} - {
        measurement.candidate.delegate for measurement in measurements if measurement.curve
    }
