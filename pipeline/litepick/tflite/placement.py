"""Turns the nodes that a delegate took into coverage, and reads XNNPACK's from the real runtime."""

from collections.abc import Iterable, Mapping, Set
from typing import Any, NamedTuple

from litepick.records.coverage import Coverage, LeftOnCpu
from litepick.records.names import Evidence
from litepick.tflite.compute import compute_share
from litepick.tflite.flatbuffer import Buffer
from litepick.tflite.graph import Graph, Node, Subgraph
from litepick.tflite.partition import partitions as find_partitions
from litepick.tflite.tensor import Tensor


class _Boundary(NamedTuple):
    """The tensors, by index, that enter and leave one partition."""

    inputs: frozenset[int]
    outputs: frozenset[int]


def coverage_of(
    graph: Graph,
    signature: str | None,
    delegated_nodes: Iterable[int],
    evidence: Evidence,
    *,
    partitions: int | None = None,
    reasons: Mapping[int, str] | None = None,
    inner: Mapping[int, Set[int]] | None = None,
) -> Coverage:
    """`delegated_nodes` and the keys of `reasons` are operator indices in the signature's subgraph.

    `partitions` is worked out from the graph if it is not given. `inner` holds the nodes taken in loop bodies
    and branches, by subgraph index; they count towards the share of compute alone.
    """
    subgraph = graph.subgraph(signature)
    taken = set(delegated_nodes).intersection(range(len(subgraph.nodes)))
    left = [node for node in subgraph.counted if node.index not in taken]
    if partitions is None:
        partitions = len(find_partitions(subgraph, taken, reads_packed_weights=taken.isdisjoint(subgraph.unpacking)))
    return Coverage(
        evidence=evidence,
        delegated=len(subgraph.counted) - len(left),
        total=len(subgraph.counted),
        partitions=partitions,
        compute_share=compute_share(graph, subgraph, taken, inner),
        left_on_cpu=tuple(
            LeftOnCpu(node.index, node.op, (reasons or {}).get(node.index, "the delegate did not take it"), node.layer)
            for node in left
        ),
    )


def xnnpack_coverage(interpreter: Any, graph: Graph, signature: str | None = None) -> Coverage:
    """From a LiteRT `Interpreter` of `graph` with its tensors allocated. Native code: call it in a `Worker`.

    The runtime does not show what it took inside loop bodies and branches, so they count as left on the CPU.
    So does a write to a variable that the same partition never reads.
    """
    subgraph = graph.subgraph(signature)
    if subgraph.index != 0:
        # Python sees only the first subgraph's nodes.
        interpreter = type(interpreter)(model_content=_with_first(graph, subgraph))
        interpreter.allocate_tensors()
    boundaries = _boundaries(interpreter._interpreter, len(subgraph.nodes))
    taken = {index for boundary in boundaries for index in _nodes_within(boundary, subgraph)}
    return coverage_of(graph, signature, taken, "measured", partitions=len(boundaries))


def _with_first(graph: Graph, subgraph: Subgraph) -> bytes:
    """A copy of the file in which `subgraph` has changed places with the first one."""
    copy = bytearray(graph.data)
    Buffer(memoryview(copy)).root().swap_tables(2, 0, subgraph.index)
    return bytes(copy)


def _boundaries(native: Any, original_nodes: int) -> list[_Boundary]:
    """The runtime keeps the original nodes, and adds one per partition without saying which it replaced."""
    return [
        _Boundary(frozenset(map(int, native.NodeInputs(index))), frozenset(map(int, native.NodeOutputs(index))))
        for index in range(original_nodes, native.NumNodes())
        if native.NodeName(index) == "DELEGATE"
    ]


def _nodes_within(boundary: _Boundary, subgraph: Subgraph) -> set[int]:
    """Spreads from the boundary in both directions, since a write to a variable leads to no output."""
    producers, consumers = subgraph.producers, subgraph.consumers

    def tensors(indices: Iterable[int]) -> list[Tensor]:
        return [subgraph.tensors[index] for index in indices if 0 <= index < len(subgraph.tensors)]

    pending: list[Node] = [producers[tensor] for tensor in tensors(boundary.outputs) if tensor in producers]
    pending += [consumers[tensor][0] for tensor in tensors(boundary.inputs) if len(consumers[tensor]) == 1]
    inside: set[int] = set()
    while pending:
        node = pending.pop()
        if node.index in inside:
            continue
        inside.add(node.index)
        pending += [producers[read] for read in node.inputs if read in producers and read.index not in boundary.inputs]
        pending += [user for made in node.outputs if made.index not in boundary.outputs for user in consumers[made]]
    return inside
