"""Describes a node by what it does along each axis, so that one piece of code can rebuild any op with other axes."""

import math
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from litepick.tflite.tensor import Shape, Tensor, constant_of_numbers
from litepick.variants.rewrite.builder import Builder, broadcast, same_type
from litepick.variants.rewrite.constants import constant_numbers
from litepick.variants.rewrite.matching import require
from litepick.variants.rewrite.operands import BINARY, REDUCTIONS, UNARY
from litepick.variants.rewrite.permutations import with_rank, with_size
from litepick.variants.rewrite.working_graph import WorkingNode

# Old files store wrong shapes for some tensors, and no rule may build on those.
WRONG_SHAPES = "the shapes that the file gives its tensors do not fit the op"


class AxisRole(Enum):
    REDUCED = auto()
    NAMED = auto()  # an option or a constant names this axis
    LAST = auto()  # the op works on the last axis, whichever that is
    BEFORE_LAST = auto()


# What a node does along one axis. None means that it treats every position alike. A pair is a slice's start and
# stride, or the padding before and after.
Action = AxisRole | tuple[int, int] | None
# Writes the node again, given its new operands, its actions along their axes, and the shapes of its outputs.
Rebuild = Callable[[Builder, list[Tensor], Sequence[Action], list[Shape]], list[Tensor]]


class AxisView(NamedTuple):
    node: WorkingNode
    operands: tuple[Tensor, ...]  # the inputs that hold data, as opposed to weights, axes or sizes
    shapes: tuple[Shape, ...]  # the operands' shapes and then the outputs', all brought to one rank
    actions: tuple[Action, ...]
    rebuild: Rebuild

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return (*self.operands, *self.node.outputs)


_VIEW_FUNCTIONS: dict[str, Callable[[WorkingNode], AxisView]] = {}


def axis_view(node: WorkingNode) -> AxisView:
    require(not node.is_frozen, node.why_frozen)
    require(node.op in _VIEW_FUNCTIONS, "litepick does not know what the op does along each axis")
    return _VIEW_FUNCTIONS[node.op](node)


def ops_with_axis_view() -> str:
    return " ".join(_VIEW_FUNCTIONS)


def positive_axis(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, "it names an axis that the tensor does not have")
    return axis % rank


def paddings(actions: Sequence[Action]) -> list[tuple[int, int]]:
    """Returns a pad's amounts before and after each axis."""
    return [action if isinstance(action, tuple) else (0, 0) for action in actions]


def starts_and_strides(actions: Sequence[Action]) -> list[tuple[int, int]]:
    """Returns a slice's start and stride along each axis."""
    return [action if isinstance(action, tuple) else (0, 1) for action in actions]


def _view_of(ops: str) -> Callable[[Callable[[WorkingNode], AxisView]], None]:
    return lambda function: _VIEW_FUNCTIONS.update(dict.fromkeys(ops.split(), function))


def _checked_view(
    node: WorkingNode, operands: Sequence[Tensor], shapes: Sequence[Shape], actions: Sequence[Action], rebuild: Rebuild
) -> AxisView:
    view = AxisView(node, tuple(operands), tuple(shapes), tuple(actions), rebuild)
    for tensor, shape in zip(view.tensors, shapes, strict=True):
        require(len(shape) == len(actions) and math.prod(shape) == tensor.size, WRONG_SHAPES)
    return view


def _along_one_axis(
    node: WorkingNode, operands: Sequence[Tensor], axis: int, role: AxisRole, rebuild: Rebuild
) -> AxisView:
    shapes = [tensor.shape for tensor in (*operands, *node.outputs)]
    require(shapes[0] and len({with_size(shape, axis, 0) for shape in shapes}) == 1, WRONG_SHAPES)
    actions = [role if other == axis else None for other in range(len(shapes[0]))]
    return _checked_view(node, operands, shapes, actions, rebuild)


def _rebuild_unchanged(node: WorkingNode) -> Rebuild:
    return lambda builder, operands, _, shapes: [builder.like(node, operands, shapes[0])]


@_view_of(f"{UNARY} {BINARY} SELECT SELECT_V2")
def _elementwise(node: WorkingNode) -> AxisView:
    has_channel_scales = any(x.quantization and x.quantization.per_channel for x in (*node.inputs, node.output))
    require(not has_channel_scales, "a tensor has a scale for each channel")
    # SELECT aligns a condition that has fewer axes with the first axis, and not with the last.
    require(node.op != "SELECT" or node.input().shape == node.output.shape, "the condition chooses whole rows")
    result = broadcast(*(x.shape for x in node.inputs))
    shapes = [*(with_rank(x.shape, len(result)) for x in node.inputs), result]
    return _checked_view(node, node.inputs, shapes, [None] * len(result), _rebuild_unchanged(node))


