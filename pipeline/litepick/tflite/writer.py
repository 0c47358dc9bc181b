"""Writes a graph as a .tflite file, through the object API of LiteRT's schema.

Whatever the graph has no field for is taken from the file that it was read from, so nothing is lost. Saving also raises
each op's version to what it needs, stores equal constants once, and lists only the op codes that are used: a runtime
refuses a file for any op code that it lacks, even an unused one.
"""

import hashlib
import io
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as generated

from litepick.core.errors import ModelError
from litepick.tflite import schema
from litepick.tflite.attachments import append_attachments
from litepick.tflite.flatbuffer import Buffer, Damaged, PastTheEnd, Table
from litepick.tflite.graph import MIN_RUNTIME_METADATA, Graph, Node, Signature, Subgraph
from litepick.tflite.reader import OpCode, read_op_codes, read_options, read_quantization
from litepick.tflite.tensor import ABSENT, Tensor
from litepick.tflite.versions import runtime_needed, true_version

_SCHEMA_VERSION = 3
# The schema asks for this with `force_align`, which the generated Python ignores.
_WEIGHT_ALIGNMENT = 16
_ROOM_FOR_THE_GRAPH = 2**20
_OP_NUMBERS = {op: number for number, op in schema.OPS.items()}
_DTYPE_NUMBERS = {dtype: number for number, dtype in schema.DTYPES.items()}
# The reader skips some parts of a file, so damage there shows only when they are copied.
_SIGNS_OF_DAMAGE = (struct.error, ValueError, TypeError, IndexError, Damaged, PastTheEnd)


def save_graph(graph: Graph, path: Path) -> None:
    """Writes the graph as a .tflite. `path` may be the file that the graph was read from."""
    content, attachments = pack(as_tree(graph)), graph.attachments
    # A graph or an interpreter may still map the old file, so it must be replaced and not overwritten.
    path.unlink(missing_ok=True)
    with path.open("w+b") as file:
        _write(file, content, attachments)


def graph_bytes(graph: Graph) -> bytes:
    file = io.BytesIO()
    _write(file, pack(as_tree(graph)), graph.attachments)
    return file.getvalue()


def as_tree(graph: Graph, *, share_constants: bool = True) -> Any:
    """Returns the graph as the schema's `ModelT`, in which nodes and tensors have the indices that they have here."""
    return _TreeBuilder(share_constants).model(graph)


