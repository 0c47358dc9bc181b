"""Keeps running sums of how far one output is from its reference, channel by channel."""

import statistics
from typing import NamedTuple

import numpy as np

from litepick.accuracy.arithmetic import MIN_SPREAD, channel_axes, rms
from litepick.records.rows import Array

# A channel that stays within 0 to 1 may be the score of a class that no sample shows. Its spread counts as at least
# this share of the highest such score.
_FAINT_SCORE = 0.05
_MIN_FEATURES = 32  # an output with this many channels may be a layer of features
# Below this many values, a channel's spread is mostly chance.
_MIN_VALUES = 8
_TINY = 1e-30


class WorstChannel(NamedTuple):
    error: float
    place: str


class RowErrors(NamedTuple):
    typical: float  # more than half of the rows are at least this far off
    worst: float


class Differences:
    """Its memory stays small, since it keeps only the first row, and a few numbers for each channel and row."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._views = [_Channels(shape, axis) for axis in channel_axes(shape)]
        self._first: tuple[Array, Array] | None = None
        self._output_moved = False
        self.has_fractions = False
        self._reference_moves: list[float] = []
        self.by_row: list[float] = []  # the root mean square difference of each row

    def add(self, output: Array, reference: Array) -> None:
        output, reference = output.astype(np.float64), reference.astype(np.float64)
        self.has_fractions = self.has_fractions or bool(np.any(reference % 1))
        for view in self._views:
            view.add(output, reference)
        self.by_row.append(rms(output - reference))
        if self._first is None:
            self._first = output, reference
        else:
            self._output_moved = self._output_moved or not np.array_equal(output, self._first[0])
            self._reference_moves.append(rms(reference - self._first[1]))

    @property
    def spread(self) -> float:
        """The root mean square deviation of the reference from its channel means."""
        return self._spread(MIN_SPREAD)

    @property
    def error(self) -> float:
        """The root mean square difference, divided by the spread.

        An output that always gives the channel means has 1.
        """
        return rms(np.array(self.by_row)) / self.spread

    @property
    def common_error(self) -> float:
        """The smaller of `error` and the 95th percentile row's error, since rounding can flip a rare arg-max."""
        return min(self.error, float(np.quantile(self.by_row, 0.95, method="lower")) / self.spread)

    def row_errors(self, min_spread: float) -> RowErrors:
        spread = self._spread(min_spread)
        return RowErrors(statistics.median_low(self.by_row) / spread, max(self.by_row) / spread)

    @property
    def worst_channel(self) -> WorstChannel | None:
        """The channel with the largest error, or None if there is only one channel or each has too few values."""
        judged = [view for view in self._views if view.count >= _MIN_VALUES and view.width > 1]
        return max((view.worst() for view in judged), default=None)

    @property
    def median_channel_error(self) -> float:
        return max((float(np.median(view.errors)) for view in self._views if view.count >= _MIN_VALUES), default=0)

    @property
    def lost_channel(self) -> str | None:
        """The name of a channel that is constant although the reference's varies, or None.

        Among many channels that can happen by chance, so a wide output needs more values for it to count.
        """
        for view in self._views:
            min_values = _MIN_VALUES if view.width >= _MIN_FEATURES else 3
            if view.count >= min_values and view.lost.any():
                return view.place(int(view.lost.argmax()))
        return None

    @property
    def reference_varies(self) -> bool:
        return rms(np.array(self._reference_moves or [0.0])) > MIN_SPREAD * self._size

    @property
    def ignores_input(self) -> bool:
        """Whether the output is the same on every row, although the reference varies."""
        return self.reference_varies and not self._output_moved

    @property
    def _size(self) -> float:
        return rms(self._views[0].size)

    def _spread(self, min_spread: float) -> float:
        return max(min(rms(view.spread) for view in self._views), min_spread * self._size, _TINY)


class _Channels:
    """The running sums of each channel along one axis."""

    def __init__(self, shape: tuple[int, ...], axis: int) -> None:
        self._axis = axis
        self._is_last = axis == len(shape) - 1
        self.width = shape[axis]
        self.count = 0
        self._sum, self._squares, self._squared_error = np.zeros((3, self.width))
        # Row 0 is the reference's, and row 1 the output's.
        self._low, self._high = np.full((2, self.width), np.inf), np.full((2, self.width), -np.inf)

    def add(self, output: Array, reference: Array) -> None:
        output, reference = (np.moveaxis(a, self._axis, 0).reshape(self.width, -1) for a in (output, reference))
        difference = output - reference
        self.count += reference.shape[1]
        self._sum += reference.sum(axis=1)
        self._squares += np.einsum("ij,ij->i", reference, reference)
        self._squared_error += np.einsum("ij,ij->i", difference, difference)
        self._low = np.minimum(self._low, [reference.min(axis=1), output.min(axis=1)])
        self._high = np.maximum(self._high, [reference.max(axis=1), output.max(axis=1)])

    def place(self, channel: int) -> str:
        return f"channel {channel}" if self._is_last else f"channel {channel} of axis {self._axis}"

    @property
    def size(self) -> Array:
        """The root mean square of each of the reference's channels."""
        return np.sqrt(self._squares / self.count)

    @property
    def spread(self) -> Array:
        return np.sqrt(np.maximum(self._squares / self.count - (self._sum / self.count) ** 2, 0))

    @property
    def lost(self) -> Array:
        """Whether each channel is constant in the output, although it clearly varies in the reference."""
        reference_range, output_range = self._high - self._low
        return np.asarray((output_range == 0) & (reference_range > 10 * self._floor))

    @property
    def errors(self) -> Array:
        """The error of each channel, as a share of that channel's own spread."""
        errors = np.sqrt(self._squared_error / self.count) / np.maximum(self.spread, self._floor)
        # A lost channel counts as wholly wrong. Its error alone may look small, since a score that is high at only a
        # few of many positions has a spread under the floor.
        return np.asarray(np.maximum(errors, self.lost))

    def worst(self) -> WorstChannel:
        errors = self.errors
        channel = int(errors.argmax())
        return WorstChannel(float(errors[channel]), self.place(channel))

    @property
    def _floor(self) -> Array:
        """The lower limit on each channel's spread."""
        floor: Array = np.maximum(MIN_SPREAD * self.size, _TINY)
        scores = (self._low[0] >= 0) & (self._high[0] <= 1)
        if scores.any():
            floor[scores] = np.maximum(floor[scores], _FAINT_SCORE * self._high[0, scores].max())
        if self.width >= _MIN_FEATURES and np.mean(self._low[0] == 0) > 0.5:
            # These are features after a ReLU. One that seldom fires gets as much noise as the others, and the noise
            # matters no more there, so it is measured by the median spread.
            floor = np.maximum(floor, np.median(self.spread))
        # A channel that is always 0 has no scale of its own, so it gets that of the whole output.
        return np.where(self.size == 0, np.maximum(floor, rms(self.spread)), floor)
