"""Brings nodes to four axes, with a batch of 1 where the op allows it, and to the lowest op version that they need."""

import math

from litepick.tflite.tensor import Shape, Tensor
from litepick.variants.rewrite.axes import Action, AxisRole, AxisView, axis_view, ops_with_axis_view
from litepick.variants.rewrite.axis_changes import Regrouping, with_other_axes
from litepick.variants.rewrite.builder import Builder, lowest_safe_version
from litepick.variants.rewrite.matching import require
from litepick.variants.rewrite.permutations import DELEGATE_RANK, with_size
from litepick.variants.rewrite.rules.registry import cures
from litepick.variants.rewrite.working_graph import WorkingNode


@cures("TRANSPOSE SLICE PAD PADV2 SUB DIV MAXIMUM MINIMUM ADD MUL CONCATENATION CONV_2D DEPTHWISE_CONV_2D")
@cures("FULLY_CONNECTED TRANSPOSE_CONV RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR")
def lower_version(builder: Builder, node: WorkingNode) -> Tensor:
    """op(x) -> op(x), with a lower op version

    Some converters give every node of an op the highest version that any of them needs.
    """
    require(node.options.get("weights_format", "DEFAULT") == "DEFAULT", "its weights are in a shuffled format")
    require(lowest_safe_version(node, like=node) < node.version, "its op version is as low as it can be")
    return builder.like(node, node.inputs, node.output.shape)


@cures(ops_with_axis_view())
def to_rank_4(builder: Builder, node: WorkingNode) -> list[Tensor]:
    """op(x, y) -> op(reshape(x), reshape(y)), with four axes each

    The reshapes merge axes that the op treats alike, or add axes of size 1.
    """
    view = axis_view(node)
    change = _regrouping_to_rank_4(view)
    shapes = [change.shape(shape) for shape in view.shapes]
    is_unchanged = all(
        x.shape == shape or (x.is_constant and x.size == 1) for x, shape in zip(view.tensors, shapes, strict=True)
    )
    # Rebuilding these can help even with the same shapes: a slice loses its masks, and paddings become int32.
    gains_by_rebuilding = node.is_original and node.op in ("SLICE", "STRIDED_SLICE", "PAD")
    require(not is_unchanged or gains_by_rebuilding, "it has four axes already, and its batch cannot be made smaller")
    return with_other_axes(builder, view, change)


@cures("SLICE STRIDED_SLICE PAD PADV2 MIRROR_PAD TILE REDUCE_MAX REDUCE_MIN")
def one_axis_at_a_time(builder: Builder, node: WorkingNode) -> Tensor:
    """op(x, axes a and b) -> op(op(x, axis a), axis b)

    An op along one axis never needs more than three, since the axes before it can be merged, and so can those after it.
    """
    view = axis_view(node)
    require(sum(map(bool, view.actions)) > 1, "it works along at most one axis already")
    x = node.input()
    for axis, action in enumerate(view.actions):
        if action:
            actions: list[Action] = [action if other == axis else None for other in range(x.rank)]
            (x,) = view.rebuild(builder, [x], actions, [with_size(x.shape, axis, view.shapes[1][axis])])
    return x


def _regrouping_to_rank_4(view: AxisView) -> Regrouping:
    """Merges as few axes as it must, starting from the front, since delegates work best with the channels unchanged."""
    sizes = list(zip(*view.shapes, strict=True))  # for each axis, its size in each of the node's tensors
    runs = [[axis] for axis in range(len(sizes))]  # each run of old axes becomes one new axis

    def merge_key(run: list[int]) -> object:
        """Returns a key that is equal for two neighbouring runs if they can merge.

        They can if the op does the same along both, and broadcasts the same operands.
        """
        axis = max(run, key=lambda member: max(sizes[member]))
        action = view.actions[axis]
        return (action, [size == 1 for size in sizes[axis]]) if action in (None, AxisRole.REDUCED) else axis

    def can_be_dropped(run: list[int]) -> bool:
        return all(max(sizes[axis]) == 1 and not view.actions[axis] for axis in run)

    # With exactly four runs, one more is removed if that makes room for a batch of 1.
    while len(runs) > DELEGATE_RANK or (len(runs) == DELEGATE_RANK and not can_be_dropped(runs[0])):
        mergeable = (index for index in range(len(runs) - 1) if merge_key(runs[index]) == merge_key(runs[index + 1]))
        if droppable := next(filter(can_be_dropped, runs), None):
            runs.remove(droppable)
        elif (first := next(mergeable, None)) is not None:
            runs[first : first + 2] = [runs[first] + runs[first + 1]]
        else:
            break
    require(len(runs) <= DELEGATE_RANK, "more than four of its axes cannot be merged with a neighbour")

    added_axis, dropped_axis = ((), (1,)), ((1,), ())
    groups: list[tuple[Shape, Shape]] = [added_axis] * (DELEGATE_RANK - len(runs))
    end = 0
    for run in runs:
        groups += [dropped_axis] * (run[0] - end)
        end = run[-1] + 1
        old = tuple(map(max, sizes[run[0] : end]))
        groups.append((old, (math.prod(old),)))
    groups += [dropped_axis] * (len(sizes) - end)
    return Regrouping(tuple(groups))
