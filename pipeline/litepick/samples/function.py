"""Reads the samples that a user's function yields. It is called once per pass, so that no sample has to be kept."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from litepick.config.samples import SampleSettings
from litepick.core.errors import SampleError
from litepick.records.rows import Array
from litepick.records.source import TensorSpec
from litepick.samples.notices import Finding
from litepick.samples.sample_set import Sample, SampleSet, match_names, numbered
from litepick.samples.shapes import fits
from litepick.samples.yields import Yields


class FunctionSamples(SampleSet):
    def __init__(self, origin: str, settings: SampleSettings, inputs: list[TensorSpec]) -> None:
        super().__init__(origin)
        self._yields = Yields(origin, settings)
        self._inputs = inputs
        self._label = settings.label

    def count(self) -> int:
        return self._count

    @functools.cached_property
    def _count(self) -> int:
        limit = self._yields.limit
        count = sum(1 for _ in itertools.islice(self._samples(), limit + 1))
        if count > limit or self._yields.was_cut:
            self.note(Finding.ENDLESS_FUNCTION, min(count, limit))
        return min(count, limit)

    def first(self) -> Sample:
        for sample in self._samples():
            return sample
        raise SampleError(f"{self.origin} yields no samples. It must start afresh each time that it is called.")

    def read(self, numbers: Sequence[int]) -> Iterator[Sample]:
        return numbered(self._samples(), numbers)

    def _samples(self) -> Iterator[Sample]:
        for number, (yielded, label) in enumerate(self._yields):
            arrays = self._by_name(yielded)
            names = match_names({k: v.shape for k, v in arrays.items()}, self._inputs, self._label, self.origin)
            inputs = {spec: arrays[name] for spec, name in names.inputs.items()}
            item = Sample(f"Item {number} of {self.origin}", inputs, arrays[names.label] if names.label else label)
            yield from self._unbatched(item)

    def _by_name(self, inputs: dict[str, Array] | Array) -> dict[str, Array]:
        if isinstance(inputs, dict):
            return inputs
        if len(self._inputs) > 1:
            names = ", ".join(repr(spec.name) for spec in self._inputs)
            raise SampleError(f"The model has several inputs, so {self.origin} must yield dicts with the keys {names}.")
        return {self._inputs[0].name: inputs}

    def _unbatched(self, item: Sample) -> Iterator[Sample]:
        """Yields each sample of an item that is a batch, or else the item itself."""
        shapes = [(item.inputs[spec.name].shape, spec) for spec in self._inputs]
        sizes = {array.shape[:1] for array in (*item.inputs.values(), item.label) if array is not None}
        could_be_batch = len(sizes) == 1 and sizes != {()} and all(fits(shape[1:], spec) for shape, spec in shapes)
        # An item that fits the input as it is must stay whole, since its first axis may not be a batch.
        if not could_be_batch or all(fits(shape, spec) for shape, spec in shapes):
            yield item
            return
        for position in range(sizes.pop()[0]):
            inputs = {name: np.asarray(values[position]) for name, values in item.inputs.items()}
            yield Sample(item.place, inputs, None if item.label is None else np.asarray(item.label[position]))
