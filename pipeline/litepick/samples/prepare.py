"""Writes the rows that judge accuracy, the rows that calibrate, and the labels."""

import math
import tempfile
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from litepick.config.samples import SampleSettings
from litepick.core.errors import SampleError, suggest
from litepick.core.layout import EntryPointFolder
from litepick.core.terminal import progress
from litepick.records.rows import Array, Row, Rows, spread_over
from litepick.records.source import Image, SampleInfo, TensorSpec
from litepick.samples import values
from litepick.samples.extremes import Extreme, Extremes
from litepick.samples.hints import ModelHints
from litepick.samples.image import for_pixels, image_of_pictures, range_warnings, stated_images
from litepick.samples.labels import Labels, classes_in, encode_labels
from litepick.samples.pictures import PictureFolder
from litepick.samples.pool import choose_pool
from litepick.samples.reading import open_samples
from litepick.samples.sample_set import Sample, SampleSet
from litepick.samples.shapes import batched, fits, input_shape
from litepick.samples.split import Counts, key_of, row_counts, split, split_stream
from litepick.samples.state import check_state, find_state
from litepick.samples.synthetic import numeric_dtype, synthetic_rows

_GENERATED_ROWS = 32
_EXAMPLES = 8
_REPEATS_WORTH_A_WARNING = 0.1
# Limits on the pool. The work is in multiply-adds, not seconds, so that every machine draws the same rows.
_MAX_POOL = 50_000
_POOL_DISK_FACTOR = 4
_POOL_WORK = 2 * 10**11
_POOL_LABEL_BYTES = 16 * 2**20
_STEPS_TO_FIND_STATE = 4
_STEPS_PER_RUN = 25
_MIN_RUNS = 4


class Probe(Protocol):
    """Runs the model, which is native code and so lives in another process."""

    def run(self, rows: list[Row]) -> list[Row]:
        """Each from a fresh state."""

    def survey(
        self, pool: Rows, keys: list[int], inputs: list[TensorSpec], state: dict[str, str] | None
    ) -> tuple[list[list[int]], list[Extreme]]:
        """The samples of each class that the model answers, and those with extreme outputs."""


@dataclass(frozen=True)
class PreparedSamples:
    info: SampleInfo
    ranges: dict[str, values.Bounds]  # as the tensors hold them; empty for generated inputs
    labels: Labels  # without their values, which are on disk
    images: dict[str, Image]  # by input name
    stated_ranges: dict[str, values.Bounds] = field(default_factory=dict)  # by the settings or the model
    labels_may_be_notes: bool = False

    @property
    def class_names(self) -> list[str] | None:
        return self.labels.class_names


def prepare_samples(
    origin: str | None,
    settings: SampleSettings,
    inputs: list[TensorSpec],
    folder: EntryPointFolder,
    *,
    model: Path,
    class_names: list[str] | None,
    probe: Probe | None = None,
    rescaled: Collection[str] = (),
) -> PreparedSamples:
    """Rows get each input's exact shape and type. With no `origin` they are generated, and none calibrates.

    Without a `probe`, the draw knows only the labels and the inputs.
    """
    names = [spec.name for spec in inputs]
    for name in settings.ranges:
        if name not in names:
            raise SampleError(f"samples.ranges names {name!r}, which is no input. {suggest(name, names)}")
    folder.root.mkdir(parents=True, exist_ok=True)
    folder.labels.unlink(missing_ok=True)
    hints = ModelHints(model, inputs, rescaled)
    if origin is None:
        info = _generate(settings, inputs, folder, model, hints)
        return PreparedSamples(info, {}, Labels(None, class_names), stated_images(inputs, settings, hints))
    samples = open_samples(origin, settings, inputs)
    return _Preparation(samples, settings, inputs, hints, probe).write(folder, class_names)


