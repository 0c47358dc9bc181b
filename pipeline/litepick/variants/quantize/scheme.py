"""Which nodes the built-in variants quantize, and how.

The aim is a file that every delegate takes as fully as it takes the float one, on the oldest runtime that the apps
ship. So an op stays float where its integer form is one that a delegate refuses or that runtime lacks.
"""

from collections.abc import Collection, Iterable

import numpy as np

from litepick.config.runtime_names import Version
from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.releases import first_release
from litepick.tflite.tensor import Tensor
from litepick.tflite.tree import Place
from litepick.tflite.versions import hybrid_version, integer_version
from litepick.variants.quantize.extras import CONVOLUTIONS
from litepick.variants.quantize.float_model import FloatModel
from litepick.variants.quantize.library import Plan, Treatment, treatment
from litepick.variants.quantize.ranges import Ranges

_WEIGHTED_OPS = CONVOLUTIONS | {"FULLY_CONNECTED"}
_WORTHWHILE_OPS = _WEIGHTED_OPS | {"BATCH_MATMUL", "GATHER"}
# Not here, though the library would quantize them: DIV, SQRT, RSQRT, SUM, SQUARED_DIFFERENCE, SELECT, comparisons and
# GATHER of activations. The delegates take their float forms more widely, and they make up normalization layers and
# masks, which integers wreck.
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
# In int8 these fall out of XNNPACK to far slower kernels, and a softmax gives its probabilities in steps of 1/256.
FLOAT_ONLY_ON_XNNPACK = _RECTIFIERS | {"AVERAGE_POOL_2D", "BATCH_MATMUL", "MAXIMUM", "MINIMUM", "SOFTMAX"}
# No DEPTHWISE_CONV_2D: XNNPACK refuses its hybrid form, which would cut a MobileNet into a partition per block.
_HYBRID_OPS = frozenset({"CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL", "EMBEDDING_LOOKUP"})
_MIN_HYBRID_WEIGHTS = 1024


def obstacle_to_integers(node: Node, ranges: Ranges) -> str | None:
    """Why this node of the calibrated subgraph cannot have integer activations."""
    floats = [tensor for tensor in (*node.inputs, *node.outputs) if tensor.dtype == "float32"]
    if not floats:
        return "it has no float tensors"
    if node.op in _WEIGHTED_OPS:
        parameters = (node.input(1), node.input(3 if node.op == "TRANSPOSE_CONV" else 2))
        if not all(tensor.is_constant for tensor in parameters if tensor):
            return "its weights are not constant"
    for tensor in floats:
        if tensor.data is None and tensor.index not in ranges.tensors:
            return "the calibration samples gave it only zeros, or infinities"
        if tensor.data is not None and not _is_plain(tensor.data, tensor.is_sparse):
            return "it has a sparse, empty or infinite constant"
    return None


def _is_plain(data: memoryview, is_sparse: bool) -> bool:
    values = np.frombuffer(data, np.float32)
    return not is_sparse and values.size > 0 and bool(np.isfinite([values.min(), values.max()]).all())


def integer_nodes(model: FloatModel, ranges: Ranges, bits: int, runtime: Version) -> set[int]:
    """The nodes of the signature's subgraph that should compute in integers of this width."""
    return {
        node.index
        for node in model.main.nodes
        if node.op in INTEGER_OPS[bits]
        and (node.op != "GATHER" or node.input().is_constant)
        and first_release(node.op, integer_version(node.op, bits))[:2] <= runtime
        and obstacle_to_integers(node, ranges) is None
    }


def without_islands(subgraph: Subgraph, nodes: Collection[int]) -> frozenset[int]:
    """Drops connected groups with no matrix product or table: converting in and out would be all their work."""
    kept = [index for index in nodes if subgraph.nodes[index].op in _WORTHWHILE_OPS]
    seen = set(kept)
    for index in kept:
        node = subgraph.nodes[index]
        before = [subgraph.producers[tensor] for tensor in node.inputs if tensor in subgraph.producers]
        after = [reader for tensor in node.outputs for reader in subgraph.consumers[tensor]]
        for neighbour in (*before, *after):
            if neighbour.index in nodes and neighbour.index not in seen:
                seen.add(neighbour.index)
                kept.append(neighbour.index)
    return frozenset(kept)


def around_convolutions(subgraph: Subgraph, nodes: Collection[int]) -> set[int]:
    """The convolutions among `nodes`, and those that lead from one to another through no dense layer."""
    able = [node for node in subgraph.nodes if node.index in nodes and node.op != "FULLY_CONNECTED"]
    after: set[Tensor] = set()
    before: set[Tensor] = set()
    for node in able:
        if node.op in CONVOLUTIONS or after.intersection(node.inputs):
            after.update(node.outputs)
    between = set()
    for node in reversed(able):
        if node.op in CONVOLUTIONS or (node.output in after and before.intersection(node.outputs)):
            before.update(node.inputs)
            between.add(node.index)
    return between


def static_plan(subgraph: Subgraph, nodes: Iterable[int], bits: int, dense_per_channel: bool) -> Plan:
    return {
        (subgraph.index, index): _treatment(subgraph.nodes[index], bits, dense_per_channel) for index in sorted(nodes)
    }


def dynamic_plan(
    model: FloatModel, keep_float: set[Place], dense_per_channel: bool, runtime: Version, dense_bits: int = 8
) -> Plan:
    """Needs no ranges, so it reaches loop bodies too."""
    sizes = {place: size for place, node in model.nodes.items() if (size := _hybrid_weights(node))}
    # Quantizing a small layer's input at run time costs more than its weights save, unless all layers are small.
    fewest = min(_MIN_HYBRID_WEIGHTS, max(sizes.values(), default=0))
    dense_per_channel &= first_release("FULLY_CONNECTED", hybrid_version("FULLY_CONNECTED", True))[:2] <= runtime
    return {
        place: _dynamic_treatment(model.nodes[place], dense_per_channel, dense_bits)
        for place, size in sizes.items()
        if size >= fewest and place not in keep_float
    }


def _dynamic_treatment(node: Node, dense_per_channel: bool, dense_bits: int) -> Treatment:
    # XNNPACK takes int4 only in whole bytes per row, and the plain kernel only in pairs of rows.
    if node.op == "FULLY_CONNECTED" and dense_bits == 4 and not any(size % 2 for size in node.input(1).shape):
        return treatment(activation_bits=None, per_channel=True, weight_bits=4)
    # An int8 GATHER takes its scale from its table, and only the rows that it picks are turned back into floats.
    return _treatment(node, 8 if node.op == "GATHER" else None, dense_per_channel)


def _hybrid_weights(node: Node) -> int:
    """How many weights the node would store as int8."""
    if node.op not in _HYBRID_OPS | {"GATHER"}:
        return 0
    weights = node.input(0 if node.op == "GATHER" else 1)
    if weights.dtype != "float32" or weights.data is None or not _is_plain(weights.data, weights.is_sparse):
        return 0
    if node.op == "FULLY_CONNECTED" and weights.shape[0] == 1:
        return 0  # the XNNPACK of TensorFlow Lite 2.17 fails on a dynamic-range layer with one unit
    return 0 if node.op != "GATHER" and node.input().is_constant else weights.size


def _treatment(node: Node, bits: int | None, dense_per_channel: bool) -> Treatment:
    per_channel = node.op in CONVOLUTIONS or (node.op == "FULLY_CONNECTED" and dense_per_channel)
    return treatment(activation_bits=bits, per_channel=per_channel)
