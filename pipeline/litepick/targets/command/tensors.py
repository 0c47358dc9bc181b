"""Writes samples to files for the user's program, and reads its output files as arrays."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from litepick.records.rows import Array, Row
from litepick.targets.bench import CandidateFailed
from litepick.targets.command.protocol import TensorFile
from litepick.tflite.session import dequantize, quantize
from litepick.tflite.tensor import Tensor

_NUMERIC_DTYPES = {"bool", "float16", "float32", "float64"} | {
    f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)
}
_MAX_OUTPUT_BYTES = 2**30


def write_samples(samples: Sequence[Row], inputs: Mapping[str, Tensor], folder: Path) -> list[dict[str, TensorFile]]:
    """Writes a file for each input of each sample.

    `inputs` is empty for a Core ML model, whose values need no quantizing.
    """

    def write(file: Path, values: Array, tensor: Tensor | None) -> TensorFile:
        if tensor and tensor.dtype in _NUMERIC_DTYPES:
            values = quantize(values, tensor.dtype, tensor.scale, tensor.zero_point)
        file.write_bytes(values.tobytes())
        return TensorFile(path=str(file), dtype=values.dtype.name, shape=list(values.shape))

    return [
        {
            name: write(folder / f"input_{number}_{index}.bin", values, inputs.get(name))
            for index, (name, values) in enumerate(sample.items())
        }
        for number, sample in enumerate(samples)
    ]


def read_outputs(files: Mapping[str, TensorFile], outputs: Mapping[str, Tensor], folder: Path) -> Row:
    row = {name: _read(name, file, folder) for name, file in files.items()}
    for name in row.keys() & outputs.keys():
        row[name] = dequantize(row[name], outputs[name].scale, outputs[name].zero_point)
    return row


def _read(name: str, described: TensorFile, folder: Path) -> Array:
    try:
        if described.dtype not in _NUMERIC_DTYPES:
            raise ValueError(f"{described.dtype!r} is not one of {', '.join(sorted(_NUMERIC_DTYPES))}")
        file = (folder / described.path).resolve()
        if not file.is_relative_to(folder.resolve()) or not file.is_file():
            raise ValueError("its path names no file in the job's folder")
        size, expected = file.stat().st_size, math.prod(described.shape) * np.dtype(described.dtype).itemsize
        if size > _MAX_OUTPUT_BYTES:
            raise ValueError(f"it is over the limit of {_MAX_OUTPUT_BYTES >> 20} MB")
        if size != expected:
            raise ValueError(f"its file has {size} bytes, and its shape and type call for {expected}")
        return np.fromfile(file, described.dtype).reshape(described.shape)
    except (OSError, ValueError) as error:
        problem = error.strerror if isinstance(error, OSError) else error
        raise CandidateFailed("failed", f"the command's output {name!r} cannot be read: {problem}") from error
