"""Finds each output's head, which is the last op that computes it. The head is a clue to what the output means."""

from typing import Literal

from litepick.tflite.graph import Graph, Node, Subgraph
from litepick.tflite.tensor import Tensor

# `linear` is a dense layer or convolution with no activation. `hidden` is an op that usually ends a hidden layer, such
# as a ReLU, a residual addition or a normalization.
Head = Literal["linear", "sigmoid", "arg_max", "concatenation", "hidden", "unknown"]

_HEAD_BY_OP: dict[str, Head] = {
    **dict.fromkeys(["FULLY_CONNECTED", "CONV_2D", "CONV_3D", "TRANSPOSE_CONV", "BATCH_MATMUL"], "linear"),
    **dict.fromkeys(["ARG_MAX", "ARG_MIN"], "arg_max"),
    **dict.fromkeys(["CONCATENATION", "PACK"], "concatenation"),
    **dict.fromkeys(["RELU", "RELU6", "LEAKY_RELU", "PRELU", "ELU", "GELU", "HARD_SWISH", "TANH"], "hidden"),
    **dict.fromkeys(["ADD", "SUB", "MUL", "DIV", "L2_NORMALIZATION"], "hidden"),
    "LOGISTIC": "sigmoid",
}
# These ops only move, pool or convert the values of their first input, so the head is found further back.
_PASS_THROUGH_OPS = frozenset(
    {"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "SLICE", "STRIDED_SLICE", "GATHER", "CAST"}
    | {"QUANTIZE", "DEQUANTIZE", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"}
    | {"MEAN", "AVERAGE_POOL_2D", "MAX_POOL_2D", "REDUCE_MAX"}
)
_ARITHMETIC_OPS = frozenset({"ADD", "SUB", "MUL", "DIV"})


def heads_of(graph: Graph, signature: str) -> dict[str, Head]:
    subgraph = graph.subgraph(signature)
    return {name: _head(subgraph, tensor) for name, tensor in graph.signatures[signature].outputs.items()}


def _head(subgraph: Subgraph, tensor: Tensor) -> Head:
    while node := subgraph.producers.get(tensor):
        if node.activation != "NONE":
            return "hidden"
        if not (source := _passed_through_input(subgraph, node)):
            return _HEAD_BY_OP.get(node.op, "unknown")
        tensor = source
    return "unknown"


def _passed_through_input(subgraph: Subgraph, node: Node) -> Tensor | None:
    """Returns the input whose meaning the node's output keeps, or None if the node computes something new.

    Adding a bias or scaling by a constant also keeps the meaning.
    """
    if node.op in _PASS_THROUGH_OPS:
        return node.input()
    unpacked = {subgraph.nodes[index].output for index in subgraph.unpacking}
    computed = [tensor for tensor in node.inputs if not tensor.is_constant and tensor not in unpacked]
    return computed[0] if node.op in _ARITHMETIC_OPS and len(computed) == 1 else None
