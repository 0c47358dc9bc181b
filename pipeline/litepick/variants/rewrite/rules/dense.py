"""Puts together the dense layers that converters from ONNX leave in parts: a matrix product, an ADD and a rectifier.

The XNNPACK of TensorFlow Lite 2.17 runs a dense layer about four times as fast as the same matrix product. A whole
layer is also quantized in one step, where its parts would each round their result.
"""

from collections.abc import Iterable, Sequence

from litepick.tflite.tensor import Tensor
from litepick.variants.rewrite.builder import Builder
from litepick.variants.rewrite.matching import require
from litepick.variants.rewrite.rules.layers import product_as_dense
from litepick.variants.rewrite.rules.registry import simplifies
from litepick.variants.rewrite.working_graph import WorkingNode


def saves_unpriced_time(applied_rules: Iterable[str]) -> bool:
    """Whether these rules make the CPU faster in a way that neither the cost model nor a delegate's coverage shows."""
    return weights_as_dense.__name__ in applied_rules


@simplifies("BATCH_MATMUL")
def weights_as_dense(builder: Builder, node: WorkingNode) -> Tensor | Sequence[Tensor]:
    """x @ c -> dense(x, c.T), for a constant matrix c, if that takes no transpose of x"""
    x, matrix = node.inputs
    require(builder.stored(matrix), "its second operand is not a constant")
    require(not node.options["adj_x"] or 1 in x.shape[-2:], "its first operand would have to be transposed")
    return product_as_dense(builder, node)


@simplifies("ADD")
def add_as_bias(builder: Builder, node: WorkingNode) -> Tensor:
    """dense(x) + c -> dense(x, bias=c), for a constant with one value for each unit"""
    x, bias = sorted(node.inputs, key=lambda operand: operand.is_constant)
    dense = builder.sole_producer(x, "FULLY_CONNECTED")
    require(not dense.input(2) and dense.activation == "NONE", "the dense layer has a bias or an activation already")
    parameters = (dense.input(1), bias)
    require(all(tensor.is_constant for tensor in parameters), "the weights or the added values are not constants")
    require(all(tensor.dtype == "float32" for tensor in (x, *parameters)), "the layer is not in float32")
    units = dense.input(1).shape[:1]
    is_bias = bias.shape[-1:] == (bias.size,) == x.shape[-1:] == units and node.output.size == x.size
    require(is_bias, "the constant does not have one value for each unit")
    inputs = [*dense.inputs[:2], builder.reshape(bias, units)]
    return builder.like(dense, inputs, dense.output.shape, fused_activation_function=node.activation)


@simplifies("RELU RELU6")
def fuse_rectifier(builder: Builder, node: WorkingNode) -> Tensor:
    """relu(layer(x)) -> layer(x, activation=relu), for a dense layer or a convolution"""
    layer = builder.sole_producer(node.input(), "FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D")
    require(layer.activation == "NONE", "the layer has an activation already")
    require(layer.output.dtype == "float32", "the layer is not in float32")
    return builder.like(layer, layer.inputs, layer.output.shape, fused_activation_function=node.op)
