"""Graphs whose batch size the app may change.

If two nodes treat each sample by itself, and agree on one sample, they agree on any batch. So the rules see a batch
of 1, and may only replace such nodes with others like them.
"""

from collections.abc import Callable

from litepick.tflite.graph import Node
from litepick.tflite.tensor import Tensor
from litepick.variants.rewrite.axes import BINARY, REDUCTIONS, UNARY
from litepick.variants.rewrite.builder import RESHAPES

_ELEMENTWISE = frozenset(f"{UNARY} {BINARY} SELECT SELECT_V2 ADD_N".split())
_ON_IMAGES = """CONV_2D DEPTHWISE_CONV_2D AVERAGE_POOL_2D MAX_POOL_2D RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR
    DEPTH_TO_SPACE SPACE_TO_DEPTH"""
_AXES_INPUT = {"SPLIT": 0, "SPLIT_V": 2, "CUMSUM": 1, "REVERSE_V2": 1, **dict.fromkeys(REDUCTIONS.split(), 1)}


def is_per_sample(node: Node, is_constant: Callable[[Tensor], object]) -> bool:
    """All that it computes with has an open first axis and no other, and it does nothing along that axis."""
    inputs = [x for x in node.inputs[: 1 if node.op == "RESHAPE" else None] if x and not is_constant(x)]
    if not inputs or any(
        x.shape[:1] != (1,) or x.shape_signature != (-1, *x.shape[1:]) for x in (*inputs, *node.outputs)
    ):
        return False
    x, op = inputs[0], node.op
    if op in RESHAPES:
        return x.size == node.output.size
    if op in _ELEMENTWISE or op == "BATCH_MATMUL":
        return all(one.rank == node.output.rank > 2 * (op == "BATCH_MATMUL") for one in inputs)
    if op in ("CONCATENATION", "PACK"):
        return len(inputs) == len(node.inputs) and bool(node.options["axis"] % node.output.rank)
    return inputs == [node.input(op == "SPLIT")] and x.rank > 1 and _leaves_the_first_axis(node, x.rank)


def _leaves_the_first_axis(node: Node, rank: int) -> bool:
    first = node.input(1).ints()[:1]
    if node.op in _AXES_INPUT:
        axes = node.input(_AXES_INPUT[node.op]).ints()
        return bool(axes) and all(axis % rank for axis in axes)
    match node.op:
        case "UNPACK" | "GATHER":
            return bool(node.options["axis"] % rank)
        case "TRANSPOSE":
            return first == (0,)
        case "TILE":
            return first == (1,)
        case "PAD" | "PADV2" | "MIRROR_PAD":
            return node.input(1).ints()[:2] == (0, 0)
        case "SLICE":
            return first == (0,) and node.input(2).ints()[:1] == (-1,)
        case "STRIDED_SLICE":
            has = {name for name, mask in node.options.items() if mask & 1}
            if "ellipsis_mask" in has:
                return node.input(1).size - int(node.options["new_axis_mask"]).bit_count() <= rank
            return has | {"begin_mask"} == {"begin_mask", "end_mask"} and first == (0,) and node.input(3).ints()[0] == 1
    return node.op in (*_ON_IMAGES.split(), "FULLY_CONNECTED", "SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION")
