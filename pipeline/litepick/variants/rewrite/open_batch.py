"""Decides which nodes may be rewritten in a graph whose batch size the app can change.

If two nodes both treat each sample separately, and agree on one sample, then they agree on any batch. So the rules see
a batch of 1, and may only replace such nodes with others that also treat each sample separately.
"""

from collections.abc import Callable

from litepick.tflite.graph import Node
from litepick.tflite.tensor import Tensor
from litepick.variants.rewrite.operands import BINARY, REDUCTIONS, RESHAPES, UNARY

_ELEMENTWISE = frozenset(f"{UNARY} {BINARY} SELECT SELECT_V2 ADD_N".split())
_NEVER_MIX_SAMPLES = frozenset(
    {"CONV_2D", "DEPTHWISE_CONV_2D", "AVERAGE_POOL_2D", "MAX_POOL_2D", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"}
    | {"DEPTH_TO_SPACE", "SPACE_TO_DEPTH", "FULLY_CONNECTED", "SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION"}
)
# The position of the input that names the axes along which the op works.
_AXES_INPUT = {"SPLIT": 0, "SPLIT_V": 2, "CUMSUM": 1, "REVERSE_V2": 1, **dict.fromkeys(REDUCTIONS.split(), 1)}


def data_inputs(node: Node) -> tuple[Tensor, ...]:
    """Returns the node's inputs without a reshape's target, which only repeats the shape of its output."""
    return node.inputs[:1] if node.op == "RESHAPE" else node.inputs


def is_per_sample(node: Node, is_constant: Callable[[Tensor], object]) -> bool:
    """Whether only the first axis of the node's computed tensors is open, and the node does nothing along that axis."""
    inputs = [tensor for tensor in data_inputs(node) if tensor and not is_constant(tensor)]
    if not inputs or not all(map(_has_only_an_open_batch, (*inputs, *node.outputs))):
        return False
    op, rank = node.op, node.output.rank
    if op in RESHAPES:
        return inputs[0].size == node.output.size
    if op in _ELEMENTWISE:
        return all(tensor.rank == rank for tensor in inputs)
    if op == "BATCH_MATMUL":
        return rank > 2 and all(tensor.rank == rank for tensor in inputs)
    if op in ("CONCATENATION", "PACK"):
        return len(inputs) == len(node.inputs) and node.options["axis"] % rank != 0
    data = node.input(1 if op == "SPLIT" else 0)
    return inputs == [data] and data.rank > 1 and _leaves_first_axis_alone(node, data.rank)


def _has_only_an_open_batch(tensor: Tensor) -> bool:
    return tensor.shape[:1] == (1,) and tensor.shape_signature == (-1, *tensor.shape[1:])


def _leaves_first_axis_alone(node: Node, rank: int) -> bool:
    def starts_with(position: int, *numbers: int) -> bool:
        return node.input(position).ints()[: len(numbers)] == numbers

    if node.op in _AXES_INPUT:
        axes = node.input(_AXES_INPUT[node.op]).ints()
        return bool(axes) and all(axis % rank != 0 for axis in axes)
    match node.op:
        case "UNPACK" | "GATHER":
            return bool(node.options["axis"] % rank)
        case "TRANSPOSE":
            return starts_with(1, 0)
        case "TILE":
            return starts_with(1, 1)
        case "PAD" | "PADV2" | "MIRROR_PAD":
            return starts_with(1, 0, 0)
        case "SLICE":
            return starts_with(1, 0) and starts_with(2, -1)
        case "STRIDED_SLICE":
            masks = {name for name, bits in node.options.items() if bits & 1}  # those that apply to the first entry
            if "ellipsis_mask" in masks:
                # The ellipsis must stand for at least one axis.
                return node.input(1).size - int(node.options["new_axis_mask"]).bit_count() <= rank
            return masks - {"begin_mask"} == {"end_mask"} and starts_with(1, 0) and starts_with(3, 1)
    return node.op in _NEVER_MIX_SAMPLES