def _generate(
    settings: SampleSettings, inputs: list[TensorSpec], folder: EntryPointFolder, model: Path, hints: ModelHints
) -> SampleInfo:
    affordable = int(settings.max_megabytes * 2**20) // (_input_bytes(inputs) + hints.output_bytes)
    count = max(min(_GENERATED_ROWS, settings.evaluation_rows, affordable), 1)
    # An integer input that the settings say nothing of gets the whole range of its type.
    bounded = [
        spec.model_copy(update={"range": _stated_range(spec, settings, hints)})
        if settings.range_of(spec.name) or numeric_dtype(spec).kind == "f"
        else spec
        for spec in inputs
    ]
    Rows.write(folder.evaluation, synthetic_rows(bounded, count, model=model, seed=settings.seed), generated=True)
    Rows.write(folder.calibration, [], generated=True)
    warning = (
        "There are no samples, so accuracy is checked on generated inputs and nothing can be calibrated. "
        "Set model.samples to a few hundred real inputs."
    )
    return SampleInfo(
        kind="generated", evaluation_rows=count, calibration_rows=0, stream=hints.is_stateful, warnings=[warning]
    )


def _stated_range(spec: TensorSpec, settings: SampleSettings, hints: ModelHints) -> values.Bounds | None:
    """As the tensor holds it."""
    return values.quantized_bounds(spec, settings.range_of(spec.name) or hints.value_range(spec.name))


def _input_bytes(inputs: list[TensorSpec]) -> int:
    return max(sum(math.prod(spec.shape) * numeric_dtype(spec).itemsize for spec in inputs), 1)


