"""Builds the most accurate file within a budget, from one float graph or one int8 graph."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np

from litepick.config.size_budget import SizeBudget
from litepick.core.download_size import download_size_of
from litepick.core.terminal import progress
from litepick.core.wording import listed, percent
from litepick.records.artifact import Precision
from litepick.records.rows import Array, Row, spread_over
from litepick.records.source import EntryPoint
from litepick.records.token_inputs import mask_input
from litepick.tflite.graph import Graph
from litepick.tflite.writer import graph_bytes
from litepick.variants.quantize.budget.allocation import Options, allocate, total
from litepick.variants.quantize.budget.editing import with_weights
from litepick.variants.quantize.budget.moments import rounders_for
from litepick.variants.quantize.budget.other_words import with_other_words
from litepick.variants.quantize.budget.sensitivity import OutputMeter
from litepick.variants.quantize.budget.storage import (
    PLAIN_INT8,
    Codebooks,
    Int4,
    Int8Levels,
    Storage,
    Stored,
    estimate,
    storages_for,
    store,
)
from litepick.variants.quantize.budget.weights import WeightArray
from litepick.variants.quantize.float_model import FloatModel
from litepick.variants.quantize.gptq import Rounder

_MAX_ROUNDING_ROWS = 96
_MIN_PROBE_ROWS, _MAX_PROBE_ROWS = 6, 32
_PROBE_WORK = 10**12  # between those limits, as many rows are run as take this many operations for all arrays together
_PROBE_LEVELS = Int8Levels(0.2)
_PROBE_CODEBOOKS = Codebooks((2,))
# A few rows may never reach a layer that other inputs need, so each array's error is at least this share of the median.
_MIN_ERROR_SHARE = 0.01
_TIED_ERROR = 0.02  # of the outputs' spread, as when a policy compares two files
_MAX_BUILDS = 8
_CLOSE_ENOUGH = 0.995  # a file that fills this share of its budget is not improved on
_FIRST_MARGIN = 0.0005

Choice = Sequence[Storage]


@dataclass(frozen=True)
class File:
    content: bytes
    precision: Precision | None
    notes: tuple[str, ...] = ()

    @cached_property
    def download_bytes(self) -> int:
        return download_size_of(self.content)

    def fits(self, budget: SizeBudget) -> bool:
        return budget.admits(len(self.content), self.download_bytes if budget.download_bytes else 0)


class Fitter:
    """Every result depends only on the arguments that it was asked for with, and never on what was asked before."""

    def __init__(
        self,
        model: FloatModel,
        entry_point: EntryPoint,
        calibration: Sequence[Row],
        arrays: Sequence[WeightArray],
        *,
        float_graph: Graph,
        base: Graph,
        finish: Callable[[Graph], list[str]],
        has_int4_kernels: bool,
    ) -> None:
        """The weights of `arrays` are taken from `float_graph`, and put into copies of `base`.

        `finish` makes the last edits to such a copy, and returns its notes.
        """
        self._model, self._float_graph, self._base, self._arrays = model, float_graph, base, arrays
        self._entry_point, self._finish, self._has_int4_kernels = entry_point, finish, has_int4_kernels
        self._precision: Precision = "dynamic" if base is float_graph else "int8"
        # Rounding suits the rows that it saw, so other rows must measure what it costs.
        affordable = _PROBE_WORK // (model.composition.work * max(len(arrays), 1))
        probe_count = min(max(affordable, _MIN_PROBE_ROWS), _MAX_PROBE_ROWS, max(len(calibration) // 3, 1))
        probed = spread_over(len(calibration), probe_count)
        others = sorted(set(range(len(calibration))) - set(probed))
        self._probe_rows = [calibration[number] for number in probed]
        self._rounding_rows = [calibration[others[number]] for number in spread_over(len(others), _MAX_ROUNDING_ROWS)]
        signatures = 1 + (len(entry_point.lengths.shorter) if entry_point.lengths else 0)
        self._estimate = cache(partial(estimate, signatures=signatures))
        self._stored, self._menu = cache(self._store), cache(self._menu_for)

    @cached_property
    def plain(self) -> File:
        """The file in which every array is plain int8."""
        return self._build([PLAIN_INT8] * len(self._arrays))

    def fit(self, budget: SizeBudget) -> File:
        """Returns the most accurate file within the budget or, if there is none, the smallest file."""
        storages, items = self._menu(*budget.kinds)
        limits = np.array([budget.size_bytes or np.inf, budget.download_bytes or np.inf])
        unlisted = self._unlisted_bytes(self.plain, items, [0] * len(items), budget)
        tried: dict[tuple[int, ...], File] = {}
        margin = 0.0
        for _ in range(_MAX_BUILDS):
            choice = tuple(_allocate_sparing_int4(storages, items, limits * (1 - margin) - unlisted))
            is_repeat = choice in tried
            if not is_repeat:
                tried[choice] = self._build(_chosen(storages, choice))
            file = tried[choice]
            if not file.fits(budget):
                margin = max(3 * margin, _FIRST_MARGIN)
            elif is_repeat or len(tried) > 2 or (_sizes(file, budget) / limits).max() >= _CLOSE_ENOUGH:
                break
            unlisted = self._unlisted_bytes(file, items, choice, budget)
        errors = [item.error for item in items]
        if fitting := [choice for choice, file in tried.items() if file.fits(budget)]:
            return tried[min(fitting, key=lambda choice: total(errors, choice))]
        return self.between(0, budget.kinds)

    def between(self, share: float, kinds: tuple[bool, bool]) -> File:
        """Returns the most accurate file of a size between the smallest, at 0, and the largest, at 1.

        `kinds` says which sizes count, as `SizeBudget.kinds` does.
        """
        storages, items = self._menu(*kinds)
        smallest = np.array([sum(item.disk.min() for item in items), sum(item.download.min() for item in items)])
        largest = np.array([sum(item.disk.max() for item in items), sum(item.download.max() for item in items)])
        limits = np.where(kinds, smallest + share * (largest - smallest), np.inf)
        return self._build(_chosen(storages, _allocate(items, limits)))

    def _storages(self, array: WeightArray, on_disk: bool, to_download: bool) -> list[Storage]:
        # Fewer accelerators take int4 than int8, and a download shrinks about as well without it.
        return list(storages_for(array, int4=on_disk and self._has_int4_kernels, fewer_levels=to_download))

    def _menu_for(self, on_disk: bool, to_download: bool) -> tuple[list[list[Storage]], list[Options]]:
        """Returns the ways to store each array, with plain int8 first, and what each costs."""
        storages = [self._storages(array, on_disk, to_download) for array in self._arrays]
        meter, errors = OutputMeter(self._model, self._float_graph, self._probe_rows), {}
        probes = {array: _probe(ways) for array, ways in zip(self._arrays, storages, strict=True) if len(ways) > 1}
        rounded = {array: self._stored(array, probe) for array, probe in probes.items()}
        for array, stored in progress(rounded.items(), len(rounded), "Measuring each layer's sensitivity"):
            if (error := meter.error_with(array.values, stored.real_values())) is not None:
                errors[array] = error
        floor = _MIN_ERROR_SHARE * float(np.median(list(errors.values()) or [1]))
        items = []
        for array, ways in zip(self._arrays, storages, strict=True):
            if array not in errors:
                del ways[1:]
            disk, download, squared_error = np.array([self._estimate(array, way) for way in ways]).T
            # Small errors in the outputs grow in proportion to those in the weights, and add up over the layers.
            probed = self._estimate(array, probes.get(array, PLAIN_INT8)).squared_error
            items.append(Options(disk, download, squared_error * max(errors.get(array, 0), floor) / (probed or 1)))
        return storages, items

    @cached_property
    def _rounders(self) -> dict[WeightArray, Rounder]:
        rows, mask = self._rounding_rows, mask_input(self._entry_point.inputs)
        if any(array.has_lookups for array in self._arrays):
            rows = [*rows, *with_other_words(rows, self._entry_point)]
        return rounders_for(self._model, self._float_graph, self._arrays, rows, mask.name if mask else None)

    def _store(self, array: WeightArray, storage: Storage) -> Stored:
        return store(array, storage, self._rounders.get(array))

    def _build(self, choice: Choice) -> File:
        weights = {
            array: self._stored(array, storage)
            for array, storage in zip(self._arrays, choice, strict=True)
            if storage != PLAIN_INT8 or array.calibrated_scales is None  # an int8 graph has those weights already
        }
        graph = with_weights(self._base, weights)
        notes = (*self._describe(choice), *self._finish(graph))
        return File(graph_bytes(graph), self._precision, notes)

    def _unlisted_bytes(self, file: File, items: Sequence[Options], choice: Sequence[int], budget: SizeBudget) -> Array:
        """Returns what the file takes beyond its arrays' estimates: the graph, other constants, and any misestimate."""
        estimated = [total([item.disk for item in items], choice), total([item.download for item in items], choice)]
        return np.asarray(_sizes(file, budget) - estimated)

    def _describe(self, choice: Choice) -> Iterator[str]:
        counts: Counter[str] = Counter()
        for array, storage in zip(self._arrays, choice, strict=True):
            counts[_in_words(storage)] += array.values.size
        if shares := [f"{percent(count / counts.total(), 0)} as {words}" for words, count in counts.most_common()]:
            yield f"Of the weights that the search could shrink, it stores {listed(shares, len(shares))}."


