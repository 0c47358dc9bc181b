"""How a picture becomes an input. The samples, the loaders and the metadata all follow this one description."""

from collections.abc import Iterator

import numpy as np

from litepick.config.samples import SampleSettings
from litepick.core.errors import SampleError
from litepick.records.rows import Array
from litepick.records.source import PIXEL_ROUNDING_STEPS, Image, TensorSpec
from litepick.samples import values
from litepick.samples.hints import ModelHints
from litepick.samples.shapes import PictureShape, picture_shape, takes_channels
from litepick.tflite.metadata import Pixels

_WHITE = 255.0
# Both are shares of the stated range. Samples must fill at least the first: values of 0 to 1 fill only half of -1 to 1,
# while a set of real pictures fills nearly all. The second is how far two ranges may differ.
_MIN_FILLED_SHARE, _RANGE_TOLERANCE = 0.6, 0.1


def image_of_pictures(spec: TensorSpec, shape: PictureShape, settings: SampleSettings, hints: ModelHints) -> Image:
    """Describes the input's picture. Raises `SampleError` if nothing states the range of its pixels."""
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
        resize=settings.image.resizing,
        crop_fraction=settings.image.crop_fraction or 1,
        range=scale[0],
        mean=scale[1],
        std=scale[2],
    )


def states_range(spec: TensorSpec, hints: ModelHints) -> bool:
    """Returns whether the model can do without `samples.range`. An input that takes no picture always can."""
    settings = SampleSettings()
    shape = picture_shape(spec, settings.image)
    return shape is None or _scale(spec, shape.channels, settings, hints) is not None


def stated_images(inputs: list[TensorSpec], settings: SampleSettings, hints: ModelHints) -> dict[str, Image]:
    return {spec.name: image for spec in inputs if (image := _stated_image(spec, settings, hints))}


def _stated_image(spec: TensorSpec, settings: SampleSettings, hints: ModelHints) -> Image | None:
    """Describes the input's picture when the samples are not picture files, or returns None.

    A spectrogram has a picture's shape too, so the settings or the model must say that the input is a picture.
    """
    shape, stated = picture_shape(spec, settings.image), hints.stated_pixels(spec.name)
    is_picture = settings.image.channels or settings.image.mean or settings.image.std or (stated and stated.channels)
    if not is_picture or shape is None or shape.channels not in (1, 3, 4) or not takes_channels(shape, settings.image):
        return None
    return image_of_pictures(spec, shape, settings, hints) if _scale(spec, shape.channels, settings, hints) else None


def for_pixels(spec: TensorSpec, image: Image) -> values.Converter:
    """Returns a converter from pixels of 0 to 255 to the input's own type and scale."""
    gain, offset = (
        np.reshape(numbers_by_channel, (-1, 1, 1) if image.layout == "nchw" else -1)
        for numbers_by_channel in image.scaling()
    )

    def convert(pixels: Array, _: str) -> Array:
        return values.as_input(pixels * gain + offset, spec)

    return convert


def picture_range_warnings(
    spec: TensorSpec, image: Image, settings: SampleSettings, hints: ModelHints, array_range: values.Bounds | None
) -> Iterator[str]:
    """Warns if the model or the sample arrays have another range than `image` describes.

    The app follows `image`, and no accuracy check can see such a mismatch.
    """
    app_range = image.value_range()
    slack, what_the_app_feeds = (
        _RANGE_TOLERANCE * (app_range[1] - app_range[0]),
        f"Pictures reach {spec.name!r} as {app_range[0]:.3g} to {app_range[1]:.3g}",
    )
    if settings.range_of(spec.name) and (model_range := hints.value_range(spec.name)) and _takes_real_values(spec):
        low, high = values.real_bounds(spec, model_range)
        if not np.allclose((low, high), app_range, rtol=0, atol=slack):
            yield (
                f"{what_the_app_feeds}, but by its metadata or its first step the model takes {low:.3g} to {high:.3g}. "
                "Check samples.range against the training."
            )
    if array_range:
        low, high = values.dequantized_bounds(spec, array_range)
        if (
            low < app_range[0] - slack
            or high > app_range[1] + slack
            or high - low < _MIN_FILLED_SHARE * (app_range[1] - app_range[0])
        ):
            mismatch = (
                f"{what_the_app_feeds} in the app, but the samples run from {low:.3g} to {high:.3g}. "
                "litepick rescales only picture files: "
                "prepare arrays as the app will, or mend samples.range and samples.image."
            )
            # Dim pictures fill little of their range too, so a user who has stated the range is believed.
            if not settings.range_of(spec.name):
                raise SampleError(f"{mismatch} If the samples are right as they are, state samples.range.")
            yield mismatch


def as_raw_pixels(spec: TensorSpec, stated: Pixels | None) -> Pixels | None:
    """Returns the normalisation that gives an 8-bit input the raw pixels, or None unless `stated` nearly does that.

    Published models often state a deviation of 127.5 and have a scale of 1/128. Their own apps feed them raw pixels.
    """
    if stated is None or spec.quantization is None or spec.dtype not in ("uint8", "int8"):
        return None
    scale, raw_mean = spec.quantization.scale, float(spec.quantization.zero_point - np.iinfo(spec.dtype).min)
    black_and_white = np.array([[0], [_WHITE]])
    stored = (black_and_white - stated.mean) / stated.std / scale + raw_mean
    if np.abs(stored - black_and_white).max() > PIXEL_ROUNDING_STEPS:
        return None
    return Pixels([raw_mean], [1 / scale], stated.channels)


def _takes_real_values(spec: TensorSpec) -> bool:
    return np.dtype(spec.dtype).kind == "f" or spec.quantization is not None


def _scale(
    spec: TensorSpec, channels: int, settings: SampleSettings, hints: ModelHints
) -> tuple[values.Bounds, list[float] | None, list[float] | None] | None:
    """Returns the picture's range, mean and standard deviation in real values, or None if they are unknown."""
    bounds, image, dtype = settings.range_of(spec.name), settings.image, np.dtype(spec.dtype)
    if image.mean or image.std:
        return (bounds, image.mean, image.std) if bounds else None
    if (picture := hints.picture) and bounds in (None, picture.range):
        return picture.range, picture.mean, picture.std
    if bounds:
        return values.real_bounds(spec, bounds), None, None
    stated = hints.pixels(spec.name)
    model_range = hints.value_range(spec.name)
    # A quantized model's metadata may describe the stored integers and not the real values. A mean of 0 with a
    # deviation of 1 usually does.
    is_real = model_range and _takes_real_values(spec) and values.real_bounds(spec, model_range) == model_range
    if stated and len(stated.mean) in (1, channels) and is_real:
        exact = as_raw_pixels(spec, stated) or stated
        return (0.0, _WHITE), exact.mean, exact.std
    if dtype.kind in "iu" and (dtype.itemsize == 1 or not spec.quantization):
        black = -128.0 if dtype == np.int8 else 0.0
        return values.dequantized_bounds(spec, (black, black + _WHITE)), None, None
    return None
