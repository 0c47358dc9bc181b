"""Arithmetic that both the recognition of roles and the gate use."""

import numpy as np

from litepick.records.rows import Array

# A spread counts as at least this share of the values' size, or rounding alone would fail a near-constant output.
MIN_SPREAD = 0.03


def rms(values: Array) -> float:
    """Returns the root mean square."""
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))


def channel_axes(shape: tuple[int, ...]) -> list[int]:
    """Returns the axes that may hold the channels.

    The last axis always may. So may the first one after the batch if it is shorter, as in [1, 84, 8400] or [1, 21, 256,
    256].
    """
    last = len(shape) - 1
    first = next((axis for axis in range(1, last) if shape[axis] > 1), last)
    return [last, first] if shape[first] < shape[last] else [last]
