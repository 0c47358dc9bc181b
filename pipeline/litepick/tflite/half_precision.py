"""Finds out, without a GPU, whether half-precision arithmetic would overflow.

This runs native code, which can crash, so call it in a `Worker`.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from litepick.core.terminal import progress
from litepick.records.rows import Array, Row, Rows, spread_over
from litepick.records.source import HalfPrecision
from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.reader import read_graph
from litepick.tflite.running_sums import ValueReader, is_float_or_quantized, largest_sum, weighted_sum_bound, weights_of
from litepick.tflite.session import Session
from litepick.tflite.spectrum import spectrogram_nodes
from litepick.tflite.state import run_stream
from litepick.tflite.tensor import Tensor

FP16_MAX = 65504
# The app will get inputs that the samples do not cover, so observed values must stay this factor below the limit.
_HEADROOM = 2
# As many rows are inspected as hold this many tensor values in all, within the two limits on rows.
_MAX_INSPECTED_VALUES = 10**8
_MAX_ROWS = 256
_MIN_ROWS = 8
# These ops only compare with a constant or pad with it, so they still work if the constant overflows to infinity.
_SAFE_WITH_INFINITY = {"MINIMUM", "MAXIMUM", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "PADV2"}


class _Peak(NamedTuple):
    """The largest magnitude found in one tensor or sum. `subject` and `verb` start the sentence that reports it."""

    value: float
    subject: str
    limit: float = FP16_MAX / _HEADROOM
    verb: str = "reaches"


def assess_half_precision(
    model: Path, signature: str, rows: Rows, state: Mapping[str, str] | None = None
) -> HalfPrecision:
    """Runs the model on some of the rows, and judges the tensor or sum that comes nearest to the fp16 limit.

    If `state` is given, even as an empty mapping, all rows are also run in order as one stream, because a model's state
    can grow from row to row. Quantized tensors are judged by their dequantized values, since a GPU computes in float.
    """
    graph = read_graph(model)
    # The samples need not hold the silence or the loud sound on which a spectrogram goes wrong.
    if spectrogram_nodes(graph.subgraph(signature)):
        return HalfPrecision(safe=False, detail="the values in its spectrogram span a wider range than fp16 holds")
    session = Session(model, signature, keep_tensors=True)
    trackers = [_PeakTracker(subgraph) for subgraph in graph.reachable(graph.subgraph(signature))]
    chosen = rows_to_inspect(rows, sum(tracker.values_per_row for tracker in trackers))
    for number in progress(chosen, len(chosen), "Looking for fp16 overflow"):
        session.run(rows[number])
        for tracker in trackers:
            tracker.add(session)
    if state is not None:
        for number, _ in enumerate(run_stream(session, rows, state)):
            if number in chosen or number == len(rows) - 1:
                for tracker in trackers:
                    tracker.add(session)

    peaks = (peak for tracker in trackers for peak in tracker.peaks(session))
    worst = max(peaks, key=lambda peak: peak.value / peak.limit, default=_Peak(0, "no tensor"))
    safe = worst.value <= worst.limit
    verdict = "clear of"
    if not safe:
        verdict = "past" if worst.value > FP16_MAX else "too near"
    basis = "generated inputs, so real ones may differ" if rows.generated else "of the samples"
    # A large whole number may be a token id from one of the samples, so it is rounded up to a hundred.
    shown = worst.value + -worst.value % 100 if worst.value > 1000 and worst.value % 1 == 0 else worst.value
    size = f"{shown:,.0f}" if 100 <= shown < 1e9 else f"{shown:.3g}"
    detail = f"{worst.subject} {worst.verb} {size}, {verdict} the fp16 limit of {FP16_MAX:,} (on {len(chosen)} {basis})"
    return HalfPrecision(safe=safe, detail=detail)


def rows_to_inspect(rows: Sequence[Row], values_per_row: int, max_rows: int = _MAX_ROWS) -> list[int]:
    """Returns the indices of the rows to inspect.

    If there are too many rows, half of those chosen have the largest inputs, and the others are spread over all rows.
    """
    count = min(max(_MAX_INSPECTED_VALUES // max(values_per_row, 1), _MIN_ROWS), max_rows)
    if len(rows) <= count:
        return list(range(len(rows)))
    sizes = np.array([[np.abs(values, dtype=np.float32).sum() for values in row.values()] for row in rows])
    # Inputs can differ in scale, so each is measured against its own largest row. The floor avoids dividing by zero.
    relative_sizes = sizes / np.maximum(sizes.max(axis=0), 1e-30)
    largest = np.argsort(-relative_sizes.max(axis=1), kind="stable")[: count // 2]
    return sorted({*largest.tolist(), *spread_over(len(rows), count // 2)})


class _PeakTracker:
    """Tracks the extreme values of one subgraph's tensors and running sums over several runs."""

    def __init__(self, subgraph: Subgraph) -> None:
        self._subgraph = subgraph
        self._constant_sources = constant_sources(subgraph)
        used = dict.fromkeys(tensor for node in subgraph.nodes for tensor in (*node.inputs, *node.outputs))
        floats = [tensor for tensor in used if is_float_or_quantized(tensor)]
        self._weights = [tensor for tensor in floats if tensor in self._constant_sources]
        self._activations = [tensor for tensor in floats if tensor not in self._constant_sources]
        self._extremes: dict[Tensor, tuple[Array, Array]] = {}  # each channel's lowest and highest value
        self._sums: dict[Node, float] = {}

    @property
    def values_per_row(self) -> int:
        return sum(tensor.size for tensor in self._activations)

    def add(self, session: Session) -> None:
        """Records the values that the session's last run left in the tensors."""
        read = value_reader(session, self._subgraph)
        for tensor in self._activations:
            if (values := read(tensor)) is not None:
                channels = values.reshape(-1, values.shape[-1] if values.ndim else 1)
                low, high = self._extremes.get(tensor, (0, 0))
                if np.shape(low) not in ((), channels.shape[1:]):  # The number of channels depends on the data.
                    low, high = np.min(low), np.max(high)
                self._extremes[tensor] = np.minimum(low, channels.min(axis=0)), np.maximum(high, channels.max(axis=0))
        for node in self._subgraph.nodes:
            if weights_of(node) not in self._constant_sources and (total := largest_sum(node, read)):
                self._sums[node] = max(total, self._sums.get(node, 0))

    def peaks(self, session: Session) -> Iterator[_Peak]:
        read = value_reader(session, self._subgraph)
        for tensor, (low, high) in self._extremes.items():
            producer = self._subgraph.producers.get(tensor)
            subject = f"the output of {_describe(producer)}" if producer else f"the input {tensor.name!r}"
            yield _Peak(float(max(-low.min(), high.max())), subject)
        for node, total in self._sums.items():
            yield _Peak(total, f"the running sum in {_describe(node)}")
        for node in self._subgraph.nodes:
            if weights_of(node) in self._constant_sources:
                # This bound is already a worst case, so it is held to the limit without headroom.
                bound = weighted_sum_bound(node, self._extremes, read)
                yield _Peak(bound, f"the running sum in {_describe(node)}", FP16_MAX, "could reach")
        for tensor in self._weights:
            readers = [node for node in self._subgraph.consumers[tensor] if node.op not in _SAFE_WITH_INFINITY]
            if readers and (values := read(tensor)) is not None:
                yield _Peak(float(max(-values.min(), values.max())), f"a constant of {_describe(readers[0])}", FP16_MAX)


