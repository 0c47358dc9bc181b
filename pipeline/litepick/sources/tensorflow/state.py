"""Removes the state that inference does not need: seeds, counters, metrics, and pruning or clustering updates.

One write keeps a variable from becoming a constant, and a model with variables suits no delegate or quantizer.
"""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import tensorflow as tf

from litepick.sources.tensorflow.float32 import HALF_TYPES
from litepick.sources.tensorflow.pass_through import writes_of_own_value
from litepick.sources.tensorflow.rebuild import Function, ancestors, copy_op, has_bodies, nodes_in, rebuild

_WRITES = ("Assign", "ResourceScatter", "ResourceStridedSliceAssign", "RngReadAndSkip", "RngSkip", "Stateful")
# What each op that reads a variable becomes, given the variable's value.
_READS: dict[str, Callable[..., Any]] = {
    "ReadVariableOp": lambda _, value: value,
    "Identity": lambda _, value: value,
    "ResourceGather": lambda op, value, indices: tf.gather(value, indices, batch_dims=op.get_attr("batch_dims")),
    "ResourceGatherNd": lambda _, value, indices: tf.gather_nd(value, indices),
    "VariableShape": lambda op, value: tf.shape(value, op.get_attr("out_type")),
}


def is_write(op_type: str) -> bool:
    return op_type.startswith(_WRITES) and op_type != "StatefulPartitionedCall"


def without_unneeded_state(function: Function, variables: list[Any], used_elsewhere: Collection[int]) -> Function:
    """Drops the writes that change nothing or that no output depends on. `function` must have its calls inlined.

    `used_elsewhere` has the `id` of each variable handle that another signature uses.
    """
    graph = function.graph
    all_writers = _writers(graph)
    idle_writers = set(writes_of_own_value(all_writers))
    writers = [op for op in all_writers if op not in idle_writers]
    shared = {inner.op for outer, inner in graph.captures if id(outer) in used_elsewhere}
    needed = ancestors(graph.outputs)
    computes_outputs = set(needed)
    while more := [op for op in writers if op not in needed and _handles(op) & (needed | shared)]:
        needed |= {*more, *ancestors(tensor for op in more for tensor in op.inputs)}
    writes = [op for op in writers if op in needed]
    if writes and not shared and computes_outputs.isdisjoint(writes) and _settle(function, variables, writes):
        needed = computes_outputs
    if needed.issuperset(all_writers):
        return function

    def rule(op: Any, _: list[Any]) -> list[Any] | None:
        return [None] * len(op.outputs) if op.graph is graph and op not in needed else None

    return rebuild(function, rule)


def with_constant_weights(function: Function, variables: list[Any], written_elsewhere: Collection[int]) -> Function:
    """Turns into constants the read-only weights that the converter would keep as variables.

    The converter does that with 16-bit float weights, and with weights that a loop or a branch reads.
    """
    written = {handle for op in _writers(function.graph) for handle in _handles(op)}
    values = {}
    for handle, variable in _variables_by_handle(function, variables).items():
        readers = handle.outputs[0].consumers()
        is_kept = variable.dtype in HALF_TYPES or any(map(has_bodies, readers))
        is_only_read = all(op.type in _READS or has_bodies(op) for op in readers)
        if is_kept and is_only_read and handle not in written and id(variable.handle) not in written_elsewhere:
            values[id(variable.handle)] = variable.numpy()

    def rule(op: Any, inputs: list[Any]) -> list[Any] | None:
        inputs = [tf.constant(values[id(given)]) if id(given) in values else given for given in inputs]
        if all(old.dtype == new.dtype for old, new in zip(op.inputs, inputs, strict=True)):
            return None
        with tf.name_scope(op.name):
            return [_READS[op.type](op, *inputs)] if op.type in _READS else copy_op(op, inputs, rule)

    return rebuild(function, rule) if values else function


def _writers(graph: Any) -> list[Any]:
    stateful = (op for op in graph.get_operations() if op.op_def.is_stateful)
    return [op for op in stateful if any(is_write(node.op) for node in nodes_in(op))]


def _variables_by_handle(function: Function, variables: list[Any]) -> dict[Any, Any]:
    by_id = {id(variable.handle): variable for variable in variables}
    return {inner.op: by_id[id(outer)] for outer, inner in function.graph.captures if id(outer) in by_id}


def _handles(op: Any) -> set[Any]:
    return {tensor.op for tensor in op.inputs if tensor.dtype == tf.resource}


def _settle(function: Function, variables: list[Any], writes: list[Any]) -> bool:
    """Says whether the writes store the same values at every call. If so, the variables are left with those values."""
    arguments = function.inputs[: len(function.structured_input_signature[0])]
    if ancestors(tensor for op in writes for tensor in op.inputs) & {tensor.op for tensor in arguments}:
        return False
    written = {handle for op in writes for handle in _handles(op)}
    watched = [variable for handle, variable in _variables_by_handle(function, variables).items() if handle in written]
    before = [variable.read_value() for variable in variables]
    # Zero is a valid index, but as a float it would hide a change of weights.
    feed = [tf.cast(tf.fill(tensor.shape, int(tensor.dtype.is_floating)), tensor.dtype) for tensor in arguments]
    first, second = ([*function(*feed).values(), *(variable.read_value() for variable in watched)] for _ in range(2))
    if all(map(np.array_equal, first, second)):
        return True
    for variable, value in zip(variables, before, strict=True):
        variable.assign(value)
    return False
