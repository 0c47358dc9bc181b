"""Measures how far one array is from another that should hold the same numbers, apart from rounding.

This is for checking litepick's own conversions and rewrites. Whether a model is still accurate is the gate's question.
"""

from typing import Literal, NamedTuple

import numpy as np

from litepick.records.rows import Array


class Deviation(NamedTuple):
    """How far an array is from the expected one.

    `error` and `magnitude` cover only the positions where the expected value is finite.
    """

    error: float  # the norm of the difference; infinite if a value is infinite or NaN where a finite one is expected
    magnitude: float  # the norm of the expected values
    keeps_non_finite: bool  # whether each expected infinity or NaN is there too


def deviation(actual: Array, expected: Array, norm: Literal["max", "l2"] = "max") -> Deviation:
    """Measures how far `actual` is from `expected`.

    The arrays must have the same number of values, but may differ in shape and type.
    """
    actual, expected = (np.ravel(values).astype(np.float64) for values in (actual, expected))
    finite = np.isfinite(expected)

    def size(values: Array) -> float:
        return float(np.abs(values).max(initial=0) if norm == "max" else np.linalg.norm(values))

    error = size(actual[finite] - expected[finite]) if np.isfinite(actual[finite]).all() else np.inf
    return Deviation(error, size(expected[finite]), np.array_equal(actual[~finite], expected[~finite], equal_nan=True))
