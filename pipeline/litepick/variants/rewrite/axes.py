"""Describes an op by what it does along each axis, so that one piece of code can give any of them other axes."""

import math
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from litepick.tflite.tensor import Tensor
from litepick.variants.rewrite.builder import Builder, broadcast, same_type
from litepick.variants.rewrite.constants import constant, numbers
from litepick.variants.rewrite.draft import NoMatch, Shape, Step, require
from litepick.variants.rewrite.permutations import with_rank, with_size

UNARY = """ABS CAST CEIL COS DEQUANTIZE ELU EXP FLOOR GELU HARD_SWISH LEAKY_RELU LOG LOGICAL_NOT LOGISTIC NEG QUANTIZE
    RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND RSQRT SIGN SIN SQRT SQUARE TANH"""
BINARY = """ADD SUB MUL DIV POW MAXIMUM MINIMUM SQUARED_DIFFERENCE FLOOR_DIV FLOOR_MOD PRELU LOGICAL_AND LOGICAL_OR
    EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL"""
REDUCTIONS = "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL"


class Role(Enum):
    REDUCED = auto()
    CHOSEN = auto()  # an option or a constant names this axis
    LAST = auto()  # the op works on the last axis, whatever that is
    BEFORE_LAST = auto()


# None where the op treats every position alike. A pair is a slice's start and stride, or a padding's two sides.
Action = Role | tuple[int, int] | None
_Emit = Callable[[Builder, list[Tensor], Sequence[Action], list[Shape]], Tensor | list[Tensor]]


class Form(NamedTuple):
    step: Step
    operands: tuple[Tensor, ...]  # the inputs that hold data
    shapes: tuple[Shape, ...]  # of the operands and then the outputs, all in one rank
    actions: tuple[Action, ...]
    emit: _Emit  # writes the op for other operands, actions and output shapes

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return (*self.operands, *self.step.outputs)


_DESCRIBERS: dict[str, Callable[[Step], Form]] = {}


def form_of(step: Step) -> Form:
    require(step.op in _DESCRIBERS and not step.frozen and step.inputs)
    return _DESCRIBERS[step.op](step)


def described_ops() -> str:
    return " ".join(_DESCRIBERS)


def axis_of(number: int, rank: int) -> int:
    require(-rank <= number < rank)
    return number % rank


def constant_axis(tensor: Tensor, rank: int) -> int:
    require(tensor.size == 1)
    return axis_of(numbers(tensor)[0], rank)


def _describes(ops: str) -> Callable[[Callable[[Step], Form]], None]:
    return lambda describer: _DESCRIBERS.update(dict.fromkeys(ops.split(), describer))


def _form(
    step: Step, operands: Sequence[Tensor], shapes: Sequence[Shape], actions: Sequence[Action], emit: _Emit
) -> Form:
    """Old files store wrong shapes for some tensors, and no rule may build on those."""
    form = Form(step, tuple(operands), tuple(shapes), tuple(actions), emit)
    require(len(shapes) == len(form.tensors) and all(len(shape) == len(actions) for shape in shapes))
    require(all(math.prod(shape) == x.size for x, shape in zip(form.tensors, shapes, strict=True)))
    return form


def _along(step: Step, operands: Sequence[Tensor], axis: int, role: Role, emit: _Emit) -> Form:
    shapes = [tensor.shape for tensor in (*operands, *step.outputs)]
    require(shapes[0] and len({with_size(shape, axis, 0) for shape in shapes}) == 1)
    return _form(step, operands, shapes, [role if at == axis else None for at in range(len(shapes[0]))], emit)


def _same_op(step: Step) -> _Emit:
    return lambda b, xs, _, shapes: b.like(step, xs, shapes[0])


@_describes(f"{UNARY} {BINARY} SELECT SELECT_V2")
def _elementwise(step: Step) -> Form:
    require(not any(x.quantization and x.quantization.per_channel for x in (*step.inputs, step.output)))
    # SELECT aligns a shorter condition with the first axis, and not with the last.
    require(step.op != "SELECT" or step.input().shape == step.output.shape)
    whole = broadcast(*(x.shape for x in step.inputs))
    shapes = [*(with_rank(x.shape, len(whole)) for x in step.inputs), whole]
    return _form(step, step.inputs, shapes, [None] * len(whole), _same_op(step))


