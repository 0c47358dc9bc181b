"""Reads what `--output_filepath` holds: every output's bytes, end to end, with no header."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from litepick.core.errors import TargetError
from litepick.core.worker import Worker, WorkerFailed
from litepick.records.rows import Row
from litepick.targets.bench import BenchJob
from litepick.tflite.graph import Graph
from litepick.tflite.session import Session, dequantize
from litepick.tflite.tensor import Tensor

Shapes = Mapping[str, tuple[int, ...]]


class OutputReader:
    """Splits the saved bytes into outputs.

    Some shapes, such as a detector's, are not in the model's file, and are learnt by running the model on this machine.
    """

    def __init__(self) -> None:
        self._learnt: dict[str, list[Shapes] | None] = {}

    def read(self, job: BenchJob, graph: Graph, files: Sequence[bytes]) -> list[Row] | None:
        """Returns a row for each sample's file, or None if the bytes cannot be split into outputs, as with text."""
        named = graph.signatures[job.signature].outputs
        order = graph.subgraph(job.signature).outputs
        if set(order) != set(named.values()) or any(tensor.dtype not in np.sctypeDict for tensor in order):
            return None
        stored = [{name: tensor.shape for name, tensor in named.items()} for _ in files]
        if rows := _split(files, order, named, stored):
            return rows
        learnt = self._shapes_on_the_host(job)
        if learnt == stored:
            raise TargetError("benchmark_model did not save all of its outputs. Free some space on the target.")
        return _split(files, order, named, learnt) if learnt else None

    def _shapes_on_the_host(self, job: BenchJob) -> list[Shapes] | None:
        key = job.artifact.sha256
        if key not in self._learnt:
            try:
                with Worker(job.timeout_s * len(job.samples)) as worker:
                    self._learnt[key] = worker.call(_shapes, Path(job.artifact.path), job.signature, job.samples)
            except WorkerFailed:
                self._learnt[key] = None
        return self._learnt[key]


def _shapes(model: Path, signature: str, samples: Sequence[Row]) -> list[Shapes]:
    session = Session(model, signature)
    return [{name: values.shape for name, values in session.run(sample).items()} for sample in samples]


def _split(
    files: Sequence[bytes], order: Sequence[Tensor], named: Mapping[str, Tensor], shapes: Sequence[Shapes]
) -> list[Row] | None:
    """Returns a row for each file, or None unless the shapes account for every byte."""
    rows = []
    for data, by_name in zip(files, shapes, strict=True):
        shape_of = {tensor: by_name[name] for name, tensor in named.items()}
        sizes = [math.prod(shape_of[tensor]) * np.dtype(tensor.dtype).itemsize for tensor in order]
        if sum(sizes) != len(data):
            return None
        pieces = np.split(np.frombuffer(data, np.uint8), np.cumsum(sizes)[:-1])
        raw = {
            tensor: piece.view(tensor.dtype).reshape(shape_of[tensor])
            for tensor, piece in zip(order, pieces, strict=True)
        }
        rows.append({name: dequantize(raw[tensor], tensor.scale, tensor.zero_point) for name, tensor in named.items()})
    return rows
