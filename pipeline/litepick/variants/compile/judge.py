"""Judges a compiled file's simulated outputs with the accuracy gate, on as many samples as the time allows.

A few samples come first. They show how long a sample takes, and whether the file is broken, by the same check that
a delegate gets on a phone. Then the file is judged against the source model, as any variant is.
"""

import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from litepick.accuracy.delegate import judge_delegate
from litepick.accuracy.gate import Gate
from litepick.records.accuracy import Accuracy
from litepick.records.artifact import Precision
from litepick.records.rows import Array, Row, spread_over
from litepick.tflite.session import working_sessions
from litepick.tflite.state import Runs

# This many rows are simulated however long they take. It is a power of two, so that every larger choice of rows
# includes them.
MIN_ROWS = 4
# Simulating fewer rows than this earns a warning, unless there are no more.
_ENOUGH_ROWS = 64


def judge_simulated(
    simulator: Runs,
    plain: Path,
    precision: Precision | None,
    gate: Gate,
    seconds: float,
    clock: Callable[[], float] = time.monotonic,
) -> Accuracy:
    """Returns the verdict on the simulator's outputs.

    `plain` is the file before compiling. This runs native code, so call it in a `Worker`.
    """
    rows = gate.inputs
    first = [rows[number] for number in spread_over(len(rows), MIN_ROWS)]
    start, outputs = clock(), list(map(simulator.run, first))
    affordable = seconds / max((clock() - start) / len(first), 1e-9)

    # An integer model's outputs differ between XNNPACK and the built-in kernels, and neither is wrong.
    sessions = list(working_sessions(plain, gate.entry_point.signature, first[0]))
    expected = (list(map(session.run, first)) for session in sessions)
    verdicts = [judge_delegate(outputs, rows, gate.entry_point.roles, gate.limits, first) for rows in expected]
    if all(verdict.status == "failed" for verdict in verdicts):
        return _with_sample_count(verdicts[0], len(first), gate)

    is_stream = gate.stream_reference is not None  # a stream's rows are run twice, and must stay in order
    count = rows_within(affordable / 2 if is_stream else affordable, len(rows))
    subset = gate.subset(range(count) if is_stream else spread_over(len(rows), count))
    # An NPU computes a float file in fp16.
    arithmetic = "fp16" if precision == "fp32" else precision
    verdict = subset.judge_model(_CachedOutputs(simulator, first, outputs), arithmetic)
    if verdict.status == "failed" and count < len(rows):
        control = subset.judge_model(sessions[0], precision)
        if control.status == "failed":
            detail = "too few to judge, since the plain file misses the limits on them too"
            verdict = Accuracy(status="not_checked", detail=detail, rows=count)
    return _with_sample_count(verdict, count, gate)


def rows_within(affordable: float, available: int) -> int:
    """Returns how many rows to simulate: all of them if they are affordable, or else a power of two.

    That way a small change in the machine's speed seldom changes the result.
    """
    if affordable >= available:
        return available
    return min(1 << int(math.log2(max(affordable, MIN_ROWS))), available)


class _CachedOutputs:
    """Wraps a model and reuses the outputs that it has already given, since a sample can take many seconds."""

    def __init__(self, model: Runs, rows: list[Row], outputs: list[Row]) -> None:
        self._model = model
        self._known = list(zip(rows, outputs, strict=True))

    def run(self, row: Mapping[str, Array], /, *, keep_state: bool = False) -> Row:
        for known, output in self._known:
            if all(np.array_equal(values, row[name]) for name, values in known.items()):
                return output
        return self._model.run(dict(row), keep_state=keep_state)


def _with_sample_count(verdict: Accuracy, count: int, gate: Gate) -> Accuracy:
    samples = gate.entry_point.samples
    share = f"{count:,} of {samples.evaluation_rows:,} samples"
    detail, warnings = f"simulated on {share}: {verdict.detail}", verdict.warnings
    if verdict.status == "not_checked":
        detail += ". Raise runtime.simulate_s"
    elif count < min(samples.evaluation_rows, _ENOUGH_ROWS):
        warnings = [*warnings, f"It was simulated on only {share}. Raise runtime.simulate_s to check more."]
    return verdict.model_copy(update={"detail": detail, "warnings": warnings, "samples": samples.kind})
