"""Lists the nodes that ML Drift selects and then miscomputes or crashes on. The GPU rig shows each on LiteRT 2.3.

Most of the faults come from its memory layout. It takes the first axis of any tensor as the batch, so the shape [a, b]
becomes [a, 1, 1, b] rather than [1, 1, a, b]. It also packs channels in groups of four.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from litepick.backends.checks import HALF
from litepick.backends.gpu.ml_drift_ops import BINARY_OPS, as_bhwc
from litepick.backends.gpu.ops import ANY_FLOAT, flattens_its_input
from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.tensor import Tensor

MISPLACED_CONSTANT = "lays its constant along other axes. Give both inputs four axes, the first of size 1"

_PADS = ("PAD", "PADV2", "MIRROR_PAD")
_SELECTS = ("SELECT", "SELECT_V2")
_RELUS = ("RELU", "RELU6")


class Fault(NamedTuple):
    test: Callable[[Node, Subgraph], object]
    problem: str  # completes "It selects this node, and ..."


def _is_misaligned_with_output(tensor: Tensor, node: Node) -> bool:
    """Whether broadcasting puts the tensor's first axis on a later axis, while ML Drift takes it as the batch."""
    return 0 < tensor.rank < node.output.rank and tensor.shape[0] != 1


def _misplaces_a_constant(node: Node, _: Subgraph) -> bool:
    constant = next((tensor for tensor in node.inputs if tensor.is_constant and tensor.size > 1), None)
    if node.op not in BINARY_OPS or constant is None:
        return False
    computed, output = node.input(1 if constant is node.input(0) else 0), node.output
    if _is_misaligned_with_output(computed, node) or as_bhwc(computed.shape)[0] != as_bhwc(output.shape)[0]:
        return True
    if constant.dtype in ANY_FLOAT or constant.quantization:  # Only these types are aligned by their last axis.
        return constant.rank == output.rank < 4 and constant.shape[0] != 1
    return _is_misaligned_with_output(constant, node)


def _pads_a_3d_tensor(node: Node, _: Subgraph) -> bool:
    return node.op in _PADS and node.input().rank == 3 and node.output.shape[0] != 1


def _pads_a_batch_of_one(node: Node, _: Subgraph) -> bool:
    return node.op in _PADS and node.input().shape[:1] == (1,) and node.output.shape[:1] != (1,)


def _op_that_absorbs(pad: Node, subgraph: Subgraph) -> str | None:
    """Returns the op that ML Drift would merge this pad into, or None.

    A pad can be merged only if it changes just the height and width, and a single node reads its result.
    """
    if pad.op not in ("PAD", "PADV2") or pad.output.rank != 4:
        return None
    if pad.input().shape[::3] != pad.output.shape[::3]:  # The batch or the channels are padded.
        return None
    readers = subgraph.consumers[pad.output]
    return readers[0].op if len(readers) == 1 and pad.output not in subgraph.outputs else None


def _pads_with_zeros(pad: Node) -> bool:
    return not any(pad.input(2).data or b"")


def _loses_the_pad_value(node: Node, subgraph: Subgraph) -> bool:
    next_op = _op_that_absorbs(node, subgraph)
    return next_op == "AVERAGE_POOL_2D" or (next_op in ("CONV_2D", "DEPTHWISE_CONV_2D") and not _pads_with_zeros(node))


def _padding_affects_max_pool(node: Node, subgraph: Subgraph) -> bool:
    """Whether a max pool's result depends on this padding, which ML Drift leaves out of the maximum.

    Zeros cannot change the maximum after a ReLU, and a pad value other than zero is taken to be very low. In both cases
    the padding still matters if a whole window lies inside it.
    """
    if _op_that_absorbs(node, subgraph) != "MAX_POOL_2D":
        return False
    producer, window = subgraph.producers.get(node.input()), subgraph.consumers[node.output][0].options
    if max(node.input(1).ints(), default=0) >= min(window["filter_height"], window["filter_width"]):
        return True
    return _pads_with_zeros(node) and not (producer and (producer.op in _RELUS or producer.activation in _RELUS))


