"""Fits a described spectrogram to a model's input: the order of its axes, and the length of the waveform."""

import numpy as np

from litepick.core.errors import ConfigError
from litepick.records.source import TensorSpec
from litepick.sources.extensions.sound.steps import Features, Frames

_OPEN = -1
# Clips are usually cut to a round number of seconds or of samples. These are tried in turn.
_PARTS_OF_A_SECOND = (1, 2, 4, 10)
_ROUND_LENGTHS = (8000, 11025, 1000, 100, 10, 1)


def fit_to_input(features: Features, spec: TensorSpec) -> Features:
    """Returns the features with their order of axes, and with the waveform's length unless the input leaves it open."""
    framing = next(step for step in features.steps if isinstance(step, Frames))
    bins = features.compute(np.zeros((1, framing.width + framing.covered))).shape[2]
    orders = _frames_by_order(spec, bins)
    if features.is_time_first is not None:
        orders = {order: frames for order, frames in orders.items() if order == features.is_time_first}
    if not orders:
        raise ConfigError(
            f"model.spectrogram gives {bins} values for each frame, which does not fit the input {spec.name!r} "
            f"{spec.shape}. Compare it with the training code. If the model takes a waveform, unset it."
        )
    if len(orders) > 1:
        raise ConfigError(
            f"The input {spec.name!r} {spec.shape} does not show the order of its axes. Set model.spectrogram.layout "
            "to time_first or frequency_first, as in training."
        )
    is_time_first, frames = orders.popitem()
    length = features.length if frames == _OPEN else _length_for(frames, framing, features, spec)
    return features._replace(is_time_first=is_time_first, length=length)


def _frames_by_order(spec: TensorSpec, bins: int) -> dict[bool, int]:
    """Returns the input's number of frames for each value of `is_time_first` that its shape allows."""
    sizes = [size for size in spec.shape[1:] if size != 1]
    if len(sizes) == 1 and sizes[0] % bins == 0:  # the spectrogram is flattened
        return dict.fromkeys((True, False), sizes[0] // bins)
    if len(sizes) != 2:
        return {}
    first, second = sizes
    # An open axis holds the bins only if no fixed axis can.
    wanted = bins if bins in sizes else _OPEN
    by_order = {True: (first, second), False: (second, first)}
    return {order: frames for order, (frames, size) in by_order.items() if size == wanted}


def _length_for(frames: int, framing: Frames, features: Features, spec: TensorSpec) -> int:
    """Many lengths give the same number of frames. Returns the stated one, or else the roundest."""
    lengths = framing.lengths(frames)
    if not lengths:
        raise ConfigError(f"model.spectrogram gives no clip the {frames} frames of {spec.name!r}. Check its hop.")
    if features.length and features.length not in lengths:
        raise ConfigError(
            f"model.spectrogram gives {framing.count(features.length)} frames for a length of {features.length}, and "
            f"the input {spec.name!r} {spec.shape} takes {frames}. Compare it with the training code."
        )
    units = [*(features.rate // parts for parts in _PARTS_OF_A_SECOND if features.rate), *_ROUND_LENGTHS]
    return features.length or next(length for unit in units for length in lengths if length % unit == 0)
