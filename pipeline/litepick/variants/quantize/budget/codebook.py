"""Stores a table as bytes that each stand for several values, which is known as vector quantization.

Each block of a row is divided by its own scale. Each short run of values is then replaced by the number of the nearest
of 256 typical runs, which k-means finds in the table itself. A further stage can code what the first one left over.
Only the table's values count here, and never which rows the samples look up: an app sees other words.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from litepick.records.rows import Array

ENTRIES = 256
_PREFERRED_BLOCK_SIZE = 32
_MAX_SCALE_RATIO = 2**12  # between the largest scale and the smallest, so that neighbouring scales differ by 3% at most
_TRAINING_RUNS, _TRAINING_PASSES = 2**15, 16
_RUNS_PER_BATCH = 1024  # their distances to all the entries fit in a processor's cache


class Coded(NamedTuple):
    codes: Array  # uint8, with a row for each row of the table
    book: Array  # float32, with a row for each code

    def values(self) -> Array:
        return np.asarray(self.book[self.codes].reshape(len(self.codes), -1))


@dataclass(frozen=True)
class CodedTable:
    """The table is the sum of the stages, times the scale of each block."""

    stages: tuple[Coded, ...]
    scales: Coded

    @property
    def block_size(self) -> int:
        codes, book = self.stages[0]
        return int(codes.shape[1] * book.shape[1] // self.scales.codes.shape[1])

    def real_values(self) -> Array:
        unscaled = np.sum([stage.values() for stage in self.stages], axis=0)
        return np.asarray(unscaled * np.repeat(self.scales.values(), self.block_size, axis=1))


def block_size_for(width: int, run_lengths: tuple[int, ...]) -> int | None:
    """Returns the number of values that share a scale, or None if such runs do not fill a row of this width."""
    unit = math.lcm(*run_lengths)
    sizes = [size for size in range(unit, width + 1, unit) if width % size == 0]
    return min(sizes, key=lambda size: abs(math.log(size / _PREFERRED_BLOCK_SIZE)), default=None)


def code_table(table: Array, run_lengths: tuple[int, ...]) -> CodedTable:
    """Makes one stage for each run length. A stage takes 8 bits divided by its run length for each value."""
    block_size = block_size_for(table.shape[1], run_lengths)
    assert block_size is not None
    blocks = table.reshape(len(table), -1, block_size)
    scales = code_scales(np.abs(blocks).max(axis=2))
    divisors = scales.values()[..., None]
    remainder = (blocks / np.where(divisors, divisors, 1)).reshape(table.shape)
    stages = []
    for length in run_lengths:
        runs = remainder.reshape(-1, length)
        book = _k_means(runs)
        stages.append(Coded(_nearest(runs, book).reshape(len(table), -1), book))
        remainder = remainder - stages[-1].values()
    return CodedTable(tuple(stages), scales)


def code_scales(scales: Array) -> Coded:
    """Rounds each scale up to one of 255 that are evenly spaced in their logarithm. Zero stays zero."""
    largest = float(scales.max()) or 1.0
    smallest = max(float(scales.min(where=scales > 0, initial=largest)), largest / _MAX_SCALE_RATIO)
    book = np.array([0, *np.geomspace(smallest, largest, ENTRIES - 1)], np.float32)
    return Coded(np.searchsorted(book, scales).clip(max=ENTRIES - 1).astype(np.uint8), book[:, None])


def _k_means(runs: Array) -> Array:
    length, random = runs.shape[1], np.random.default_rng(0)
    if length == 1:
        return np.linspace(runs.min(), runs.max(), ENTRIES, dtype=np.float32)[:, None]
    sample = runs[random.integers(len(runs), size=min(max(len(runs), ENTRIES), _TRAINING_RUNS))]
    # The best entries lie further apart than the data does, and k-means is slow to spread them by itself.
    book = sample[:ENTRIES] * np.float32(math.sqrt((length + 2) / length))
    for _ in range(_TRAINING_PASSES):
        codes = _nearest(sample, book)
        counts = np.bincount(codes, minlength=ENTRIES)[:, None]
        sums = np.stack([np.bincount(codes, column, ENTRIES) for column in sample.T], axis=1)
        book = (sums / np.maximum(counts, 1)).astype(np.float32)
        if len(unused := np.flatnonzero(counts == 0)):  # these move to the runs that are served worst
            errors = np.square(sample - book[codes]).sum(axis=1)
            book[unused] = sample[np.argsort(-errors, kind="stable")[: len(unused)]]
    return np.asarray(book)


def _nearest(runs: Array, book: Array) -> Array:
    # The nearest entry has the largest dot product with the run, less half of its own squared length.
    entries = np.vstack([book.T, -np.square(book).sum(axis=1) / 2])
    codes, batch = np.empty(len(runs), np.uint8), np.ones((_RUNS_PER_BATCH, len(entries)), np.float32)
    for start in range(0, len(runs), _RUNS_PER_BATCH):
        count = min(_RUNS_PER_BATCH, len(runs) - start)
        batch[:count, :-1] = runs[start : start + count]
        codes[start : start + count] = (batch[:count] @ entries).argmax(axis=1)
    return codes