@_view_of(REDUCTIONS)
def _reduction(node: WorkingNode) -> AxisView:
    def rebuild(builder: Builder, xs: list[Tensor], actions: Sequence[Action], shapes: list[Shape]) -> list[Tensor]:
        axes = [axis for axis, action in enumerate(actions) if action]
        return [builder.like(node, [xs[0], constant_of_numbers(axes)], shapes[0], keep_dims=True)] if axes else xs

    x = node.input()
    named = {positive_axis(axis, x.rank) for axis in constant_numbers(node.input(1))}
    reduced = {axis for axis in named if x.shape[axis] != 1}
    require(reduced or same_type(x, node.output), "it reduces nothing, and only changes the scale")
    result = tuple(1 if axis in reduced else size for axis, size in enumerate(x.shape))
    actions = [AxisRole.REDUCED if axis in reduced else None for axis in range(x.rank)]
    return _checked_view(node, [x], [x.shape, result], actions, rebuild)


@_view_of("SOFTMAX LOG_SOFTMAX L2_NORMALIZATION")
def _normalization(node: WorkingNode) -> AxisView:
    return _along_one_axis(node, node.inputs, node.input().rank - 1, AxisRole.LAST, _rebuild_unchanged(node))


@_view_of("FULLY_CONNECTED")
def _dense(node: WorkingNode) -> AxisView:
    def rebuild(builder: Builder, xs: list[Tensor], _: Sequence[Action], shapes: list[Shape]) -> list[Tensor]:
        require(len(shapes[0]) >= 2, "a dense layer's result needs at least two axes")
        return [builder.like(node, [xs[0], *node.inputs[1:]], shapes[0], keep_num_dims=len(shapes[0]) > 2)]

    x, weights = node.input(), node.input(1)
    require(weights.rank == 2 and node.options["weights_format"] == "DEFAULT", "the weights are not a plain matrix")
    rows = x.shape[:-1] if x.shape[-1:] == weights.shape[1:] else node.output.shape[:-1]
    shapes = [(*rows, weights.shape[1]), (*rows, weights.shape[0])]
    return _checked_view(node, [x], shapes, [*[None] * len(rows), AxisRole.LAST], rebuild)


@_view_of("BATCH_MATMUL")
def _matrix_product(node: WorkingNode) -> AxisView:
    def rebuild(builder: Builder, xs: list[Tensor], _: Sequence[Action], shapes: list[Shape]) -> list[Tensor]:
        return [builder.like(node, [*xs, *node.inputs[len(xs) :]], shapes[0])]

    (left, right), rank = node.inputs, node.output.rank
    require(min(left.rank, right.rank) >= 2 and max(left.rank, right.rank) == rank, WRONG_SHAPES)
    # A constant matrix is shared by the whole batch, and delegates need it to keep its two axes.
    operands = [left] if right.is_constant and right.rank == 2 else [left, right]
    shapes = [*(with_rank(x.shape, rank) for x in operands), node.output.shape]
    return _checked_view(node, operands, shapes, [*[None] * (rank - 2), AxisRole.BEFORE_LAST, AxisRole.LAST], rebuild)


@_view_of("CONCATENATION")
def _concatenation(node: WorkingNode) -> AxisView:
    def rebuild(builder: Builder, xs: list[Tensor], actions: Sequence[Action], shapes: list[Shape]) -> list[Tensor]:
        return [builder.like(node, xs, shapes[0], axis=actions.index(AxisRole.NAMED))]

    axis = positive_axis(node.options["axis"], node.output.rank)
    return _along_one_axis(node, node.inputs, axis, AxisRole.NAMED, rebuild)


@_view_of("SPLIT SPLIT_V CUMSUM")
def _op_with_axis_input(node: WorkingNode) -> AxisView:
    data_position, axis_position = {"SPLIT": (1, 0), "SPLIT_V": (0, 2), "CUMSUM": (0, 1)}[node.op]

    def rebuild(builder: Builder, xs: list[Tensor], actions: Sequence[Action], shapes: list[Shape]) -> list[Tensor]:
        inputs = list(node.inputs)
        inputs[data_position] = xs[0]
        inputs[axis_position] = constant_of_numbers([actions.index(AxisRole.NAMED)], ())
        return builder.like_with_outputs(node, inputs, shapes)

    require(node.input(axis_position).size == 1, "it names more than one axis")
    axis = positive_axis(constant_numbers(node.input(axis_position))[0], node.output.rank)
    return _along_one_axis(node, [node.input(data_position)], axis, AxisRole.NAMED, rebuild)


