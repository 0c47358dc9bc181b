"""Generates the synthetic inputs from which the two inputs of a self-check are chosen."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from litepick.bundle.loaders.python.self_check import pattern_values
from litepick.records.manifest import Pattern
from litepick.records.source import TensorSpec
from litepick.records.token_inputs import mask_input
from litepick.samples.hints import ModelHints
from litepick.samples.synthetic import synthetic_rows
from litepick.tflite.session import dequantize

_ROWS_FOR_DOMAINS = 64  # enough for an input of one value to show most of its range
_PATTERNS_TRIED = 24
# None gives each element its own random value. Networks tell coarse blocks apart far better than such noise.
_CELLS_PER_AXIS = (None, 2, 4, 8, 32, 1)
_FINE_CELLS_PER_AXIS = (None, 32)  # such patterns have no large flat area, whose answer a little noise would change
_MAX_CHANNELS = 4  # a last axis up to this long is taken for channels, each of which gets its own values


@dataclass(frozen=True)
class Domain:
    """The real values that an input may hold."""

    low: float
    high: float
    whole: bool  # whether the values are whole numbers, such as token ids, even if the tensor is float
    masks_tokens: bool = False


def domains_of(inputs: list[TensorSpec], model: Path) -> dict[str, Domain]:
    """Returns each input's domain.

    It is taken from generated rows, which stay within the input's range and within any table that the input indexes.
    """
    hints = ModelHints(model, inputs)
    extremes = [
        {name: (values.min(), values.max()) for name, values in row.items()}
        for row in synthetic_rows(inputs, _ROWS_FOR_DOMAINS, hints=hints)
    ]
    domains = {}
    for spec in inputs:
        values = np.array([row[spec.name] for row in extremes])
        whole = not spec.quantization and bool(np.all(values % 1 == 0))
        if spec.quantization:
            values = dequantize(values, spec.quantization.scale, spec.quantization.zero_point)
        domains[spec.name] = Domain(float(values.min()), float(values.max()), whole)
    if (mask := mask_input(inputs)) and mask.shape and any(hints.table_rows(spec.name) for spec in inputs):
        domains[mask.name] = Domain(0, 1, whole=True, masks_tokens=True)
    return domains


def patterns_within(
    inputs: list[TensorSpec], domains: dict[str, Domain], *, only_fine: bool = False
) -> list[dict[str, Pattern]]:
    random = np.random.default_rng(0)

    def pattern(spec: TensorSpec, cells: int | None, narrow: bool) -> Pattern:
        if domains[spec.name].masks_tokens:
            return _half_padded(len(spec.shape))
        grid = [min(size, cells or size) for size in spec.shape]
        if grid and spec.shape[-1] <= _MAX_CHANNELS:
            grid[-1] = spec.shape[-1]
        domain = domains[spec.name]
        low, high = sorted(random.uniform(domain.low, domain.high, 2)) if narrow else (domain.low, domain.high)
        return Pattern(seed=int(random.integers(2**31)), grid=grid, low=low, high=high, whole=domain.whole)

    kinds = itertools.cycle(itertools.product((False, True), _FINE_CELLS_PER_AXIS if only_fine else _CELLS_PER_AXIS))
    return [
        {spec.name: pattern(spec, cells, narrow) for spec in inputs}
        for narrow, cells in itertools.islice(kinds, _PATTERNS_TRIED)
    ]


def _half_padded(rank: int) -> Pattern:
    """Returns the mask of a text that fills the first half of its input.

    A random mask could hide every token, and what attention gives then differs from one right kernel to another.
    """
    grid = [1] * (rank - 1) + [2]
    masks = (Pattern(seed=seed, grid=grid, low=0, high=1, whole=True) for seed in itertools.count())
    return next(mask for mask in masks if pattern_values(mask.model_dump(), grid).ravel().tolist() == [1, 0])
