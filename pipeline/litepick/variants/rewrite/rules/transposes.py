"""Merges transposes, and takes apart those that have too many axes."""

import itertools
import math
from typing import Any

from litepick.tflite.tensor import Shape, Tensor
from litepick.variants.rewrite.axes import WRONG_SHAPES
from litepick.variants.rewrite.builder import Builder, same_type
from litepick.variants.rewrite.matching import NoMatch, require
from litepick.variants.rewrite.permutations import (
    DELEGATE_RANK,
    Permutation,
    collapse,
    collapsed_rank,
    common_refinement,
    inverse,
    passes,
    permuted,
)
from litepick.variants.rewrite.regions import transpose_order
from litepick.variants.rewrite.rules.registry import cures, simplifies
from litepick.variants.rewrite.working_graph import WorkingNode

_MIDDLE_SWAP = (0, 2, 1, 3)


@simplifies("TRANSPOSE")
def transpose_as_reshape(builder: Builder, node: WorkingNode) -> Tensor:
    """transpose(x) -> reshape(x), if only axes of size 1 change places"""
    require(not passes(node.input().shape, transpose_order(node)), "it changes the order of the values")
    return node.input()


@simplifies("TRANSPOSE")
def merge_transposes(builder: Builder, node: WorkingNode) -> Tensor:
    """transpose(transpose(x)) -> transpose(x), even with a reshape between the two"""
    between = builder.before_reshapes(node.input())
    first = builder.producer(between, "TRANSPOSE")
    if (refined := common_refinement(between.shape, node.input().shape)) is None:
        raise NoMatch("the reshape between the two transposes does more than merge and split axes")
    x, first_order, second_order = first.input(), transpose_order(first), transpose_order(node)
    require(same_type(x, between), "the first transpose also changes the type or scale")
    # The axes of the refined shape, in the order in which `x` has them, and then in the order of the result.
    axes_of_x = [part for axis in inverse(first_order) for part in refined.first_parts[axis]]
    axes_of_result = [part for axis in second_order for part in refined.second_parts[axis]]
    shape, order = permuted(refined.shape, axes_of_x), [axes_of_x.index(axis) for axis in axes_of_result]
    passes_saved = passes(node.input().shape, second_order)
    if builder.graph.has_one_use(between) and builder.graph.has_one_use(node.input()):
        passes_saved += passes(x.shape, first_order)
    require(passes(shape, order) <= passes_saved, "the merged transpose would be slower")
    if between is node.input():
        return builder.transpose(x, permuted(first_order, second_order))
    return builder.transpose_as(x, shape, order)


@simplifies("TRANSPOSE")
def reorder_filters(builder: Builder, node: WorkingNode) -> Tensor:
    """shuffle_channels(layer(x, weights)) -> layer(x, shuffle(weights)), followed by the rest of the transpose"""
    layer = builder.sole_producer(node.input(), "CONV_2D", "FULLY_CONNECTED")
    is_grouped = layer.op == "CONV_2D" and layer.input().shape[3:] != layer.input(1).shape[3:]
    require(not is_grouped, "the convolution before it is grouped")
    shape, order, channels = node.input().shape, transpose_order(node), layer.output.shape[-1:]
    # The axes from this one on are the layer's channels, split up by a reshape.
    first = next((axis for axis in range(len(shape)) if (math.prod(shape[axis:]),) == channels), None)
    if first is None:
        raise NoMatch("the reshape before it mixes the layer's channels with other axes")
    channel_order = [axis - first for axis in order if axis >= first]
    done_by_layer = (*range(first), *(first + axis for axis in channel_order))
    new_shape, remaining_order = permuted(shape, done_by_layer), permuted(inverse(done_by_layer), order)
    is_simpler = collapsed_rank(new_shape, remaining_order) < collapsed_rank(shape, order)
    require(is_simpler, "the transpose that remains would be no simpler")
    require(all(x.shape[:1] == channels for x in layer.inputs[1:] if x), WRONG_SHAPES)

    def shuffled(values: Any) -> Any:
        return values.reshape(*shape[first:], -1).transpose(*channel_order, len(channel_order))

    parameters = [builder.rearranged(x, x.shape, shuffled) if x else x for x in layer.inputs[1:]]
    result = builder.like(layer, [layer.input(), *parameters], layer.output.shape)
    return builder.transpose_as(result, new_shape, remaining_order)


