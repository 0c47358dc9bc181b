"""Runs the float graph for the draw of samples, which covers the classes that the model itself answers."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from litepick.accuracy.recognition import Clues, find_roles
from litepick.accuracy.survey import Survey
from litepick.core.terminal import progress
from litepick.core.worker import Worker
from litepick.records.rows import Row, Rows
from litepick.records.source import TensorSpec
from litepick.samples.extremes import Extreme, Extremes
from litepick.samples.shapes import batch_of, batched
from litepick.tflite.heads import heads_of
from litepick.tflite.reader import read_graph
from litepick.tflite.session import open_session
from litepick.tflite.state import run_stream

_EXAMPLES = 16


@dataclass(frozen=True)
class GraphProbe:
    worker: Worker
    model: Path
    signature: str
    step: Callable[[], AbstractContextManager[None]]  # around each call, to word its failure

    def run(self, rows: list[Row]) -> list[Row]:
        with self.step():
            return self.worker.call(_run, self.model, self.signature, rows)

    def survey(
        self, pool: Rows, keys: list[int], inputs: list[TensorSpec], state: dict[str, str] | None
    ) -> tuple[list[list[int]], list[Extreme]]:
        with self.step():
            return self.worker.call(survey, self.model, self.signature, pool, keys, inputs, state)


def _form(outputs: Row) -> list[tuple[str, tuple[int, ...]]]:
    return [(values.dtype.kind, values.shape) for values in outputs.values()]


def _run(model: Path, signature: str, rows: list[Row]) -> list[Row]:
    return list(map(open_session(model, signature).run, rows))


def survey(
    model: Path, signature: str, pool: Rows, keys: list[int], inputs: list[TensorSpec], state: dict[str, str] | None
) -> tuple[list[list[int]], list[Extreme]]:
    """Native code: call it in a `Worker`."""
    session, batch = open_session(model, signature), batch_of(pool[0], inputs)

    def outputs_of(numbers: list[int], feedback: dict[str, str] | None = None) -> Iterator[Row]:
        """For each sample. An output that has no batch axis counts for all the samples of its batch."""
        rows = batched(pool, numbers + numbers[-1:] * (-len(numbers) % batch), inputs)
        for row in map(session.run, rows) if feedback is None else run_stream(session, rows, feedback):
            for place in range(batch):
                yield {name: v[place : place + 1] if v.shape[:1] == (batch,) else v for name, v in row.items()}

    examples = sorted(range(len(pool)), key=keys.__getitem__)[:_EXAMPLES]
    example_outputs = list(outputs_of(examples))[: len(examples)]
    form = _form(example_outputs[0])
    # The run for the reference refuses text, and outputs of changing size, in better words.
    if any(_form(row) != form for row in example_outputs) or not all(kind in "biuf" for kind, _ in form):
        return [], []
    # These roles only guide the draw. The lasting ones are found from the source's answers on the rows that are drawn.
    clues = Clues(heads_of(read_graph(model), signature))
    roles = find_roles(example_outputs, [pool[number] for number in examples], clues=clues)
    found, extremes = Survey(roles, example_outputs), None
    outputs = progress(outputs_of(list(range(len(pool))), state), len(pool), "Finding the classes of the samples")
    for number, (key, row) in enumerate(zip(keys, outputs, strict=False)):
        if _form(row) != form:
            return [], []
        plain = found.add(row)
        extremes = extremes or Extremes({name: list(values.shape) for name, values in plain.items()})
        extremes.add(number, key, plain)
    return found.classes(), extremes.found() if extremes else []
