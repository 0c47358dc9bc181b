"""Shipped files have 32-bit inputs and outputs where the source has 64-bit ones, since delegates take no others."""

from collections.abc import Mapping

import numpy as np

from litepick.core.wording import listed
from litepick.records.rows import Array

NARROWED = {"int64": "int32", "float64": "float32"}


def narrowed(values: Array) -> Array:
    """Narrows 64-bit values to 32 bits. Integers that do not fit stay wide, so that the gate sees the overflow."""
    narrow = values.astype(NARROWED.get(values.dtype.name, values.dtype))
    return narrow if values.dtype.kind != "i" or np.array_equal(narrow, values) else values


def narrowing_warnings(dtypes: Mapping[str, str], source: str) -> list[str]:
    """`dtypes` has the source's type for each input and output. `source` is what the warning calls the source."""
    names = {wide: [repr(name) for name, dtype in dtypes.items() if dtype == wide] for wide in NARROWED}
    return [
        f"The shipped files have {NARROWED[wide]} where {source} has {wide}: {listed(wide_names)}."
        for wide, wide_names in names.items()
        if wide_names
    ]
