"""Moves state that a signature takes and gives back into variables, which stay inside the runtime between calls."""

from collections.abc import Mapping

from litepick.tflite.graph import Graph, Node, Subgraph, new_node
from litepick.tflite.tensor import NEW, Tensor, constant_of_numbers


def keep_in_variables(graph: Graph, key: str, outputs_by_input: Mapping[str, str]) -> None:
    """Removes each of these inputs, and the output that feeds it, from the signature. The variables start as zeros."""
    signature, subgraph = graph.signatures[key], graph.subgraph(key)
    initial_index = len(graph.subgraphs)
    initial: list[Node] = []
    reads, writes = [new_node("CALL_ONCE", [], [], init_subgraph_index=initial_index)], []
    for name, output in outputs_by_input.items():
        state = signature.inputs[name]
        handle = _handle(name)
        reads += [handle, new_node("READ_VARIABLE", handle.outputs, [state])]
        writes.append(new_node("ASSIGN_VARIABLE", [handle.output, signature.outputs[output]], []))

        # FILL keeps the zeros out of the file.
        handle, zeros = _handle(name), state.like(name=f"{name}/zeros", stored=None)
        fill = new_node("FILL", [constant_of_numbers(state.shape), constant_of_numbers([0], (), state.dtype)], [zeros])
        initial += [handle, fill, new_node("ASSIGN_VARIABLE", [handle.output, zeros], [])]

    inputs = {name: tensor for name, tensor in signature.inputs.items() if name not in outputs_by_input}
    outputs = {name: tensor for name, tensor in signature.outputs.items() if name not in outputs_by_input.values()}
    subgraph.inputs, subgraph.outputs = tuple(inputs.values()), tuple(outputs.values())
    subgraph.set_nodes([*reads, *subgraph.nodes, *writes])
    graph.signatures[key] = signature._replace(inputs=inputs, outputs=outputs)
    graph.subgraphs += (Subgraph.of(initial, (), (), initial_index),)


def _handle(name: str) -> Node:
    return new_node("VAR_HANDLE", [], [Tensor(NEW, f"{name}/variable", "resource", ())], shared_name=name)
