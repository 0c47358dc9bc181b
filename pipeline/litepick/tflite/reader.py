"""Reads a .tflite file as a graph, with no ML framework and without copying its weights."""

import mmap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from litepick.core.errors import ModelError
from litepick.core.model_files import check_model_files
from litepick.tflite import schema
from litepick.tflite.flatbuffer import Buffer, Damaged, PastTheEnd, Table
from litepick.tflite.graph import Graph, Node, Signature, Subgraph
from litepick.tflite.layers import name_layers
from litepick.tflite.tensor import ABSENT, Quantization, Tensor

T = TypeVar("T")

# These limits bound the time and memory that reading a file can take.
MAX_NODES = 200_000
MAX_TENSORS = 600_000
MAX_SUBGRAPHS = 20_000
MAX_DIMENSIONS = 32
MAX_NESTING_DEPTH = 32

_MAX_OP_NAME_LENGTH = 200
_BUILTINS = frozenset(schema.OPS.values())
# These two kinds of quantization details keep their scales and zero points in two other tensors.
_BLOCKWISE, _MULTI_AXIS = 2, 3


class _OverLimit(Exception):
    """The model exceeds one of the limits above. The message completes "The model has ..."."""


class OpCode(NamedTuple):
    op: str
    version: int
    is_custom: bool


def read_graph(model: Path | bytes) -> Graph:
    """Reads a file or its bytes. Raises `ModelError` unless it is a complete .tflite within the limits above."""
    name, data = (str(model), _memory_map(model)) if isinstance(model, Path) else ("The model", memoryview(model))
    reject_non_tflite(data, name)
    try:
        return _graph(Buffer(data))
    except PastTheEnd:
        raise ModelError(
            f"{name} is cut off: it refers to data beyond its {len(data):,} bytes. Copy or download it again."
        ) from None
    except Damaged as error:
        raise ModelError(f"{name} is damaged: {error}. Copy, download or convert it again.") from None
    except _OverLimit as error:
        raise ModelError(f"{name} has {error}. Split or simplify the model.") from None


def reject_non_tflite(data: bytes | memoryview, name: str) -> None:
    """Raises `ModelError` unless `data` starts as a .tflite does, with a four-byte offset and then the TFL3 mark."""
    offset, mark = bytes(data[:4]), bytes(data[4:8])
    if mark == b"TFL3":
        return
    # The offset is a small little-endian number, so its last two bytes are zero.
    if b"TFL3".startswith(mark) and not any(offset[2:]):
        raise ModelError(f"{name} is cut off after {len(data)} bytes. Copy or download it again.")
    raise ModelError(f"{name} is not a .tflite model: it lacks the TFL3 mark. Check the path, or export it again.")


def _memory_map(path: Path) -> memoryview:
    check_model_files(path, [path])
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


# From here on, a number passed to a `Table` is the field's position in TensorFlow Lite's schema.fbs.


def _graph(file: Buffer) -> Graph:
    model = file.root()
    # The description is read only to check that it is there, since it may be all that a truncated file has lost.
    model.text(3)
    _check_limit(MAX_SUBGRAPHS, model.count(2), "subgraphs")
    _check_limit(MAX_SUBGRAPHS, max(model.count(6), model.count(7)), "signatures or metadata entries")
    tables = model.tables(2)
    if not tables:
        raise Damaged("it has no subgraph")
    _check_limit(MAX_NODES, max(sum(table.count(3) for table in tables), model.count(1)), "nodes")
    _check_limit(MAX_TENSORS, max(sum(table.count(0) for table in tables), model.count(4)), "tensors")
    buffers = [_buffer(table, file) for table in model.tables(4)] or [None]
    codes = read_op_codes(model)
    subgraphs = tuple(_subgraph(index, table, buffers, codes) for index, table in enumerate(tables))
    _check_nesting(subgraphs)
    name_layers(subgraphs)
    signatures = [_signature(table, subgraphs) for table in model.tables(7)]
    entries = {table.text(0): _checked_item(buffers, table.number(1, "I"), "buffer") for table in model.tables(6)}
    metadata = {name: data for name, data in entries.items() if data is not None}
    return Graph(subgraphs, {signature.key: signature for signature in signatures}, metadata, model)


def _check_limit(limit: int, count: int, noun: str) -> None:
    if count > limit:
        raise _OverLimit(f"{count:,} {noun}, and the limit is {limit:,}")


def _checked_item(items: Sequence[T], index: int, noun: str) -> T:
    if not 0 <= index < len(items):
        raise Damaged(f"it refers to {noun} {index}, but has {len(items)}")
    return items[index]


def _buffer(table: Table, file: Buffer) -> memoryview | None:
    # Large models keep their weights after the flatbuffer. An offset of 1 is the converter's placeholder.
    offset = table.number(1, "Q")
    return file.view(offset, table.number(2, "Q")) if offset > 1 else table.blob(0)


def read_op_codes(model: Table) -> list[OpCode]:
    return [_op_code(table) for table in model.tables(1)]


def _op_code(table: Table) -> OpCode:
    # Older files store the code only in the deprecated one-byte field, which holds codes up to 127.
    code = max(table.number(0, "b"), table.number(3, "i"))
    op = schema.OPS.get(code, f"BUILTIN_{code}")
    name, version = table.text(1)[:_MAX_OP_NAME_LENGTH], table.number(2, "i", 1)
    if op != "CUSTOM":
        return OpCode(op, version, is_custom=False)
    if name in _BUILTINS:  # A custom op must not be mistaken for the builtin of the same name.
        name += schema.CUSTOM_SUFFIX
    return OpCode(name or op, version, is_custom=True)


