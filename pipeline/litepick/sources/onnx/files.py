"""Recognizes an ONNX file, reads its metadata, and finds the files in which it keeps its weights.

`init` needs these before onnx is installed, and `configure` needs them in every run, where it may import no NumPy.
So this module steps through the protocol buffer's fields by itself, and skips the weights.
"""

import hashlib
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from litepick.core.errors import ModelError
from litepick.core.files import sha256
from litepick.core.model_files import check_model_files

# The wire types of a protocol buffer's fields, and the sizes in bytes of those that have a fixed one.
_VARINT, _BYTES = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_MAX_VARINT_BYTES = 10

# The field numbers below are those of onnx.proto.
_GRAPH_FIELD, _METADATA_FIELD = 7, 14
_WIRE_TYPES_OF_A_MODEL = {1: _VARINT, 5: _VARINT} | dict.fromkeys((2, 3, 4, 6, 7, 8, 14, 20, 25, 26), _BYTES)
# For each kind of message, these are the fields that can lead to a tensor's external data, and the kind of each.
_INNER_MESSAGES = {
    "model": {_GRAPH_FIELD: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor", 15: "sparse tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse tensor", 23: "sparse tensor"},
    "sparse tensor": {1: "tensor", 2: "tensor"},
    "tensor": {13: "external data"},
}
_KEY_FIELD, _VALUE_FIELD = 1, 2


class _Field(NamedTuple):
    number: int
    wire_type: int
    start: int
    end: int  # in a file that was cut off, this may lie past the end


def is_onnx(path: Path) -> bool:
    """Whether the file starts as an ONNX model does, or is named as one and is no .tflite. It may be damaged."""
    if not path.is_file():
        return False
    try:
        with _mapped(path) as data:
            if path.suffix.lower() == ".onnx":
                return data[4:8] != b"TFL3"
            for field in _fields(data, 0, len(data)):
                if _WIRE_TYPES_OF_A_MODEL.get(field.number) != field.wire_type:
                    return False
                if field.number == _GRAPH_FIELD:
                    return True
    except (OSError, ValueError):
        pass
    return False


def weight_files(model: Path) -> list[Path]:
    """Returns the files that hold an ONNX model's external weights. A model of any other format has none.

    The files need not exist. Raises `ModelError` for a damaged model, and for a file outside the model's folder.
    """
    if not is_onnx(model):
        return []
    try:
        with _mapped(model) as data:
            locations = set(_locations(data, "model", 0, len(data)))
    except (ValueError, RecursionError) as error:
        raise damaged(str(model)) from error
    return sorted({weight_file(model, location) for location in locations})


def require_weight_files(model: Path) -> list[Path]:
    """Works as `weight_files` does, and raises `ModelError` for a file that is missing or is only a placeholder."""
    files = weight_files(model)
    for file in files:
        if not file.exists():
            raise ModelError(f"{model} keeps its weights in {file}, which does not exist. Copy that file too.")
    check_model_files(model, files)
    return files


def weight_file(model: Path, location: str) -> Path:
    """Returns the file that a tensor names, or raises `ModelError` if that is outside the model's folder."""
    relative = Path(os.path.normpath(location))
    file = model.parent / relative
    is_plain_name = "\0" not in location and not relative.is_absolute() and relative.parts[:1] not in ((), ("..",))
    # In the Hugging Face cache, the model and its weights are both links into one other folder.
    folders = (model.parent.resolve(), model.resolve().parent)
    if not is_plain_name or not any(Path(os.path.realpath(file)).is_relative_to(folder) for folder in folders):
        raise ModelError(
            f"{model} keeps weights in {location!r}, which leads outside the model's folder. "
            "Save the model with its weights in a file beside it."
        )
    return file


def sha256_with_weights(model: Path) -> str:
    """Returns the hash of a model of any format. If it has external weights, the hash covers those files too."""
    hashes = [sha256(file) for file in (model, *require_weight_files(model))]
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()


def metadata_of(model: Path) -> dict[str, str]:
    try:
        with _mapped(model) as data:
            fields = (field for field in _fields(data, 0, len(data)) if field.number == _METADATA_FIELD)
            return dict(_entry(data, field.start, field.end) for field in fields)
    except ValueError as error:
        raise damaged(str(model)) from error


def damaged(label: str) -> ModelError:
    return ModelError(f"{label} is cut off or damaged, or is not an ONNX model. Copy, download or export it again.")


@contextmanager
def _mapped(path: Path) -> Iterator[mmap.mmap]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data


def _locations(data: mmap.mmap, kind: str, start: int, end: int) -> Iterator[str]:
    """Yields the location of each external tensor in a message of this kind. Raises `ValueError` for a damaged one."""
    for field in _fields(data, start, end):
        if field.end > end:
            raise ValueError("A field is longer than its message.")
        inner = _INNER_MESSAGES[kind].get(field.number) if field.wire_type == _BYTES else None
        if inner == "external data":
            key, value = _entry(data, field.start, field.end)
            if key == "location":
                yield value
        elif inner:
            yield from _locations(data, inner, field.start, field.end)


def _entry(data: mmap.mmap, start: int, end: int) -> tuple[str, str]:
    """Reads a message that holds a key and a value."""
    texts = {
        field.number: data[field.start : field.end].decode(errors="replace") for field in _fields(data, start, end)
    }
    return texts.get(_KEY_FIELD, ""), texts.get(_VALUE_FIELD, "")


def _fields(data: mmap.mmap, position: int, end: int) -> Iterator[_Field]:
    while position < end:
        tag, start = _varint(data, position)
        number, wire_type = divmod(tag, 8)
        if wire_type == _VARINT:
            _, position = _varint(data, start)
        elif wire_type == _BYTES:
            length, start = _varint(data, start)
            position = start + length
        elif wire_type in _FIXED_SIZES:
            position = start + _FIXED_SIZES[wire_type]
        else:
            raise ValueError("A field has an unknown wire type.")
        if number == 0:
            raise ValueError("A field has no number.")
        yield _Field(number, wire_type, start, position)


def _varint(data: mmap.mmap, position: int) -> tuple[int, int]:
    """Returns the number at `position`, and the position after it."""
    value = 0
    for count, byte in enumerate(data[position : position + _MAX_VARINT_BYTES]):
        value |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return value, position + count + 1
    raise ValueError("A number has no end.")
