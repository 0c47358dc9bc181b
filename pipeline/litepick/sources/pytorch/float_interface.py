"""Gives the file of a quantized model the float inputs and outputs that the model has in PyTorch."""

from litepick.tflite.graph import Graph, new_node


def use_float_interface(graph: Graph) -> None:
    """Puts back the QUANTIZE and DEQUANTIZE nodes that the converter removes from the two ends of a model."""
    subgraph = graph.subgraph()
    ends = (*subgraph.inputs, *subgraph.outputs)
    floats = {tensor: tensor.like(dtype="float32", quantization=None) for tensor in ends if tensor.scale}
    first = [new_node("QUANTIZE", [floats[tensor]], [tensor]) for tensor in floats if tensor in subgraph.inputs]
    last = [new_node("DEQUANTIZE", [tensor], [floats[tensor]]) for tensor in floats if tensor not in subgraph.inputs]
    subgraph.set_nodes([*first, *subgraph.nodes, *last])
    graph.replace_interface(subgraph, floats)
