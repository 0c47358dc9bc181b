"""Makes a copy of a model that rounds as half-precision arithmetic does, and runs on any CPU.

XNNPACK can emulate fp16, but only on some processors and only in the nodes that it takes. This copy computes each node
in float32 and rounds the result.
"""

import numpy as np

from litepick.tflite.graph import Graph, Node, Subgraph, new_node
from litepick.tflite.tensor import Tensor

# These give the values that they were given, or unpack weights, which a delegate must see as constants.
_EXACT = frozenset({"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "DENSIFY"})
_FLOAT16_CAST_VERSION = 7


def rounding_to_half(source: Graph) -> Graph:
    """Constants are rounded once. Inputs and the results of nodes are cast to float16 and back."""
    graph = source.copy()
    for tensor in graph.all_tensors():
        if tensor.dtype == "float32" and tensor.is_dense_constant:
            with np.errstate(over="ignore"):
                tensor.set_values(tensor.values().astype(np.float16).astype(np.float32))
    for subgraph in graph.subgraphs:
        rounded = _round_results(subgraph)
        graph.replace_interface(subgraph, {old: new for old, new in rounded.items() if old not in subgraph.inputs})
    return graph


def _round_results(subgraph: Subgraph) -> dict[Tensor, Tensor]:
    """Returns the rounded tensor that now stands for each input and result."""
    nodes: list[Node] = []
    rounded: dict[Tensor, Tensor] = {}

    def round_off(tensor: Tensor) -> None:
        if tensor.dtype == "float32" and not tensor.is_variable:
            half, rounded[tensor] = tensor.like(dtype="float16"), tensor.like()
            for cast in (new_node("CAST", [tensor], [half]), new_node("CAST", [half], [rounded[tensor]])):
                cast.version = _FLOAT16_CAST_VERSION
                nodes.append(cast)

    for tensor in subgraph.inputs:
        round_off(tensor)
    for node in subgraph.nodes:
        reads_only_constants = all(tensor.is_constant for tensor in node.inputs if tensor)
        node.inputs = tuple(rounded.get(tensor, tensor) for tensor in node.inputs)
        nodes.append(node)
        for tensor in () if reads_only_constants or node.op in _EXACT else node.outputs:
            round_off(tensor)
    subgraph.set_nodes(nodes)
    return rounded