def _subgraph(index: int, table: Table, buffers: list[memoryview | None], codes: list[OpCode]) -> Subgraph:
    tensors = tuple(_tensor(position, entry, buffers) for position, entry in enumerate(table.tables(0)))
    for tensor in tensors:
        if tensor.stored and "int" in tensor.dtype and not tensor.quantization:
            tensor.block_parameters = _block_parameters(tensor.stored.table(4), tensors)
    nodes = tuple(_node(position, entry, tensors, codes) for position, entry in enumerate(table.tables(3)))
    inputs, outputs = _operands(table, 1, tensors), _operands(table, 2, tensors)
    subgraph = Subgraph(index, table.text(4), tensors, nodes, inputs, outputs, table)
    _check_order(subgraph)
    return subgraph


def _tensor(index: int, table: Table, buffers: list[memoryview | None]) -> Tensor:
    shape = table.numbers(0, "i")
    _check_limit(MAX_DIMENSIONS, len(shape), "dimensions in one tensor")
    code, data = table.number(1, "b"), _checked_item(buffers, table.number(2, "I"), "buffer")
    if table.number(10, "I"):
        data = memoryview(b"")  # a constant that is kept in another file
    elif not data and 0 not in shape:
        data = None  # An empty buffer means that the tensor is not a constant, unless it has no elements.
    return Tensor(
        index,
        name=table.text(3),
        dtype=schema.DTYPES.get(code) or f"type {code}",
        shape=shape,
        shape_signature=table.numbers(7, "i") or shape,
        quantization=read_quantization(table.table(4)),
        data=data,
        is_variable=table.number(5, "?", False),
        is_sparse=table.has(6),
        stored=table,
    )


def read_quantization(table: Table | None) -> Quantization | None:
    if table is None or not (scales := table.numbers(2, "f")):
        return None
    return Quantization(scales, table.numbers(3, "q") or (0,) * len(scales), table.number(6, "i"))


def _block_parameters(quantization: Table | None, tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    if quantization is None or quantization.number(4, "B") not in (_BLOCKWISE, _MULTI_AXIS):
        return ()
    details = quantization.table(5)
    indices = [details.number(field, "i") for field in (0, 1)] if details else []
    return tuple(ABSENT if index == -1 else _checked_item(tensors, index, "tensor") for index in indices)


def _node(index: int, table: Table, tensors: tuple[Tensor, ...], codes: list[OpCode]) -> Node:
    code = _checked_item(codes, table.number(0, "I"), "operator code")
    inputs, outputs = _operands(table, 1, tensors), _operands(table, 2, tensors)
    options = read_options(table, code.op)
    node = Node(index, code.op, code.version, inputs, outputs, options, code.is_custom, stored=table)
    # Like large weights, large custom options lie after the flatbuffer.
    offset = table.number(9, "Q")
    node.custom_options = table.file.view(offset, table.number(10, "Q")) if offset > 1 else table.blob(5)
    if table.has(8):
        node.intermediates = _operands(table, 8, tensors)
    return node


def read_options(operator: Table, op: str) -> dict[str, Any]:
    # The schema has two unions of options, because a union can have only so many member types.
    stored = operator.table(4) or operator.table(12)
    return {
        option.name: _option(stored, position, option) for position, option in enumerate(schema.OPTIONS.get(op, ()))
    }


def _option(table: Table | None, position: int, option: schema.Option) -> Any:
    if table is None:
        value = option.default
    elif option.code.startswith("*"):
        value = table.numbers(position, option.code[1:])
    elif option.code == "text":
        value = table.text(position)
    else:
        value = table.number(position, option.code, option.default)
    return option.choices.get(value, str(value)) if option.choices else value


def _operands(table: Table, field: int, tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return tuple(
        ABSENT if index == -1 else _checked_item(tensors, index, "tensor") for index in table.numbers(field, "i")
    )


def _signature(table: Table, subgraphs: tuple[Subgraph, ...]) -> Signature:
    subgraph = _checked_item(subgraphs, table.number(4, "I"), "subgraph")

    def by_name(field: int) -> dict[str, Tensor]:
        return {
            entry.text(0): _checked_item(subgraph.tensors, entry.number(1, "I"), "tensor")
            for entry in table.tables(field)
        }

    return Signature(table.text(2), subgraph.index, by_name(0), by_name(1))


def _check_order(subgraph: Subgraph) -> None:
    """Checks that every tensor is written before it is read, which the rest of litepick relies on."""
    producers = subgraph.producers
    for node in subgraph.nodes:
        for tensor in node.inputs:
            if tensor in producers and producers[tensor].index >= node.index and not tensor.is_variable:
                raise Damaged(f"node {node.index} reads tensor {tensor.index} before it is written")


def _check_nesting(subgraphs: tuple[Subgraph, ...]) -> None:
    """Checks that calls between subgraphs end within the limit on depth, which also rules out recursion."""
    callees = {
        subgraph: {_checked_item(subgraphs, index, "subgraph") for node in subgraph.nodes for index in node.calls}
        for subgraph in subgraphs
    }
    # Each pass follows the calls one level deeper. Any subgraph that is left at the end is nested too deeply.
    level = set(subgraphs)
    for _ in range(MAX_NESTING_DEPTH + 1):
        level = {callee for caller in level for callee in callees[caller]}
    if level:
        raise _OverLimit(f"control flow that calls itself, or is nested past the limit of {MAX_NESTING_DEPTH} levels")
