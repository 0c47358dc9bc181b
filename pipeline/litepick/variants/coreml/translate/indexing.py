"""Translates slices, gathers and scatters, whose indices may be computed while the model runs."""

import math
from collections.abc import Sequence

import numpy as np

from litepick.variants.coreml.library import mb
from litepick.variants.coreml.translate.op import Op, Translation
from litepick.variants.coreml.translate.reductions import reduce
from litepick.variants.coreml.translate.shapes import crop, expand, part, take
from litepick.variants.coreml.translate.values import Unsupported, Value, binary, broadcast_to, select

_MAX_FLOAT32 = float(np.finfo(np.float32).max)


def scatter(rows: Value, indices: Value, updates: Value, mode: str = "update") -> Value:
    """Writes or accumulates `updates` into `rows`, at `indices` along the first axis."""
    data, changes = rows.numeric.reshape([rows.shape[0], -1]), updates.numeric.reshape([indices.size, -1])
    result = mb.scatter(data=data.var(), indices=indices.reshape([-1]).var(), updates=changes.var(), mode=mode)
    return Value.of(result).reshape(rows.shape).cast(rows.dtype)


def _window(x: Value, axis: int, start: Value, size: int, step: int = 1) -> Value:
    return take(x, start + np.arange(size) * step, axis)


def _slice(op: Op, x: Value, begin: Value, size: Value) -> Value:
    if begin.data is not None:
        bounds = zip(begin.ints(), size.ints(), x.shape, strict=True)
        return crop(x, [range(start, whole if count == -1 else start + count) for start, count, whole in bounds])
    for axis, count in enumerate(size.ints()):
        count = _fixed_size(op, axis) if count == -1 else count
        if count < x.shape[axis]:
            x = _window(x, axis, part(begin, 0, axis), count)
    return x


def _fixed_size(op: Op, axis: int) -> int:
    if (size := op.node.output.shape_signature[axis]) < 0:
        raise Unsupported("the size of its result depends on the data")
    return size


def _strided_slice(op: Op, x: Value, begin: Value, end: Value, strides: Value) -> Value:
    def has(mask: str, entry: int) -> bool:
        return bool(op[f"{mask}_mask"] >> entry & 1)

    ranges: list[range] = []  # per axis of `x`
    shape: list[int] = []
    for entry, step in enumerate(strides.ints()):
        axis = len(ranges)
        if has("ellipsis", entry):
            later = sum(not has("new_axis", other) for other in range(entry + 1, strides.size))
            ranges += map(range, x.shape[axis : x.rank - later])
            shape += x.shape[axis : x.rank - later]
            continue
        if has("new_axis", entry):
            shape.append(1)
            continue
        shrinks = has("shrink_axis", entry)
        start = None if has("begin", entry) else part(begin, 0, entry)
        stop = None if has("end", entry) or shrinks else part(end, 0, entry)
        if stop and start and op["offset"]:
            stop = start + stop
        if any(bound and bound.data is None for bound in (start, stop)):
            size = 1 if shrinks else _fixed_size(op, len(shape))
            x = _window(x, axis, start or Value.constant([0 if step > 0 else -1]), size, step)
            ranges.append(range(size))
        else:
            first, last = (bound.ints()[0] if bound else None for bound in (start, stop))
            places = range(x.shape[axis])[first:last:step]
            ranges.append(places[:1] if shrinks else places)
        shape += [] if shrinks else [len(ranges[-1])]
    rest = x.shape[len(ranges) :]
    return crop(x, [*ranges, *map(range, rest)]).reshape([*shape, *rest])


def _gather(x: Value, indices: Value, axis: int, batch_axes: int) -> Value:
    axis %= x.rank
    if batch_axes < 0:
        batch_axes += indices.rank
    batch = math.prod(x.shape[:batch_axes])
    shape = [*x.shape[:axis], *indices.shape[batch_axes:], *x.shape[axis + 1 :]]
    if batch == 1:
        return take(x, indices, axis).reshape(shape)
    between, size = math.prod(x.shape[batch_axes:axis]), x.shape[axis]
    offsets = np.arange(batch * between).reshape(batch, between, 1) * size
    return take(x.reshape([batch * between * size, -1]), indices.reshape([batch, 1, -1]) + offsets, 0).reshape(shape)


def _flat_indices(indices: Value, shape: Sequence[int]) -> Value:
    """Turns coordinates into flat indices.

    The last axis of `indices` holds coordinates in the leading axes of `shape`.
    """
    count = indices.shape[-1]
    if count > 1:
        indices = reduce("sum", indices * np.array([math.prod(shape[axis + 1 : count]) for axis in range(count)]), [-1])
    return indices.reshape(indices.shape[:-1])


