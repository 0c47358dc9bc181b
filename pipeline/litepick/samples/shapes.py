"""Fits the shape of a sample, as it was saved, to that of an input."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from litepick.config.samples import ImageSettings
from litepick.core.errors import SampleError
from litepick.records.rows import Row
from litepick.records.source import TensorSpec

Shape = tuple[int, ...]
OPEN = -1

_CHANNEL_COUNTS = {"grey": 1, "rgb": 3, "bgr": 3, "rgba": 4}


def fits(sample: Shape, spec: TensorSpec) -> bool:
    return _as_input(sample, spec) is not None


def input_shape(sample: Shape, spec: TensorSpec, place: str) -> list[int]:
    """Returns the shape that the input has when it is fed such samples, with no size left open."""
    shape = _as_input(sample, spec)
    if shape is None:
        is_transposed = len(sample) > 1 and sorted(_squeezed(sample)) == sorted(_squeezed(tuple(spec.shape)))
        advice = (
            "Transpose them to the model's order."
            if is_transposed
            else "The first axis of an array counts its samples."
        )
        raise SampleError(
            f"{place} has the shape {list(sample)}, which does not fit the input {spec.name!r} {spec.shape}. {advice}"
        )
    return list(shape)


def batch_of(sample: Row, inputs: list[TensorSpec]) -> int:
    """Returns how many of these flat samples make one row."""
    return math.prod(inputs[0].shape) // sample[inputs[0].name].size


def batched(samples: Sequence[Row], numbers: Sequence[int], inputs: list[TensorSpec]) -> Iterator[Row]:
    """Joins these flat samples into rows with the inputs' shapes. A last partial batch is dropped."""
    batch = batch_of(samples[0], inputs) if samples else 1
    for end in range(batch, len(numbers) + 1, batch):
        group = [samples[number] for number in numbers[end - batch : end]]
        yield {spec.name: np.concatenate([row[spec.name] for row in group]).reshape(spec.shape) for spec in inputs}


def _as_input(sample: Shape, spec: TensorSpec) -> Shape | None:
    """Returns the input's shape, or None if the sample does not fit.

    A sample is one item of a batch, or a whole tensor.
    """
    batch, item = tuple(1 if size == OPEN else size for size in spec.shape[:1]), tuple(spec.shape[1:])
    if (item_shape := _fit(sample, item)) is not None:
        return batch + item_shape
    return _fit(sample, batch + item)


def _fit(sample: Shape, wanted: Shape) -> Shape | None:
    """Returns `wanted` with its open sizes filled in from the sample, or None if the sample does not fit.

    Axes of size 1 may be added or dropped, and either shape may be flat, but axes are never reordered.
    """
    if 0 in sample:
        return None
    if OPEN not in wanted:
        sample_axes, wanted_axes = _squeezed(sample), _squeezed(wanted)
        is_flat = min(len(sample_axes), len(wanted_axes)) == 1 and math.prod(sample_axes) == math.prod(wanted_axes)
        return wanted if sample_axes == wanted_axes or is_flat else None
    unbatched = sample[1:] if sample[:1] == (1,) else sample
    for shape in (sample, unbatched, (*unbatched, 1)):
        if len(shape) == len(wanted) and all(want in (OPEN, size) for size, want in zip(shape, wanted, strict=True)):
            return shape
    steps, remainder = divmod(math.prod(sample), abs(math.prod(wanted)))
    if wanted.count(OPEN) == 1 and len(_squeezed(sample)) <= 1 and not remainder:
        return tuple(steps if size == OPEN else size for size in wanted)
    return None


def _squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


class PictureShape(NamedTuple):
    """The height and width may be `OPEN`."""

    height: int
    width: int
    channels: int
    channels_first: bool = False


def picture_shape(spec: TensorSpec, settings: ImageSettings) -> PictureShape | None:
    """Returns None for an input that cannot hold a picture. The settings fill in only what the model leaves open."""
    shape, channel_counts = spec.shape, _CHANNEL_COUNTS.values()
    stated_channels = _CHANNEL_COUNTS[settings.channels] if settings.channels else None
    if len(shape) == 4 and shape[3] not in channel_counts and shape[1] in channel_counts:
        picture = PictureShape(shape[2], shape[3], shape[1], channels_first=True)
    elif len(shape) == 4 and shape[3] in (*channel_counts, OPEN):
        picture = PictureShape(shape[1], shape[2], (stated_channels or 3) if shape[3] == OPEN else shape[3])
    elif len(shape) == 3:
        has_no_batch = shape[0] not in (1, OPEN) and shape[2] in channel_counts
        picture = PictureShape(shape[0], shape[1], shape[2]) if has_no_batch else PictureShape(shape[1], shape[2], 1)
    elif len(shape) == 2 and settings.size:
        picture = PictureShape(OPEN, OPEN, stated_channels or max(shape[1] // math.prod(settings.size), 1))
    else:
        return None
    height, width = settings.size or (OPEN, OPEN)
    return picture._replace(
        height=height if picture.height == OPEN else picture.height,
        width=width if picture.width == OPEN else picture.width,
    )


def takes_channels(picture: PictureShape, settings: ImageSettings) -> bool:
    return settings.channels is None or _CHANNEL_COUNTS[settings.channels] == picture.channels


def without_samples(spec: TensorSpec, settings: ImageSettings) -> list[int] | None:
    """Returns the input's shape as far as the settings can fill it in, or None if a size stays open."""
    batch = [1 if size == OPEN else size for size in spec.shape[:1]]
    if OPEN not in spec.shape[1:]:
        return batch + spec.shape[1:]
    picture = picture_shape(spec, settings)
    if picture is None or len(spec.shape) != 4 or OPEN in picture:
        return None
    height, width, channels, channels_first = picture
    return batch + ([channels, height, width] if channels_first else [height, width, channels])
