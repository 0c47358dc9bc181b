"""Tries whether a float graph can be shortened, and then still gives the same answers."""

from pathlib import Path

from litepick.core.worker import Worker, WorkerFailed
from litepick.records.lengths import Lengths
from litepick.records.prepared import PreparedSource
from litepick.records.rows import Rows
from litepick.tflite.reader import read_graph
from litepick.tflite.session import RUNTIME_ERRORS, open_session
from litepick.variants.lengths.running import FLOAT_TOLERANCE, QUANTIZED_TOLERANCE, find_mismatch
from litepick.variants.lengths.shortening import add_shorter_signatures
from litepick.variants.lengths.tracing import FixedLength


def obstacle_to_lengths(worker: Worker, model: Path, prepared: PreparedSource, lengths: Lengths) -> str | None:
    """Returns a clause that says why the graph cannot have these lengths, or None if it can."""
    entry_point = prepared.source.main_entry_point
    rows = Rows(prepared.folder_of(entry_point).evaluation)
    tolerance = QUANTIZED_TOLERANCE if prepared.source.quantized else FLOAT_TOLERANCE
    try:
        return worker.call(_obstacle, model, entry_point.signature, lengths, rows, tolerance)
    except WorkerFailed as failure:
        return f"a shorter graph could not be tried: {failure}"


def _obstacle(model: Path, signature: str, lengths: Lengths, rows: Rows, tolerance: float) -> str | None:
    graph = read_graph(model)
    try:
        add_shorter_signatures(graph, signature, lengths.shorter)
        return find_mismatch(open_session(graph, signature), signature, lengths, rows, tolerance)
    except FixedLength as obstacle:
        return str(obstacle)
    except RUNTIME_ERRORS as error:
        return f"a shorter graph does not load: {' '.join(str(error).split())}"
