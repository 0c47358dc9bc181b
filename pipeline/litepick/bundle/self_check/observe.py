"""Runs a file on the patterns, and measures how far harmless differences in arithmetic move its outputs."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator, default_rng

from litepick.backends import DEFAULT_CPU
from litepick.bundle.loaders.python.self_check import pattern_values
from litepick.bundle.loaders.python.tensors import quantize
from litepick.bundle.self_check.patterns import Domain
from litepick.records.lengths import Lengths
from litepick.records.manifest import Pattern
from litepick.records.names import Delegate
from litepick.records.rows import Array, Row
from litepick.records.source import TensorSpec
from litepick.tflite.graph import Graph
from litepick.tflite.half_rounding import in_float32, with_arm_errors
from litepick.tflite.half_sums import measure_sum_errors
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session, open_session
from litepick.variants.lengths.running import padded

_VALUES_WATCHED = 4096  # the most values that are kept of each output
_JITTERED_SWEEPS = 2
_SWEEPS_AT_ONCE = 2  # a sweep runs one file on every pattern, and holds the model in memory
# Inputs are jittered by up to this share of their range. That is one int8 step, enough to change how values round
# throughout the graph.
_JITTER = 1 / 255


@dataclass(frozen=True)
class Subject:
    """A file to run on the patterns."""

    model: Path
    signature: str
    inputs: list[TensorSpec]
    cpu_paths: list[Delegate]  # the CPU paths that can run the file on this machine
    # Set if the file lacks the shorter signature that `inputs` are for: the full length, and how to pad them to it.
    padding: tuple[int, Lengths] | None = None


@dataclass(frozen=True)
class Observed:
    """One output on every pattern, at the positions that are watched."""

    positions: Array
    values: Array  # [pattern, position]
    # `variation` has the same shape, and holds how far any other run was from `values`. It is not finite for a pattern
    # on which any run gave a value that is not finite.
    variation: Array
    scale: float  # the largest value seen, here or on the samples


class _Excerpt(NamedTuple):
    size: int
    values: Array


_Sweep = list[dict[str, _Excerpt]]  # each output on each pattern


def observe(
    subjects: list[Subject], patterns: list[dict[str, Pattern]], domains: dict[str, Domain], scales: dict[str, float]
) -> dict[str, Observed]:
    """Runs every subject on every pattern, and returns what each output did. Call it in a `Worker`.

    The expected values come from the first subject on its first CPU path. Outputs whose size depends on the input are
    left out.
    """

    def feed(spec: TensorSpec, pattern: Pattern, jitter: Generator | None) -> Array:
        values: Array = pattern_values(pattern.model_dump(), spec.shape)
        domain = domains[spec.name]
        if jitter and not domain.whole:
            shift = jitter.uniform(-1, 1, spec.shape) * _JITTER * (domain.high - domain.low)
            values = np.clip(values + shift, domain.low, domain.high)
        return quantize(values, spec.model_dump())

    def rows_for(subject: Subject, jitter: Generator | None) -> Iterator[Row]:
        for pattern in patterns:
            row = {spec.name: feed(spec, pattern[spec.name], jitter) for spec in subject.inputs}
            yield padded(row, *subject.padding) if subject.padding else row

    def sweep(subject: Subject, path: Delegate, jitter: Generator | None) -> _Sweep:
        # An ARM host would compute in fp16 if the file asks for it, and so would never show the float32 answers.
        graph = read_graph(subject.model)
        model = in_float32(graph) if graph.asks_for_fp16 else subject.model
        return _sweep(Session(model, subject.signature, xnnpack=path == DEFAULT_CPU), rows_for(subject, jitter))

    exact = [(subject, path, None) for subject in subjects for path in subject.cpu_paths]
    jittered = [(subjects[0], subjects[0].cpu_paths[0], default_rng(seed)) for seed in range(_JITTERED_SWEEPS)]
    with ThreadPoolExecutor(_SWEEPS_AT_ONCE) as pool:
        sweeps = list(pool.map(sweep, *zip(*exact, *jittered, strict=True)))
    if (graph := read_graph(subjects[0].model)).asks_for_fp16:
        sweeps.append(_sweep_with_arm_errors(graph, subjects[0].signature, list(rows_for(subjects[0], None))))

    observed = {}
    for name, first in sweeps[0][0].items():
        if first.size and all(row[name].size == first.size for rows in sweeps for row in rows):
            values = np.array([[row[name].values for row in rows] for rows in sweeps], np.float64)
            variation = np.abs(values[1:] - values[0]).max(axis=0)
            scale = max(scales.get(name, 0), largest(values[0])) or 1.0
            observed[name] = Observed(_watched(first.size), values[0], variation, scale)
    return observed


def _sweep(session: Session, rows: Iterable[Row]) -> _Sweep:
    return [{name: _excerpt(values) for name, values in session.run(row).items()} for row in rows]


def _sweep_with_arm_errors(graph: Graph, signature: str, rows: list[Row]) -> _Sweep:
    """Runs the rows with the errors of an ARM phone's fp16. A row on which a sum overflows gets outputs of NaN."""
    errors = measure_sum_errors(in_float32(graph), signature, rows)
    sweep = _sweep(open_session(with_arm_errors(graph, errors, factor=1), signature), rows)
    for row in errors.overflows:
        sweep[row] = {name: excerpt._replace(values=excerpt.values * np.nan) for name, excerpt in sweep[row].items()}
    return sweep


def largest(values: Array) -> float:
    return float(np.max(np.abs(values), where=np.isfinite(values), initial=0))


def _excerpt(values: Array) -> _Excerpt:
    # A loader fails on one NaN anywhere, so one NaN anywhere must rule the pattern out.
    return _Excerpt(values.size, values.ravel()[_watched(values.size)] * (1 if np.isfinite(values).all() else np.nan))


def _watched(size: int) -> Array:
    if size <= _VALUES_WATCHED:
        return np.arange(size)
    # The positions are random, because evenly spaced ones could all fall in one channel.
    return np.sort(default_rng(0).choice(size, _VALUES_WATCHED, replace=False))
