"""A subgraph that can be edited, at a cost that depends on the edit and not on the graph."""

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.tensor import Tensor

Shape = tuple[int, ...]


class NoMatch(Exception):
    """The rule does not hold for this node."""


# A node whose operands do not fit its op matches no rule. It is the runtime's part to say what is wrong with it.
MISMATCHES = (NoMatch, IndexError, TypeError, ValueError, ArithmeticError, struct.error)


def require(condition: Any) -> None:
    if not condition:
        raise NoMatch


@dataclass(slots=True, eq=False)
class Step(Node):
    """A node of a draft. Its `index` holds only right after `Draft.order`."""

    origin: int = 0  # the file's node that it stands for, which gives it its layer's name
    is_original: bool = False
    frozen: bool = False  # no rule may replace it or look through it
    has_effects: bool = False  # it stays even if nothing reads its results
    goes_first: bool = False
    is_cure: bool = False  # it has the form that it has so that a delegate takes it
    cures: frozenset[int] = frozenset()  # the refused nodes that it helps to replace, during one trial

    @property
    def has_open_batch(self) -> bool:
        return self.output.shape_signature[:1] == (-1,)

    def copy(self) -> "Step":
        own = (self.origin, self.is_original, self.frozen, self.has_effects, self.goes_first, self.is_cure)
        return Step(self.index, self.op, self.version, self.inputs, self.outputs, self.options, self.is_custom, *own)