def _allocate(items: Sequence[Options], limits: Array) -> list[int]:
    disk, download = (float(limit) if np.isfinite(limit) else None for limit in limits)
    return allocate(items, disk, download)


def _allocate_sparing_int4(storages: Sequence[Sequence[Storage]], items: Sequence[Options], limits: Array) -> list[int]:
    """A single int4 layer can cost a file the GPU delegate, so a choice without any wins if it is as accurate."""
    best = _allocate(items, limits)
    if Int4() not in _chosen(storages, best):
        return best
    kept = [[number for number, way in enumerate(ways) if way != Int4()] for ways in storages]
    fewer = [Options(*(figures[numbers] for figures in item)) for item, numbers in zip(items, kept, strict=True)]
    other = [numbers[place] for numbers, place in zip(kept, _allocate(fewer, limits), strict=True)]
    disk, download, error = (total(figures, other) for figures in zip(*items, strict=True))
    is_as_accurate = np.sqrt(error) <= np.sqrt(total([item.error for item in items], best)) + _TIED_ERROR
    return other if is_as_accurate and (limits >= (disk, download)).all() else best


def _sizes(file: File, budget: SizeBudget) -> Array:
    """Compressing takes a while, so the download size is 0 unless the budget limits it."""
    return np.array([len(file.content), file.download_bytes if budget.download_bytes else 0], float)


def _chosen(storages: Sequence[Sequence[Storage]], numbers: Sequence[int]) -> Choice:
    return [ways[number] for ways, number in zip(storages, numbers, strict=True)]


def _probe(storages: Sequence[Storage]) -> Storage:
    """Returns the storage whose error is measured. It is one that is likely to be chosen, or is near such a one."""
    return next((storage for storage in (_PROBE_CODEBOOKS, Int4()) if storage in storages), _PROBE_LEVELS)


def _in_words(storage: Storage) -> str:
    if isinstance(storage, Codebooks):
        return f"a table of {storage.bits:.2g} bits a value"
    if isinstance(storage, Int4):
        return "int4"
    return "int8 with fewer levels" if storage.step else "int8"
