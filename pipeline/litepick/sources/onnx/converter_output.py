"""Gives the file that onnx2tf wrote the inputs and outputs of the ONNX model."""

from collections.abc import Mapping

from litepick.records.source import TensorSpec
from litepick.sources.converted_names import rename_interface
from litepick.sources.onnx.converter_input import converter_name
from litepick.tflite.graph import Graph, Signature, Subgraph, new_node
from litepick.tflite.tensor import NEW, Shape, Tensor, constant_of_numbers


def restore_interface(graph: Graph, key: str, inputs: list[TensorSpec], outputs: Mapping[str, Shape | None]) -> None:
    """Makes `key` the graph's one signature. `outputs` has each output's shape in ONNX, or None if that is unknown."""
    subgraph = graph.subgraph()
    by_name = {tensor.name: tensor for tensor in (*subgraph.inputs, *subgraph.outputs)}
    input_tensors = {
        spec.name: _input(subgraph, by_name.get(converter_name("input", position)), spec)
        for position, spec in enumerate(inputs)
    }
    output_tensors = {
        name: _output(subgraph, by_name[converter_name("output", position)], shape)
        for position, (name, shape) in enumerate(outputs.items())
    }
    signature = Signature(key, subgraph.index, input_tensors, output_tensors)
    same_names = ({name: name for name in tensors} for tensors in (input_tensors, output_tensors))
    graph.signatures = {key: rename_interface(graph, signature, key, *same_names)}


def _input(subgraph: Subgraph, converted: Tensor | None, spec: TensorSpec) -> Tensor:
    """onnx2tf drops an input that nothing reads, and turns a scalar into a vector of one value."""
    shape = tuple(spec.shape)
    if converted is not None and converted.shape == shape:
        return converted
    tensor = Tensor(NEW, spec.name, spec.dtype, shape)
    if converted is not None:
        _add_reshape(subgraph, tensor, converted, 0)
    return tensor


def _output(subgraph: Subgraph, converted: Tensor, shape: Shape | None) -> Tensor:
    """Restores the shape of an output that `reshape_outputs` in child/ changed."""
    if shape is None or converted.shape == shape:
        return converted
    reshape = subgraph.producers.get(converted)
    if reshape and reshape.op == "RESHAPE" and not subgraph.consumers[converted]:
        subgraph.remove(reshape)
        converted = reshape.input()
        # Each output needs a tensor of its own, since that takes the output's name.
        if converted.shape == shape and converted in subgraph.producers and converted not in subgraph.outputs:
            subgraph.outputs += (converted,)
            return converted
    tensor = Tensor(NEW, "", converted.dtype, shape)
    _add_reshape(subgraph, converted, tensor, len(subgraph.nodes))
    return tensor


def _add_reshape(subgraph: Subgraph, source: Tensor, result: Tensor, index: int) -> None:
    subgraph.add(new_node("RESHAPE", [source, constant_of_numbers(result.shape)], [result], index))
