"""The arithmetic of shapes and permutations."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from litepick.tflite.tensor import Shape

T = TypeVar("T")
Permutation = tuple[int, ...]

DELEGATE_RANK = 4  # delegates work on batch, height, width and channels


def permuted(items: Sequence[T], order: Sequence[int]) -> tuple[T, ...]:
    return tuple(items[axis] for axis in order)


def inverse(order: Sequence[int]) -> Permutation:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def with_rank(shape: Shape, rank: int = DELEGATE_RANK) -> Shape:
    """Adds axes of size 1 in front, as broadcasting does."""
    return (1,) * (rank - len(shape)) + shape


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def collapse(shape: Shape, order: Sequence[int]) -> tuple[Shape, Permutation]:
    """Returns the same transposition with the fewest axes.

    Axes of size 1 are dropped, and neighbouring axes that stay next to each other are merged.
    """
    kept = [axis for axis in range(len(shape)) if shape[axis] != 1]
    runs: list[list[int]] = []
    for index in (kept.index(axis) for axis in order if axis in kept):
        if runs and runs[-1][-1] + 1 == index:
            runs[-1].append(index)
        else:
            runs.append([index])
    input_runs = sorted(runs)
    merged_shape = tuple(math.prod(shape[kept[index]] for index in run) for run in input_runs)
    return merged_shape, tuple(map(input_runs.index, runs))


def collapsed_rank(shape: Shape, order: Sequence[int]) -> int:
    return len(collapse(shape, order)[0])


def passes(shape: Shape, order: Sequence[int]) -> int:
    """Estimates how often a delegate must go over the data to transpose it. Returns 0 if no value moves."""
    rank = collapsed_rank(shape, order)
    return 0 if rank <= 1 else 1 if rank <= DELEGATE_RANK else 2


class Refinement(NamedTuple):
    """A shape from which two others can be made by merging axes. For (2, 12) and (6, 4) it is (2, 3, 4)."""

    shape: Shape
    first_parts: list[list[int]]  # for each axis of the first shape, the axes of `shape` that it merges
    second_parts: list[list[int]]


def common_refinement(first: Shape, second: Shape) -> Refinement | None:
    """Returns None if there is none, as for (2, 3) and (3, 2)."""
    cuts = sorted({math.prod(shape[:end]) for shape in (first, second) for end in range(len(shape) + 1)})
    if any(later % earlier for earlier, later in itertools.pairwise(cuts)):
        return None

    def parts(shape: Shape) -> list[list[int]]:
        ends = [cuts.index(math.prod(shape[:end])) for end in range(len(shape) + 1)]
        return [list(range(start, end)) for start, end in itertools.pairwise(ends)]

    refined = tuple(later // earlier for earlier, later in itertools.pairwise(cuts))
    return Refinement(refined, parts(first), parts(second))
