"""The functions that `Conversion` calls in its worker. Each takes the loaded model as its first argument."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, islice
from pathlib import Path
from typing import cast

import numpy as np

from litepick.core.errors import ModelError
from litepick.core.layout import EntryPointFolder, StressFolder
from litepick.core.terminal import progress
from litepick.records.card import ModelCard
from litepick.records.rows import Row, Rows
from litepick.records.source import TensorSpec
from litepick.records.source_texts import SourceText
from litepick.sources.base import GeneratorModel, SourceModel
from litepick.sources.conversion_check import find_fault
from litepick.sources.extensions.detection.model import DecodedDetector
from litepick.tflite.reader import read_graph
from litepick.tflite.session import open_session
from litepick.tflite.state import run_stream

# The gate judges every row later. A few rows are enough to tell that the converter is the cause of a failure.
_ROWS_TO_CHECK = 16
_SELECTING_OPS = ("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "WHERE", "UNIQUE")


def describe(model: SourceModel) -> tuple[str, list[TensorSpec], list[str], ModelCard]:
    return model.signature, model.inputs, model.warnings, model.card


def write_float(
    model: SourceModel, inputs: list[TensorSpec], scratch: Path, path: Path
) -> tuple[list[str], Sequence[str], ModelCard]:
    model.write_float(inputs, scratch, path)
    return model.warnings, model.rescaled_inputs, model.card


def write_reference(
    model: SourceModel, folder: EntryPointFolder, stream_state: dict[str, str] | None, *, needs_flex: bool
) -> dict[str, list[int]]:
    """Writes the source's own outputs on the evaluation rows, and returns their shapes as the .tflite gives them."""
    rows = Rows(folder.evaluation)
    if needs_flex and not model.runs_flex_ops:
        Rows.write(folder.reference, [])
        return {}
    first = model.run(rows[0]) if needs_flex else open_session(folder.model, model.signature).run(rows[0])
    shapes = {name: list(np.shape(values)) for name, values in first.items()}
    Rows.write(folder.reference, _checked_answers(map(model.run, rows), len(rows), shapes, folder.model))
    if stream_state is not None:
        streamed = run_stream(model, rows, stream_state)
        Rows.write(folder.stream_reference, _checked_answers(streamed, len(rows), shapes, folder.model))
    return shapes


def check_conversion(model: SourceModel, folder: EntryPointFolder) -> str | None:
    """Says how the float .tflite differs from the source, if it does."""
    if isinstance(model, DecodedDetector):
        return model.conversion_fault(islice(Rows(folder.evaluation), _ROWS_TO_CHECK))
    pairs = zip(Rows(folder.evaluation), Rows(folder.reference), strict=True)
    return find_fault(model, folder.model, model.signature, islice(pairs, _ROWS_TO_CHECK))


def write_answers(
    model: SourceModel, rows_folder: Path, stress: StressFolder, shapes: dict[str, list[int]], title: str
) -> int:
    """Writes the rows that the source can run, if there are any, with its answers. Returns their number."""
    rows = Rows(rows_folder)
    answers = [_answer(model, row, shapes) for row in progress(rows, len(rows), title)] if rows else []
    if not any(answers):
        return 0
    Rows.write(stress.inputs, compress(rows, answers))
    return len(Rows.write(stress.reference, filter(None, answers)))


def write_texts(
    model: SourceModel, rows_folder: Path, max_tokens: list[int], min_texts: int, enough_tokens: int, folder: Path
) -> int:
    """Runs the source's own loop on the rows, each up to its own limit, and returns how many texts it wrote."""
    rows, decoding = Rows(rows_folder), model.card.decoding
    assert decoding is not None

    def texts() -> Iterator[Row]:
        tokens = 0
        for number in progress(range(len(rows)), len(rows), "Running the source model"):
            if number >= min_texts and tokens >= enough_tokens:
                return
            text = SourceText(**cast(GeneratorModel, model).generate(rows[number], max_tokens[number]))
            tokens += len(text.tokens)
            yield text.to_row(decoding.max_calls)

    return len(Rows.write(folder, texts()))


def _answer(model: SourceModel, row: Row, shapes: dict[str, list[int]]) -> Row | None:
    """Returns None if the source gives NaN or refuses the row. It may have checks that the converter dropped."""
    try:
        outputs = {name: np.reshape(values, shapes[name]) for name, values in model.run(row).items()}
    except Exception:  # noqa: BLE001 - each framework has errors of its own
        return None
    return None if any(np.isnan(values).any() for values in outputs.values()) else outputs


def _checked_answers(rows: Iterable[Row], count: int, shapes: dict[str, list[int]], model: Path) -> Iterator[Row]:
    for row in progress(rows, count, "Running the source model"):
        outputs = {name: np.asarray(values) for name, values in row.items()}
        for name, values in outputs.items():
            if values.dtype.kind in "OSU":
                raise ModelError(f"The output {name!r} is text, which cannot be judged. Return numbers instead.")
            if values.size != np.prod(shapes[name]):
                raise ModelError(
                    f"The output {name!r} is {shapes[name]} for one sample and {list(values.shape)} for another"
                    f"{_selecting_layer(model)}. Give it a fixed size in the model: for a detector, "
                    "tf.image.combined_non_max_suppression does that, and tf.where(keep, x, 0) replaces a mask."
                )
        yield {name: values.reshape(shapes[name]) for name, values in outputs.items()}


def _selecting_layer(model: Path) -> str:
    nodes = [node for graph in read_graph(model).subgraphs for node in graph.nodes if node.op in _SELECTING_OPS]
    return f", since the layer {nodes[-1].layer!r} ({nodes[-1].op}) keeps a varying number of rows" if nodes else ""
