"""Writes ops that pick, split, join or repeat values in terms of slices, concatenations and gathers."""

import itertools
import math
from typing import Any

from litepick.tflite.tensor import Shape, Tensor, constant_of_numbers
from litepick.variants.rewrite.axes import WRONG_SHAPES, AxisRole, axis_view, positive_axis, starts_and_strides
from litepick.variants.rewrite.builder import MAX_INDICES, Builder, broadcast
from litepick.variants.rewrite.constants import constant_numbers, filled
from litepick.variants.rewrite.matching import require
from litepick.variants.rewrite.permutations import with_rank, with_size
from litepick.variants.rewrite.rules.registry import cures, moves_to_cpu, simplifies
from litepick.variants.rewrite.working_graph import WorkingNode

_MAX_PIECES = 16  # that one node may be cut into along an axis
_PARTS_PER_CONCATENATION = 4
_MAX_NEW_CONSTANT_SIZE = 2**16


@cures("SQUEEZE EXPAND_DIMS")
def as_reshape(builder: Builder, node: WorkingNode) -> Tensor:
    """squeeze(x) -> reshape(x), and expand_dims(x) -> reshape(x)"""
    return node.input()


@cures("PACK")
def pack_as_concatenation(builder: Builder, node: WorkingNode) -> Tensor:
    """pack(x, y) -> concatenate(x, y)"""
    x = node.input()
    axis = positive_axis(node.options["axis"], x.rank + 1)
    # Joining along the axis that follows the new one gives the same order of values, so only a new last axis is added.
    shape = x.shape if axis < x.rank else (*x.shape, 1)
    return builder.concatenate([builder.reshape(part, shape) for part in node.inputs], axis)


@cures("UNPACK")
def unpack_as_slices(builder: Builder, node: WorkingNode) -> list[Tensor]:
    """unpack(x) -> x[0:1], x[1:2], ..."""
    x = node.input()
    axis = positive_axis(node.options["axis"], x.rank)
    require(x.shape[axis] == len(node.outputs), WRONG_SHAPES)
    return [builder.slice_axis(x, axis, start, 1) for start in range(x.shape[axis])]


@cures("SPLIT SPLIT_V")
def split_as_slices(builder: Builder, node: WorkingNode) -> list[Tensor]:
    """split(x) -> x[0:a], x[a:b], ..."""
    view = axis_view(node)
    (x,), axis = view.operands, view.actions.index(AxisRole.NAMED)
    bounds = list(itertools.accumulate((y.shape[axis] for y in node.outputs), initial=0))
    require(bounds[-1] == x.shape[axis], WRONG_SHAPES)
    return [builder.slice_axis(x, axis, start, end - start) for start, end in itertools.pairwise(bounds)]


@cures("CONCATENATION")
def concatenate_in_steps(builder: Builder, node: WorkingNode) -> Tensor:
    """concatenate(a, b, c, d, e) -> concatenate(concatenate(a, b, c, d), e)"""
    axis, parts = axis_view(node).actions.index(AxisRole.NAMED), list(node.inputs)
    require(len(parts) > _PARTS_PER_CONCATENATION, "it has few inputs already")
    require(node.activation == "NONE", "it has a fused activation")
    while len(parts) > 1:
        starts = range(0, len(parts), _PARTS_PER_CONCATENATION)
        parts = [builder.concatenate(parts[start : start + _PARTS_PER_CONCATENATION], axis) for start in starts]
    return parts[0]


@cures("STRIDED_SLICE")
def stride_as_reshape(builder: Builder, node: WorkingNode) -> Tensor:
    """x[i::n] -> reshape(x, rows of n)[:, i]"""
    view = axis_view(node)
    axes = [axis for axis, action in enumerate(view.actions) if action]
    require(len(axes) == 1, "it does not slice exactly one axis")
    (axis,) = axes
    start, stride = starts_and_strides(view.actions)[axis]
    require(stride > 1, "its stride is not above 1")
    return _columns(builder, node.input(), axis, start, rows=view.shapes[1][axis], stride=stride, width=1)


