"""Recognizes and runs models with state, which is kept in variables or in outputs that the app feeds back as inputs."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Protocol

from litepick.records.rows import Row
from litepick.tflite.graph import Graph


class Runs(Protocol):
    """Anything that can run a model on one row."""

    def run(self, row: Row, /, *, keep_state: bool = False) -> Row: ...


def is_stateful(graph: Graph, signature: str) -> bool:
    """Whether the signature keeps state in variables between runs."""
    return any(
        any(tensor.is_variable for tensor in subgraph.tensors)
        or any(node.op == "VAR_HANDLE" for node in subgraph.nodes)
        for subgraph in graph.reachable(graph.subgraph(signature))
    )


def run_stream(model: Runs, rows: Iterable[Row], feedback: Mapping[str, str]) -> Iterator[Row]:
    """Runs the rows in order, starting from a fresh state, and yields the outputs of each.

    `feedback` maps inputs to outputs. After the first row, each such input gets the previous value of its output.
    """
    previous: Row | None = None
    for row in rows:
        fed_back = (
            {name: previous[output].reshape(row[name].shape) for name, output in feedback.items()} if previous else {}
        )
        previous = model.run(row | fed_back, keep_state=previous is not None)
        yield previous
