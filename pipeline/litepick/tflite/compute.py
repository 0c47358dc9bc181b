"""Estimates the work that each node does.

Work is counted in multiply-accumulates. An op that has none counts one unit for each value that it touches.
"""

from collections.abc import Iterable, Mapping, Set
from functools import cache

from litepick.tflite.graph import Graph, Node, Subgraph

# These ops only read or change a tensor's shape, or run once when the model is loaded.
_FREE_OPS = frozenset({"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "SHAPE", "RANK", "DENSIFY", "VAR_HANDLE", "CALL_ONCE"})
# These ops read only the values that they output, however large their input is.
_LOOKUP_OPS = frozenset({"GATHER", "GATHER_ND", "EMBEDDING_LOOKUP", "SLICE", "STRIDED_SLICE"})
_POOLING_OPS = frozenset({"AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"})
_RECURRENT_OPS = frozenset(
    {"LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM"}
    | {"RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN", "SVDF"}
)
# The built-in kernels can take a second for 10**9 units of work, so a check takes up to about ten seconds.
_MAX_WORK_PER_CHECK = 10**10


def work(node: Node) -> int:
    """Returns a node's work, from the shapes in the file. Only `work_per_node` includes the subgraphs that it runs."""
    if node.op in _FREE_OPS or (node.op == "DEQUANTIZE" and node.input().is_constant):
        return 0
    return max(_multiply_accumulates(node) or _values_touched(node), 1)


def work_per_node(graph: Graph, subgraph: Subgraph, without: Mapping[int, Set[int]] | None = None) -> list[int]:
    """Returns the work of each node of the subgraph, in a list indexed like its nodes.

    A loop counts its condition and body once per iteration, and a branch counts its heavier side. `without` maps the
    index of a subgraph to the nodes in it that should count as no work.
    """

    @cache
    def subgraph_work(index: int) -> int:
        return sum(node_works(graph.subgraphs[index]))

    @cache
    def iterations(condition: int) -> int:
        return _iteration_count(graph.subgraphs[condition])

    def node_works(subgraph: Subgraph) -> list[int]:
        left_out = subgraph.unpacking.union((without or {}).get(subgraph.index, ()))
        return [0 if node.index in left_out else work_with_callees(node) for node in subgraph.nodes]

    def work_with_callees(node: Node) -> int:
        if node.op in _FREE_OPS or not node.calls:
            return work(node)
        if "cond_subgraph_index" in node.options:
            return iterations(node.options["cond_subgraph_index"]) * sum(map(subgraph_work, node.calls))
        return max(map(subgraph_work, node.calls))

    return node_works(subgraph)


def affordable_runs(graph: Graph, signature: str | None) -> int:
    """Returns how many times a check can run the model on the built-in kernels without taking too long."""
    return _MAX_WORK_PER_CHECK // max(sum(work_per_node(graph, graph.subgraph(signature))), 1)


def compute_share(
    graph: Graph, subgraph: Subgraph, nodes: Iterable[int], inner: Mapping[int, Set[int]] | None = None
) -> float:
    """Returns the share of a subgraph's work, from 0 to 1, that is done by the nodes with these indices.

    `inner` adds nodes of the loop bodies and branches that the subgraph runs, by the index of their subgraph.
    """
    chosen = set(nodes)
    total = sum(work_per_node(graph, subgraph))
    if not total:
        return float(all(node.index in chosen for node in subgraph.counted))
    remaining = sum(work_per_node(graph, subgraph, without={**(inner or {}), subgraph.index: chosen}))
    return (total - remaining) / total


def share_of(works: list[int], nodes: Iterable[int]) -> float:
    """Returns the share of the work that these nodes do, given the result of `work_per_node`."""
    return sum(works[index] for index in set(nodes)) / max(sum(works), 1)


def _multiply_accumulates(node: Node) -> int:
    data, weights, output = node.input(0), node.input(1), node.output
    if node.op in _RECURRENT_OPS:
        steps = _values_per_index(data.size, data.shape[-1:])
        return steps * sum(tensor.size for tensor in node.inputs[1:] if tensor.rank == 2 and not tensor.is_variable)
    if node.op in _POOLING_OPS:
        return int(output.size * node.options["filter_width"] * node.options["filter_height"])
    match node.op:
        case "CONV_2D" | "FULLY_CONNECTED":
            return output.size * _values_per_index(weights.size, weights.shape[:1])
        case "DEPTHWISE_CONV_2D" | "CONV_3D":
            return output.size * _values_per_index(weights.size, weights.shape[-1:])
        case "TRANSPOSE_CONV" | "CONV_3D_TRANSPOSE":
            return node.input(2).size * _values_per_index(weights.size, weights.shape[-1:])
        case "Convolution2DTransposeBias":
            return data.size * _values_per_index(weights.size, weights.shape[-1:])
        case "BATCH_MATMUL" if data.rank >= 2:
            return output.size * data.shape[-2 if node.options["adj_x"] else -1]
    return 0


def _values_per_index(size: int, dimension: tuple[int, ...]) -> int:
    """Divides a tensor's size by one of its dimensions, which comes as a slice of the shape and so may be empty."""
    return size // max((*dimension, 1))


def _values_touched(node: Node) -> int:
    written = sum(tensor.size for tensor in node.outputs)
    return written if node.op in _LOOKUP_OPS else max([written, *(tensor.size for tensor in node.inputs)])


def _iteration_count(condition: Subgraph) -> int:
    """Returns how many times a loop runs, given the subgraph of its condition.

    A converted recurrent layer loops while a counter is less than a constant. Any other loop counts as running once.
    """
    bounds = [bound for node in condition.nodes if node.op == "LESS" for bound in node.input(1).ints()]
    return max(min(bounds, default=1), 1)
