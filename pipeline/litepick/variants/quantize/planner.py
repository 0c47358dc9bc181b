"""Decides which nodes a built-in scheme quantizes, and how.

The aim is a file that every delegate takes as fully as it takes the float one, on the oldest runtime that the apps
ship. So an op stays in float if a delegate refuses its integer form, or if that runtime lacks it.
"""

from collections.abc import Collection, Iterable

import numpy as np

from litepick.config.runtime_names import Version
from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.kernel_faults import has_several_batch_axes
from litepick.tflite.releases import first_release
from litepick.tflite.tensor import Tensor
from litepick.tflite.versions import hybrid_version, integer_version
from litepick.variants.quantize.composition import CONVOLUTIONS, LOOKUPS, weights_of
from litepick.variants.quantize.float_model import FloatModel
from litepick.variants.quantize.last_layers import box_decoding_nodes, last_nodes_to_keep_in_float
from litepick.variants.quantize.plan import Plan, Treatment, Treatments
from litepick.variants.quantize.ranges import Ranges
from litepick.variants.quantize.scheme import (
    INT4_PER_CHANNEL,
    DynamicRange,
    IntegerOps,
    IntegerScheme,
    StaticRange,
    Weights,
)
from litepick.variants.quantize.store_once import store_once

_WEIGHTED_OPS = CONVOLUTIONS | {"FULLY_CONNECTED"}
# Integers make these ops faster or smaller. Other ops are quantized only to save conversions between these.
_WORTHWHILE_OPS = _WEIGHTED_OPS | {"BATCH_MATMUL", "GATHER"}
# The library would also quantize DIV, SQRT, RSQRT, SUM, SQUARED_DIFFERENCE, SELECT, comparisons and a GATHER of
# activations. They are left out because more delegates take their float forms, and because they make up normalization
# layers and masks, which lose too much accuracy in integers.
_INT16_OPS = (
    _WORTHWHILE_OPS
    | {"ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "LEAKY_RELU", "LOGISTIC", "RELU", "RELU6", "SOFTMAX", "TANH"}
    | {"AVERAGE_POOL_2D", "MAX_POOL_2D", "MEAN", "REDUCE_MAX", "REDUCE_MIN", "RESIZE_BILINEAR"}
    | {"CONCATENATION", "PACK", "UNPACK", "SPLIT", "SPLIT_V", "SLICE", "STRIDED_SLICE", "PAD", "PADV2", "MIRROR_PAD"}
    | {"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "RESIZE_NEAREST_NEIGHBOR"}
    | {"BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND"}
)
INTEGER_OPS = {
    16: _INT16_OPS,
    8: _INT16_OPS | {"DEPTH_TO_SPACE", "SPACE_TO_DEPTH", "GELU", "HARD_SWISH", "PRELU", "RELU_N1_TO_1"},
}
_RECTIFIERS = {"GELU", "HARD_SWISH", "PRELU", "RELU", "RELU6", "RELU_N1_TO_1"}
# XNNPACK leaves the int8 forms of these ops to far slower kernels. An int8 softmax also gives its probabilities in
# steps of 1/256.
_FLOAT_ONLY_ON_XNNPACK = _RECTIFIERS | {"AVERAGE_POOL_2D", "BATCH_MATMUL", "MAXIMUM", "MINIMUM", "SOFTMAX"}
# DEPTHWISE_CONV_2D is left out because XNNPACK refuses its dynamic-range form, which would cut a MobileNet into one
# partition per block.
_DYNAMIC_RANGE_OPS = LOOKUPS | {"CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL"}
_MIN_DYNAMIC_RANGE_WEIGHTS = 1024
_FULLER_INT16_KERNELS: Version = (2, 23)  # it extended some int16 kernels without giving them a new op version


class Planner:
    """Chooses the treatments that a scheme gives to the nodes of one model."""

    def __init__(self, model: FloatModel, scheme: IntegerScheme, runtime: Version) -> None:
        self._model = model
        self._scheme = scheme
        self.keep_float = model.spectrogram.union(model.find_layers(scheme.keep_float))
        self.dense_per_channel = model.composition.dense_per_channel(scheme, runtime)
        per_channel_release = first_release("FULLY_CONNECTED", hybrid_version("FULLY_CONNECTED", True))
        self._dynamic_dense_per_channel = self.dense_per_channel and per_channel_release[:2] <= runtime
        self._weight_counts = {
            place: weights_of(node).size for place, node in model.nodes.items() if _has_dynamic_range_form(node)
        }
        # The dynamic-range treatment of every node that may have one. It needs no ranges, so loop bodies can have it.
        self.fallbacks: Treatments = {
            place: self._dynamic_treatment(model.nodes[place])
            for place in self._weight_counts
            if place not in self.keep_float
        }

    def dynamic_treatments(self) -> Treatments:
        # Quantizing a small layer's input at run time costs more than its weights save. If all layers are small, the
        # largest ones are quantized anyway.
        min_weights = min(_MIN_DYNAMIC_RANGE_WEIGHTS, max(self._weight_counts.values(), default=0))
        return {place: chosen for place, chosen in self.fallbacks.items() if self._weight_counts[place] >= min_weights}

    def dynamic_plan(self) -> Plan:
        return store_once(self._model.shared, self.dynamic_treatments(), self.fallbacks)

    def static_treatments(self, nodes: Iterable[int], activation_bits: int) -> Treatments:
        main = self._model.main
        return {
            (main.index, index): Treatment(self._weights(main.nodes[index], self.dense_per_channel), activation_bits)
            for index in sorted(nodes)
        }

    def _dynamic_treatment(self, node: Node) -> Treatment:
        wants_int4 = isinstance(self._scheme, DynamicRange) and self._scheme.int4_dense
        # XNNPACK takes int4 only in whole bytes per row, and the plain kernel only in pairs of rows.
        if wants_int4 and node.op == "FULLY_CONNECTED" and not any(size % 2 for size in node.input(1).shape):
            return Treatment(INT4_PER_CHANNEL, activation_bits=None)
        # An int8 GATHER takes its scale from its table, and only the rows that it picks are turned back into floats.
        activation_bits = 8 if node.op == "GATHER" else None
        return Treatment(self._weights(node, self._dynamic_dense_per_channel), activation_bits)

    def _weights(self, node: Node, dense_per_channel: bool) -> Weights:
        if node.op in CONVOLUTIONS:
            return self._scheme.convolution_weights
        if node.op == "FULLY_CONNECTED":
            return Weights(8, dense_per_channel)
        return self._scheme.table_weights if node.op in LOOKUPS else self._scheme.matmul_weights


def obstacle_to_integers(node: Node, ranges: Ranges) -> str | None:
    """Returns the reason that a node of the calibrated subgraph cannot have integer activations, or None if it can."""
    floats = [tensor for tensor in (*node.inputs, *node.outputs) if tensor.dtype == "float32"]
    if not floats:
        return "it has no float tensors"
    if node.op in _WEIGHTED_OPS:
        parameters = (node.input(1), node.input(3 if node.op == "TRANSPOSE_CONV" else 2))
        if not all(tensor.is_constant for tensor in parameters if tensor):
            return "its weights are not constant"
    for tensor in floats:
        if not tensor.is_constant and tensor.index not in ranges.tensors:
            return "the calibration samples gave it only zeros, or infinities"
        if tensor.is_constant and not _is_quantizable_constant(tensor):
            return "it has a sparse, empty or infinite constant"
    return None


def integer_candidates(model: FloatModel, ranges: Ranges, scheme: StaticRange, runtime: Version) -> set[int]:
    """Returns the nodes of the main subgraph that the scheme would give integer activations, before `keep_float`."""
    bits = scheme.activation_bits
    nodes = {
        node.index
        for node in model.main.nodes
        if node.op in INTEGER_OPS[bits]
        and (node.op != "GATHER" or node.input().is_constant)
        and first_release(node.op, integer_version(node.op, bits))[:2] <= runtime
        and (bits == 8 or runtime >= _FULLER_INT16_KERNELS or not _needs_fuller_int16_kernel(node))
        and obstacle_to_integers(node, ranges) is None
    }
    nodes -= box_decoding_nodes(model.main)
    if not scheme.avoids_float_ops:
        nodes -= {node.index for node in model.main.nodes if node.op in _FLOAT_ONLY_ON_XNNPACK}
        nodes -= last_nodes_to_keep_in_float(model)
    return _around_convolutions(model.main, nodes) if scheme.integer_ops is IntegerOps.AROUND_CONVOLUTIONS else nodes


def without_islands(subgraph: Subgraph, nodes: Collection[int]) -> frozenset[int]:
    """Drops each connected group of nodes that has no matrix product or table.

    Such a group would gain less from integers than it costs to convert its inputs and outputs.
    """
    queue = [index for index in nodes if subgraph.nodes[index].op in _WORTHWHILE_OPS]
    reached = set(queue)
    for index in queue:
        node = subgraph.nodes[index]
        before = [subgraph.producers[tensor] for tensor in node.inputs if tensor in subgraph.producers]
        after = [reader for tensor in node.outputs for reader in subgraph.consumers[tensor]]
        for neighbour in (*before, *after):
            if neighbour.index in nodes and neighbour.index not in reached:
                reached.add(neighbour.index)
                queue.append(neighbour.index)
    return frozenset(reached)


def _around_convolutions(subgraph: Subgraph, nodes: Collection[int]) -> set[int]:
    """Returns the convolutions among `nodes`, and the nodes that lead from one to another through no dense layer."""
    candidates = [node for node in subgraph.nodes if node.index in nodes and node.op != "FULLY_CONNECTED"]
    after_convolution: set[Tensor] = set()
    for node in candidates:
        if node.op in CONVOLUTIONS or after_convolution.intersection(node.inputs):
            after_convolution.update(node.outputs)
    before_convolution: set[Tensor] = set()
    chosen = set()
    for node in reversed(candidates):
        lies_between = node.output in after_convolution and before_convolution.intersection(node.outputs)
        if node.op in CONVOLUTIONS or lies_between:
            before_convolution.update(node.inputs)
            chosen.add(node.index)
    return chosen


def _needs_fuller_int16_kernel(node: Node) -> bool:
    if node.op == "BATCH_MATMUL":
        return node.input(1).is_constant  # such weights become int8
    return node.op == "SOFTMAX" and node.input().rank > 4


def _has_dynamic_range_form(node: Node) -> bool:
    weights = weights_of(node)
    if node.op not in _DYNAMIC_RANGE_OPS or weights.dtype != "float32" or not _is_quantizable_constant(weights):
        return False
    if node.op == "FULLY_CONNECTED" and weights.shape[0] == 1:
        return False  # the XNNPACK of TensorFlow Lite 2.17 fails on a dynamic-range layer with one unit
    if node.op == "BATCH_MATMUL" and has_several_batch_axes(node):
        return False  # the built-in kernel of every release computes its dynamic-range form wrongly
    return node.op == "GATHER" or not node.input().is_constant


def _is_quantizable_constant(tensor: Tensor) -> bool:
    if not tensor.is_dense_constant or not tensor.size:
        return False
    values = tensor.values()
    return bool(np.isfinite([values.min(), values.max()]).all())
