"""A subgraph that is being rewritten, and the small subgraphs that rules offer in place of its nodes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.tensor import Tensor


@dataclass(slots=True, eq=False)
class WorkingNode(Node):
    """A node with what the rewriter has to remember about it."""

    origin: int = 0  # the index of the file's node that it is, or that it helps to replace
    is_original: bool = False  # it comes from the file, and not from a rule
    why_frozen: str = ""  # if this is set, no rule may replace the node or match it as part of a pattern
    has_effects: bool = False  # it must stay even if nothing reads its results
    goes_first: bool = False
    is_cure: bool = False  # a rule gave it this form so that a delegate takes it
    cured_nodes: frozenset[int] = frozenset()  # the indices of the refused nodes that it replaces in the current trial

    @property
    def is_frozen(self) -> bool:
        return bool(self.why_frozen)

    @property
    def has_open_batch(self) -> bool:
        return self.output.shape_signature[:1] == (-1,)

    def copy(self) -> "WorkingNode":
        """The copy shares this node's tensors and options, and starts with no `cured_nodes`."""
        return working_node(
            self,
            origin=self.origin,
            is_original=self.is_original,
            why_frozen=self.why_frozen,
            has_effects=self.has_effects,
            goes_first=self.goes_first,
            is_cure=self.is_cure,
        )


def working_node(node: Node, **marks: Any) -> WorkingNode:
    # Every trial copies the whole graph, and `dataclasses.replace` takes several times as long as this.
    return WorkingNode(
        node.index,
        node.op,
        node.version,
        node.inputs,
        node.outputs,
        node.options,
        node.is_custom,
        custom_options=node.custom_options,
        intermediates=node.intermediates,
        stored=node.stored,
        **marks,
    )


class Application(NamedTuple):
    rule: str
    origin: int  # the `origin` of the node that the rule replaced


