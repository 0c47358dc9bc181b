"""Judges a file on the plain kernels, which are the last step of a chain.

They round int8 differently from XNNPACK, and quantize the inputs of some dynamic-range nodes more coarsely. So a file
that passes the gate on XNNPACK can still fail it there.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from litepick.accuracy.generation.gate import TextGate
from litepick.check.gates import AnyGate, judging
from litepick.records.accuracy import Accuracy
from litepick.records.artifact import Precision, has_float_weights
from litepick.records.rows import Row
from litepick.tflite.compute import affordable_runs
from litepick.tflite.reader import read_graph
from litepick.tflite.session import SEVERAL_THREADS, Session

_ROWS_FOR_FLOAT_FILES = 2
_FLOAT_TOLERANCE = 1e-4  # a share of the output's largest value; the order of additions explains less than this
_MIN_ROWS = 16
_MIN_TEXTS = 6
_SHARE_OF_AFFORDABLE_RUNS = 0.2  # every integer variant takes this much, and the plain kernels are slow


def fallback_problem(model: Path, precision: Precision | None, gate: AnyGate) -> str | None:
    """Returns why the plain kernels must not run a file that passed on XNNPACK, or None. Call it in a `Worker`."""
    if isinstance(gate, TextGate):
        rows = _ROWS_FOR_FLOAT_FILES if has_float_weights(precision) else _MIN_TEXTS
        return _problem(judging(gate, model, xnnpack=False), precision, rows, gate)
    signature = gate.entry_point.signature
    session = Session(model, signature, xnnpack=False, threads=SEVERAL_THREADS)
    first_rows = gate.inputs.subset(range(len(gate.inputs))[:_ROWS_FOR_FLOAT_FILES])
    outputs = [session.run(row) for row in first_rows]
    # The reference outputs of a quantized source come from XNNPACK, but the plain kernels' are just as much its own.
    if gate.source_is_quantized:
        return None
    if precision in ("fp32", "fp16"):
        on_xnnpack = Session(model, signature)
        if all(map(_are_close, outputs, map(on_xnnpack.run, first_rows))):
            return None

    rows = max(round(affordable_runs(read_graph(model), signature) * _SHARE_OF_AFFORDABLE_RUNS), _MIN_ROWS)
    return _problem(judging(gate, model, xnnpack=False), precision, rows, gate)


def _problem(judge: Callable[..., Accuracy], precision: Precision | None, rows: int, gate: AnyGate) -> str | None:
    verdict = judge(precision, max_rows=rows)
    if verdict.status == "failed" and rows < len(gate.inputs):  # a part of the rows can fail by chance
        verdict = judge(precision, title="Checking the plain kernels")
    return f"its answers are wrong without XNNPACK: {verdict.detail}" if verdict.status == "failed" else None


def _are_close(outputs: Row, expected: Row) -> bool:
    for name, values in expected.items():
        if values.dtype.kind != "f" or outputs[name].shape != values.shape:
            is_close = np.array_equal(outputs[name], values)
        else:
            is_close = np.allclose(outputs[name], values, rtol=0, atol=_FLOAT_TOLERANCE * np.abs(values).max(initial=0))
        if not is_close:
            return False
    return True