@_view_of("GATHER")
def _gather(node: WorkingNode) -> AxisView:
    def rebuild(builder: Builder, xs: list[Tensor], actions: Sequence[Action], shapes: list[Shape]) -> list[Tensor]:
        return [builder.like(node, [xs[0], indices], shapes[0], axis=actions.index(AxisRole.NAMED))]

    x, indices = node.inputs
    require(indices.rank == 1 and not node.options["batch_dims"], "the indices are not a single vector")
    require(not x.is_constant, "it looks up rows of a constant table")
    return _along_one_axis(node, [x], positive_axis(node.options["axis"], x.rank), AxisRole.NAMED, rebuild)


@_view_of("TILE")
def _tile(node: WorkingNode) -> AxisView:
    def rebuild(builder: Builder, xs: list[Tensor], _: Sequence[Action], shapes: list[Shape]) -> list[Tensor]:
        copies = [tiled // size for tiled, size in zip(shapes[0], xs[0].shape, strict=True)]
        return [builder.like(node, [xs[0], constant_of_numbers(copies)], shapes[0])]

    x, copies = node.input(), constant_numbers(node.input(1))
    require(len(copies) == x.rank, WRONG_SHAPES)
    require(node.output.shape == tuple(size * count for size, count in zip(x.shape, copies, strict=True)), WRONG_SHAPES)
    actions = [None if count == 1 else AxisRole.NAMED for count in copies]
    return _checked_view(node, [x], [x.shape, node.output.shape], actions, rebuild)


@_view_of("PAD PADV2 MIRROR_PAD")
def _pad(node: WorkingNode) -> AxisView:
    def rebuild(builder: Builder, xs: list[Tensor], actions: Sequence[Action], shapes: list[Shape]) -> list[Tensor]:
        amounts = constant_of_numbers((amount for pair in paddings(actions) for amount in pair), (len(actions), 2))
        return [builder.like(node, [xs[0], amounts, *node.inputs[2:]], shapes[0])]

    x, amounts = node.input(), constant_numbers(node.input(1))
    require(len(amounts) == 2 * x.rank and min(amounts) >= 0, "the paddings are negative, or not two for each axis")
    pairs = list(zip(amounts[::2], amounts[1::2], strict=True))
    padded = tuple(size + sum(pair) for size, pair in zip(x.shape, pairs, strict=True))
    return _checked_view(node, [x], [x.shape, padded], [pair if any(pair) else None for pair in pairs], rebuild)


@_view_of("SLICE STRIDED_SLICE")
def _slice(node: WorkingNode) -> AxisView:
    def rebuild(builder: Builder, xs: list[Tensor], actions: Sequence[Action], shapes: list[Shape]) -> list[Tensor]:
        begin, strides = zip(*starts_and_strides(actions), strict=True)
        return [builder.slice(xs[0], begin, shapes[0], strides)]

    x = node.input()
    ranges = _slice_ranges(node) if node.op == "SLICE" else _strided_slice_ranges(node)
    require(x.rank and len(ranges) == x.rank, WRONG_SHAPES)
    require(same_type(x, node.output), "it also changes the type or scale")
    actions = [
        None if taken == range(size) else (taken.start, taken.step if len(taken) > 1 else 1)
        for taken, size in zip(ranges, x.shape, strict=True)
    ]
    return _checked_view(node, [x], [x.shape, tuple(map(len, ranges))], actions, rebuild)


def _slice_ranges(node: WorkingNode) -> list[range]:
    axes = zip(node.input().shape, constant_numbers(node.input(1)), constant_numbers(node.input(2)), strict=False)
    return [range(size)[start : size if count < 0 else start + count] for size, start, count in axes]


def _strided_slice_ranges(node: WorkingNode) -> list[range]:
    """Returns the positions taken along each axis of the input. Axes that are added or dropped change only a shape."""
    require(not node.options["offset"], "its ends are given as offsets")
    sizes = node.input().shape
    entries = list(zip(*map(constant_numbers, node.inputs[1:]), strict=False))

    def is_masked(mask: str, entry: int) -> bool:
        return bool(node.options[f"{mask}_mask"] >> entry & 1)

    ranges: list[range] = []
    for entry, (start, stop, stride) in enumerate(entries):
        if is_masked("ellipsis", entry):
            later_axes = sum(not is_masked("new_axis", later) for later in range(entry + 1, len(entries)))
            ranges += map(range, sizes[len(ranges) : len(sizes) - later_axes])
        elif not is_masked("new_axis", entry):
            require(stride and len(ranges) < len(sizes), "it has a stride of 0, or more ranges than the input has axes")
            first = None if is_masked("begin", entry) else start
            last = None if is_masked("end", entry) else stop
            whole = range(sizes[len(ranges)])
            ranges.append(whole[first::stride][:1] if is_masked("shrink_axis", entry) else whole[first:last:stride])
    return ranges + [range(size) for size in sizes[len(ranges) :]]
