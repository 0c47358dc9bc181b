"""Finds the tensors whose shape the runtime learns only during inference.

The file does not mark them, and an open batch size does not make one. Each CPU kernel decides while the graph is
prepared, so this follows the kernels' `Prepare` functions in LiteRT 1.4.
"""

from collections.abc import Set
from functools import cache

from litepick.backends.checks import by_op
from litepick.tflite.graph import Graph, Node, Subgraph
from litepick.tflite.tensor import Tensor

# The inputs whose values decide an op's output shape.
_SHAPED_BY: dict[str, tuple[int, ...]] = by_op(
    {
        "FILL SPLIT WHERE TRANSPOSE_CONV CONV_3D_TRANSPOSE RANDOM_UNIFORM RANDOM_STANDARD_NORMAL": (0,),
        "RESHAPE EXPAND_DIMS BROADCAST_TO TILE TRANSPOSE ONE_HOT ARG_MAX ARG_MIN TOPK_V2 DILATE": (1,),
        "PAD PADV2 MIRROR_PAD RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR RFFT2D SPARSE_TO_DENSE": (1,),
        "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL": (1,),
        "SCATTER_ND NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5": (2,),
        "MULTINOMIAL SEGMENT_SUM": (0, 1),
        "SLICE SPLIT_V SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND": (1, 2),
        "UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN": (1, 2),
        "RANGE": (0, 1, 2),
        "STRIDED_SLICE": (1, 2, 3),
    }
)
# These run while the graph is prepared, if their inputs are known by then. PACK, ADD and CAST do not.
_RUN_EARLY = frozenset(
    {"BROADCAST_ARGS", "CONCATENATION", "GATHER", "MUL", "RANGE", "REDUCE_PROD", "RESHAPE", "STRIDED_SLICE", "TILE"}
)
_UNSIZED_TYPES = ("string", "resource", "variant")


def known_early(subgraph: Subgraph) -> set[Tensor]:
    """Tensors that are not constants, but whose values are worked out before inference."""
    known: set[Tensor] = set()
    for node in subgraph.nodes:
        if node.op in ("SHAPE", "RANK") or (node.op in _RUN_EARLY and _all_known(node.inputs, known)):
            known.update(node.outputs)
    return known


def shape_arithmetic(subgraph: Subgraph) -> list[Node]:
    """The nodes that compute from shapes and constants alone. With every dimension fixed, a converter folds them."""
    nodes = []
    derived: set[Tensor] = set()
    for node in subgraph.nodes:
        if node.op in ("SHAPE", "RANK") or (not derived.isdisjoint(node.inputs) and _all_known(node.inputs, derived)):
            nodes.append(node)
            derived.update(filter(None, node.outputs))
    return nodes


def dynamic_nodes(graph: Graph) -> list[list[Node]]:
    """By subgraph index, the nodes at which a dynamic tensor starts."""

    @cache
    def of(index: int) -> list[Node]:
        subgraph = graph.subgraphs[index]
        known = known_early(subgraph)
        return [node for node in subgraph.nodes if _is_dynamic(node, known) or runs_dynamic_subgraph(node)]

    def runs_dynamic_subgraph(node: Node) -> bool:
        if node.op == "WHILE":
            body = graph.subgraphs[node.options["body_subgraph_index"]]
            return bool(of(body.index)) or _shapes(body.inputs) != _shapes(body.outputs)
        if node.op in ("IF", "STABLEHLO_COMPOSITE"):
            results = {_shapes(graph.subgraphs[index].outputs) for index in node.calls}
            return any(map(of, node.calls)) or len(results) > 1
        return False

    return [of(subgraph.index) for subgraph in graph.subgraphs]


def _is_dynamic(node: Node, known: Set[Tensor]) -> bool:
    if node.op != "VAR_HANDLE" and any(tensor.dtype in _UNSIZED_TYPES for tensor in node.outputs):
        return True
    match node.op:
        case "UNIQUE":
            return True
        case "READ_VARIABLE":
            return node.output.rank == 0
        case "SLICE" if node.output.rank and not _is_open(node.output):
            return False
        case "SLICE" | "TOPK_V2" if _is_open(node.input()):
            return True
        case "STRIDED_SLICE" if node.options["offset"]:
            return not _all_known((node.input(3),), known)
    return not _all_known(tuple(map(node.input, _SHAPED_BY.get(node.op, ()))), known)


def _all_known(tensors: tuple[Tensor, ...], known: Set[Tensor]) -> bool:
    return all(tensor.is_constant or tensor in known for tensor in tensors if tensor)


def _is_open(tensor: Tensor) -> bool:
    return -1 in tensor.shape_signature


def _shapes(tensors: tuple[Tensor, ...]) -> tuple[tuple[int, ...], ...]:
    return tuple(tensor.shape for tensor in tensors)
