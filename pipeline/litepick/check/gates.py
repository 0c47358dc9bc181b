"""Gives each kind of model its gate, and loads a file in the way that its gate needs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from litepick.accuracy.gate import Gate
from litepick.accuracy.generation.gate import TextGate
from litepick.config.accuracy import AccuracySettings
from litepick.records.accuracy import Accuracy
from litepick.records.prepared import PreparedSource
from litepick.tflite.decoding import DecodingSession
from litepick.tflite.session import SEVERAL_THREADS, Session

AnyGate = Gate | TextGate


def gates_of(prepared: PreparedSource, limits: AccuracySettings) -> dict[str, AnyGate]:
    """Returns the gates by signature. A generator has one gate, under the signature of its first entry point."""
    source, first = prepared.source, prepared.source.main_entry_point
    if source.generation:
        return {first.signature: TextGate.read(prepared.folder, first, source.generation, limits)}
    return {entry.signature: Gate.read(prepared, entry, limits) for entry in source.entry_points}


def judging(gate: AnyGate, model: Path, *, xnnpack: bool) -> Callable[..., Accuracy]:
    """Loads the file, and returns the gate's `judge_model` for it. It runs native code, so call it in a `Worker`."""
    signature = gate.entry_point.signature
    if isinstance(gate, TextGate):
        return partial(gate.judge_model, DecodingSession(model, signature, xnnpack=xnnpack))
    return partial(gate.judge_model, Session(model, signature, xnnpack=xnnpack, threads=SEVERAL_THREADS))
