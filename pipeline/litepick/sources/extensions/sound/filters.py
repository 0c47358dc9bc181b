"""Windows, mel filter banks and the cosine transform, in the variations that the libraries use."""

from typing import Literal

import numpy as np

from litepick.core.errors import ConfigError
from litepick.records.rows import Array

MelScale = Literal["htk", "slaney"]

# Slaney's scale is linear up to 1000 Hz, which is 15 mels. Above that, every 27 mels multiply the frequency by 6.4.
_KNEE_HZ, _KNEE_MELS, _LOG_STEP_PER_MEL = 1000, 15, np.log(6.4) / 27


def window(name: str | None, length: int, *, periodic: bool) -> Array:
    """A periodic window is a symmetric one that is one value longer, without its last value."""
    if name is None or length == 1:
        return np.ones(length)
    return {"hann": np.hanning, "hamming": np.hamming}[name](length + periodic)[:length]


def mel_filters(
    frequencies: Array,
    count: int,
    band: tuple[float, float],
    *,
    scale: MelScale = "htk",
    equal_areas: bool = False,
    straight_in_mels: bool = False,
) -> Array:
    """Returns a matrix with a row for each frequency, and a column for each of `count` triangular filters.

    The triangles' corners are evenly spaced in mels across `band`. Their sides are straight in hertz, or else in mels.
    """
    if band[0] >= band[1]:
        raise ConfigError(f"model.spectrogram: the mel filters run from {band[0]:g} to {band[1]:g} Hz. Check both.")
    lowest, highest = _mels(np.array(band, np.float64), scale)
    corner_mels = np.linspace(lowest, highest, count + 2)
    corner_hertz = _hertz(corner_mels, scale)
    points, corners = (_mels(frequencies, scale), corner_mels) if straight_in_mels else (frequencies, corner_hertz)
    triangles = [np.interp(points, corners[index : index + 3], [0, 1, 0]) for index in range(count)]
    heights = 2 / (corner_hertz[2:] - corner_hertz[:-2]) if equal_areas else 1
    return np.asarray(np.stack(triangles, axis=1) * heights)


def cosine_transform(size: int, count: int, norm: str | None) -> Array:
    """Returns the matrix that gives the first `count` values of a DCT of type 2."""
    from scipy.fft import dct

    return np.asarray(dct(np.eye(size), norm=norm)[:, :count])


def _mels(hertz: Array, scale: MelScale) -> Array:
    """The HTK scale lacks its constant factor here, since that cancels out of every filter."""
    if scale == "htk":
        return np.asarray(np.log1p(hertz / 700))
    above_knee = _KNEE_MELS + np.log(np.maximum(hertz, _KNEE_HZ) / _KNEE_HZ) / _LOG_STEP_PER_MEL
    return np.asarray(np.where(hertz < _KNEE_HZ, hertz * _KNEE_MELS / _KNEE_HZ, above_knee))


def _hertz(mels: Array, scale: MelScale) -> Array:
    if scale == "htk":
        return np.asarray(700 * np.expm1(mels))
    above_knee = _KNEE_HZ * np.exp((mels - _KNEE_MELS) * _LOG_STEP_PER_MEL)
    return np.asarray(np.where(mels < _KNEE_MELS, mels * _KNEE_HZ / _KNEE_MELS, above_knee))