class _Preparation:
    def __init__(
        self,
        samples: SampleSet,
        settings: SampleSettings,
        inputs: list[TensorSpec],
        hints: ModelHints,
        probe: Probe | None,
    ) -> None:
        self._samples, self._settings, self._inputs, self._hints, self._probe = samples, settings, inputs, hints, probe
        self._first = samples.first()
        self._available = samples.count()
        self._batch = _batch_size(self._first, inputs)
        self._label_bytes = 0 if self._first.label is None else self._first.label.nbytes
        self._images = self._choose_images()
        self._converters = self._choose_converters()
        self._warnings: list[str] = []
        self._ranges: dict[str, values.Bounds] = {}
        # Of the pool, in its order.
        self._keys: list[int] = []
        self._labels: list[Array] = []
        self._extremes = self._new_extremes()
        self._repeats = 0

    def write(self, folder: EntryPointFolder, class_names: list[str] | None) -> PreparedSamples:
        batch = self._batch
        self._require_a_batch(self._available)
        state = self._find_state()
        stream = self._hints.is_stateful or bool(state)
        # Readers only go forwards, so the pool is written to disk once before it is drawn from.
        with tempfile.TemporaryDirectory(dir=folder.root) as scratch:
            pool = Rows.write(Path(scratch), self._read_pool(self._pool_numbers(stream), keep_repeats=stream))
            self._require_a_batch(len(pool))
            self._samples.show_details()
            labels = self._encoded_labels(len(pool), class_names)
            evaluation, calibration = self._draw(pool, state if stream else None)
            evaluation_rows = len(Rows.write(folder.evaluation, batched(pool, evaluation, self._inputs)))
            calibration_rows = len(Rows.write(folder.calibration, batched(pool, calibration, self._inputs)))

        if labels.values is not None:
            chosen = labels.values[evaluation[: evaluation_rows * batch]]
            np.save(folder.labels, chosen.reshape(-1, batch, *chosen.shape[1:]) if batch > 1 else chosen)
        if self._repeats > _REPEATS_WORTH_A_WARNING * self._available:
            self._warnings.append(
                f"{self._repeats:,} of the {self._available:,} samples repeat another one, and are counted once."
            )
        warnings = [*self._samples.warnings, *self._warnings, *filter(None, [labels.warning]), *self._range_warnings()]
        info = SampleInfo(
            kind="real",
            evaluation_rows=evaluation_rows,
            calibration_rows=calibration_rows,
            labelled=labels.values is not None,
            stream=stream,
            state=state,
            warnings=list(dict.fromkeys(warnings)),
        )
        stated = {
            spec.name: each for spec in self._inputs if (each := _stated_range(spec, self._settings, self._hints))
        }
        labels = labels._replace(values=None)
        return PreparedSamples(info, self._ranges, labels, self._images, stated, self._samples.labels_may_be_notes)

    def _counts(self, samples: int) -> Counts:
        """In samples, for a set of this many."""
        result_bytes = self._hints.output_bytes + self._label_bytes * self._batch
        rows = row_counts(samples // self._batch, _input_bytes(self._inputs), result_bytes, self._settings)
        return Counts(rows.evaluation * self._batch, rows.calibration * self._batch)

    def _find_state(self) -> dict[str, str]:
        stated = self._settings.state
        if self._probe is None or stated == {} or (stated is None and len(self._inputs) < 2):
            return {}

        def rows(numbers: Sequence[int]) -> list[Row]:
            fitted = [self._fitted(sample) for sample in self._samples.read(numbers)]
            return list(batched(fitted, range(len(fitted)), self._inputs))

        first = rows(range(min(self._available, _STEPS_TO_FIND_STATE * self._batch)))
        outputs = self._probe.run(first)
        if stated:
            check_state(stated, first[0], outputs[0])
            return dict(stated)
        found = find_state(first, outputs, rows(spread_over(self._available, _EXAMPLES * self._batch)))
        if found:
            pairs = ", ".join(f"{name}: {output}" for name, output in found.items())
            self._warnings.append(
                f"The samples are also run as a stream, with inputs fed from outputs as {{{pairs}}}. Set samples.state "
                "to that if it is what the app does, to the right pairs if it is not, or to {} for no state."
            )
        return found

    def _pool_numbers(self, stream: bool) -> Sequence[int]:
        """All the samples, or as many as can be stored and run: more than are kept, to find the rare classes."""
        affordable = min(
            _MAX_POOL,
            int(_POOL_DISK_FACTOR * self._settings.max_megabytes * 2**20) // _input_bytes(self._inputs) * self._batch,
            _POOL_WORK // max(self._hints.work, 1) * self._batch,
            _POOL_LABEL_BYTES // max(self._label_bytes, 1),
        )
        size = max(affordable, sum(self._counts(self._available)))
        if stream or self._available <= size:
            return range(min(self._available, size))
        scanned = progress(self._samples.scan(), self._available, "Looking through the samples")
        numbers = choose_pool(((self._key(sample), sample) for sample in scanned), size, self._new_extremes())
        if len(numbers) < size:
            self._repeats = self._available - len(numbers)
        return numbers

    def _read_pool(self, numbers: Sequence[int], *, keep_repeats: bool) -> Iterator[Row]:
        """Notes the keys, labels, extremes and ranges on the way."""
        seen = set()
        for sample in progress(self._samples.read(numbers), len(numbers), "Reading samples"):
            key = self._key(sample)
            if key in seen and not keep_repeats:
                self._repeats += 1
                continue
            seen.add(key)
            row = self._fitted(sample)
            for name, fitted in row.items():
                low, high = self._ranges.get(name, (math.inf, -math.inf))
                self._ranges[name] = (min(low, float(fitted.min())), max(high, float(fitted.max())))
            self._extremes.add(len(self._keys), key, row)
            self._keys.append(key)
            if sample.label is not None:
                self._labels.append(sample.label.copy())
            yield row

    def _draw(self, pool: Rows, state: dict[str, str] | None) -> tuple[list[int], list[int]]:
        """`state` is None unless the samples are a stream."""
        by_label: defaultdict[Hashable, list[int]] = defaultdict(list)
        for number, label in enumerate(self._labels):
            for found in classes_in(label):
                by_label[found].append(number)
        classes, extremes, counts = list(by_label.values()), self._extremes.found(), self._counts(len(pool))
        if self._probe and counts.evaluation < len(pool):
            answered, extreme_outputs = self._probe.survey(pool, self._keys, self._inputs, state)
            classes += answered
            extremes = sorted([*extreme_outputs, *extremes], key=lambda extreme: -extreme.deviations)
        if state is None:
            return split(self._keys, classes, extremes, counts)
        steps = min(max((counts.calibration or counts.evaluation) // self._batch // _MIN_RUNS, 1), _STEPS_PER_RUN)
        return split_stream(self._keys, classes, extremes, counts, steps * self._batch)

    def _new_extremes(self) -> Extremes:
        return Extremes({spec.name: spec.shape for spec in self._inputs})

    def _key(self, sample: Sample) -> int:
        """From the values as saved, whatever their format and however they will be scaled."""
        if sample.digest:
            return key_of([sample.digest], self._settings.seed)
        parts = []
        for spec in sorted(self._inputs, key=lambda spec: spec.name):
            saved = sample.inputs[spec.name]
            if saved.size != self._first.inputs[spec.name].size or saved.dtype.kind not in "biuf":
                self._fitted(sample)  # which says what is wrong
            exact = "float64" if spec.dtype in ("int32", "uint32", "int64", "float64") else "float32"
            with np.errstate(over="ignore"):
                parts.append(np.add(saved.astype(exact), 0, dtype=exact).tobytes())  # adding 0 makes -0.0 equal to 0.0
        return key_of(parts, self._settings.seed)

    def _require_a_batch(self, samples: int) -> None:
        if samples < self._batch:
            problem = (
                f"{self._samples.origin} gives {samples} usable samples, and the model takes {self._batch} at once."
            )
            raise SampleError(" ".join([problem, *self._samples.private_warnings, "Give more samples."]))

    def _fitted(self, sample: Sample) -> Row:
        """Flat, and in each input's type and scale."""
        row = {}
        for spec in self._inputs:
            saved, first = sample.inputs[spec.name], self._first.inputs[spec.name]
            if saved.shape != first.shape and (saved.size != first.size or not fits(saved.shape, spec)):
                raise SampleError(
                    f"{sample.place} has the shape {list(saved.shape)}, and the first sample {list(first.shape)}. "
                    "Pad or cut all samples to one shape."
                )
            row[spec.name] = self._converters[spec.name](saved, sample.place).ravel()
        return row

    def _choose_images(self) -> dict[str, Image]:
        if isinstance(self._samples, PictureFolder):
            (spec,) = self._inputs
            return {spec.name: image_of_pictures(spec, self._samples.shape, self._settings, self._hints)}
        return stated_images(self._inputs, self._settings, self._hints)

    def _choose_converters(self) -> dict[str, values.Converter]:
        if isinstance(self._samples, PictureFolder):
            (spec,) = self._inputs
            return {spec.name: for_pixels(spec, self._images[spec.name])}
        quantized = any(spec.quantization for spec in self._inputs)
        examples = list(self._samples.read(spread_over(self._available, _EXAMPLES))) if quantized else []
        return {
            spec.name: values.for_numbers(spec, [sample.inputs[spec.name] for sample in examples], self._hints)
            for spec in self._inputs
        }

    def _encoded_labels(self, samples: int, class_names: list[str] | None) -> Labels:
        if not self._labels:
            return Labels(None, class_names)
        if len(self._labels) < samples:
            raise SampleError(f"Only some samples of {self._samples.origin} have a label. Label all of them, or none.")
        return encode_labels(self._labels, self._samples.known_labels, class_names, self._hints.class_counts)

    def _range_warnings(self) -> Iterator[str]:
        """Arrays are fed as they are, so a range that the model or the config states can only be a check on them."""
        for spec in self._inputs:
            if image := self._images.get(spec.name):
                arrays = None if isinstance(self._samples, PictureFolder) else self._ranges[spec.name]
                yield from range_warnings(spec, image, self._settings, self._hints, arrays)
                continue
            if (stated := _stated_range(spec, self._settings, self._hints)) is None:
                continue
            (low, high), width = self._ranges[spec.name], stated[1] - stated[0]
            if low < stated[0] - width / 2 or high > stated[1] + width / 2 or high - low < width / 50:
                yield (
                    f"The samples for {spec.name!r} run from {low:g} to {high:g}, but the model takes {stated[0]:g} to "
                    f"{stated[1]:g}. litepick rescales only pictures: prepare arrays as the app will."
                )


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
