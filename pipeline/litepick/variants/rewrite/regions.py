"""Gives a whole stretch of ops other axes, where that leaves fewer reshapes or transposes around it.

One op at a time would not do: in a residual block no single move pays, while moving all of it removes both ends.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from litepick.tflite.tensor import Tensor
from litepick.variants.rewrite.axes import Form, form_of
from litepick.variants.rewrite.axis_changes import Change, Regrouping, Reordering, with_other_axes
from litepick.variants.rewrite.builder import Builder, same_type, stored_constant
from litepick.variants.rewrite.constants import numbers
from litepick.variants.rewrite.draft import MISMATCHES, Draft, NoMatch, Shape, Step, require
from litepick.variants.rewrite.permutations import RANK, Permutation, inverse, passes, permuted

Region = dict[Step, tuple[Form, Change]]
Replacements = dict[Step, Draft]

# A cap on how often one tensor is part of a search keeps the time linear in the graph's size.
_MAX_VISITS = 4


def paying_regions(
    draft: Draft, seeds: Iterable[Step], is_no_worse: Callable[[Step, Draft], bool]
) -> Iterator[tuple[str, Step, Replacements]]:
    """Each with its name and the node that it starts from. The caller edits `draft` between one and the next."""
    searches = {"RESHAPE": _Reshapes(draft), "TRANSPOSE": _Transposes(draft)}
    for seed in seeds:
        search = searches.get(seed.op)
        if search is None or seed.frozen or not same_type(seed.input(), seed.output):
            continue
        with suppress(*MISMATCHES):
            for tensor, wanted in search.starts(seed):
                if seed in draft.steps and (found := search.run(tensor, wanted, is_no_worse)):
                    yield search.name, seed, found
                    break


class _Search:
    name: str

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self._visits = Counter[Tensor]()
        self._tried = set[tuple[Tensor, tuple[int, ...]]]()

    def starts(self, seed: Step) -> list[tuple[Tensor, tuple[int, ...]]]:
        """The tensor on either side of `seed`, and the shape or the order of axes that would make it needless."""
        raise NotImplementedError

    def change(self, shape: Shape, wanted: tuple[int, ...]) -> Change:
        raise NotImplementedError

    def passed_on(self, x: Tensor, shape: Shape, change: Change) -> tuple[int, ...] | None:
        """What a changed node wants of its tensor `x`, which it sees in `shape`."""
        raise NotImplementedError

    def gain(self, region: Region) -> int:
        raise NotImplementedError

    def run(self, start: Tensor, wanted: tuple[int, ...], is_no_worse: Callable[[Step, Draft], bool]) -> Replacements:
        if (start, wanted) in self._tried:
            return {}
        excluded: set[Step] = set()
        for _ in range(2):
            region = self._spread(start, wanted, excluded)
            if not region or self.gain(region) <= 0:
                break
            found: Replacements = {}
            for step, (form, change) in region.items():
                with suppress(*MISMATCHES):
                    b = Builder(self.draft, step)
                    if is_no_worse(step, replacement := b.finish(with_other_axes(b, form, change))):
                        found[step] = replacement
            if len(found) == len(region):
                return found
            excluded |= region.keys() - found.keys()
        return {}

    def _spread(self, start: Tensor, wanted: tuple[int, ...], excluded: set[Step]) -> Region:
        region: Region = {}
        reached, queue = {start}, [(start, wanted)]
        for tensor, target in queue:
            self._visits[tensor] += not excluded
            if self._visits[tensor] > _MAX_VISITS:
                continue
            self._tried.add((tensor, target))
            for step in (self.draft.producer(tensor), *self.draft.readers(tensor)):
                # With fewer axes again, a cured node would only be refused again.
                if step is None or step in region or step in excluded or (step.is_cure and len(target) < tensor.rank):
                    continue
                with suppress(*MISMATCHES):
                    form = form_of(step)
                    require(tensor in form.tensors)
                    change = self.change(form.shapes[form.tensors.index(tensor)], target)
                    change.actions(form.actions)
                    onward = [(x, self.passed_on(x, shape, change)) for x, shape in self.computed(form)]
                    region[step] = form, change
                    queue += [(x, further) for x, further in onward if further is not None and x not in reached]
                    reached.update(form.tensors)
        return region

    def computed(self, form: Form) -> list[tuple[Tensor, Shape]]:
        pairs = zip(form.tensors, form.shapes, strict=True)
        return [(x, shape) for x, shape in pairs if not stored_constant(self.draft, x)]

    def is_needed_as_it_is(self, x: Tensor, region: Region, mover: str) -> bool:
        readers = self.draft.readers(x)
        return self.draft.is_output(x) or any(one not in region and (one.op != mover or one.frozen) for one in readers)


class _Reshapes(_Search):
    name = "move_reshapes"

    def starts(self, seed: Step) -> list[tuple[Tensor, tuple[int, ...]]]:
        sides = ((seed.output, seed.input().shape), (seed.input(), seed.output.shape))
        # Delegates want at most four axes, and a batch of 1.
        return [(x, shape) for x, shape in sides if 0 < len(shape) <= RANK and (shape[0] == 1 or x.shape[:1] != (1,))]

    def change(self, shape: Shape, wanted: tuple[int, ...]) -> Change:
        return Regrouping.between(shape, wanted)

    def passed_on(self, x: Tensor, shape: Shape, change: Change) -> tuple[int, ...] | None:
        return None if (wanted := change.shape(shape)) == x.shape else wanted

    def gain(self, region: Region) -> int:
        """A tensor needs a reshape for each shape in which it is read, other than the one in which it is written."""
        read: dict[Tensor, set[Shape]] = {}
        written: dict[Tensor, Shape] = {}
        views: dict[Tensor, None] = {}
        for step, (form, change) in region.items():
            for x, shape in self.computed(form):
                views[x] = None
                if x in step.outputs:
                    written[x] = change.shape(shape)
                else:
                    read.setdefault(self._source(x), set()).add(change.shape(shape))
        views |= {one.output: None for x in views for one in self.draft.readers(x) if one.op == "RESHAPE"}
        for x in views:
            if self.is_needed_as_it_is(x, region, "RESHAPE"):
                read.setdefault(self._source(x), set()).add(x.shape)
        before = sum(self._source(x) is not x for x in views)
        return before - sum(len(shapes - {written.get(x) or self._best(x, shapes)}) for x, shapes in read.items())

    def _source(self, x: Tensor) -> Tensor:
        reshape = self.draft.producer(x, "RESHAPE")
        return reshape.input() if reshape else x

    def _best(self, x: Tensor, wanted: set[Shape]) -> Shape:
        """An op that drops axes can keep them at no cost."""
        if x.shape not in wanted and (step := self.draft.producer(x)):
            with suppress(*MISMATCHES):
                return form_of(step).shapes[-1]
        return x.shape


class _Transposes(_Search):
    name = "move_transposes"

    def starts(self, seed: Step) -> list[tuple[Tensor, tuple[int, ...]]]:
        order = order_of(seed)
        return [(seed.output, inverse(order)), (seed.input(), order)]

    def change(self, shape: Shape, wanted: tuple[int, ...]) -> Change:
        return Reordering(wanted)

    def passed_on(self, x: Tensor, shape: Shape, change: Change) -> tuple[int, ...] | None:
        return change.order if x.shape == shape and isinstance(change, Reordering) else None

    def gain(self, region: Region) -> int:
        """In values moved."""
        change = next(iter(region.values()))[1]
        assert isinstance(change, Reordering)
        order, back = change.order, inverse(change.order)
        gain = 0
        for x, shape in dict.fromkeys(pair for form, _ in region.values() for pair in self.computed(form)):
            producer = self.draft.producer(x)
            if x.shape != shape:
                gain -= _moved(shape, order)
            elif producer in region:
                for reader in self.draft.readers(x):
                    if reader.op == "TRANSPOSE" and not reader.frozen:
                        then = order_of(reader)
                        gain += _moved(shape, then) - _moved(change.shape(shape), permuted(back, then))
                gain -= self.is_needed_as_it_is(x, region, "TRANSPOSE") * _moved(change.shape(shape), back)
            elif producer and producer.op == "TRANSPOSE":
                first, earlier = order_of(producer), producer.input().shape
                gain += (not self.is_needed_as_it_is(x, region, "")) * _moved(earlier, first)
                gain -= _moved(earlier, permuted(first, order))
            else:
                gain -= _moved(shape, order)
        return gain


def order_of(transpose: Step) -> Permutation:
    x = transpose.input()
    order = tuple(axis + x.rank if axis < 0 else axis for axis in numbers(transpose.input(1)))
    if sorted(order) != list(range(x.rank)) or permuted(x.shape, order) != transpose.output.shape:
        raise NoMatch
    return order


def _moved(shape: Shape, order: Permutation) -> int:
    return math.prod(shape) * passes(shape, order)
