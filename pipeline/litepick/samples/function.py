"""Samples that a function of the user's yields. It is called more than once, so that none need be held."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from litepick.config.samples import SampleSettings
from litepick.core.errors import SampleError
from litepick.core.usercode import load_function
from litepick.records.rows import Array
from litepick.records.source import TensorSpec
from litepick.samples.notices import Finding
from litepick.samples.sample_set import Sample, SampleSet, match_names, numbered
from litepick.samples.shapes import fits

# The function may never end, like a repeating tf.data pipeline.
MOST_SAMPLES = 50_000


class FunctionSamples(SampleSet):
    def __init__(self, origin: str, settings: SampleSettings, inputs: list[TensorSpec]) -> None:
        super().__init__(origin)
        self._function = load_function(origin)
        self._inputs = inputs
        self._label = settings.label
        self._most = max(MOST_SAMPLES, settings.evaluation_rows + settings.calibration_rows)

    def count(self) -> int:
        return self._count

    @functools.cached_property
    def _count(self) -> int:
        count = sum(1 for _ in itertools.islice(self._samples(), self._most + 1))
        if count > self._most:
            self.note(Finding.ENDLESS_FUNCTION, self._most)
        return min(count, self._most)

    def first(self) -> Sample:
        for sample in self._samples():
            return sample
        raise SampleError(f"{self.origin} yields no samples. It must start afresh each time that it is called.")

    def read(self, numbers: Sequence[int]) -> Iterator[Sample]:
        return numbered(self._samples(), numbers)

    def _samples(self) -> Iterator[Sample]:
        for number, (arrays, label) in enumerate(self._items()):
            names = match_names({k: v.shape for k, v in arrays.items()}, self._inputs, self._label, self.origin)
            inputs = {spec: arrays[name] for spec, name in names.inputs.items()}
            item = Sample(f"Item {number} of {self.origin}", inputs, arrays[names.label] if names.label else label)
            yield from self._unbatched(item)

    def _items(self) -> Iterator[tuple[dict[str, Array], Array | None]]:
        try:
            for item in self._function():
                inputs, label = item if isinstance(item, tuple) and len(item) == 2 else (item, None)
                yield self._by_name(inputs), None if label is None else np.array(label)
        except SampleError:
            raise
        except Exception as error:
            raise SampleError(
                f"{self.origin} failed: {type(error).__name__}: {error}. It is called with no arguments, "
                "and must yield inputs, or (inputs, label) pairs."
            ) from error

    def _by_name(self, inputs: Any) -> dict[str, Array]:
        """Copies, since a function may fill one buffer again and again."""
        if isinstance(inputs, Mapping):
            return {str(name): np.asarray(values).copy() for name, values in inputs.items()}
        if len(self._inputs) > 1:
            names = ", ".join(repr(spec.name) for spec in self._inputs)
            raise SampleError(f"The model has several inputs, so {self.origin} must yield dicts with the keys {names}.")
        # The converter's `representative_dataset` wraps each array in a list.
        is_wrapped = isinstance(inputs, list | tuple) and len(inputs) == 1
        return {self._inputs[0].name: np.asarray(inputs[0] if is_wrapped else inputs).copy()}

    def _unbatched(self, item: Sample) -> Iterator[Sample]:
        shapes = [(item.inputs[spec.name].shape, spec) for spec in self._inputs]
        sizes = {array.shape[:1] for array in (*item.inputs.values(), item.label) if array is not None}
        could_be_batch = len(sizes) == 1 and sizes != {()} and all(fits(shape[1:], spec) for shape, spec in shapes)
        # A whole tensor is never taken apart: its first axis may be something other than a batch.
        if not could_be_batch or all(fits(shape, spec) for shape, spec in shapes):
            yield item
            return
        for position in range(sizes.pop()[0]):
            inputs = {name: np.asarray(values[position]) for name, values in item.inputs.items()}
            yield Sample(item.place, inputs, None if item.label is None else np.asarray(item.label[position]))