class WorkingGraph(Subgraph):
    """Copies of it share their tensors with each other and with the file's graph, so an edit never changes a tensor."""

    nodes: tuple[WorkingNode, ...]
    producers: dict[Tensor, WorkingNode]  # type: ignore[assignment]
    consumers: dict[Tensor, list[WorkingNode]]  # type: ignore[assignment]
    _members: dict[WorkingNode, None]  # type: ignore[assignment]

    def __init__(self, nodes: Iterable[WorkingNode], outputs: Sequence[Tensor]) -> None:
        super().__init__(0, "", (), nodes, (), outputs)
        self.applied: list[Application] = []
        self._output_set = set(outputs)

    def copy(self) -> "WorkingGraph":
        copied = WorkingGraph((node.copy() for node in self.nodes), self.outputs)
        copied.applied = list(self.applied)
        return copied

    @property
    def unordered_nodes(self) -> Collection[WorkingNode]:
        """The nodes in the order in which they were added. Unlike `nodes`, this neither sorts nor renumbers them."""
        return self._members.keys()

    def producer(self, tensor: Tensor, *ops: str) -> WorkingNode | None:
        """Returns the node that writes the tensor, unless it is frozen or `ops` are given and it is none of them."""
        node = self.producers.get(tensor)
        return None if node is None or node.why_frozen or (ops and node.op not in ops) else node

    def readers(self, tensor: Tensor) -> Collection[WorkingNode]:
        """Returns the nodes that read the tensor, each of them once."""
        return dict.fromkeys(self.consumers.get(tensor, ()))

    def is_output(self, tensor: Tensor) -> bool:
        return tensor in self._output_set

    def is_used(self, tensor: Tensor) -> bool:
        return bool(self.consumers.get(tensor)) or tensor in self._output_set

    def has_one_use(self, tensor: Tensor) -> bool:
        """Whether a node of this graph writes the tensor, exactly one reads it, and it is not an output."""
        readers = self.consumers.get(tensor)
        if not readers or tensor not in self.producers or tensor in self._output_set:
            return False
        return len(readers) == 1 or all(reader is readers[0] for reader in readers)

    def reads_no_other_node(self, node: WorkingNode) -> bool:
        return not any(tensor in self.producers for tensor in node.inputs)

    def drop_unused(self, candidates: Iterable[WorkingNode]) -> list[WorkingNode]:
        """Removes the candidates whose results are unused, and the nodes that fed only them. Returns all of these."""
        pending, dropped = list(candidates), []
        while pending:
            node = pending.pop()
            if node in self and not node.has_effects and not any(map(self.is_used, node.outputs)):
                dropped.append(node)
                self.remove(node)
                pending += self._feeders(node)
        return dropped

    def can_replace(self, node: WorkingNode, replacement: "Replacement") -> bool:
        """Whether the replacement leaves the graph's outputs valid.

        Each output of the graph must still be written by a node, and no two outputs may become one tensor.
        """
        results = [new for old, new in zip(node.outputs, replacement.outputs, strict=True) if self.is_output(old)]
        return len(set(results)) == len(results) and all(
            new in replacement.producers or (new in self.producers and not self.is_output(new)) for new in results
        )

    def replace(self, node: WorkingNode, replacement: "Replacement") -> list[WorkingNode]:
        """Returns the nodes that a rule may match as a result: the new ones, and their neighbours."""
        self.remove(node)
        feeders = self._feeders(node)
        added = list(replacement.unordered_nodes)
        for new_node in added:
            new_node.cured_nodes |= node.cured_nodes
            new_node.is_cure |= node.is_cure
            self.add(new_node)
        affected = list(added)
        # Where it can, a new node writes the old tensor, which keeps that tensor's name and its place in the file.
        kept: dict[Tensor, Tensor] = {}
        for old, new in zip(node.outputs, replacement.outputs, strict=True):
            affected += self.readers(old)
            if self.is_output(old) or (new in replacement.producers and new not in kept):
                self.substitute(new, old)
                kept[new] = old
            else:
                self.substitute(old, kept.get(new, new))
        # Some patterns match only a tensor with a single reader, which these may have just become.
        for removed in (node, *self.drop_unused(feeders + added)):
            affected += (self.consumers[tensor][0] for tensor in removed.inputs if self.has_one_use(tensor))
        return affected

    def nodes_removed_by(self, node: WorkingNode, replacement: "Replacement") -> list[WorkingNode]:
        """Returns the nodes that would be unused once `node` is replaced, followed by `node` itself."""
        removed = [node]
        for reader in removed:
            freed = (tensor for tensor in reader.inputs if self.has_one_use(tensor) and not replacement.is_used(tensor))
            feeders = dict.fromkeys(self.producers[tensor] for tensor in freed)
            removed += [feeder for feeder in feeders if len(feeder.outputs) == 1]
        return removed[::-1]

    def put_first(self, first: WorkingNode) -> None:
        self._begin_edit()
        for node in self.unordered_nodes:
            node.goes_first = node is first

    def _sort_key(self, node: WorkingNode) -> tuple[bool, int]:  # type: ignore[override]
        return not node.goes_first, node.origin

    def _feeders(self, node: WorkingNode) -> list[WorkingNode]:
        return [self.producers[tensor] for tensor in node.inputs if tensor in self.producers]


class Replacement(WorkingGraph):
    """The nodes that a rule offers in place of one node of `parent`. They may read any of the parent's tensors."""

    def __init__(self, parent: WorkingGraph) -> None:
        super().__init__((), ())
        self.parent = parent
        # Most rules fail before they add a node, so starting a replacement has to be cheap.
        self._members, self.producers, self.consumers = {}, {}, defaultdict(list)

    def producer(self, tensor: Tensor, *ops: str) -> WorkingNode | None:
        return super().producer(tensor, *ops) if tensor in self.producers else self.parent.producer(tensor, *ops)

    def set_outputs(self, outputs: Sequence[Tensor]) -> None:
        """Sets the graph's outputs, and drops the nodes that they do not need."""
        self.outputs, self._output_set = tuple(outputs), set(outputs)
        self.drop_unused(self.unordered_nodes)
