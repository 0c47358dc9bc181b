"""How a picture becomes an input. The samples, the loaders and the metadata all follow this one description."""

from collections.abc import Iterator

import numpy as np

from litepick.config.samples import SampleSettings
from litepick.core.errors import SampleError
from litepick.records.rows import Array
from litepick.records.source import Image, TensorSpec
from litepick.samples import values
from litepick.samples.hints import ModelHints
from litepick.samples.shapes import PictureShape, picture_shape, takes_channels

_WHITE = 255.0
# Shares of a range. Half is what 0 to 1 fills of -1 to 1, and a set of real pictures fills nearly all.
_MIN_FILLED, _SLACK = 0.6, 0.1


def image_of_pictures(spec: TensorSpec, shape: PictureShape, settings: SampleSettings, hints: ModelHints) -> Image:
    """For samples that are picture files."""
    for name, numbers in (("mean", settings.image.mean), ("std", settings.image.std)):
        if numbers and len(numbers) not in (1, shape.channels):
            raise SampleError(
                f"samples.image.{name} has {len(numbers)} values, and the pictures {shape.channels} channels."
            )
    if (scale := _scale(spec, shape.channels, settings, hints)) is None:
        raise SampleError(
            f"The model does not say what range of pixels its input {spec.name!r} takes, and a wrong guess would "
            "spoil the calibration unseen. Set samples.range in conf/samples.yaml to [0, 1], [-1, 1] or [0, 255], "
            "as in training."
        )
    return Image(
        layout="nchw" if shape.channels_first else "nhwc",
        channels=settings.image.channels or {1: "grey", 3: "rgb", 4: "rgba"}[shape.channels],
        height=shape.height,
        width=shape.width,
        resize=settings.image.resize,
        range=scale[0],
        mean=scale[1],
        std=scale[2],
    )


def states_range(spec: TensorSpec, hints: ModelHints) -> bool:
    """Whether pictures need no `samples.range`. An input that takes no picture needs none."""
    settings = SampleSettings()
    shape = picture_shape(spec, settings.image)
    return shape is None or _scale(spec, shape.channels, settings, hints) is not None


def stated_images(inputs: list[TensorSpec], settings: SampleSettings, hints: ModelHints) -> dict[str, Image]:
    return {spec.name: image for spec in inputs if (image := _stated_image(spec, settings, hints))}


def _stated_image(spec: TensorSpec, settings: SampleSettings, hints: ModelHints) -> Image | None:
    """For other samples. A spectrogram has a picture's shape too, so the settings or the model must call it one."""
    shape, stated = picture_shape(spec, settings.image), hints.stated_pixels(spec.name)
    is_picture = settings.image.channels or settings.image.mean or settings.image.std or (stated and stated.channels)
    if not is_picture or shape is None or shape.channels not in (1, 3, 4) or not takes_channels(shape, settings.image):
        return None
    return image_of_pictures(spec, shape, settings, hints) if _scale(spec, shape.channels, settings, hints) else None


def for_pixels(spec: TensorSpec, image: Image) -> values.Converter:
    gain, offset = (np.reshape(each, (-1, 1, 1) if image.layout == "nchw" else -1) for each in image.scaling())

    def convert(pixels: Array, _: str) -> Array:
        return values.as_input(pixels * gain + offset, spec)

    return convert


def picture_range_warnings(
    spec: TensorSpec, image: Image, settings: SampleSettings, hints: ModelHints, arrays: values.Bounds | None
) -> Iterator[str]:
    """The app follows `image`, and no accuracy check can see that the model or the `arrays` expect another range."""
    ours = image.value_range()
    slack, fed = _SLACK * (ours[1] - ours[0]), f"Pictures reach {spec.name!r} as {ours[0]:.3g} to {ours[1]:.3g}"
    if settings.range_of(spec.name) and (own := hints.value_range(spec.name)) and _takes_real_values(spec):
        low, high = values.real_bounds(spec, own)
        if not np.allclose((low, high), ours, rtol=0, atol=slack):
            yield (
                f"{fed}, but by its metadata or its first step the model takes {low:.3g} to {high:.3g}. "
                "Check samples.range against the training."
            )
    if arrays:
        low, high = values.dequantized_bounds(spec, arrays)
        if low < ours[0] - slack or high > ours[1] + slack or high - low < _MIN_FILLED * (ours[1] - ours[0]):
            mismatch = (
                f"{fed} in the app, but the samples run from {low:.3g} to {high:.3g}. litepick rescales only picture "
                "files: prepare arrays as the app will, or mend samples.range and samples.image."
            )
            # Dim pictures fill little of their range too, so a user who has stated the range is believed.
            if not settings.range_of(spec.name):
                raise SampleError(f"{mismatch} If the samples are right as they are, state samples.range.")
            yield mismatch


def _takes_real_values(spec: TensorSpec) -> bool:
    return np.dtype(spec.dtype).kind == "f" or spec.quantization is not None


def _scale(
    spec: TensorSpec, channels: int, settings: SampleSettings, hints: ModelHints
) -> tuple[values.Bounds, list[float] | None, list[float] | None] | None:
    """The range, mean and deviation, in real values."""
    bounds, image, dtype = settings.range_of(spec.name), settings.image, np.dtype(spec.dtype)
    if image.mean or image.std:
        return (bounds, image.mean, image.std) if bounds else None
    if bounds:
        return values.real_bounds(spec, bounds), None, None
    stated = hints.pixels(spec.name)
    own = hints.value_range(spec.name)
    # A quantized model's metadata may speak of the stored values, as a mean of 0 and a deviation of 1 does.
    is_real = own and _takes_real_values(spec) and values.real_bounds(spec, own) == own
    if stated and len(stated.mean) in (1, channels) and is_real:
        return (0.0, _WHITE), stated.mean, stated.std
    if dtype.kind in "iu" and (dtype.itemsize == 1 or not spec.quantization):
        black = -128.0 if dtype == np.int8 else 0.0
        return values.dequantized_bounds(spec, (black, black + _WHITE)), None, None
    return None
