"""Estimates from the graph alone how long a model takes on the CPU. The unit is one float multiply-accumulate.

This is litepick's only cost model. The coefficients lie between an x86 host's and an ARM phone's, so only large
differences mean anything.
"""

from collections.abc import Set
from typing import Literal

from litepick.tflite.compute import work, work_per_node
from litepick.tflite.graph import Graph, Node, Subgraph
from litepick.tflite.versions import data_input

Arithmetic = Literal["float", "dynamic", "int8", "int16"]

_PRODUCT_OPS = frozenset({"CONV_2D", "CONV_3D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"})
# XNNPACK never takes int16, or a depthwise convolution in dynamic range, so those entries are the plain kernels'.
_PER_PRODUCT: dict[Arithmetic, float] = {"float": 1, "dynamic": 0.35, "int8": 0.35, "int16": 8}
_PER_DEPTHWISE_PRODUCT: dict[Arithmetic, float] = {"float": 3, "dynamic": 20, "int8": 1.5, "int16": 20}
_PER_VALUE: dict[Arithmetic, float] = {"float": 6, "dynamic": 6, "int8": 3, "int16": 20}
_PER_COPIED_VALUE = 4  # whether or not it is converted to another type
# On every run, a dynamic-range node finds its input's extremes, converts that input, and writes floats.
_PER_DYNAMIC_VALUE = 8
_PER_NODE = 2000
_WEIGHT_BYTES = {"int8": 1, "uint8": 1, "int4": 0.5}  # float16 is unpacked to float32 when the model is loaded
# A node that XNNPACK leaves to the plain kernels takes this many times as long, and interrupts XNNPACK's partition.
_PLAIN_KERNEL_SLOWDOWN = 2
_PER_PLAIN_NODE = 12_000


def estimated_cost(graph: Graph, subgraph: Subgraph) -> float:
    """Returns the cost of one run, with its loops and branches, if XNNPACK takes every node of a type that it has."""
    works = work_per_node(graph, subgraph)
    total = 0.0
    for node in subgraph.counted:
        if node.calls and works[node.index]:
            bodies = [graph.subgraphs[index] for index in node.calls]
            turns = works[node.index] / max(sum(sum(work_per_node(graph, body)) for body in bodies), 1)
            total += turns * sum(estimated_cost(graph, body) for body in bodies)
        elif works[node.index]:
            total += _PER_NODE + _cost_of_work(node, works[node.index])
    return total


def own_cost(subgraph: Subgraph, on_xnnpack: Set[int]) -> float:
    """Returns the cost of a subgraph without the subgraphs that it calls, if XNNPACK takes just these nodes.

    This is for comparing two forms of one graph, which often differ only in reshapes. So unlike `estimated_cost`, it
    also counts the nodes that do no arithmetic.
    """
    written_by_xnnpack = {tensor for index in on_xnnpack for tensor in subgraph.nodes[index].outputs}
    total = 0.0
    for node in subgraph.counted:
        cost = _cost_of_work(node, work(node))
        if node.index not in on_xnnpack:
            total += _PER_PLAIN_NODE + cost * (1 if _is_priced_as_plain(node) else _PLAIN_KERNEL_SLOWDOWN)
        else:
            total += _PER_NODE + cost
        # XNNPACK reshapes its own tensors in place, but a tensor from outside has to be copied.
        if node.op == "RESHAPE" and node.input() not in written_by_xnnpack:
            total += node.input().size * _PER_COPIED_VALUE
    return total


def slowdown_from_plain_kernels(delegated_compute_share: float) -> float:
    """Returns the factor by which `estimated_cost` grows if the delegate takes only this share of the work."""
    return delegated_compute_share + (1 - delegated_compute_share) * _PLAIN_KERNEL_SLOWDOWN


def _cost_of_work(node: Node, amount: int) -> float:
    if node.op in ("QUANTIZE", "DEQUANTIZE"):
        return amount * _PER_COPIED_VALUE
    arithmetic = _arithmetic(node)
    if node.op not in _PRODUCT_OPS and node.op != "DEPTHWISE_CONV_2D":
        return amount * _PER_VALUE[arithmetic]
    per_product = _PER_PRODUCT if node.op in _PRODUCT_OPS else _PER_DEPTHWISE_PRODUCT
    data, weights = data_input(node), node.input(1)
    converting = (data.size + node.output.size) * _PER_DYNAMIC_VALUE if arithmetic == "dynamic" else 0
    reading_weights = weights.size * _WEIGHT_BYTES.get(weights.dtype, 4)
    return amount * per_product[arithmetic] + converting + reading_weights


def _is_priced_as_plain(node: Node) -> bool:
    arithmetic = _arithmetic(node)
    return arithmetic == "int16" or (arithmetic == "dynamic" and node.op == "DEPTHWISE_CONV_2D")


def _arithmetic(node: Node) -> Arithmetic:
    data = node.input(2 if node.op == "TRANSPOSE_CONV" else 0)
    if data.quantization and data.dtype in ("int8", "uint8", "int16"):
        return "int16" if data.dtype == "int16" else "int8"
    return "dynamic" if node.input(1).dtype in _WEIGHT_BYTES else "float"
