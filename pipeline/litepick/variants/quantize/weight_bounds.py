"""Widens the range of a layer's weights where its integer bias would otherwise overflow.

A bias is stored at the input's scale times the weights' scale. In a channel whose weights have decayed to nothing, as
many have in a MobileNet, the bias would not fit, and litert-quantizer would clip it without a warning.
"""

import functools

import numpy as np

from litepick.records.rows import Array
from litepick.tflite.graph import Graph, Node
from litepick.variants.quantize.plan import MIN_MAX, Treatments
from litepick.variants.quantize.ranges import Ranges
from litepick.variants.quantize.scheme import Weights
from litepick.variants.quantize.shared_weights import SharedWeights

# The largest magnitude that weights must be able to hold, by the index of their subgraph and then of their tensor. Each
# array has the weights' rank, and one value for each of their scales.
WeightBounds = dict[tuple[int, int], Array]

MAX_BIAS = 2**30  # half of what an int32 accumulator holds
# The positions of the data and of the bias among a layer's inputs. The weights are always second.
_DATA_AND_BIAS = {"CONV_2D": (0, 2), "DEPTHWISE_CONV_2D": (0, 2), "FULLY_CONNECTED": (0, 2), "TRANSPOSE_CONV": (2, 3)}


def weight_bounds(graph: Graph, treatments: Treatments, ranges: Ranges) -> WeightBounds:
    """Returns a bound for the weights of each layer that will have an integer bias."""
    bounds: WeightBounds = {}
    for (number, index), treatment in treatments.items():
        node = graph.subgraphs[number].nodes[index]
        has_bias = node.op in _DATA_AND_BIAS and node.input(_DATA_AND_BIAS[node.op][1])
        if has_bias and treatment.activation_bits and treatment.algorithm == MIN_MAX:
            bound = _bound(node, treatment.weights, treatment.activation_bits, ranges)
            key = number, node.input(1).index
            bounds[key] = np.maximum(bound, bounds[key]) if key in bounds else bound
    return bounds


def share_bounds(bounds: WeightBounds, shared: SharedWeights, treatments: Treatments) -> WeightBounds:
    """Returns the bounds, with the widest one given to all the tensors that hold the same weights."""
    widened = dict(bounds)
    for readers in shared.groups:
        tensors = {(place[0], tensor.index): tensor for place, _, tensor in readers if place in treatments}
        if known := [bounds[key] for key in tensors if key in bounds]:
            widest = functools.reduce(np.maximum, known)
            for key, tensor in tensors.items():
                widened[key] = widest.reshape([1] * tensor.rank) if widest.size == 1 else widest
    return widened


def _bound(node: Node, form: Weights, activation_bits: int, ranges: Ranges) -> Array:
    data, bias = map(node.input, _DATA_AND_BIAS[node.op])
    low, high = ranges.tensors[data.index]
    input_scale = max(-low, high) / 2**activation_bits
    largest_integer = 2 ** (form.bits - 1) - 1
    needed = np.abs(bias.values()) / MAX_BIAS / input_scale * largest_integer

    weights = node.input(1).values()
    channel_axis = (3 if node.op == "DEPTHWISE_CONV_2D" else 0) if form.per_channel else None
    other_axes = tuple(axis for axis in range(weights.ndim) if axis != channel_axis)
    largest = np.maximum(-weights.min(other_axes, keepdims=True), weights.max(other_axes, keepdims=True))
    return np.asarray(np.maximum(largest, needed.reshape(largest.shape) if form.per_channel else needed.max()))
