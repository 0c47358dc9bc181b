"""Counts the kinds of work in a graph that take time on a phone. `cost.py` and `phones.py` put prices on them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from litepick.tflite.compute import work, work_per_node
from litepick.tflite.graph import Graph, Node, Subgraph
from litepick.tflite.versions import data_input

Arithmetic = Literal["float", "dynamic", "int8", "int16"]

PRODUCT_OPS = frozenset(
    {"CONV_2D", "CONV_3D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL", "Convolution2DTransposeBias"}
)
_INTEGER_WEIGHTS = frozenset({"int8", "uint8", "int4"})


class Workload(NamedTuple):
    """An amount of each kind of work or, as a list of prices, what one unit of each kind costs."""

    nodes: float = 0
    products: float = 0  # multiply-accumulates in matrix products and 1 x 1 convolutions
    window_products: float = 0  # those in convolutions with a larger kernel
    depthwise_products: float = 0
    weights: float = 0  # values of weights that are read
    values: float = 0  # values that a layer writes, or that any other op touches
    patch_values: float = 0  # values that a convolution gathers from the windows of its input
    grouped_products: float = 0  # those in grouped convolutions

    @property
    def all_products(self) -> float:
        return self.products + self.window_products + self.depthwise_products + self.grouped_products

    def priced(self, prices: "Workload") -> float:
        return sum(amount * price for amount, price in zip(self, prices, strict=True))


def workload_of(node: Node, subgraph: Subgraph) -> Workload:
    """Returns the work of one run of the node, without the subgraphs that it calls."""
    amount, weights, output = work(node), node.input(1), node.output
    if node.op == "DEPTHWISE_CONV_2D":
        return Workload(nodes=1, depthwise_products=amount, weights=weights.size, values=output.size)
    if node.op in PRODUCT_OPS:
        layer = Workload(nodes=1, products=amount, weights=weights.size, values=output.size)
        if node.op != "CONV_2D" or weights.rank != 4 or weights.shape[1:3] == (1, 1):
            return layer
        patch_values = math.prod(output.shape[:-1]) * math.prod(weights.shape[1:3]) * math.prod(node.input().shape[-1:])
        if _is_grouped(node, subgraph):
            # The groups count as no nodes, since a layer may have been converted to one node or to dozens.
            return layer._replace(nodes=0, products=0, grouped_products=amount)
        return layer._replace(products=0, window_products=amount, patch_values=patch_values)
    return Workload(nodes=1, values=amount)


def arithmetic_of(node: Node) -> Arithmetic:
    """`dynamic` means integer weights with float inputs and outputs."""
    data = node.output if node.op == "QUANTIZE" else data_input(node)
    if data.quantization and data.dtype in ("int8", "uint8", "int16"):
        return "int16" if data.dtype == "int16" else "int8"
    has_weights = node.op in PRODUCT_OPS or node.op == "DEPTHWISE_CONV_2D"
    return "dynamic" if has_weights and node.input(1).dtype in _INTEGER_WEIGHTS else "float"


def working_nodes(graph: Graph, subgraph: Subgraph) -> Iterator[tuple[Node, Workload]]:
    """Yields each node that does any work in one run, inside loops and branches too, with the work of all its runs."""
    works = work_per_node(graph, subgraph)
    for node in subgraph.counted:
        if node.calls and works[node.index]:
            bodies = [graph.subgraphs[index] for index in node.calls]
            turns = works[node.index] / max(sum(sum(work_per_node(graph, body)) for body in bodies), 1)
            for body in bodies:
                for inner, workload in working_nodes(graph, body):
                    yield inner, Workload(*(turns * amount for amount in workload))
        elif works[node.index]:
            yield node, workload_of(node, subgraph)


def total_workload(graph: Graph, subgraph: Subgraph) -> dict[Arithmetic, Workload]:
    """Returns the work of one run in each kind of arithmetic that the subgraph uses."""
    parts: dict[Arithmetic, list[Workload]] = defaultdict(list)
    for node, workload in working_nodes(graph, subgraph):
        parts[arithmetic_of(node)].append(workload)
    return {arithmetic: Workload(*map(sum, zip(*amounts, strict=True))) for arithmetic, amounts in parts.items()}


def _is_grouped(convolution: Node, subgraph: Subgraph) -> bool:
    """Whether the convolution has groups, or is one group of a layer that was converted to a convolution for each."""
    data, producer = convolution.input(), subgraph.producers.get(convolution.input())
    if producer and producer.op in ("SPLIT", "SPLIT_V"):
        return all(reader.op == "CONV_2D" for part in set(producer.outputs) for reader in subgraph.consumers[part])
    return data.shape[-1:] > convolution.input(1).shape[-1:]
