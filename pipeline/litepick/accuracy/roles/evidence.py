"""The facts about an output from which its role is recognised."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from litepick.records.rows import Array, Row
from litepick.tflite.heads import Head

_MAX_INPUT_VALUES = 4096  # with more, correlating each one with each output value takes too long
# An output value is a copy of an input value if that input leaves less than this share of its variance unexplained.
_COPY_VARIANCE_SHARE = 1e-9


@dataclass(frozen=True)
class Evidence:
    name: str
    values: Array  # the source's answers on some samples, stacked along a new first axis
    inputs: list[Row]  # the inputs of all those samples, or of only the first few if they are large
    head: Head
    class_names: int = 0  # how many class names the model has

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    @cached_property
    def low(self) -> float:
        return float(self.values.min())

    @cached_property
    def high(self) -> float:
        return float(self.values.max())

    @property
    def holds_indices(self) -> bool:
        """Integers of 8 and 16 bits do not count, since they are usually pixels or sound, which need only be close."""
        kind = self.values.dtype.kind
        return kind == "b" or (kind in "iu" and self.values.itemsize > 2) or self.head == "arg_max"

    @property
    def channel_axes(self) -> list[int]:
        """The axes that may hold the channels, the likelier first.

        PyTorch puts channels before the height and width.
        """
        shape, last = self.shape, len(self.shape) - 1
        if len(shape) < 3:
            return [last]
        if len(shape) == 4 and (shape[2:] == (1, 1) or 4 * shape[1] <= min(shape[2:])):
            return [1]
        if len(shape) == 4 and shape[1] > 1 and self._has_channels_first():
            return [1, last]
        return [last, 1] if shape[1] > 1 else [last]

    def _has_channels_first(self) -> bool:
        """The channels are as many as the class names, or the other two axes have the proportions of a picture."""
        _, first, middle, last = self.shape
        if first != last and self.class_names in (first, last):
            return self.class_names == first
        shapes = [list(array.shape[1:]) for row in self.inputs[:1] for array in row.values() if array.ndim == 4]
        for height, width in (shape[1:] if shape[0] < shape[2] else shape[:2] for shape in shapes):
            if abs(middle - last * height / width) < 1 <= abs(first - middle * height / width):
                return True
        return False

    @property
    def width(self) -> int:
        return self.shape[self.channel_axes[0]]

    @property
    def has_class_names(self) -> bool:
        """Whether the model has a name for each channel. A single channel stands for two classes."""
        return self.class_names == max(self.width, 2)

    @property
    def is_map(self) -> bool:
        """Whether the output has a height and a width, as a picture does."""
        others = [size for axis, size in enumerate(self.shape) if axis not in (0, self.channel_axes[0])]
        return sum(size > 1 for size in others) >= 2

    @cached_property
    def unpredicted_spread(self) -> Array:
        """Each value's deviation from the best linear fit to any single input value, such as the last of a series.

        It is the plain standard deviation if the inputs are too large, or are not known for every row.
        """
        values = self.values.astype(np.float64)
        inputs, spread = self.inputs, values.std(axis=0)
        if len(inputs) < len(values) or not 0 < sum(array.size for array in inputs[0].values()) <= _MAX_INPUT_VALUES:
            return np.asarray(spread)
        flat_inputs = np.array(
            [np.concatenate([array.ravel() for array in row.values()]) for row in inputs], np.float64
        )
        correlations = _standardised(flat_inputs).T @ _standardised(values.reshape(len(values), -1)) / len(values)
        unexplained = 1 - np.minimum(np.square(correlations).max(axis=0), 1)
        # A value that only repeats an input has no unpredicted part, so it keeps its whole spread.
        unexplained[unexplained < _COPY_VARIANCE_SHARE] = 1
        return np.asarray(spread * np.sqrt(unexplained).reshape(spread.shape))

    def vectors(self, axis: int | None = None, limit: int = 4096) -> Array:
        """Returns a table with a column for each channel, and a row for up to `limit` samples, pixels or time steps."""
        axis = self.channel_axes[0] if axis is None else axis
        vectors = np.moveaxis(self.values, axis + 1, -1).reshape(-1, self.shape[axis])
        chosen = np.random.default_rng(0).choice(len(vectors), min(len(vectors), limit), replace=False)
        return np.asarray(vectors[np.sort(chosen)], np.float64)


def _standardised(table: Array) -> Array:
    return np.asarray((table - table.mean(axis=0)) / np.maximum(table.std(axis=0), 1e-30))
