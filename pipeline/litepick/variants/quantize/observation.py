"""What the float model's layers read and write on a few calibration rows."""

import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from litepick.records.rows import Array, Row, spread_over
from litepick.tflite.graph import Node
from litepick.tflite.session import Session
from litepick.variants.quantize.exposed import exposing
from litepick.variants.quantize.float_model import FloatModel
from litepick.variants.quantize.gptq import can_round, patches_of
from litepick.variants.quantize.ranges import Ranges

_LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_PATCHES = 2048
_MIN_ROWS, _MAX_ROWS = 12, 128
_VALUES_TO_READ = 5 * 10**7


@dataclass(frozen=True)
class Observation:
    rows: list[Row] = field(default_factory=list)
    moments: dict[Node, Array] = field(default_factory=dict)  # by block of weights: the summed products of its inputs
    output_means: dict[Node, Array] = field(default_factory=dict)  # by row and channel, within the output's range


def observe(model: FloatModel, tree: Any, ranges: Ranges, nodes: Collection[int], rows: Sequence[Row]) -> Observation:
    """`tree` is the model's own, or an equalized copy."""
    main = model.main
    layers = [node for node in main.nodes if node.index in nodes and node.op in _LAYERS and _is_fixed(node)]
    if not layers or not rows:
        return Observation()
    affordable = _VALUES_TO_READ // sum(node.output.size for node in layers)
    chosen = [rows[number] for number in spread_over(len(rows), min(max(affordable, _MIN_ROWS), _MAX_ROWS))]
    random, moments, means = np.random.default_rng(0), dict[Node, Array](), {node: list[Array]() for node in layers}
    rounded = [node for node in layers if can_round(node, main)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "exposed.tflite")
        exposing(tree, main.index, (each.index for node in layers for each in (node.input(), node.output))).write(path)
        session = Session(path, model.signature)
        for row in chosen:
            tensors = session.run(row)
            for node in rounded:
                patches = patches_of(node, tensors[str(node.input().index)], -(-_PATCHES // len(chosen)), random)
                moments[node] = moments.get(node, 0) + np.matmul(patches.transpose(0, 2, 1), patches)
            for node in layers:
                means[node].append(
                    channel_means(tensors[str(node.output.index)].clip(*ranges.tensors[node.output.index]))
                )
    return Observation(chosen, moments, {node: np.stack(each) for node, each in means.items()})


def channel_means(values: Array) -> Array:
    """Along the last axis. In two steps, since NumPy is slow over short rows."""
    channels = values.shape[-1]
    lines = values.reshape(-1, values.shape[-2] * channels if values.ndim > 2 else channels)
    sums = lines.sum(axis=0, dtype=np.float32 if values.dtype.kind == "f" else np.int32)
    return np.asarray(sums.reshape(-1, channels).sum(axis=0, dtype=np.float64) * channels / values.size)


def _is_fixed(node: Node) -> bool:
    """Its sizes do not depend on the data."""
    tensors = (node.input(), node.output)
    return all(
        not each.is_constant and each.size and each.rank and -1 not in each.shape_signature[1:] for each in tensors
    )
