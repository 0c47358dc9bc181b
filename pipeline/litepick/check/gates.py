"""Gives each kind of model its gate, and loads a file in the way that its gate needs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from litepick.accuracy.gate import Gate
from litepick.accuracy.generation.gate import TextGate
from litepick.config.accuracy import AccuracySettings
from litepick.records.accuracy import Accuracy
from litepick.records.artifact import Precision, has_float_weights
from litepick.records.lengths import Lengths
from litepick.records.prepared import PreparedSource
from litepick.tflite.decoding import DecodingSession
from litepick.tflite.session import SEVERAL_THREADS, Session
from litepick.variants.lengths.running import (
    FLOAT_TOLERANCE,
    QUANTIZED_TOLERANCE,
    ShortestFit,
    find_mismatch,
    lengths_in,
)

AnyGate = Gate | TextGate

SECONDS_TO_LOAD = 120
_SECONDS_PER_ROW = 10
_SECONDS_PER_TOKEN = 1


def gates_of(prepared: PreparedSource, limits: AccuracySettings) -> dict[str, AnyGate]:
    """Returns the gates by signature. A generator has one gate, under the signature of its first entry point."""
    source, first = prepared.source, prepared.source.main_entry_point
    if source.generation:
        return {first.signature: TextGate.read(prepared.folder, first, source.generation, limits)}
    return {entry.signature: Gate.read(prepared, entry, limits) for entry in source.entry_points}


def seconds_to_judge(gate: AnyGate) -> int:
    """Returns the time limit for running a file on the gate's rows."""
    calls = gate.generation.max_calls if isinstance(gate, TextGate) else 0
    return SECONDS_TO_LOAD + (_SECONDS_PER_ROW + _SECONDS_PER_TOKEN * calls) * len(gate.inputs)


def judging(gate: AnyGate, model: Path, *, xnnpack: bool) -> Callable[..., Accuracy]:
    """Loads the file, and returns the gate's `judge_model` for it. It runs native code, so call it in a `Worker`."""
    signature = gate.entry_point.signature
    if isinstance(gate, TextGate):
        return partial(gate.judge_model, DecodingSession(model, signature, xnnpack=xnnpack))
    session = Session(model, signature, xnnpack=xnnpack, threads=SEVERAL_THREADS)
    if lengths := lengths_in(session, gate.entry_point):
        return partial(_judge_each_length, gate, session, lengths)
    return partial(gate.judge_model, session)


def _judge_each_length(
    gate: Gate, session: Session, lengths: Lengths, precision: Precision | None, **options: Any
) -> Accuracy:
    """Judges each sample at the length that the app runs it at, and then ties every length to the main signature."""
    signature = gate.entry_point.signature
    verdict = gate.judge_model(ShortestFit(session, signature, lengths), precision, **options)
    if verdict.status != "passed":
        return verdict
    # Two right runs of a quantized file can be as far from each other as both are from the source.
    tolerance = FLOAT_TOLERANCE if has_float_weights(precision) else max(QUANTIZED_TOLERANCE, 2 * (verdict.error or 0))
    mismatch = find_mismatch(session, signature, lengths, gate.inputs, tolerance)
    return verdict.model_copy(update={"status": "failed", "detail": mismatch}) if mismatch else verdict
