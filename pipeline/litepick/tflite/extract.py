"""Cuts a part out of a graph, as a model that can be run by itself."""

from collections.abc import Iterable, Mapping, Sequence

from litepick.tflite.graph import Graph, Node, Signature, Subgraph, copy_node, copy_tensors
from litepick.tflite.tensor import Tensor

PART = "part"  # the one signature of an extracted graph


def extract(
    graph: Graph, subgraph: Subgraph, nodes: Sequence[Node], inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]
) -> Graph:
    """Returns a model of these nodes of `subgraph`, whose signature `PART` takes `inputs` and gives `outputs`.

    The nodes must be in an order in which they can run. Any tensor can be an output, and XNNPACK still runs the part,
    so this is also the fast way to read a model's inner tensors.
    """
    written = {tensor for node in nodes for tensor in node.outputs}
    # The subgraph's own outputs stay outputs, so that no node is left whose result nothing reads.
    results = dict.fromkeys([*(tensor for tensor in subgraph.outputs if tensor in written), *outputs.values()])
    operands = (tensor for node in nodes for tensor in (*node.inputs, *node.outputs, *node.intermediates))
    copies = copy_tensors([*inputs.values(), *operands, *results])

    # Nodes name the subgraphs that they call by index, so with any such node all subgraphs keep their places.
    has_calls = any(node.calls or node.op.startswith(("STABLEHLO_", "REDUCE_WINDOW")) for node in nodes)
    index = subgraph.index if has_calls else 0
    taken, given = [copies[tensor] for tensor in inputs.values()], [copies[tensor] for tensor in results]
    part = Subgraph.of((copy_node(node, copies) for node in nodes), taken, given, index)
    subgraphs = tuple(part if other is subgraph else other for other in graph.subgraphs) if has_calls else (part,)
    named = ({name: copies[tensor] for name, tensor in side.items()} for side in (inputs, outputs))
    return Graph(subgraphs, {PART: Signature(PART, index, *named)}, dict(graph.metadata))


def inputs_of(nodes: Iterable[Node]) -> list[Tensor]:
    """Returns the tensors that these nodes need from outside: those that are neither constant nor written by them."""
    written: set[Tensor] = set()
    needed: dict[Tensor, None] = {}
    for node in nodes:
        computed = (tensor for tensor in node.inputs if tensor and not tensor.is_constant)
        needed.update(dict.fromkeys(tensor for tensor in computed if tensor not in written))
        written.update(node.outputs)
    return list(needed)


def by_index(tensors: Iterable[Tensor]) -> dict[str, Tensor]:
    """Names tensors by their index for `extract`, since their own names need not be unique."""
    return {str(tensor.index): tensor for tensor in tensors}