@cures("STRIDED_SLICE")
def stride_as_gather(builder: Builder, node: WorkingNode) -> Tensor:
    """x[a:b:-1] -> gather(x, [a, a - 1, ...])"""
    view, x = axis_view(node), node.input()
    steps = starts_and_strides(view.actions)
    require(any(stride < 0 for _, stride in steps), "it does not run backwards")
    for axis, ((start, stride), count) in enumerate(zip(steps, view.shapes[1], strict=True)):
        x = builder.gather(x, axis, range(start, start + count * stride, stride))
    return x


@cures("REVERSE_V2")
def reverse_as_gather(builder: Builder, node: WorkingNode) -> Tensor:
    """reverse(x) -> gather(x, [n - 1, ..., 1, 0])"""
    x = node.input()
    for axis in sorted({positive_axis(named, x.rank) for named in constant_numbers(node.input(1))}):
        x = builder.gather(x, axis, range(x.shape[axis])[::-1])
    return x


@cures("GATHER")
def gather_as_slices(builder: Builder, node: WorkingNode) -> Tensor:
    """gather(x, [0, 1, 5, 6]) -> concatenate(x[0:2], x[5:7]), and gather(x, [1, 3, 5]) -> x[1:6:2]"""
    x, axis, indices = _constant_gather(builder, node)
    gaps = {later - earlier for earlier, later in itertools.pairwise(indices)}
    if len(gaps) == 1 and (stride := gaps.pop()) > 0:
        return builder.slice_axis(x, axis, indices[0], len(indices), stride)
    run_starts = [entry for entry, index in enumerate(indices) if entry == 0 or index != indices[entry - 1] + 1]
    require(len(run_starts) <= _MAX_PIECES, "the indices form too many separate runs")
    runs = itertools.pairwise([*run_starts, len(indices)])
    return builder.concatenate([builder.slice_axis(x, axis, indices[start], end - start) for start, end in runs], axis)


@cures("GATHER")
def frames_as_slices(builder: Builder, node: WorkingNode) -> Tensor:
    """gather(signal, overlapping frames) -> concatenate(shifted copies of the signal, each cut into rows of one hop)

    This is how a spectrogram frames its signal.
    """
    x, axis, indices = _constant_gather(builder, node)
    require(node.input(1).rank == 2 and min(node.input(1).shape) > 1, "the indices are not a matrix")
    frames, length = node.input(1).shape
    hop = indices[length] - indices[0]
    framing = tuple(indices[0] + frame * hop + offset for frame in range(frames) for offset in range(length))
    require(hop > 0 and indices == framing, "the indices are not evenly spaced frames")
    require(length <= hop * _MAX_PIECES, "the frames overlap too much")
    parts = [
        _columns(builder, x, axis, indices[offset], rows=frames, stride=hop, width=min(hop, length - offset))
        for offset in range(0, length, hop)
    ]
    return builder.concatenate(parts, 3)


@cures("GATHER")
def flatten_indices(builder: Builder, node: WorkingNode) -> Tensor:
    """gather(x, constant indices) -> gather(x, the same indices as an int32 vector)"""
    require(node.input(1).rank != 1 or node.input(1).dtype != "int32", "the indices are an int32 vector already")
    return builder.gather(*_constant_gather(builder, node))


@moves_to_cpu("GATHER")
def leave_lookup_on_the_cpu(builder: Builder, node: WorkingNode) -> Tensor:
    """gather(table, indices) -> gather(table, reshape(indices, [1, n]))"""
    table, indices = node.inputs
    require(indices.rank == 1 and not node.options["batch_dims"], "the indices are not a single vector")
    require(not indices.is_constant, "the indices are constant")
    axis = positive_axis(node.options["axis"], table.rank)
    shape = (*table.shape[:axis], 1, indices.size, *table.shape[axis + 1 :])
    return builder.like(node, [table, builder.reshape(indices, (1, indices.size))], shape)


