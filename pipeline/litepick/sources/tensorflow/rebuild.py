"""Copies a TensorFlow function op by op, with its calls inlined and some ops replaced."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.python.framework.auto_control_deps import AutomaticControlDependencies
from tensorflow.python.framework.function_def_to_graph import function_def_to_graph
from tensorflow.python.framework.ops import uid
from tensorflow.python.framework.tensor_util import try_evaluate_constant
from tensorflow.python.ops.control_flow_util_v2 import create_new_tf_function
from tensorflow.python.ops.handle_data_util import copy_handle_data

Function = Any  # a ConcreteFunction from inputs by position to outputs by `output_key`
# Takes an op and the copies of its inputs. Returns the tensors that replace its outputs, or None to keep the op.
Rule = Callable[[Any, list[Any]], Sequence[Any] | None]

CALLS = ("PartitionedCall", "StatefulPartitionedCall")
# These attributes refer to the graph that the op came from, so a copy drops them.
_STALE_ATTRIBUTES = {"_class", "_gradient_op_type", "_output_shapes"}


def input_key(index: int) -> str:
    return f"litepick_input_{index:04}"


def output_key(index: int) -> str:
    return f"litepick_output_{index:04}"


def rebuild(
    function: Function, rule: Rule, finish: Callable[[list[Any]], list[Any]] = list, specs: Sequence[Any] = ()
) -> Function:
    """Returns a copy of `function` with `rule` applied to each op. It shares the function's variables and tables.

    `finish` may change the outputs, and `specs` may change the inputs.
    """

    def call(*tensors: Any) -> dict[str, Any]:
        outputs = _replay(function.graph, [*tensors, *function.captured_inputs], rule)
        return {output_key(index): tensor for index, tensor in enumerate(finish(outputs))}

    return tf.function(call, autograph=False).get_concrete_function(*specs or function.structured_input_signature[0])


def copy_op(op: Any, inputs: list[Any], rule: Rule, attributes: Mapping[str, Any] | None = None) -> list[Any]:
    """Copies the op into the current graph. For a loop or a branch, `rule` is applied to the ops of its bodies."""
    attrs = {key: value for key, value in op.node_def.attr.items() if key not in _STALE_ATTRIBUTES}
    attrs.update(attributes or {})
    is_loop = op.type.endswith("While")
    # A loop's values may change shape from one step to the next. A handle may have been replaced by its value.
    shapes = [
        (result if is_loop and result.dtype != tf.resource else given).shape
        for given, result in zip(inputs, op.outputs if is_loop else inputs, strict=True)
    ]
    if has_bodies(op):
        # A branch does not take the first input, which chooses it.
        start = 0 if is_loop else 1
        for key, body in _bodies(attrs):
            copy = _copy_body(op, body.name, inputs[start:], shapes[start:], rule)
            attrs[key] = _copy_attribute(attrs[key], body.name, copy)
        attrs["T" if is_loop else "Tin"] = AttrValue(list={"type": [x.dtype.as_datatype_enum for x in inputs[start:]]})
        attrs.pop("_read_only_resource_inputs", None)
        if is_loop:
            attrs["output_shapes"] = AttrValue(list={"shape": [shape.as_proto() for shape in shapes]})
    graph = tf.compat.v1.get_default_graph()
    for _, body in () if has_bodies(op) else _bodies(attrs):
        graph._add_function_recursive(_function(op, body.name))
    outputs = list(graph._create_op_internal(op.type, inputs, name=op.name, attrs=attrs).outputs)
    for index, old in enumerate(op.outputs):
        if old.dtype != tf.resource:
            outputs[index].set_shape(old.shape)
        elif is_loop or op.type in ("Identity", "IdentityN"):
            # Passing a handle through unchanged lets each reader and writer be traced to its variable.
            outputs[index] = inputs[index]
    return outputs


def has_bodies(op: Any) -> bool:
    """Says whether the op is a loop or a branch."""
    return bool(op.type.removeprefix("Stateless") in ("While", "If", "Case"))


def nodes_in(op: Any) -> Iterable[Any]:
    """Yields the op's own NodeDef, and those of all the functions that it runs."""
    pending = [op.node_def]
    while pending:
        yield (node := pending.pop())
        for _, body in _bodies(node.attr):
            pending += _definition(op, body.name).node_def


def constant_of(tensor: Any) -> Any:
    """Returns the tensor's value if that follows from constants and fixed shapes, or else None."""
    value = tf.get_static_value(tensor)
    return try_evaluate_constant(tensor) if value is None else value


def ancestors(tensors: Iterable[Any]) -> set[Any]:
    """Returns the ops whose values reach these tensors."""
    reached: set[Any] = set()
    pending = [tensor.op for tensor in tensors]
    while pending:
        if (op := pending.pop()) not in reached:
            reached.add(op)
            pending += (tensor.op for tensor in op.inputs)
    return reached


def _replay(graph: Any, arguments: list[Any], rule: Rule) -> list[Any]:
    copies = {tensor.name: argument for tensor, argument in zip(graph.inputs, arguments, strict=True)}
    # tf.function orders the stateful ops as they are made, so control edges need no copying.
    for op in graph.get_operations():
        if op.type == "NoOp" or (op.outputs and op.outputs[0].name in copies):
            continue
        inputs = [copies[tensor.name] for tensor in op.inputs]
        outputs = _inline(op, inputs, rule) if op.type in CALLS else None
        if outputs is None:
            outputs = rule(op, inputs)
        if outputs is None:
            outputs = copy_op(op, inputs, rule)
        copies.update(zip((tensor.name for tensor in op.outputs), outputs, strict=True))
    return [copies[tensor.name] for tensor in graph.outputs]


def _inline(op: Any, inputs: list[Any], rule: Rule) -> Sequence[Any] | None:
    name = op.get_attr("f").name
    # The converter turns a function with this mark into one op, such as TFLite_Detection_PostProcess.
    if "_implements" in _definition(op, name).attr:
        return None
    return _replay(_graph_of(op, name), inputs, rule)


def _copy_body(op: Any, name: str, arguments: list[Any], shapes: list[Any], rule: Rule) -> str:
    body = _graph_of(op, name)
    with tf.__internal__.FuncGraph(f"{name}_{uid()}").as_default() as copy:
        copy.inputs = [
            tf.compat.v1.placeholder(given.dtype, shape) for given, shape in zip(arguments, shapes, strict=True)
        ]
        for given, placeholder in zip(arguments, copy.inputs, strict=True):
            copy_handle_data(given, placeholder)
        with AutomaticControlDependencies() as order:
            copy.outputs = [order.mark_as_return(tensor) for tensor in _replay(body, copy.inputs, rule)]
        copy.control_outputs.extend(order.ops_which_must_run)
    return str(create_new_tf_function(copy))


def _bodies(attributes: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [
        (key, body)
        for key, value in attributes.items()
        if not key.startswith("_")
        for body in ([value.func] if value.HasField("func") else value.list.func)
    ]


def _copy_attribute(value: Any, old_name: str, new_name: str) -> Any:
    copy = AttrValue()
    copy.CopyFrom(value)
    for _, body in _bodies({"": copy}):
        if body.name == old_name:
            body.name = new_name
    return copy


def _definition(op: Any, name: str) -> Any:
    return _function(op, name).cached_definition


def _function(op: Any, name: str) -> Any:
    graph = op.graph
    while (function := graph._get_function(name)) is None:
        graph = graph.outer_graph
    return function


def _graph_of(op: Any, name: str) -> Any:
    with op.graph.as_default():
        return function_def_to_graph(_definition(op, name))
