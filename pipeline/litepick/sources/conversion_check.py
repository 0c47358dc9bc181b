"""Finds out whether the converter changed what the model computes, and where.

This runs native code, so call it in a `Worker`.
"""

import copy
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol, cast, runtime_checkable

import numpy as np

from litepick.accuracy.deviation import deviation
from litepick.core.wording import percent
from litepick.records.rows import Array, Row
from litepick.sources.base import SourceModel
from litepick.sources.extensions.base import Extension
from litepick.tflite.graph import Node
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session, open_session
from litepick.tflite.tensor import Tensor

# As a share of a tensor's largest value. Rounding in float32 stays far below it.
_TOLERANCE = 1e-3
# A graph uses this integer, or its negative, for a slice that runs to the end. That is no overflow.
_OPEN_END = 2**63 - 1


@runtime_checkable
class HasIntermediates(Protocol):
    """A source that can show its inner tensors, so that a fault can be traced to a layer."""

    def intermediates(self, row: Row) -> list[tuple[str, Array]]:
        """Returns the tensors inside the model, each with the name of the layer that reads it."""


def find_fault(source: object, model: Path, signature: str, rows: Iterable[tuple[Row, Row]]) -> str | None:
    """Describes the first output that differs, or returns None. `rows` pairs inputs with the source's outputs."""
    if any("RANDOM" in node.op or node.op == "MULTINOMIAL" for node in read_graph(model).subgraph(signature).nodes):
        return None
    session = open_session(model, signature)
    for row, expected in rows:
        for name, values in session.run(row).items():
            if (error := _error(values, expected[name])) > _TOLERANCE:
                inner_tensors = _intermediates(source, row)
                amount = f"is off by {percent(error)} of its largest value" if np.isfinite(error) else "is wrong"
                if overflow := _describe_overflow(inner_tensors):
                    return f"Before any quantization, the output {name!r} {amount}. {overflow}"
                where = _locate(inner_tensors, model, signature, row, name) if inner_tensors else ""
                return (
                    f"The converter is at fault: before any quantization, the output {name!r} {amount}.{where} "
                    "Write that part of the model with other ops."
                )
    return None


class _Recorder:
    """Stands in for an extension's inner model, and notes the row that the extension gives it."""

    def __init__(self, model: SourceModel) -> None:
        self._model = model
        self.rows: list[Row] = []

    def __getattr__(self, name: str) -> object:
        return getattr(self._model, name)

    def run(self, row: Row, *, keep_state: bool = False) -> Row:
        self.rows.append(row)
        return self._model.run(row, keep_state=keep_state)


def _intermediates(source: object, row: Row) -> list[tuple[str, Array]]:
    """Returns the inner tensors of the source, or of the model that it extends. It may have none to show."""
    if isinstance(source, HasIntermediates):
        return source.intermediates(row)
    if not isinstance(source, Extension):
        return []
    extension, recorder = copy.copy(source), _Recorder(source.inner)
    extension.inner = cast(SourceModel, recorder)
    extension.run(row)
    return [tensor for inner_row in recorder.rows for tensor in _intermediates(source.inner, inner_row)]


def _describe_overflow(inner_tensors: list[tuple[str, Array]]) -> str | None:
    for layer, values in inner_tensors:
        if values.dtype != np.int64:
            continue
        numbers = values[(values > -_OPEN_END) & (values < _OPEN_END)]
        if not np.array_equal(numbers.astype(np.int32), numbers):
            return (
                f"The layer {layer!r} reads integers that overflow 32 bits, in which the converted model computes. "
                "Take a remainder earlier so that they stay under 2**31, or do that step in the app."
            )
    return None


def _error(actual: Array, expected: Array) -> float:
    if actual.size != expected.size:
        return np.inf
    error, largest, _ = deviation(actual, expected)
    # The floor keeps a row that should be all zeros from turning rounding into a fault.
    return error / max(largest, _TOLERANCE)


def _locate(inner_tensors: list[tuple[str, Array]], model: Path, signature: str, row: Row, output: str) -> str:
    """Returns a sentence that names the first wrong op and its layer, or an empty string if none is found.

    Tensors are matched by their sorted values, since fusion loses the names and may reorder the axes.
    """
    graph = read_graph(model)
    subgraph = graph.subgraph(signature)
    session = Session(model, signature, xnnpack=False, keep_tensors=True)
    session.run(row)
    # A tensor with infinities would match by its finite values alone.
    comparable = [pair for pair in inner_tensors if pair[1].dtype.kind == "f" and np.isfinite(pair[1]).all()]
    in_source = [(layer, np.sort(values, None)) for layer, values in comparable]
    computed = set(subgraph.inputs)
    for reader in subgraph.nodes:
        if computed.intersection(reader.inputs):
            computed.update(reader.outputs)

    def readers_in_source(tensor: Tensor) -> list[str]:
        values = np.sort(session.read(tensor, subgraph), None)
        return [layer for layer, known in in_source if _error(values, known) <= _TOLERANCE]

    # Walk back from the wrong output, and stop at each tensor that the source has too.
    wrong: dict[Node, list[str]] = {}
    pending = [graph.signatures[signature].outputs[output]]
    while pending:
        node = subgraph.producers.get(pending.pop())
        if node is not None and node not in wrong:
            readers = {tensor: readers_in_source(tensor) for tensor in node.inputs if tensor in computed}
            wrong[node] = [layer for layers in readers.values() for layer in layers]
            pending += (tensor for tensor, layers in readers.items() if not layers)
    first = min((node for node in wrong if wrong[node]), key=lambda node: node.index, default=None)
    if first is None:
        return ""
    # Several layers may read the same tensor. The node's own name then tells which of them it came from.
    layer = next((layer for layer in wrong[first] if f"{first.layer}/".startswith(f"{layer}/")), wrong[first][0])
    return f" The first wrong value comes from its {first.op}, at the layer {layer!r}."
