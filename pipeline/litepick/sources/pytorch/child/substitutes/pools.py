"""Pools that the converter would write wrongly, with tensors of more than four dimensions, or not at all.

Each of these pools gives the same result when it is applied to one axis after another.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .table import Call, constant, per_axis, replaces

aten = torch.ops.aten

_MAX_RANK = 4


@replaces(aten.adaptive_avg_pool1d, aten.adaptive_avg_pool2d, aten.adaptive_avg_pool3d)
@replaces(aten._adaptive_avg_pool2d, aten._adaptive_avg_pool3d)
def adaptive_average_as_products(x: Tensor, sizes: list[int]) -> Any:
    """adaptive_avg_pool(x) -> x @ (a matrix that averages each window), along each axis"""
    lengths = x.shape[-len(sizes) :]
    is_even = all(length % size == 0 for length, size in zip(lengths, sizes, strict=True))
    if is_even and x.dim() <= _MAX_RANK and len(sizes) < 3:
        return NotImplemented
    for axis, size in enumerate(sizes, x.dim() - len(sizes)):
        if size != x.shape[axis]:
            matrix = np.zeros((size, x.shape[axis]))
            for row, (start, end) in enumerate(_windows(x.shape[axis], size)):
                matrix[row, start:end] = 1 / (end - start)
            pooled = functional.linear(_around(x, axis).transpose(2, 3), constant(matrix)).transpose(2, 3)
            x = pooled.reshape(*x.shape[:axis], size, *x.shape[axis + 1 :])
    return x


@replaces(aten.adaptive_max_pool1d, aten.adaptive_max_pool2d, aten.adaptive_max_pool3d)
def adaptive_maximum_by_axis(x: Tensor, sizes: list[int], *, call: Call) -> Any:
    """adaptive_max_pool(x) -> concatenate(max(x[window]) for each window), along each axis"""
    if 1 in call.results_read:
        return NotImplemented
    for axis, size in enumerate(sizes, x.dim() - len(sizes)):
        length, view = x.shape[axis], _around(x, axis)
        if length % size == 0:
            pooled = view.reshape(1, -1, length // size, view.shape[3]).amax(2, keepdim=True)
        else:
            pooled = torch.cat(
                [view[:, :, start:end].amax(2, keepdim=True) for start, end in _windows(length, size)], 2
            )
        x = pooled.reshape(*x.shape[:axis], size, *x.shape[axis + 1 :])
    return x, None


@replaces(aten.max_pool2d, aten.max_pool3d)
def maximum_in_steps(x: Tensor, *settings: Any, call: Call) -> Any:
    """max_pool(x) -> max_pool2d(max_pool2d(x, over some axes), over the others)"""
    kernel, stride, padding, dilation, ceil_mode = settings
    if np.max(dilation) > 1:
        return NotImplemented
    in_steps = _pool_volumes if call.op.overloadpacket is aten.max_pool3d else _pool_planes
    return in_steps(functional.max_pool2d, x, kernel, stride, padding, ceil_mode=ceil_mode)


@replaces(aten.avg_pool2d, aten.avg_pool3d)
def average_in_steps(x: Tensor, *settings: Any, call: Call) -> Any:
    """avg_pool(x) -> avg_pool2d(avg_pool2d(x, over some axes), over the others)"""
    kernel, stride, padding, ceil_mode, counts_padding, divisor = settings
    if divisor is not None:
        return NotImplemented
    in_steps = _pool_volumes if call.op.overloadpacket is aten.avg_pool3d else _pool_planes
    options = {"ceil_mode": ceil_mode, "count_include_pad": counts_padding}
    return in_steps(functional.avg_pool2d, x, kernel, stride, padding, **options)


def _pool_volumes(pool: Any, x: Tensor, kernel: Any, stride: Any, padding: Any, **options: bool) -> Tensor:
    """Pools the last three axes: the height and the width, and then the depth."""
    kernel, stride, padding = (per_axis(values, 3) for values in (kernel, stride or kernel, padding))
    *leading, depth, height, width = x.shape
    planes = _pool_planes(pool, x.reshape(1, -1, height, width), kernel[1:], stride[1:], padding[1:], **options)
    columns = planes.reshape(1, math.prod(leading), depth, -1)
    if (kernel[0], stride[0]) != (1, 1):
        columns = pool(columns, [kernel[0], 1], [stride[0], 1], [padding[0], 0], **options)
    return columns.reshape(*leading, -1, *planes.shape[2:])


def _pool_planes(pool: Any, x: Tensor, kernel: Any, stride: Any, padding: Any, **options: bool) -> Any:
    """Pools the last two axes. If only one of them needs padding, the converter would pad both."""
    kernel, stride, padding = (per_axis(values, 2) for values in (kernel, stride or kernel, padding))
    is_padded = [
        bool(edge or (options["ceil_mode"] and (length - size) % step))
        for length, size, step, edge in zip(x.shape[-2:], kernel, stride, padding, strict=True)
    ]
    if is_padded[0] == is_padded[1] or 1 in kernel:
        return pool(x, kernel, stride, padding, **options)
    x = pool(x, [kernel[0], 1], [stride[0], 1], [padding[0], 0], **options)
    return pool(x, [1, kernel[1]], [1, stride[1]], [0, padding[1]], **options)


def _windows(length: int, count: int) -> list[tuple[int, int]]:
    return [(index * length // count, math.ceil((index + 1) * length / count)) for index in range(count)]


def _around(x: Tensor, axis: int) -> Tensor:
    """Returns `x` with four axes, of which the third is `axis`."""
    return x.reshape(1, math.prod(x.shape[:axis]), x.shape[axis], -1)
