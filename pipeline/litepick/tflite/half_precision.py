"""Finds, with no GPU, whether half-precision arithmetic would overflow. Native code: call it in a `Worker`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from litepick.core.terminal import progress
from litepick.records.rows import Array, Rows, spread_over
from litepick.records.source import HalfPrecision
from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.reader import read_graph
from litepick.tflite.running_sums import Values, is_float_or_quantized, largest_sum, weighted_sum_bound, weights_of
from litepick.tflite.session import Session
from litepick.tflite.state import run_stream
from litepick.tflite.tensor import Tensor

FP16_MAX = 65504
# The app will meet inputs that the samples do not show.
_HEADROOM = 2
_MAX_ROWS = 256
_MIN_ROWS = 8
_VALUES_TO_INSPECT = 10**8
# These only compare with a constant or pad with it, so it works as well once it has become infinity.
_SAFE_WITH_INFINITY = {"MINIMUM", "MAXIMUM", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "PADV2"}


class _Peak(NamedTuple):
    value: float
    what: str
    limit: float = FP16_MAX / _HEADROOM
    verb: str = "reaches"


def assess_half_precision(
    model: Path, signature: str, rows: Rows, state: Mapping[str, str] | None = None
) -> HalfPrecision:
    """With `state`, even an empty one, the rows are also run as a stream, over which a state can grow.

    Quantized tensors count by their dequantized values, since a GPU computes them in float.
    """
    graph = read_graph(model)
    session = Session(model, signature, keep_tensors=True)
    trackers = [_PeakTracker(subgraph) for subgraph in graph.reachable(graph.subgraph(signature))]
    chosen = _rows_to_inspect(rows, sum(tracker.values_per_row for tracker in trackers))
    for number in progress(chosen, len(chosen), "Looking for fp16 overflow"):
        session.run(rows[number])
        for tracker in trackers:
            tracker.add(session)
    for number, _ in enumerate(() if state is None else run_stream(session, rows, state)):
        for tracker in trackers if number in chosen or number == len(rows) - 1 else ():
            tracker.add(session)

    peaks = (peak for tracker in trackers for peak in tracker.peaks(session))
    worst = max(peaks, key=lambda peak: peak.value / peak.limit, default=_Peak(0, "no tensor"))
    safe = worst.value <= worst.limit
    verdict = "clear of" if safe else "past" if worst.value > FP16_MAX else "too near"
    basis = "generated inputs, so real ones may differ" if rows.generated else "of the samples"
    size = f"{worst.value:,.0f}" if 100 <= worst.value < 1e9 else f"{worst.value:.3g}"
    detail = f"{worst.what} {worst.verb} {size}, {verdict} the fp16 limit of {FP16_MAX:,} (on {len(chosen)} {basis})"
    return HalfPrecision(safe=safe, detail=detail)


def _rows_to_inspect(rows: Rows, values_per_row: int) -> list[int]:
    """If not all can be afforded: half with the largest inputs, and half from all over."""
    count = min(max(_VALUES_TO_INSPECT // max(values_per_row, 1), _MIN_ROWS), _MAX_ROWS)
    if len(rows) <= count:
        return list(range(len(rows)))
    sizes = np.array([[np.abs(values, dtype=np.float32).sum() for values in row.values()] for row in rows])
    largest = np.argsort(-(sizes / np.maximum(sizes.max(axis=0), 1e-30)).max(axis=1), kind="stable")[: count // 2]
    return sorted({*largest.tolist(), *spread_over(len(rows), count // 2)})


class _PeakTracker:
    """The extremes of one subgraph's tensors and sums, over all the rows added."""

    def __init__(self, subgraph: Subgraph) -> None:
        self._subgraph = subgraph
        self._constants = _constants(subgraph)
        used = dict.fromkeys(tensor for node in subgraph.nodes for tensor in (*node.inputs, *node.outputs))
        floats = [tensor for tensor in used if is_float_or_quantized(tensor)]
        self._weights = [tensor for tensor in floats if tensor in self._constants]
        self._activations = [tensor for tensor in floats if tensor not in self._constants]
        self._extremes: dict[Tensor, tuple[Array, Array]] = {}  # the lowest and highest, by channel
        self._sums: dict[Node, float] = {}

    @property
    def values_per_row(self) -> int:
        return sum(tensor.size for tensor in self._activations)

    def add(self, session: Session) -> None:
        read = self._reader(session)
        for tensor in self._activations:
            if (values := read(tensor)) is not None:
                channels = values.reshape(-1, values.shape[-1] if values.ndim else 1)
                low, high = self._extremes.get(tensor, (0, 0))
                if np.shape(low) not in ((), channels.shape[1:]):  # a tensor whose shape depends on the data
                    low, high = np.min(low), np.max(high)
                self._extremes[tensor] = np.minimum(low, channels.min(axis=0)), np.maximum(high, channels.max(axis=0))
        for node in self._subgraph.nodes:
            if weights_of(node) not in self._constants and (total := largest_sum(node, read)):
                self._sums[node] = max(total, self._sums.get(node, 0))

    def peaks(self, session: Session) -> Iterator[_Peak]:
        read = self._reader(session)
        for tensor, (low, high) in self._extremes.items():
            producer = self._subgraph.producers.get(tensor)
            what = f"the output of {_title(producer)}" if producer else f"the input {tensor.name!r}"
            yield _Peak(float(max(-low.min(), high.max())), what)
        for node, total in self._sums.items():
            yield _Peak(total, f"the running sum in {_title(node)}")
        for node in self._subgraph.nodes:
            if weights_of(node) in self._constants:
                # A worst case, which needs no headroom of its own.
                bound = weighted_sum_bound(node, self._extremes, read)
                yield _Peak(bound, f"the running sum in {_title(node)}", FP16_MAX, "could reach")
        for tensor in self._weights:
            readers = [n for n in self._subgraph.consumers[tensor] if n.op not in _SAFE_WITH_INFINITY]
            if readers and (values := read(tensor)) is not None:
                yield _Peak(float(max(-values.min(), values.max())), f"a constant of {_title(readers[0])}", FP16_MAX)

    def _reader(self, session: Session) -> Values:
        def read(tensor: Tensor) -> Array | None:
            # XNNPACK unpacks weights into memory of its own, so they are read where they are stored.
            tensor = self._constants.get(tensor, tensor)
            try:
                values = session.read(tensor, self._subgraph) if tensor else None
            except ValueError:  # in a branch that did not run, or of a type that numpy lacks
                return None
            return _as_finite_floats(tensor.dequantize(values)) if values is not None and values.size else None

        return read


def _constants(subgraph: Subgraph) -> dict[Tensor, Tensor]:
    """Each tensor that never changes, and the one that stores its values."""
    found = {tensor: tensor for tensor in subgraph.tensors if tensor.is_constant}
    for node in subgraph.nodes:
        if node.op == "DEQUANTIZE" and node.input() in found:
            found[node.output] = found[node.input()]
        elif node.op == "DENSIFY":
            found[node.output] = node.output
    return found


def _as_finite_floats(values: Array) -> Array:
    values = values.astype(np.float32, copy=False)
    # What is infinite in fp32 too, such as a mask, is no worse in fp16.
    return values if np.isfinite(values).all() else np.nan_to_num(values, posinf=0, neginf=0)


def _title(node: Node) -> str:
    return f"{node.op} {node.layer!r}" if node.layer else f"{node.op} (node {node.index})"
