"""Reads and writes the parts of TFLite Support's metadata that describe pictures, sound and labels.

Android Studio, Netron and MediaPipe read this metadata. Its format is defined in metadata_schema.fbs.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import flatbuffers

from litepick.tflite.flatbuffer import Buffer, Damaged, PastTheEnd, Table
from litepick.tflite.graph import Graph

NAME = "TFLITE_METADATA"

# The positions of fields in the schema's tables, with one line for each table.
_MODEL_NAME, _SUBGRAPHS, _PARSER_VERSION = 0, 3, 7
_INPUTS, _OUTPUTS = 2, 3
_TENSOR_NAME, _CONTENT, _PROCESS_UNITS, _FILES = 0, 3, 4, 6
_FILE_NAME, _FILE_TYPE = 0, 2
_MEAN, _STD = 0, 1
_COLOUR_SPACE = 0
_SAMPLE_RATE, _CHANNEL_COUNT = 0, 1
_UNION_TYPE, _UNION_VALUE = 0, 1  # in the tables that start with a union: Content and ProcessUnit

# The values of the schema's unions and enums: kinds of content, of process unit, of file and of colour space.
_FEATURE, _IMAGE, _AUDIO = 1, 2, 4
_NORMALIZATION = 1
_AXIS_LABELS, _VALUE_LABELS = 2, 3
_COLOUR_SPACES = {"rgb": 1, "grey": 2}

_ALIGNMENT_BYTES = 16


@dataclass(frozen=True)
class Pixels:
    """Says that the model's input is `(pixel - mean) / std`, for pixel values from 0 to 255."""

    mean: list[float]
    std: list[float]
    channels: str | None = None  # the schema can record only `rgb` and `grey`


@dataclass(frozen=True)
class TensorNote:
    """The metadata to write for one input or output. Where a field is None, the existing metadata is kept."""

    name: str
    pixels: Pixels | None = None
    label_file: str | None = None


def stated_pixels(graph: Graph, subgraph: int, position: int) -> Pixels | None:
    """Returns the normalization that the metadata states for the input at `position`, or None if it states none.

    Damaged metadata also gives None rather than an error, because the model runs without it.
    """
    try:
        tensor = _root(graph).tables(_SUBGRAPHS)[subgraph].tables(_INPUTS)[position]
        normalizations = (_union_value(unit, _NORMALIZATION) for unit in tensor.tables(_PROCESS_UNITS))
        if (options := next(filter(None, normalizations), None)) is None:
            return None
        mean, std = list(options.numbers(_MEAN, "f")), list(options.numbers(_STD, "f"))
        image = _union_value(tensor.table(_CONTENT), _IMAGE)
        colour_space = image.number(_COLOUR_SPACE, "b") if image else None
    except (Damaged, PastTheEnd, LookupError):
        return None
    channels = next((name for name, code in _COLOUR_SPACES.items() if code == colour_space), None)
    is_usable = len(mean) == len(std) > 0 and all(map(math.isfinite, mean + std)) and all(std)
    return Pixels(mean, std, channels) if is_usable else None


def stated_sound_rate(graph: Graph, subgraph: int) -> int | None:
    """Returns the rate at which the subgraph's only input takes one channel of sound, if the metadata states it."""
    try:
        inputs = _root(graph).tables(_SUBGRAPHS)[subgraph].tables(_INPUTS)
        audio = _union_value(inputs[0].table(_CONTENT), _AUDIO) if len(inputs) == 1 else None
        if audio is None or audio.number(_CHANNEL_COUNT, "I") > 1:
            return None
        return int(audio.number(_SAMPLE_RATE, "I")) or None
    except (Damaged, PastTheEnd, LookupError):
        return None


def label_files(graph: Graph) -> list[str]:
    """Returns the names of the attached files that the metadata lists as an output's labels."""
    try:
        outputs = [output for subgraph in _root(graph).tables(_SUBGRAPHS) for output in subgraph.tables(_OUTPUTS)]
        return [file.text(_FILE_NAME) for output in outputs for file in output.tables(_FILES) if _is_labels(file)]
    except (Damaged, PastTheEnd, LookupError):
        return []


def with_notes(graph: Graph, name: str, subgraph: int, inputs: list[TensorNote], outputs: list[TensorNote]) -> bytes:
    """Returns the graph's metadata with these notes added, and everything else in it kept.

    The notes must be in the order of the subgraph's inputs and outputs. If the graph's metadata is missing or damaged,
    new metadata is written, with `name` as the model's name.
    """
    try:
        return _Writer(bytes(graph.metadata[NAME])).write(name, subgraph, inputs, outputs)
    except (Damaged, PastTheEnd, LookupError):
        return _Writer(b"").write(name, subgraph, inputs, outputs)


def _root(graph: Graph) -> Table:
    return Buffer(graph.metadata[NAME]).root()


