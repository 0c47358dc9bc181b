"""Defines `Value`, which is a tensor of the TFLite graph together with where its elements lie in a MIL variable.

Reshaping or transposing a `Value` adds no op. An op asks for the order of axes that it needs, and most take the order
that their input already has. So a convolution's channels-first result stays that way up to the model's outputs.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from litepick.records.rows import Array
from litepick.variants.coreml.library import mb, types

T = TypeVar("T")
Axes = tuple[int, ...]
Var = Any  # coremltools has no type annotations

MAX_RANK = 5
NUMPY_TYPES = {"fp32": np.float32, "int32": np.int32, "bool": np.bool_}


class Unsupported(Exception):
    """Core ML cannot express an op in this form. The message says what stands in the way."""


class Span(NamedTuple):
    """A part of an axis, which has `size` elements that lie `stride` apart in the variable."""

    size: int
    stride: int


@dataclass(frozen=True, eq=False)
class Value:
    shape: Axes
    dtype: str  # a key of `NUMPY_TYPES`
    order: Axes  # the order of axes that is nearest to how it is stored
    data: Array | None = None  # set for a constant; any other value has `stored` and `spans`
    stored: Var = None
    spans: tuple[tuple[Span, ...], ...] = ()  # per axis, the outermost first
    _vars: dict[Axes, Var] = field(default_factory=dict, init=False)

    @staticmethod
    def constant(values: Any) -> "Value":
        array = np.asarray(values)
        dtype = {"f": "fp32", "b": "bool"}.get(array.dtype.kind, "int32")
        if array.dtype == np.int64:
            array = array.clip(np.iinfo(np.int32).min, np.iinfo(np.int32).max)
        return Value(array.shape, dtype, tuple(range(array.ndim)), np.asarray(array, NUMPY_TYPES[dtype]))

    @staticmethod
    def of(var: Var, order: Sequence[int] | None = None) -> "Value":
        """Wraps a MIL variable, whose axis `i` becomes axis `order[i]` of the result.

        A variable whose values MIL already knows becomes a constant.
        """
        if var.val is not None:
            value = Value.constant(np.reshape(var.val, var.shape))
        else:
            shape = tuple(map(int, var.shape))
            spans = tuple((Span(size, math.prod(shape[axis + 1 :])),) for axis, size in enumerate(shape))
            value = Value(shape, types.builtin_to_string(var.dtype), tuple(range(len(shape))), None, var, spans)
        return value if order is None else value.transpose(np.argsort(order).tolist())

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def numeric(self) -> "Value":
        """This value with booleans cast to floats, for the many MIL ops that take no booleans."""
        return self.cast("fp32") if self.dtype == "bool" else self

    def array(self) -> Array:
        if self.data is None:
            raise Unsupported("Core ML needs a constant for one of its inputs")
        return self.data

    def ints(self) -> list[int]:
        return [int(number) for number in self.array().flat]

    def var(self, order: Sequence[int] | None = None) -> Var:
        """Returns a MIL variable with the axes in this order, by default the tensor's own.

        A scalar gets one axis, as a neural network requires.
        """
        axes = tuple(range(self.rank) if order is None else order)
        if len(axes) > MAX_RANK:
            raise Unsupported(f"it has {len(axes)} axes, and Core ML allows {MAX_RANK}")
        if axes not in self._vars:
            self._vars[axes] = self._arrange(axes)
        return self._vars[axes]

    def is_stored_as(self, order: Iterable[int]) -> bool:
        return self.data is not None or len(self.spans_in(order)) <= 1

    def spans_in(self, order: Iterable[int]) -> list[Span]:
        """Returns the spans of these axes in turn, and joins those that are neighbours in memory."""
        joined: list[Span] = []
        for span in (span for axis in order for span in self.spans[axis] if span.size > 1):
            if joined and joined[-1].stride == span.size * span.stride:
                span = Span(joined.pop().size * span.size, span.stride)
            joined.append(span)
        return joined

    def transpose(self, axes: Sequence[int]) -> "Value":
        if self.data is not None:
            return Value.constant(self.data.transpose(axes))
        return replace(
            self,
            shape=tuple(self.shape[axis] for axis in axes),
            spans=tuple(self.spans[axis] for axis in axes),
            order=tuple(list(axes).index(axis) for axis in self.order),
        )

    def reshape(self, sizes: Iterable[int]) -> "Value":
        shape = tuple(map(int, sizes))
        if -1 in shape:
            shape = tuple(self.size // max(-math.prod(shape), 1) if size == -1 else size for size in shape)
        if shape == self.shape:
            return self
        if math.prod(shape) != self.size:
            raise Unsupported(f"it reshapes {list(self.shape)} to {list(shape)}")
        if self.data is not None:
            return Value.constant(self.data.reshape(shape))
        spans = _regroup(self.spans_in(range(self.rank)), shape)
        if spans is None:
            return Value.of(self.reshape([-1]).var()).reshape(shape)
        return replace(self, shape=shape, spans=spans, order=_nearest_order(spans))

    def with_rank(self, rank: int) -> "Value":
        return self.reshape((1,) * (rank - self.rank) + self.shape)

    def map(self, build: Callable[[Var], Var]) -> "Value":
        """Applies an elementwise op, which can work on the variable in whatever order it is stored."""
        if self.data is not None:
            return Value.of(build(self.reshape([-1]).var())).reshape(self.shape)
        var = build(self.stored)
        return replace(self, stored=var, dtype=types.builtin_to_string(var.dtype))

    def cast(self, dtype: str) -> "Value":
        if dtype == self.dtype:
            return self
        if self.data is not None:
            return Value.constant(self.data.astype(NUMPY_TYPES[dtype]))
        return self.map(lambda x: mb.cast(x=x, dtype=dtype))

    def __add__(self, other: "Operand") -> "Value":
        return binary("add", self, other)

    def __sub__(self, other: "Operand") -> "Value":
        return binary("sub", self, other)

    def __mul__(self, other: "Operand") -> "Value":
        return binary("mul", self, other)

    def __truediv__(self, other: "Operand") -> "Value":
        return binary("real_div", self, other)

    def _arrange(self, order: Axes) -> Var:
        shape = tuple(self.shape[axis] for axis in order) or (1,)
        if self.data is not None:
            return mb.const(val=np.ascontiguousarray(self.data.transpose(order)))
        if self.is_stored_as(order):
            return _reshaped(self.stored, shape)
        if self.is_stored_as(self.order):
            return mb.transpose(x=self.var(self.order), perm=[self.order.index(axis) for axis in order])
        return _reshaped(_permuted(self.stored, self.spans_in(order)), shape)


Operand = Value | Array | float


def channels_first(rank: int) -> Axes:
    return (0, rank - 1, *range(1, rank - 1))


def unary(name: str, x: Value, **settings: Any) -> Value:
    return x.map(lambda var: getattr(mb, name)(x=var, **settings))


def binary(name: str, x: Operand, y: Operand) -> Value:
    return _broadcast(lambda a, b: getattr(mb, name)(x=a, y=b), *_as_values(x, y))


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    a, b = _as_values(if_true, if_false)
    # MIL takes the result's shape from the two choices alone.
    if (shape := np.broadcast_shapes(condition.shape, a.shape, b.shape)) != np.broadcast_shapes(a.shape, b.shape):
        a = broadcast_to(a, shape)

    def build(flags: Var, first: Var, second: Var) -> Var:
        both_numbers = np.isscalar(first) and np.isscalar(second)
        return mb.select(cond=flags, a=np.full(flags.shape, first) if both_numbers else first, b=second)

    return _broadcast(build, condition, a, b)


def tile(x: Value, repeats: Sequence[int]) -> Value:
    return per_axis(x, repeats, 1, lambda var, reps: mb.tile(x=var, reps=reps))


def broadcast_to(x: Value, shape: Sequence[int]) -> Value:
    if x.data is not None:
        return Value.constant(np.broadcast_to(x.data, shape))
    x = x.with_rank(len(shape))
    return tile(x, [wanted // size for wanted, size in zip(shape, x.shape, strict=True)])


def shared_order(values: Sequence[Value]) -> Axes:
    """Returns the order of axes of the largest value, preferring variables to constants.

    Among equals a permuted order wins, since the next convolution will want it again.
    """
    return max(values, key=lambda value: (value.data is None, value.size, value.order)).order


def per_axis(x: Value, settings: Sequence[T], idle: T, build: Callable[[Var, list[T]], Var]) -> Value:
    """Applies an op that keeps the rank and has a setting per axis.

    `idle` is the setting that leaves an axis unchanged. `build` gets the settings in the order of the variable's axes.
    """
    if all(setting == idle for setting in settings):
        return x
    if x.rank <= MAX_RANK:
        return Value.of(build(x.var(x.order), [settings[axis] for axis in x.order]), x.order)
    for axis, setting in enumerate(settings):
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        folded = x.reshape([math.prod(before), x.shape[axis], math.prod(after)])
        x = per_axis(folded, [idle, setting, idle], idle, build).reshape([*before, -1, *after])
    return x


def along(x: Value, axis: int, build: Callable[[Var, int], Var]) -> Value:
    """Applies an op that keeps the rank and works on one axis."""
    chosen = [other == axis % x.rank for other in range(x.rank)]
    return per_axis(x, chosen, False, lambda var, flags: build(var, flags.index(True)))


def _as_values(*operands: Operand) -> list[Value]:
    """Turns plain numbers and arrays into constants, in the type of the first operand that is a `Value`."""
    dtype = next((NUMPY_TYPES[operand.dtype] for operand in operands if isinstance(operand, Value)), np.float32)
    return [
        operand if isinstance(operand, Value) else Value.constant(np.asarray(operand, dtype)) for operand in operands
    ]


def _broadcast(build: Callable[..., Var], *operands: Value) -> Value:
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    numbers = {operand: operand.data.flat[0] for operand in operands if operand.data is not None and operand.size == 1}
    tensors = [operand for operand in operands if operand not in numbers]
    if len(tensors) == 1:
        return tensors[0].map(lambda var: build(*(numbers.get(operand, var) for operand in operands))).reshape(shape)
    if not tensors:
        return Value.of(build(*(numbers[operand] for operand in operands))).reshape(shape)
    aligned = dict(
        zip(tensors, _within_max_rank([operand.with_rank(max(len(shape), 1)) for operand in tensors]), strict=True)
    )
    order = shared_order(list(aligned.values()))
    arguments = [numbers[operand] if operand in numbers else aligned[operand].var(order) for operand in operands]
    return Value.of(build(*arguments), order).reshape(shape)


def _within_max_rank(operands: list[Value]) -> list[Value]:
    """Joins the neighbouring axes on which the same operands are broadcast."""
    if operands[0].rank <= MAX_RANK:
        return operands
    joined: list[Array] = []
    for sizes in np.transpose([operand.shape for operand in operands]):
        if joined and (sizes.max() == 1 or np.array_equal(joined[-1] == 1, sizes == 1)):
            sizes = joined.pop() * sizes
        joined.append(sizes)
    return [operand.reshape(shape) for operand, shape in zip(operands, np.transpose(joined), strict=True)]


def _regroup(spans: list[Span], shape: Axes) -> tuple[tuple[Span, ...], ...] | None:
    """Divides the spans among the axes of a new shape.

    Returns None if an axis does not divide a span evenly, in which case the elements must really be moved.
    """
    groups = []
    for size in shape:
        group = []
        while size > 1:
            span = spans.pop(0)
            if size < span.size and span.size % size == 0:
                spans.insert(0, Span(span.size // size, span.stride))
                span = Span(size, span.stride * spans[0].size)
            elif size % span.size:
                return None
            group.append(span)
            size //= span.size
        groups.append(tuple(group))
    return tuple(groups)


def _nearest_order(spans: Sequence[Sequence[Span]]) -> Axes:
    """Orders the axes from the largest stride to the smallest. An axis of size 1 follows the axis before it."""
    strides = [math.inf]
    for group in spans:
        strides.append(max((span.stride for span in group), default=strides[-1]))
    return tuple(sorted(range(len(spans)), key=lambda axis: -strides[axis + 1]))


def _reshaped(var: Var, shape: Sequence[int]) -> Var:
    return var if tuple(var.shape) == tuple(shape) else mb.reshape(x=var, shape=list(shape))


def _permuted(var: Var, wanted: list[Span]) -> Var:
    spans = sorted(wanted, key=lambda span: -span.stride)
    if len(spans) <= MAX_RANK:
        return mb.transpose(x=_reshaped(var, [span.size for span in spans]), perm=list(map(spans.index, wanted)))
    # There are too many spans for one transpose, so each is brought forward in turn.
    for place, span in enumerate(wanted):
        if (position := spans.index(span)) > place:
            parts = (spans[:place], spans[place:position], [span], spans[position + 1 :])
            sizes = [math.prod(inner.size for inner in part) for part in parts]
            var = mb.transpose(x=_reshaped(var, sizes), perm=[0, 2, 1, 3])
            spans.insert(place, spans.pop(position))
    return var
