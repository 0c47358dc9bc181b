"""Nodes that ML Drift selects, and then miscomputes or crashes on. The GPU rig shows each on LiteRT 2.3.

Most come from its layout: it makes the first axis of any tensor the batch, so [a, b] is [a, 1, 1, b] and not
[1, 1, a, b], and it packs channels in fours.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from litepick.backends.checks import HALF
from litepick.backends.gpu.ml_drift_ops import BINARY_OPS, as_image
from litepick.backends.gpu.ops import ANY_FLOAT, flattens_its_input
from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.tensor import Tensor

_PADS = ("PAD", "PADV2", "MIRROR_PAD")
_SELECTS = ("SELECT", "SELECT_V2")
_RELUS = ("RELU", "RELU6")


class Fault(NamedTuple):
    test: Callable[[Node, Subgraph], object]
    problem: str


def _starts_on_another_axis(tensor: Tensor, node: Node) -> bool:
    return 0 < tensor.rank < node.output.rank and tensor.shape[0] != 1


def _misplaces_a_constant(node: Node, _: Subgraph) -> bool:
    stored = next((one for one in node.inputs if one.is_constant and one.size > 1), None)
    if node.op not in BINARY_OPS or stored is None:
        return False
    computed, output = node.input(1 if stored is node.input(0) else 0), node.output
    if _starts_on_another_axis(computed, node) or as_image(computed.shape)[0] != as_image(output.shape)[0]:
        return True
    if stored.dtype in ANY_FLOAT or stored.quantization:  # these alone are aligned from the last axis
        return stored.rank == output.rank < 4 and stored.shape[0] != 1
    return _starts_on_another_axis(stored, node)


def _pads_three_axes(node: Node, _: Subgraph) -> bool:
    return node.op in _PADS and node.input().rank == 3 and node.output.shape[0] != 1


def _pads_a_batch_of_one(node: Node, _: Subgraph) -> bool:
    return node.op in _PADS and node.input().shape[:1] == (1,) != node.output.shape[:1]


def _window_after(pad: Node, subgraph: Subgraph) -> str | None:
    """The op into which it merges a pad of the height and width."""
    if pad.op not in ("PAD", "PADV2") or pad.output.rank != 4 or pad.input().shape[::3] != pad.output.shape[::3]:
        return None
    readers = subgraph.consumers[pad.output]
    return readers[0].op if len(readers) == 1 and pad.output not in subgraph.outputs else None


def _pads_with_zeros(pad: Node) -> bool:
    return not any(pad.input(2).data or b"")


def _loses_the_padding(node: Node, subgraph: Subgraph) -> bool:
    window = _window_after(node, subgraph)
    return window == "AVERAGE_POOL_2D" or (window in ("CONV_2D", "DEPTHWISE_CONV_2D") and not _pads_with_zeros(node))


def _pools_over_a_border_that_counts(node: Node, subgraph: Subgraph) -> bool:
    """Zeros do not count after a ReLU, nor does a very low value, unless a whole window lies in the border."""
    if _window_after(node, subgraph) != "MAX_POOL_2D":
        return False
    before, window = subgraph.producers.get(node.input()), subgraph.consumers[node.output][0].options
    if max(node.input(1).ints(), default=0) >= min(window["filter_height"], window["filter_width"]):
        return True
    return _pads_with_zeros(node) and not (before and (before.op in _RELUS or before.activation in _RELUS))


def _has_ragged_groups(node: Node, _: Subgraph) -> bool:
    if node.op != "CONV_2D" or not node.input().rank == node.input(1).rank == 4 or not node.input(1).size:
        return False
    reads, groups = node.input(1).shape[3], node.input().shape[3] // node.input(1).shape[3]
    writes = node.input(1).shape[0] // max(groups, 1)
    return groups > 1 and (reads, writes) != (1, 1) and bool(reads % 4 or writes % 4)


def _multiplies_the_channels_of_a_point(node: Node, _: Subgraph) -> bool:
    if node.op != "DEPTHWISE_CONV_2D" or node.input(1).shape[1:3] != (1, 1):
        return False
    return bool(node.options["depth_multiplier"] > 1 and node.input().shape[3:] != (1,))


def _drops_a_quantized_output(node: Node, subgraph: Subgraph) -> bool:
    """Not where the subgraph is a few nodes judged by themselves, which have no outputs."""
    unread = (one for one in node.outputs if not subgraph.consumers[one] and one not in subgraph.outputs)
    return bool(subgraph.outputs) and any(one.quantization for one in unread)


def _is_dense(node: Node) -> bool:
    return node.input(1).is_constant and node.input(1).rank == 2


def _transposes_for_a_constant(node: Node, _: Subgraph) -> bool:
    return node.op == "BATCH_MATMUL" and _is_dense(node) and bool(node.options["adj_x"] or node.options["adj_y"])


def _broadcasts_a_matrix(node: Node, _: Subgraph) -> bool:
    counts = {math.prod(one.shape[:-2]) for one in (*node.inputs, node.output)}
    return node.op == "BATCH_MATMUL" and not _is_dense(node) and len(counts) > 1


def _sums_wrongly(node: Node, _: Subgraph) -> bool:
    if node.op != "CUMSUM":
        return False
    axis = next(iter(node.input(1).ints()), 0)
    along_the_batch = axis == 0 and (node.input().rank < 4) != (node.input().shape[:1] == (1,))
    return bool(node.options["exclusive"] or node.options["reverse"] or axis < 0 or along_the_batch)


def _selects_wrongly(node: Node, _: Subgraph) -> bool:
    half = any(branch.is_constant and branch.dtype in HALF for branch in node.inputs[1:])
    return node.op in _SELECTS and (half or _starts_on_another_axis(node.input(), node))


def _has_a_batch_and_a_slope_per_value(node: Node, _: Subgraph) -> bool:
    slope = node.input(1)
    return node.op == "PRELU" and slope.shape[-1:] != (slope.size,) and node.input().shape[:1] != (1,)


def _repeats_an_input(node: Node, _: Subgraph) -> bool:
    computed = [one for one in node.inputs if not one.is_constant]
    return node.op in ("PACK", "BATCH_MATMUL", *_SELECTS) and len(set(computed)) < len(computed)


def _ranks_ragged_channels(node: Node, _: Subgraph) -> bool:
    return node.op == "TOPK_V2" and any(size % 4 for size in node.input().shape[-1:])


def _finds_the_best_of_few_channels(node: Node, _: Subgraph) -> bool:
    if node.op != "ARG_MAX" or node.input(1).ints() not in ((-1,), (node.input().rank - 1,)):
        return False
    return node.output.size > 1 and node.input().shape[-1:] < (4,)


def _strides_a_quantized_point(node: Node, _: Subgraph) -> bool:
    if node.op != "CONV_2D" or node.input(1).dtype not in ("int8", "int4") or node.input(1).shape[1:3] != (1, 1):
        return False
    return bool(max(node.options["stride_h"], node.options["stride_w"]) > 1)


FAULTS = (
    Fault(_misplaces_a_constant, "lays its constant along other axes. Give both inputs four axes, the first of size 1"),
    Fault(_pads_three_axes, "pads the wrong axes of a 3-D tensor. Add a batch axis"),
    Fault(_pads_a_batch_of_one, "does not pad a batch of 1. Concatenate the border instead"),
    Fault(_loses_the_padding, "merges it into the next layer, which drops its value. Concatenate the border instead"),
    Fault(_has_ragged_groups, "miscomputes groups whose channels are not in fours. Split the convolution"),
    Fault(_multiplies_the_channels_of_a_point, "reorders the weights of a 1x1 window with a multiplier. Use CONV_2D"),
    Fault(lambda n, _: flattens_its_input(n), "does not flatten its input to the weights' width. Reshape it first"),
    Fault(_drops_a_quantized_output, "crashes on a quantized output that nothing reads. Slice out the parts in use"),
    Fault(_transposes_for_a_constant, "ignores adj_x and adj_y beside a 2-D constant. Use a dense layer"),
    Fault(_broadcasts_a_matrix, "does not broadcast a matrix over the batch. Tile it first"),
    Fault(_sums_wrongly, "sums only forwards, inclusively, and along a later axis counted from the first"),
    Fault(_selects_wrongly, "misreads an fp16 branch, or a condition of lower rank. Multiply by a mask"),
    Fault(_has_a_batch_and_a_slope_per_value, "cannot build a slope per value for a batch. Use a batch of 1"),
    Fault(lambda n, _: n.op == "LEAKY_RELU" and n.options["alpha"] > 1, "miscomputes a slope above 1. Use PRELU"),
    Fault(_repeats_an_input, "crashes when two of its inputs are one tensor. Compute a copy for the second"),
    Fault(lambda n, _: n.op == "SPLIT" and len(n.outputs) == 1, "crashes on a split into one part. Remove it"),
    Fault(lambda n, _: n.op == "CONCATENATION" and len(n.inputs) == 1, "miscomputes a join of one part. Remove it"),
    Fault(_ranks_ragged_channels, "crashes unless the last axis is in fours. Pad it with a very low value"),
    Fault(_finds_the_best_of_few_channels, "names a wrong index among fewer than 4 channels. Pad them to 4"),
    Fault(_pools_over_a_border_that_counts, "leaves its border out of the next maximum. Concatenate it instead"),
    Fault(_strides_a_quantized_point, "miscomputes a strided 1x1 convolution with integer weights. Start from floats"),
)
