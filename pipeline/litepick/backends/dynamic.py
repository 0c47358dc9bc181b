"""Finds the dynamic tensors, whose shape the runtime learns only during inference.

The file does not mark them, and an unspecified batch size is not enough to make a tensor dynamic. Each CPU kernel
decides whether its outputs are dynamic while the graph is prepared, so this module follows the kernels' `Prepare`
functions in LiteRT 1.4.
"""

from collections.abc import Set
from functools import cache

from litepick.backends.checks import by_op
from litepick.tflite.graph import Graph, Node, Subgraph
from litepick.tflite.tensor import Tensor

# The positions of the inputs whose values decide each op's output shape.
_SHAPE_INPUTS: dict[str, tuple[int, ...]] = by_op(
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
# These ops already run while the graph is prepared, if their inputs are known by then. PACK, ADD and CAST do not.
_RUN_WHILE_PREPARING = frozenset(
    {"BROADCAST_ARGS", "CONCATENATION", "GATHER", "MUL", "RANGE", "REDUCE_PROD", "RESHAPE", "STRIDED_SLICE", "TILE"}
)
_UNSIZED_TYPES = ("string", "resource", "variant")


def known_before_inference(subgraph: Subgraph) -> set[Tensor]:
    """Returns the tensors that are not constants, but whose values the runtime computes before inference."""
    known: set[Tensor] = set()
    for node in subgraph.nodes:
        if node.op in ("SHAPE", "RANK") or (node.op in _RUN_WHILE_PREPARING and _all_known(node.inputs, known)):
            known.update(node.outputs)
    return known


def shape_arithmetic(subgraph: Subgraph) -> list[Node]:
    """Returns the nodes that compute only from shapes and constants.

    A converter folds these nodes into constants when every input dimension is fixed.
    """
    nodes = []
    derived: set[Tensor] = set()
    for node in subgraph.nodes:
        if node.op in ("SHAPE", "RANK") or (not derived.isdisjoint(node.inputs) and _all_known(node.inputs, derived)):
            nodes.append(node)
            derived.update(filter(None, node.outputs))
    return nodes


def dynamic_nodes(graph: Graph) -> list[list[Node]]:
    """Returns the nodes that create a dynamic tensor, in one list for each subgraph."""

    @cache
    def dynamic_nodes_in(index: int) -> list[Node]:
        subgraph = graph.subgraphs[index]
        known = known_before_inference(subgraph)
        return [node for node in subgraph.nodes if _is_dynamic(node, known) or runs_dynamic_subgraph(node)]

    def runs_dynamic_subgraph(node: Node) -> bool:
        if node.op == "WHILE":
            body = graph.subgraphs[node.options["body_subgraph_index"]]
            return bool(dynamic_nodes_in(body.index)) or _shapes(body.inputs) != _shapes(body.outputs)
        if node.op in ("IF", "STABLEHLO_COMPOSITE"):
            output_shapes = {_shapes(graph.subgraphs[index].outputs) for index in node.calls}
            return any(map(dynamic_nodes_in, node.calls)) or len(output_shapes) > 1
        return False

    return [dynamic_nodes_in(subgraph.index) for subgraph in graph.subgraphs]


def _is_dynamic(node: Node, known: Set[Tensor]) -> bool:
    if node.op != "VAR_HANDLE" and any(tensor.dtype in _UNSIZED_TYPES for tensor in node.outputs):
        return True
    match node.op:
        case "UNIQUE":
            return True
        case "READ_VARIABLE":
            return node.output.rank == 0
        case "SLICE" if node.output.rank and not _has_open_dimension(node.output):
            return False
        case "SLICE" | "TOPK_V2" if _has_open_dimension(node.input()):
            return True
        case "STRIDED_SLICE" if node.options["offset"]:
            return not _all_known((node.input(3),), known)
    return not _all_known(tuple(map(node.input, _SHAPE_INPUTS.get(node.op, ()))), known)


def _all_known(tensors: tuple[Tensor, ...], known: Set[Tensor]) -> bool:
    return all(tensor.is_constant or tensor in known for tensor in tensors if tensor)


def _has_open_dimension(tensor: Tensor) -> bool:
    return -1 in tensor.shape_signature


def _shapes(tensors: tuple[Tensor, ...]) -> tuple[tuple[int, ...], ...]:
    return tuple(tensor.shape for tensor in tensors)
