"""Small edits to a .tflite's object tree (`schema.ModelT`). Weights are shared with the source, never copied."""

import copy
import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

Place = tuple[int, int]  # a node: its subgraph, then its position there
ABSENT = -1  # an optional input that is left out

_OP_NAMES: dict[int, str] = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_DTYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}
_LARGEST_OLD_CODE = schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES


def editable(tree: Any) -> Any:
    """A copy whose graph can be rewired. Each constant gets a buffer of its own, so it can be changed alone."""
    edited = copy.copy(tree)
    edited.buffers = [copy.copy(buffer) for buffer in tree.buffers]
    edited.operatorCodes = [copy.copy(code) for code in tree.operatorCodes or []]
    for code in edited.operatorCodes:
        # Files from before 2021 have only the one-byte field.
        code.builtinCode = max(code.builtinCode, code.deprecatedBuiltinCode)
    edited.metadata = copy.deepcopy(tree.metadata or [])
    edited.signatureDefs = copy.deepcopy(tree.signatureDefs or [])
    edited.subgraphs = [copy.copy(subgraph) for subgraph in tree.subgraphs]
    for subgraph in edited.subgraphs:
        subgraph.inputs, subgraph.outputs = list(subgraph.inputs or []), list(subgraph.outputs or [])
        subgraph.operators = [copy.copy(operator) for operator in subgraph.operators or []]
        for operator in subgraph.operators:
            operator.inputs, operator.outputs = list(operator.inputs or []), list(operator.outputs or [])
        subgraph.tensors = [copy.copy(tensor) for tensor in subgraph.tensors or []]
        for tensor in subgraph.tensors:
            tensor.name, tensor.shape = tensor.name or b"", tensor.shape or []
            data = tree.buffers[tensor.buffer].data
            is_constant = data is not None and (len(data) or 0 in tensor.shape)
            tensor.buffer = add_buffer(edited, data) if is_constant else 0
    return edited


def without_metadata(tree: Any, name: str) -> Any:
    changed = copy.copy(tree)
    changed.metadata = [entry for entry in tree.metadata or [] if entry.name != name.encode()]
    return changed


def op_name(tree: Any, operator: Any) -> str:
    return _OP_NAMES.get(tree.operatorCodes[operator.opcodeIndex].builtinCode, "UNKNOWN")


def code_for(tree: Any, op: str, version: int = 1) -> int:
    """The index of this builtin op's code, which is added if need be."""
    number = getattr(schema.BuiltinOperator, op)
    for index, code in enumerate(tree.operatorCodes):
        if (code.builtinCode, code.version) == (number, version) and code.customCode is None:
            return index
    tree.operatorCodes.append(schema.OperatorCodeT(builtinCode=number, version=version))
    return len(tree.operatorCodes) - 1


def add_buffer(tree: Any, data: Any) -> int:
    tree.buffers.append(schema.BufferT(data=np.frombuffer(data, np.uint8)))
    return len(tree.buffers) - 1


def values(tree: Any, tensor: Any) -> Any:
    """A constant's values, as they are stored."""
    return np.frombuffer(tree.buffers[tensor.buffer].data, _DTYPES[tensor.type]).reshape(tensor.shape)


def set_interface(tree: Any, number: int, replace: Callable[[int], int]) -> None:
    """Maps the tensors that a subgraph and its signatures take and give."""
    subgraph = tree.subgraphs[number]
    subgraph.inputs = [replace(index) for index in subgraph.inputs]
    subgraph.outputs = [replace(index) for index in subgraph.outputs]
    for entry in _signature_entries(tree, number):
        entry.tensorIndex = replace(entry.tensorIndex)


def _signature_entries(tree: Any, number: int) -> list[Any]:
    own = (signature for signature in tree.signatureDefs if signature.subgraphIndex == number)
    return [entry for signature in own for entry in [*(signature.inputs or []), *(signature.outputs or [])]]


def drop_unused_tensors(tree: Any, number: int) -> None:
    subgraph = tree.subgraphs[number]
    used = {*subgraph.inputs, *subgraph.outputs, *(entry.tensorIndex for entry in _signature_entries(tree, number))}
    for operator in subgraph.operators:
        used.update(operator.inputs, operator.outputs, operator.intermediates or [])
    # Blockwise weights keep their scales in a tensor that no op reads.
    blocks = [t.quantization.details for t in subgraph.tensors if t.quantization and t.quantization.details]
    used.update(block.scales for block in blocks)
    kept = sorted(used - {ABSENT})
    moved = {ABSENT: ABSENT} | {old: new for new, old in enumerate(kept)}
    subgraph.tensors = [subgraph.tensors[index] for index in kept]
    for block in blocks:
        block.scales = moved[block.scales]
    for operator in subgraph.operators:
        operator.inputs = [moved[index] for index in operator.inputs]
        operator.outputs = [moved[index] for index in operator.outputs]
        operator.intermediates = operator.intermediates and [moved[index] for index in operator.intermediates]
    set_interface(tree, number, moved.__getitem__)


def compact(tree: Any) -> None:
    """Stores equal constants once, and drops the buffers and op codes that nothing uses.

    A runtime refuses a file for any op code that it lacks, even an unused one.
    """
    buffers, found = [schema.BufferT()], dict[bytes, int]()
    for tensor in (tensor for subgraph in tree.subgraphs for tensor in subgraph.tensors if tensor.buffer):
        buffer = tree.buffers[tensor.buffer]
        tensor.buffer = found.setdefault(hashlib.sha256(buffer.data).digest(), len(buffers))
        if tensor.buffer == len(buffers):
            buffers.append(buffer)
    for entry in tree.metadata:
        buffers.append(tree.buffers[entry.buffer])
        entry.buffer = len(buffers) - 1
    # `metadataBuffer` is the deprecated form of `metadata`, with positions that no longer hold.
    tree.buffers, tree.metadataBuffer = buffers, None

    codes: dict[int, int] = {}
    for operator in (operator for subgraph in tree.subgraphs for operator in subgraph.operators):
        operator.opcodeIndex = codes.setdefault(operator.opcodeIndex, len(codes))
    tree.operatorCodes = [tree.operatorCodes[index] for index in codes]
    for code in tree.operatorCodes:
        code.deprecatedBuiltinCode = min(code.builtinCode, _LARGEST_OLD_CODE)


def stamp_versions(tree: Any) -> None:
    """`ModelFile` stamps them when it writes."""
