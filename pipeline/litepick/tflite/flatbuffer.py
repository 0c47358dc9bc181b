"""Reads FlatBuffers tables with every offset checked.

The official Python runtime checks nothing, imports numpy, and is several times slower.
"""

import struct
from typing import Any

_OFFSET = struct.Struct("<I")
_SCALARS = {code: struct.Struct(f"<{code}") for code in "?bBHiIqQf"}
# Tables may share a vector, so a small file could otherwise unfold into gigabytes.
_MAX_DECODED_BYTES = 256 * 2**20


class PastTheEnd(Exception):
    """The buffer refers to bytes that it does not have."""


class Damaged(Exception):
    """The buffer contradicts itself. The message says how."""


class Buffer:
    def __init__(self, data: memoryview) -> None:
        self.data = data
        self._layouts: dict[int, tuple[int, ...]] = {}
        self._allowance = min(8 * len(data) + 2**20, _MAX_DECODED_BYTES)

    def root(self) -> "Table":
        return Table(self, self.number("I", 0))

    def view(self, start: int, length: int) -> memoryview:
        if start + length > len(self.data):
            raise PastTheEnd
        return self.data[start : start + length]

    def number(self, code: str, position: int) -> Any:
        try:
            return _SCALARS[code].unpack_from(self.data, position)[0]
        except struct.error:
            raise PastTheEnd from None

    def numbers(self, code: str, start: int, count: int) -> tuple[Any, ...]:
        return struct.unpack(f"<{count}{code}", self.decodable(start, count * _SCALARS[code].size))

    def decodable(self, start: int, length: int) -> memoryview:
        """A view that the caller is about to turn into Python objects."""
        view = self.view(start, length)
        self._allowance -= length
        if self._allowance < 0:
            raise Damaged("its tables unfold into far more data than a model's can")
        return view

    def layout(self, position: int) -> tuple[int, ...]:
        """A vtable: where each field lies within its table, or 0 if it was left out."""
        if position not in self._layouts:
            if position < 0:
                raise Damaged("a table starts before the file does")
            fields = max(self.number("H", position) // 2 - 2, 0)
            self._layouts[position] = self.numbers("H", position + 4, fields)
        return self._layouts[position]


class Table:
    """Fields are named by their place in the schema, and types by their `struct` code."""

    __slots__ = ("_layout", "file", "position")

    def __init__(self, buffer: Buffer, position: int) -> None:
        self.file = buffer
        self.position = position
        self._layout = buffer.layout(position - buffer.number("i", position))

    def has(self, field: int) -> bool:
        return field < len(self._layout) and self._layout[field] != 0

    def number(self, field: int, code: str, default: Any = 0) -> Any:
        return self.file.number(code, self.position + self._layout[field]) if self.has(field) else default

    def table(self, field: int) -> "Table | None":
        return Table(self.file, self._follow(field)) if self.has(field) else None

    def count(self, field: int) -> int:
        """The length of a vector of tables."""
        start, count = self._vector(field)
        self.file.view(start, count * _OFFSET.size)
        return count

    def tables(self, field: int) -> list["Table"]:
        start, count = self._vector(field)
        offsets = self.file.numbers("I", start, count)
        return [Table(self.file, start + place * _OFFSET.size + offset) for place, offset in enumerate(offsets)]

    def numbers(self, field: int, code: str) -> tuple[Any, ...]:
        return self.file.numbers(code, *self._vector(field)) if self.has(field) else ()

    def text(self, field: int) -> str:
        return str(self.file.decodable(*self._vector(field)), "utf-8", "replace")

    def blob(self, field: int) -> memoryview | None:
        """A vector of bytes, not copied."""
        return self.file.view(*self._vector(field)) if self.has(field) else None

    def unpack(self, view: Any, kind: Any) -> Any:
        """Returns this table as an object of a schema's generated code: `view` reads it, and `kind` holds it."""
        reader = view()
        reader.Init(self.file.data, self.position)
        return kind.InitFromObj(reader)

    def targets(self) -> dict[int, int]:
        """Where each field points, in a table that holds no numbers."""
        targets = {field: self._follow(field) for field in range(len(self._layout)) if self.has(field)}
        for target in targets.values():
            self.file.view(target, _OFFSET.size)
        return targets

    def swap_tables(self, field: int, first: int, second: int) -> None:
        """Exchanges two entries of a vector of tables. The buffer must be writable."""
        start, _ = self._vector(field)
        tables = self.tables(field)
        for place, table in ((first, tables[second]), (second, tables[first])):
            entry = start + place * _OFFSET.size
            _OFFSET.pack_into(self.file.data, entry, table.position - entry)

    def _follow(self, field: int) -> int:
        position = self.position + self._layout[field]
        return position + int(self.file.number("I", position))

    def _vector(self, field: int) -> tuple[int, int]:
        if not self.has(field):
            return 0, 0
        position = self._follow(field)
        return position + _OFFSET.size, self.file.number("I", position)
