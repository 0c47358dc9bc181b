"""Transposed convolutions, and the padding that goes with convolutions in one dimension."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .table import Call, per_axis, replaces

aten = torch.ops.aten


@replaces(aten.conv_transpose1d, aten.conv_transpose2d, aten.conv_transpose3d)
def transposed_convolution(x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Any:
    """conv_transpose(x, padding, output_padding) -> conv_transpose(x)[padding : size - padding + output_padding]

    With groups or dilation, conv_transpose(x, w) -> conv(x with zeros between its values, flip(w)).
    """
    axes = weight.dim() - 2
    stride, padding, output_padding, groups, dilation = settings
    stride, padding, output_padding, dilation = (
        per_axis(values, axes) for values in (stride, padding, output_padding, dilation)
    )
    is_plain = groups == 1 and max(dilation) == 1
    # The converter takes a layer with no padding, or with the padding that LiteRT calls SAME.
    overlaps = [size - step for size, step in zip(weight.shape[2:], stride, strict=True)]
    converts = not any(output_padding) and (not any(padding) or overlaps == [2 * pad for pad in padding])
    if (is_plain and converts) or (axes == 3 and not is_plain):
        return NotImplemented
    if x.dim() < weight.dim():
        return transposed_convolution(x[None], weight, bias, *settings)[0]
    if axes == 1:
        flat = ([1, *stride], [0, *padding], [0, *output_padding], groups, [1, *dilation])
        return transposed_convolution(x.unsqueeze(2), weight.unsqueeze(2), bias, *flat).squeeze(2)
    if is_plain:
        return _cropped(x, weight, bias, stride, padding, output_padding)
    spans = [step * (size - 1) for step, size in zip(dilation, weight.shape[2:], strict=True)]
    before = [span - pad for span, pad in zip(spans, padding, strict=True)]
    # `_with_zeros_between` also puts zeros after the last value.
    after = [start + extra - (step - 1) for start, extra, step in zip(before, output_padding, stride, strict=True)]
    spread = _pad_or_crop(_with_zeros_between(x, stride), before, after)
    kernel = weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1).flip(2, 3)
    return functional.conv2d(spread, kernel, bias, dilation=dilation, groups=groups)


@replaces(aten.convolution, aten._convolution)
def general_convolution(x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Any:
    """convolution(x, transposed=True) -> conv_transpose(x), in a program that was decomposed before it was saved"""
    stride, padding, dilation, is_transposed, output_padding, groups = settings[:6]
    if not is_transposed:
        return NotImplemented
    return transposed_convolution(x, weight, bias, stride, padding, output_padding, groups, dilation)


@replaces(aten.pad)
def reflect_in_two_dimensions(x: Tensor, amounts: list[int], mode: str, value: float | None, *, call: Call) -> Any:
    """pad(x, reflect) -> pad(x as a picture with one row, reflect)

    For one dimension, the converter would store an index for every value of the result.
    """
    if mode != "reflect" or len(amounts) != 2 or min(amounts) < 0:
        return NotImplemented
    row = x.reshape(1, -1, 1, x.shape[-1])
    return call.op(row, [*amounts, 0, 0], mode, value).reshape(*x.shape[:-1], -1)


def _cropped(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: list[int], padding: list[int], output_padding: list[int]
) -> Tensor:
    convolve = functional.conv_transpose2d if len(stride) == 2 else functional.conv_transpose3d
    before = [-pad for pad in padding]
    after = [extra - pad for pad, extra in zip(padding, output_padding, strict=True)]
    if bias is None or max(after) <= 0:
        return _pad_or_crop(convolve(x, weight, bias, stride), before, after)
    # No input reaches the last positions, which hold the bias alone.
    return _pad_or_crop(convolve(x, weight, None, stride), before, after) + bias.reshape(-1, *[1] * len(stride))


def _pad_or_crop(x: Tensor, before: list[int], after: list[int]) -> Tensor:
    """Adds zeros at each end of the axes after the second, or removes values where an amount is negative."""
    amounts: list[int] = []
    for axis, (start, end) in enumerate(zip(before, after, strict=True), 2):
        amounts = [max(start, 0), max(end, 0), *amounts]
        if min(start, end) < 0:
            x = aten.slice(x, axis, max(-start, 0), x.shape[axis] + min(end, 0))
    return functional.pad(x, amounts) if any(amounts) else x


def _with_zeros_between(x: Tensor, stride: list[int]) -> Tensor:
    batch, channels, height, width = x.shape
    down, across = stride
    if across > 1:
        x = functional.pad(x.reshape(batch, channels, -1, 1), [0, across - 1]).reshape(batch, channels, height, -1)
    if down > 1:
        x = functional.pad(x, [0, (down - 1) * width * across]).reshape(batch, channels, height * down, -1)
    return x
