"""Makes a copy of a model that rounds as half-precision arithmetic does, and runs on any CPU.

XNNPACK can emulate fp16, but only on some processors and only in the nodes that it takes. This copy computes each node
in float32 and rounds the result.
"""

import copy
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from litepick.tflite.model_file import ModelFile
from litepick.tflite.tree import ABSENT, add_buffer, code_for, editable, op_name, set_interface, values

_FLOAT32, _FLOAT16 = schema.TensorType.FLOAT32, schema.TensorType.FLOAT16
_FLOAT16_CAST_VERSION = 7
# These give the values that they were given, or unpack weights, which a delegate must see as constants.
_EXACT = frozenset({"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "DENSIFY"})


def rounding_to_half(source: Any) -> ModelFile:
    """Constants are rounded once. Inputs and the results of nodes are cast to float16 and back."""
    tree = editable(source)
    for number, subgraph in enumerate(tree.subgraphs):
        for tensor in subgraph.tensors:
            if tensor.type == _FLOAT32 and tensor.buffer and not tensor.sparsity:
                with np.errstate(over="ignore"):
                    tensor.buffer = add_buffer(
                        tree, values(tree, tensor).astype(np.float16).astype(np.float32).tobytes()
                    )
        _round_results(tree, number)
    return ModelFile(tree)


def _round_results(tree: Any, number: int) -> None:
    subgraph = tree.subgraphs[number]
    operators: list[Any] = []
    rounded: dict[int, int] = {}

    def round_off(index: int) -> None:
        if index == ABSENT or subgraph.tensors[index].type != _FLOAT32 or subgraph.tensors[index].isVariable:
            return
        half, back = copy.copy(subgraph.tensors[index]), copy.copy(subgraph.tensors[index])
        half.type, first = _FLOAT16, len(subgraph.tensors)
        subgraph.tensors += [half, back]
        cast = code_for(tree, "CAST", _FLOAT16_CAST_VERSION)
        operators.append(schema.OperatorT(cast, inputs=[index], outputs=[first]))
        operators.append(schema.OperatorT(cast, inputs=[first], outputs=[first + 1]))
        rounded[index] = first + 1

    for index in subgraph.inputs:
        round_off(index)
    for operator in subgraph.operators:
        reads_constants = all(subgraph.tensors[index].buffer for index in operator.inputs if index != ABSENT)
        operator.inputs = [rounded.get(index, index) for index in operator.inputs]
        operators.append(operator)
        for index in () if reads_constants or op_name(tree, operator) in _EXACT else operator.outputs:
            round_off(index)
    subgraph.operators = operators
    inputs = set(subgraph.inputs)
    set_interface(tree, number, lambda index: index if index in inputs else rounded.get(index, index))
