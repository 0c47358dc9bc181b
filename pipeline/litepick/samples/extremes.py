"""Finds the samples with the most extreme values, in one pass and in memory that does not grow."""

from typing import NamedTuple

import numpy as np

from litepick.records.rows import Array, Row

_MAX_CHANNELS = 128
_MAX_PENDING_VALUES = 2**16
_MAX_PENDING_SAMPLES = 1024
_WHOLE_TENSOR_FIGURES = 3  # a whole tensor has three figures: its highest value, its lowest, and its root mean square


class Extreme(NamedTuple):
    # How many standard deviations it lies from the samples' mean. It is infinite for the extreme of a whole tensor,
    # which must rank first because it sets the tensor's quantization scale.
    deviations: float
    sample: int
    runner_up: int  # the second most extreme sample


class Extremes:
    """Tracks the extremes of each tensor, and of each channel unless the tensor is a picture.

    Equal values are ranked by the samples' keys.
    """

    def __init__(self, shapes: dict[str, list[int]]) -> None:
        self._widths = {
            name: shape[-1] if 1 < len(shape) < 4 and 1 < shape[-1] <= _MAX_CHANNELS else 0
            for name, shape in shapes.items()
        }
        self._pending: list[tuple[int, int, Row]] = []
        columns = sum(_WHOLE_TENSOR_FIGURES + 2 * width for width in self._widths.values())
        # Both have a row for each sample that leads in some figure. An id is the sample's key and its number.
        self._ids, self._figures = np.empty((0, 2), np.uint64), np.empty((0, columns))
        self._count, self._sums = 0, np.zeros((2, columns))

    def add(self, number: int, key: int, values: Row) -> None:
        self._pending.append((key % 2**64, number, values))
        pending = len(self._pending)
        if (
            pending >= _MAX_PENDING_SAMPLES
            or pending * sum(tensor.size for tensor in values.values()) >= _MAX_PENDING_VALUES
        ):
            self._process_pending()

    def found(self) -> list[Extreme]:
        """Returns an extreme for each figure that varies, the furthest from the mean first."""
        self._process_pending()
        if not self._count:
            return []
        mean, squares = self._sums / self._count
        deviation = np.sqrt(np.maximum(squares - mean**2, 0))
        is_whole = np.concatenate(
            [np.arange(_WHOLE_TENSOR_FIGURES + 2 * width) < _WHOLE_TENSOR_FIGURES for width in self._widths.values()]
        )
        highest, numbers = self._figures.max(axis=0), self._ids[:, 1][np.array(self._leaders())]
        scores = np.where(is_whole, np.inf, (highest - mean) / np.maximum(deviation, 1e-30))
        varying = np.flatnonzero(deviation > 1e-6 * np.abs(mean))
        extremes = [Extreme(float(scores[column]), *numbers[:, column].tolist()) for column in varying]
        return sorted(extremes, key=lambda extreme: -extreme.deviations)

    def _process_pending(self) -> None:
        pending, self._pending = self._pending, []
        if not pending or not self._widths:
            return
        stacked = (
            (np.stack([row[name].ravel() for *_, row in pending]), channels) for name, channels in self._widths.items()
        )
        figures = np.hstack([_figures(values, width) for values, width in stacked])
        self._count += len(figures)
        self._sums += figures.sum(axis=0), np.square(figures).sum(axis=0)
        ids = np.vstack([self._ids, np.array([entry[:2] for entry in pending], np.uint64)])
        distinct = np.unique(ids[:, 0], return_index=True)[1]
        self._ids, self._figures = ids[distinct], np.vstack([self._figures, figures])[distinct]
        kept = np.unique(self._leaders())
        self._ids, self._figures = self._ids[kept], self._figures[kept]

    def _leaders(self) -> tuple[Array, Array]:
        """Returns, for each figure, the row with its highest value and the row with its second highest."""
        first = self._figures.argmax(axis=0)
        is_first = np.arange(len(self._figures))[:, np.newaxis] == first
        return first, np.where(is_first, -np.inf, self._figures).argmax(axis=0)


def _figures(values: Array, width: int) -> Array:
    """Returns the figures of each sample, from a table of [samples, values].

    Lowest values are negated, so that every extreme is a maximum.
    """
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    columns = [values.max(axis=1), -values.min(axis=1), np.sqrt(np.square(values, dtype=np.float64).mean(axis=1))]
    if width:
        channels = values.reshape(len(values), -1, width)
        columns += [channels.max(axis=1), -channels.min(axis=1)]
    return np.column_stack(columns)
