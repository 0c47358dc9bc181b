"""Ops that pick, split, join or repeat values, in terms of slices and concatenations."""

import itertools
import math
from typing import Any

from litepick.tflite.tensor import Tensor
from litepick.variants.rewrite.axes import Role, axis_of, form_of, pairs
from litepick.variants.rewrite.builder import MAX_INDICES, Builder
from litepick.variants.rewrite.constants import constant, filled, numbers
from litepick.variants.rewrite.draft import Shape, Step, require
from litepick.variants.rewrite.permutations import with_rank, with_size
from litepick.variants.rewrite.rules.registry import cures, sidesteps

_MAX_PIECES = 16
_JOINED_AT_ONCE = 4
_MAX_ONES = 2**16


@cures("SQUEEZE EXPAND_DIMS")
def as_reshape(b: Builder, node: Step) -> Tensor:
    return node.input()


@cures("PACK")
def pack_as_concatenation(b: Builder, node: Step) -> Tensor:
    x = node.input()
    axis = axis_of(node.options["axis"], x.rank + 1)
    # Joined along the axis that follows, the inputs need no new one.
    shape = x.shape if axis < x.rank else (*x.shape, 1)
    return b.concatenate([b.reshape(one, shape) for one in node.inputs], axis)


@cures("UNPACK")
def unpack_as_slices(b: Builder, node: Step) -> list[Tensor]:
    x = node.input()
    axis = axis_of(node.options["axis"], x.rank)
    require(x.shape[axis] == len(node.outputs))
    return [b.slice_axis(x, axis, start, 1) for start in range(x.shape[axis])]


@cures("SPLIT SPLIT_V")
def split_as_slices(b: Builder, node: Step) -> list[Tensor]:
    form = form_of(node)
    axis = form.actions.index(Role.CHOSEN)
    sizes = [y.shape[axis] for y in node.outputs]
    starts = itertools.accumulate(sizes, initial=0)
    return [b.slice_axis(form.operands[0], axis, start, size) for start, size in zip(starts, sizes, strict=False)]


@cures("CONCATENATION")
def concatenate_in_steps(b: Builder, node: Step) -> Tensor:
    axis, parts = form_of(node).actions.index(Role.CHOSEN), list(node.inputs)
    require(len(parts) > _JOINED_AT_ONCE and node.activation == "NONE")
    while len(parts) > 1:
        parts = [b.concatenate(parts[at : at + _JOINED_AT_ONCE], axis) for at in range(0, len(parts), _JOINED_AT_ONCE)]
    return parts[0]