@cures("GATHER_ND")
def gather_on_one_axis(builder: Builder, node: WorkingNode) -> Tensor:
    """gather_nd(x, constant points) -> gather(x with the indexed axes merged, each point's position in that axis)"""
    x, points = node.inputs
    require(not builder.stored(x), "it looks up values of a constant table")
    indices, depth = _flat_positions(node), points.shape[-1]
    merged = builder.reshape(x, (1, 1, math.prod(x.shape[:depth]), math.prod(x.shape[depth:])))
    return builder.gather(merged, 2, indices)


@simplifies("GATHER_ND")
def drop_gather_of_everything(builder: Builder, node: WorkingNode) -> Tensor:
    """gather_nd(x, all of its points in order) -> x

    This is how the transformers library gives an attention mask more axes.
    """
    require(node.input().size == node.output.size, "it changes the number of values")
    positions = _flat_positions(node)
    require(positions == list(range(len(positions))), "it changes the order of the values")
    return node.input()


@cures("CUMSUM")
def plain_running_sum(builder: Builder, node: WorkingNode) -> Tensor:
    """cumsum(x, reverse) -> reverse(cumsum(reverse(x))), and cumsum(x, exclusive) -> cumsum([0, *x[:-1]])"""
    is_reversed, is_exclusive, x = node.options["reverse"], node.options["exclusive"], node.input()
    axis = axis_view(node).actions.index(AxisRole.NAMED)
    require(is_reversed or is_exclusive, "it is neither reversed nor exclusive")
    require(x.dtype == "float32", "it is not a float32 node")
    require(x.shape[axis] > 1, "it sums a single value")
    order = range(x.shape[axis])[:: -1 if is_reversed else 1]
    x = builder.gather(x, axis, order)
    if is_exclusive:
        one_zero_in_front = constant_of_numbers(with_size((0,) * 2 * x.rank, 2 * axis, 1), (x.rank, 2))
        x = builder.op("PAD", [builder.slice_axis(x, axis, 0, len(order) - 1), one_zero_in_front], x.shape)
    summed = builder.like(node, [x, node.input(1)], x.shape, exclusive=False, reverse=False)
    return builder.gather(summed, axis, order)


