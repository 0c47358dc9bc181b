"""Estimates, from a delegate's rules, what it would take of a graph that is being rewritten or of a few nodes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from litepick.backends.rules import Rules
from litepick.tflite.compute import work
from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.partition import partitions
from litepick.tflite.tensor import Tensor
from litepick.variants.rewrite.working_graph import WorkingGraph, WorkingNode

# Each partition costs a hand-over between processors, so it must bring this much coverage to be worth having.
_SCORE_PER_PARTITION = 0.01
_ROUNDING_ERROR = 1e-9


class CoverageEstimate(NamedTuple):
    refused: set[int]  # node indices, as from `CoverageEstimator.refused`
    taken: set[int]
    nodes_left: int  # how many nodes stay on the CPU
    work_left: int
    share: float
    compute_share: float
    partitions: int
    hazards: int  # the number of ways in which the delegate may fail after it has selected its nodes

    @property
    def score(self) -> float:
        return self.share + self.compute_share - _SCORE_PER_PARTITION * self.partitions

    def has_lower_shares(self, other: "CoverageEstimate") -> bool:
        return self.share < other.share or self.compute_share < other.compute_share - _ROUNDING_ERROR

    def is_worse(self, other: "CoverageEstimate") -> bool:
        """Whether the delegate has a lower share than in `other`, and also leaves more on the CPU.

        A share that falls only because the graph got smaller does not count.
        """
        leaves_more = self.nodes_left > other.nodes_left or self.work_left > other.work_left
        return self.has_lower_shares(other) and leaves_more


class CoverageEstimator:
    """Stands for one delegate. A `cautious` one also counts as refused the nodes that fail on only some phones."""

    def __init__(self, rules: Rules, *, cautious: bool = False) -> None:
        self.rules = rules
        self.cautious = cautious

    def refused(self, subgraph: Subgraph) -> set[int]:
        """Returns the indices of the nodes that the delegate does not support, or would select and then fail on."""
        unsupported = set(self.rules.refusals(subgraph))
        return unsupported | self._hazardous(subgraph, unsupported)

    def estimate(self, subgraph: Subgraph, *, has_dynamic_tensors: bool) -> CoverageEstimate:
        unsupported = set(self.rules.refusals(subgraph))
        taken = self.rules.select(subgraph, unsupported)
        hazards = list(self.rules.hazards(subgraph, taken, unsupported))
        if any(hazard.certain for hazard in hazards) or (has_dynamic_tensors and not self.rules.takes_dynamic_tensors):
            taken = set()
        works = {node.index: work(node) for node in subgraph.counted}
        left = [amount for index, amount in works.items() if index not in taken]
        return CoverageEstimate(
            refused=unsupported | self._hazardous(subgraph, unsupported),
            taken=taken,
            nodes_left=len(left),
            work_left=sum(left),
            share=1 - len(left) / max(len(works), 1),
            compute_share=1 - sum(left) / max(sum(works.values()), 1),
            partitions=len(partitions(subgraph, taken, reads_packed_weights=True)),
            hazards=len(hazards),
        )

    def _hazardous(self, subgraph: Subgraph, unsupported: set[int]) -> set[int]:
        supported = [node for node in subgraph.counted if node.index not in unsupported]
        hazardous = {node.index for node in supported if self.cautious and _has_batch_above_1(node, subgraph)}
        # A hazard does not say which node causes it, so each node is then tried alone.
        if self._has_hazard(subgraph, {node.index for node in supported}):
            for node in supported:
                unpackers = [subgraph.producers[x] for x in node.inputs if _is_unpacked_weights(x, subgraph)]
                if self._has_hazard(_subgraph_of_copies([*unpackers, node]), {len(unpackers)}):
                    hazardous.add(node.index)
        return hazardous

    def _has_hazard(self, subgraph: Subgraph, taken: set[int]) -> bool:
        return any(hazard.certain or self.cautious for hazard in self.rules.hazards(subgraph, taken, set()))


class Fragment:
    """A few nodes of a graph, with the nodes that unpack their weights, to be shown to a delegate by themselves."""

    def __init__(self, graph: WorkingGraph, nodes: Sequence[WorkingNode]) -> None:
        feeders = (graph.producer(x, "DEQUANTIZE") for node in nodes for x in node.inputs)
        unpackers = dict.fromkeys(feeder for feeder in feeders if feeder and feeder.input().is_constant)
        self._nodes = [*unpackers, *(node for node in nodes if node not in unpackers)]
        self._subgraph = _subgraph_of_copies(self._nodes)

    # Both methods ignore reshapes, which may still cancel against those of a neighbouring node.

    def refused_by(self, delegate: CoverageEstimator) -> list[WorkingNode]:
        refused = (self._nodes[index] for index in sorted(delegate.refused(self._subgraph)))
        return [node for node in refused if node.op != "RESHAPE"]

    def has_unsupported_node(self, delegate: CoverageEstimator) -> bool:
        """Whether the delegate leaves a node to the CPU. A node that it would select and fail on does not count."""
        return any(self._nodes[index].op != "RESHAPE" for index in delegate.rules.refusals(self._subgraph))


def _subgraph_of_copies(nodes: Iterable[Node]) -> Subgraph:
    """Returns a subgraph of copies of the nodes.

    A subgraph numbers its nodes from 0, and the originals must keep the indices that they have in their own graph.
    """
    copies = (
        Node(index, node.op, node.version, node.inputs, node.outputs, node.options, node.is_custom)
        for index, node in enumerate(nodes)
    )
    return Subgraph(0, "", (), copies, (), ())


def _is_unpacked_weights(x: Tensor, subgraph: Subgraph) -> bool:
    producer = subgraph.producers.get(x)
    return producer is not None and producer.index in subgraph.unpacking


def _has_batch_above_1(node: Node, subgraph: Subgraph) -> bool:
    computed = (x for x in (*node.inputs, *node.outputs) if x and not x.is_constant)
    return any(x.shape[:1] != (1,) and not _is_unpacked_weights(x, subgraph) for x in computed)
