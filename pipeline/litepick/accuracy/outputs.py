"""Brings a model's outputs into a form on which arithmetic is safe."""

from collections.abc import Sequence

import numpy as np

from litepick.records.rows import Array, Row, spread_over

_MIN_EXAMPLES, _MAX_EXAMPLES = 4, 16
_MAX_EXAMPLE_BYTES = 32 * 2**20


def example_rows(outputs: Sequence[Row]) -> list[Row]:
    """Returns a few evenly spaced rows, made finite. Large rows give fewer examples."""
    affordable = _MAX_EXAMPLE_BYTES // max(row_bytes(outputs[0]), 1)
    count = min(max(affordable, _MIN_EXAMPLES), _MAX_EXAMPLES)
    return [finite_row(outputs[number]) for number in spread_over(len(outputs), count)]


def row_bytes(row: Row) -> int:
    return sum(values.nbytes for values in row.values())


def finite_row(row: Row) -> Row:
    """Returns the outputs with finite values and at least one axis each. Empty outputs are left out."""
    return {name: _finite(np.atleast_1d(values)) for name, values in row.items() if values.size}


def _finite(values: Array) -> Array:
    """Replaces NaNs and infinities with the lowest finite value, or with 0 if that is lower."""
    finite = np.isfinite(values)
    return values if finite.all() else np.where(finite, values, values[finite].min(initial=0))
