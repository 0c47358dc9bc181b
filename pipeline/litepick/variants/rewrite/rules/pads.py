"""Removes paddings that a convolution or pool can do by itself, and replaces the kinds that a delegate lacks."""

import math

from litepick.tflite.kernel_faults import leaves_input_unread
from litepick.tflite.tensor import Tensor, constant_of_numbers
from litepick.variants.rewrite.axes import WRONG_SHAPES, axis_view, paddings
from litepick.variants.rewrite.builder import MAX_INDICES, Builder, same_type
from litepick.variants.rewrite.constants import filled
from litepick.variants.rewrite.matching import require
from litepick.variants.rewrite.operands import RESHAPES
from litepick.variants.rewrite.permutations import with_size
from litepick.variants.rewrite.rules.registry import cures, simplifies
from litepick.variants.rewrite.working_graph import WorkingNode

_MINUS_INFINITY = -3.4e38  # converters write the lowest float32 for it
_NEVER_NEGATIVE = frozenset({"RELU", "RELU6", "RELU_0_TO_1", "LOGISTIC", "SOFTMAX", "ABS", "SQUARE", "EXP"})
# The result of these is never negative if their first input never is.
_KEEP_SIGN_OF_FIRST = frozenset(
    {*RESHAPES, "TRANSPOSE", "SLICE", "STRIDED_SLICE", "MAX_POOL_2D", "AVERAGE_POOL_2D", "PAD"}
)
# The result of these is never negative if none of their inputs is.
_KEEP_SIGN_OF_ALL = frozenset({"ADD", "MUL", "CONCATENATION"})
_MAX_NODES_IN_PROOF = 64
_MAX_PADDING_VALUES = 2**16  # they become constants, which make the file larger
_MAX_PADDING_MAGNITUDE = 2**15  # well within the range of fp16


@simplifies("CONV_2D DEPTHWISE_CONV_2D MAX_POOL_2D")
def pad_as_same(builder: Builder, node: WorkingNode) -> Tensor:
    """conv(pad(x), VALID) -> conv(x, SAME), and likewise for max_pool, if the padding is just what SAME adds"""
    require(node.options["padding"] == "VALID", "it pads by itself already")
    pad = builder.producer(node.input(), "PAD", "PADV2")
    builder.require_one_use(pad.output)
    x, amounts, value = pad.input(), paddings(axis_view(pad).actions), _padding_value(builder, pad)
    is_neutral = value <= _MINUS_INFINITY if node.op == "MAX_POOL_2D" else value == 0
    require(is_neutral, "the padding has another value than SAME would give it")
    require(node.output.rank == 4 and _pads_only_an_images_sides(amounts), "it pads more than an image's sides")
    require(same_type(x, pad.output), "the padding also changes the type or scale")
    for axis, (extent, stride) in enumerate(_windows(node), start=1):
        positions = math.ceil(x.shape[axis] / stride)
        needed = max((positions - 1) * stride + extent - x.shape[axis], 0)
        is_same = node.output.shape[axis] == positions and amounts[axis][0] == needed // 2
        require(is_same, "it pads by other amounts than SAME would")
    return builder.like(node, [x, *node.inputs[1:]], node.output.shape, padding="SAME")


