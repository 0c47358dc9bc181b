"""Reads a .tflite file as a graph, with no ML framework and without copying its weights."""

import mmap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from litepick.core.errors import ModelError, suggest
from litepick.tflite import schema
from litepick.tflite.flatbuffer import Buffer, Damaged, PastTheEnd, Table
from litepick.tflite.identify import HEAD_BYTES, reject_non_model, reject_non_tflite
from litepick.tflite.layers import name_layers
from litepick.tflite.nodes import ABSENT, Node, Quantization, Signature, Subgraph, Tensor

__all__ = ["ABSENT", "Graph", "Node", "Quantization", "Signature", "Subgraph", "Tensor", "read_graph"]

T = TypeVar("T")

MOST_NODES = 200_000
MOST_TENSORS = 600_000
MOST_SUBGRAPHS = 20_000
MOST_DIMENSIONS = 32
DEEPEST_NESTING = 32

# Its value names the types to compute in and then the one to add in, as in `fp16accfp16`.
FP16_METADATA = "reduced_precision_support"

_LONGEST_OP_NAME = 200
_BUILTINS = frozenset(schema.OPS.values())


@dataclass(eq=False)
class Graph:
    """It holds views of the file, so it cannot be pickled: pass a `Worker` the path."""

    subgraphs: tuple[Subgraph, ...]
    signatures: dict[str, Signature]  # empty in older files
    metadata: dict[str, memoryview]
    data: memoryview  # the whole file

    def subgraph(self, signature: str | None = None) -> Subgraph:
        """The subgraph behind a signature; the first one for None."""
        if signature is None:
            return self.subgraphs[0]
        if signature not in self.signatures:
            choices = suggest(signature, self.signatures) if self.signatures else "It has none, so name none."
            raise ModelError(f"The model has no signature {signature!r}. {choices}")
        return self.subgraphs[self.signatures[signature].subgraph]

    def reachable(self, start: Subgraph) -> list[Subgraph]:
        """`start`, then the loop bodies, branches and initialisers that it runs, however deep."""
        found = [start]
        seen = {start.index}
        for subgraph in found:
            for index in (index for node in subgraph.nodes for index in node.calls):
                if index not in seen:
                    seen.add(index)
                    found.append(self.subgraphs[index])
        return found

    def other_signatures(self, signature: str) -> list[str]:
        """Those that are more than another name for this one."""
        return [key for key, other in self.signatures.items() if other.subgraph != self.signatures[signature].subgraph]

    @property
    def asks_for_fp16(self) -> bool:
        """XNNPACK then computes in half precision, on processors that can."""
        return bytes(self.metadata.get(FP16_METADATA, b"")[:64]).partition(b"acc")[0].replace(b"bf16", b"") == b"fp16"

    @property
    def min_runtime(self) -> str | None:
        """The oldest TensorFlow Lite that runs it, as the converter recorded it."""
        return bytes(self.metadata.get("min_runtime_version", b"")[:32]).rstrip(b"\0").decode(errors="replace") or None


class _OverLimit(Exception):
    pass


class _OpCode(NamedTuple):
    op: str
    version: int
    is_custom: bool


def read_graph(model: Path | bytes) -> Graph:
    """Raises `ModelError`, and nothing else, for anything but a whole .tflite within the limits above."""
    name, data = (str(model), _map(model)) if isinstance(model, Path) else ("The model", memoryview(model))
    reject_non_tflite(bytes(data[:HEAD_BYTES]), name)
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


def _map(path: Path) -> memoryview:
    reject_non_model(path)
    if path.is_dir():
        raise ModelError(f"{path} is a folder, not a .tflite model. Give a SavedModel to `litepick init` instead.")
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


# From here on, a number passed to a `Table` is the field's place in TensorFlow Lite's schema.fbs.


def _graph(file: Buffer) -> Graph:
    model = file.root()
    model.text(3)  # the description, which may be what a cut has taken
    _hold_to(MOST_SUBGRAPHS, model.count(2), "subgraphs")
    _hold_to(MOST_SUBGRAPHS, max(model.count(6), model.count(7)), "signatures or metadata entries")
    tables = model.tables(2)
    if not tables:
        raise Damaged("it has no subgraph")
    _hold_to(MOST_NODES, max(sum(table.count(3) for table in tables), model.count(1)), "nodes")
    _hold_to(MOST_TENSORS, max(sum(table.count(0) for table in tables), model.count(4)), "tensors")
    buffers = [_buffer(table, file) for table in model.tables(4)] or [None]
    codes = [_op_code(table) for table in model.tables(1)]
    subgraphs = tuple(_subgraph(index, table, buffers, codes) for index, table in enumerate(tables))
    _check_nesting(subgraphs)
    name_layers(subgraphs)
    signatures = [_signature(table, subgraphs) for table in model.tables(7)]
    entries = {table.text(0): _pick(buffers, table.number(1, "I"), "buffer") for table in model.tables(6)}
    metadata = {name: data for name, data in entries.items() if data is not None}
    return Graph(subgraphs, {signature.key: signature for signature in signatures}, metadata, file.data)


def _hold_to(limit: int, count: int, things: str) -> None:
    if count > limit:
        raise _OverLimit(f"{count:,} {things}, and the limit is {limit:,}")


