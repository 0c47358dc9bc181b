"""Finds out whether the converter changed what the model computes, and where.

This runs native code, so call it in a `Worker`.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from litepick.accuracy.deviation import deviation
from litepick.core.wording import percent
from litepick.records.rows import Array, Row
from litepick.tflite.graph import Node
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session, open_session
from litepick.tflite.tensor import Tensor

# As a share of a tensor's largest value. Rounding in float32 stays far below it.
_TOLERANCE = 1e-3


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
                where = _locate(source, model, signature, row, name) if isinstance(source, HasIntermediates) else ""
                amount = f"is off by {percent(error)} of its largest value" if np.isfinite(error) else "is wrong"
                return (
                    f"The converter is at fault: before any quantization, the output {name!r} {amount}.{where} "
                    "Write that part of the model with other ops."
                )
    return None


def _error(actual: Array, expected: Array) -> float:
    if actual.size != expected.size:
        return np.inf
    error, largest, _ = deviation(actual, expected)
    # The floor keeps a row that should be all zeros from turning rounding into a fault.
    return error / max(largest, _TOLERANCE)


def _locate(source: HasIntermediates, model: Path, signature: str, row: Row, output: str) -> str:
    """Returns a sentence that names the first wrong op and its layer, or an empty string if none is found.

    Tensors are matched by their sorted values, since fusion loses the names and may reorder the axes.
    """
    graph = read_graph(model)
    subgraph = graph.subgraph(signature)
    session = Session(model, signature, xnnpack=False, keep_tensors=True)
    session.run(row)
    in_source = [(layer, np.sort(values, None)) for layer, values in source.intermediates(row)]
    computed = set(subgraph.inputs)
    for reader in subgraph.nodes:
        if computed.intersection(reader.inputs):
            computed.update(reader.outputs)

    def reader_in_source(tensor: Tensor) -> str | None:
        values = np.sort(session.read(tensor, subgraph), None)
        return next((layer for layer, known in in_source if _error(values, known) <= _TOLERANCE), None)

    # Walk back from the wrong output, and stop at each tensor that the source has too.
    wrong: dict[Node, list[str]] = {}
    pending = [graph.signatures[signature].outputs[output]]
    while pending:
        node = subgraph.producers.get(pending.pop())
        if node is not None and node not in wrong:
            readers = {tensor: reader_in_source(tensor) for tensor in node.inputs if tensor in computed}
            wrong[node] = [layer for layer in readers.values() if layer]
            pending += (tensor for tensor, layer in readers.items() if not layer)
    first = min((node for node in wrong if wrong[node]), key=lambda node: node.index, default=None)
    return f" The first wrong value comes from its {first.op}, at the layer {wrong[first][0]!r}." if first else ""
