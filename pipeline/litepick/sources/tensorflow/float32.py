"""Makes a function compute in float32, the only float type that TFLite's kernels all have."""

from collections.abc import Collection, Iterable
from typing import Any

import tensorflow as tf

from litepick.sources.tensorflow.rebuild import CALLS, Function, copy_op, has_bodies, rebuild

HALF_TYPES = (tf.float16, tf.bfloat16)
_ONLY_PASS_VALUES_ON = {"Identity", "IdentityN", "Reshape", "Squeeze", "ExpandDims"}


def types_computed_in(nodes: Iterable[Any], types: Collection[Any]) -> list[Any]:
    """Returns the `types` in which some node does arithmetic. Storing and casting do not count."""
    used = {node.attr["T"].type for node in nodes if "T" in node.attr and node.op not in _ONLY_PASS_VALUES_ON}
    return [dtype for dtype in types if dtype.as_datatype_enum in used]


def in_float32(function: Function, types: Collection[Any], *, keep_interface: bool = False) -> Function:
    codes = {dtype.as_datatype_enum for dtype in types}

    def to_float32(tensor: Any) -> Any:
        return tf.cast(tensor, tf.float32) if tensor.dtype in types else tensor

    def retyped(value: Any) -> Any:
        if value.type in codes:
            return tf.compat.v1.AttrValue(type=tf.float32.as_datatype_enum)
        if value.tensor.dtype in codes:
            return tf.compat.v1.AttrValue(tensor=tf.make_tensor_proto(tf.make_ndarray(value.tensor).astype("float32")))
        listed = [tf.float32.as_datatype_enum if code in codes else code for code in value.list.type]
        return tf.compat.v1.AttrValue(list={"type": listed}) if listed else value

    def rule(op: Any, inputs: list[Any]) -> list[Any]:
        # These ops get their inputs in the original type: a bitcast, a call that was not inlined, and a variable's ops.
        if op.type in ("Bitcast", *CALLS) or (
            not has_bodies(op) and any(given.dtype == tf.resource for given in inputs)
        ):
            stored = [
                tf.cast(new, old.dtype) if old.dtype in types else new
                for new, old in zip(inputs, op.inputs, strict=True)
            ]
            return [to_float32(tensor) for tensor in copy_op(op, stored, rule)]
        attributes = {key: retyped(value) for key, value in op.node_def.attr.items() if not key.startswith("_")}
        return copy_op(op, [to_float32(tensor) for tensor in inputs], rule, attributes)

    def as_before(outputs: list[Any]) -> list[Any]:
        return [tf.cast(new, old.dtype) for new, old in zip(outputs, function.graph.outputs, strict=True)]

    if keep_interface:
        return rebuild(function, rule, as_before)
    specs = function.structured_input_signature[0]
    return rebuild(
        function,
        rule,
        specs=[tf.TensorSpec(spec.shape, tf.float32, spec.name) if spec.dtype in types else spec for spec in specs],
    )
