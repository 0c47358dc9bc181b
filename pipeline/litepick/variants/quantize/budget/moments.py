"""Gathers how each layer's inputs correlate, which lets GPTQ make the errors of coarse weights cancel."""

import math
from collections.abc import Sequence

import numpy as np

from litepick.core.terminal import progress
from litepick.records.rows import Array, Row
from litepick.tflite.extract import PART
from litepick.tflite.graph import Graph, Node
from litepick.tflite.session import RUNTIME_ERRORS, open_session
from litepick.variants.quantize.budget.weights import WeightArray
from litepick.variants.quantize.float_model import FloatModel
from litepick.variants.quantize.gptq import Rounder, has_patches, patches_of

# Coarse weights gain much from large blocks, in which each error has many other weights to make up for it.
_BLOCK_SIZE = 1536
_PATCHES_PER_LAYER = 8192
# Correlations that few patches show are partly chance. So the diagonal grows by this, times a block's size per patch.
_SHRINKAGE = 1.5
_MIN_SHRINKAGE = 0.01


def rounders_for(
    model: FloatModel, graph: Graph, arrays: Sequence[WeightArray], rows: Sequence[Row], mask_input: str | None
) -> dict[WeightArray, Rounder]:
    """Returns a rounder for each array that a single layer reads. A table gets none, since it must suit all words."""
    layers = {array: node for array in arrays if (node := _only_layer(array, model))}
    if not layers or not rows:
        return {}
    inputs = model.with_outputs(graph, (node.input() for node in layers.values()))
    session, random = open_session(inputs, PART), np.random.default_rng(0)
    patches_per_row = math.ceil(_PATCHES_PER_LAYER / len(rows))
    moments: dict[WeightArray, Array] = {}
    counts = dict.fromkeys(layers, 0)
    for row in progress(rows, len(rows), "Observing the layers' inputs"):
        try:
            tensors = session.run(row)
        except RUNTIME_ERRORS:  # a made-up row may hold an id that the model has no row for
            continue
        for array, node in layers.items():
            data = _without_padding(tensors[str(node.input().index)], node, row[mask_input] if mask_input else None)
            patches = patches_of(node, data, patches_per_row, random, _BLOCK_SIZE)
            moments[array] = moments.get(array, 0) + np.matmul(patches.transpose(0, 2, 1), patches)
            counts[array] += patches.shape[1]
    rounders = {}
    for array in list(moments):
        sums = moments.pop(array)
        if np.isfinite(sums).all():
            width = sums.shape[1]
            shrinkage = max(_SHRINKAGE * width / counts[array], _MIN_SHRINKAGE)
            rounders[array] = Rounder(sums * (1 + shrinkage * np.eye(width, dtype=np.float32)), largest_first=True)
    return rounders


def _only_layer(array: WeightArray, model: FloatModel) -> Node | None:
    (place, node), *others = array.readers.items()
    is_layer = place[0] == model.main.index and node.op in ("CONV_2D", "FULLY_CONNECTED")
    return node if is_layer and not others and node.input().size and has_patches(node, _BLOCK_SIZE) else None


def _without_padding(data: Array, layer: Node, mask: Array | None) -> Array:
    """Most of a short text is padding, whose vectors nobody reads."""
    if mask is None or layer.op != "FULLY_CONNECTED" or not mask.any():
        return data
    vectors = data.reshape(-1, layer.input(1).shape[1])
    return vectors[mask.ravel() != 0] if len(vectors) == mask.size else data