class Draft:
    """A whole subgraph or, with a `parent`, the nodes that may replace one of the parent's."""

    def __init__(self, steps: Iterable[Step], outputs: Sequence[Tensor], parent: "Draft | None" = None) -> None:
        self.outputs = tuple(outputs)
        self.parent = parent
        self.steps: dict[Step, None] = {}  # an ordered set
        self.applied: list[tuple[str, int]] = []  # each rule, and the origin of the node that it replaced
        self._exported = set(outputs)
        self._producers: dict[Tensor, Step] = {}
        self._readers: dict[Tensor, dict[Step, None]] = {}
        self._order: list[Step] | None = None
        for step in steps:
            self.add(step)

    def copy(self) -> "Draft":
        twin = Draft((step.copy() for step in self.order()), self.outputs)
        twin.applied = list(self.applied)
        return twin

    def producer(self, tensor: Tensor, *ops: str) -> Step | None:
        """If it is one of `ops`, or of any kind if none is given, and rules may look into it."""
        step = self._producers.get(tensor)
        if step is None:
            return self.parent.producer(tensor, *ops) if self.parent else None
        return None if step.frozen or (ops and step.op not in ops) else step

    def readers(self, tensor: Tensor) -> dict[Step, None]:
        return self._readers.get(tensor, {})

    def is_output(self, tensor: Tensor) -> bool:
        return tensor in self._exported

    def has_one_use(self, tensor: Tensor) -> bool:
        return tensor in self._producers and len(self.readers(tensor)) == 1 and tensor not in self._exported

    def is_source(self, step: Step) -> bool:
        """It reads only inputs and constants."""
        return not any(tensor in self._producers for tensor in step.inputs)

    def add(self, step: Step) -> None:
        self._order = None
        self.steps[step] = None
        for tensor in step.outputs:
            self._producers[tensor] = step
        for tensor in step.inputs:
            self._readers.setdefault(tensor, {})[step] = None

    def export(self, outputs: Sequence[Tensor]) -> None:
        self.outputs, self._exported = tuple(outputs), set(outputs)
        self.drop_unused(list(self.steps))

    def drop_unused(self, steps: Iterable[Step]) -> list[Step]:
        """Those of `steps` whose results nothing reads, and whatever only fed them."""
        pending, dropped = list(steps), []
        while pending:
            step = pending.pop()
            if step not in self.steps or step.has_effects:
                continue
            if not any(map(self.uses, step.outputs)):
                dropped.append(step)
                pending += self._remove(step)
        return dropped

    def can_replace(self, step: Step, by: "Draft") -> bool:
        """An output of the graph must go on being written by a node of its own."""
        results = [new for old, new in zip(step.outputs, by.outputs, strict=True) if old in self._exported]
        return len(set(results)) == len(results) and all(
            new in by._producers or (new in self._producers and new not in self._exported) for new in results
        )

    def replace(self, step: Step, by: "Draft") -> list[Step]:
        """Returns the new nodes, and the old ones next to them."""
        feeders = self._remove(step)
        added = list(by.steps)
        for new_step in added:
            new_step.cures |= step.cures
            new_step.is_cure |= step.is_cure
            self.add(new_step)
        affected = list(added)
        renamed: dict[Tensor, Tensor] = {}
        for old, new in zip(step.outputs, by.outputs, strict=True):
            affected += self.readers(old)
            if old in self._exported or (new in by._producers and new not in renamed):
                self._substitute(new, old)
                renamed[new] = old
            else:
                self._substitute(old, renamed.get(new, new))
        # A pattern may match now that a tensor has one reader left.
        freed = (x for dropped in (step, *self.drop_unused(feeders + added)) for x in dropped.inputs)
        return affected + [reader for x in freed if self.has_one_use(x) for reader in self.readers(x)]

    def replaced_along_with(self, step: Step, by: "Draft") -> list[Step]:
        """`step`, after the nodes that only it needs."""
        found = [step]
        for one in found:
            feeders = (self._producers[x] for x in one.inputs if self.has_one_use(x) and not by.uses(x))
            found += [feeder for feeder in dict.fromkeys(feeders) if len(feeder.outputs) == 1]
        return found[::-1]

    def uses(self, tensor: Tensor) -> bool:
        return bool(self.readers(tensor)) or tensor in self._exported

    def order(self) -> list[Step]:
        """That of the file, as far as the data allows."""
        if self._order is None:
            placed: dict[Step, None] = {}
            for start in sorted(self.steps, key=lambda step: (not step.goes_first, step.origin)):
                path = [(start, iter(start.inputs))]
                while path:
                    step, inputs = path[-1]
                    feeders = (self._producers.get(tensor) for tensor in inputs if not tensor.is_variable)
                    if waiting := next((one for one in feeders if one is not None and one not in placed), None):
                        path.append((waiting, iter(waiting.inputs)))
                    else:
                        placed[step] = None
                        path.pop()
            self._order = list(placed)
        for index, step in enumerate(self._order):
            step.index = index
        return self._order

    def put_first(self, first: Step) -> None:
        self._order = None
        for step in self.steps:
            step.goes_first = step is first

    def _remove(self, step: Step) -> list[Step]:
        """Returns the nodes that fed it."""
        self._order = None
        del self.steps[step]
        for tensor in step.outputs:
            self._producers.pop(tensor, None)
        for tensor in step.inputs:
            self._readers[tensor].pop(step, None)
        return [self._producers[tensor] for tensor in step.inputs if tensor in self._producers]

    def _substitute(self, old: Tensor, new: Tensor) -> None:
        if writer := self._producers.pop(old, None):
            writer.outputs = tuple(new if tensor is old else tensor for tensor in writer.outputs)
            self._producers[new] = writer
        for reader in self._readers.pop(old, {}):
            reader.inputs = tuple(new if tensor is old else tensor for tensor in reader.inputs)
            self._readers.setdefault(new, {})[reader] = None


def as_subgraph(steps: Sequence[Node]) -> Subgraph:
    """For a delegate's rules. The nodes are numbered anew, in the order given."""
    nodes = tuple(
        Node(index, step.op, step.version, step.inputs, step.outputs, step.options, step.is_custom)
        for index, step in enumerate(steps)
    )
    tensors = dict.fromkeys(tensor for step in steps for tensor in (*step.inputs, *step.outputs))
    return Subgraph(0, "", tuple(tensors), nodes, (), ())
