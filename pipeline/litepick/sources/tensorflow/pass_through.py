"""Finds the writes that only give a variable its own value back.

JAX returns every variable from each call, and its SavedModels assign them all, whether or not they changed.
"""

from collections.abc import Iterable
from typing import Any

from litepick.sources.tensorflow.xla_calls import arguments_passed_through


def writes_of_own_value(writers: list[Any]) -> list[Any]:
    """Returns those of a graph's writing ops whose variable is never given any value but the one that it has."""
    assignments = [op for op in writers if op.type == "AssignVariableOp"]
    values = [_before_copies(op.inputs[1]) for op in assignments]
    arguments = _arguments_returned(value for value in values if value.op.type == "XlaCallModule")
    harmless = []
    for op, value in zip(assignments, values, strict=True):
        origin = _before_copies(arguments.get(value.name, value)).op
        if origin.type == "ReadVariableOp" and origin.inputs[0] is op.inputs[0]:
            harmless.append(op)
    # After a real write, the old value would undo it.
    changed = {tensor.name for op in set(writers).difference(harmless) for tensor in op.inputs}
    return [op for op in harmless if op.inputs[0].name not in changed]


def _before_copies(tensor: Any) -> Any:
    while True:
        op = tensor.op
        is_idle_cast = op.type == "Cast" and op.inputs[0].dtype == tensor.dtype
        if not (is_idle_cast or op.type in ("Identity", "IdentityN")):
            return tensor
        tensor = op.inputs[tensor.value_index]


def _arguments_returned(results: Iterable[Any]) -> dict[str, Any]:
    """For each of these results of XLA calls that is just an argument of its call, returns that argument."""
    by_call: dict[Any, dict[str, Any]] = {}
    for result in results:
        by_call.setdefault(result.op, {})[result.name] = result
    arguments: dict[str, Any] = {}
    for call, by_name in by_call.items():
        numbers = arguments_passed_through(call, [result.value_index for result in by_name.values()])
        arguments |= {name: call.inputs[n] for name, n in zip(by_name, numbers, strict=True) if n is not None}
    return arguments
