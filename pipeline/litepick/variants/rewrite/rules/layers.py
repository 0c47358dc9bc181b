"""Gives dense layers, matrix products, convolutions and pools the forms that delegates take."""

import math
from typing import NamedTuple

from litepick.tflite.tensor import ABSENT, Shape, Tensor, constant_of_numbers
from litepick.variants.rewrite.axes import WRONG_SHAPES, axis_view
from litepick.variants.rewrite.builder import Builder, same_type
from litepick.variants.rewrite.constants import constant_numbers
from litepick.variants.rewrite.matching import require
from litepick.variants.rewrite.permutations import with_rank, with_size
from litepick.variants.rewrite.rules.registry import absorbs_reshape, cures, simplifies
from litepick.variants.rewrite.working_graph import WorkingNode

_UNIT_STRIDES = {"stride_w": 1, "stride_h": 1}
_MAX_GROUPS = 32  # each one becomes a node, or a copy of the input


@absorbs_reshape("FULLY_CONNECTED")
def flatten_as_convolution(builder: Builder, node: WorkingNode) -> Tensor:
    """dense(flatten(image)) -> conv(image), with a kernel that covers the whole image"""
    image, weights = builder.before_reshapes(node.input()), node.input(1)
    require(image.rank == 4 and image is not node.input(), "the input is not a flattened image")
    require(weights.shape[-1:] == (math.prod(image.shape[1:]),), "a row of the input is not a whole image")
    return _as_convolution(builder, node, image, image.shape[1:3])