@cures("BROADCAST_TO")
def broadcast_as_tile(builder: Builder, node: WorkingNode) -> Tensor:
    """broadcast_to(x, shape) -> tile(x, shape / x.shape)"""
    shape = node.output.shape
    require(shape and broadcast(node.input().shape, shape) == shape, WRONG_SHAPES)
    x = builder.reshape(node.input(), with_rank(node.input().shape, len(shape)))
    copies = [tiled // size for tiled, size in zip(shape, x.shape, strict=True)]
    return builder.op("TILE", [x, constant_of_numbers(copies)], shape)


@cures("SELECT_V2")
def broadcast_branches(builder: Builder, node: WorkingNode) -> Tensor:
    """select(mask, x, y) -> select(mask, broadcast_to(x), broadcast_to(y)), except that a single number stays one"""
    mask, *branches = node.inputs
    shape = node.output.shape
    require(any(x.shape not in ((), shape) for x in branches), "each branch is a scalar or has the result's shape")
    require(node.output.dtype == "float32", "it is not a float32 node")
    require(broadcast(shape, *(x.shape for x in branches)) == shape, WRONG_SHAPES)

    def broadcast_branch(x: Tensor) -> Tensor:
        if x.shape in ((), shape):
            return x
        if not builder.stored(x):
            return builder.op("BROADCAST_TO", [x, constant_of_numbers(shape)], shape)
        if x.size == 1:
            return builder.reshape(x, ())
        require(x.is_constant, "a branch is stored in fp16, which the GPU accelerator cannot compile")
        require(node.output.size <= _MAX_NEW_CONSTANT_SIZE, "a constant branch would become too large")
        return builder.rearranged(x, shape, lambda values: _broadcast_array(values, shape))

    return builder.like(node, [mask, *map(broadcast_branch, branches)], shape)


@cures("TILE")
def tile_as_product(builder: Builder, node: WorkingNode) -> Tensor:
    """tile(x, n) -> reshape(x, [1, size]) * ones([n, 1]), for each axis"""
    x, copies = node.input(), _tile_copies(node)
    require(x.dtype == "float32", "it is not a float32 node")
    require(math.prod(copies) <= _MAX_NEW_CONSTANT_SIZE, "it makes too many copies")
    x_shape: Shape = ()
    ones_shape: Shape = ()
    for size, count in zip(x.shape, copies, strict=True):
        needs_two_axes = size > 1 and count > 1
        x_shape += (1, size) if needs_two_axes else (size,)
        ones_shape += (count, 1) if needs_two_axes else (count,)
    return builder.op("MUL", [builder.reshape(x, x_shape), filled(1, ones_shape, x)])


@cures("TILE")
def tile_as_concatenation(builder: Builder, node: WorkingNode) -> Tensor:
    """tile(x, 3) -> concatenate(x, x, x), along each axis"""
    x, copies = node.input(), _tile_copies(node)
    require(max(copies) <= _MAX_PIECES, "it makes too many copies")
    for axis, count in enumerate(copies):
        x = builder.concatenate([x] * count, axis)
    return x


def _flat_positions(node: WorkingNode) -> list[int]:
    """Returns the position of each constant point of a GATHER_ND, as if the indexed axes were merged into one."""
    x, points = node.inputs
    require(points.size <= MAX_INDICES, "it has too many indices")
    require(points.rank and points.shape[-1] <= x.rank, WRONG_SHAPES)
    depth, coordinates = points.shape[-1], constant_numbers(points)
    positions = []
    for start in range(0, len(coordinates), depth):
        position = 0
        for coordinate, size in zip(coordinates[start : start + depth], x.shape[:depth], strict=True):
            require(0 <= coordinate < size, "an index is out of range")
            position = position * size + coordinate
        positions.append(position)
    return positions


def _tile_copies(node: WorkingNode) -> tuple[int, ...]:
    axis_view(node)  # checks the shapes
    return node.input(1).numbers()


def _columns(builder: Builder, x: Tensor, axis: int, start: int, *, rows: int, stride: int, width: int) -> Tensor:
    """Takes `rows` runs of `width` positions along the axis, the first at `start` and the others `stride` apart.

    It cuts the axis into rows of `stride` positions and slices columns from those, so no node has a stride. The result
    has four axes, and its last one holds a run together with all the axes that follow.
    """
    first = min(start, x.shape[axis] - rows * stride)
    require(first >= 0, "the axis is too short to be cut into rows of one stride")
    x = builder.slice_axis(x, axis, first, rows * stride)
    inner = math.prod(x.shape[axis + 1 :])
    table = builder.reshape(x, (1, 1, x.size // (stride * inner), stride * inner))
    return builder.slice_axis(table, 3, (start - first) * inner, width * inner)


def _broadcast_array(values: Any, shape: Shape) -> Any:
    import numpy as np

    return np.broadcast_to(values, shape)


def _constant_gather(builder: Builder, node: WorkingNode) -> tuple[Tensor, int, tuple[int, ...]]:
    """Returns the data, the axis and the indices of a GATHER that takes constant indices from computed data."""
    x, indices_tensor = node.inputs
    require(indices_tensor.size <= MAX_INDICES, "it has too many indices")
    require(not node.options["batch_dims"], "it has batch dimensions")
    require(not builder.stored(x), "it looks up rows of a constant table")
    axis, indices = positive_axis(node.options["axis"], x.rank), constant_numbers(indices_tensor)
    require(all(0 <= index < x.shape[axis] for index in indices), "an index is negative or out of range")
    require(math.prod(with_size(x.shape, axis, len(indices))) == node.output.size, WRONG_SHAPES)
    return x, axis, indices