def pack(tree: Any) -> memoryview:
    """Serializes a `ModelT`, with its weights aligned as the kernels need them."""
    buffers = tree.buffers
    tree.buffers = [_AlignedBuffer(buffer.data) for buffer in buffers]
    try:
        # A builder grows by doubling, which would hold a large model three times over. So it is sized up front.
        weights = sum(len(buffer.data) for buffer in tree.buffers)
        builder = flatbuffers.Builder(weights + weights // 16 + _ROOM_FOR_THE_GRAPH)
        builder.Finish(tree.Pack(builder), file_identifier=b"TFL3")
    finally:
        tree.buffers = buffers
    return memoryview(builder.Bytes)[builder.Head() :]


def operator_code(op: str, version: int) -> Any:
    """Returns the schema's entry for a builtin op."""
    number = _OP_NUMBERS[op] if op in _OP_NUMBERS else int(op.removeprefix("BUILTIN_"))
    # Runtimes from before 2021 read only the one-byte field.
    old_number = min(number, generated.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES)
    return generated.OperatorCodeT(builtinCode=number, deprecatedBuiltinCode=old_number, version=version)


def _write(file: IO[bytes], content: memoryview, attachments: Mapping[str, bytes]) -> None:
    file.write(content)
    append_attachments(file, attachments)


class _TreeBuilder:
    def __init__(self, share_constants: bool) -> None:
        self._share_constants = share_constants
        self._buffers: list[Any] = [generated.BufferT()]  # the first is always empty
        self._buffer_by_digest: dict[bytes, int] = {}
        self._codes: dict[OpCode, int] = {}
        self._stored_codes: dict[Buffer, list[OpCode]] = {}

    def model(self, graph: Graph) -> Any:
        model = _unpacked(graph.stored, "Model", without=("Subgraphs", "Buffers"))
        model.version = model.version or _SCHEMA_VERSION
        index_of = [
            {ABSENT: -1} | {tensor: index for index, tensor in enumerate(subgraph.tensors)}
            for subgraph in graph.subgraphs
        ]
        model.subgraphs = list(map(self._subgraph, graph.subgraphs, index_of))
        model.operatorCodes = list(map(_code_entry, self._codes))
        model.signatureDefs = [_signature(entry, index_of[entry.subgraph]) for entry in graph.signatures.values()]
        model.metadata = [generated.MetadataT(name, self._add_buffer(data)) for name, data in self._metadata(graph)]
        # `metadataBuffer` is the deprecated form of `metadata`, and its indices no longer hold.
        model.buffers, model.metadataBuffer = self._buffers, None
        return model

    def _metadata(self, graph: Graph) -> Iterable[tuple[str, memoryview]]:
        metadata = dict(graph.metadata)
        has_same_ops = graph.stored is not None and set(self._codes) == self._used_codes(graph.stored)
        if MIN_RUNTIME_METADATA in metadata and not has_same_ops:
            needed = runtime_needed(list(graph.all_nodes()))
            metadata[MIN_RUNTIME_METADATA] = memoryview(needed.encode().ljust(16, b"\0"))
        return metadata.items()

    def _used_codes(self, model: Table) -> set[OpCode]:
        return {self._code_of(operator) for subgraph in model.tables(2) for operator in subgraph.tables(3)}

    def _code_of(self, operator: Table) -> OpCode:
        if operator.file not in self._stored_codes:
            self._stored_codes[operator.file] = read_op_codes(operator.file.root())
        return self._stored_codes[operator.file][int(operator.number(0, "I"))]

    def _subgraph(self, subgraph: Subgraph, index_of: Mapping[Tensor, int]) -> Any:
        entry = _unpacked(subgraph.stored, "SubGraph", without=("Tensors", "Operators"))
        entry.tensors = [self._tensor(tensor, index_of) for tensor in subgraph.tensors]
        entry.operators = [self._operator(node, index_of) for node in subgraph.nodes]
        entry.inputs, entry.outputs = _indices(subgraph.inputs, index_of), _indices(subgraph.outputs, index_of)
        return entry

    def _tensor(self, tensor: Tensor, index_of: Mapping[Tensor, int]) -> Any:
        stored = tensor.stored
        entry = _unpacked(stored, "Tensor")
        if stored is None or stored.text(3) != tensor.name:
            entry.name = tensor.name.encode()
        entry.name, entry.hasRank = entry.name or b"", entry.hasRank or stored is None
        entry.type = _DTYPE_NUMBERS.get(tensor.dtype, entry.type)
        entry.shape, entry.isVariable = list(tensor.shape), tensor.is_variable
        if entry.shapeSignature is None or tuple(entry.shapeSignature) != tensor.shape_signature:
            entry.shapeSignature = list(tensor.shape_signature) if -1 in tensor.shape_signature else None
        entry.sparsity = entry.sparsity if tensor.is_sparse else None
        entry.buffer = 0 if tensor.data is None or entry.externalBuffer else self._constant(tensor.data)
        if tensor.quantization != (read_quantization(stored.table(4)) if stored else None):
            entry.quantization = _quantization(tensor)
        if tensor.block_parameters:
            details = entry.quantization.details
            details.scales, details.zeroPoints = _indices(tensor.block_parameters, index_of)
        return entry

    def _constant(self, data: memoryview) -> int:
        if not self._share_constants:
            return self._add_buffer(data)
        digest = hashlib.sha256(data).digest()
        if digest not in self._buffer_by_digest:
            self._buffer_by_digest[digest] = self._add_buffer(data)
        return self._buffer_by_digest[digest]

    def _add_buffer(self, data: memoryview) -> int:
        self._buffers.append(generated.BufferT(data=np.frombuffer(data, np.uint8)))
        return len(self._buffers) - 1

    def _operator(self, node: Node, index_of: Mapping[Tensor, int]) -> Any:
        # A record of another op says nothing about this node.
        stored = node.stored if node.stored and self._code_of(node.stored).op == node.op else None
        entry = _unpacked(stored, "Operator")
        code = OpCode(node.op, true_version(node), node.is_custom)
        entry.opcodeIndex = self._codes.setdefault(code, len(self._codes))
        entry.inputs, entry.outputs = _indices(node.inputs, index_of), _indices(node.outputs, index_of)
        if node.intermediates or entry.intermediates is not None:
            entry.intermediates = _indices(node.intermediates, index_of)
        entry.customOptions = None if node.custom_options is None else np.frombuffer(node.custom_options, np.uint8)
        entry.largeCustomOptionsOffset = entry.largeCustomOptionsSize = 0
        if node.options and (stored is None or node.options != read_options(stored, node.op)):
            _set_options(entry, node)
        return entry


def _unpacked(stored: Table | None, kind: str, without: Iterable[str] = ()) -> Any:
    """Returns a record of the file as the schema's object of that kind, or an empty object for None.

    The vectors named in `without` are left out, because unpacking them would take most of the time for nothing.
    """
    if stored is None:
        return getattr(generated, f"{kind}T")()
    view = getattr(generated, kind)
    if without:
        view = type(kind, (view,), {f"{vector}IsNone": lambda _: True for vector in without})
    try:
        return stored.unpack(view, getattr(generated, f"{kind}T"))
    except _SIGNS_OF_DAMAGE as error:
        raise ModelError(f"The model is damaged ({error}). Copy, download or convert it again.") from error


def _indices(tensors: Iterable[Tensor], index_of: Mapping[Tensor, int]) -> list[int]:
    return [index_of[tensor] for tensor in tensors]


def _quantization(tensor: Tensor) -> Any:
    if tensor.quantization is None:
        return None
    scales, zero_points, axis = tensor.quantization
    # The schema packs an array at once, but a list one number at a time.
    scale, zero_point = np.array(scales, np.float32), np.array(zero_points, np.int64)
    return generated.QuantizationParametersT(scale=scale, zeroPoint=zero_point, quantizedDimension=axis)


def _code_entry(code: OpCode) -> Any:
    if not code.is_custom:
        return operator_code(code.op, code.version)
    entry = operator_code("CUSTOM", code.version)
    entry.customCode = code.op.removesuffix(schema.CUSTOM_SUFFIX)
    return entry


def _signature(signature: Signature, index_of: Mapping[Tensor, int]) -> Any:
    inputs, outputs = (
        [generated.TensorMapT(name, index_of[tensor]) for name, tensor in side.items()]
        for side in (signature.inputs, signature.outputs)
    )
    return generated.SignatureDefT(inputs, outputs, signature.key, signature.subgraph)


def _set_options(operator: Any, node: Node) -> None:
    options = operator.builtinOptions or operator.builtinOptions2
    if options is None:
        table = options_table(node.op)
        options = getattr(generated, f"{table}T")()
        if hasattr(generated.BuiltinOptions, table):
            operator.builtinOptionsType, operator.builtinOptions = getattr(generated.BuiltinOptions, table), options
        else:
            operator.builtinOptions2Type, operator.builtinOptions2 = getattr(generated.BuiltinOptions2, table), options
    for option in schema.OPTIONS[node.op]:
        value = node.options[option.name]
        if option.choices:
            # The reader gives a choice that it does not know as its number.
            value = int(next((number for number, name in option.choices.items() if name == value), value))
        first, *rest = option.name.split("_")
        setattr(options, first + "".join(map(str.title, rest)), list(value) if isinstance(value, tuple) else value)


def options_table(op: str) -> str:
    """Returns the name of the schema's table that holds this op's options."""
    wanted = f"{schema.OPTIONS_TABLES.get(op, op.replace('_', ''))}Options".lower()
    tables: list[str] = [*vars(generated.BuiltinOptions), *vars(generated.BuiltinOptions2)]
    return next(name for name in tables if name.lower() == wanted)


class _AlignedBuffer:
    """Stands in for the schema's `BufferT` while a model is packed."""

    def __init__(self, data: Any) -> None:
        # An empty vector still makes a tensor a constant, such as the shape of a scalar.
        self.has_data = data is not None
        self.data = memoryview(data if self.has_data and len(data) else b"").cast("B")

    def Pack(self, builder: flatbuffers.Builder) -> Any:
        size = len(self.data)
        if self.has_data:
            builder.StartVector(1, size, _WEIGHT_ALIGNMENT)
            builder.head -= size
            memoryview(builder.Bytes)[builder.head : builder.head + size] = self.data
            vector = builder.EndVector()
        generated.BufferStart(builder)
        if self.has_data:
            generated.BufferAddData(builder, vector)
        return generated.BufferEnd(builder)
