"""Turns the settings of a feature extractor from transformers into steps."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from litepick.core.errors import ModelError
from litepick.core.wording import listed
from litepick.sources.extensions.sound.filters import mel_filters, window
from litepick.sources.extensions.sound.steps import (
    Features,
    FitFrames,
    Frames,
    LimitRange,
    Logarithm,
    Project,
    Scale,
    Shift,
    Spectrum,
    Standardize,
    Step,
)

_WAV2VEC2_EPSILON = 1e-7
_WHISPER_BAND_HZ, _WHISPER_FLOOR, _WHISPER_DECADES = (0, 8000), 1e-10, 8
# These are Kaldi's defaults at 16 kHz, which is the only rate at which all of the library's code paths agree.
_AST_RATE, _AST_FRAME, _AST_HOP, _AST_FFT, _AST_LOWEST_HZ, _AST_PREEMPHASIS = 16000, 400, 160, 512, 20, 0.97


def extractor_features(settings: Mapping[str, Any]) -> Features:
    name = settings.get("feature_extractor_type")
    if name not in _EXTRACTORS:
        raise ModelError(
            f"The model prepares its sound with {name}, which litepick cannot put into the graph. It knows "
            f"{listed(_EXTRACTORS)}. Export the model to a .pt2 with that step inside."
        )
    if settings.get("dither"):
        raise ModelError(f"The model's {name} adds random noise. Set `dither` to 0 in its preprocessor_config.json.")
    return _EXTRACTORS[name](settings)


def _wav2vec2(settings: Mapping[str, Any]) -> Features:
    steps: list[Step] = [Standardize(_WAV2VEC2_EPSILON)] if settings["do_normalize"] else []
    return Features(steps, settings["sampling_rate"], is_time_first=True)


def _whisper(settings: Mapping[str, Any]) -> Features:
    rate, size, hop = settings["sampling_rate"], settings["n_fft"], settings["hop_length"]
    frames, length = Frames(size, hop, covered=size, reflected=size // 2), settings["chunk_length"] * rate
    frequencies = np.linspace(0, rate // 2, size // 2 + 1)
    steps: list[Step] = [
        frames,
        FitFrames(frames.count(length) - 1),
        Scale(window("hann", size, periodic=True)),
        Spectrum(2),
        Project(mel_filters(frequencies, settings["feature_size"], _WHISPER_BAND_HZ, scale="slaney", equal_areas=True)),
        Logarithm(_WHISPER_FLOOR),
        Scale(1 / math.log(10)),
        LimitRange(_WHISPER_DECADES),
        Shift(4),
        Scale(1 / 4),
    ]
    return Features(steps, rate, length, is_time_first=False)


def _audio_spectrogram_transformer(settings: Mapping[str, Any]) -> Features:
    if settings["sampling_rate"] != _AST_RATE:
        raise ModelError(
            f"The model's ASTFeatureExtractor takes {settings['sampling_rate']} Hz, and litepick knows it only at "
            f"{_AST_RATE}. Export the model to a .pt2 with that step inside."
        )
    # One matrix removes each frame's mean, applies the pre-emphasis and the window, and pads to the FFT's length.
    without_mean = np.eye(_AST_FRAME) - 1 / _AST_FRAME
    emphasis = np.eye(_AST_FRAME) - _AST_PREEMPHASIS * np.eye(_AST_FRAME, k=1)
    windowed = without_mean @ emphasis * window("hann", _AST_FRAME, periodic=False)
    frequencies, band = np.fft.rfftfreq(_AST_FFT, 1 / _AST_RATE), (_AST_LOWEST_HZ, _AST_RATE / 2)
    steps: list[Step] = [
        Frames(_AST_FRAME, _AST_HOP, covered=_AST_FRAME),
        Project(np.pad(windowed, [(0, 0), (0, _AST_FFT - _AST_FRAME)])),
        Spectrum(2),
        Project(mel_filters(frequencies, settings["num_mel_bins"], band, straight_in_mels=True)),
        Logarithm(float(np.finfo(np.float32).eps)),
        FitFrames(settings["max_length"]),
    ]
    if settings["do_normalize"]:
        steps += [Shift(-settings["mean"]), Scale(1 / (2 * settings["std"]))]
    return Features(steps, _AST_RATE, is_time_first=True)


_EXTRACTORS: dict[str, Callable[[Mapping[str, Any]], Features]] = {
    "ASTFeatureExtractor": _audio_spectrogram_transformer,
    "Wav2Vec2FeatureExtractor": _wav2vec2,
    "WhisperFeatureExtractor": _whisper,
}
