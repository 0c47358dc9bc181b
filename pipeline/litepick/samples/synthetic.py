"""Generates inputs, for when there are no real ones, or real ones must not be shipped."""

import math
from collections.abc import Iterator

import numpy as np

from litepick.records.rows import Array, Row
from litepick.records.source import TensorSpec
from litepick.samples.hints import ModelHints
from litepick.samples.values import numeric_dtype


def synthetic_rows(inputs: list[TensorSpec], count: int, *, hints: ModelHints, seed: int = 0) -> Iterator[Row]:
    """Yields seeded noise within each input's `range`, if it has one. Inputs that index a table get valid indices."""
    bounds = {spec.name: _bounds(spec, hints) for spec in inputs}
    random = np.random.default_rng(seed)
    for number in range(count):
        yield {spec.name: _noise(spec, *bounds[spec.name], random, whole_range=number == 0) for spec in inputs}


def _bounds(spec: TensorSpec, hints: ModelHints) -> tuple[float, float, bool]:
    """Returns the lowest and the highest value, and whether the values must be whole numbers."""
    dtype = numeric_dtype(spec)
    if dtype.kind == "b":
        return 0, 1, True
    if (rows := hints.table_rows(spec.name)) is not None:
        low, high = spec.range or (0, rows - 1)
        last = min(rows - 1, np.iinfo(spec.dtype).max if dtype.kind in "iu" else rows)
        return min(max(low, 0), last), min(max(high, 0), last), True
    if dtype.kind == "f":
        low, high = spec.range or hints.value_range(spec.name) or (0, 1)
        return low, high, False
    limits = np.iinfo(spec.dtype)
    if spec.range:
        return max(spec.range[0], limits.min), min(spec.range[1], limits.max), True
    if dtype.itemsize <= 2:  # pixels, audio, or quantized values
        return limits.min, limits.max, True
    # A single integer is usually a count or a length, and a tensor of many is usually a mask.
    return (1, 1, True) if math.prod(spec.shape) == 1 else (0, 1, True)


def _noise(
    spec: TensorSpec, low: float, high: float, whole: bool, random: np.random.Generator, *, whole_range: bool
) -> Array:
    # Noise over the whole range averages out to one answer, so later rows each keep to a part of it.
    start, end = (0, 1) if whole_range else (random.uniform(0, 0.5), random.uniform(0.5, 1))
    fractions = np.asarray(random.uniform(start, end, spec.shape))
    if whole:
        low, high = math.ceil(low), math.floor(high)
        return np.asarray(np.floor(low + fractions * (high - low + 1)), spec.dtype)
    return np.asarray(low + fractions * (high - low), spec.dtype)
