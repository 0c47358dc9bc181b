"""Translates convolution, pooling and resizing. TFLite has the channels last, and Core ML has them first."""

import math
import struct
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from litepick.records.rows import Array
from litepick.variants.coreml.library import mb
from litepick.variants.coreml.translate import elementwise
from litepick.variants.coreml.translate.op import Op, Translation
from litepick.variants.coreml.translate.reductions import reduce
from litepick.variants.coreml.translate.shapes import dilate, pad, take
from litepick.variants.coreml.translate.values import Value, channels_first, unary

_SAME_IN_THE_C_API = 1


def convolve(x: Value, weights: Value, bias: Value | None, name: str = "conv", **settings: Any) -> Value:
    """`weights` is in Core ML's layout."""
    fused = None if bias is None or bias.data is None else bias.data.ravel()
    result = _on_image(name, x, weight=weights.var(), bias=fused, **settings)
    return result + bias if bias is not None and fused is None else result


def _on_image(name: str, x: Value, **settings: Any) -> Value:
    order = channels_first(x.rank)
    return Value.of(getattr(mb, name)(x=x.var(order), **settings), order)


def _window(op: Op) -> dict[str, Any]:
    amounts = op.node.options.get("amounts")  # from `fusion`
    return {"strides": [op["stride_h"], op["stride_w"]], "pad_type": op["padding"].lower(), "pad": amounts}


