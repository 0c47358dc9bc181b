"""Undoes the swaps that rounding causes in a detector's list, where two objects have almost the same score."""

import numpy as np

from litepick.records.rows import Row


def in_order_of(expected: Row, actual: Row) -> Row:
    """Returns `actual`, in which each place of its list holds the entry that is nearest to the one in `expected`.

    A list is one output of [1, N, 4] with two or more of [1, N]. Any other outputs are returned as they are.
    """
    boxes = [name for name, values in expected.items() if values.ndim == 3 and values.shape[::2] == (1, 4)]
    if len(boxes) != 1:
        return actual
    columns = [name for name, values in expected.items() if values.shape == expected[boxes[0]].shape[:2]]
    names = [*boxes, *columns]
    if len(columns) < 2 or any(actual[name].shape != expected[name].shape for name in names):
        return actual
    wanted, given = (np.column_stack([row[name][0] for name in names]).astype(float) for row in (expected, actual))
    order = [np.abs(given - entry).max(axis=1).argmin() for entry in wanted]
    return actual | {name: actual[name][:, order] for name in names}
