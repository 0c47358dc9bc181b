"""Dense layers, matrix products, convolutions and pools, in the forms that delegates take."""

import math

from litepick.tflite.tensor import ABSENT, Tensor
from litepick.variants.rewrite.axes import form_of
from litepick.variants.rewrite.builder import Builder, same_type
from litepick.variants.rewrite.constants import constant, numbers
from litepick.variants.rewrite.draft import Shape, Step, require
from litepick.variants.rewrite.permutations import with_rank, with_size
from litepick.variants.rewrite.rules.registry import absorbs_reshape, cures, simplifies

_ONE_STEP = {"stride_w": 1, "stride_h": 1}
_MAX_GROUPS = 32


@absorbs_reshape("FULLY_CONNECTED")
def flatten_as_convolution(b: Builder, node: Step) -> Tensor:
    """A dense layer on a flattened image is a convolution whose kernel covers the image."""
    x, weights = b.source(node.input()), node.input(1)
    require(x.rank == 4 and x is not node.input() and math.prod(x.shape[1:]) == weights.shape[-1])
    return _convolution(b, node, x, x.shape[1:3])


@cures("FULLY_CONNECTED")
def dense_as_convolution(b: Builder, node: Step) -> Tensor:
    """A dense layer over positions is a 1x1 convolution."""
    x, width = b.source(node.input()), form_of(node).shapes[0][-1]
    is_image = x.rank == 4 and x.shape[-1] == width
    return _convolution(b, node, x if is_image else b.reshape(x, (1, 1, x.size // width, width)), (1, 1))


@cures("RESHAPE SQUEEZE")
def convolution_as_dense(b: Builder, node: Step) -> Tensor | None:
    """A classifier's last 1x1 convolution, on one position, can give its two axes by itself."""
    conv = b.graph.producer(node.input(), "CONV_2D")
    if conv is None or not b.graph.has_one_use(conv.output) or node.output.shape != (1, node.output.size):
        return None
    x, weights = conv.inputs[:2]
    require(x.dtype == weights.dtype == "float32" and weights.shape[1:] == x.shape[1:] == (1, 1, x.size))
    inputs = [x, b.reshape(weights, (weights.shape[0], x.size)), conv.input(2)]
    return b.like(conv, inputs, node.output.shape, "FULLY_CONNECTED", fused_activation_function=conv.activation)


@cures("BATCH_MATMUL")
def product_as_dense(b: Builder, node: Step) -> Tensor:
    """With one constant matrix, on either side."""
    form_of(node)
    (left, right), turn_left, turn_right = node.inputs, node.options["adj_x"], node.options["adj_y"]
    require(left.dtype == right.dtype == "float32")
    is_mirrored = b.stored(left) is not None
    if is_mirrored:
        left, right, turn_left, turn_right = right, left, not turn_right, not turn_left
    require(b.stored(right) and not b.stored(left))
    weights = _turned(b, b.reshape(right, right.shape[-2:]), not turn_right)
    x = _turned(b, left, turn_left)
    y = b.op("FULLY_CONNECTED", [x, weights, ABSENT], (*x.shape[:-1], weights.shape[0]), keep_num_dims=x.rank > 2)
    return _turned(b, y, is_mirrored)


@cures("BATCH_MATMUL")
def transpose_operands(b: Builder, node: Step) -> Tensor:
    form_of(node)
    require(node.options["adj_x"] or node.options["adj_y"])
    inputs = [_turned(b, x, node.options[flag]) for x, flag in zip(node.inputs, ("adj_x", "adj_y"), strict=True)]
    return b.like(node, inputs, node.output.shape, adj_x=False, adj_y=False)


@cures("CONV_2D")
def groups_as_depthwise(b: Builder, node: Step) -> Tensor:
    x, weights = node.inputs[:2]
    require(x.rank == weights.rank == 4 and weights.shape[3] == 1 < x.shape[3] and weights.dtype == "float32")
    inputs = [x, b.transpose(weights, (3, 1, 2, 0)), *node.inputs[2:]]
    multiplier = weights.shape[0] // x.shape[3]
    return b.like(node, inputs, node.output.shape, "DEPTHWISE_CONV_2D", **node.options, depth_multiplier=multiplier)


@cures("CONV_2D")
def split_groups(b: Builder, node: Step) -> Tensor:
    x, weights, bias = node.input(), node.input(1), node.input(2)
    require(x.rank == weights.rank == 4 and bias and 1 < (groups := x.shape[3] // weights.shape[3]) <= _MAX_GROUPS)
    width, units = weights.shape[3], weights.shape[0] // groups
    parts = []
    for group in range(groups):
        own = [
            b.slice_axis(x, 3, group * width, width),
            *(_rows(b, one, group * units, units) for one in (weights, bias)),
        ]
        parts.append(b.like(node, own, with_size(node.output.shape, 3, units)))
    return b.concatenate(parts, 3)


@cures("DEPTHWISE_CONV_2D")
def drop_depth_multiplier(b: Builder, node: Step) -> Tensor:
    """Filters copies of the input, and then puts each channel's results next to each other."""
    x, y = node.input(), node.output
    require(x.rank == y.rank == 4 and node.input(2))
    channels, copies = x.shape[3], y.shape[3] // x.shape[3]
    if copies == 1:
        require(node.options["depth_multiplier"] != 1)
        return b.like(node, node.inputs, y.shape, depth_multiplier=1)
    require(copies <= _MAX_GROUPS)
    by_copy = [
        b.rearranged(one, one.shape, lambda stored: stored.reshape(-1, channels, copies).swapaxes(1, 2))
        for one in node.inputs[1:]
    ]
    filtered = b.like(node, [b.concatenate([x] * copies, 3), *by_copy], y.shape, depth_multiplier=1)
    return b.transpose_as(filtered, (y.size // y.shape[3], copies, channels), (0, 2, 1))


@simplifies("BATCH_TO_SPACE_ND")
def restore_dilation(b: Builder, node: Step) -> Tensor | None:
    """TensorFlow writes a dilated convolution, of one or two dimensions, as a plain one over interleaved batches."""
    conv = b.sole_producer(node.input(), "CONV_2D", "DEPTHWISE_CONV_2D")
    spread = b.sole_producer(conv.input(), "SPACE_TO_BATCH_ND")
    x, block, options = spread.input(), numbers(spread.input(1)), conv.options
    require(block == numbers(node.input(1)) and x.rank == len(block) + 2 <= 4 and options["padding"] == "VALID")
    require({value for name, value in options.items() if name.startswith(("stride", "dilation"))} == {1})
    require(_as_image(spread.output.shape) == conv.input().shape and _as_image(node.input().shape) == conv.output.shape)
    require(same_type(x, spread.output))
    down, across = with_rank(block, 2)
    # What is cropped from the output need not be padded onto the input.
    sides = [pad - crop for pad, crop in zip(numbers(spread.input(2)), numbers(node.input(2)), strict=True)]
    require(min(sides) >= 0)
    x, sides = b.reshape(x, _as_image(x.shape)), [0] * (6 - len(sides)) + sides + [0, 0]
    if any(sides):
        padded = tuple(size + sides[2 * axis] + sides[2 * axis + 1] for axis, size in enumerate(x.shape))
        x = b.op("PAD", [x, constant(sides, (4, 2))], padded)
    shape = _as_image(node.output.shape)
    return b.like(conv, [x, *conv.inputs[1:]], shape, dilation_h_factor=down, dilation_w_factor=across)


@cures("TRANSPOSE_CONV")
def separate_bias(b: Builder, node: Step) -> Tensor:
    require(node.input(3) and node.output.dtype == "float32")
    y = b.like(node, node.inputs[:3], node.output.shape, fused_activation_function="NONE")
    return b.op("ADD", [y, node.input(3)], fused_activation_function=node.activation)


@cures("REDUCE_MAX")
def maximum_as_pool(b: Builder, node: Step) -> Tensor:
    form = form_of(node)
    (x,), kept = form.operands, form.shapes[1]
    require(x.rank == 4 and kept[::3] == x.shape[::3] and kept != x.shape)
    window = {"filter_height": x.shape[1] // kept[1], "filter_width": x.shape[2] // kept[2]}
    return b.op("MAX_POOL_2D", [x], kept, padding="VALID", **window, **_ONE_STEP)


def _convolution(b: Builder, dense: Step, x: Tensor, kernel: Shape) -> Tensor:
    form_of(dense)
    weights = dense.input(1)
    units = weights.shape[0]
    stored = b.stored(weights)
    # A convolution rounds its float input otherwise than a dense layer does, for the same 8-bit weights.
    require(stored and x.dtype == weights.dtype)
    scales = stored.quantization if stored else None
    require(not scales or not scales.per_channel or scales.axis == 0)
    inputs = [
        x,
        b.rearranged(weights, (units, *kernel, x.shape[3]), None, scales),
        dense.input(2) or b.zeros((units,), weights),
    ]
    shape = (x.shape[0], x.shape[1] - kernel[0] + 1, x.shape[2] - kernel[1] + 1, units)
    return b.like(
        dense, inputs, shape, "CONV_2D", padding="VALID", fused_activation_function=dense.activation, **_ONE_STEP
    )


def _turned(b: Builder, x: Tensor, should: bool) -> Tensor:
    return b.transpose(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2)) if should else x


def _rows(b: Builder, x: Tensor, start: int, count: int) -> Tensor:
    """Some output channels of a kernel or a bias, with their scales."""
    rows = slice(start, start + count)
    scales = x.quantization
    if scales and scales.per_channel:
        scales = scales._replace(scales=scales.scales[rows], zero_points=scales.zero_points[rows])
    return b.rearranged(x, with_size(x.shape, 0, count), lambda stored: stored[rows], scales)


def _as_image(shape: Shape) -> Shape:
    return (shape[0], 1, *shape[1:]) if len(shape) == 3 else shape
