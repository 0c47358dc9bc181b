"""Gives a whole region of connected nodes other axes, where that leaves fewer reshapes or transposes around it.

Changing one node at a time would not find these gains. In a residual block, moving a transpose past any single node
saves nothing, while moving it past all of them removes the transposes at both ends.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from litepick.tflite.tensor import Shape, Tensor
from litepick.variants.rewrite.axes import WRONG_SHAPES, AxisView, axis_view
from litepick.variants.rewrite.axis_changes import AxisChange, Regrouping, Reordering, with_other_axes
from litepick.variants.rewrite.builder import Builder, same_type, stored_constant
from litepick.variants.rewrite.constants import constant_numbers
from litepick.variants.rewrite.matching import NoMatch, require
from litepick.variants.rewrite.permutations import DELEGATE_RANK, Permutation, inverse, passes, permuted
from litepick.variants.rewrite.working_graph import Replacement, WorkingGraph, WorkingNode

Region = dict[WorkingNode, tuple[AxisView, AxisChange]]
Replacements = dict[WorkingNode, Replacement]
IsAllowed = Callable[[WorkingNode, Replacement], bool]
Layout = tuple[int, ...]  # what a tensor is to get: a shape when reshapes move, an order of axes when transposes do

# Limiting how many searches may pass through one tensor keeps the time linear in the graph's size.
_MAX_VISITS = 4


class RegionRewrite(NamedTuple):
    rule: str
    seed: WorkingNode  # the reshape or transpose from which the search started
    replacements: Replacements


def region_rewrites(
    graph: WorkingGraph, seeds: Iterable[WorkingNode], is_allowed: IsAllowed
) -> Iterator[RegionRewrite]:
    """Yields the rewrites that save work. The caller must apply each one to `graph` before it asks for the next."""
    searches = {"RESHAPE": _ReshapeSearch(graph), "TRANSPOSE": _TransposeSearch(graph)}
    for seed in seeds:
        search = searches.get(seed.op)
        if search is None or seed.is_frozen or seed not in graph or not same_type(seed.input(), seed.output):
            continue
        with suppress(NoMatch):
            for tensor, layout in search.starts(seed):
                if replacements := search.run(tensor, layout, is_allowed):
                    yield RegionRewrite(search.rule, seed, replacements)
                    break


class _Search(ABC):
    rule: str

    def __init__(self, graph: WorkingGraph) -> None:
        self.graph = graph
        self._visits = Counter[Tensor]()
        self._tried = set[tuple[Tensor, Layout]]()

    @abstractmethod
    def starts(self, seed: WorkingNode) -> list[tuple[Tensor, Layout]]:
        """Returns the tensors on either side of `seed`, each with the layout that would make `seed` needless."""

    @abstractmethod
    def change(self, shape: Shape, layout: Layout) -> AxisChange:
        """Returns the change that gives a tensor of this shape that layout."""

    @abstractmethod
    def next_layout(self, x: Tensor, shape: Shape, change: AxisChange) -> Layout | None:
        """Returns the layout in which a changed node needs `x`, or None if the region should not grow past `x`.

        `shape` is the one that `x` has in the node's `AxisView`.
        """

    @abstractmethod
    def gain(self, region: Region) -> int:
        """Returns a positive number if changing the region saves work."""

    def run(self, start: Tensor, layout: Layout, is_allowed: IsAllowed) -> Replacements:
        """Returns a replacement for each node of the region around `start`, or none if changing it saves nothing."""
        if (start, layout) in self._tried:
            return {}
        # If some nodes of the region cannot be replaced, it is grown once more without them.
        excluded: set[WorkingNode] = set()
        for _ in range(2):
            region = self._grow(start, layout, excluded)
            if not region or self.gain(region) <= 0:
                break
            replacements: Replacements = {}
            for node, (view, change) in region.items():
                with suppress(NoMatch):
                    builder = Builder(self.graph, node)
                    replacement = builder.finish(with_other_axes(builder, view, change))
                    if is_allowed(node, replacement):
                        replacements[node] = replacement
            if len(replacements) == len(region):
                return replacements
            excluded |= region.keys() - replacements.keys()
        return {}

    def _grow(self, start: Tensor, start_layout: Layout, excluded: set[WorkingNode]) -> Region:
        region: Region = {}
        reached, queue = {start}, [(start, start_layout)]
        for tensor, layout in queue:
            if not excluded:  # the second try belongs to the same search
                self._visits[tensor] += 1
            if self._visits[tensor] > _MAX_VISITS:
                continue
            self._tried.add((tensor, layout))
            for node in (self.graph.producer(tensor), *self.graph.readers(tensor)):
                if node is None or node in region or node in excluded:
                    continue
                if node.is_cure and len(layout) < tensor.rank:
                    continue  # with fewer axes, the delegate would refuse the node again
                with suppress(NoMatch):
                    view = axis_view(node)
                    require(tensor in view.tensors, "the node does not read the tensor as data")
                    change = self.change(view.shapes[view.tensors.index(tensor)], layout)
                    change.actions(view.actions)  # raises NoMatch if the op cannot work on the changed axes
                    onward = [(x, self.next_layout(x, shape, change)) for x, shape in self.computed_tensors(view)]
                    region[node] = view, change
                    queue += [(x, wanted) for x, wanted in onward if wanted is not None and x not in reached]
                    reached.update(view.tensors)
        return region

    def computed_tensors(self, view: AxisView) -> list[tuple[Tensor, Shape]]:
        """Returns the view's tensors that are not constants, each with its shape in the view."""
        pairs = zip(view.tensors, view.shapes, strict=True)
        return [(x, shape) for x, shape in pairs if not stored_constant(self.graph, x)]

    def is_needed_unchanged(self, x: Tensor, region: Region, adaptable_op: str | None) -> bool:
        """Whether `x` is an output or is read outside the region. A reader of `adaptable_op` can take any layout."""
        outside = (reader for reader in self.graph.readers(x) if reader not in region)
        return self.graph.is_output(x) or any(reader.op != adaptable_op or reader.is_frozen for reader in outside)


