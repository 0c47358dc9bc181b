"""Keeps a strided 1 x 1 convolution with integer weights right on LiteRT 2's GPU accelerator, which miscomputes it.

`Conv1x1(x, stride) -> Conv1x1(Depthwise1x1(x, weights of 1, stride))`. The depthwise node only picks the positions, so
the answers are exactly the same. A strided slice or a pool would pick them too, but XNNPACK takes neither.
"""

import copy
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from litepick.tflite.tree import add_buffer, code_for, op_name

_Type = schema.TensorType


def separate_strides(tree: Any) -> None:
    for subgraph in tree.subgraphs:
        operators = []
        for operator in subgraph.operators:
            if _is_strided_pointwise(tree, subgraph, operator):
                operators.append(_take_over_stride(tree, subgraph, operator))
            operators.append(operator)
        subgraph.operators = operators


def _is_strided_pointwise(tree: Any, subgraph: Any, operator: Any) -> bool:
    if op_name(tree, operator) != "CONV_2D":
        return False
    data, weights = (subgraph.tensors[index] for index in operator.inputs[:2])
    is_strided = max(operator.builtinOptions.strideH, operator.builtinOptions.strideW) > 1
    # No GPU takes int16 activations, so such a node needs no cure.
    has_the_types = data.type in (_Type.FLOAT32, _Type.INT8) and weights.type in (_Type.INT8, _Type.INT4)
    return is_strided and has_the_types and list(weights.shape[1:3]) == [1, 1]


def _take_over_stride(tree: Any, subgraph: Any, convolution: Any) -> Any:
    """Returns the depthwise node, and makes the convolution read its result with a stride of 1."""
    data, output = subgraph.tensors[convolution.inputs[0]], subgraph.tensors[convolution.outputs[0]]
    channels, is_float = int(data.shape[3]), data.type == _Type.FLOAT32

    def add(tensor: Any) -> int:
        subgraph.tensors.append(tensor)
        return len(subgraph.tensors) - 1

    def add_constant(name: bytes, values: Any, scale: float | None) -> int:
        kind = getattr(_Type, values.dtype.name.upper())
        tensor = schema.TensorT(list(values.shape), kind, add_buffer(tree, values), output.name + name)
        if scale is not None:
            tensor.quantization = schema.QuantizationParametersT(scale=[scale], zeroPoint=[0])
        return add(tensor)

    ones = np.ones([1, 1, 1, channels], np.float32 if is_float else np.int8)
    zeros = np.zeros(channels, np.float32 if is_float else np.int32)
    weights = add_constant(b";stride_weights", ones, None if is_float else 1.0)
    bias = add_constant(b";stride_bias", zeros, None if is_float else float(data.quantization.scale[0]))

    picked = copy.copy(data)
    picked.name, picked.buffer, picked.shape = output.name + b";stride", 0, [*output.shape[:3], channels]
    picked.shapeSignature = None if output.shapeSignature is None else [*output.shapeSignature[:3], channels]

    # The options are shared with the float model's tree.
    own = convolution.builtinOptions = copy.copy(convolution.builtinOptions)
    depthwise = schema.OperatorT(
        code_for(tree, "DEPTHWISE_CONV_2D"),
        inputs=[convolution.inputs[0], weights, bias],
        outputs=[add(picked)],
        builtinOptionsType=schema.BuiltinOptions.DepthwiseConv2DOptions,
        builtinOptions=schema.DepthwiseConv2DOptionsT(own.padding, own.strideW, own.strideH, depthMultiplier=1),
    )
    convolution.inputs = [depthwise.outputs[0], *convolution.inputs[1:]]
    own.strideH = own.strideW = 1
    return depthwise
