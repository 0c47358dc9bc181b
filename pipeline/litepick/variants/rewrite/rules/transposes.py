"""Merges transposes, and takes apart those of too many axes."""

import itertools
import math
from typing import Any

from litepick.tflite.tensor import Tensor
from litepick.variants.rewrite.builder import Builder, same_type
from litepick.variants.rewrite.draft import NoMatch, Shape, Step, require
from litepick.variants.rewrite.permutations import RANK, Permutation, collapse, inverse, passes, permuted, refine
from litepick.variants.rewrite.regions import order_of
from litepick.variants.rewrite.rules.registry import cures, simplifies

_MIDDLE_SWAP = (0, 2, 1, 3)


@simplifies("TRANSPOSE")
def transpose_as_reshape(b: Builder, node: Step) -> Tensor | None:
    """Axes of size 1 change places without any data moving."""
    return None if passes(node.input().shape, order_of(node)) else node.input()


@simplifies("TRANSPOSE")
def merge_transposes(b: Builder, node: Step) -> Tensor | None:
    """Also through a reshape between them."""
    between = b.source(node.input())
    first = b.graph.producer(between, "TRANSPOSE")
    if first is None or not (common := refine(between.shape, node.input().shape)):
        return None
    x, order = first.input(), order_of(node)
    fine, first_parts, second_parts = common
    stored = [part for axis in inverse(order_of(first)) for part in first_parts[axis]]
    shape, both = permuted(fine, stored), [stored.index(part) for axis in order for part in second_parts[axis]]
    is_only_use = b.graph.has_one_use(between) and b.graph.has_one_use(node.input())
    saved = passes(node.input().shape, order) + is_only_use * passes(x.shape, order_of(first))
    require(same_type(x, between) and passes(shape, both) <= saved)
    return (
        b.transpose(x, permuted(order_of(first), order)) if between is node.input() else b.transpose_as(x, shape, both)
    )


@simplifies("TRANSPOSE")
def reorder_filters(b: Builder, node: Step) -> Tensor:
    """A layer can give its channels in the order in which a shuffle takes them, which leaves less to shuffle."""
    layer = b.sole_producer(node.input(), "CONV_2D", "FULLY_CONNECTED")
    shape, order, channels = node.input().shape, order_of(node), layer.output.shape[-1]
    first = next((axis for axis in range(len(shape)) if math.prod(shape[axis:]) == channels), None)
    if first is None or (layer.op == "CONV_2D" and layer.input().shape[3:] != layer.input(1).shape[3:]):
        raise NoMatch
    within = [axis - first for axis in order if axis >= first]
    early = (*range(first), *(first + axis for axis in within))
    shape_after, rest = permuted(shape, early), permuted(inverse(early), order)
    require(len(collapse(shape_after, rest)[0]) < len(collapse(shape, order)[0]))

    def reordered(stored: Any) -> Any:
        return stored.reshape(*shape[first:], -1).transpose(*within, len(within))

    parameters = [x and b.rearranged(x, x.shape, reordered) for x in layer.inputs[1:]]
    return b.transpose_as(b.like(layer, [layer.input(), *parameters], layer.output.shape), shape_after, rest)


@cures("TRANSPOSE")
def transpose_as_block_move(b: Builder, node: Step) -> Tensor:
    """Cutting into windows, putting them back, and shuffling pixels. These ops keep the batch at 1."""
    shape, order = collapse(node.input().shape, order_of(node))
    require(order == _MIDDLE_SWAP)
    rows, first, second, rest = shape
    if rest % first == 0:
        x = b.reshape(node.input(), (1, rows * first, second * first, rest // first))
        return b.op("SPACE_TO_DEPTH", [x], (1, rows, second, first * rest), block_size=first)
    require(rest % second == 0)
    x = b.reshape(node.input(), (1, rows, first, second * rest))
    return b.op("DEPTH_TO_SPACE", [x], (1, rows * second, first * second, rest // second), block_size=second)


@cures("TRANSPOSE")
def merge_transposed_axes(b: Builder, node: Step) -> Tensor:
    x, order = node.input(), order_of(node)
    axes = len(collapse(x.shape, order)[0])
    require(axes <= RANK and (x.rank != RANK or axes < RANK))
    return b.transpose_as(x, x.shape, order)


@cures("TRANSPOSE")
def transpose_in_steps(b: Builder, node: Step) -> Tensor:
    """Swapping two neighbouring blocks of axes needs four axes, and enough such swaps give any order."""
    x = node.input()
    shape, order = collapse(x.shape, order_of(node))
    require(len(shape) >= RANK)
    if order == _MIDDLE_SWAP:
        # In three axes each, so that the batch stays at 1.
        rows, first, second, rest = shape
        x = b.transpose_as(x, (rows, first, second * rest), (1, 0, 2))
        return b.transpose_as(x, (first, rows * second, rest), (1, 0, 2))
    swap = _best_swap(shape, order)
    shape_after, rest_of_order = permuted(shape, swap), permuted(inverse(swap), order)
    return b.transpose_as(b.transpose_as(x, shape, swap), shape_after, rest_of_order)


def _best_swap(shape: Shape, order: Permutation) -> Permutation:
    """The one that leaves the fewest axes. Moving the last axis is the slow kind, so that breaks a tie."""
    axes = range(len(shape))

    def cost(swap: Permutation) -> tuple[float, ...]:
        left = len(collapse(permuted(shape, swap), permuted(inverse(swap), order))[0])
        return (left if left > 1 else math.inf, swap[-1] != axes[-1], len(collapse(shape, swap)[0]))

    cuts = itertools.combinations(range(len(shape) + 1), 3)
    swap = min(((*axes[:i], *axes[j:k], *axes[i:j], *axes[k:]) for i, j, k in cuts), key=cost)
    if cost(swap)[0] >= len(shape):
        raise NoMatch
    return swap