def _has_groups_not_in_fours(node: Node, _: Subgraph) -> bool:
    if node.op != "CONV_2D" or not node.input().rank == node.input(1).rank == 4 or not node.input(1).size:
        return False
    inputs_per_group, groups = node.input(1).shape[3], node.input().shape[3] // node.input(1).shape[3]
    outputs_per_group = node.input(1).shape[0] // max(groups, 1)
    return (
        groups > 1
        and (inputs_per_group, outputs_per_group) != (1, 1)
        and bool(inputs_per_group % 4 or outputs_per_group % 4)
    )


def _is_1x1_depthwise_with_multiplier(node: Node, _: Subgraph) -> bool:
    if node.op != "DEPTHWISE_CONV_2D" or node.input(1).shape[1:3] != (1, 1):
        return False
    return bool(node.options["depth_multiplier"] > 1 and node.input().shape[3:] != (1,))


def _has_unread_quantized_output(node: Node, subgraph: Subgraph) -> bool:
    """Whether the node has a quantized output that nothing reads.

    A subgraph with no outputs is a fragment that is being judged by itself. Its readers are unknown, so it passes.
    """
    unread = (tensor for tensor in node.outputs if not subgraph.consumers[tensor] and tensor not in subgraph.outputs)
    return bool(subgraph.outputs) and any(tensor.quantization for tensor in unread)


def _has_constant_2d_weights(node: Node) -> bool:
    return node.input(1).is_constant and node.input(1).rank == 2


def _transposes_with_constant_weights(node: Node, _: Subgraph) -> bool:
    return (
        node.op == "BATCH_MATMUL"
        and _has_constant_2d_weights(node)
        and bool(node.options["adj_x"] or node.options["adj_y"])
    )


def _broadcasts_a_matrix(node: Node, _: Subgraph) -> bool:
    batch_sizes = {math.prod(tensor.shape[:-2]) for tensor in (*node.inputs, node.output)}
    return node.op == "BATCH_MATMUL" and not _has_constant_2d_weights(node) and len(batch_sizes) > 1


def _is_unsupported_cumsum(node: Node, _: Subgraph) -> bool:
    if node.op != "CUMSUM":
        return False
    axis = next(iter(node.input(1).ints()), 0)
    # A sum along the first axis is wrong for a 4-D input with a batch of 1, and for lower ranks with a larger batch.
    is_wrong_along_batch = axis == 0 and (node.input().rank < 4) != (node.input().shape[:1] == (1,))
    return bool(node.options["exclusive"] or node.options["reverse"] or axis < 0 or is_wrong_along_batch)


def _is_unsupported_select(node: Node, _: Subgraph) -> bool:
    has_fp16_branch = any(branch.is_constant and branch.dtype in HALF for branch in node.inputs[1:])
    return node.op in _SELECTS and (has_fp16_branch or _is_misaligned_with_output(node.input(), node))


def _is_batched_prelu_with_slope_per_value(node: Node, _: Subgraph) -> bool:
    slope = node.input(1)
    return node.op == "PRELU" and slope.shape[-1:] != (slope.size,) and node.input().shape[:1] != (1,)


def _repeats_an_input(node: Node, _: Subgraph) -> bool:
    computed = [tensor for tensor in node.inputs if not tensor.is_constant]
    return node.op in ("PACK", "BATCH_MATMUL", *_SELECTS) and len(set(computed)) < len(computed)


def _is_top_k_not_in_fours(node: Node, _: Subgraph) -> bool:
    return node.op == "TOPK_V2" and any(size % 4 for size in node.input().shape[-1:])


def _is_arg_max_of_few_channels(node: Node, _: Subgraph) -> bool:
    if node.op != "ARG_MAX" or node.input(1).ints() not in ((-1,), (node.input().rank - 1,)):
        return False
    return node.output.size > 1 and node.input().shape[-1:] < (4,)


