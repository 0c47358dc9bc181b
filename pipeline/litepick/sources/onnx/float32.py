"""Changes an ONNX model's other float types to float32, which is the type that every variant is made from."""

from collections.abc import Collection

import numpy as np
from onnx import GraphProto, TensorProto, numpy_helper

from litepick.sources.onnx.parts import constants_in, graphs_in, nodes_in

HALF_TYPES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
# An attribute of one of these names holds the type of its node's result, as `to` does in a Cast.
_TYPE_ATTRIBUTES = ("to", "dtype", "output_datatype")


def change_to_float32(graph: GraphProto, types: Collection[int]) -> bool:
    """Changes every constant, value and cast of these types in place. Returns whether there were any."""
    constants = [tensor for tensor in constants_in(graph) if tensor.data_type in types]
    for tensor in constants:
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    values = (value for inner in graphs_in(graph) for value in (*inner.input, *inner.output, *inner.value_info))
    value_types = [value.type.tensor_type for value in values if value.type.tensor_type.elem_type in types]
    for value_type in value_types:
        value_type.elem_type = TensorProto.FLOAT
    attributes = (attribute for node in nodes_in(graph) for attribute in node.attribute)
    casts = [attribute for attribute in attributes if attribute.name in _TYPE_ATTRIBUTES and attribute.i in types]
    for cast in casts:
        cast.i = TensorProto.FLOAT
    return bool(constants or value_types or casts)
