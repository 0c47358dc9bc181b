"""Fits a set of samples to the model's inputs: their shape, their type and scale, and their batch."""

import math
from collections.abc import Sequence

import numpy as np

from litepick.config.samples import SampleSettings
from litepick.core.errors import SampleError
from litepick.records.rows import Row, spread_over
from litepick.records.source import Image, TensorSpec
from litepick.samples import values
from litepick.samples.hints import ModelHints
from litepick.samples.image import for_pixels, image_of_pictures, stated_images
from litepick.samples.pictures import PictureFolder
from litepick.samples.sample_set import Sample, SampleSet
from litepick.samples.shapes import batched, fits, input_shape
from litepick.samples.split import Counts, key_of, row_counts

_EXAMPLES = 8  # the samples that decide whether the values for a quantized input are quantized already


class Feed:
    """A set of samples, together with the way in which each sample becomes the model's inputs."""

    def __init__(
        self, samples: SampleSet, settings: SampleSettings, inputs: list[TensorSpec], hints: ModelHints
    ) -> None:
        self.samples, self.settings, self.inputs, self.hints = samples, settings, inputs, hints
        self._first = samples.first()
        self.available = samples.count()
        self.batch = _batch_size(self._first, inputs)
        self.label_bytes = 0 if self._first.label is None else self._first.label.nbytes
        self.images: dict[str, Image]
        if isinstance(samples, PictureFolder):
            (spec,) = inputs
            self.images = {spec.name: image_of_pictures(spec, samples.shape, settings, hints)}
            self._converters = {spec.name: for_pixels(spec, self.images[spec.name])}
        else:
            self.images = stated_images(inputs, settings, hints)
            self._converters = self._number_converters()

    def fitted(self, sample: Sample) -> Row:
        """Returns the sample's values as flat arrays, in the type and scale of each input."""
        row = {}
        for spec in self.inputs:
            saved, first = sample.inputs[spec.name], self._first.inputs[spec.name]
            if saved.shape != first.shape and (saved.size != first.size or not fits(saved.shape, spec)):
                raise SampleError(
                    f"{sample.place} has the shape {list(saved.shape)}, and the first sample {list(first.shape)}. "
                    "Pad or cut all samples to one shape."
                )
            row[spec.name] = self._converters[spec.name](saved, sample.place).ravel()
        return row

    def rows(self, numbers: Sequence[int]) -> list[Row]:
        """Returns the samples with these rising numbers, in batches that the model can run."""
        fitted = [self.fitted(sample) for sample in self.samples.read(numbers)]
        return list(batched(fitted, range(len(fitted)), self.inputs))

    def key(self, sample: Sample) -> int:
        """Hashes the sample's values as they were saved. Neither the file's format nor later scaling changes it."""
        if sample.digest:
            return key_of([sample.digest], self.settings.seed)
        parts = []
        for spec in sorted(self.inputs, key=lambda spec: spec.name):
            saved = sample.inputs[spec.name]
            if saved.size != self._first.inputs[spec.name].size or saved.dtype.kind not in "biuf":
                self.fitted(sample)  # raises an error that says what is wrong with the sample
            exact = "float64" if spec.dtype in ("int32", "uint32", "int64", "float64") else "float32"
            with np.errstate(over="ignore"):
                parts.append(np.add(saved.astype(exact), 0, dtype=exact).tobytes())  # adding 0 makes -0.0 equal to 0.0
        return key_of(parts, self.settings.seed)

    def counts(self, sample_count: int) -> Counts:
        """Returns how many samples go to evaluation and to calibration, out of a set of this size."""
        result_bytes = self.hints.output_bytes + self.label_bytes * self.batch
        rows = row_counts(sample_count // self.batch, values.input_bytes(self.inputs), result_bytes, self.settings)
        return Counts(rows.evaluation * self.batch, rows.calibration * self.batch)

    def require_a_batch(self, sample_count: int) -> None:
        if sample_count < self.batch:
            problem = (
                f"{self.samples.origin} gives {sample_count} usable samples, and the model takes {self.batch} at once."
            )
            raise SampleError(" ".join([problem, *self.samples.private_warnings, "Give more samples."]))

    def _number_converters(self) -> dict[str, values.Converter]:
        quantized = any(spec.quantization for spec in self.inputs)
        examples = list(self.samples.read(spread_over(self.available, _EXAMPLES))) if quantized else []
        return {
            spec.name: values.for_numbers(spec, [sample.inputs[spec.name] for sample in examples], self.hints)
            for spec in self.inputs
        }


def _batch_size(sample: Sample, inputs: list[TensorSpec]) -> int:
    """How many samples make one row."""
    sizes = {}
    for spec in inputs:
        saved = sample.inputs[spec.name]
        sizes[spec.name] = math.prod(input_shape(saved.shape, spec, sample.place)) // saved.size
    if len(set(sizes.values())) > 1:
        listed = ", ".join(f"{size} for {name!r}" for name, size in sizes.items())
        raise SampleError(
            f"The inputs take different numbers of samples at once: {listed}. Save each as a whole tensor."
        )
    return sizes[inputs[0].name]
