"""Runs a file on the patterns, and sees how far harmless differences in arithmetic move its outputs."""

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
from litepick.records.manifest import Pattern
from litepick.records.names import Delegate
from litepick.records.rows import Array
from litepick.records.source import TensorSpec
from litepick.tflite.session import Session

_VALUES_WATCHED = 4096  # of each output
_JITTERED_SWEEPS = 2
_SWEEPS_AT_ONCE = 2  # each holds the model in memory
_JITTER = 1 / 255  # of an input's range: one int8 step, which rerolls every rounding in the graph


@dataclass(frozen=True)
class Subject:
    model: Path
    signature: str
    inputs: list[TensorSpec]
    cpu_paths: list[Delegate]  # those that can run it here


@dataclass(frozen=True)
class Observed:
    """One output on every pattern, at the positions that are watched."""

    positions: Array
    values: Array  # [pattern, position]
    variation: Array  # likewise; not finite where any run of that pattern had such a value
    scale: float  # the largest value seen, here or on the samples


class _Excerpt(NamedTuple):
    size: int
    values: Array


def observe(
    subjects: list[Subject], patterns: list[dict[str, Pattern]], domains: dict[str, Domain], scales: dict[str, float]
) -> dict[str, Observed]:
    """The first subject, on its first path, gives the values. Call it in a `Worker`.

    Leaves out outputs whose size depends on the input.
    """

    def feed(spec: TensorSpec, pattern: Pattern, jitter: Generator | None) -> Array:
        values: Array = pattern_values(pattern.model_dump(), spec.shape)
        domain = domains[spec.name]
        if jitter and not domain.whole:
            shift = jitter.uniform(-1, 1, spec.shape) * _JITTER * (domain.high - domain.low)
            values = np.clip(values + shift, domain.low, domain.high)
        return quantize(values, spec.model_dump())

    def sweep(subject: Subject, path: Delegate, jitter: Generator | None) -> list[dict[str, _Excerpt]]:
        session = Session(subject.model, subject.signature, xnnpack=path == DEFAULT_CPU)
        rows = ({spec.name: feed(spec, pattern[spec.name], jitter) for spec in subject.inputs} for pattern in patterns)
        return [{name: _excerpt(values) for name, values in session.run(row).items()} for row in rows]

    exact = [(subject, path, None) for subject in subjects for path in subject.cpu_paths]
    jittered = [(subjects[0], subjects[0].cpu_paths[0], default_rng(seed)) for seed in range(_JITTERED_SWEEPS)]
    with ThreadPoolExecutor(_SWEEPS_AT_ONCE) as pool:
        sweeps = list(pool.map(sweep, *zip(*exact, *jittered, strict=True)))

    observed = {}
    for name, first in sweeps[0][0].items():
        if first.size and all(row[name].size == first.size for rows in sweeps for row in rows):
            values = np.array([[row[name].values for row in rows] for rows in sweeps], np.float64)
            variation = np.abs(values[1:] - values[0]).max(axis=0)
            scale = max(scales.get(name, 0), largest(values[0])) or 1.0
            observed[name] = Observed(_watched(first.size), values[0], variation, scale)
    return observed


def largest(values: Array) -> float:
    return float(np.max(np.abs(values), where=np.isfinite(values), initial=0))


def _excerpt(values: Array) -> _Excerpt:
    # A loader fails on one NaN anywhere, so one NaN anywhere must rule the pattern out.
    return _Excerpt(values.size, values.ravel()[_watched(values.size)] * (1 if np.isfinite(values).all() else np.nan))


def _watched(size: int) -> Array:
    if size <= _VALUES_WATCHED:
        return np.arange(size)
    # Not evenly spaced, which could hit one channel only.
    return np.sort(default_rng(0).choice(size, _VALUES_WATCHED, replace=False))
