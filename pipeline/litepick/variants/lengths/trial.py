"""Tries whether a float graph can be shortened, and then still gives the same answers."""

from pathlib import Path

from litepick.core.worker import Worker, WorkerFailed
from litepick.records.lengths import Lengths
from litepick.records.prepared import PreparedSource
from litepick.records.rows import Rows
from litepick.tflite.graph import Graph
from litepick.tflite.reader import read_graph
from litepick.tflite.session import RUNTIME_ERRORS, open_session
from litepick.variants.lengths.running import FLOAT_TOLERANCE, QUANTIZED_TOLERANCE, find_mismatch
from litepick.variants.lengths.shortening import add_shorter_signatures
from litepick.variants.lengths.tracing import FixedLength, Trace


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
        _expose_pooled_tensors(graph, signature)
        add_shorter_signatures(graph, signature, lengths.shorter)
        return find_mismatch(open_session(graph, signature), signature, lengths, rows, tolerance)
    except FixedLength as obstacle:
        return str(obstacle)
    except RUNTIME_ERRORS as error:
        return f"a shorter graph does not load: {' '.join(str(error).split())}"


def _expose_pooled_tensors(graph: Graph, signature: str) -> None:
    """Makes an output of every tensor in which the tokens' axis has just ended, as it does in pooling.

    If those are the same at every length, so is all that follows. The model's own outputs would not show that, since a
    confident softmax or an ARG_MAX is the same for most changes of its input.
    """
    main, outputs = graph.subgraph(signature), graph.signatures[signature].outputs
    trace = Trace(main)
    for node in main.nodes:
        if any(trace.in_operand(node, position) for position in range(len(node.inputs))):
            pooled = [tensor for tensor in node.outputs if not (trace.in_tensor(tensor) or tensor in main.outputs)]
            main.outputs += tuple(pooled)
            outputs |= {f"{node.layer}:{number}": tensor for number, tensor in enumerate(pooled)}