@_describes(REDUCTIONS)
def _reduction(step: Step) -> Form:
    def emit(b: Builder, xs: list[Tensor], actions: Sequence[Action], shapes: list[Shape]) -> Tensor:
        axes = [axis for axis, action in enumerate(actions) if action]
        return b.like(step, [xs[0], constant(axes)], shapes[0], keep_dims=True) if axes else xs[0]

    x = step.input()
    reduced = {axis for number in numbers(step.input(1)) if x.shape[axis := axis_of(number, x.rank)] != 1}
    require(reduced or same_type(x, step.output))
    kept = tuple(1 if axis in reduced else size for axis, size in enumerate(x.shape))
    return _form(step, [x], [x.shape, kept], [Role.REDUCED if at in reduced else None for at in range(x.rank)], emit)


@_describes("SOFTMAX LOG_SOFTMAX L2_NORMALIZATION")
def _on_the_last_axis(step: Step) -> Form:
    return _along(step, step.inputs, step.input().rank - 1, Role.LAST, _same_op(step))


@_describes("FULLY_CONNECTED")
def _dense(step: Step) -> Form:
    def emit(b: Builder, xs: list[Tensor], _: Sequence[Action], shapes: list[Shape]) -> Tensor:
        require(len(shapes[0]) >= 2)
        return b.like(step, [xs[0], *step.inputs[1:]], shapes[0], keep_num_dims=len(shapes[0]) > 2)

    x, weights = step.input(), step.input(1)
    require(weights.rank == 2 and step.options["weights_format"] == "DEFAULT")
    rows = x.shape[:-1] if x.shape[-1:] == weights.shape[1:] else step.output.shape[:-1]
    shapes = [(*rows, weights.shape[1]), (*rows, weights.shape[0])]
    return _form(step, [x], shapes, [*[None] * len(rows), Role.LAST], emit)


@_describes("BATCH_MATMUL")
def _matrix_product(step: Step) -> Form:
    rank = step.output.rank
    require(2 <= min(x.rank for x in step.inputs) <= max(x.rank for x in step.inputs) == rank)
    # A constant matrix is shared by the whole batch, and delegates want it to keep its two axes.
    operands = step.inputs[:1] if step.input(1).is_constant and step.input(1).rank == 2 else step.inputs
    shapes = [*(with_rank(x.shape, rank) for x in operands), step.output.shape]

    def emit(b: Builder, xs: list[Tensor], _: Sequence[Action], shapes: list[Shape]) -> Tensor:
        return b.like(step, [*xs, *step.inputs[len(xs) :]], shapes[0])

    return _form(step, operands, shapes, [*[None] * (rank - 2), Role.BEFORE_LAST, Role.LAST], emit)


@_describes("CONCATENATION")
def _concatenation(step: Step) -> Form:
    def emit(b: Builder, xs: list[Tensor], actions: Sequence[Action], shapes: list[Shape]) -> Tensor:
        return b.like(step, xs, shapes[0], axis=actions.index(Role.CHOSEN))

    return _along(step, step.inputs, axis_of(step.options["axis"], step.output.rank), Role.CHOSEN, emit)


@_describes("SPLIT SPLIT_V CUMSUM")
def _with_an_axis_input(step: Step) -> Form:
    data, named = {"SPLIT": (1, 0), "SPLIT_V": (0, 2), "CUMSUM": (0, 1)}[step.op]

    def emit(b: Builder, xs: list[Tensor], actions: Sequence[Action], shapes: list[Shape]) -> list[Tensor]:
        inputs = list(step.inputs)
        inputs[data], inputs[named] = xs[0], constant([actions.index(Role.CHOSEN)], ())
        return b.like_with_outputs(step, inputs, shapes)

    return _along(step, [step.input(data)], constant_axis(step.input(named), step.output.rank), Role.CHOSEN, emit)