def _union_value(table: Table | None, union_type: int) -> Table | None:
    """Returns the table that a union holds, or None if it holds another type."""
    return table.table(_UNION_VALUE) if table and table.number(_UNION_TYPE, "B") == union_type else None


def _is_labels(file: Table) -> bool:
    return file.number(_FILE_TYPE, "b") in (_AXIS_LABELS, _VALUE_LABELS)


class _Writer:
    """Writes new tables in front of the old metadata, and points to the old tables for whatever is unchanged.

    Fields from later versions of the schema therefore survive, although litepick cannot read them. The private methods
    return offsets as the builder counts them, which is from the end of the buffer.
    """

    def __init__(self, old: bytes) -> None:
        self._old = Buffer(memoryview(old)).root() if old else None
        self._builder = flatbuffers.Builder()
        padded = old + bytes(-len(old) % _ALIGNMENT_BYTES)
        self._builder.CreateByteVector(padded)
        self._old_size = len(padded)

    def write(self, name: str, subgraph: int, inputs: list[TensorNote], outputs: list[TensorNote]) -> bytes:
        old = self._old.tables(_SUBGRAPHS) if self._old else []
        old_table = old[subgraph] if subgraph < len(old) else None
        subgraphs = [self._offset_of_old(table) for table in old]
        subgraphs += [self._table({}) for _ in range(len(old), subgraph + 1)]
        tensors = {
            _INPUTS: self._tensors(old_table, _INPUTS, inputs),
            _OUTPUTS: self._tensors(old_table, _OUTPUTS, outputs),
        }
        subgraphs[subgraph] = self._table(tensors, old_table)
        fields = {} if self._old else {_MODEL_NAME: self._text(name), _PARSER_VERSION: self._text("1.0.0")}
        self._builder.Finish(self._table(fields | {_SUBGRAPHS: self._vector(subgraphs)}, self._old), b"M001")
        return bytes(self._builder.Output())

    def _tensors(self, subgraph: Table | None, field: int, notes: list[TensorNote]) -> int:
        old: Sequence[Table | None] = subgraph.tables(field) if subgraph else []
        old = old if len(old) == len(notes) else [None] * len(notes)
        return self._vector([self._tensor(note, old_table) for note, old_table in zip(notes, old, strict=True)])

    def _tensor(self, note: TensorNote, old: Table | None) -> int:
        fields = {} if old else {_TENSOR_NAME: self._text(note.name), _CONTENT: self._union(_FEATURE, self._table({}))}
        if note.pixels:
            colour_space = _COLOUR_SPACES.get(note.pixels.channels or "", 0)
            fields[_CONTENT] = self._union(_IMAGE, self._table({}, byte_fields={_COLOUR_SPACE: colour_space}))
            options = self._table({_MEAN: self._floats(note.pixels.mean), _STD: self._floats(note.pixels.std)})
            fields[_PROCESS_UNITS] = self._vector([self._union(_NORMALIZATION, options)])
        if note.label_file:
            labels = self._table({_FILE_NAME: self._text(note.label_file)}, byte_fields={_FILE_TYPE: _AXIS_LABELS})
            others = [self._offset_of_old(file) for file in (old.tables(_FILES) if old else []) if not _is_labels(file)]
            fields[_FILES] = self._vector([labels, *others])
        return self._table(fields, old)

    def _table(self, fields: Mapping[int, int], old: Table | None = None, byte_fields: Mapping[int, int] = {}) -> int:
        """Writes a table. `fields` holds offsets of other objects, and `byte_fields` holds one-byte numbers.

        Any other field of `old` is carried over, so all of that table's fields must be offsets.
        """
        # A position in the old metadata counts from its start, but the builder counts from the end.
        old_targets = old.targets() if old else {}
        fields = {field: self._old_size - target for field, target in old_targets.items()} | dict(fields)
        self._builder.StartObject(max([*fields, *byte_fields], default=0) + 1)
        for field, offset in fields.items():
            self._builder.PrependUOffsetTRelativeSlot(field, offset, 0)
        for field, number in byte_fields.items():
            self._builder.PrependUint8Slot(field, number, 0)
        return int(self._builder.EndObject())

    def _offset_of_old(self, table: Table) -> int:
        return self._old_size - table.position

    def _union(self, union_type: int, table: int) -> int:
        return self._table({_UNION_VALUE: table}, byte_fields={_UNION_TYPE: union_type})

    def _text(self, text: str) -> int:
        return int(self._builder.CreateString(text))

    def _floats(self, values: list[float]) -> int:
        return self._vector(values, self._builder.PrependFloat32)

    def _vector(self, items: Sequence[float], prepend: Any = None) -> int:
        """Writes a vector of four-byte items, which are offsets unless `prepend` writes another type."""
        self._builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            (prepend or self._builder.PrependUOffsetTRelative)(item)
        return int(self._builder.EndVector())
