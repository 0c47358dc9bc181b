"""Finds integers, such as token ids, that a .mlmodel would round.

That format holds every tensor as floats, and the GPU and the Neural Engine compute it in fp16. A .mlpackage keeps its
integers as int32.
"""

from collections.abc import Iterator

from litepick.records.source import EntryPoint, HalfPrecision
from litepick.tflite.graph import Graph, Node

_MAX_EXACT_IN_FP16 = 2048


def rounded_integers(graph: Graph, entry_point: EntryPoint) -> HalfPrecision | None:
    """Returns the verdict `unsafe` if the model can meet an integer that fp16 would round, and otherwise None."""
    for what, largest in _largest_integers(graph, entry_point):
        if largest > _MAX_EXACT_IN_FP16:
            detail = (
                f"{what} can reach {largest:,.0f}, and a .mlmodel rounds integers above {_MAX_EXACT_IN_FP16:,} on the "
                "GPU and the Neural Engine. Run it on the CPU only, or add `mlpackage` to `coreml`"
            )
            return HalfPrecision(safe=False, detail=detail)
    return None


def _largest_integers(graph: Graph, entry_point: EntryPoint) -> Iterator[tuple[str, float]]:
    # An index is judged by the size of its axis, because the samples need not hold the whole vocabulary.
    for subgraph in graph.reachable(graph.subgraph(entry_point.signature)):
        for node in subgraph.nodes:
            yield f"an index of {node.op}", _indexed_size(node) - 1
    for spec in entry_point.inputs:
        if "int" in spec.dtype and not spec.quantization and spec.range:
            yield f"the input {spec.name!r}", max(map(abs, spec.range))


def _indexed_size(node: Node) -> int:
    """Returns the length of the longest axis into which the node takes or gives indices at run time, or 0 for none."""
    match node.op:
        case "EMBEDDING_LOOKUP" if not node.input(0).is_constant:
            return node.input(1).shape[0]
        case "GATHER" if not node.input(1).is_constant:
            return node.input(0).shape[int(node.options["axis"])]
        case "GATHER_ND" if not node.input(1).is_constant:
            return max(node.input(0).shape[: node.input(1).shape[-1]], default=0)
        case "ONE_HOT":
            return node.output.shape[int(node.options["axis"])]
        case "ARG_MAX" | "ARG_MIN":
            return node.input(0).size // max(node.output.size, 1)
        case "TOPK_V2":
            return node.input(0).shape[-1]
    return 0
