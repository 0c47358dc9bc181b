"""Makes the copy of an ONNX model that onnx2tf converts."""

import onnx.version_converter
from onnx import GraphProto, ModelProto, TensorProto, helper

from litepick.records.source import TensorSpec
from litepick.sources.onnx.checks import STANDARD_DOMAINS
from litepick.sources.onnx.float32 import change_to_float32
from litepick.sources.onnx.parts import graphs_in, nodes_in

# onnx2tf pins an onnx and an ONNX Runtime that read no later version of the format or of the standard ops.
_NEWEST_IR_VERSION = 11
_NEWEST_OPSET = 23
_FIRST_OPSET_WITH_RESIZE = 10


def converter_name(side: str, position: int) -> str:
    """Returns the name of an input or output in the copy. onnx2tf would change a name such as `in:0`."""
    return f"litepick_{side}_{position}"


def converter_input(model: ModelProto, inputs: list[TensorSpec]) -> ModelProto:
    """Returns a copy with inputs of these fixed shapes, in which no input or output has 64 bits."""
    copy = ModelProto()
    copy.CopyFrom(model)
    graph = copy.graph
    change_to_float32(graph, [TensorProto.DOUBLE])
    # The recorded shapes may be those of the exporter's example, so they are worked out again.
    for inner in graphs_in(graph):
        inner.ClearField("value_info")
    _replace_interface(graph, inputs)
    # The converter needs each output's rank. The one that the model states is a last resort, since it may be wrong.
    copy = onnx.shape_inference.infer_shapes(copy, data_prop=True)
    for value, stated in zip(copy.graph.output, model.graph.output, strict=True):
        if not value.type.tensor_type.HasField("shape"):
            open_shape = [None] * len(stated.type.tensor_type.shape.dim)
            value.CopyFrom(helper.make_tensor_value_info(value.name, value.type.tensor_type.elem_type, open_shape))
    if any(opset.domain in STANDARD_DOMAINS and opset.version > _NEWEST_OPSET for opset in copy.opset_import):
        copy = onnx.version_converter.convert_version(copy, _NEWEST_OPSET)
    # onnx2tf places the pixels of an Upsample wrongly. From this opset on, that op is a Resize.
    if any(node.op_type == "Upsample" for node in nodes_in(graph)):
        copy = onnx.version_converter.convert_version(copy, _FIRST_OPSET_WITH_RESIZE)
    copy.ir_version = min(copy.ir_version, _NEWEST_IR_VERSION)
    return copy


def _replace_interface(graph: GraphProto, inputs: list[TensorSpec]) -> None:
    """Gives the graph new inputs and outputs, and joins each to the old one with a Cast that may change nothing."""
    for position, (value, spec) in enumerate(zip(graph.input, inputs, strict=True)):
        name, own_type = converter_name("input", position), value.type.tensor_type.elem_type
        graph.node.insert(0, helper.make_node("Cast", [name], [value.name], name, to=own_type))
        value.CopyFrom(helper.make_tensor_value_info(name, _narrowed_type(own_type), spec.shape))
    for position, value in enumerate(graph.output):
        name, new_type = converter_name("output", position), _narrowed_type(value.type.tensor_type.elem_type)
        graph.node.append(helper.make_node("Cast", [value.name], [name], name, to=new_type))
        value.CopyFrom(helper.make_tensor_value_info(name, new_type, None))


def _narrowed_type(element_type: int) -> int:
    return int(TensorProto.INT32) if element_type == TensorProto.INT64 else element_type
