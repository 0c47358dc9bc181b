"""Finds the range of every float tensor on the calibration rows, once for all integer variants.

litert-quantizer's own calibrator runs the plain CPU kernels, and keeps a moving average that favours the last rows.
Here every tensor is made an output, so that XNNPACK can run the model. The ranges are the true extremes, without the
values that the next op cuts off anyway.
"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from litepick.core.terminal import progress
from litepick.records.rows import Array, Row, Rows
from litepick.tflite.extract import PART
from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.session import Session
from litepick.tflite.state import run_stream
from litepick.tflite.tensor import Tensor
from litepick.variants.quantize.float_model import FloatModel
from litepick.variants.quantize.ranges import Ranges

_MAX_CHANNELS_FOR_MEANS = 2**16
_MAX_CHANNELS_FOR_EXTREMES = 4096
_SATURATED_LOGIT = 11  # odds of 60,000 to 1, beyond what a 16-bit probability can tell from certain


def calibrate(
    model: Path,
    signature: str,
    rows: Rows,
    ranges: Path,
    state: Mapping[str, str] | None = None,
    pushed: Sequence[Row] = (),
) -> None:
    """Writes `Ranges` to the file `ranges`. It runs native code, so call it in a `Worker`.

    With `state`, even an empty one, the rows are also run as a stream. The `pushed` rows lie beyond the samples' range.
    They widen the ranges, but are left out of the means.
    """
    float_model = FloatModel(model, signature)
    main, statistics = float_model.main, _Statistics(float_model.main)
    written = [tensor for node in main.counted for tensor in node.outputs]
    floats = [tensor for tensor in (*main.inputs, *written) if tensor.dtype == "float32"]
    session = Session(float_model.with_outputs(float_model.graph, floats), PART)
    for row in progress(rows, len(rows), "Calibrating"):
        statistics.add(session.run(row))
    for row in pushed:
        statistics.widen(session.run(row))
    if state is not None:
        outputs = float_model.graph.signatures[signature].outputs
        feedback = {name: str(outputs[output].index) for name, output in state.items()}
        for tensors in run_stream(session, rows, feedback):
            statistics.add(tensors)
    statistics.ranges().write(ranges)


class _Statistics:
    def __init__(self, subgraph: Subgraph) -> None:
        self._subgraph = subgraph
        counts = {node: _input_channel_count(node) for node in subgraph.nodes}
        self._input_channels = {node: count for node, count in counts.items() if 0 < count <= _MAX_CHANNELS_FOR_MEANS}
        self._extremes: dict[int, tuple[Array, Array]] = {}  # the lows and highs of each tensor's channels
        self._channel_count = {tensor.index: _channel_count(tensor) for tensor in subgraph.tensors}
        self._sums: dict[Node, Array] = {}
        self._rows = 0

    def widen(self, tensors: Row) -> None:
        for name, values in tensors.items():
            # A range includes zero, as a quantized tensor's must. After one NaN, the range stays NaN.
            low, high = self._extremes.get(int(name), (0.0, 0.0))
            if reader := self._only_reader(int(name)):
                values = _unsaturated(reader, values)
            lows, highs = _extremes_of(values, self._channel_count[int(name)])
            self._extremes[int(name)] = np.minimum(low, lows), np.maximum(high, highs)

    def add(self, tensors: Row) -> None:
        self.widen(tensors)
        self._rows += 1
        for node, width in self._input_channels.items():
            if (data := tensors.get(str(node.input().index))) is not None and data.size:
                by_channel = data.reshape(-1, width)
                mean = np.einsum("pc->c", by_channel).astype(np.float64) / len(by_channel)
                self._sums[node] = self._sums.get(node, 0) + mean

    def ranges(self) -> Ranges:
        extremes = {index: self._extremes[self._range_source(index)] for index in sorted(self._extremes)}
        spans = {index: (float(lows.min()), float(highs.max())) for index, (lows, highs) in extremes.items()}
        spans = {index: span for index, span in spans.items() if np.isfinite(span).all() and any(span)}
        return Ranges(
            subgraph=self._subgraph.index,
            tensors=spans,
            reach={index: _range_shares(*extremes[index]) for index in spans if self._channel_count[index] > 1},
            input_means={
                node.index: (total / self._rows).tolist()
                for node, total in self._sums.items()
                if np.isfinite(total).all()
            },
        )

    def _range_source(self, index: int) -> int:
        """Returns the index of the tensor whose range this one gets.

        That is its own index, unless only a ReLU reads it. Then it needs no more range than the ReLU lets through.
        """
        reader = self._only_reader(index)
        return reader.output.index if reader and reader.op in ("RELU", "RELU6") else index

    def _only_reader(self, index: int) -> Node | None:
        tensor = self._subgraph.tensors[index]
        readers = self._subgraph.consumers[tensor]
        return readers[0] if len(readers) == 1 and tensor not in self._subgraph.outputs else None


def _channel_count(tensor: Tensor) -> int:
    """Returns the length of the last axis if equalization could use its channels, and otherwise 1."""
    has_fixed_channels = tensor.rank >= 2 and tensor.shape_signature[-1] == tensor.shape[-1]
    return tensor.shape[-1] if has_fixed_channels and 0 < tensor.shape[-1] <= _MAX_CHANNELS_FOR_EXTREMES else 1


def _extremes_of(values: Array, channels: int) -> tuple[Array, Array]:
    if channels == 1 or values.shape[-1:] != (channels,) or not values.size:
        return np.full(channels, values.min(initial=0)), np.full(channels, values.max(initial=0))
    # The reduction takes two steps, since NumPy is slow over short rows.
    lines = values.reshape(-1, values.shape[-2] * channels if values.ndim > 2 else channels)
    return lines.min(axis=0).reshape(-1, channels).min(axis=0), lines.max(axis=0).reshape(-1, channels).max(axis=0)


def _range_shares(lows: Array, highs: Array) -> list[float]:
    shares = np.maximum(lows / (lows.min() or 1), highs / (highs.max() or 1))
    return [float(f"{share:.3g}") for share in shares.tolist()]


def _unsaturated(reader: Node, values: Array) -> Array:
    """Clips logits that saturate a softmax or a sigmoid. Otherwise the most certain rows would set a coarse scale."""
    if reader.op == "LOGISTIC":
        return values.clip(-_SATURATED_LOGIT, _SATURATED_LOGIT)
    if reader.op != "SOFTMAX" or values.size == 0 or values.shape[-1:] < (2,) or reader.options.get("beta", 0) <= 0:
        return values
    margin = (_SATURATED_LOGIT + math.log(values.shape[-1])) / reader.options["beta"]
    second = np.partition(values, -2, axis=-1)[..., -2:-1]
    top = np.minimum(values.max(axis=-1, keepdims=True), second + margin)
    return values.clip(top - margin, top)


def _input_channel_count(node: Node) -> int:
    """Returns how many channels go into a layer that has a bias to correct, and 0 for any other node."""
    if not node.input(2):
        return 0
    if node.op == "FULLY_CONNECTED" and node.input(1).rank == 2:
        return node.input(1).shape[1]
    return node.input().shape[3] if node.op in ("CONV_2D", "DEPTHWISE_CONV_2D") and node.input().rank == 4 else 0