@cures("FULLY_CONNECTED")
def dense_as_convolution(builder: Builder, node: WorkingNode) -> Tensor:
    """dense(x) -> conv(x), with a 1x1 kernel and a position for each row of x"""
    x, width = builder.before_reshapes(node.input()), axis_view(node).shapes[0][-1]
    if x.rank != 4 or x.shape[-1] != width:
        x = builder.reshape(x, (1, 1, x.size // width, width))
    return _as_convolution(builder, node, x, (1, 1))


@cures("RESHAPE SQUEEZE")
def convolution_as_dense(builder: Builder, node: WorkingNode) -> Tensor:
    """flatten(conv(x)) -> dense(x), for a 1x1 convolution on a single position, as at the end of a classifier"""
    conv = builder.producer(node.input(), "CONV_2D")
    builder.require_one_use(conv.output)
    require(node.output.shape == (1, node.output.size), "the result is not a single row")
    x, weights = conv.inputs[:2]
    require(x.dtype == weights.dtype == "float32", "the convolution is not in float32")
    require(weights.shape[1:] == x.shape[1:] == (1, 1, x.size), "the convolution is not 1x1 on a single position")
    inputs = [x, builder.reshape(weights, (weights.shape[0], x.size)), conv.input(2)]
    return builder.like(conv, inputs, node.output.shape, "FULLY_CONNECTED", fused_activation_function=conv.activation)


@cures("BATCH_MATMUL")
def product_as_dense(builder: Builder, node: WorkingNode) -> Tensor:
    """x @ c -> dense(x, c.T), and c @ x -> dense(x.T, c).T, for a constant matrix c"""
    x, matrix, transpose_x, transpose_matrix, is_constant_first = _with_constant_last(builder, node)
    require(matrix.size == math.prod(matrix.shape[-2:]), "the constant holds more than one matrix")
    weights = _transposed_if(not transpose_matrix, builder, builder.reshape(matrix, matrix.shape[-2:]))
    x = _transposed_if(transpose_x, builder, x)
    shape = (*x.shape[:-1], weights.shape[0])
    product = builder.op("FULLY_CONNECTED", [x, weights, ABSENT], shape, keep_num_dims=x.rank > 2)
    return _transposed_if(is_constant_first, builder, product)


@cures("BATCH_MATMUL")
def product_as_grouped_convolution(builder: Builder, node: WorkingNode) -> Tensor:
    """x @ c -> conv(x, a 1x1 kernel with one group for each matrix of c), and likewise for c @ x

    Attention has such a product where its queries or keys are constants, with one matrix for each head.
    """
    x, matrices, transpose_x, transpose_matrices, is_constant_first = _with_constant_last(builder, node)
    groups = math.prod(matrices.shape[:-2])
    require(groups > 1, "the constant holds a single matrix")
    is_paired = x.shape[-3:-2] == matrices.shape[-3:-2] == (groups,)
    require(is_paired, "the operands do not have their matrices along the same one axis")
    filters = _transposed_if(not transpose_matrices, builder, matrices)
    units, depth = filters.shape[-2:]
    filters = builder.reshape(filters, (groups * units, 1, 1, depth))
    rows = x.shape[-1 if transpose_x else -2]
    batch = x.size // (groups * rows * depth)
    # The picture's channels hold one row of each group's matrix, side by side.
    picture = builder.transpose_as(x, (batch, *x.shape[-3:]), (0, 3, 1, 2) if transpose_x else (0, 2, 1, 3))
    inputs = [
        builder.reshape(picture, (1, batch, rows, groups * depth)),
        filters,
        builder.zeros((groups * units,), filters),
    ]
    product = builder.op("CONV_2D", inputs, (1, batch, rows, groups * units), padding="VALID", **_UNIT_STRIDES)
    order = (0, 2, 3, 1) if is_constant_first else (0, 2, 1, 3)
    return builder.transpose_as(product, (batch, rows, groups, units), order)


@cures("BATCH_MATMUL")
def transpose_operands(builder: Builder, node: WorkingNode) -> Tensor:
    """matmul(x, y, adj_x) -> matmul(x.T, y), and likewise for adj_y"""
    axis_view(node)  # checks the shapes
    flags = node.options["adj_x"], node.options["adj_y"]
    require(any(flags), "it transposes neither operand")
    inputs = [_transposed_if(flag, builder, x) for x, flag in zip(node.inputs, flags, strict=True)]
    return builder.like(node, inputs, node.output.shape, adj_x=False, adj_y=False)


@cures("CONV_2D")
def groups_as_depthwise(builder: Builder, node: WorkingNode) -> Tensor:
    """conv(x, one group for each channel) -> depthwise_conv(x)"""
    x, weights = node.inputs[:2]
    require(x.rank == weights.rank == 4, WRONG_SHAPES)
    require(weights.shape[3] == 1 < x.shape[3], "it does not have one group for each input channel")
    require(weights.dtype == "float32", "the weights are not float32")
    inputs = [x, builder.transpose(weights, (3, 1, 2, 0)), *node.inputs[2:]]
    options = {**node.options, "depth_multiplier": weights.shape[0] // x.shape[3]}
    return builder.like(node, inputs, node.output.shape, "DEPTHWISE_CONV_2D", **options)


@cures("CONV_2D")
def split_groups(builder: Builder, node: WorkingNode) -> Tensor:
    """conv(x, groups) -> concatenate(conv(the group's channels of x) for each group)"""
    x, weights, bias = node.input(), node.input(1), node.input(2)
    require(x.rank == weights.rank == node.output.rank == 4, WRONG_SHAPES)
    filters, channels = weights.shape[0], weights.shape[3]
    groups = x.shape[3] // channels
    require(groups > 1, "it is not a grouped convolution")
    require(groups <= _MAX_GROUPS, "it has too many groups")
    require(bias, "it has no bias")
    require(filters % groups == 0 and bias.shape == (filters,), WRONG_SHAPES)
    count = filters // groups
    parts = []
    for group in range(groups):
        own_input = builder.slice_axis(x, 3, group * channels, channels)
        own_filters = [_some_filters(builder, parameter, group * count, count) for parameter in (weights, bias)]
        parts.append(builder.like(node, [own_input, *own_filters], with_size(node.output.shape, 3, count)))
    return builder.concatenate(parts, 3)


@cures("DEPTHWISE_CONV_2D")
def drop_depth_multiplier(builder: Builder, node: WorkingNode) -> Tensor:
    """depthwise_conv(x, multiplier n) -> shuffle_channels(depthwise_conv(concatenate(n copies of x), multiplier 1))"""
    x, y = node.input(), node.output
    require(x.rank == y.rank == 4 and y.shape[3] % x.shape[3] == 0, WRONG_SHAPES)
    require(node.input(2), "it has no bias")
    channels, copies = x.shape[3], y.shape[3] // x.shape[3]
    if copies == 1:
        # The shapes decide, whatever the option says. Some files have the wrong number there.
        require(node.options["depth_multiplier"] != 1, "its depth multiplier is 1 already")
        return builder.like(node, node.inputs, y.shape, depth_multiplier=1)
    require(copies <= _MAX_GROUPS, "its depth multiplier is too large")
    require(all(parameter.shape[-1:] == y.shape[3:] for parameter in node.inputs[1:]), WRONG_SHAPES)
    ordered_by_copy = [
        builder.rearranged(
            parameter, parameter.shape, lambda values: values.reshape(-1, channels, copies).swapaxes(1, 2)
        )
        for parameter in node.inputs[1:]
    ]
    filtered = builder.like(node, [builder.concatenate([x] * copies, 3), *ordered_by_copy], y.shape, depth_multiplier=1)
    return builder.transpose_as(filtered, (y.size // y.shape[3], copies, channels), (0, 2, 1))


@simplifies("BATCH_TO_SPACE_ND")
def restore_dilation(builder: Builder, node: WorkingNode) -> Tensor:
    """batch_to_space(conv(space_to_batch(x))) -> conv(pad(x), dilation)

    The first form is how TensorFlow writes a dilated convolution of one or two dimensions.
    """
    conv = builder.sole_producer(node.input(), "CONV_2D", "DEPTHWISE_CONV_2D")
    to_batch = builder.sole_producer(conv.input(), "SPACE_TO_BATCH_ND")
    x, block = to_batch.input(), constant_numbers(to_batch.input(1))
    require(block == constant_numbers(node.input(1)), "the two ops have different block sizes")
    require(x.rank == len(block) + 2 <= 4, "the blocks do not have one or two dimensions")
    steps = {value for name, value in conv.options.items() if name.startswith(("stride", "dilation"))}
    require(conv.options["padding"] == "VALID" and steps == {1}, "the convolution has padding, a stride or a dilation")
    is_direct = (
        _as_image(to_batch.output.shape) == conv.input().shape and _as_image(node.input().shape) == conv.output.shape
    )
    require(is_direct, "the reshapes around the convolution do more than add or drop its height")
    require(same_type(x, to_batch.output), "SPACE_TO_BATCH_ND also changes the type or scale")
    pads, crops = constant_numbers(to_batch.input(2)), constant_numbers(node.input(2))
    require(len(pads) == len(crops) == 2 * len(block) and min(block) >= 1 and min(crops) >= 0, WRONG_SHAPES)
    x = builder.reshape(x, _as_image(x.shape))
    require(math.prod(_padded_image(x.shape, pads)) == to_batch.output.size >= math.prod(block), WRONG_SHAPES)
    # What is cropped from the output need not be padded onto the input.
    needed = tuple(pad - crop for pad, crop in zip(pads, crops, strict=True))
    require(min(needed) >= 0, "more is cropped from the output than was padded onto the input")
    if any(needed):
        amounts = constant_of_numbers(_image_paddings(needed), (4, 2))
        x = builder.op("PAD", [x, amounts], _padded_image(x.shape, needed))
    down, across = with_rank(block, 2)
    shape = _as_image(node.output.shape)
    return builder.like(conv, [x, *conv.inputs[1:]], shape, dilation_h_factor=down, dilation_w_factor=across)


@cures("TRANSPOSE_CONV")
def separate_bias(builder: Builder, node: WorkingNode) -> Tensor:
    """transpose_conv(x, bias) -> transpose_conv(x) + bias"""
    require(node.input(3), "it has no bias")
    require(node.output.dtype == "float32", "it is not a float32 node")
    without_bias = builder.like(node, node.inputs[:3], node.output.shape, fused_activation_function="NONE")
    return builder.op("ADD", [without_bias, node.input(3)], fused_activation_function=node.activation)


@cures("REDUCE_MAX")
def maximum_as_pool(builder: Builder, node: WorkingNode) -> Tensor:
    """reduce_max(image, over its height, its width or both) -> max_pool(image)"""
    x, shape = node.input(), axis_view(node).shapes[1]
    is_spatial = x.rank == 4 and shape != x.shape and (shape[0], shape[3]) == (x.shape[0], x.shape[3])
    require(is_spatial, "it does not reduce just the height or width of an image")
    window = {"filter_height": x.shape[1] // shape[1], "filter_width": x.shape[2] // shape[2]}
    return builder.op("MAX_POOL_2D", [x], shape, padding="VALID", **window, **_UNIT_STRIDES)


def _as_convolution(builder: Builder, dense: WorkingNode, image: Tensor, kernel: Shape) -> Tensor:
    axis_view(dense)  # checks the shapes
    weights = dense.input(1)
    units = weights.shape[0]
    # With the same 8-bit weights, a convolution rounds its float input differently than a dense layer does.
    require(image.dtype == weights.dtype, "the input and the weights have different types")
    scales = (builder.stored(weights) or weights).quantization
    require(not scales or not scales.per_channel or scales.axis == 0, "the weights have a scale for each input")
    inputs = [
        image,
        builder.rearranged(weights, (units, *kernel, image.shape[3]), None, scales),
        dense.input(2) or builder.zeros((units,), weights),
    ]
    shape = (image.shape[0], image.shape[1] - kernel[0] + 1, image.shape[2] - kernel[1] + 1, units)
    options = {"padding": "VALID", "fused_activation_function": dense.activation, **_UNIT_STRIDES}
    return builder.like(dense, inputs, shape, "CONV_2D", **options)


class _ConstantProduct(NamedTuple):
    computed: Tensor
    constant: Tensor
    transposes_computed: bool
    transposes_constant: bool
    transposes_result: bool


def _with_constant_last(builder: Builder, product: WorkingNode) -> _ConstantProduct:
    """Describes a BATCH_MATMUL as x @ c. If its constant comes first, it uses that c @ x equals (x.T @ c.T).T."""
    axis_view(product)  # checks the shapes
    (left, right), transposes_left, transposes_right = (
        product.inputs,
        product.options["adj_x"],
        product.options["adj_y"],
    )
    require(left.dtype == right.dtype == "float32", "it is not a float32 node")
    require(bool(builder.stored(left)) != bool(builder.stored(right)), "it does not have exactly one constant operand")
    if builder.stored(left):
        return _ConstantProduct(right, left, not transposes_right, not transposes_left, transposes_result=True)
    return _ConstantProduct(left, right, transposes_left, transposes_right, transposes_result=False)


def _transposed_if(condition: bool, builder: Builder, x: Tensor) -> Tensor:
    """Swaps the last two axes if the condition holds."""
    return builder.transpose(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2)) if condition else x


def _some_filters(builder: Builder, parameter: Tensor, start: int, count: int) -> Tensor:
    """Returns a run of output channels of a kernel or a bias, with their scales."""
    chosen = slice(start, start + count)
    scales = parameter.quantization
    if scales and scales.per_channel:
        require(
            len(scales.scales) == len(scales.zero_points) == parameter.shape[0], "the scales do not fit the filters"
        )
        scales = scales._replace(scales=scales.scales[chosen], zero_points=scales.zero_points[chosen])
    return builder.rearranged(parameter, with_size(parameter.shape, 0, count), lambda values: values[chosen], scales)


def _as_image(shape: Shape) -> Shape:
    """Gives a sequence a height of 1."""
    return (shape[0], 1, *shape[1:]) if len(shape) == 3 else shape


def _image_paddings(spatial: tuple[int, ...]) -> tuple[int, ...]:
    """Extends the paddings of the width, or of the height and the width, to all four axes of an image."""
    return (0,) * (6 - len(spatial)) + spatial + (0, 0)


def _padded_image(shape: Shape, spatial: tuple[int, ...]) -> Shape:
    amounts = _image_paddings(spatial)
    return tuple(size + amounts[2 * axis] + amounts[2 * axis + 1] for axis, size in enumerate(shape))