def _conv_2d(op: Op, x: Value, weights: Value, bias: Value | None = None) -> Value:
    weights = weights.transpose([3, 0, 1, 2] if op.node.op == "DEPTHWISE_CONV_2D" else [0, 3, 1, 2])
    dilations = [op["dilation_h_factor"], op["dilation_w_factor"]]
    return convolve(x, weights, bias, groups=x.shape[3] // weights.shape[1], dilations=dilations, **_window(op))


def _window_3d(op: Op) -> tuple[list[int], list[int], bool]:
    """Returns the strides, the dilations, and whether the padding is SAME."""
    strides, dilations = [op[f"stride_{axis}"] for axis in "dhw"], [op[f"dilation_{axis}_factor"] for axis in "dhw"]
    return strides, dilations, op["padding"] == "SAME"


def _activate_3d(op: Op, x: Value) -> Value:
    name = op.node.activation
    return x if name == "NONE" else cast(Value, elementwise.OPS[name](op, x))


def _conv_3d(op: Op, x: Value, weights: Value, bias: Value | None = None) -> Value:
    strides, dilations, same = _window_3d(op)
    kernel = Value.constant(weights.array().transpose(4, 3, 0, 1, 2))
    padding = "same" if same else "valid"
    return _activate_3d(op, convolve(x, kernel, bias, strides=strides, dilations=dilations, pad_type=padding))


def _trimmed(x: Value, sizes: Sequence[int], spans: Sequence[int], strides: Sequence[int], same: bool) -> Array:
    """Returns how much is cut from the start and the end of a transposed convolution's full result, per axis."""
    wanted, steps = np.array(sizes), np.array(strides)
    forward_sizes = -(-wanted // steps)  # the sizes that a forward convolution would give, rounded up
    same_padding = np.maximum((forward_sizes - 1) * steps + spans - wanted, 0)
    before = same_padding // 2 if same else np.zeros_like(same_padding)
    full = (np.array(x.shape[1:-1]) - 1) * steps + spans
    return np.stack([before, full - before - wanted], axis=1)


def _transposed_conv(
    x: Value, weights: Value, bias: Value | None, sizes: Sequence[int], strides: list[int], same: bool
) -> Value:
    kernel = Value.constant(weights.array().transpose(3, 0, 1, 2))
    trimmed = _trimmed(x, sizes, kernel.shape[2:], strides, same)
    if same and trimmed.min() >= 0 and np.array_equal(sizes, np.multiply(x.shape[1:3], strides)):
        return convolve(x, kernel, bias, "conv_transpose", strides=strides, pad_type="same")
    # Apple does not define uneven padding for other sizes. Rows beyond the full result hold the bias alone.
    grows = trimmed.min() < 0
    full = convolve(x, kernel, None if grows else bias, "conv_transpose", strides=strides, pad_type="valid")
    result = pad(full, [(0, 0), *map(tuple, (-trimmed).tolist()), (0, 0)])
    return result + bias if grows and bias else result


def _transpose_conv(op: Op, shape: Value, weights: Value, x: Value, bias: Value | None = None) -> Value:
    return _transposed_conv(x, weights, bias, shape.ints()[1:3], _window(op)["strides"], op["padding"] == "SAME")


def _mediapipe_transpose_conv(op: Op, x: Value, weights: Value, bias: Value) -> Value:
    """Translates MediaPipe's custom op, whose options are the bytes of a `TfLiteTransposeConvParams`."""
    padding, stride_w, stride_h = struct.unpack_from("<3i", bytes(op.node.custom_options or b""))
    same = padding == _SAME_IN_THE_C_API
    return _transposed_conv(x, weights, bias, op.node.output.shape[1:3], [stride_h, stride_w], same)


def _conv_3d_transpose(op: Op, shape: Value, weights: Value, x: Value, bias: Value | None = None) -> Value:
    """Translates the op as a plain convolution of a dilated input.

    That is because coremltools and NeuralNetwork.proto disagree on how a transposed 3D convolution holds its weights.
    """
    strides, dilations, same = _window_3d(op)
    kernel = Value.constant(np.flip(weights.array(), (0, 1, 2)).transpose(3, 4, 0, 1, 2))
    spans = (np.array(kernel.shape[2:]) - 1) * dilations + 1
    padding = spans[:, None] - 1 - _trimmed(x, shape.ints()[1:4], spans.tolist(), strides, same)
    spread = pad(dilate(x, [1, *strides, 1]), [(0, 0), *map(tuple, padding.tolist()), (0, 0)])
    return _activate_3d(op, convolve(spread, kernel, bias, dilations=dilations))


def _pool(op: Op, x: Value, name: str, reduction: str, **settings: Any) -> Value:
    window = [op["filter_height"], op["filter_width"]]
    # The Neural Engine limits a pool's window, though not a reduction's.
    if window == list(x.shape[1:3]) and (op["padding"] == "VALID" or window == _window(op)["strides"]):
        return reduce(reduction, x, [1, 2])
    return _on_image(name, x, kernel_sizes=window, **_window(op), **settings)


def _average_pool(op: Op, x: Value) -> Value:
    return _pool(op, x, "avg_pool", "mean", exclude_padding_from_average=True)


def _resize_bilinear(op: Op, x: Value, size: Value) -> Value:
    height, width = sizes = size.ints()
    if sizes == list(x.shape[1:3]):
        return x
    if not op["half_pixel_centers"]:
        mode = "STRICT_ALIGN_CORNERS" if op["align_corners"] else "DEFAULT"
        return _on_image("resize_bilinear", x, target_size_height=height, target_size_width=width, sampling_mode=mode)
    # Core ML rounds the new size down, so a fractional factor is made slightly larger than the exact one.
    factors = [(new + 0.01 * bool(new % old)) / old for new, old in zip(sizes, x.shape[1:3], strict=True)]
    return _upsample("upsample_bilinear", x, factors, align_corners=False)


def _resize_nearest(op: Op, x: Value, size: Value) -> Value:
    sources = [_nearest(op, old, new) for old, new in zip(x.shape[1:3], size.ints(), strict=True)]
    factors = [math.ceil(len(places) / old) for places, old in zip(sources, x.shape[1:3], strict=True)]
    repeated = [np.arange(old).repeat(factor) for old, factor in zip(x.shape[1:3], factors, strict=True)]
    if x.dtype == "fp32" and all(map(np.array_equal, sources, repeated)):
        return _upsample("upsample_nearest_neighbor", x, factors)
    # For any other factor coremltools writes a bilinear resize into a neural network.
    return take(take(x, Value.constant(sources[0]), 1), Value.constant(sources[1]), 2)


def _nearest(op: Op, old: int, new: int) -> Array:
    """Returns the source index for each new index.

    It computes in float32, as TFLite's kernel does, because float64 would break some ties differently.
    """
    corners = op["align_corners"] and new > 1
    scale = np.float32(old - corners) / np.float32(new - corners)
    points = (np.arange(new, dtype=np.float32) + np.float32(0.5 * op["half_pixel_centers"])) * scale
    return np.asarray(np.minimum(np.floor(points.astype(float) + 0.5 * op["align_corners"]), old - 1), int)


def _upsample(name: str, x: Value, factors: Sequence[float], **settings: Any) -> Value:
    height, width = map(int, factors) if all(factor == int(factor) for factor in factors) else factors
    return _on_image(name, x, scale_factor_height=height, scale_factor_width=width, **settings)


OPS: dict[str, Translation] = {
    "AVERAGE_POOL_2D": _average_pool,
    "CONV_2D": _conv_2d,
    "CONV_3D": _conv_3d,
    "CONV_3D_TRANSPOSE": _conv_3d_transpose,
    "Convolution2DTransposeBias": _mediapipe_transpose_conv,
    "DEPTHWISE_CONV_2D": _conv_2d,
    "L2_POOL_2D": lambda op, x: unary("sqrt", _average_pool(op, x * x)),
    "MAX_POOL_2D": lambda op, x: _pool(op, x, "max_pool", "max"),
    "RESIZE_BILINEAR": _resize_bilinear,
    "RESIZE_NEAREST_NEIGHBOR": _resize_nearest,
    "TRANSPOSE_CONV": _transpose_conv,
}
