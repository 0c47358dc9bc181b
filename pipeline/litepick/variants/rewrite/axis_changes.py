"""The two ways to give an op other axes: regroup them, which moves no data, or put them in another order."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from litepick.tflite.tensor import Tensor
from litepick.variants.rewrite.axes import Action, Form, Role
from litepick.variants.rewrite.builder import Builder
from litepick.variants.rewrite.draft import Shape, require
from litepick.variants.rewrite.permutations import Permutation, inverse, permuted


class Regrouping(NamedTuple):
    groups: tuple[tuple[Shape, Shape], ...]  # runs of axes, each before and after

    @classmethod
    def between(cls, old: Shape, new: Shape) -> "Regrouping":
        """Matched from the last axis on, as broadcasting does."""
        require(math.prod(old) == math.prod(new))
        left, right, groups = list(old), list(new), []
        while left or right:
            is_one = (left[-1:] == [1], right[-1:] == [1])
            before: Shape = (left.pop(),) if is_one[0] or not is_one[1] else ()
            after: Shape = (right.pop(),) if is_one[1] or not is_one[0] else ()
            while math.prod(before) != math.prod(after):
                if math.prod(before) < math.prod(after):
                    before = (left.pop(), *before)
                else:
                    after = (right.pop(), *after)
            groups.append((before, after))
        return cls(tuple(reversed(groups)))

    def shape(self, shape: Shape) -> Shape:
        result: Shape = ()
        for old, new in self.groups:
            run, shape = shape[: len(old)], shape[len(old) :]
            if len(old) == len(new) == 1:
                result += run
            else:
                require(run == old or math.prod(run) == 1)
                result += new if run == old else (1,) * len(new)
        return result

    def actions(self, actions: Sequence[Action]) -> tuple[Action, ...]:
        result: list[Action] = []
        for old, new in self.groups:
            run, actions = actions[: len(old)], actions[len(old) :]
            if len(old) == len(new) == 1:
                result += run
            else:
                is_reduced = Role.REDUCED in run
                alike = {Role.REDUCED} if is_reduced else {None}
                require({action for action, size in zip(run, old, strict=True) if action or size > 1} <= alike)
                result += [Role.REDUCED if is_reduced and size > 1 else None for size in new]
        return _in_place(result)

    def enter(self, b: Builder, x: Tensor, shape: Shape) -> Tensor:
        return b.reshape(x, self.shape(shape))

    def leave(self, b: Builder, y: Tensor) -> Tensor:
        return y


class Reordering(NamedTuple):
    order: Permutation

    def shape(self, shape: Shape) -> Shape:
        return permuted(shape, self.order)

    def actions(self, actions: Sequence[Action]) -> tuple[Action, ...]:
        require(len(actions) == len(self.order))
        return _in_place(permuted(actions, self.order))

    def enter(self, b: Builder, x: Tensor, shape: Shape) -> Tensor:
        return b.transpose(b.reshape(x, shape), self.order)

    def leave(self, b: Builder, y: Tensor) -> Tensor:
        return b.transpose(y, inverse(self.order))


Change = Regrouping | Reordering


def with_other_axes(b: Builder, form: Form, change: Change) -> list[Tensor]:
    """The op on changed axes, between the reshapes or transposes that keep its meaning."""
    actions = change.actions(form.actions)
    count = len(form.operands)

    def operand(x: Tensor, shape: Shape) -> Tensor:
        is_scalar = x.size == 1 and x.rank <= len(actions) and not any(actions) and count > 1 and b.stored(x)
        return x if is_scalar else change.enter(b, x, shape)

    operands = list(map(operand, form.operands, form.shapes))
    results = form.emit(b, operands, actions, [change.shape(shape) for shape in form.shapes[count:]])
    return [change.leave(b, y) for y in (results if isinstance(results, list) else [results])]


def _in_place(actions: Sequence[Action]) -> tuple[Action, ...]:
    for role, place in ((Role.LAST, 1), (Role.BEFORE_LAST, 2)):
        require(role not in actions or actions.index(role) == len(actions) - place)
    return tuple(actions)
