"""Translates the ops that move, join, pad or create elements at positions that are known in advance."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from litepick.variants.coreml.library import mb
from litepick.variants.coreml.translate.op import Op, Translation
from litepick.variants.coreml.translate.values import (
    MAX_RANK,
    Value,
    Var,
    along,
    broadcast_to,
    channels_first,
    per_axis,
    select,
    shared_order,
    tile,
)

Padding = Sequence[tuple[int, int]]  # before and after, per axis


def take(x: Value, indices: Value, axis: int) -> Value:
    """Works as `numpy.take` does."""
    axis %= x.rank
    flat = indices.reshape([-1]).var()
    taken = along(x.numeric, axis, lambda var, place: mb.gather(x=var, indices=flat, axis=place))
    return taken.reshape([*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]]).cast(x.dtype)


def crop(x: Value, ranges: Sequence[range]) -> Value:
    if x.data is not None or not all(ranges):
        data = np.empty(x.shape, np.float32) if x.data is None else x.data
        return Value.constant(data[np.ix_(*(np.array(places, int) for places in ranges))]).cast(x.dtype)
    # A neural network's slices are meant for positive strides, so an axis with a negative one is reversed first.
    x = reverse(x, [axis for axis, places in enumerate(ranges) if places.step < 0])
    forwards = [
        places if places.step > 0 else range(size - 1 - places[0], size - places[-1], -places.step)
        for places, size in zip(ranges, x.shape, strict=True)
    ]

    def build(var: Var, wanted: list[range | None]) -> Var:
        kept = [places or range(size) for places, size in zip(wanted, var.shape, strict=True)]
        begin, end, stride = zip(*((places[0], places[-1] + 1, places.step) for places in kept), strict=True)
        return mb.slice_by_index(x=var, begin=begin, end=end, stride=stride)

    settings = [None if len(places) == size else places for places, size in zip(forwards, x.shape, strict=True)]
    return per_axis(x, settings, None, build)


def part(x: Value, axis: int, start: int, size: int = 1) -> Value:
    ranges = list(map(range, x.shape))
    ranges[axis] = range(start, start + size)
    return crop(x, ranges)


def reverse(x: Value, axes: Sequence[int]) -> Value:
    chosen = [axis in axes or axis - x.rank in axes for axis in range(x.rank)]
    return per_axis(x, chosen, False, lambda var, flags: mb.reverse(x=var, axes=np.flatnonzero(flags)))


def concatenate(parts: Sequence[Value], axis: int) -> Value:
    first, *others = filled = [piece for piece in parts if piece.size] or [parts[0]]
    axis %= first.rank
    if not others:
        return first
    if first.rank > MAX_RANK:
        before, after = first.shape[:axis], first.shape[axis + 1 :]
        folded = [piece.reshape([math.prod(before), -1, math.prod(after)]) for piece in filled]
        return concatenate(folded, 1).reshape([*before, -1, *after])
    order = shared_order(filled)
    return Value.of(mb.concat(values=[piece.var(order) for piece in filled], axis=order.index(axis)), order)


def pad(x: Value, padding: Padding, fill: Value | None = None) -> Value:
    """Pads with `fill`, or with zeros. A negative amount crops."""
    kept = [range(-min(start, 0), size + min(end, 0)) for (start, end), size in zip(padding, x.shape, strict=True)]
    x, padding = crop(x, kept), [(max(start, 0), max(end, 0)) for start, end in padding]
    fill = fill or Value.constant(0).cast(x.dtype)
    if x.dtype == "fp32" and fill.data is not None:
        settings = {"mode": "constant", "constant_val": fill.data.flat[0]}
        return per_axis(x, padding, (0, 0), lambda var, sizes: _pad(var, sizes, **settings))
    for axis, sizes in enumerate(padding):
        start, end = ([*x.shape[:axis], size, *x.shape[axis + 1 :]] for size in sizes)
        edges = [broadcast_to(fill.reshape([]), shape) if all(shape) else None for shape in (start, end)]
        x = concatenate([piece for piece in (edges[0], x, edges[1]) if piece], axis)
    return x


def dilate(x: Value, factors: Sequence[int], fill: Value | None = None) -> Value:
    """Puts `factor - 1` copies of `fill` between neighbouring elements along each axis."""
    for axis, factor in enumerate(factors):
        if factor > 1:
            before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
            spread = pad(x.reshape([-1, 1, math.prod(after)]), [(0, 0), (0, factor - 1), (0, 0)], fill)
            x = part(spread.reshape([*before, -1, *after]), axis, 0, (size - 1) * factor + 1)
    return x


def _pad(var: Var, padding: Padding, **settings: Any) -> Var:
    return mb.pad(x=var, pad=np.ravel(padding), **settings)


def _pairs(amounts: Value) -> list[tuple[int, int]]:
    return [(start, end) for start, end in amounts.array().tolist()]


def _mirror_pad(op: Op, x: Value, amounts: Value) -> Value:
    padding, mode = _pairs(amounts), op["mode"].lower()
    # Core ML reflects only the last two axes.
    if x.rank == 4 and padding[0] == padding[3] == (0, 0):
        x = Value.of(x.var(channels_first(4)), channels_first(4))
    if mode == "reflect" and x.dtype == "fp32" and x.rank > 1 and not any(any(padding[axis]) for axis in x.order[:-2]):
        return per_axis(x, padding, (0, 0), lambda var, sizes: _pad(var, sizes[-2:], mode=mode))
    for axis, sizes in enumerate(padding):
        if any(sizes):
            x = take(x, Value.constant(np.pad(np.arange(x.shape[axis]), sizes, mode)), axis)
    return x


def _stablehlo_pad(op: Op, x: Value, fill: Value) -> Value:
    spread = dilate(x, [gap + 1 for gap in op["interior_padding"]], fill)
    return pad(spread, list(zip(op["edge_padding_low"], op["edge_padding_high"], strict=True)), fill)


def _reshape(op: Op, x: Value, shape: Value | None = None) -> Value:
    if shape is not None and shape.rank == 1:
        return x.reshape(shape.ints())
    # Old files write a scalar's shape as [0].
    return x.reshape([size for size in op["new_shape"] or op.node.output.shape if size])


def _squeeze(op: Op, x: Value) -> Value:
    axes = [axis % x.rank for axis in op["squeeze_dims"]] or range(x.rank)
    return x.reshape(size for axis, size in enumerate(x.shape) if size != 1 or axis not in axes)


def expand(x: Value, axis: int) -> Value:
    axis %= x.rank + 1
    return x.reshape([*x.shape[:axis], 1, *x.shape[axis:]])


def _split(x: Value, axis: int, sizes: list[int]) -> list[Value]:
    sizes = [x.shape[axis] - sum(sizes) - 1 if size == -1 else size for size in sizes]
    if x.data is not None or x.rank > MAX_RANK or len(sizes) == 1 or not all(sizes):
        return [part(x, axis, sum(sizes[:place]), size) for place, size in enumerate(sizes)]
    parts = mb.split(x=x.var(x.order), split_sizes=sizes, axis=x.order.index(axis % x.rank))
    return [Value.of(var, x.order) for var in parts]


def _split_evenly(op: Op, axis: Value, x: Value) -> list[Value]:
    (place,), count = axis.ints(), op["num_splits"]
    return _split(x, place, [x.shape[place] // count] * count)


def _unpack(op: Op, x: Value) -> list[Value]:
    axis = op["axis"] % x.rank
    return [piece.reshape(x.shape[:axis] + x.shape[axis + 1 :]) for piece in _split(x, axis, [1] * x.shape[axis])]


def _with_blocks(name: str) -> Translation:
    order = channels_first(4)
    return lambda op, x: Value.of(getattr(mb, name)(x=x.cast("fp32").var(order), block_size=op["block_size"]), order)


def _space_to_batch(op: Op, x: Value, block_shape: Value, amounts: Value) -> Value:
    blocks = block_shape.ints()
    count = len(blocks)
    x = pad(x, [(0, 0), *_pairs(amounts), *[(0, 0)] * (x.rank - 1 - count)])
    space = [size // block for size, block in zip(x.shape[1:], blocks, strict=False)]
    split = x.reshape([x.shape[0], *np.ravel([space, blocks], "F"), -1])
    moved = split.transpose([*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2)])
    return moved.reshape([-1, *space, *x.shape[count + 1 :]])


def _batch_to_space(op: Op, x: Value, block_shape: Value, amounts: Value) -> Value:
    blocks = block_shape.ints()
    count = len(blocks)
    space, rest = x.shape[1 : count + 1], x.shape[count + 1 :]
    split = x.reshape([*blocks, -1, *space, math.prod(rest)])
    pairs = [place for axis in range(count) for place in (count + 1 + axis, axis)]
    moved = split.transpose([count, *pairs, 2 * count + 1]).reshape([-1, *np.multiply(space, blocks), *rest])
    return pad(moved, [(0, 0), *((-start, -end) for start, end in _pairs(amounts)), *[(0, 0)] * len(rest)])


def _set_diagonal(op: Op, x: Value, diagonal: Value) -> Value:
    rows, columns = x.shape[-2:]
    on_diagonal = Value.constant(np.eye(rows, columns, dtype=bool))
    return select(on_diagonal, expand(diagonal, -2 if rows > columns else -1), x)


def _random(name: str, **settings: float) -> Translation:
    def translate(op: Op, shape: Value) -> Value:
        flat = getattr(mb, name)(shape=[math.prod(shape.ints())], **settings)
        return Value.of(flat).reshape(shape.ints())

    return translate


OPS: dict[str, Translation] = {
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "BROADCAST_ARGS": lambda _, a, b: Value.constant(np.broadcast_shapes(a.ints(), b.ints())),
    "BROADCAST_TO": lambda _, x, shape: broadcast_to(x, shape.ints()),
    "CONCATENATION": lambda op, *parts: concatenate(parts, op["axis"]),
    "DEPTH_TO_SPACE": _with_blocks("depth_to_space"),
    "DILATE": lambda _, x, factors, fill: dilate(x, factors.ints(), fill),
    "EXPAND_DIMS": lambda _, x, axis: expand(x, *axis.ints()),
    "FILL": lambda _, shape, fill: broadcast_to(fill, shape.ints()),
    "MATRIX_DIAG": lambda _, x: select(Value.constant(np.eye(x.shape[-1], dtype=bool)), expand(x, -1), 0),
    "MATRIX_SET_DIAG": _set_diagonal,
    "MIRROR_PAD": _mirror_pad,
    "PACK": lambda op, *parts: concatenate([expand(piece, op["axis"]) for piece in parts], op["axis"]),
    **dict.fromkeys(["PAD", "PADV2"], lambda _, x, amounts, fill=None: pad(x, _pairs(amounts), fill)),
    "RANDOM_STANDARD_NORMAL": _random("random_normal", mean=0.0, stddev=1.0),
    "RANDOM_UNIFORM": _random("random_uniform", low=0.0, high=1.0),
    "RANGE": lambda _, *bounds: Value.constant(np.arange(*(bound.array().item() for bound in bounds))),
    "RANK": lambda _, x: Value.constant(x.rank),
    "RESHAPE": _reshape,
    "REVERSE_V2": lambda _, x, axes: reverse(x, axes.ints()),
    "SHAPE": lambda _, x: Value.constant(np.array(x.shape, int)),
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "SPACE_TO_DEPTH": _with_blocks("space_to_depth"),
    "SPLIT": _split_evenly,
    "SPLIT_V": lambda _, x, sizes, axis: _split(x, axis.ints()[0], sizes.ints()),
    "SQUEEZE": _squeeze,
    "STABLEHLO_PAD": _stablehlo_pad,
    "TILE": lambda _, x, repeats: tile(x, repeats.ints()),
    "TRANSPOSE": lambda _, x, axes: x.transpose([axis % x.rank for axis in axes.ints()]),
    "UNPACK": _unpack,
    "ZEROS_LIKE": lambda _, x: Value.constant(np.zeros(x.shape)),
}
