"""Fourier transforms as products with constant matrices."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .complex_numbers import Complex, multiply, to_last_axis
from .table import Call, constant, replaces

aten = torch.ops.aten

# A longer transform is split into two shorter ones, since its matrices grow with the square of its length.
_MAX_DIRECT_LENGTH = 128
# A prime length cannot be split. At this length, its matrices take 32 MB.
_MAX_PRIME_LENGTH = 2048
# Frames that overlap more often than this are gathered by index, which takes one node however many there are.
_MAX_SHIFTED_COPIES = 16


@replaces(aten.fft_rfft, on_complex=True)
def rfft(x: Tensor, length: int | None, axis: int, norm: str | None) -> Complex:
    """rfft(x) -> x @ cos - (x @ sin)i, for the first half of the frequencies"""
    length = length or x.shape[axis]
    return _along(axis, x, length, length // 2 + 1, -1, _scale(length, norm, "forward"))


@replaces(aten.fft_fft, on_complex=True)
def fft(z: Any, length: int | None, axis: int, norm: str | None) -> Complex:
    """fft(z) -> z @ exp(-2 pi i t k / n)"""
    length = length or z.real.shape[axis]
    return _along(axis, z, length, length, -1, _scale(length, norm, "forward"))


@replaces(aten.fft_ifft, on_complex=True)
def ifft(z: Any, length: int | None, axis: int, norm: str | None) -> Complex:
    """ifft(z) -> z @ exp(2 pi i t k / n) / n"""
    length = length or z.real.shape[axis]
    return _along(axis, z, length, length, 1, _scale(length, norm, "backward"))


@replaces(aten.fft_irfft, on_complex=True)
def irfft(z: Any, length: int | None, axis: int, norm: str | None) -> Tensor:
    """irfft(z) -> real(ifft(z * [1, 2, ..., 2, 1])), since each inner frequency stands for its mirror image too"""
    length = length or 2 * (z.real.shape[axis] - 1)
    count = min(z.real.shape[axis], length // 2 + 1)
    weights = np.where(2 * np.arange(count) % length == 0, 1, 2) * _scale(length, norm, "backward")
    weights_along_axis = constant(weights.reshape(-1, *[1] * (z.real.dim() - 1 - axis % z.real.dim())))
    weighted = _map(z, lambda part: part.narrow(axis, 0, count) * weights_along_axis)
    return _along(axis, weighted, length, length, 1, 1.0).real


@replaces(aten.fft_fft2, aten.fft_ifft2, aten.fft_rfft2, aten.fft_irfft2, on_complex=True)
@replaces(aten.fft_fftn, aten.fft_ifftn, aten.fft_rfftn, aten.fft_irfftn, on_complex=True)
def one_axis_at_a_time(z: Any, lengths: list[int] | None, axes: list[int] | None, norm: Any, *, call: Call) -> Any:
    """fft2(z) -> fft(fft(z, last axis), the axis before it), and likewise for the other kinds and for more axes"""
    kind = call.op.overloadpacket.__name__.removeprefix("fft_")[:-1]
    axes = axes or list(range(-len(lengths or z.real.shape), 0))
    given = lengths or [-1] * len(axes)
    *others, last = [(None if length == -1 else length, axis) for length, axis in zip(given, axes, strict=True)]
    if kind == "rfft":
        z = rfft(z, *last, norm)
    for length, axis in others:
        z = (ifft if kind.startswith("i") else fft)(z, length, axis, norm)
    return z if kind == "rfft" else {"fft": fft, "ifft": ifft, "irfft": irfft}[kind](z, *last, norm)


@replaces(aten.stft.default, on_complex=True)
@replaces(aten.stft.default)
def stft(signal: Any, length: int, hop: int | None, window_length: int | None, *settings: Any, call: Call) -> Any:
    """stft(signal) -> rfft(frames(signal) * window).T. `torch.stft` has padded the signal before it calls this op."""
    window, normalized, onesided, return_complex, *align_to_window = settings
    if isinstance(signal, Complex) or isinstance(window, Complex) or any(align_to_window):
        return NotImplemented
    if (weights := _padded_window(call, window, window_length, length)) is None:
        return NotImplemented
    frames = _frames(signal, length, hop or length // 4) * constant(weights)
    transform = fft if onesided is False else rfft
    spectrum = transform(frames, length, -1, "ortho" if normalized else None).map(lambda part: part.transpose(-1, -2))
    return spectrum if return_complex else to_last_axis(spectrum)


@replaces(aten.istft, on_complex=True)
def istft(z: Complex, length: int, hop: int | None, window_length: int | None, *settings: Any, call: Call) -> Any:
    """istft(z) -> overlap_add(irfft(z.T) * window) / overlap_add(window ** 2)"""
    window, is_centered, normalized, _, signal_length, return_complex = settings
    if return_complex or (weights := _padded_window(call, window, window_length, length)) is None:
        return NotImplemented
    hop = hop or length // 4
    frames = irfft(z.map(lambda part: part.transpose(-1, -2)), length, -1, "ortho" if normalized else None)
    count = frames.shape[-2]
    envelope = np.zeros(length + hop * (count - 1))
    for frame in range(count):
        envelope[frame * hop : frame * hop + length] += weights**2
    start = length // 2 if is_centered else 0
    signal_length = signal_length or len(envelope) - 2 * start
    end = min(start + signal_length, len(envelope))
    signal = _overlap_add(frames * constant(weights), hop)[..., start:end] * constant(1 / envelope[start:end])
    return _fit(signal, signal_length)


def _scale(length: int, norm: str | None, divided_direction: str) -> float:
    """Returns the factor of a transform that is divided by its length if `norm` is `divided_direction`."""
    if norm == "ortho":
        return 1 / math.sqrt(length)
    return 1 / length if (norm or "backward") == divided_direction else 1.0


def _map(z: Any, function: Any) -> Any:
    """Applies a function to a real tensor, or to both parts of a complex one."""
    return z.map(function) if isinstance(z, Complex) else function(z)


def _fit(x: Tensor, length: int) -> Tensor:
    """Cuts the last axis to this length, or pads it with zeros."""
    return functional.pad(x, [0, length - x.shape[-1]]) if x.shape[-1] < length else x[..., :length]


def _along(axis: int, z: Any, length: int, count: int, sign: int, scale: float) -> Complex:
    z = _map(z, lambda part: part.movedim(axis, -1)[..., :length].float())
    return _transform(z, length, count, sign, scale).map(lambda part: part.movedim(-1, axis))


def _transform(z: Any, length: int, count: int, sign: int, scale: float) -> Complex:
    """Returns `scale * sum(z[t] * exp(sign * 2 pi i t k / length))` for the first `count` values of k.

    `z` may be real, and its last axis may be shorter than `length`.
    """
    *leading, given = z.real.shape
    rows = max(factor for factor in range(1, math.isqrt(length) + 1) if length % factor == 0)
    if length > _MAX_PRIME_LENGTH and rows == 1:
        raise NotImplementedError(f"a transform of the prime length {length} would need too large a matrix")
    if length <= _MAX_DIRECT_LENGTH or rows == 1:
        matrix = _roots_of_unity(count, given, length, sign, scale)
        if not isinstance(z, Complex):
            return matrix.map(lambda part: functional.linear(z, part))
        return Complex(
            functional.linear(z.real, matrix.real) - functional.linear(z.imag, matrix.imag),
            functional.linear(z.real, matrix.imag) + functional.linear(z.imag, matrix.real),
        )
    # Cooley and Tukey's split: write the signal as a table, transform its columns, turn each value, transform its rows.
    columns = length // rows
    table = _map(z, lambda part: _fit(part, length).reshape(1, -1, rows, columns).transpose(2, 3))
    turned = multiply(_transform(table, rows, rows, sign, scale), _roots_of_unity(columns, rows, length, sign))
    result = _transform(turned.map(lambda part: part.transpose(2, 3)), columns, math.ceil(count / rows), sign, 1.0)
    return result.map(lambda part: part.transpose(2, 3).reshape(*leading, -1)[..., :count])


def _roots_of_unity(rows: int, columns: int, length: int, sign: int, scale: float = 1.0) -> Complex:
    turns = np.outer(np.arange(rows), np.arange(columns)) % length / length
    # Rounding makes the sine of half a turn exactly zero. Otherwise the phase of a real value could be -pi for pi.
    roots = np.exp(sign * 2j * np.pi * turns).round(12) * scale
    return Complex(constant(roots.real), constant(roots.imag))


def _padded_window(call: Call, window: Tensor | None, window_length: int | None, length: int) -> Any:
    """Returns the window's values in the middle of a frame, or None if they depend on the inputs."""
    values = np.ones(window_length or length) if window is None else call.constants.get("window")
    if values is None:
        return None
    before = (length - len(values)) // 2
    return np.pad(values.astype(np.float64), (before, length - len(values) - before))


def _frames(signal: Tensor, length: int, hop: int) -> Tensor:
    count = (signal.shape[-1] - length) // hop + 1
    copies = math.ceil(length / hop)
    if copies > _MAX_SHIFTED_COPIES:
        return signal.unfold(-1, length, hop)
    hops = _fit(signal, (count + copies - 1) * hop).reshape(-1, count + copies - 1, hop)
    shifted = [hops[:, shift : shift + count, : length - shift * hop] for shift in range(copies)]
    return torch.cat(shifted, -1).reshape(*signal.shape[:-1], count, length)


def _overlap_add(frames: Tensor, hop: int) -> Tensor:
    """Adds up frames that start `hop` values apart. The result may end with extra zeros."""
    *leading, count, length = frames.shape
    copies = math.ceil(length / hop)
    pieces = _fit(frames.reshape(-1, count, length), copies * hop).split(hop, -1)
    shifted = [functional.pad(piece, [0, 0, shift, copies - 1 - shift]) for shift, piece in enumerate(pieces)]
    return sum(shifted[1:], shifted[0]).reshape(*leading, -1)