@cures("STRIDED_SLICE")
def stride_as_reshape(b: Builder, node: Step) -> Tensor:
    """Every n-th value is one column of rows of n."""
    form = form_of(node)
    (axis, *others), x = [at for at, action in enumerate(form.actions) if action] or [0], node.input()
    (start, stride), count = pairs(form.actions, (0, 1))[axis], form.shapes[1][axis]
    first = min(start, x.shape[axis] - count * stride)
    require(not others and stride > 1 and first >= 0)
    x = b.slice_axis(x, axis, first, count * stride)
    rest = math.prod(x.shape[axis + 1 :])
    return b.slice_axis(b.reshape(x, (1, 1, x.size // (stride * rest), stride * rest)), 3, (start - first) * rest, rest)


@cures("STRIDED_SLICE")
def stride_as_gather(b: Builder, node: Step) -> Tensor:
    """For a slice that runs backwards."""
    form, x = form_of(node), node.input()
    moves = pairs(form.actions, (0, 1))
    require(any(stride < 0 for _, stride in moves))
    for axis, ((start, stride), count) in enumerate(zip(moves, form.shapes[1], strict=True)):
        x = b.gather(x, axis, range(start, start + count * stride, stride))
    return x


@cures("REVERSE_V2")
def reverse_as_gather(b: Builder, node: Step) -> Tensor:
    x = node.input()
    for axis in sorted({axis_of(number, x.rank) for number in numbers(node.input(1))}):
        x = b.gather(x, axis, range(x.shape[axis])[::-1])
    return x


@cures("GATHER")
def gather_as_slices(b: Builder, node: Step) -> Tensor:
    """For constant indices: a slice for each run of neighbours, or one with a stride."""
    x, axis, indices = _constant_gather(b, node)
    gaps = {later - earlier for earlier, later in itertools.pairwise(indices)}
    if len(gaps) == 1 and (stride := gaps.pop()) > 0:
        return b.slice_axis(x, axis, indices[0], len(indices), stride)
    starts = [at for at, index in enumerate(indices) if at == 0 or index != indices[at - 1] + 1]
    require(len(starts) <= _MAX_PIECES)
    runs = itertools.pairwise([*starts, len(indices)])
    return b.concatenate([b.slice_axis(x, axis, indices[start], end - start) for start, end in runs], axis)


@cures("GATHER")
def frames_as_slices(b: Builder, node: Step) -> Tensor:
    """Overlapping frames of a signal, as in a spectrogram, are a few shifted copies of its hops, side by side."""
    x, axis, indices = _constant_gather(b, node)
    require(node.input(1).rank == 2 and min(node.input(1).shape) > 1)
    frames, length = node.input(1).shape
    hop, rest = indices[length] - indices[0], math.prod(x.shape[axis + 1 :])
    require(hop > 0 and length <= hop * _MAX_PIECES)
    require(indices == tuple(indices[0] + frame * hop + at for frame in range(frames) for at in range(length)))
    parts = []
    for offset in range(0, length, hop):
        start, width = indices[offset], min(hop, length - offset)
        first = min(start, x.shape[axis] - frames * hop)
        require(first >= 0)
        hops = b.slice_axis(x, axis, first, frames * hop)
        parts.append(
            b.slice_axis(
                b.reshape(hops, (1, 1, hops.size // (hop * rest), hop * rest)), 3, (start - first) * rest, width * rest
            )
        )
    return b.concatenate(parts, 3)


@cures("GATHER")
def flatten_indices(b: Builder, node: Step) -> Tensor:
    require(node.input(1).rank != 1 or node.input(1).dtype != "int32")
    return b.gather(*_constant_gather(b, node))


@sidesteps("GATHER")
def leave_lookup_on_the_cpu(b: Builder, node: Step) -> Tensor:
    """The same lookup, with its indices in two axes."""
    table, indices = node.inputs
    require(indices.rank == 1 and not indices.is_constant and not node.options["batch_dims"])
    axis = axis_of(node.options["axis"], table.rank)
    shape = (*table.shape[:axis], 1, indices.size, *table.shape[axis + 1 :])
    return b.like(node, [table, b.reshape(indices, (1, indices.size))], shape)


@cures("GATHER_ND")
def gather_on_one_axis(b: Builder, node: Step) -> Tensor:
    """Constant indices into several axes are indices into those axes merged."""
    x, points = node.inputs
    require(points.rank and points.size <= MAX_INDICES and not b.stored(x))
    depth, listed = points.shape[-1], numbers(points)
    require(depth <= x.rank and all(0 <= index < x.shape[at % depth] for at, index in enumerate(listed)))
    strides = [math.prod(x.shape[axis + 1 : depth]) for axis in range(depth)]
    indices = [sum(map(int.__mul__, listed[at : at + depth], strides)) for at in range(0, len(listed), depth)]
    return b.gather(b.reshape(x, (1, 1, math.prod(x.shape[:depth]), math.prod(x.shape[depth:]))), 2, indices)


@cures("CUMSUM")
def plain_running_sum(b: Builder, node: Step) -> Tensor:
    """Reverses or shifts the values instead."""
    is_reversed, is_exclusive, x = node.options["reverse"], node.options["exclusive"], node.input()
    axis = form_of(node).actions.index(Role.CHOSEN)
    require((is_reversed or is_exclusive) and x.dtype == "float32" and x.shape[axis] > 1)
    order = range(x.shape[axis])[:: -1 if is_reversed else 1]
    x = b.gather(x, axis, order)
    if is_exclusive:
        sides = constant((int(at == 2 * axis) for at in range(2 * x.rank)), (x.rank, 2))
        x = b.op("PAD", [b.slice_axis(x, axis, 0, len(order) - 1), sides], x.shape)
    return b.gather(b.like(node, [x, node.input(1)], x.shape, exclusive=False, reverse=False), axis, order)


@cures("BROADCAST_TO")
def broadcast_as_tile(b: Builder, node: Step) -> Tensor:
    shape = node.output.shape
    x = b.reshape(node.input(), with_rank(node.input().shape, len(shape)))
    require(x.rank == len(shape))
    return b.op("TILE", [x, constant(whole // one for whole, one in zip(shape, x.shape, strict=True))], shape)


@cures("SELECT_V2")
def broadcast_branches(b: Builder, node: Step) -> Tensor:
    """Each branch becomes one value, or has the result's shape."""
    mask, *branches = node.inputs
    shape = node.output.shape
    require(any(x.shape not in ((), shape) for x in branches) and node.output.dtype == "float32")

    def spread(x: Tensor) -> Tensor:
        if x.shape in ((), shape) or (x.size == 1 and b.stored(x)):
            return b.reshape(x, shape if x.shape == shape else ())
        if not b.stored(x):
            return b.op("BROADCAST_TO", [x, constant(shape)], shape)
        # The GPU accelerator cannot compile a branch of fp16 values.
        require(x.is_constant and node.output.size <= _MAX_ONES)
        sizes = with_rank(x.shape, len(shape))
        return b.rearranged(x, shape, lambda stored: _spread(stored.reshape(sizes), shape))

    return b.like(node, [mask, *map(spread, branches)], shape)


@cures("TILE")
def tile_as_product(b: Builder, node: Step) -> Tensor:
    """Multiplies by ones, which are broadcast over a new axis before each one that repeats."""
    x, copies = node.input(), numbers(node.input(1))
    require(x.dtype == "float32" and len(copies) == x.rank and math.prod(copies) <= _MAX_ONES)
    axes = [pair for size, count in zip(x.shape, copies, strict=True) for pair in _repeated(size, count)]
    shape, ones = zip(*axes, strict=True)
    return b.op("MUL", [b.reshape(x, shape), filled(1, ones, x)])


@cures("TILE")
def tile_as_concatenation(b: Builder, node: Step) -> Tensor:
    x, copies = node.input(), numbers(node.input(1))
    require(len(copies) == x.rank and max(copies) <= _MAX_PIECES)
    for axis, count in enumerate(copies):
        x = b.concatenate([x] * count, axis)
    return x


def _spread(array: Any, shape: Shape) -> Any:
    for axis, size in enumerate(shape):
        array = array.repeat(size // array.shape[axis], axis)
    return array


def _repeated(size: int, count: int) -> list[tuple[int, int]]:
    """Axes for one that repeats, each with the input's size and that of the ones."""
    return [(size, count)] if 1 in (size, count) else [(1, count), (size, 1)]


def _constant_gather(b: Builder, node: Step) -> tuple[Tensor, int, tuple[int, ...]]:
    x = node.input()
    require(node.input(1).size <= MAX_INDICES and not node.options["batch_dims"] and not b.stored(x))
    axis, indices = axis_of(node.options["axis"], x.rank), numbers(node.input(1))
    require(all(0 <= index < x.shape[axis] for index in indices))
    require(math.prod(with_size(x.shape, axis, len(indices))) == node.output.size)
    return x, axis, indices
