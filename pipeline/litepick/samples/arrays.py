"""Reads samples from an .npz or .npy file, a few at a time.

`numpy.load` would hold a whole array in memory, or map it, and mapped pages count as the process's memory too.
"""

import math
import sys
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from litepick.config.samples import SampleSettings
from litepick.core.errors import SampleError
from litepick.records.rows import Array
from litepick.records.source import TensorSpec
from litepick.samples.notices import Finding
from litepick.samples.sample_set import Sample, SampleSet, match_names

NPY_MAGIC = b"\x93NUMPY"
ZIP_MAGIC = b"PK"
MAX_SAMPLE_BYTES = 512 * 2**20
_MAX_ARRAYS = 1000
_CHUNK_BYTES = 2**20
_MAX_HELD_BYTES = 32 * 2**20  # limits the samples that a scan gathers at once from a column-major array
# These are the errors that zipfile, zlib and numpy's header parser raise on a damaged or encrypted file.
_DAMAGED_FILE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    EOFError,
    OSError,
    ValueError,
    RuntimeError,
    SyntaxError,
)


class ArraySamples(SampleSet):
    def __init__(self, path: Path, settings: SampleSettings, inputs: list[TensorSpec], *, zipped: bool) -> None:
        super().__init__(str(path))
        self._path, self._zipped = path, zipped
        with self._open() as arrays:
            shapes = {name: array.shape[1:] for name, array in arrays.items()}
            self._names = match_names(shapes, inputs, settings.label, self.origin)
            used = [*self._names.inputs.values(), *filter(None, [self._names.label])]
            counts = {name: arrays[name].checked_count() for name in used}
            held = sum(arrays[name].bytes_held_per_sample for name in used)
        self._scan_step = max(_MAX_HELD_BYTES // held, 1) if held else sys.maxsize
        if len(set(counts.values())) > 1:
            listed = ", ".join(f"{count} in {name!r}" for name, count in counts.items())
            raise SampleError(f"The arrays in {path} differ in length: {listed}. Each needs one entry per sample.")
        self._count = counts[used[0]]
        if self._names.unused and not self._names.label:
            self.note(Finding.UNUSED_ARRAYS, len(self._names.unused), map(repr, self._names.unused))

    def count(self) -> int:
        return self._count

    def scan(self) -> Iterator[Sample]:
        for start in range(0, self._count, self._scan_step):
            yield from self.read(range(self._count)[start : start + self._scan_step])

    def read(self, numbers: Sequence[int]) -> Iterator[Sample]:
        with self._open() as arrays:
            columns = {spec: arrays[name].read(numbers) for spec, name in self._names.inputs.items()}
            labels = arrays[self._names.label].read(numbers) if self._names.label else None
            for number in numbers:
                inputs = {name: next(column) for name, column in columns.items()}
                yield Sample(f"Sample {number} of {self.origin}", inputs, next(labels) if labels else None)

    @contextmanager
    def _open(self) -> Iterator[dict[str, "_StoredArray"]]:
        try:
            with ExitStack() as stack:
                if not self._zipped:
                    file = stack.enter_context(self._path.open("rb"))
                    yield {"x": _StoredArray(file, self._path.stat().st_size, self.origin)}
                    return
                archive = stack.enter_context(zipfile.ZipFile(self._path))
                members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
                if not 0 < len(members) <= _MAX_ARRAYS:
                    raise SampleError(
                        f"{self.origin} holds {len(members):,} NumPy arrays, and must hold 1 to {_MAX_ARRAYS:,}. "
                        "Save one per input with numpy.savez. If it is a zip of pictures, unpack it."
                    )
                yield {
                    member.filename.removesuffix(".npy"): _StoredArray(
                        stack.enter_context(archive.open(member)),
                        member.file_size,
                        f"{member.filename} in {self.origin}",
                    )
                    for member in members
                }
        except _DAMAGED_FILE_ERRORS as error:
            raise SampleError(f"{self.origin} is cut off or damaged ({error}). Save or download it again.") from error


class _StoredArray:
    def __init__(self, file: IO[bytes], size: int, title: str) -> None:
        self._file, self._title = file, title
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        self.shape, self._is_column_major, self._dtype = read_header(file)
        self._data_bytes = size - file.tell()

    @property
    def bytes_held_per_sample(self) -> int:
        """The memory that `read` holds for each sample that it is asked for. Only a column-major array needs any."""
        return math.prod(self.shape[1:]) * self._dtype.itemsize if self._is_column_major else 0

    def checked_count(self) -> int:
        """Returns the number of samples, after checking the array's type, its shape and its size."""
        if self._dtype.hasobject:
            raise SampleError(
                f"{self._title} holds pickled Python objects, which litepick never loads, since they can run code. "
                "Save it with .astype('float32'), or .astype(str) for text labels; pad samples to one length."
            )
        if self._dtype.kind not in "biufSU" or not self.shape or min(self.shape) < 0 or not self._dtype.itemsize:
            raise SampleError(
                f"{self._title} is of type {self._dtype} and shape {list(self.shape)}. "
                "Save plain numbers, with a first axis that counts the samples."
            )
        if math.prod(self.shape[1:]) * self._dtype.itemsize > MAX_SAMPLE_BYTES:
            raise SampleError(f"One sample of {self._title} is over the limit of {MAX_SAMPLE_BYTES >> 20} MB.")
        if math.prod(self.shape) * self._dtype.itemsize > self._data_bytes:
            raise EOFError(f"{self._title} has too few bytes for the shape {list(self.shape)}")
        return self.shape[0]

    def read(self, numbers: Sequence[int]) -> Iterator[Array]:
        shape, size = self.shape[1:], math.prod(self.shape[1:])
        if self._is_column_major:
            # pandas saves arrays column by column. Each sample is then scattered over the file, so all the samples that
            # were asked for are gathered in one pass.
            gathered = np.empty((len(numbers), size), self._dtype)
            for column in range(size):
                gathered[:, column] = self._column(np.asarray(numbers))
            yield from (values.reshape(shape, order="F") for values in gathered)
            return
        position = 0
        for number in numbers:
            self._skip((number - position) * size)
            yield self._read_values(size).reshape(shape)
            position = number + 1

    def _column(self, numbers: Array) -> Array:
        count, step = self.shape[0], max(_CHUNK_BYTES // self._dtype.itemsize, 1)
        parts = []
        for start in range(0, count, step):
            chunk = self._read_values(min(step, count - start))
            parts.append(chunk[numbers[(numbers >= start) & (numbers < start + step)] - start])
        return np.concatenate(parts)

    def _read_values(self, values: int) -> Array:
        return np.frombuffer(self._file.read(values * self._dtype.itemsize), self._dtype, values)

    def _skip(self, values: int) -> None:
        size = values * self._dtype.itemsize
        if not isinstance(self._file, zipfile.ZipExtFile):
            self._file.seek(size, 1)
            return
        # Read instead of seeking, since Python 3.12 loses its place when it seeks in two uncompressed members of one
        # zip by turns.
        for left in range(size, 0, -_CHUNK_BYTES):
            self._file.read(min(left, _CHUNK_BYTES))