@cures("TRANSPOSE")
def transpose_as_block_move(builder: Builder, node: WorkingNode) -> Tensor:
    """transpose(x, [0, 2, 1, 3]) -> space_to_depth(x) or depth_to_space(x), both with a batch of 1

    Models use this transpose to cut an image into windows, to put the windows back, and to shuffle pixels.
    """
    shape, order = collapse(node.input().shape, transpose_order(node))
    require(order == _MIDDLE_SWAP, "it does not just swap the two middle axes of four")
    rows, first, second, inner = shape
    if inner % first == 0:
        x = builder.reshape(node.input(), (1, rows * first, second * first, inner // first))
        return builder.op("SPACE_TO_DEPTH", [x], (1, rows, second, first * inner), block_size=first)
    require(inner % second == 0, "the last axis is not a multiple of either swapped axis")
    x = builder.reshape(node.input(), (1, rows, first, second * inner))
    return builder.op("DEPTH_TO_SPACE", [x], (1, rows * second, first * second, inner // second), block_size=second)


@cures("TRANSPOSE")
def merge_transposed_axes(builder: Builder, node: WorkingNode) -> Tensor:
    """transpose(x) -> transpose(reshape(x, four axes)), by merging the axes that stay next to each other"""
    x, order = node.input(), transpose_order(node)
    rank = collapsed_rank(x.shape, order)
    require(rank <= DELEGATE_RANK, "more than four of its axes move separately")
    require(x.rank != DELEGATE_RANK or rank < DELEGATE_RANK, "it has four axes already, and none can be merged")
    return builder.transpose_as(x, x.shape, order)


@cures("TRANSPOSE")
def transpose_in_steps(builder: Builder, node: WorkingNode) -> Tensor:
    """transpose(x) -> transpose(transpose(x)), each with fewer axes

    Swapping two neighbouring blocks of axes needs only four axes, and enough such swaps give any order.
    """
    x = node.input()
    shape, order = collapse(x.shape, transpose_order(node))
    require(len(shape) >= DELEGATE_RANK, "fewer than four of its axes move separately")
    if order == _MIDDLE_SWAP:
        # Each of these two steps has three axes, which leaves room for a batch of 1.
        rows, first, second, inner = shape
        x = builder.transpose_as(x, (rows, first, second * inner), (1, 0, 2))
        return builder.transpose_as(x, (first, rows * second, inner), (1, 0, 2))
    swap = _best_block_swap(shape, order)
    swapped = builder.transpose_as(x, shape, swap)
    return builder.transpose_as(swapped, permuted(shape, swap), permuted(inverse(swap), order))


def _best_block_swap(shape: Shape, order: Permutation) -> Permutation:
    """Returns the swap of two neighbouring blocks of axes after which the remaining transpose has the fewest axes.

    In a tie it prefers a swap that leaves the last axis in place, since moving that one is slow.
    """
    axes = range(len(shape))

    def cost(swap: Permutation) -> tuple[float, ...]:
        remaining = collapsed_rank(permuted(shape, swap), permuted(inverse(swap), order))
        # A swap that leaves nothing to do is the refused transpose itself.
        return (remaining if remaining > 1 else math.inf, swap[-1] != axes[-1], collapsed_rank(shape, swap))

    cuts = itertools.combinations(range(len(shape) + 1), 3)
    swaps = ((*axes[:start], *axes[middle:end], *axes[start:middle], *axes[end:]) for start, middle, end in cuts)
    best = min(swaps, key=cost)
    require(cost(best)[0] < len(shape), "no swap of two blocks of axes makes it simpler")
    return best
