"""Puts several models into one file, as its signatures. Saving then stores the weights that they share once."""

from collections.abc import Mapping

from litepick.tflite.graph import Graph


def join(graphs: Mapping[str, Graph]) -> Graph:
    """Returns a model with each graph's only signature under the given key. It takes the graphs apart to do that."""
    first = next(iter(graphs.values()))
    joined = Graph((), {}, dict(first.metadata), first.stored)
    for key, graph in graphs.items():
        offset = len(joined.subgraphs)
        for subgraph in graph.subgraphs:
            subgraph.index += offset
            for node in subgraph.nodes:
                node.options |= {name: index + offset for name, index in node.called_by_option.items()}
        (signature,) = graph.signatures.values()
        joined.signatures[key] = signature._replace(key=key, subgraph=signature.subgraph + offset)
        joined.subgraphs += graph.subgraphs
    return joined
