"""The steps that spectrograms are made of. Each is written twice: with NumPy, and as nodes of the graph.

The arrays have the axes [batch, time, channels]. A waveform has one channel.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from litepick.records.rows import Array
from litepick.sources.extensions.sound.nodes import SoundNodes
from litepick.tflite.fourier import real_fourier
from litepick.tflite.tensor import Tensor

_CLIP_AXES = (1, 2)


class Step(Protocol):
    def compute(self, x: Array) -> Array: ...

    def add_nodes(self, nodes: SoundNodes, x: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class Frames:
    """Cuts a waveform into frames of `width` values, one every `hop` values."""

    width: int
    hop: int
    # A frame is made only if the signal covers this many of its values. Any others that it lacks are zeros.
    covered: int
    zeros: int = 0  # how many zeros are added at each end of the waveform
    reflected: int = 0  # how many values are then mirrored at each end

    def count(self, length: int) -> int:
        """Returns the number of frames in a waveform of this length."""
        if length + 2 * self.zeros <= self.reflected:
            return 0
        return max((length + 2 * (self.zeros + self.reflected) - self.covered) // self.hop + 1, 0)

    def lengths(self, count: int) -> list[int]:
        """Returns the lengths of all the waveforms that have this number of frames."""
        shortest = (count - 1) * self.hop + self.covered - 2 * (self.zeros + self.reflected)
        return [length for length in range(max(shortest, 1), shortest + self.hop) if self.count(length) == count]

    def compute(self, x: Array) -> Array:
        signal = np.pad(x[..., 0], [(0, 0), (self.zeros, self.zeros)])
        signal = np.pad(signal, [(0, 0), (self.reflected, self.reflected)], "reflect")
        starts = np.arange(self.count(x.shape[1])) * self.hop
        return np.pad(signal, [(0, 0), (0, self.width)])[:, starts[:, None] + np.arange(self.width)]

    def add_nodes(self, nodes: SoundNodes, x: Tensor) -> Tensor:
        """Cuts the signal into rows of one hop, and joins each row to the next ones. Delegates refuse a GATHER."""
        count, rows_per_frame = self.count(x.shape[1]), math.ceil(self.width / self.hop)
        x = nodes.pad_time(nodes.pad_time(x, self.zeros, self.zeros), self.reflected, self.reflected, reflect=True)
        row_count = count + rows_per_frame - 1
        rows = nodes.reshape(nodes.fit_time(x, row_count * self.hop), (x.shape[0], row_count, 1, self.hop))
        widths = [min(self.hop, self.width - row * self.hop) for row in range(rows_per_frame)]
        return nodes.join_channels([nodes.part(rows, row, count, width) for row, width in enumerate(widths)])


@dataclass(frozen=True)
class Spectrum:
    """The magnitudes of each frame's Fourier transform, raised to `power`."""

    power: float

    def compute(self, x: Array) -> Array:
        return np.asarray(np.abs(np.fft.rfft(x)) ** self.power)

    def add_nodes(self, nodes: SoundNodes, x: Tensor) -> Tensor:
        squared = nodes.add(*(nodes.unary("SQUARE", part) for part in real_fourier(nodes, x, x.shape[-1])))
        if self.power == 2:
            return squared
        return nodes.unary("SQRT", squared) if self.power == 1 else nodes.binary("POW", squared, self.power / 2)


@dataclass(frozen=True)
class Project:
    matrix: Array

    def compute(self, x: Array) -> Array:
        return np.asarray(x @ self.matrix)

    def add_nodes(self, nodes: SoundNodes, x: Tensor) -> Tensor:
        return nodes.project(x, self.matrix)


@dataclass(frozen=True)
class Scale:
    factor: Array | float  # an array has a factor for each channel

    def compute(self, x: Array) -> Array:
        return np.asarray(x * self.factor)

    def add_nodes(self, nodes: SoundNodes, x: Tensor) -> Tensor:
        return nodes.binary("MUL", x, self.factor)


@dataclass(frozen=True)
class Shift:
    offset: float

    def compute(self, x: Array) -> Array:
        return x + self.offset

    def add_nodes(self, nodes: SoundNodes, x: Tensor) -> Tensor:
        return nodes.binary("ADD", x, self.offset) if self.offset else x


@dataclass(frozen=True)
class Logarithm:
    """The natural logarithm of the value or of `floor`, whichever is larger."""

    floor: float = 0

    def compute(self, x: Array) -> Array:
        return np.asarray(np.log(np.maximum(x, self.floor)))

    def add_nodes(self, nodes: SoundNodes, x: Tensor) -> Tensor:
        return nodes.unary("LOG", nodes.binary("MAXIMUM", x, self.floor) if self.floor else x)


@dataclass(frozen=True)
class LimitRange:
    """Raises every value that lies more than `span` below the clip's largest."""

    span: float

    def compute(self, x: Array) -> Array:
        return np.asarray(np.maximum(x, x.max(_CLIP_AXES, keepdims=True) - self.span))

    def add_nodes(self, nodes: SoundNodes, x: Tensor) -> Tensor:
        return nodes.binary("MAXIMUM", x, nodes.binary("SUB", nodes.over_clip("REDUCE_MAX", x), self.span))


class SubtractMaximum:
    def compute(self, x: Array) -> Array:
        return np.asarray(x - x.max(_CLIP_AXES, keepdims=True))

    def add_nodes(self, nodes: SoundNodes, x: Tensor) -> Tensor:
        return nodes.binary("SUB", x, nodes.over_clip("REDUCE_MAX", x))


@dataclass(frozen=True)
class Standardize:
    """Gives each clip a mean of 0 and a variance of 1. `epsilon` is added to the variance."""

    epsilon: float

    def compute(self, x: Array) -> Array:
        mean, variance = x.mean(_CLIP_AXES, keepdims=True), x.var(_CLIP_AXES, keepdims=True)
        return np.asarray((x - mean) / np.sqrt(variance + self.epsilon))

    def add_nodes(self, nodes: SoundNodes, x: Tensor) -> Tensor:
        centred = nodes.binary("SUB", x, nodes.mean_of_clip(x))
        variance = nodes.mean_of_clip(nodes.unary("SQUARE", centred))
        return nodes.binary("DIV", centred, nodes.unary("SQRT", nodes.binary("ADD", variance, self.epsilon)))


@dataclass(frozen=True)
class FitFrames:
    """Drops the frames after the first `count`, or adds frames of zeros."""

    count: int

    def compute(self, x: Array) -> Array:
        return np.pad(x[:, : self.count], [(0, 0), (0, max(self.count - x.shape[1], 0)), (0, 0)])

    def add_nodes(self, nodes: SoundNodes, x: Tensor) -> Tensor:
        return nodes.fit_time(x, self.count)


class Features(NamedTuple):
    """How a waveform becomes a model's input."""

    steps: list[Step]
    rate: int | None  # None if no step depends on it
    length: int | None = None  # the waveform's length, if that is stated
    is_time_first: bool | None = None  # whether time comes before frequency in the model's input, if that is stated

    def compute(self, waveforms: Array) -> Array:
        """Takes [batch, time], and returns [batch, frames, bins]."""
        values = waveforms[..., None].astype(np.float64)
        for step in self.steps:
            values = step.compute(values)
        return values
