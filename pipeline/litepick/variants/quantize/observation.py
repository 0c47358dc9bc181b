"""Records what the float model's layers read and write on a few calibration rows, for GPTQ and bias correction."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from litepick.records.rows import Array, Row, spread_over
from litepick.tflite.extract import PART
from litepick.tflite.graph import Graph, Node
from litepick.tflite.session import Session
from litepick.variants.quantize.float_model import FloatModel
from litepick.variants.quantize.gptq import can_round, patches_of
from litepick.variants.quantize.ranges import Ranges

_LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_PATCHES_PER_LAYER = 2048
_MIN_ROWS, _MAX_ROWS = 12, 128
# Between those limits, as many rows are run as give this many output values in all the layers together.
_OUTPUT_VALUE_BUDGET = 5 * 10**7


@dataclass(frozen=True)
class Observation:
    rows: list[Row] = field(default_factory=list)
    # For each block of a layer's weights, the summed outer products of the inputs that the block multiplies.
    moments: dict[Node, Array] = field(default_factory=dict)
    # The mean of a layer's output by row and channel, after clipping to the output's range.
    output_means: dict[Node, Array] = field(default_factory=dict)


def observe(
    model: FloatModel, graph: Graph, ranges: Ranges, nodes: Collection[int], rows: Sequence[Row]
) -> Observation:
    """Runs the float graph on some rows, and gathers statistics of the layers' inputs and outputs.

    `graph` is the model's own, or an equalized copy. The result is keyed by the model's own nodes.
    """
    main = model.main
    layers = [node for node in main.nodes if node.index in nodes and node.op in _LAYERS and _has_fixed_sizes(node)]
    if not layers or not rows:
        return Observation()
    affordable = _OUTPUT_VALUE_BUDGET // sum(node.output.size for node in layers)
    chosen = [rows[number] for number in spread_over(len(rows), min(max(affordable, _MIN_ROWS), _MAX_ROWS))]
    patches_per_row = math.ceil(_PATCHES_PER_LAYER / len(chosen))
    # Rounding shared weights to suit one of their readers would make a second copy of them.
    to_round = [node for node in layers if can_round(node, main) and model.place_of(node.index) not in model.shared]
    observed = (tensor for node in layers for tensor in (node.input(), node.output))
    session, random = Session(model.with_outputs(graph, observed), PART), np.random.default_rng(0)
    moments: dict[Node, Array] = {}
    means: dict[Node, list[Array]] = {node: [] for node in layers}
    for row in chosen:
        tensors = session.run(row)
        for node in to_round:
            patches = patches_of(node, tensors[str(node.input().index)], patches_per_row, random)
            moments[node] = moments.get(node, 0) + np.matmul(patches.transpose(0, 2, 1), patches)
        for node in layers:
            clipped = tensors[str(node.output.index)].clip(*ranges.tensors[node.output.index])
            means[node].append(channel_means(clipped))
    return Observation(chosen, moments, {node: np.stack(by_row) for node, by_row in means.items()})


def channel_means(values: Array) -> Array:
    """Returns the mean of each channel of the last axis. It sums in two steps, since NumPy is slow over short rows."""
    channels = values.shape[-1]
    lines = values.reshape(-1, values.shape[-2] * channels if values.ndim > 2 else channels)
    sums = lines.sum(axis=0, dtype=np.float32 if values.dtype.kind == "f" else np.int32)
    return np.asarray(sums.reshape(-1, channels).sum(axis=0, dtype=np.float64) * channels / values.size)


def _has_fixed_sizes(node: Node) -> bool:
    """Whether the layer's input and output are activations in which only the batch size can change."""
    return all(
        not tensor.is_constant and tensor.size and tensor.rank and -1 not in tensor.shape_signature[1:]
        for tensor in (node.input(), node.output)
    )