def _gather_nd(op: Op, x: Value, indices: Value) -> Value:
    return take(x.reshape([-1, *x.shape[indices.shape[-1] :]]), _flat_indices(indices, x.shape), 0)


def _scatter_nd(op: Op, indices: Value, updates: Value, shape: Value) -> Value:
    sizes = shape.ints()
    zeros = Value.constant(np.zeros(sizes)).cast(updates.dtype).reshape([-1, *sizes[indices.shape[-1] :]])
    return scatter(zeros, _flat_indices(indices, sizes), updates, "add").reshape(sizes)


def _sparse_to_dense(op: Op, indices: Value, shape: Value, values: Value, default: Value) -> Value:
    sizes = shape.ints()
    places = _flat_indices(indices.reshape([-1, len(sizes)]), sizes)
    return scatter(broadcast_to(default, [math.prod(sizes)]), places, broadcast_to(values, places.shape)).reshape(sizes)


def _update_slice(op: Op, x: Value, update: Value, begin: Value) -> Value:
    room = np.subtract(x.shape, update.shape)
    if not room.any():
        return update
    count = int(np.flatnonzero(room)[-1]) + 1
    start = binary("minimum", binary("maximum", part(begin, 0, 0, count), 0), room[:count])
    offsets = np.ravel_multi_index(tuple(np.indices(update.shape[:count])), x.shape[:count])
    return scatter(x.reshape([-1, *x.shape[count:]]), _flat_indices(start, x.shape) + offsets, update).reshape(x.shape)


def _segments(mode: str, empty: float) -> Translation:
    def translate(op: Op, x: Value, ids: Value, segments: Value | None = None) -> Value:
        count = segments.ints()[0] if segments else max(ids.ints()) + 1
        # Rows with a negative id go to one extra segment, which is then dropped.
        start = Value.constant(np.full((count + 1, *x.shape[ids.rank :]), empty).clip(*_limits(x))).cast(x.dtype)
        return part(scatter(start, select(binary("less", ids, 0), count, ids), x, mode), 0, 0, count)

    return translate


def _limits(x: Value) -> tuple[float, float]:
    # 2**31 - 128 is the largest int32 that float32 holds exactly.
    return (-_MAX_FLOAT32, _MAX_FLOAT32) if x.dtype == "fp32" else (-(2**31), 2**31 - 128)


def _one_hot(op: Op, indices: Value, depth: Value, on: Value, off: Value) -> Value:
    axis = op["axis"] % (indices.rank + 1)
    classes = np.arange(depth.ints()[0]).reshape(-1, *[1] * (indices.rank - axis))
    return select(binary("equal", expand(indices, axis), classes), on, off)


def _reverse_sequence(op: Op, x: Value, lengths: Value) -> Value:
    leading = [op["batch_dim"], op["seq_dim"]]
    axes = leading + [axis for axis in range(x.rank) if axis not in leading]
    steps, ends = np.arange(x.shape[op["seq_dim"]]), expand(lengths, 1)
    sources = select(binary("greater", ends, steps), ends - (steps + 1), steps)
    return _gather(x.transpose(axes), sources, 1, 1).transpose(np.argsort(axes).tolist())


OPS: dict[str, Translation] = {
    "DYNAMIC_UPDATE_SLICE": _update_slice,
    "EMBEDDING_LOOKUP": lambda _, indices, table: take(table, indices, 0),
    "GATHER": lambda op, x, indices: _gather(x, indices, op["axis"], op["batch_dims"]),
    "GATHER_ND": _gather_nd,
    "ONE_HOT": _one_hot,
    "REVERSE_SEQUENCE": _reverse_sequence,
    "SCATTER_ND": _scatter_nd,
    "SLICE": _slice,
    "SPARSE_TO_DENSE": _sparse_to_dense,
    "STRIDED_SLICE": _strided_slice,
    **dict.fromkeys(["SEGMENT_SUM", "UNSORTED_SEGMENT_SUM"], _segments("add", 0)),
    "UNSORTED_SEGMENT_MAX": _segments("max", -math.inf),
    "UNSORTED_SEGMENT_MIN": _segments("min", math.inf),
    "UNSORTED_SEGMENT_PROD": _segments("mul", 1),
    # Made by `fusion`.
    "SET_ROW": lambda _, rows, row, sizes: scatter(rows, part(sizes, 0, 0), row),
}