def value_reader(session: Session, subgraph: Subgraph) -> ValueReader:
    """Returns a function that reads a tensor of the subgraph after a run. The session must keep its tensors."""
    sources = constant_sources(subgraph)

    def read(tensor: Tensor) -> Array | None:
        # XNNPACK unpacks weights into memory of its own, so read the stored constant instead.
        tensor = sources.get(tensor, tensor)
        try:
            values = session.read(tensor, subgraph) if tensor else None
        except ValueError:  # The tensor is in a branch that did not run, or has a type that NumPy lacks.
            return None
        return _as_finite_floats(tensor.dequantize(values)) if values is not None and values.size else None

    return read


def constant_sources(subgraph: Subgraph) -> dict[Tensor, Tensor]:
    """Maps each tensor that never changes to the tensor from which its values can be read."""
    sources = {tensor: tensor for tensor in subgraph.tensors if tensor.is_constant}
    for node in subgraph.nodes:
        if node.op == "DEQUANTIZE" and node.input() in sources:
            sources[node.output] = sources[node.input()]
        elif node.op == "DENSIFY":
            sources[node.output] = node.output
    return sources


def _as_finite_floats(values: Array) -> Array:
    values = values.astype(np.float32, copy=False)
    # A value that is already infinite in fp32, as in an attention mask, loses nothing in fp16, so it counts as zero.
    return values if np.isfinite(values).all() else np.nan_to_num(values, posinf=0, neginf=0)


def _describe(node: Node) -> str:
    return f"{node.op} {node.layer!r}" if node.layer else f"{node.op} (node {node.index})"
