"""Decides how sound becomes an input: its rate and its scale. The samples and the loaders both follow the result."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from litepick.config.sound import SoundSettings
from litepick.core.errors import SampleError
from litepick.core.wording import number
from litepick.records.card import ModelCard
from litepick.records.sound import Sound
from litepick.records.source import TensorSpec
from litepick.samples import values
from litepick.samples.recordings import Header

INT16_FULL_SCALE = 32768
# Values that go beyond this many times the full scale, or never reach this share of it, are on another scale.
_MAX_OVERSHOOT, _MIN_PEAK_SHARE = 16, 1 / 2000


class SoundInput(NamedTuple):
    name: str
    sound: Sound
    # A value is assumed if neither the settings nor the model state it. The source's answers must then bear it out.
    is_rate_assumed: bool = False
    is_scale_assumed: bool = False
    models_rate: int | None = None  # the rate that the model or its spectrogram states, which the settings may override


def waveform_length(spec: TensorSpec) -> int | None:
    """Returns how many values of one channel the input takes, or -1 if that is open. Returns None for other shapes."""
    lengths = [size for size in spec.shape[1:] if size != 1] or spec.shape[:1]
    return lengths[0] if len(lengths) == 1 and lengths[0] != 1 else None


def sound_of_files(spec: TensorSpec, headers: list[Header], settings: SoundSettings, card: ModelCard) -> SoundInput:
    """Describes an input that is fed from sound files. Raises `SampleError` if nothing shows the model's rate."""
    stated_rate = _stated_rate(settings, card)
    rate = stated_rate or _rate_that_fills(waveform_length(spec), headers)
    if rate is None:
        commonest = Counter(header.rate for header in headers).most_common(1)[0][0]
        raise SampleError(
            f"The model does not say at what rate its input {spec.name!r} takes sound, and a wrong guess would spoil "
            f"its answers. Set samples.sound.rate to the rate that it was trained with. Most of the files have "
            f"{commonest}, but training code often resamples them."
        )
    stated_scale = _stated_full_scale(spec, settings, card)
    sound = Sound(rate=rate, full_scale=stated_scale or 1)
    return SoundInput(spec.name, sound, not stated_rate, not stated_scale, _models_rate(card))


def stated_sound(
    inputs: list[TensorSpec], settings: SoundSettings, card: ModelCard, ranges: Mapping[str, values.Bounds]
) -> SoundInput | None:
    """Describes the input when the samples are not sound files. Returns None unless the rate is stated.

    `ranges` are those of the sample arrays. Arrays are fed as they are, so they must be on the scale that the app uses.
    """
    if (rate := _stated_rate(settings, card)) is None:
        return None
    if len(inputs) != 1 or waveform_length(inputs[0]) is None:
        if settings.rate:
            raise SampleError("samples.sound.rate is set, but the model does not take one waveform. Unset it.")
        return None
    (spec,) = inputs
    full_scale = _stated_full_scale(spec, settings, card) or 1
    if spec.name in ranges and settings.full_scale is None:
        peak = max(map(abs, values.dequantized_bounds(spec, ranges[spec.name])))
        if not _is_on_scale(peak, full_scale):
            raise SampleError(
                f"The samples for {spec.name!r} reach {number(peak)}, but the loudest sound would reach "
                f"{number(full_scale)} in the app. Rescale the samples, or set samples.sound.full_scale."
            )
    return SoundInput(spec.name, Sound(rate=rate, full_scale=full_scale), models_rate=_models_rate(card))


def _stated_rate(settings: SoundSettings, card: ModelCard) -> int | None:
    extractors_rate = (card.feature_extractor or {}).get("sampling_rate")
    if settings.rate and extractors_rate and settings.rate != extractors_rate:
        raise SampleError(
            f"samples.sound.rate is {settings.rate}, but the model's feature extractor takes {extractors_rate}. "
            "Unset it. It is the model's rate, and sound files of any other rate are resampled."
        )
    return settings.rate or _models_rate(card)


def _models_rate(card: ModelCard) -> int | None:
    return card.sound.rate if card.sound else None


def _rate_that_fills(length: int | None, headers: list[Header]) -> int | None:
    """Returns the rate at which most clips fill the input exactly, if some of them were recorded at that rate.

    Such clips were cut for the model. That all files share a rate proves nothing, since training may resample them.
    """
    for rate in sorted({header.rate for header in headers if header.frames == length}):
        if 2 * sum(header.length_at(rate) == length for header in headers) > len(headers):
            return rate
    return None


def _stated_full_scale(spec: TensorSpec, settings: SoundSettings, card: ModelCard) -> float | None:
    """Returns the full scale that the settings, the input's type or the model's card give, or None."""
    if settings.full_scale:
        return settings.full_scale
    dtype = values.numeric_dtype(spec)
    if dtype == np.int16 and not spec.quantization:
        return INT16_FULL_SCALE
    if spec.quantization:
        limits = np.iinfo(dtype.name)
        peak = max(map(abs, values.dequantized_bounds(spec, (limits.min, limits.max))))
        return 1 if peak <= _MAX_OVERSHOOT else INT16_FULL_SCALE
    if dtype.kind != "f":
        raise SampleError(
            f"The input {spec.name!r} is of type {dtype}. Set samples.sound.full_scale to its value for the loudest "
            f"sound, such as {INT16_FULL_SCALE} if it takes 16-bit samples."
        )
    return card.sound.full_scale if card.sound else None


def _is_on_scale(peak: float, full_scale: float) -> bool:
    return _MIN_PEAK_SHARE * full_scale <= peak <= _MAX_OVERSHOOT * full_scale
