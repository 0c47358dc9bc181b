"""Implements convolution, pooling and resizing for both Core ML formats. Arrays are [batch, channels, *space]."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from litepick.records.rows import Array

Sizes = Sequence[int]
Padding = list[tuple[int, int]]  # before and after, per spatial axis


def sliced(x: Array, last_axes: Iterable[slice]) -> Array:
    index: tuple[Any, ...] = (..., *last_axes)
    view: Array = x[index]
    return view


def spans(kernel: Sizes, dilations: Sizes) -> list[int]:
    """Returns the extent of a dilated kernel along each axis."""
    return [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]


def same_padding(sizes: Sizes, window: Sizes, strides: Sizes, *, heavy_start: bool = False) -> Padding:
    axes = zip(sizes, window, strides, strict=True)
    totals = [max(0, (math.ceil(size / stride) - 1) * stride + span - size) for size, span, stride in axes]
    return split_padding(totals, heavy_start=heavy_start)


def split_padding(totals: Sizes, *, heavy_start: bool = False) -> Padding:
    """Halves each axis's padding. An odd element goes at the end, or at the start with `heavy_start`."""
    halves = [(total // 2, total - total // 2) for total in totals]
    return [(more, less) for less, more in halves] if heavy_start else halves


def convolve(x: Array, weights: Array, strides: Sizes, dilations: Sizes, padding: Padding, groups: int) -> Array:
    """`weights` is [outputs, inputs / groups, *kernel]."""
    outputs, inputs, *kernel = weights.shape
    windows = list(_windows(_padded(x, padding, 0), kernel, strides, dilations))
    batch, _, *space = windows[0].shape
    if inputs == 1 and outputs == groups:
        taps = weights.reshape(outputs, -1).T.reshape(-1, outputs, *[1] * len(space))
        total: Array = windows[0] * taps[0]
        for window, tap in zip(windows[1:], taps[1:], strict=True):
            total += window * tap
        return total
    columns = np.stack(windows, axis=2).reshape(batch, groups, -1, math.prod(space))
    return np.reshape(weights.reshape(groups, outputs // groups, -1) @ columns, (batch, outputs, *space))


def deconvolve(x: Array, weights: Array, strides: Sizes, dilations: Sizes, starts: Sizes, sizes: Sizes) -> Array:
    """Computes a transposed convolution, and returns the part that begins at `starts` and measures `sizes`.

    `weights` is [inputs, outputs, *kernel].
    """
    _, outputs, *kernel = weights.shape
    batch, _, *space = x.shape
    full = transposed_sizes(space, spans(kernel, dilations), strides)
    room = [max(whole, start + size) for whole, start, size in zip(full, starts, sizes, strict=True)]
    total = np.zeros((batch, outputs, *room), np.float32)
    windows = _windows(sliced(total, map(slice, full)), kernel, strides, dilations)
    for window, tap in zip(windows, np.ndindex(*kernel), strict=True):
        window += (weights[(..., *tap)].T @ x.reshape(batch, x.shape[1], -1)).reshape(window.shape)
    return sliced(total, (slice(start, start + size) for start, size in zip(starts, sizes, strict=True)))


def transposed_sizes(sizes: Sizes, window: Sizes, strides: Sizes) -> list[int]:
    return [(size - 1) * stride + span for size, span, stride in zip(sizes, window, strides, strict=True)]


def max_pool(x: Array, kernel: Sizes, strides: Sizes, padding: Padding) -> Array:
    return np.asarray(np.max(list(_windows(_padded(x, padding, -np.inf), kernel, strides, [1] * len(kernel))), axis=0))


def average_pool(x: Array, kernel: Sizes, strides: Sizes, padding: Padding, *, count_padding: bool) -> Array:
    def summed(values: Array) -> Array:
        return np.asarray(sum(_windows(_padded(values, padding, 0), kernel, strides, [1] * len(kernel))))

    return summed(x) / (math.prod(kernel) if count_padding else summed(np.ones_like(x[:1, :1])))


def per_channel(values: Array, like: Array) -> Array:
    return values.reshape(-1, *[1] * (like.ndim - 2))


def resize_bilinear(x: Array, sizes: Sizes, sampling: str) -> Array:
    """Resizes the last two axes.

    `sampling` is `corners` (the first and last pixels line up), `centres` (half-pixel centres) or `origin` (only the
    first pixels line up).
    """
    for axis, size in zip((-2, -1), sizes, strict=True):
        old, places = x.shape[axis], np.arange(size)
        points = {
            "corners": places * (old - 1) / max(size - 1, 1),
            "centres": (places + 0.5) * old / size - 0.5,
            "origin": places * old / size,
        }[sampling].clip(0, old - 1)
        low = points.astype(int)
        share = (points - low).astype(np.float32).reshape(-1, *[1] * (-1 - axis))
        x = x.take(low, axis) * (1 - share) + x.take(np.minimum(low + 1, old - 1), axis) * share
    return x


def _padded(x: Array, padding: Padding, value: float) -> Array:
    return np.pad(x, [(0, 0), (0, 0), *padding], constant_values=value) if np.any(padding) else x


def _windows(x: Array, kernel: Sizes, strides: Sizes, dilations: Sizes) -> Iterator[Array]:
    """Yields, for each position in the kernel, a view of the elements that it is applied to."""
    per_axis = [
        [slice(tap * dilation, size - (taps - 1 - tap) * dilation, stride) for tap in range(taps)]
        for size, taps, stride, dilation in zip(x.shape[2:], kernel, strides, dilations, strict=True)
    ]
    return (sliced(x, slices) for slices in itertools.product(*per_axis))
