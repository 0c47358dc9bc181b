"""Computes coverage from the nodes that a delegate took, and asks the real runtime which nodes XNNPACK took."""

from collections.abc import Iterable, Mapping, Set
from typing import Any, NamedTuple

from litepick.records.coverage import Coverage, LeftOnCpu
from litepick.records.names import Evidence
from litepick.tflite import partition
from litepick.tflite.compute import compute_share
from litepick.tflite.flatbuffer import Buffer
from litepick.tflite.graph import Graph, Node, Subgraph
from litepick.tflite.tensor import Tensor

_SUBGRAPHS_FIELD = 2  # the position of `subgraphs` in the schema's Model table


class _Boundary(NamedTuple):
    """The indices of the tensors that enter and leave one partition."""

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
    """Returns the coverage that results when a delegate takes `delegated_nodes`.

    `delegated_nodes` and the keys of `reasons` are indices of nodes in the signature's subgraph. The number of
    `partitions` is worked out from the graph if it is not given. `inner` holds the nodes taken in loop bodies and
    branches, by subgraph index. They count towards the share of compute, but not towards the number of nodes.
    """
    subgraph = graph.subgraph(signature)
    taken = set(delegated_nodes).intersection(range(len(subgraph.nodes)))
    left = [node for node in subgraph.counted if node.index not in taken]
    if partitions is None:
        # A delegate that takes none of the nodes that unpack weights reads the packed weights itself.
        reads_packed_weights = taken.isdisjoint(subgraph.unpacking)
        partitions = len(partition.partitions(subgraph, taken, reads_packed_weights=reads_packed_weights))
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
    """Returns what XNNPACK took in `interpreter`, a LiteRT `Interpreter` of `graph` with its tensors allocated.

    The runtime does not show which nodes it took inside loop bodies and branches, so those count as left on the CPU. So
    does a write to a variable that the same partition never reads.

    This runs native code, which can crash, so call it in a `Worker`.
    """
    subgraph = graph.subgraph(signature)
    if subgraph.index != 0:
        # The Python API lists only the first subgraph's nodes.
        interpreter = type(interpreter)(model_content=_file_with_first_subgraph(graph, subgraph))
        interpreter.allocate_tensors()
    boundaries = _boundaries(interpreter._interpreter, len(subgraph.nodes))
    taken = {index for boundary in boundaries for index in _nodes_within(boundary, subgraph)}
    return coverage_of(graph, signature, taken, "measured", partitions=len(boundaries))


def _file_with_first_subgraph(graph: Graph, subgraph: Subgraph) -> bytes:
    """Returns a copy of the file in which `subgraph` has changed places with the first subgraph."""
    copy = bytearray(graph.data)
    Buffer(memoryview(copy)).root().swap_tables(_SUBGRAPHS_FIELD, 0, subgraph.index)
    return bytes(copy)


def _boundaries(native_interpreter: Any, original_node_count: int) -> list[_Boundary]:
    """Returns the boundary of each of the delegate's partitions.

    The runtime keeps the original nodes and appends one node per partition, without saying which nodes that replaces.
    """
    return [
        _Boundary(
            frozenset(map(int, native_interpreter.NodeInputs(index))),
            frozenset(map(int, native_interpreter.NodeOutputs(index))),
        )
        for index in range(original_node_count, native_interpreter.NumNodes())
        if native_interpreter.NodeName(index) == "DELEGATE"
    ]


def _nodes_within(boundary: _Boundary, subgraph: Subgraph) -> set[int]:
    """Returns the indices of the nodes inside a partition.

    The search goes back from the outputs and also forward from the inputs, because a node that writes a variable leads
    to no output.
    """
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
        pending += [
            producers[tensor] for tensor in node.inputs if tensor in producers and tensor.index not in boundary.inputs
        ]
        pending += [
            consumer
            for tensor in node.outputs
            if tensor.index not in boundary.outputs
            for consumer in consumers[tensor]
        ]
    return inside
