"""Implements the .mlmodel layers that hold weights.

Each entry takes the layer's parameters `p`, decodes the weights once, and returns the layer's function.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from litepick.core.errors import ModelError
from litepick.records.rows import Array
from litepick.variants.coreml.evaluate import kernels

Layer = Callable[..., Any]


def decode(stored: Any, shape: tuple[int, ...] = (-1,), channel_axis: int = 0) -> Array:
    """Returns the values of a `WeightParams` as float32."""
    if stored.float16Value:
        return np.frombuffer(stored.float16Value, "<f2").astype(np.float32).reshape(shape)
    if not stored.HasField("quantization"):
        # The packed floats are the last bytes of the serialized message. Reading them one by one takes a hundred times
        # as long.
        packed, size = stored.SerializeToString(), 4 * len(stored.floatValue)
        return np.frombuffer(packed[len(packed) - size :], "<f4").reshape(shape)
    linear = stored.quantization.linearQuantization
    if stored.quantization.numberOfBits != 8 or not linear.scale:
        raise ModelError("litepick can read only 8-bit linear weights in a .mlmodel")
    codes = np.frombuffer(stored.rawValue, np.uint8).reshape(shape)
    along_channels = (-1, *[1] * (codes.ndim - 1 - channel_axis))
    scale, bias = (np.array(values, np.float32).reshape(along_channels) for values in (linear.scale, linear.bias))
    return codes * scale + bias


def mixes_float_widths(p: Any) -> bool:
    """Whether a layer has float16 weights and a float32 bias, or the reverse. Core ML's validator refuses both."""
    stored = [value for field, value in p.ListFields() if field.name in ("weights", "scale", "bias")]
    return any(weights.float16Value for weights in stored) and any(weights.floatValue for weights in stored)


def padding_of(p: Any, sizes: kernels.Sizes, window: kernels.Sizes) -> kernels.Padding:
    """Returns the padding of a convolution or pooling layer, whose parameters have the same fields."""
    if p.HasField("same"):
        return kernels.same_padding(sizes, window, p.stride, heavy_start=_heavy_start(p))
    return borders(p.valid.paddingAmounts)


def borders(amounts: Any) -> kernels.Padding:
    return [(edge.startEdgeSize, edge.endEdgeSize) for edge in amounts.borderAmounts] or [(0, 0), (0, 0)]


def _depth_height_width(p: Any, field: str) -> list[int]:
    return [getattr(p, field + axis) for axis in ("Depth", "Height", "Width")]


def _heavy_start(p: Any) -> bool:
    return bool(p.same.asymmetryMode == p.same.TOP_LEFT_HEAVY)


def _bias(p: Any) -> Array:
    return decode(p.bias) if p.hasBias else np.zeros(1, np.float32)


def _convolution(p: Any) -> Layer:
    if p.isDeconvolution:
        return _deconvolution(p)
    stored = decode(p.weights, (-1, p.kernelChannels, *p.kernelSize))
    bias, dilations = _bias(p), p.dilationFactor or [1, 1]

    def run(x: Array, weights: Array = stored) -> Any:
        padding = padding_of(p, x.shape[2:], kernels.spans(p.kernelSize, dilations))
        return kernels.convolve(x, weights, p.stride, dilations, padding, p.nGroups or 1) + kernels.per_channel(bias, x)

    return run


def _deconvolution(p: Any) -> Layer:
    weights, bias = decode(p.weights, (p.kernelChannels, p.outputChannels, *p.kernelSize), channel_axis=1), _bias(p)
    dilations = p.dilationFactor or [1, 1]

    def run(x: Array) -> Any:
        full = np.array(kernels.transposed_sizes(x.shape[2:], kernels.spans(p.kernelSize, dilations), p.stride))
        if p.HasField("same"):
            sizes = list(p.outputShape or np.multiply(x.shape[2:], p.stride))
            padding = kernels.split_padding(np.maximum(full - sizes, 0).tolist(), heavy_start=_heavy_start(p))
        else:
            padding = borders(p.valid.paddingAmounts)
            sizes = list(p.outputShape or full - np.sum(padding, axis=1))
        starts = [start for start, _ in padding]
        return kernels.deconvolve(x, weights, p.stride, dilations, starts, sizes) + kernels.per_channel(bias, x)

    return run


def _convolution_3d(p: Any) -> Layer:
    kernel, strides, dilations = (
        _depth_height_width(p, "kernel"),
        _depth_height_width(p, "stride"),
        _depth_height_width(p, "dilation"),
    )
    weights, bias = decode(p.weights, (p.outputChannels, -1, *kernel)), _bias(p)
    edges = (("Front", "Back"), ("Top", "Bottom"), ("Left", "Right"))
    custom = [(getattr(p, f"customPadding{start}"), getattr(p, f"customPadding{end}")) for start, end in edges]

    def run(x: Array) -> Any:
        same = kernels.same_padding(x.shape[2:], kernels.spans(kernel, dilations), strides)
        padding = same if p.paddingType == p.SAME else custom
        return kernels.convolve(x, weights, strides, dilations, padding, p.nGroups) + kernels.per_channel(bias, x)

    return run


def _inner_product(p: Any) -> Layer:
    weights, bias = decode(p.weights, (p.outputChannels, p.inputChannels)), _bias(p)

    def run(x: Array) -> Any:
        if x.ndim <= 3:
            return x @ weights.T + bias
        # From rank 4 on, the last three axes are one image.
        return (x.reshape(*x.shape[:-3], -1) @ weights.T + bias)[..., None, None]

    return run


def _batched_matmul(p: Any) -> Layer:
    if p.weightMatrixFirstDimension:
        weights = decode(p.weights, (p.weightMatrixSecondDimension, p.weightMatrixFirstDimension))
        bias = _bias(p)
        return lambda x: x @ weights.T + bias
    return lambda a, b: (a.mT if p.transposeA else a) @ (b.mT if p.transposeB else b)


def _embedding(p: Any) -> Layer:
    table, bias = decode(p.weights, (p.embeddingSize, p.vocabSize)).T, _bias(p)
    return lambda x: table[x[..., 0].astype(int)] + bias


def _scale(p: Any) -> Layer:
    factor = _decode_for_image(p.scale, p.shapeScale)
    bias = _decode_for_image(p.bias, p.shapeBias) if p.hasBias else 0
    return lambda x: x * factor + bias


def _decode_for_image(stored: Any, shape: kernels.Sizes) -> Array:
    """Decodes values so that they broadcast over [channels, height, width]. A single size is the channels."""
    return decode(stored, tuple(shape)).reshape((*shape, 1, 1)[:3])


def _constant(p: Any) -> Layer:
    values = decode(p.data, tuple(p.shape))
    return lambda: values


WEIGHTED_LAYERS: dict[str, Callable[[Any], Layer]] = {
    "convolution": _convolution,
    "convolution3d": _convolution_3d,
    "innerProduct": _inner_product,
    "batchedMatmul": _batched_matmul,
    "embeddingND": _embedding,
    "scale": _scale,
    "loadConstantND": _constant,
}
