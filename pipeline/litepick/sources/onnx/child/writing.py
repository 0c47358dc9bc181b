"""Writes the nodes that stand in for one node of an ONNX graph."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

Shape = tuple[int, ...]

# From these opsets on, an op takes its axes as an input and not as an attribute.
_FIRST_OPSET_WITH_AXES_AS_INPUT = {"Slice": 10, "ReduceSum": 13, "Unsqueeze": 13, "ReduceMax": 18}


def fixed_shapes(graph: GraphProto) -> dict[str, Shape]:
    """Returns the shape of each tensor, except those whose shape is known only once the model runs."""
    shapes = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        dimensions = value.type.tensor_type.shape.dim
        if value.type.tensor_type.HasField("shape") and all(size.HasField("dim_value") for size in dimensions):
            shapes[value.name] = tuple(size.dim_value for size in dimensions)
    return shapes


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


class Writer:
    """Collects new nodes, and adds their constants to `model`. A method that writes returns its result's name."""

    def __init__(self, model: ModelProto, prefix: str) -> None:
        self.nodes: list[NodeProto] = []
        self.opset = max((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), default=0)
        self._graph, self._prefix = model.graph, prefix

    def values_of(self, name: str) -> Any:
        """Returns None unless the tensor is a constant."""
        return next((numpy_helper.to_array(tensor) for tensor in self._graph.initializer if tensor.name == name), None)

    def is_float(self, name: str) -> bool:
        values = (*self._graph.input, *self._graph.value_info, *self._graph.output)
        return any(value.name == name and value.type.tensor_type.elem_type == TensorProto.FLOAT for value in values)

    def op(self, op: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        name = f"{self._prefix}/{op}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [output or name], name, **attributes))
        return output or name

    def constant(self, values: Any, dtype: str = "int64") -> str:
        name = f"{self._prefix}/constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def number(self, value: float) -> str:
        return self.constant(value, "float32")

    def reshape(self, x: str, shape: Sequence[int], output: str = "") -> str:
        return self.op("Reshape", x, self.constant(shape), output=output)

    def slice(self, x: str, axis: int, start: int, count: int) -> str:
        if self.opset < _FIRST_OPSET_WITH_AXES_AS_INPUT["Slice"]:
            return self.op("Slice", x, starts=[start], ends=[start + count], axes=[axis])
        return self.op("Slice", x, *(self.constant([number]) for number in (start, start + count, axis)))

    def with_first_axis(self, x: str) -> str:
        if self.opset < _FIRST_OPSET_WITH_AXES_AS_INPUT["Unsqueeze"]:
            return self.op("Unsqueeze", x, axes=[0])
        return self.op("Unsqueeze", x, self.constant([0]))

    def reduce(self, op: str, x: str, axes: Sequence[int]) -> str:
        """The reduced axes stay, with a size of 1."""
        if self.opset < _FIRST_OPSET_WITH_AXES_AS_INPUT[op]:
            return self.op(op, x, axes=axes)
        return self.op(op, x, self.constant(axes))


def replace_nodes(model: ModelProto, write: Callable[[Writer, NodeProto], None]) -> bool:
    """Replaces each node with those that `write` writes for it, if any. Returns whether the model changed."""
    nodes, has_changed = [], False
    for node in model.graph.node:
        writer = Writer(model, node.name or next(filter(None, node.output), node.op_type))
        write(writer, node)
        nodes += writer.nodes or [node]
        has_changed |= bool(writer.nodes)
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return has_changed
