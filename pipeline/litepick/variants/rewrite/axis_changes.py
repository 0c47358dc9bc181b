"""The two ways to give a node other axes: regroup them, which moves no data, or put them in another order."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from litepick.tflite.tensor import Shape, Tensor
from litepick.variants.rewrite.axes import WRONG_SHAPES, Action, AxisRole, AxisView
from litepick.variants.rewrite.builder import Builder
from litepick.variants.rewrite.matching import require
from litepick.variants.rewrite.permutations import Permutation, inverse, permuted


class Regrouping(NamedTuple):
    """Merges or splits runs of neighbouring axes, as a reshape does."""

    groups: tuple[tuple[Shape, Shape], ...]  # the sizes in each run, before and after

    @classmethod
    def between(cls, old: Shape, new: Shape) -> "Regrouping":
        """Pairs the axes of the two shapes, starting from the last one as broadcasting does."""
        require(math.prod(old) == math.prod(new), WRONG_SHAPES)
        old_left, new_left, groups = list(old), list(new), []
        while old_left or new_left:
            # An axis of size 1 that only one shape has is a group by itself.
            old_is_1, new_is_1 = old_left[-1:] == [1], new_left[-1:] == [1]
            before: Shape = () if new_is_1 and not old_is_1 else (old_left.pop(),)
            after: Shape = () if old_is_1 and not new_is_1 else (new_left.pop(),)
            while math.prod(before) != math.prod(after):
                if math.prod(before) < math.prod(after):
                    before = (old_left.pop(), *before)
                else:
                    after = (new_left.pop(), *after)
            groups.append((before, after))
        return cls(tuple(reversed(groups)))

    def shape(self, shape: Shape) -> Shape:
        result: Shape = ()
        for old, new in self.groups:
            run, shape = shape[: len(old)], shape[len(old) :]
            if len(old) == len(new) == 1:
                result += run
            else:
                require(run == old or math.prod(run) == 1, "an operand is broadcast along only some of the merged axes")
                result += new if run == old else (1,) * len(new)
        return result

    def actions(self, actions: Sequence[Action]) -> tuple[Action, ...]:
        result: list[Action] = []
        for old, new in self.groups:
            run, actions = actions[: len(old)], actions[len(old) :]
            if len(old) == len(new) == 1:
                result += run
            else:
                shared = AxisRole.REDUCED if AxisRole.REDUCED in run else None
                distinct = {action for action, size in zip(run, old, strict=True) if action or size > 1}
                require(distinct <= {shared}, "the op does not treat the axes that would be merged alike")
                result += [shared if size > 1 else None for size in new]
        return _with_last_axes_checked(result)

    def apply(self, builder: Builder, x: Tensor, shape: Shape) -> Tensor:
        return builder.reshape(x, self.shape(shape))

    def undo(self, builder: Builder, y: Tensor) -> Tensor:
        return y  # `Builder.finish` restores the shape


class Reordering(NamedTuple):
    """Puts the axes in another order, as a transpose does."""

    order: Permutation

    def shape(self, shape: Shape) -> Shape:
        return permuted(shape, self.order)

    def actions(self, actions: Sequence[Action]) -> tuple[Action, ...]:
        require(len(actions) == len(self.order), "the op has another rank than the transpose")
        return _with_last_axes_checked(permuted(actions, self.order))

    def apply(self, builder: Builder, x: Tensor, shape: Shape) -> Tensor:
        return builder.transpose(builder.reshape(x, shape), self.order)

    def undo(self, builder: Builder, y: Tensor) -> Tensor:
        return builder.transpose(y, inverse(self.order))


AxisChange = Regrouping | Reordering


def with_other_axes(builder: Builder, view: AxisView, change: AxisChange) -> list[Tensor]:
    """op(x) -> undo(op(change(x))), where the new node works along the changed axes."""
    actions = change.actions(view.actions)
    count = len(view.operands)

    def changed(x: Tensor, shape: Shape) -> Tensor:
        # A single constant number broadcasts to any shape, so an element-wise op can read it as it is.
        is_scalar = x.size == 1 and x.rank <= len(actions) and not any(actions) and count > 1 and builder.stored(x)
        return x if is_scalar else change.apply(builder, x, shape)

    operands = list(map(changed, view.operands, view.shapes))
    results = view.rebuild(builder, operands, actions, [change.shape(shape) for shape in view.shapes[count:]])
    return [change.undo(builder, y) for y in results]


def _with_last_axes_checked(actions: Sequence[Action]) -> tuple[Action, ...]:
    for role, from_end in ((AxisRole.LAST, 1), (AxisRole.BEFORE_LAST, 2)):
        is_in_place = role not in actions or actions.index(role) == len(actions) - from_end
        require(is_in_place, "the op works on its last axes, which would move")
    return tuple(actions)