@cures("CONV_2D DEPTHWISE_CONV_2D")
def same_as_pad(builder: Builder, node: WorkingNode) -> Tensor:
    """conv(x, SAME) -> conv(pad(x), VALID), where older releases of XNNPACK would get the SAME padding wrong"""
    require(leaves_input_unread(node), "every runtime gets its padding right")
    x, amounts = node.input(), [0, 0]
    shape = list(x.shape)
    for axis, (extent, stride) in enumerate(_windows(node), start=1):
        needed = max((node.output.shape[axis] - 1) * stride + extent - x.shape[axis], 0)
        amounts += [needed // 2, needed - needed // 2]
        shape[axis] += needed
    if any(amounts):
        x = builder.op("PAD", [x, constant_of_numbers([*amounts, 0, 0], (4, 2))], tuple(shape))
    return builder.like(node, [x, *node.inputs[1:]], node.output.shape, padding="VALID")


@cures("PADV2")
def pad_with_zeros(builder: Builder, node: WorkingNode) -> Tensor:
    """pad(x, 0) -> pad(x), and max_pool(pad(x, negative value)) -> max_pool(pad(x)) if x is never negative

    A maximum cannot tell zeros from lower values, as long as each window also holds a value of x.
    """
    amounts, value = paddings(axis_view(node).actions), _padding_value(builder, node)
    if value != 0:
        require(value < 0, "it pads with a value above 0")
        require(_pads_only_an_images_sides(amounts), "it pads more than an image's sides")
        require(not builder.graph.is_output(node.output), "the padded tensor is an output")
        for pool in builder.graph.readers(node.output):
            is_pool = pool.op == "MAX_POOL_2D" and pool.options["padding"] == "VALID"
            require(is_pool, "something other than a max pool without padding reads the result")
            for axis, (extent, _) in enumerate(_windows(pool), start=1):
                require(max(amounts[axis]) < extent, "a window of the pool could hold nothing but padding")
        require(_is_never_negative(builder, node.input()), "the input may be negative")
    return builder.like(node, node.inputs[:2], node.output.shape, "PAD")


@cures("PADV2")
def pad_as_concatenation(builder: Builder, node: WorkingNode) -> Tensor:
    """pad(x, value) -> concatenate(constant, x, constant), along each padded axis"""
    x, value = node.input(), _padding_value(builder, node)
    # An infinite constant would keep the node from being quantized, and would mark the model as unsafe in fp16.
    require(abs(value) < _MAX_PADDING_MAGNITUDE, "the padding's value is too large for fp16")
    require(node.output.size - x.size <= _MAX_PADDING_VALUES, "the padding is too large to store as a constant")
    for axis, amounts in enumerate(paddings(axis_view(node).actions)):
        before, after = ([filled(value, with_size(x.shape, axis, amount), x)] if amount else [] for amount in amounts)
        x = builder.concatenate([*before, x, *after], axis)
    return x


@cures("MIRROR_PAD")
def mirror_as_gather(builder: Builder, node: WorkingNode) -> Tensor:
    """mirror_pad(x) -> gather(x, [2, 1, 0, 1, 2, ...]), along each padded axis"""
    x = node.input()
    skipped = 1 if node.options["mode"] == "REFLECT" else 0  # REFLECT does not repeat the value at the edge
    for axis, (before, after) in enumerate(paddings(axis_view(node).actions)):
        require(x.shape[axis] <= MAX_INDICES, "it would take too many indices")
        forwards = range(x.shape[axis])
        head, tail = forwards[skipped:][:before][::-1], forwards[::-1][skipped:][:after]
        x = builder.gather(x, axis, [*head, *forwards, *tail])
    return x


def _padding_value(builder: Builder, pad: WorkingNode) -> float:
    return builder.single_float(pad.input(2)) if pad.op == "PADV2" else 0


def _pads_only_an_images_sides(amounts: list[tuple[int, int]]) -> bool:
    return len(amounts) == 4 and amounts[0] == amounts[3] == (0, 0)


def _windows(node: WorkingNode) -> list[tuple[int, int]]:
    """Returns the extent and the stride of the node's window, first along the height and then along the width."""
    options = node.options
    if node.op == "MAX_POOL_2D":
        extents = [options["filter_height"], options["filter_width"]]
    else:
        require(node.input(1).rank == 4, WRONG_SHAPES)
        kernel, dilations = node.input(1).shape[1:3], (options["dilation_h_factor"], options["dilation_w_factor"])
        extents = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    strides = options["stride_h"], options["stride_w"]
    require(min(strides) > 0, "a stride is not positive")
    return list(zip(extents, strides, strict=True))


def _is_never_negative(builder: Builder, x: Tensor) -> bool:
    """Whether the nodes that compute `x` prove this."""
    to_prove = [x]
    for count, tensor in enumerate(to_prove):
        node = builder.graph.producer(tensor)
        if node is None or count > _MAX_NODES_IN_PROOF:
            return False
        if node.op in _NEVER_NEGATIVE or node.activation in ("RELU", "RELU6"):
            continue
        if node.op in _KEEP_SIGN_OF_FIRST:
            to_prove.append(node.input())
        elif node.op in _KEEP_SIGN_OF_ALL:
            to_prove += node.inputs
        else:
            return False
    return True
