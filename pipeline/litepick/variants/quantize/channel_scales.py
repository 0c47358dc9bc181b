"""Gives dynamic-range dense layers a form that the GPU and Metal delegates take, at the same accuracy.

Dense(x, integers * scale of each channel, b) -> Dense(x, integers * one scale, b / factors) * factors

Those delegates refuse the op version that a scale per channel needs. The integers do not change, and XNNPACK still
multiplies them in int8.
"""

from litepick.tflite.graph import Graph, Node, Subgraph, new_node
from litepick.tflite.tensor import ABSENT, Quantization, constant

# A channel whose weights are all zero has an arbitrary, tiny scale. Taking that as the layer's one scale would leave
# the other channels too small for fp16, in which a GPU may hold them.
_MAX_FACTOR = 256
_SUFFIX = ";before_channel_scales"
_FUSED_BY_MUL = ("NONE", "RELU", "RELU6", "RELU_N1_TO_1")


def move_channel_scales(graph: Graph) -> None:
    """Changes the layers of every signature, even one that no GPU runs.

    XNNPACK's weight cache takes layers with the same integers and bias for one, so they must have the same scales.
    """
    for subgraph in graph.subgraphs:
        if nodes := list(filter(_has_channel_scales, subgraph.nodes)):
            for node in nodes:
                _move(subgraph, node)
            subgraph.drop_unused_tensors()


def has_moved_scales(graph: Graph) -> bool:
    return any(node.output.name.endswith(_SUFFIX) for node in graph.all_nodes())


def _has_channel_scales(node: Node) -> bool:
    weights, bias = node.input(1), node.input(2)
    if node.op != "FULLY_CONNECTED" or node.input().dtype != "float32" or node.activation not in _FUSED_BY_MUL:
        return False
    has_plain_bias = not bias or (bias.dtype == "float32" and bias.is_dense_constant)
    quantization = weights.quantization
    is_per_channel = quantization is not None and quantization.per_channel and not any(quantization.zero_points)
    return weights.dtype == "int8" and weights.is_dense_constant and is_per_channel and has_plain_bias


def _move(subgraph: Subgraph, node: Node) -> None:
    import numpy as np  # late, since the stage asks `has_moved_scales` outside its worker

    source, weights, bias, output = node.input(), node.input(1), node.input(2), node.output
    assert weights.quantization is not None
    scales = np.array(weights.quantization.scales, np.float32)
    # With the smallest scale, no value between the two nodes is larger than it is in the float graph.
    scale = max(scales.min(), scales.max() / _MAX_FACTOR)
    factors, added = scales / scale, bias.values().ravel() if bias else np.zeros_like(scales)
    # Dividing by a factor under 1 could take a bias out of fp16's range. Such a layer adds its bias afterwards.
    adds_later = bool(added[factors < 1].any())

    one_scale = weights.like(quantization=Quantization((float(scale),), (0,)))
    own_bias = constant(added / factors, f"{bias.name};unscaled") if bias and not adds_later else ABSENT
    result = output.like(name=f"{output.name}{_SUFFIX}", stored=None)
    options = node.options | {"fused_activation_function": "NONE"}
    subgraph.remove(node)
    subgraph.add(new_node("FULLY_CONNECTED", [source, one_scale, own_bias], [result], node.index, **options))
    # A layer is named after its output, so the new nodes' outputs get names of their own unless the app reads them.
    if output not in subgraph.outputs:
        output.name = f"channel_scales_{node.index}"
    scale_by = constant(factors, f"{weights.name};scales")
    if adds_later:
        scaled = output.like(name=f"channel_scales_{node.index}/before_bias", stored=None)
        subgraph.add(new_node("MUL", [result, scale_by], [scaled], node.index))
        subgraph.add(new_node("ADD", [scaled, bias], [output], node.index, fused_activation_function=node.activation))
    else:
        subgraph.add(
            new_node("MUL", [result, scale_by], [output], node.index, fused_activation_function=node.activation)
        )
