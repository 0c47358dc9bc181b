"""What a rule writes its nodes with. Constants are folded and reshapes merged as they are made."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from litepick.tflite import schema
from litepick.tflite.tensor import Quantization, Tensor
from litepick.variants.rewrite.constants import NEW, constant, derived, filled, numbers
from litepick.variants.rewrite.draft import Draft, NoMatch, Shape, Step, require
from litepick.variants.rewrite.op_versions import version_for
from litepick.variants.rewrite.permutations import RANK, collapse, permuted, with_rank, with_size

RESHAPES = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")
MAX_INDICES = 2**20


def same_type(first: Tensor, second: Tensor) -> bool:
    return (first.dtype, first.quantization) == (second.dtype, second.quantization)


class Builder:
    def __init__(self, graph: Draft, replaced: Step) -> None:
        self.graph = graph
        self.draft = Draft((), (), graph)
        self._replaced = replaced

    def finish(self, results: Tensor | Sequence[Tensor]) -> Draft:
        """The results take the shapes of the replaced node's outputs, and must have their types and scales."""
        pairs = list(zip([results] if isinstance(results, Tensor) else results, self._replaced.outputs, strict=True))
        require(all(same_type(new, old) for new, old in pairs))
        self.draft.export([self.reshape(new, old.shape) for new, old in pairs])
        require(self.graph.can_replace(self._replaced, self.draft))
        return self.draft

    # Reading

    def source(self, x: Tensor) -> Tensor:
        """The tensor of which `x` is a reshaped form."""
        while (
            (step := self.draft.producer(x, *RESHAPES)) and same_type(x, step.input()) and x.size == step.input().size
        ):
            x = step.input()
        return x

    def sole_producer(self, x: Tensor, *ops: str) -> Step:
        """Through reshapes, and only if nothing else reads what lies between."""
        while self.graph.has_one_use(x) and (step := self.graph.producer(x, *ops, *RESHAPES)):
            if step.op in ops:
                return step
            x = step.input()
        raise NoMatch

    def stored(self, x: Tensor) -> Tensor | None:
        return stored_constant(self.draft, x)

    def numbers(self, x: Tensor) -> tuple[float, ...]:
        """The values of a float constant."""
        stored = self.stored(x)
        if stored is None or not stored.dtype.startswith("float"):
            raise NoMatch
        return numbers(stored)

    def number(self, x: Tensor) -> float:
        require(x.size == 1)
        return self.numbers(x)[0]

    # Writing

    def op(self, op: str, inputs: Sequence[Tensor], shape: Shape | None = None, **options: Any) -> Tensor:
        """Its result has the type of its first input, and by default the inputs' broadcast shape."""
        output = _tensor(inputs[0], broadcast(*(x.shape for x in inputs)) if shape is None else shape)
        self._add(op, inputs, [output], {**_defaults(op), **options}, None)
        return output

    def like(self, step: Step, inputs: Sequence[Tensor], shape: Shape, op: str = "", **options: Any) -> Tensor:
        """A node that stands for `step`, with its layer's name, its output's type and, for the same op, its options."""
        return self.like_with_outputs(step, inputs, [shape], op, **options)[0]

    def like_with_outputs(
        self, step: Step, inputs: Sequence[Tensor], shapes: Sequence[Shape], op: str = "", **options: Any
    ) -> list[Tensor]:
        op = op or step.op
        outputs = [_tensor(old, shape) for old, shape in zip(step.outputs, shapes, strict=True)]
        self._add(op, inputs, outputs, {**(step.options if op == step.op else _defaults(op)), **options}, step)
        return outputs

    def rearranged(
        self, x: Tensor, shape: Shape, change: Callable[[Any], Any] | None = None, scales: Quantization | None = None
    ) -> Tensor:
        """A constant with its values moved about, and stored as before. Scales per channel must be given anew."""
        stored = self.stored(x)
        if stored is None or (stored.quantization and stored.quantization.per_channel and not scales):
            raise NoMatch
        return self._stored_like(x, derived(stored, shape, change, scales or stored.quantization))

    def zeros(self, shape: Shape, weights: Tensor) -> Tensor:
        """Stored as these float weights are: XNNPACK wants a bias and its weights alike."""
        stored = self.stored(weights) or weights
        require(stored.dtype.startswith("float"))
        return self._stored_like(weights, filled(0, shape, stored))

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        require(x.size == math.prod(shape))
        if x.shape == shape:
            return x
        x = self.source(x)
        if x.shape == shape:
            return x
        if self.stored(x):
            return self.rearranged(x, shape)
        target = _signature(shape, self._replaced.has_open_batch)
        return self.op("RESHAPE", [x, constant(target)], shape, new_shape=target)

    def transpose(self, x: Tensor, order: Sequence[int]) -> Tensor:
        shape = permuted(x.shape, order)
        if len(collapse(x.shape, order)[0]) <= 1:
            return self.reshape(x, shape)
        if self.stored(x):
            return self.rearranged(x, shape, lambda stored: stored.transpose(order))
        return self.op("TRANSPOSE", [x, constant(order)], shape)

    def transpose_as(self, x: Tensor, shape: Shape, order: Sequence[int]) -> Tensor:
        """Transposes `x` as if it had this shape, in rank 4 if that can be done."""
        fewest, moves = collapse(shape, order)
        if len(fewest) <= 1:
            return self.reshape(x, permuted(shape, order))
        added = max(RANK - len(fewest), 0)
        moved = self.transpose(self.reshape(x, with_rank(fewest)), [*range(added), *(added + axis for axis in moves)])
        return self.reshape(moved, permuted(shape, order))

    def slice(self, x: Tensor, begin: Sequence[int], shape: Shape, strides: Sequence[int]) -> Tensor:
        """`strides` may be negative."""
        is_plain = all(stride == 1 or size == 1 for stride, size in zip(strides, shape, strict=True))
        is_open = self._replaced.has_open_batch
        if is_plain and (shape == x.shape or not is_open):
            return x if shape == x.shape else self.op("SLICE", [x, constant(begin), constant(shape)], shape)
        # One past the last element taken. Only a mask can say that before the first, or of an open batch.
        end = [at + (size - 1) * by + (1 if by > 0 else -1) for at, size, by in zip(begin, shape, strides, strict=True)]
        mask = sum(1 << axis for axis, at in enumerate(end) if at < 0) | (is_open and x.shape[0] == 1)
        return self.op("STRIDED_SLICE", [x, constant(begin), constant(end), constant(strides)], shape, end_mask=mask)

    def slice_axis(self, x: Tensor, axis: int, start: int, count: int, stride: int = 1) -> Tensor:
        begin, strides = with_size((0,) * x.rank, axis, start), with_size((1,) * x.rank, axis, stride)
        return self.slice(x, begin, with_size(x.shape, axis, count), strides)

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        if len(parts) == 1:
            return parts[0]
        require(all(same_type(part, parts[0]) for part in parts))
        shape = with_size(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
        return self.op("CONCATENATION", parts, shape, axis=axis)

    def gather(self, x: Tensor, axis: int, indices: Sequence[int]) -> Tensor:
        require(len(indices) <= MAX_INDICES)
        if len(indices) == x.shape[axis] and list(indices) == list(range(len(indices))):
            return x
        return self.op("GATHER", [x, constant(indices)], with_size(x.shape, axis, len(indices)), axis=axis)

    def _stored_like(self, x: Tensor, stored: Tensor) -> Tensor:
        unpacker = self.draft.producer(x, "DEQUANTIZE")
        return self.like(unpacker, [stored], stored.shape) if unpacker else stored

    def _add(
        self, op: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], options: dict[str, Any], like: Step | None
    ) -> None:
        version = version_for(op, inputs, options, like if like and like.op == op else None)
        origin = (like or self._replaced).origin
        is_weights = op == "DEQUANTIZE" and inputs[0].is_constant
        for y in outputs:
            y.shape_signature = _signature(y.shape, self._replaced.has_open_batch and not is_weights)
        self.draft.add(Step(0, op, version, tuple(inputs), tuple(outputs), options, origin=origin))


def stored_constant(draft: Draft, x: Tensor) -> Tensor | None:
    """The constant that `x` is, or that it is unpacked from."""
    if x.is_constant:
        return x
    unpacker = draft.producer(x, "DEQUANTIZE")
    return unpacker.input() if unpacker and unpacker.input().is_constant else None


def broadcast(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    axes = [set(sizes) - {1} for sizes in zip(*(with_rank(shape, rank) for shape in shapes), strict=True)]
    require(all(len(sizes) <= 1 for sizes in axes))
    return tuple(max(sizes, default=1) for sizes in axes)


def _tensor(like: Tensor, shape: Shape) -> Tensor:
    require(like)
    return Tensor(NEW, "", like.dtype, shape, quantization=like.quantization)


def _signature(shape: Shape, has_open_batch: bool) -> Shape:
    return (-1, *shape[1:]) if has_open_batch and shape[:1] == (1,) else shape


@cache
def _defaults(op: str) -> dict[str, Any]:
    options = schema.OPTIONS.get(op, ())
    return {one.name: one.choices[one.default] if one.choices else one.default for one in options}
