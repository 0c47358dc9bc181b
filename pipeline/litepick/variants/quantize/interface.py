"""Gives a model integer inputs and outputs, for apps that hold quantized data anyway."""

from litepick.tflite.graph import Graph, Subgraph


def strip_conversions(graph: Graph, subgraph: Subgraph) -> None:
    """Removes the QUANTIZE after each input and the DEQUANTIZE before each output.

    A conversion stays if another node reads its float tensor.
    """
    replacements = {}
    for node in subgraph.nodes:
        if node.op == "QUANTIZE" and node.input() in subgraph.inputs and node.input() not in subgraph.outputs:
            outer, inner = node.input(), node.output
        elif node.op == "DEQUANTIZE" and node.output in subgraph.outputs:
            outer, inner = node.output, node.input()
        else:
            continue
        if outer.dtype == "float32" and all(reader is node for reader in subgraph.consumers[outer]):
            subgraph.remove(node)
            inner.name = outer.name
            replacements[outer] = inner
    graph.replace_interface(subgraph, replacements)
    subgraph.drop_unused_tensors()
