"""Turning sound into an input."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from litepick.bundle.loaders.python import Json

_MAX_CHANNELS = 8
_INT16_FULL_SCALE = 32768
# Decoders and resamplers overshoot full scale a little. A float beyond this is on another scale, such as that of int16.
_MAX_FLOAT_SAMPLE = 4


def _mono_values(samples: ArrayLike, rate: int | None, sound: Json) -> NDArray[np.float32]:
    """Mixes the samples down to one channel, on the scale that `sound` gives for the input."""
    if rate is None:
        raise ValueError(f"Say how many samples per second the sound has, as in rate={sound['rate']}.")
    if rate != sound["rate"]:
        raise ValueError(f"The model takes {sound['rate']} samples per second, not {rate!r}. Resample the sound.")
    return np.asarray(_as_frames(_as_floats(np.asarray(samples))).mean(axis=1) * sound["full_scale"], np.float32)


def _windows(values: NDArray[np.float32], sound: Json, length: int) -> Iterator[NDArray[np.float32]]:
    """Splits the values into parts of at most `length`, where a word is least likely to be cut.

    Each cut is in the middle of the quietest fifth of a second in the last quarter of a window, or of the last such
    stretch if several are as quiet. The sums are of integers, so the Kotlin and Swift loaders cut at the same places.
    """
    stretch = min(sound["rate"] // 5, length // 8)
    while len(values) > length:
        first = length - length // 4
        levels = np.abs(values[first:length], dtype=np.float64) / sound["full_scale"] * _INT16_FULL_SCALE
        totals = np.concatenate([[0], np.cumsum(levels.astype(np.int64))])
        loudness = totals[stretch:] - totals[:-stretch]
        cut = first + int(np.flatnonzero(loudness == loudness.min())[-1]) + stretch // 2
        yield values[:cut]
        values = values[cut:]
    yield values


def _as_floats(samples: NDArray[Any]) -> NDArray[np.float64]:
    """Returns the samples on a scale of -1 to 1."""
    if samples.size == 0:
        raise ValueError("The sound has no samples.")
    if samples.dtype.name == "int16":
        return samples.astype(np.float64) / _INT16_FULL_SCALE
    if samples.dtype.kind != "f":
        raise ValueError(f"The model takes sound as floats of -1 to 1 or as int16, not as {samples.dtype.name}.")
    if not np.isfinite(samples).all():
        raise ValueError("The sound has samples that are NaN or infinite.")
    if (peak := np.abs(samples).max()) > _MAX_FLOAT_SAMPLE:
        raise ValueError(f"The sound's floats reach {peak:g}, and full scale is 1. Scale them, or pass int16.")
    return samples.astype(np.float64)


def _as_frames(samples: NDArray[np.float64]) -> NDArray[np.float64]:
    """Returns one row for each moment and one column for each channel. Libraries differ in which axis comes first."""
    shape = samples.shape
    if samples.ndim == 1 or (samples.ndim == 2 and 1 in shape):
        return samples.reshape(-1, 1)
    if samples.ndim == 2 and min(shape) <= _MAX_CHANNELS < max(shape):
        return samples if shape[1] < shape[0] else samples.T
    raise ValueError(
        f"It is not clear which axis of the sound's shape {list(shape)} is time. Pass one recording, with one long "
        f"axis and at most one other axis of up to {_MAX_CHANNELS} channels."
    )