class _ReshapeSearch(_Search):
    rule = "move_reshapes"

    def starts(self, seed: WorkingNode) -> list[tuple[Tensor, Layout]]:
        sides = ((seed.output, seed.input().shape), (seed.input(), seed.output.shape))
        # Delegates need at most four axes and a batch of 1, so a tensor that has such a batch must not lose it.
        return [
            (x, shape)
            for x, shape in sides
            if 0 < len(shape) <= DELEGATE_RANK and (shape[0] == 1 or x.shape[:1] != (1,))
        ]

    def change(self, shape: Shape, layout: Layout) -> AxisChange:
        return Regrouping.between(shape, layout)

    def next_layout(self, x: Tensor, shape: Shape, change: AxisChange) -> Layout | None:
        wanted = change.shape(shape)
        return None if wanted == x.shape else wanted

    def gain(self, region: Region) -> int:
        """Returns the number of reshapes saved.

        A tensor needs one for each shape in which it is read, other than the shape in which it is written.
        """
        read_as: dict[Tensor, set[Shape]] = {}
        written_as: dict[Tensor, Shape] = {}
        touched: dict[Tensor, None] = {}
        for node, (view, change) in region.items():
            for x, shape in self.computed_tensors(view):
                touched[x] = None
                if x in node.outputs:
                    written_as[x] = change.shape(shape)
                else:
                    read_as.setdefault(self._before_reshape(x), set()).add(change.shape(shape))
        touched |= {reader.output: None for x in touched for reader in self.graph.readers(x) if reader.op == "RESHAPE"}
        for x in touched:
            if self.is_needed_unchanged(x, region, "RESHAPE"):
                read_as.setdefault(self._before_reshape(x), set()).add(x.shape)
        before = sum(self._before_reshape(x) is not x for x in touched)
        after = sum(len(shapes - {written_as.get(x) or self._free_shape(x, shapes)}) for x, shapes in read_as.items())
        return before - after

    def _before_reshape(self, x: Tensor) -> Tensor:
        reshape = self.graph.producer(x, "RESHAPE")
        return reshape.input() if reshape else x

    def _free_shape(self, x: Tensor, wanted: set[Shape]) -> Shape:
        """Returns a shape in which `x` can be had without a reshape. An op that drops axes can also keep them."""
        if x.shape not in wanted and (producer := self.graph.producer(x)):
            with suppress(NoMatch):
                return axis_view(producer).shapes[-1]
        return x.shape


class _TransposeSearch(_Search):
    rule = "move_transposes"

    def starts(self, seed: WorkingNode) -> list[tuple[Tensor, Layout]]:
        order = transpose_order(seed)
        return [(seed.output, inverse(order)), (seed.input(), order)]

    def change(self, shape: Shape, layout: Layout) -> AxisChange:
        return Reordering(layout)

    def next_layout(self, x: Tensor, shape: Shape, change: AxisChange) -> Layout | None:
        return change.order if x.shape == shape and isinstance(change, Reordering) else None

    def gain(self, region: Region) -> int:
        """Returns how many fewer values the transposes have to move."""
        _, change = next(iter(region.values()))
        assert isinstance(change, Reordering)
        order, back = change.order, inverse(change.order)
        gain = 0
        for x, shape in dict.fromkeys(pair for view, _ in region.values() for pair in self.computed_tensors(view)):
            producer = self.graph.producer(x)
            if x.shape != shape:
                gain -= _values_moved(shape, order)
            elif producer in region:
                # A transpose that reads `x` merges with the one that would restore its order.
                for reader in self.graph.readers(x):
                    if reader.op == "TRANSPOSE" and not reader.is_frozen:
                        later = transpose_order(reader)
                        gain += _values_moved(shape, later) - _values_moved(change.shape(shape), permuted(back, later))
                if self.is_needed_unchanged(x, region, "TRANSPOSE"):
                    gain -= _values_moved(change.shape(shape), back)
            elif producer and producer.op == "TRANSPOSE":
                # The transpose that writes `x` merges with the one that would change its order.
                earlier, earlier_shape = transpose_order(producer), producer.input().shape
                if not self.is_needed_unchanged(x, region, None):
                    gain += _values_moved(earlier_shape, earlier)
                gain -= _values_moved(earlier_shape, permuted(earlier, order))
            else:
                gain -= _values_moved(shape, order)
        return gain


def transpose_order(transpose: WorkingNode) -> Permutation:
    x = transpose.input()
    order = tuple(axis + x.rank if axis < 0 else axis for axis in constant_numbers(transpose.input(1)))
    require(sorted(order) == list(range(x.rank)) and permuted(x.shape, order) == transpose.output.shape, WRONG_SHAPES)
    return order


def _values_moved(shape: Shape, order: Permutation) -> int:
    return math.prod(shape) * passes(shape, order)
