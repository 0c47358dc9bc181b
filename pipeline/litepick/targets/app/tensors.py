"""Converts a file's inputs and outputs to and from the raw bytes that the loaders pass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from litepick.records.manifest import Binding
from litepick.records.rows import Array, Row
from litepick.records.source import Quantization
from litepick.targets.bench import BenchJob, CandidateFailed
from litepick.targets.coreml.features import features_of
from litepick.tflite.reader import read_graph
from litepick.tflite.session import dequantize, quantize
from litepick.tflite.state import is_stateful
from litepick.tflite.tensor import Tensor

_INTERFACE_CACHE: dict[tuple[str, str], "Interface"] = {}


@dataclass(frozen=True)
class Interface:
    inputs: list[Binding]
    outputs: list[Binding]
    stateful: bool = False

    @property
    def refusal(self) -> str | None:
        unsupported = [tensor for tensor in (*self.inputs, *self.outputs) if tensor.dtype not in np.sctypeDict]
        return (
            f"the loaders cannot pass {unsupported[0].name!r}, whose type is {unsupported[0].dtype}"
            if unsupported
            else None
        )

    def encode(self, sample: Row) -> dict[str, bytes]:
        return {
            tensor.name: quantize(sample[tensor.name], tensor.dtype, *_scale_and_zero_point(tensor)).tobytes()
            for tensor in self.inputs
        }

    def decode(self, pieces: Sequence[bytes], samples: int) -> list[Row]:
        """Returns a row per sample. `pieces` has the first sample's outputs in the manifest's order, and so on."""
        if len(pieces) != samples * len(self.outputs):
            raise CandidateFailed("failed", f"{len(pieces)} outputs came back for {samples} samples")
        remaining = iter(pieces)
        return [{tensor.name: _values(next(remaining), tensor) for tensor in self.outputs} for _ in range(samples)]


def interface_of(job: BenchJob) -> Interface:
    """Returns the interface of the job's file.

    It is cached, since hundreds of tasks share a few files and a large graph is slow to read.
    """
    key = (job.artifact.sha256, job.signature)
    if key not in _INTERFACE_CACHE:
        _INTERFACE_CACHE[key] = _of_tflite(job) if job.artifact.format == "tflite" else _of_core_ml(job)
    return _INTERFACE_CACHE[key]


def _of_tflite(job: BenchJob) -> Interface:
    def binding(name: str, tensor: Tensor) -> Binding:
        quantization = Quantization(scale=tensor.scale, zero_point=tensor.zero_point) if tensor.scale else None
        return Binding(name=name, shape=list(tensor.shape), dtype=tensor.dtype, index=0, quantization=quantization)

    graph = read_graph(Path(job.artifact.path))
    signature = graph.signatures[job.signature]
    inputs, outputs = ([binding(*item) for item in named.items()] for named in (signature.inputs, signature.outputs))
    return Interface(inputs, outputs, is_stateful(graph, job.signature))


def _of_core_ml(job: BenchJob) -> Interface:
    inputs, outputs = (
        [Binding(**dict(feature.source), feature=feature.converted) for feature in features]
        for features in features_of(job.artifact)
    )
    return Interface(inputs, outputs)


def _scale_and_zero_point(tensor: Binding) -> tuple[float, int]:
    return (tensor.quantization.scale, tensor.quantization.zero_point) if tensor.quantization else (0, 0)


def _values(data: bytes, tensor: Binding) -> Array:
    """Decodes one output.

    It stays flat if its size differs from the shape in the file, as a detector's may, and the accuracy check then
    judges the size.
    """
    if len(data) % np.dtype(tensor.dtype).itemsize:
        raise CandidateFailed("failed", f"the output {tensor.name!r} has {len(data)} bytes, and is {tensor.dtype}")
    values = np.frombuffer(data, tensor.dtype)
    shaped = values.reshape(tensor.shape) if values.size == math.prod(tensor.shape) else values
    return dequantize(shaped, *_scale_and_zero_point(tensor))
