"""A file's inputs and outputs as the loaders pass them: raw bytes by name."""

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

_KNOWN: dict[tuple[str, str], "Interface"] = {}


@dataclass(frozen=True)
class Interface:
    inputs: list[Binding]
    outputs: list[Binding]
    stateful: bool = False

    @property
    def refusal(self) -> str | None:
        odd = [one for one in (*self.inputs, *self.outputs) if one.dtype not in np.sctypeDict]
        return f"the loaders cannot pass {odd[0].name!r}, whose type is {odd[0].dtype}" if odd else None

    def encode(self, sample: Row) -> dict[str, bytes]:
        return {one.name: quantize(sample[one.name], one.dtype, *_steps(one)).tobytes() for one in self.inputs}

    def decode(self, pieces: Sequence[bytes], samples: int) -> list[Row]:
        """`pieces` has every output of the first sample, in the manifest's order, and then those of the next."""
        if len(pieces) != samples * len(self.outputs):
            raise CandidateFailed("failed", f"{len(pieces)} outputs came back for {samples} samples")
        remaining = iter(pieces)
        return [{one.name: _values(next(remaining), one) for one in self.outputs} for _ in range(samples)]


def interface_of(job: BenchJob) -> Interface:
    """Remembered, since hundreds of tasks share a few files and a large graph is slow to read."""
    key = (job.artifact.sha256, job.signature)
    if key not in _KNOWN:
        _KNOWN[key] = _of_tflite(job) if job.artifact.format == "tflite" else _of_core_ml(job)
    return _KNOWN[key]


def _of_tflite(job: BenchJob) -> Interface:
    def binding(name: str, tensor: Tensor) -> Binding:
        steps = Quantization(scale=tensor.scale, zero_point=tensor.zero_point) if tensor.scale else None
        return Binding(name=name, shape=list(tensor.shape), dtype=tensor.dtype, index=0, quantization=steps)

    graph = read_graph(Path(job.artifact.path))
    signature = graph.signatures[job.signature]
    inputs, outputs = ([binding(*item) for item in named.items()] for named in (signature.inputs, signature.outputs))
    return Interface(inputs, outputs, is_stateful(graph, job.signature))


def _of_core_ml(job: BenchJob) -> Interface:
    inputs, outputs = (
        [Binding(**dict(one.source), feature=one.converted) for one in features]
        for features in features_of(job.artifact)
    )
    return Interface(inputs, outputs)


def _steps(tensor: Binding) -> tuple[float, int]:
    return (tensor.quantization.scale, tensor.quantization.zero_point) if tensor.quantization else (0, 0)


def _values(data: bytes, tensor: Binding) -> Array:
    """Flat where the size is not the file's, as a detector's need not be. The accuracy check judges the size."""
    if len(data) % np.dtype(tensor.dtype).itemsize:
        raise CandidateFailed("failed", f"the output {tensor.name!r} has {len(data)} bytes, and is {tensor.dtype}")
    values = np.frombuffer(data, tensor.dtype)
    shaped = values.reshape(tensor.shape) if values.size == math.prod(tensor.shape) else values
    return dequantize(shaped, *_steps(tensor))
