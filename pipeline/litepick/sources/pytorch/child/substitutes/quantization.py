"""Puts the ops of a model that PT2E quantized into the one form from which the converter makes integer layers.

That form is `dequantize(quantize(float tensor))` in int8, for weights and activations alike.
"""

from typing import Any

import numpy as np
import torch
from litert_torch.quantize.pt2e_quantizer import PT2EQuantizer, get_symmetric_quantization_config
from litert_torch.quantize.quant_config import QuantConfig
from torch import Tensor
from torch.fx import GraphModule

from ..graphs import computed_from_inputs, op_name
from .table import Call, constant, replaces

quantized = torch.ops.quantized_decomposed

_WEIGHT_RANGE = (-127, 127)
_ACTIVATION_RANGE = (-128, 127)
_UINT8_OFFSET = 128


def quantization_config(module: GraphModule) -> QuantConfig | None:
    """Tells the converter whether the model has scales for its activations, only for its weights, or none."""
    if not any(op_name(node).startswith("dequantize_per_") for node in module.graph.nodes):
        return None
    computed = computed_from_inputs(module)
    is_static = any(op_name(node) == "quantize_per_tensor" and node.args[1] not in computed for node in computed)
    return QuantConfig(PT2EQuantizer().set_global(get_symmetric_quantization_config(is_dynamic=not is_static)))


@replaces(quantized.quantize_per_tensor, quantized.quantize_per_channel)
def postpone_quantizing(x: Tensor, *_: Any, call: Call) -> Any:
    """dequantize(quantize(x)) -> dequantize(x), whose substitute quantizes `x` itself"""
    return x if all(name.startswith("dequantize_per_") for name in call.readers) else NotImplemented


@replaces(quantized.dequantize_per_tensor)
def requantize_per_tensor(x: Tensor, scale: Any, zero_point: Any, *settings: Any, call: Call, **_: Any) -> Any:
    """dequantize(x) -> dequantize(quantize(the real values of x, int8)), with the same scale

    A scale that is computed from the inputs is dropped, since LiteRT's layers with int8 weights compute their own.
    """
    low, high, dtype = settings
    if torch.is_tensor(scale):
        if "scale" not in call.constants:
            return x if x.is_floating_point() else NotImplemented
        scale, zero_point = call.constants["scale"].item(), call.constants["zero_point"].item()
    if "input" in call.constants:
        x = constant((call.constants["input"].astype(np.float64) - zero_point) * scale)
    elif not x.is_floating_point():
        x = (x.float() - zero_point) * scale
    if dtype not in (torch.int8, torch.uint8):
        # A bias in int32 stays a float, and the converter quantizes it with the scales of its layer.
        return x if "input" in call.constants else _rounded(x, scale, zero_point, low, high)
    is_symmetric_weight = "input" in call.constants and zero_point == 0 and low >= _WEIGHT_RANGE[0]
    if "input" not in call.constants and high - low < _ACTIVATION_RANGE[1] - _ACTIVATION_RANGE[0]:
        x = x.clamp((low - zero_point) * scale, (high - zero_point) * scale)
    zero_point -= _UINT8_OFFSET if dtype == torch.uint8 else 0
    is_weight_range = is_symmetric_weight and dtype == torch.int8
    parameters = (scale, zero_point, *(_WEIGHT_RANGE if is_weight_range else _ACTIVATION_RANGE), torch.int8)
    return quantized.dequantize_per_tensor(quantized.quantize_per_tensor(x, *parameters), *parameters)


@replaces(quantized.dequantize_per_channel)
def requantize_per_channel(x: Tensor, scales: Tensor, zero_points: Any, *settings: Any, call: Call, **_: Any) -> Any:
    """dequantize(x) -> dequantize(quantize(the real values of x)), with the same scales"""
    axis, low, high, dtype = settings
    if "input" in call.constants:
        along_axis = [-1 if index == axis % x.dim() else 1 for index in range(x.dim())]
        offsets = call.constants.get("zero_points", np.zeros(1)).reshape(along_axis)
        x = constant(
            (call.constants["input"].astype(np.float64) - offsets) * call.constants["scales"].reshape(along_axis)
        )
        if dtype not in (torch.int8, torch.uint8):
            return x
        if dtype == torch.int8 and low >= _WEIGHT_RANGE[0]:
            low, high = _WEIGHT_RANGE
    elif not x.is_floating_point():
        return NotImplemented
    parameters = (scales, zero_points, axis, low, high, dtype)
    return quantized.dequantize_per_channel(quantized.quantize_per_channel(x, *parameters), *parameters)


def _rounded(x: Tensor, scale: float, zero_point: int, low: int, high: int) -> Tensor:
    return torch.round(x / scale).clamp(low - zero_point, high - zero_point) * scale
