"""Traces one signature of a Keras model or a SavedModel as a TensorFlow function of fixed shapes."""

from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from litepick.config.model import ModelSettings
from litepick.core.errors import ModelError
from litepick.core.names import distinct
from litepick.records.rows import Array, Row
from litepick.records.source import TensorSpec
from litepick.sources.tensorflow.detection import Padding
from litepick.sources.tensorflow.float32 import HALF_TYPES, in_float32, types_computed_in
from litepick.sources.tensorflow.rebuild import Function, input_key, output_key, rebuild
from litepick.sources.tensorflow.state import is_write

Call = Callable[[list[Any]], dict[str, Any]]  # from the inputs in order, to outputs by name


class Traced:
    """A traced signature. Its tensors are keyed by position, since TensorFlow changes some names."""

    def __init__(self, call: Call, inputs: list[TensorSpec]) -> None:
        self._model = call
        self.input_names = [spec.name for spec in inputs]
        self.paddings: list[Padding] = []
        specs = [tf.TensorSpec(spec.shape, spec.dtype, input_key(index)) for index, spec in enumerate(inputs)]
        try:
            self.function = tf.function(self._call, autograph=False).get_concrete_function(*specs)
        except tf.errors.OperatorNotAllowedInGraphError:
            # AutoGraph is slow, and only a custom layer that branches on a tensor needs it.
            self.function = tf.function(self._call).get_concrete_function(*specs)
        self.as_traced = self.function  # `function` is in float32 where this one computes in half precision
        self.variables = list(self.function.variables)
        nodes = nodes_of(self.function)
        self.ops = {node.op for node in nodes}
        self.half_types = types_computed_in(nodes, HALF_TYPES)
        if self.half_types:
            self.function = in_float32(self.function, self.half_types)
        self.writes_variables = any(map(is_write, self.ops))
        written = self.variables if self.writes_variables else ()
        self._fresh_state = [(variable, variable.read_value()) for variable in written]

    def _call(self, *tensors: Any) -> dict[str, Any]:
        outputs = self._model(list(tensors))
        self._own_names = list(outputs)
        return {output_key(index): tensor for index, tensor in enumerate(outputs.values())}

    @property
    def output_names(self) -> list[str]:
        return distinct([*self._own_names, *["count"] * len(self.paddings)])

    def reset(self) -> None:
        for variable, value in self._fresh_state:
            variable.assign(value, read_value=False)

    def intermediates(self, row: Row) -> list[tuple[str, Array]]:
        """Returns every float tensor that is computed from the inputs, with the name of the next layer to read it."""
        function = rebuild(self.function, lambda *_: None)
        flat = function.graph
        first_readers: dict[str, Any] = {}
        computed = {tensor.name for tensor in flat.inputs[: len(row)]}
        for op in flat.get_operations():
            for tensor in (tensor for tensor in op.inputs if tensor.name in computed):
                computed.update(output.name for output in op.outputs)
                if tensor.dtype == tf.float32 and op.type != "Identity":
                    first_readers.setdefault(tensor.name, op.name)
        copies: dict[str, Any] = {}

        def note(op: Any, inputs: list[Any]) -> None:
            if op.graph is flat:
                copies.update(zip((tensor.name for tensor in op.inputs), inputs, strict=True))

        values = self.run(rebuild(function, note, lambda _: [copies[name] for name in first_readers]), row)
        return list(zip(map(layer_of, first_readers.values()), values, strict=True))

    def run(self, function: Function, row: Row, keep_state: bool = False) -> list[Any]:
        """Returns the outputs of `function`, which must take this signature's inputs and share its variables."""
        if not keep_state:
            self.reset()
        specs = function.structured_input_signature[0]
        outputs = function(
            *(tf.constant(row[name], spec.dtype) for name, spec in zip(self.input_names, specs, strict=True))
        )
        return [outputs[output_key(index)].numpy() for index in range(len(outputs))]


def input_spec(name: str, tensor: Any, settings: ModelSettings) -> TensorSpec:
    shape = tf.TensorShape(tensor.shape)
    if shape.rank is None and name not in settings.shapes:
        raise ModelError(f"The input {name!r} may have any shape. Set model.shapes, such as {{{name}: [1, 28, 28]}}.")
    sizes = settings.shapes[name] if shape.rank is None else [-1 if size is None else size for size in shape]
    return TensorSpec(name=name, shape=sizes, dtype=tf.as_dtype(tensor.dtype).name)


def nodes_of(function: Function) -> list[Any]:
    return nodes_in_graph(function.graph.as_graph_def())


def nodes_in_graph(graph_def: Any) -> list[Any]:
    return [*graph_def.node, *(node for function in graph_def.library.function for node in function.node_def)]


def layers_by_op(nodes: Iterable[Any]) -> dict[str, list[str]]:
    layers: dict[str, list[str]] = {}
    for node in nodes:
        layers.setdefault(node.op, []).append(layer_of(node.name))
    return layers


def layer_of(op_name: str) -> str:
    return op_name.rpartition("/")[0] or op_name
