"""Implements the .mlmodel layers that hold no large weights, as NeuralNetwork.proto defines them.

Each function takes the layer's parameters `p`, and then its inputs.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import special

from litepick.core.errors import ModelError
from litepick.records.rows import Array
from litepick.variants.coreml.evaluate import functions, kernels
from litepick.variants.coreml.evaluate.weighted_layers import Layer, borders, decode, padding_of

_ACTIVATIONS: dict[str, Layer] = {
    "linear": lambda p, x: p.alpha * x + p.beta,
    "ReLU": lambda p, x: np.maximum(x, 0),
    "leakyReLU": lambda p, x: np.where(x < 0, p.alpha * x, x),
    "PReLU": lambda p, x: np.where(x < 0, decode(p.alpha).reshape(-1, 1, 1) * x, x),
    "tanh": lambda p, x: np.tanh(x),
    "sigmoid": lambda p, x: special.expit(x),
    "sigmoidHard": lambda p, x: np.clip(p.alpha * x + p.beta, 0, 1),
    "ELU": lambda p, x: np.where(x < 0, p.alpha * np.expm1(x), x),
}
_DEFAULT_EPSILON = 1e-6  # used when a layer's own epsilon is 0
_UNARY: dict[str, Layer] = {
    "SQRT": lambda p, x: np.sqrt(x),
    "RSQRT": lambda p, x: 1 / np.sqrt(x + (p.epsilon or _DEFAULT_EPSILON)),
    "POWER": lambda p, x: x**p.alpha,
    "EXP": lambda p, x: np.exp(x),
    "LOG": lambda p, x: np.log(x),
    "ABS": lambda p, x: np.abs(x),
    "THRESHOLD": lambda p, x: np.maximum(x, p.alpha),
}
_WITHOUT_SETTINGS: dict[str, Layer] = {
    **functions.UNARY,
    "copy": np.copy,
    "addBroadcastable": np.add,
    "subtractBroadcastable": np.subtract,
    "multiplyBroadcastable": np.multiply,
    "divideBroadcastable": np.divide,
    "floorDivBroadcastable": np.floor_divide,
    "powBroadcastable": np.power,
    "minBroadcastable": np.minimum,
    "maxBroadcastable": np.maximum,
    "whereBroadcastable": np.where,
    "logicalAnd": np.logical_and,
    "logicalOr": np.logical_or,
    "logicalNot": np.logical_not,
    "min": np.minimum,
    "max": np.maximum,
    "softmax": lambda x: special.softmax(x, axis=-3),
    "concat": lambda *inputs: np.concatenate(inputs, -3),
}
# With one input, the other operand is `alpha`.
_WITH_ALPHA: dict[str, Layer] = {
    "add": np.add,
    "multiply": np.multiply,
    "equal": np.equal,
    "notEqual": np.not_equal,
    "lessThan": np.less,
    "lessEqual": np.less_equal,
    "greaterThan": np.greater,
    "greaterEqual": np.greater_equal,
}


def _enum_name(p: Any, field: str) -> str:
    return str(p.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number[getattr(p, field)].name)


def _pick(table: dict[str, Any], key: str) -> Any:
    if key not in table:
        raise ModelError(f"litepick cannot run a Core ML layer in the mode {key}")
    return table[key]


def _activation(p: Any, x: Array) -> Any:
    kind = p.WhichOneof("NonlinearityType")
    return _pick(_ACTIVATIONS, kind)(getattr(p, kind), x)


def _pooling(p: Any, x: Array) -> Any:
    if p.globalPooling:
        return _pick({"MAX": np.max, "AVERAGE": np.mean}, _enum_name(p, "type"))(x, axis=(-2, -1), keepdims=True)
    average = partial(kernels.average_pool, count_padding=not p.avgPoolExcludePadding)
    pool = _pick({"MAX": kernels.max_pool, "AVERAGE": average}, _enum_name(p, "type"))
    return pool(x, p.kernelSize, p.stride, padding_of(p, x.shape[2:], p.kernelSize))


def _padding(p: Any, x: Array) -> Any:
    amounts = [*[(0, 0)] * (x.ndim - 2), *borders(p.paddingAmounts)]
    if p.HasField("constant"):
        return np.pad(x, amounts, constant_values=p.constant.value)
    return np.pad(x, amounts, "reflect" if p.HasField("reflection") else "edge")


def _upsample(p: Any, x: Array) -> Any:
    if p.mode == p.NN:
        return x.repeat(p.scalingFactor[0], -2).repeat(p.scalingFactor[1], -1)
    factors = p.scalingFactor or p.fractionalScalingFactor
    sizes = [int(size * factor) for size, factor in zip(x.shape[-2:], factors, strict=True)]
    sampling = {"DEFAULT": "origin", "ALIGN_CORNERS_TRUE": "corners", "ALIGN_CORNERS_FALSE": "centres"}
    return kernels.resize_bilinear(x, sizes, sampling[_enum_name(p, "linearUpsampleMode")])


def _resize_bilinear(p: Any, x: Array) -> Any:
    sampling = {"STRICT_ALIGN_ENDPOINTS_MODE": "corners", "UPSAMPLE_MODE": "origin"}
    return kernels.resize_bilinear(x, p.targetSize, _pick(sampling, _enum_name(p.mode, "samplingMethod")))


def _reorganize(p: Any, x: Array) -> Any:
    modes = {"SPACE_TO_DEPTH": functions.space_to_depth, "DEPTH_TO_SPACE": functions.depth_to_space}
    return _pick(modes, _enum_name(p, "mode"))(x, p.blockSize)


def _mean_variance_norm(p: Any, x: Array) -> Any:
    return functions.standardize(x, (-3, -2, -1) if p.acrossChannels else (-2, -1), p.epsilon or _DEFAULT_EPSILON)


def _slice(p: Any, x: Array) -> Any:
    after = [slice(None)] * {"CHANNEL_AXIS": 2, "HEIGHT_AXIS": 1, "WIDTH_AXIS": 0}[_enum_name(p, "axis")]
    return kernels.sliced(x, [slice(p.startIndex, p.endIndex, p.stride), *after])


def _scatter(p: Any, x: Array, places: Array, updates: Array) -> Any:
    return functions.scatter(x, places, updates, p.axis, _enum_name(p, "mode").removeprefix("SCATTER_").lower())


def _ignoring_settings(function: Layer, p: Any, *inputs: Array) -> Any:
    return function(*inputs)


def _with_alpha(function: Layer, p: Any, *inputs: Array) -> Any:
    return function(inputs[0], p.alpha) if len(inputs) == 1 else reduce(function, inputs)


def _reduction(function: Layer, p: Any, x: Array) -> Any:
    return function(x, axis=None if p.reduceAll else tuple(p.axes), keepdims=p.keepDims)


PLAIN_LAYERS: dict[str, Callable[..., Any]] = {
    **{name: partial(_ignoring_settings, function) for name, function in _WITHOUT_SETTINGS.items()},
    **{name: partial(_with_alpha, function) for name, function in _WITH_ALPHA.items()},
    **{
        f"reduce{name.removesuffix('_norm').title()}": partial(_reduction, function)
        for name, function in functions.REDUCTIONS.items()
    },
    "activation": _activation,
    "unary": lambda p, x: _pick(_UNARY, _enum_name(p, "type"))(p, (p.scale or 1) * x + p.shift),
    "gelu": lambda p, x: _pick(functions.GELU, _enum_name(p, "mode"))(x),
    "clip": lambda p, x: np.clip(x, p.minVal, p.maxVal),
    "softmaxND": lambda p, x: special.softmax(x, axis=p.axis),
    "mvn": _mean_variance_norm,
    "lrn": lambda p, x: functions.normalize_response(x, p.localSize, p.alpha, p.beta, p.k or 1),
    "pooling": _pooling,
    "padding": _padding,
    "constantPad": lambda p, x: np.pad(x, np.array(p.padAmounts, int).reshape(-1, 2), constant_values=p.value),
    "upsample": _upsample,
    "resizeBilinear": _resize_bilinear,
    "reorganizeData": _reorganize,
    "transpose": lambda p, x: x.transpose(tuple(p.axes)),
    "reshapeStatic": lambda p, x: x.reshape(tuple(p.targetShape)),
    "expandDims": lambda p, x: np.expand_dims(x, tuple(p.axes)),
    "squeeze": lambda p, x: x.squeeze(None if p.squeezeAll else tuple(p.axes)),
    "concatND": lambda p, *inputs: np.concatenate(inputs, p.axis),
    "splitND": lambda p, x: np.split(x, np.cumsum(p.splitSizes)[:-1] if p.splitSizes else p.numSplits, p.axis),
    "slice": _slice,
    "sliceStatic": lambda p, x: x[tuple(map(slice, p.beginIds, p.endIds, p.strides))],
    "tile": lambda p, x: np.tile(x, tuple(p.reps)),
    "reverse": lambda p, x: np.flip(x, tuple(np.flatnonzero(p.reverseDim))),
    "gather": lambda p, x, places: x.take(places.astype(int), p.axis),
    "scatter": _scatter,
    "argMax": lambda p, x: x.argmax(p.axis, keepdims=not p.removeDim),
    "argMin": lambda p, x: x.argmin(p.axis, keepdims=not p.removeDim),
    "topK": lambda p, x: functions.top_k(x, p.K, p.axis, smallest=p.useBottomK),
    "cumSum": lambda p, x: functions.cumulative_sum(x, p.axis, exclusive=p.excludeFinalSum, reverse=p.reverse),
    "randomNormalStatic": lambda p: functions.draw("normal", p.mean, p.stdDev, p.outputShape),
    "randomUniformStatic": lambda p: functions.draw("uniform", p.minVal, p.maxVal, p.outputShape),
}
