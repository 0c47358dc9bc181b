"""Translates matrix products, and the Fourier transform, which Core ML can express only as a matrix product."""

import math
from typing import NamedTuple

import numpy as np

from litepick.variants.coreml.library import mb
from litepick.variants.coreml.translate.images import convolve
from litepick.variants.coreml.translate.op import Op, Translation
from litepick.variants.coreml.translate.shapes import crop
from litepick.variants.coreml.translate.values import Value, broadcast_to, channels_first, unary


class Complex(NamedTuple):
    real: Value
    imaginary: Value


def matmul(x: Value, y: Value) -> Value:
    rank = max(x.rank, y.rank)
    x, y = x.with_rank(rank), y if y.rank == 2 else y.with_rank(rank)
    batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    if rank > 4:
        flat = [broadcast_to(matrix, batch + matrix.shape[-2:]).reshape([-1, *matrix.shape[-2:]]) for matrix in (x, y)]
        return matmul(*flat).reshape([*batch, x.shape[-2], y.shape[-1]])
    # Computing the transpose of the product keeps attention's result channels-first, as its values were.
    if y.rank == rank and _is_swapped(y) and not _is_swapped(x) and x.data is None:
        return _swap(_product(_swap(y), _swap(x)))
    return _product(x, y)


def _swapped_axes(x: Value) -> list[int]:
    return [*range(x.rank - 2), x.rank - 1, x.rank - 2]


def _swap(x: Value) -> Value:
    return x.transpose(_swapped_axes(x))


def _is_swapped(x: Value) -> bool:
    return x.is_stored_as(_swapped_axes(x)) and not x.is_stored_as(range(x.rank))


def _product(x: Value, y: Value) -> Value:
    a, b = (matrix.var(_swapped_axes(matrix) if _is_swapped(matrix) else None) for matrix in (x, y))
    return Value.of(mb.matmul(x=a, y=b, transpose_x=_is_swapped(x), transpose_y=_is_swapped(y)))


def _fully_connected(op: Op, x: Value, weights: Value, bias: Value | None = None) -> Value:
    units, depth = weights.shape
    leading = x.shape[:-1] if op["keep_num_dims"] else (x.size // depth,)
    x = x if x.shape[-1] == depth else x.reshape([-1, depth])
    # A neural network would hold a copy of the weights for every step of an unrolled recurrent layer.
    shared = len(op.subgraph.consumers[op.node.input(1)]) > 1
    if shared or weights.data is None or (bias and bias.data is None):
        product = Value.of(mb.matmul(x=x.reshape([-1, depth]).var(), y=weights.var(), transpose_y=True))
        return (product + bias if bias else product).reshape([*leading, units])
    return _dense(x, weights, bias).reshape([*leading, units])


def _dense(x: Value, weights: Value, bias: Value | None) -> Value:
    """Builds a fully connected layer.

    To avoid transposing `x`, it uses a 1x1 convolution or reorders the weights where that is possible.
    """
    units, depth = weights.shape
    if x.rank in (3, 4) and x.order == channels_first(x.rank):
        return convolve(x, weights.reshape([units, depth, *[1] * (x.rank - 2)]), bias)
    rows = x.reshape([-1, depth])
    if _is_swapped(rows):
        return convolve(rows.reshape([1, 1, -1, depth]), weights.reshape([units, depth, 1, 1]), bias)
    if rows.shape[0] == 1 and not rows.is_stored_as([1]):
        spans = rows.spans_in([1])
        as_stored = np.argsort([-span.stride for span in spans]) + 1
        weights = weights.reshape([units, *(span.size for span in spans)]).transpose([0, *as_stored])
        x, weights = Value.of(rows.stored).reshape([1, depth]), weights.reshape([units, depth])
    x = x if x.rank <= 3 else rows
    return Value.of(mb.linear(x=x.var(), weight=weights.var(), bias=bias.array().ravel() if bias else None))


def _batch_matmul(op: Op, x: Value, y: Value) -> Value:
    x, y = _swap(x) if op["adj_x"] else x, _swap(y) if op["adj_y"] else y
    if y.data is not None and y.rank == 2 and len(op.subgraph.consumers[op.node.input(1)]) == 1:
        return _dense(x, _swap(y), None).reshape([*x.shape[:-1], -1])
    return matmul(x, y)


def _fourier_matrices(samples: int, length: int, frequencies: int) -> Complex:
    angles = np.outer(np.arange(samples), np.arange(frequencies)) % length * (-2 * math.pi / length)
    return Complex(Value.constant(np.cos(angles)), Value.constant(np.sin(angles)))


def _rfft_2d(op: Op, x: Value, lengths: Value) -> Complex:
    """Translates RFFT2D. A signal that is too short is not padded, since zeros would add nothing to the sums."""
    height, width = lengths.ints()
    x = crop(x, [*map(range, x.shape[:-2]), range(min(height, x.shape[-2])), range(min(width, x.shape[-1]))])
    across = _fourier_matrices(x.shape[-1], width, width // 2 + 1)
    real, imaginary = (_dense(x, _swap(matrix), None).reshape([*x.shape[:-1], -1]) for matrix in across)
    if height == 1:
        return Complex(real, imaginary)
    cos, sin = map(_swap, _fourier_matrices(x.shape[-2], height, height))
    return Complex(matmul(cos, real) - matmul(sin, imaginary), matmul(sin, real) + matmul(cos, imaginary))


OPS: dict[str, Translation] = {
    "BATCH_MATMUL": _batch_matmul,
    "FULLY_CONNECTED": _fully_connected,
    "RFFT2D": _rfft_2d,
}
# These take a `Complex`.
COMPLEX_OPS: dict[str, Translation] = {
    "CAST": lambda _, x: x.real,
    "COMPLEX_ABS": lambda _, x: unary("sqrt", x.real * x.real + x.imaginary * x.imaginary),
    "IMAG": lambda _, x: x.imaginary,
    "REAL": lambda _, x: x.real,
}
