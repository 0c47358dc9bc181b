"""Works around LiteRT 2's GPU accelerator, which miscomputes a strided 1 x 1 convolution with integer weights.

`Conv1x1(x, stride) -> Conv1x1(Depthwise1x1(x, weights of 1, stride))`. The depthwise node only picks the positions, so
the answers are exactly the same. A strided slice or a pool would pick them too, but XNNPACK takes neither.
"""

import numpy as np

from litepick.tflite.graph import Graph, Node, Subgraph, new_node
from litepick.tflite.tensor import Quantization, constant


def separate_strides(graph: Graph) -> None:
    for subgraph in graph.subgraphs:
        for node in filter(_is_affected, subgraph.nodes):
            _move_stride_to_depthwise(subgraph, node)


def _is_affected(node: Node) -> bool:
    if node.op != "CONV_2D":
        return False
    data, weights = node.input(), node.input(1)
    is_strided = max(node.options["stride_h"], node.options["stride_w"]) > 1
    # No GPU takes int16 activations, so such a node can stay as it is.
    has_affected_types = data.dtype in ("float32", "int8") and weights.dtype in ("int8", "int4")
    return is_strided and has_affected_types and weights.shape[1:3] == (1, 1)


def _move_stride_to_depthwise(subgraph: Subgraph, convolution: Node) -> None:
    data, output = convolution.input(), convolution.output
    channels, is_float = data.shape[3], data.dtype == "float32"
    ones = constant(np.ones([1, 1, 1, channels], data.dtype), f"{output.name};stride_weights")
    zeros = constant(np.zeros(channels, np.float32 if is_float else np.int32), f"{output.name};stride_bias")
    if not is_float:
        ones.quantization, zeros.quantization = Quantization((1.0,), (0,)), Quantization((data.scale,), (0,))
    picked = data.like(
        name=f"{output.name};stride",
        data=None,
        shape=(*output.shape[:3], channels),
        shape_signature=(*output.shape_signature[:3], channels),
    )
    options = {name: convolution.options[name] for name in ("padding", "stride_w", "stride_h")}
    inputs = [data, ones, zeros]
    subgraph.add(new_node("DEPTHWISE_CONV_2D", inputs, [picked], convolution.index, depth_multiplier=1, **options))
    subgraph.set_inputs(convolution, [picked, *convolution.inputs[1:]])
    convolution.options |= {"stride_w": 1, "stride_h": 1}
