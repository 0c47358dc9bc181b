"""Lists the parts of an ONNX model, including those inside its loops and branches."""

from collections.abc import Iterator

from onnx import GraphProto, NodeProto, TensorProto


def graphs_in(graph: GraphProto) -> Iterator[GraphProto]:
    """Yields the graph itself, and then every graph that is nested in it."""
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        for inner in [attribute.g] if attribute.HasField("g") else attribute.graphs:
            yield from graphs_in(inner)


def nodes_in(graph: GraphProto) -> Iterator[NodeProto]:
    return (node for inner in graphs_in(graph) for node in inner.node)


def constants_in(graph: GraphProto) -> Iterator[TensorProto]:
    for inner in graphs_in(graph):
        yield from inner.initializer
        yield from (part for sparse in inner.sparse_initializer for part in (sparse.values, sparse.indices))
    for attribute in (attribute for node in nodes_in(graph) for attribute in node.attribute):
        yield from [attribute.t] if attribute.HasField("t") else attribute.tensors


def layer_name(node: NodeProto) -> str:
    """Returns the node's name. Names are optional, so a node without one goes by its first output."""
    return str(node.name or next(iter(node.output), node.op_type))