@_describes("GATHER")
def _gather(step: Step) -> Form:
    def emit(b: Builder, xs: list[Tensor], actions: Sequence[Action], shapes: list[Shape]) -> Tensor:
        return b.like(step, [xs[0], step.input(1)], shapes[0], axis=actions.index(Role.CHOSEN))

    require(step.input(1).rank == 1 and not step.options["batch_dims"] and not step.input().is_constant)
    return _along(step, step.inputs[:1], axis_of(step.options["axis"], step.input().rank), Role.CHOSEN, emit)


@_describes("TILE")
def _tile(step: Step) -> Form:
    def emit(b: Builder, xs: list[Tensor], _: Sequence[Action], shapes: list[Shape]) -> Tensor:
        copies = [whole // one for whole, one in zip(shapes[0], xs[0].shape, strict=True)]
        return b.like(step, [xs[0], constant(copies)], shapes[0])

    actions = [None if copies == 1 else Role.CHOSEN for copies in numbers(step.input(1))]
    return _form(step, step.inputs[:1], [step.input().shape, step.output.shape], actions, emit)


@_describes("PAD PADV2 MIRROR_PAD")
def _pad(step: Step) -> Form:
    def emit(b: Builder, xs: list[Tensor], actions: Sequence[Action], shapes: list[Shape]) -> Tensor:
        sides = constant((side for pair in pairs(actions, (0, 0)) for side in pair), (len(actions), 2))
        return b.like(step, [xs[0], sides, *step.inputs[2:]], shapes[0])

    x, sides = step.input(), numbers(step.input(1))
    require(len(sides) == 2 * x.rank and min(sides, default=0) >= 0)
    padding = list(zip(sides[::2], sides[1::2], strict=True))
    padded = tuple(size + sum(pair) for size, pair in zip(x.shape, padding, strict=True))
    return _form(step, [x], [x.shape, padded], [pair if any(pair) else None for pair in padding], emit)


@_describes("SLICE STRIDED_SLICE")
def _slice(step: Step) -> Form:
    def emit(b: Builder, xs: list[Tensor], actions: Sequence[Action], shapes: list[Shape]) -> Tensor:
        begin, strides = zip(*pairs(actions, (0, 1)), strict=True)
        return b.slice(xs[0], begin, shapes[0], strides)

    x = step.input()
    taken = _plain_ranges(step) if step.op == "SLICE" else _strided_ranges(step)
    require(x.rank and len(taken) == x.rank and same_type(x, step.output))
    actions = [
        None if one == range(size) else (one.start, one.step if len(one) > 1 else 1)
        for one, size in zip(taken, x.shape, strict=True)
    ]
    return _form(step, [x], [x.shape, tuple(map(len, taken))], actions, emit)


def pairs(actions: Sequence[Action], default: tuple[int, int]) -> list[tuple[int, int]]:
    return [action if isinstance(action, tuple) else default for action in actions]


def _plain_ranges(step: Step) -> list[range]:
    axes = zip(step.input().shape, numbers(step.input(1)), numbers(step.input(2)), strict=False)
    return [range(size)[start : size if count < 0 else start + count] for size, start, count in axes]


def _strided_ranges(step: Step) -> list[range]:
    """By axis of the input. Axes that the slice adds or drops change only its output's shape."""
    require(not step.options["offset"])
    sizes = list(step.input().shape)
    bounds = list(zip(*map(numbers, step.inputs[1:4]), strict=False))

    def masked(name: str, place: int) -> bool:
        return bool(step.options[f"{name}_mask"] >> place & 1)

    taken: list[range] = []
    for place, (start, stop, stride) in enumerate(bounds):
        if masked("ellipsis", place):
            later = sum(not masked("new_axis", other) for other in range(place + 1, len(bounds)))
            taken += map(range, sizes[len(taken) : len(sizes) - later])
        elif not masked("new_axis", place):
            if not stride or len(taken) == len(sizes):
                raise NoMatch
            first, last = None if masked("begin", place) else start, None if masked("end", place) else stop
            whole = range(sizes[len(taken)])
            taken.append(whole[first::stride][:1] if masked("shrink_axis", place) else whole[first:last:stride])
    return taken + [range(size) for size in sizes[len(taken) :]]
