"""What `prepare_source` asks of the model that its worker hosts."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from litepick.core.errors import ModelError
from litepick.core.layout import EntryPointFolder
from litepick.core.terminal import progress
from litepick.records.rows import Row, Rows
from litepick.records.source import SampleInfo, TensorSpec
from litepick.sources.base import SourceModel
from litepick.sources.conversion_check import find_fault
from litepick.tflite.reader import read_graph
from litepick.tflite.session import open_session
from litepick.tflite.state import run_stream

# The gate judges every row later. These few only serve to name the cause.
_ROWS_TO_CHECK = 16
_SELECTING_OPS = ("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "WHERE", "UNIQUE")


def describe(model: SourceModel) -> tuple[str, list[TensorSpec], list[str]]:
    return model.signature, model.inputs, model.warnings


def write_float(
    model: SourceModel, inputs: list[TensorSpec], scratch: Path, path: Path
) -> tuple[list[str], Sequence[str]]:
    model.write_float(inputs, scratch, path)
    return model.warnings, model.rescaled_inputs


def write_reference(
    model: SourceModel, folder: EntryPointFolder, info: SampleInfo, *, needs_flex: bool
) -> dict[str, list[int]]:
    """Writes the source's own outputs on the evaluation rows, and returns their shapes as the .tflite gives them."""
    rows = Rows(folder.evaluation)
    if needs_flex and not model.runs_flex_ops:
        Rows.write(folder.reference, [])
        return {}
    first = model.run(rows[0]) if needs_flex else open_session(folder.model, model.signature).run(rows[0])
    shapes = {name: list(np.shape(values)) for name, values in first.items()}
    Rows.write(folder.reference, _checked(map(model.run, rows), len(rows), shapes, folder.model))
    if info.stream:
        Rows.write(
            folder.stream_reference, _checked(run_stream(model, rows, info.state), len(rows), shapes, folder.model)
        )
    return shapes


def check_conversion(model: SourceModel, folder: EntryPointFolder) -> str | None:
    """Says how the float .tflite differs from the source, if it does."""
    pairs = zip(Rows(folder.evaluation), Rows(folder.reference), strict=True)
    return find_fault(model, folder.model, model.signature, islice(pairs, _ROWS_TO_CHECK))


def _checked(rows: Iterable[Row], count: int, shapes: dict[str, list[int]], model: Path) -> Iterator[Row]:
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
