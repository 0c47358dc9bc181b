"""Runs the float graph while the samples are drawn, so that the draw can cover every class that the model answers."""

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

_EXAMPLE_SAMPLES = 16


@dataclass(frozen=True)
class GraphProbe:
    worker: Worker
    model: Path
    signature: str
    explaining_failures: Callable[[], AbstractContextManager[None]]  # is entered around each call to the worker

    def run(self, rows: list[Row]) -> list[Row]:
        with self.explaining_failures():
            return self.worker.call(_run, self.model, self.signature, rows)

    def survey(
        self, pool: Rows, keys: list[int], inputs: list[TensorSpec], state: dict[str, str] | None
    ) -> tuple[list[list[int]], list[Extreme]]:
        with self.explaining_failures():
            return self.worker.call(survey, self.model, self.signature, pool, keys, inputs, state)


def _kinds_and_shapes(outputs: Row) -> list[tuple[str, tuple[int, ...]]]:
    return [(values.dtype.kind, values.shape) for values in outputs.values()]


def _run(model: Path, signature: str, rows: list[Row]) -> list[Row]:
    return list(map(open_session(model, signature).run, rows))


def survey(
    model: Path, signature: str, pool: Rows, keys: list[int], inputs: list[TensorSpec], state: dict[str, str] | None
) -> tuple[list[list[int]], list[Extreme]]:
    """Returns the samples of each class that the model answers, and the samples with extreme outputs.

    This runs native code, so call it in a `Worker`.
    """
    session, batch = open_session(model, signature), batch_of(pool[0], inputs)

    def outputs_of(numbers: list[int], feedback: dict[str, str] | None = None) -> Iterator[Row]:
        """Yields each sample's outputs. An output that has no batch axis counts for all the samples of its batch."""
        rows = batched(pool, numbers + numbers[-1:] * (-len(numbers) % batch), inputs)
        for row in map(session.run, rows) if feedback is None else run_stream(session, rows, feedback):
            for index in range(batch):
                yield {name: v[index : index + 1] if v.shape[:1] == (batch,) else v for name, v in row.items()}

    examples = sorted(range(len(pool)), key=keys.__getitem__)[:_EXAMPLE_SAMPLES]
    example_outputs = list(outputs_of(examples))[: len(examples)]
    expected = _kinds_and_shapes(example_outputs[0])
    outputs_vary = any(_kinds_and_shapes(row) != expected for row in example_outputs)
    are_numbers = all(kind in "biuf" for kind, _ in expected)
    # Text and outputs of changing size are refused later, when the source runs, with a clearer message.
    if outputs_vary or not are_numbers:
        return [], []
    # These roles only guide the draw. The recorded roles are found later, from the source's answers on the drawn rows.
    clues = Clues(heads_of(read_graph(model), signature))
    roles = find_roles(example_outputs, [pool[number] for number in examples], clues=clues)
    class_survey, extremes = Survey(roles, example_outputs), None
    outputs = progress(outputs_of(list(range(len(pool))), state), len(pool), "Finding the classes of the samples")
    for number, (key, row) in enumerate(zip(keys, outputs, strict=False)):
        if _kinds_and_shapes(row) != expected:
            return [], []
        plain = class_survey.add(row)
        extremes = extremes or Extremes({name: list(values.shape) for name, values in plain.items()})
        extremes.add(number, key, plain)
    return class_survey.classes(), extremes.found() if extremes else []
