"""Prepares a traced function for the converter. The source's own outputs never come from the result."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from litepick.sources.tensorflow import complex_forms
from litepick.sources.tensorflow.builtin_forms import FALLBACK_FORMS, FORMS, Form
from litepick.sources.tensorflow.detection import SELECTING_OPS, pad_outputs
from litepick.sources.tensorflow.float32 import in_float32, types_computed_in
from litepick.sources.tensorflow.rebuild import Function, rebuild
from litepick.sources.tensorflow.state import with_constant_weights, without_unneeded_state
from litepick.sources.tensorflow.traced import Traced, nodes_of

_TABLE_WRITES = {"LookupTableImportV2", "LookupTableInsertV2", "LookupTableRemoveV2"}


def lower(traced: Traced, others: Sequence[Traced] = ()) -> Function:
    """Returns the function to convert, and sets `traced.paddings`. Most models keep their function unchanged.

    `others` are the other signatures, which share its variables.
    """
    ops = traced.ops
    forms = {op: form for op, form in FORMS.items() if op != "LookupTableFindV2" or not ops & _TABLE_WRITES}
    if "RFFT" in ops:
        forms |= complex_forms.FORMS
    if not (ops & {*forms, *SELECTING_OPS} or traced.writes_variables or traced.half_types):
        return traced.function
    flat, replaced = _with_forms(traced.function, forms)
    function = without_unneeded_state(flat, traced.variables, _handles(others))
    function, traced.paddings = pad_outputs(function)
    if not (replaced or function is not flat or traced.writes_variables or traced.half_types):
        return traced.function
    return with_constant_weights(function, traced.variables, _handles(o for o in others if o.writes_variables))


def lower_further(function: Function) -> Function:
    """Tries more changes on a function that the converter has refused. Returns the same function if none applies."""
    nodes = nodes_of(function)
    if types_computed_in(nodes, [tf.float64]):
        function = in_float32(function, [tf.float64], keep_interface=True)
    if any(node.op in FALLBACK_FORMS for node in nodes):
        lowered, replaced = _with_forms(function, FALLBACK_FORMS)
        return lowered if replaced else function
    return function


def _handles(signatures: Iterable[Traced]) -> set[int]:
    return {id(variable.handle) for traced in signatures for variable in traced.variables}


def _with_forms(function: Function, forms: Mapping[str, Form]) -> tuple[Function, list[str]]:
    replaced = []

    def rule(op: Any, inputs: list[Any]) -> list[Any] | None:
        if op.type not in forms:
            return None
        with tf.name_scope(op.name):
            outputs = forms[op.type](op, *inputs)
        if outputs is None:
            return None
        replaced.append(op.name)
        return list(tf.nest.flatten(outputs))

    return rebuild(function, rule), replaced