def _pick(items: Sequence[T], index: int, kind: str) -> T:
    if not 0 <= index < len(items):
        raise Damaged(f"it refers to {kind} {index}, but has {len(items)}")
    return items[index]


def _buffer(table: Table, file: Buffer) -> memoryview | None:
    # Large models keep their weights after the flatbuffer. An offset of 1 is the converter's placeholder.
    offset = table.number(1, "Q")
    return file.view(offset, table.number(2, "Q")) if offset > 1 else table.blob(0)


def _op_code(table: Table) -> _OpCode:
    # Codes under 127 may be only in the older one-byte field.
    code = max(table.number(0, "b"), table.number(3, "i"))
    op = schema.OPS.get(code, f"BUILTIN_{code}")
    name, version = table.text(1)[:_LONGEST_OP_NAME], table.number(2, "i", 1)
    if op != "CUSTOM":
        return _OpCode(op, version, is_custom=False)
    # A custom op that borrows a builtin's name must not be taken for it.
    return _OpCode(f"{name} (custom)" if name in _BUILTINS else name or op, version, is_custom=True)


def _subgraph(index: int, table: Table, buffers: list[memoryview | None], codes: list[_OpCode]) -> Subgraph:
    tensors = tuple(_tensor(place, entry, buffers) for place, entry in enumerate(table.tables(0)))
    nodes = tuple(_node(place, entry, tensors, codes) for place, entry in enumerate(table.tables(3)))
    inputs, outputs = _operands(table, 1, tensors), _operands(table, 2, tensors)
    subgraph = Subgraph(index, table.text(4), tensors, nodes, inputs, outputs)
    _check_order(subgraph)
    return subgraph


def _tensor(index: int, table: Table, buffers: list[memoryview | None]) -> Tensor:
    shape = table.numbers(0, "i")
    _hold_to(MOST_DIMENSIONS, len(shape), "dimensions in one tensor")
    code, buffer = table.number(1, "b"), table.number(2, "I")
    data = _pick(buffers, buffer, "buffer")
    if table.number(10, "I"):
        data = memoryview(b"")  # a constant that is kept in another file
    elif not data and 0 not in shape:
        data = None
    return Tensor(
        index,
        name=table.text(3),
        dtype=schema.DTYPES.get(code) or f"type {code}",
        shape=shape,
        shape_signature=table.numbers(7, "i") or shape,
        quantization=_quantization(table.table(4)),
        data=data,
        buffer=buffer,
        is_variable=table.number(5, "?", False),
        is_sparse=table.has(6),
    )


def _quantization(table: Table | None) -> Quantization | None:
    if table is None or not (scales := table.numbers(2, "f")):
        return None
    return Quantization(scales, table.numbers(3, "q") or (0,) * len(scales), table.number(6, "i"))


def _node(index: int, table: Table, tensors: tuple[Tensor, ...], codes: list[_OpCode]) -> Node:
    code = _pick(codes, table.number(0, "I"), "operator code")
    table.blob(5)  # custom options are not read, but must be whole
    stored = table.table(4) or table.table(12)
    options = {
        option.name: _option(stored, place, option) for place, option in enumerate(schema.OPTIONS.get(code.op, ()))
    }
    inputs, outputs = _operands(table, 1, tensors), _operands(table, 2, tensors)
    return Node(index, code.op, code.version, inputs, outputs, options, code.is_custom)


def _option(table: Table | None, place: int, option: schema.Option) -> Any:
    if table is None:
        value = option.default
    elif option.code == "ints":
        value = table.numbers(place, "i")
    elif option.code == "text":
        value = table.text(place)
    else:
        value = table.number(place, option.code, option.default)
    return option.choices.get(value, str(value)) if option.choices else value


def _operands(table: Table, field: int, tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return tuple(ABSENT if index == -1 else _pick(tensors, index, "tensor") for index in table.numbers(field, "i"))


def _signature(table: Table, subgraphs: tuple[Subgraph, ...]) -> Signature:
    subgraph = _pick(subgraphs, table.number(4, "I"), "subgraph")

    def by_name(field: int) -> dict[str, Tensor]:
        return {entry.text(0): _pick(subgraph.tensors, entry.number(1, "I"), "tensor") for entry in table.tables(field)}

    return Signature(table.text(2), subgraph.index, by_name(0), by_name(1))


def _check_order(subgraph: Subgraph) -> None:
    """Everything downstream walks the nodes once, in order."""
    producers = subgraph.producers
    for node in subgraph.nodes:
        for tensor in node.inputs:
            if tensor in producers and producers[tensor].index >= node.index and not tensor.is_variable:
                raise Damaged(f"node {node.index} reads tensor {tensor.index} before it is written")


def _check_nesting(subgraphs: tuple[Subgraph, ...]) -> None:
    callees = {
        subgraph: {_pick(subgraphs, index, "subgraph") for node in subgraph.nodes for index in node.calls}
        for subgraph in subgraphs
    }
    level = set(subgraphs)
    for _ in range(DEEPEST_NESTING + 1):
        level = {callee for caller in level for callee in callees[caller]}
    if level:
        raise _OverLimit(f"control flow that calls itself, or is nested past the limit of {DEEPEST_NESTING} levels")
