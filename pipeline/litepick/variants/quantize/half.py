"""Weights to float16 and back. The arithmetic stays float32."""

import copy
from collections.abc import Container
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from litepick.tflite.tree import (
    ABSENT,
    Place,
    add_buffer,
    code_for,
    drop_unused_tensors,
    editable,
    op_name,
    values,
)
from litepick.variants.parents import Skipped

_FLOAT32, _FLOAT16 = schema.TensorType.FLOAT32, schema.TensorType.FLOAT16
_OPS_WITH_WEIGHTS = (
    {"CONV_2D", "CONV_3D", "CONV_3D_TRANSPOSE", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"}
    | {"BATCH_MATMUL", "EMBEDDING_LOOKUP", "FULLY_CONNECTED", "GATHER"}
    | {"BIDIRECTIONAL_SEQUENCE_LSTM", "LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "UNIDIRECTIONAL_SEQUENCE_RNN"}
)


def narrow_weights(source: Any, places: Container[Place]) -> Any:
    """Narrows the weights of the layers at `places`.

    Other ops' constants stay float32: they weigh next to nothing, and an epsilon would round to zero.
    """
    tree = editable(source)
    chosen = _nodes_to_narrow(source, tree, places)
    if not chosen:
        raise Skipped("Nothing would change: no float32 weights are left that fit in float16.")
    for number, subgraph in enumerate(tree.subgraphs):
        unpackers: dict[int, Any] = {}
        for position, operator in enumerate(subgraph.operators):
            for index in _float_constants(subgraph, operator) if (number, position) in chosen else ():
                unpackers[index] = unpackers.get(index) or _store_as_half(tree, subgraph, index)
                operator.inputs[operator.inputs.index(index)] = unpackers[index].outputs[0]
        subgraph.operators[:0] = unpackers.values()
        drop_unused_tensors(tree, number)
    return tree


def _nodes_to_narrow(source: Any, tree: Any, places: Container[Place]) -> set[Place]:
    """A node's weights and bias go together, since XNNPACK refuses a node that has only one of them in float16."""
    matrices: dict[Place, set[int]] = {}
    exact: set[int] = set()
    for number, subgraph in enumerate(tree.subgraphs):
        for position, operator in enumerate(subgraph.operators):
            constants = {index: subgraph.tensors[index] for index in _float_constants(subgraph, operator)}
            buffers = {source.subgraphs[number].tensors[i].buffer for i, t in constants.items() if len(t.shape) > 1}
            wanted = (number, position) in places and op_name(tree, operator) in _OPS_WITH_WEIGHTS
            if wanted and buffers and all(_fits(tree, tensor) for tensor in constants.values()):
                matrices[number, position] = buffers
            else:
                exact |= buffers
    # Storing shared weights in both widths would make the file larger.
    return {place for place, buffers in matrices.items() if not buffers & exact}


def _float_constants(subgraph: Any, operator: Any) -> list[int]:
    tensors = ((index, subgraph.tensors[index]) for index in operator.inputs if index != ABSENT)
    return [index for index, tensor in tensors if tensor.type == _FLOAT32 and tensor.buffer and not tensor.isVariable]


def _fits(tree: Any, tensor: Any) -> bool:
    if tensor.sparsity:
        return False
    weights = values(tree, tensor)
    return bool(max(-weights.min(), weights.max()) <= np.finfo(np.float16).max)


def _store_as_half(tree: Any, subgraph: Any, index: int) -> Any:
    """Returns the node that turns it back into float32."""
    half, unpacked = copy.copy(subgraph.tensors[index]), copy.copy(subgraph.tensors[index])
    half.buffer = add_buffer(tree, values(tree, half).astype(np.float16))
    half.name, half.type, unpacked.buffer = half.name + b"_fp16", _FLOAT16, 0
    first = len(subgraph.tensors)
    subgraph.tensors += [half, unpacked]
    return schema.OperatorT(code_for(tree, "DEQUANTIZE"), inputs=[first], outputs=[first + 1])


def widen_weights(source: Any) -> Any:
    """The model with float32 constants in place of float16 ones, or `source` itself where it has none."""
    if not any(tensor.type == _FLOAT16 for subgraph in source.subgraphs for tensor in subgraph.tensors or []):
        return source
    tree = editable(source)
    for number, subgraph in enumerate(tree.subgraphs):
        remaining = []
        for operator in subgraph.operators:
            half = subgraph.tensors[operator.inputs[0]] if op_name(tree, operator) == "DEQUANTIZE" else None
            if half is not None and half.type == _FLOAT16 and half.buffer and not half.sparsity:
                widened = values(tree, half).astype(np.float32)
                subgraph.tensors[operator.outputs[0]].buffer = add_buffer(tree, widened)
            else:
                remaining.append(operator)
        subgraph.operators = remaining
        drop_unused_tensors(tree, number)
    return tree
