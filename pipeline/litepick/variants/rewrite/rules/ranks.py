"""Brings ops to four axes, with a batch of 1 where the op allows it."""

import math

from litepick.tflite.tensor import Tensor
from litepick.variants.rewrite.axes import Action, Form, Role, described_ops, form_of
from litepick.variants.rewrite.axis_changes import Regrouping, with_other_axes
from litepick.variants.rewrite.builder import Builder
from litepick.variants.rewrite.draft import Shape, Step, require
from litepick.variants.rewrite.op_versions import version_for
from litepick.variants.rewrite.permutations import RANK, with_size
from litepick.variants.rewrite.rules.registry import cures


@cures("TRANSPOSE SLICE PAD PADV2 SUB DIV MAXIMUM MINIMUM ADD MUL CONCATENATION CONV_2D DEPTHWISE_CONV_2D")
@cures("FULLY_CONNECTED TRANSPOSE_CONV RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR")
def lower_version(b: Builder, node: Step) -> Tensor | None:
    """Some converters give every node of an op the highest version that any of them needs."""
    require(node.options.get("weights_format", "DEFAULT") == "DEFAULT")
    is_too_high = version_for(node.op, node.inputs, node.options, node) < node.version
    return b.like(node, node.inputs, node.output.shape) if is_too_high else None


@cures(described_ops())
def to_rank_4(b: Builder, node: Step) -> list[Tensor]:
    """Merges axes that the op treats alike, or adds axes of size 1. Operands come out in one rank."""
    form = form_of(node)
    change = _fitting(form)
    shapes = [change.shape(shape) for shape in form.shapes]
    is_fit = all(
        x.shape == shape or (x.is_constant and x.size == 1) for x, shape in zip(form.tensors, shapes, strict=True)
    )
    # A strided slice comes out with its masks resolved, and a pad with its paddings in int32.
    require(not is_fit or (node.is_original and node.op in ("SLICE", "STRIDED_SLICE", "PAD")))
    return with_other_axes(b, form, change)


@cures("SLICE STRIDED_SLICE PAD PADV2 MIRROR_PAD TILE REDUCE_MAX REDUCE_MIN")
def one_axis_at_a_time(b: Builder, node: Step) -> Tensor:
    """An op along one axis never needs more than three: those before it, itself, and those after it."""
    form = form_of(node)
    require(sum(map(bool, form.actions)) > 1)
    x = node.input()
    for axis, action in enumerate(form.actions):
        if action:
            alone: list[Action] = [action if other == axis else None for other in range(x.rank)]
            result = form.emit(b, [x], alone, [with_size(x.shape, axis, form.shapes[1][axis])])
            x = result[0] if isinstance(result, list) else result
    return x


def _fitting(form: Form) -> Regrouping:
    """Changes as few axes as it must, and the last one last: delegates lay out the channels best."""
    sizes = list(zip(*form.shapes, strict=True))
    runs = [[axis] for axis in range(len(sizes))]

    def kind(run: list[int]) -> object:
        """Equal for neighbours that can merge."""
        axis = max(run, key=lambda one: max(sizes[one]))
        action = form.actions[axis]
        return (action, [size == 1 for size in sizes[axis]]) if action in (None, Role.REDUCED) else axis

    def is_idle(run: list[int]) -> bool:
        return all(max(sizes[axis]) == 1 and not form.actions[axis] for axis in run)

    while len(runs) > RANK or (len(runs) == RANK and not is_idle(runs[0])):
        idle = next((run for run in runs if is_idle(run)), None)
        place = next((at for at in range(len(runs) - 1) if kind(runs[at]) == kind(runs[at + 1])), None)
        if idle:
            runs.remove(idle)
        elif place is not None:
            runs[place : place + 2] = [runs[place] + runs[place + 1]]
        else:
            break
    require(len(runs) <= RANK)
    groups: list[tuple[Shape, Shape]] = [((), (1,))] * (RANK - len(runs))
    done = 0
    for run in [*runs, [len(sizes)]]:
        groups += [((1,), ())] * (run[0] - done)
        done = run[-1] + 1
        if old := tuple(map(max, sizes[run[0] : done])):
            groups.append((old, (math.prod(old),)))
    return Regrouping(tuple(groups))
