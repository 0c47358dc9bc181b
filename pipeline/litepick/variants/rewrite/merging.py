"""Puts rewritten subgraphs back into their model. Whatever no rule touched stays as it was, and weights are shared."""

from collections.abc import Mapping
from dataclasses import replace

from litepick.tflite.graph import Graph, Subgraph
from litepick.tflite.tensor import ABSENT, constant
from litepick.tflite.versions import true_version
from litepick.variants.rewrite.constants import DeferredConstant
from litepick.variants.rewrite.working_graph import WorkingGraph

Rewrites = Mapping[int, WorkingGraph]  # by the index of the subgraph that each one replaces


def graph_for_prediction(graph: Graph, rewrites: Rewrites) -> Graph:
    """Returns the model as a delegate would see it after saving. This needs no NumPy, and `graph` does not change.

    The result cannot be saved, because its rearranged weights have not been computed.
    """
    subgraphs = []
    for old in graph.subgraphs:
        new = Subgraph(old.index, old.name, old.tensors, (), old.inputs, old.outputs, old.stored)
        if old.index in rewrites:
            new.set_nodes(rewrites[old.index].nodes)
        else:
            new.set_nodes(replace(node, version=true_version(node)) for node in old.nodes)
        subgraphs.append(new)
    return replace(graph, subgraphs=tuple(subgraphs))


def graph_for_saving(graph: Graph, rewrites: Rewrites) -> Graph:
    """Returns the rewritten model. It changes `graph` and `rewrites`, which must not be used afterwards."""
    merged = graph_for_prediction(graph, rewrites)
    for index, rewritten in rewrites.items():
        _name_tensors(graph.subgraphs[index], rewritten)
        subgraph = merged.subgraphs[index]
        inputs = dict.fromkeys(tensor for node in subgraph.nodes for tensor in node.inputs)
        for tensor in inputs:
            if isinstance(tensor, DeferredConstant):
                subgraph.substitute(tensor, constant(tensor.values(), tensor.name, tensor.quantization))
        subgraph.drop_unused_tensors()
    return merged


def _name_tensors(original: Subgraph, rewritten: WorkingGraph) -> None:
    """Starts the name of each tensor that a new node writes with the name of the layer that the node replaces.

    The converter joins the names of fused layers with semicolons, and the first of them counts as the layer's name.
    """
    layer_names = [node.output.name for node in original.nodes]
    old_tensors, new_tensors = {ABSENT, *original.tensors}, set()
    for node in rewritten.nodes:
        layer = layer_names[node.origin]
        for tensor in (*node.inputs, *node.outputs):
            if tensor not in old_tensors and tensor not in new_tensors:
                new_tensors.add(tensor)
                # Rearranged weights keep their name, which may be all that tells which layer they belong to.
                tensor.name = tensor.name or f"{layer};rewritten_{len(new_tensors)}"
        for tensor in node.outputs:
            old_writer = original.producers.get(tensor)
            has_new_writer = old_writer and old_writer.index != node.origin and not node.is_frozen
            if has_new_writer and not rewritten.is_output(tensor):
                tensor.name = f"{layer};{tensor.name}"
