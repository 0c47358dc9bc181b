"""Reads FlatBuffers tables with every offset checked.

litepick does not use the official Python runtime for this, because it checks nothing, imports NumPy, and is several
times slower.
"""

import struct
from typing import Any

_OFFSET = struct.Struct("<I")
_SCALARS = {code: struct.Struct(f"<{code}") for code in "?bBHiIqQf"}
# Many tables can point to the same vector, so a small file could decode to gigabytes of Python objects. The bytes that
# may be decoded are therefore limited to a multiple of the file's size plus a margin, and to a fixed maximum.
_MAX_DECODED_BYTES_PER_BYTE = 8
_DECODING_MARGIN_BYTES = 2**20
_MAX_DECODED_BYTES = 256 * 2**20


class PastTheEnd(Exception):
    """The buffer refers to bytes that it does not have."""


class Damaged(Exception):
    """The buffer contradicts itself. The message says how."""


class Buffer:
    def __init__(self, data: memoryview) -> None:
        self.data = data
        self._vtables: dict[int, tuple[int, ...]] = {}
        self._decodable_bytes_left = min(
            _MAX_DECODED_BYTES_PER_BYTE * len(data) + _DECODING_MARGIN_BYTES, _MAX_DECODED_BYTES
        )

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
        return struct.unpack(f"<{count}{code}", self.view_to_decode(start, count * _SCALARS[code].size))

    def view_to_decode(self, start: int, length: int) -> memoryview:
        """Returns bytes that the caller will turn into Python objects, and counts them against the limit."""
        view = self.view(start, length)
        self._decodable_bytes_left -= length
        if self._decodable_bytes_left < 0:
            raise Damaged("its tables unfold into far more data than a model's can")
        return view

    def vtable(self, position: int) -> tuple[int, ...]:
        """Returns the vtable at `position`. It holds each field's offset within its table, or 0 for an absent field."""
        if position not in self._vtables:
            if position < 0:
                raise Damaged("a table starts before the file does")
            # A vtable is an array of 16-bit numbers: its own size in bytes, the table's size, and then the offsets.
            field_count = max(self.number("H", position) // 2 - 2, 0)
            self._vtables[position] = self.numbers("H", position + 4, field_count)
        return self._vtables[position]


class Table:
    """One table in a buffer. Methods take a field as its position in the schema, and a type as its `struct` code."""

    __slots__ = ("_vtable", "file", "position")

    def __init__(self, buffer: Buffer, position: int) -> None:
        self.file = buffer
        self.position = position
        self._vtable = buffer.vtable(position - buffer.number("i", position))

    def has(self, field: int) -> bool:
        return field < len(self._vtable) and self._vtable[field] != 0

    def number(self, field: int, code: str, default: Any = 0) -> Any:
        return self.file.number(code, self.position + self._vtable[field]) if self.has(field) else default

    def table(self, field: int) -> "Table | None":
        return Table(self.file, self._follow(field)) if self.has(field) else None

    def count(self, field: int) -> int:
        """Returns the length of a vector of tables, after checking that the vector fits in the buffer."""
        start, count = self._vector(field)
        self.file.view(start, count * _OFFSET.size)
        return count

    def tables(self, field: int) -> list["Table"]:
        start, count = self._vector(field)
        offsets = self.file.numbers("I", start, count)
        return [Table(self.file, start + index * _OFFSET.size + offset) for index, offset in enumerate(offsets)]

    def numbers(self, field: int, code: str) -> tuple[Any, ...]:
        return self.file.numbers(code, *self._vector(field)) if self.has(field) else ()

    def text(self, field: int) -> str:
        return str(self.file.view_to_decode(*self._vector(field)), "utf-8", "replace")

    def blob(self, field: int) -> memoryview | None:
        """Returns a vector of bytes without copying it, or None if the field is absent."""
        return self.file.view(*self._vector(field)) if self.has(field) else None

    def unpack(self, reader_class: Any, object_class: Any) -> Any:
        """Converts this table with a schema's generated code, given its two classes, such as `Tensor` and `TensorT`."""
        reader = reader_class()
        reader.Init(self.file.data, self.position)
        return object_class.InitFromObj(reader)

    def targets(self) -> dict[int, int]:
        """Returns the position that each field points to. The table must hold only offsets, and no inline numbers."""
        targets = {field: self._follow(field) for field in range(len(self._vtable)) if self.has(field)}
        for target in targets.values():
            self.file.view(target, _OFFSET.size)
        return targets

    def swap_tables(self, field: int, first: int, second: int) -> None:
        """Exchanges two entries of a vector of tables. The buffer must be writable."""
        start, _ = self._vector(field)
        tables = self.tables(field)
        for index, table in ((first, tables[second]), (second, tables[first])):
            entry = start + index * _OFFSET.size
            _OFFSET.pack_into(self.file.data, entry, table.position - entry)

    def _follow(self, field: int) -> int:
        position = self.position + self._vtable[field]
        return position + int(self.file.number("I", position))

    def _vector(self, field: int) -> tuple[int, int]:
        """Returns the position of a vector's first element, and its length. An absent vector is empty."""
        if not self.has(field):
            return 0, 0
        position = self._follow(field)
        return position + _OFFSET.size, self.file.number("I", position)
