"""Estimates from the graph alone how long XNNPACK takes. The unit is one float multiply-accumulate.

The factors lie between an x86 host's and an ARM phone's, so only large gaps mean anything.
"""

from typing import Literal

from litepick.tflite.compute import work_per_node
from litepick.tflite.graph import Graph, Node, Subgraph

Arithmetic = Literal["float", "dynamic", "int8", "int16"]

_PRODUCTS = frozenset({"CONV_2D", "CONV_3D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"})
# XNNPACK refuses int16, and a depthwise convolution in dynamic range. The plain kernels are several times slower.
_PER_PRODUCT: dict[Arithmetic, float] = {"float": 1, "dynamic": 0.35, "int8": 0.35, "int16": 8}
_PER_DEPTHWISE_PRODUCT: dict[Arithmetic, float] = {"float": 3, "dynamic": 20, "int8": 1.5, "int16": 20}
_PER_VALUE: dict[Arithmetic, float] = {"float": 6, "dynamic": 6, "int8": 3, "int16": 20}
_PER_CONVERTED_VALUE = 4
# Dynamic range finds its input's extremes, converts it, and writes floats, on every run.
_PER_DYNAMIC_VALUE = 8
_PER_NODE = 2000
_WEIGHT_BYTES = {"int8": 1, "uint8": 1, "int4": 0.5}  # float16 is unpacked at load


def estimated_cost(graph: Graph, subgraph: Subgraph) -> float:
    works = work_per_node(graph, subgraph)
    return sum(_cost(graph, node, works[node.index]) for node in subgraph.counted)


def _cost(graph: Graph, node: Node, work: int) -> float:
    if not work:
        return 0
    if node.calls:
        bodies = [graph.subgraphs[index] for index in node.calls]
        turns = work / max(sum(sum(work_per_node(graph, body)) for body in bodies), 1)
        return turns * sum(estimated_cost(graph, body) for body in bodies)
    if node.op in ("QUANTIZE", "DEQUANTIZE"):
        return _PER_NODE + work * _PER_CONVERTED_VALUE
    data, weights = node.input(2 if node.op == "TRANSPOSE_CONV" else 0), node.input(1)
    arithmetic = _arithmetic(data.dtype if data.quantization else "float32", weights.dtype)
    if node.op not in _PRODUCTS and node.op != "DEPTHWISE_CONV_2D":
        return _PER_NODE + work * _PER_VALUE[arithmetic]
    per_product = _PER_PRODUCT if node.op in _PRODUCTS else _PER_DEPTHWISE_PRODUCT
    converted = (data.size + node.output.size) * _PER_DYNAMIC_VALUE if arithmetic == "dynamic" else 0
    return _PER_NODE + work * per_product[arithmetic] + converted + weights.size * _WEIGHT_BYTES.get(weights.dtype, 4)


def _arithmetic(data: str, weights: str) -> Arithmetic:
    if data in ("int8", "uint8", "int16"):
        return "int16" if data == "int16" else "int8"
    return "dynamic" if weights in _WEIGHT_BYTES else "float"
