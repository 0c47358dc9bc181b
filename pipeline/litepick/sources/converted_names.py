"""Gives a converted file the source's names and order, for apps that bind by signature, position or tensor name."""

from collections.abc import Mapping

from litepick.tflite.graph import Graph, Signature


def rename_interface(
    graph: Graph, converted: Signature, key: str, inputs: Mapping[str, str], outputs: Mapping[str, str]
) -> Signature:
    """Returns the signature that replaces `converted`. The mappings give the converter's name for each source name."""
    input_tensors = {name: converted.inputs[converted_name] for name, converted_name in inputs.items()}
    output_tensors = {name: converted.outputs[converted_name] for name, converted_name in outputs.items()}
    subgraph = graph.subgraphs[converted.subgraph]
    subgraph.inputs, subgraph.outputs = tuple(input_tensors.values()), tuple(output_tensors.values())
    for name, tensor in [*output_tensors.items(), *input_tensors.items()]:
        tensor.name = name
    return Signature(key, converted.subgraph, input_tensors, output_tensors)
