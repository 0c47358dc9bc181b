"""Reads a .pt2 without PyTorch, and writes the copy that PyTorch is given.

The copy holds one program and its weights. So the example inputs, which are a pickle, and any compiled library never
reach PyTorch, and it cannot read an entry differently from how it was checked here.
"""

import json
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from litepick.core.errors import ModelError
from litepick.core.model_files import MAX_MODEL_BYTES
from litepick.core.model_formats import EXPORT_LINES
from litepick.sources.pytorch.program import BFLOAT16, FLOAT16, FLOAT32, Program
from litepick.sources.signature import DEFAULT_SIGNATURE, choose_signature

MAX_PROGRAM_BYTES = 256 * 2**20
_DEFAULT_PROGRAM = "model"
_COPIED_ENTRIES = ("archive_format", "archive_version", ".data/version", "byteorder")
_PAYLOADS = ("weights", "constants")


class Archive:
    def __init__(self, path: Path, label: str, signature: str | None = None) -> None:
        self.label = label
        self._path = path
        with self._opened() as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_MODEL_BYTES:
                raise ModelError(f"{label} unpacks to more than the limit of {MAX_MODEL_BYTES >> 30} GB.")
            names = archive.namelist()
            self._root = next((name for name in names if name.endswith("/archive_format")), "").rpartition("/")[0]
            programs = self._program_names(names)
            self.signature, self.warnings = choose_signature(list(programs), signature, label)
            name = programs[self.signature]
            self.program = Program(self._read_json(archive, f"models/{name}.json"))
            # Where and how each tensor is stored, by its kind and then by its name in the model.
            self.payloads: dict[str, dict[str, Any]] = {
                kind: self._read_json(archive, _config_entry(kind, name))["config"] for kind in _PAYLOADS
            }

    def write_copy(self, path: Path, program: dict[str, Any]) -> None:
        """Writes an archive with `program` and its tensors, all on the CPU and with 16-bit floats as float32."""
        with self._opened() as archive, zipfile.ZipFile(path, "w") as copy:
            for entry in _COPIED_ENTRIES:
                copy.writestr(f"archive/{entry}", archive.read(f"{self._root}/{entry}"))
            copy.writestr(f"archive/models/{_DEFAULT_PROGRAM}.json", _portable_json(program))
            copy.writestr(f"archive/data/sample_inputs/{_DEFAULT_PROGRAM}.pt", b"")
            for kind, payloads in self.payloads.items():
                copy.writestr(f"archive/{_config_entry(kind, _DEFAULT_PROGRAM)}", _portable_json({"config": payloads}))
                for file, payload in {payload["path_name"]: payload for payload in payloads.values()}.items():
                    with (
                        archive.open(f"{self._root}/data/{kind}/{file}") as stored,
                        copy.open(f"archive/data/{kind}/{file}", "w", force_zip64=True) as written,
                    ):
                        dtype = None if payload["use_pickle"] else payload["tensor_meta"]["dtype"]
                        if dtype in (FLOAT16, BFLOAT16):
                            written.write(_as_float32(stored.read(), dtype))
                        else:
                            shutil.copyfileobj(stored, written, 2**20)

    def _program_names(self, entries: list[str]) -> dict[str, str]:
        """Returns the name of each program in the archive, by its signature."""
        folder = f"{self._root}/models/"
        names = [entry.removeprefix(folder).removesuffix(".json") for entry in entries if entry.startswith(folder)]
        names = [name for name in names if name]  # an archive that was zipped again lists its folders too
        if not self._root or any(f"{self._root}/data/weights/{name}.pt" in entries for name in names):
            raise ModelError(
                f"{self.label} was saved by PyTorch 2.8 or older, which pickles the weights. "
                f"Export it again with 2.9 or later:\n{EXPORT_LINES}"
            )
        if not names:
            raise ModelError(
                f"{self.label} holds no exported program. It may be an AOTInductor package, which is compiled code. "
                f"Save the program itself:\n{EXPORT_LINES}"
            )
        return {DEFAULT_SIGNATURE if name == _DEFAULT_PROGRAM else name: name for name in names}

    def _read_json(self, archive: zipfile.ZipFile, name: str) -> Any:
        entry = archive.getinfo(f"{self._root}/{name}")
        if entry.file_size > MAX_PROGRAM_BYTES:
            raise ModelError(f"{self.label} has a graph over the limit of {MAX_PROGRAM_BYTES >> 20} MB. Split it.")
        return json.loads(archive.read(entry))

    @contextmanager
    def _opened(self) -> Iterator[zipfile.ZipFile]:
        with reading(self.label), zipfile.ZipFile(self._path) as archive:
            yield archive


@contextmanager
def reading(label: str) -> Iterator[None]:
    """Reports a damaged archive. The JSON is not validated, so a missing or mistyped field raises one of these."""
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, LookupError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise ModelError(
            f"{label} is damaged, or not in a form that litepick knows ({type(error).__name__}: {str(error)[:200]}). "
            "Copy it or export it again."
        ) from error


def _config_entry(kind: str, program: str) -> str:
    return f"data/{kind}/{program}_{kind}_config.json"


def _portable_json(document: dict[str, Any]) -> str:
    def on_cpu_in_float32(entry: dict[str, Any]) -> dict[str, Any]:
        if entry.keys() == {"type", "index"} and isinstance(entry["type"], str):
            return {"type": "cpu", "index": None}
        widened = (key for key in ("dtype", "as_scalar_type") if entry.get(key) in (FLOAT16, BFLOAT16))
        return entry | dict.fromkeys(widened, FLOAT32)

    return json.dumps(json.loads(json.dumps(document), object_hook=on_cpu_in_float32))


def _as_float32(stored: bytes, dtype: int) -> bytes:
    if dtype == FLOAT16:
        return np.frombuffer(stored, "<f2").astype("<f4").tobytes()
    # A bfloat16 is the upper half of a float32.
    return bytes((np.frombuffer(stored, "<u2").astype("<u4") << 16).data)