def _is_quantized_1x1_convolution(node: Node) -> bool:
    return node.op == "CONV_2D" and node.input(1).dtype in ("int8", "int4") and node.input(1).shape[1:3] == (1, 1)


def _is_strided_quantized_1x1_convolution(node: Node, _: Subgraph) -> bool:
    return _is_quantized_1x1_convolution(node) and max(node.options["stride_h"], node.options["stride_w"]) > 1


def _is_grouped_quantized_1x1_convolution(node: Node, _: Subgraph) -> bool:
    return _is_quantized_1x1_convolution(node) and node.input().shape[-1:] > node.input(1).shape[-1:]


def _looks_up_with_one_scale(node: Node, _: Subgraph) -> bool:
    return node.op == "EMBEDDING_LOOKUP" and node.input(1).dtype in ("int8", "int4", "int2") and node.input(1).scale > 0


def _gathers_constant_bytes(node: Node, _: Subgraph) -> bool:
    table = node.input()
    return node.op == "GATHER" and table.is_constant and table.dtype == "uint8" and not table.quantization


FAULTS = (
    Fault(_misplaces_a_constant, MISPLACED_CONSTANT),
    Fault(_pads_a_3d_tensor, "pads the wrong axes of a 3-D tensor. Add a batch axis"),
    Fault(_pads_a_batch_of_one, "does not pad a batch of 1. Concatenate the border instead"),
    Fault(_loses_the_pad_value, "merges it into the next layer, which drops its value. Concatenate the border instead"),
    Fault(_has_groups_not_in_fours, "miscomputes groups whose channels are not in fours. Split the convolution"),
    Fault(_is_1x1_depthwise_with_multiplier, "reorders the weights of a 1x1 window with a multiplier. Use CONV_2D"),
    Fault(
        lambda node, _: flattens_its_input(node), "does not flatten its input to the weights' width. Reshape it first"
    ),
    Fault(_has_unread_quantized_output, "crashes on a quantized output that nothing reads. Slice out the parts in use"),
    Fault(_transposes_with_constant_weights, "ignores adj_x and adj_y beside a 2-D constant. Use a dense layer"),
    Fault(_broadcasts_a_matrix, "does not broadcast a matrix over the batch. Tile it first"),
    Fault(_is_unsupported_cumsum, "sums only forwards, inclusively, and along a later axis counted from the first"),
    Fault(_is_unsupported_select, "misreads an fp16 branch, or a condition of lower rank. Multiply by a mask"),
    Fault(_is_batched_prelu_with_slope_per_value, "cannot build a slope per value for a batch. Use a batch of 1"),
    Fault(
        lambda node, _: node.op == "LEAKY_RELU" and node.options["alpha"] > 1, "miscomputes a slope above 1. Use PRELU"
    ),
    Fault(_repeats_an_input, "crashes when two of its inputs are one tensor. Compute a copy for the second"),
    Fault(lambda node, _: node.op == "SPLIT" and len(node.outputs) == 1, "crashes on a split into one part. Remove it"),
    Fault(
        lambda node, _: node.op == "CONCATENATION" and len(node.inputs) == 1,
        "miscomputes a join of one part. Remove it",
    ),
    Fault(_is_top_k_not_in_fours, "crashes unless the last axis is in fours. Pad it with a very low value"),
    Fault(_is_arg_max_of_few_channels, "names a wrong index among fewer than 4 channels. Pad them to 4"),
    Fault(_padding_affects_max_pool, "leaves its border out of the next maximum. Concatenate it instead"),
    Fault(
        _is_strided_quantized_1x1_convolution,
        "miscomputes a strided 1x1 convolution with integer weights. Start from floats",
    ),
    Fault(
        _is_grouped_quantized_1x1_convolution,
        "miscomputes a grouped 1x1 convolution with integer weights. Keep that layer in float",
    ),
    Fault(_looks_up_with_one_scale, "misreads a table with one scale. Use GATHER, with indices of two axes"),
    Fault(_gathers_constant_bytes, "crashes on a constant table of uint8. Give the indices two axes"),
)
