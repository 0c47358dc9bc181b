"""What a delegate makes of a draft, by its own rules, and what the draft would cost the CPU."""

from collections.abc import Sequence
from typing import NamedTuple

from litepick.backends.rules import Rules
from litepick.tflite.compute import work
from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.partition import partitions
from litepick.tflite.tensor import Tensor
from litepick.variants.rewrite.draft import Draft, Step, as_subgraph

# Nanoseconds on one x86 core, fitted roughly. They only ever compare two forms of one graph.
_PER_NODE = 35
_PER_PRODUCT = 0.025
_PER_VALUE = {"TRANSPOSE": 0.4, "DEPTH_TO_SPACE": 0.2, "SPACE_TO_DEPTH": 0.2, "DEPTHWISE_CONV_2D": 0.07}
_PER_OTHER_VALUE = 0.2
_PER_COPY = 0.1
_PER_NODE_LEFT_OUT = 300
_SLOWDOWN_LEFT_OUT = 4
_MULTIPLYING = frozenset({"CONV_2D", "CONV_3D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"})


class Standing(NamedTuple):
    """Nodes are given by their index in the draft's order."""

    refused: set[int]
    taken: set[int]
    left: int
    left_work: int
    share: float
    compute_share: float
    partitions: int
    cautions: int  # ways in which it may fail on some phones

    @property
    def merit(self) -> float:
        """A partition costs a hand-over between processors, so it must bring a point of coverage."""
        return self.share + self.compute_share - 0.01 * self.partitions

    def has_lower_shares(self, other: "Standing") -> bool:
        return self.share < other.share or self.compute_share < other.compute_share - 1e-9

    def is_worse(self, other: "Standing") -> bool:
        """A share that falls only because there is less to delegate is no loss."""
        return self.has_lower_shares(other) and (self.left > other.left or self.left_work > other.left_work)


class Judge:
    """A `cautious` one also turns down what the delegate takes on some phones only."""

    def __init__(self, rules: Rules, *, cautious: bool = False) -> None:
        self.rules = rules
        self.cautious = cautious

    def refused(self, subgraph: Subgraph) -> set[int]:
        """Includes the nodes that it would select, and then fail to build."""
        refused = set(self.rules.refusals(subgraph))
        return refused | self._hazardous(subgraph, refused)

    def standing(self, subgraph: Subgraph, *, is_dynamic: bool) -> Standing:
        refused = set(self.rules.refusals(subgraph))
        taken = self.rules.select(subgraph, refused)
        hazards = list(self.rules.hazards(subgraph, taken, refused))
        if any(hazard.certain for hazard in hazards) or (is_dynamic and not self.rules.takes_dynamic_tensors):
            taken = set()
        works = {node.index: work(node) for node in subgraph.counted}
        left = [amount for index, amount in works.items() if index not in taken]
        return Standing(
            refused | self._hazardous(subgraph, refused),
            taken,
            len(left),
            sum(left),
            1 - len(left) / max(len(works), 1),
            1 - sum(left) / max(sum(works.values()), 1),
            len(partitions(subgraph, taken, reads_packed_weights=True)),
            len(hazards),
        )

    def declines(self, subgraph: Subgraph) -> bool:
        """It leaves one of these nodes to the CPU."""
        return any(subgraph.nodes[index].op != "RESHAPE" for index in self.rules.refusals(subgraph))

    def _hazardous(self, subgraph: Subgraph, refused: set[int]) -> set[int]:
        supported = [node for node in subgraph.counted if node.index not in refused]
        found = {node.index for node in supported if self.cautious and _has_a_batch(node, subgraph)}
        if self._has_hazard(subgraph, {node.index for node in supported}):
            for node in supported:
                unpackers = [subgraph.producers[x] for x in node.inputs if _is_unpacked(x, subgraph)]
                if self._has_hazard(as_subgraph([*unpackers, node]), {len(unpackers)}):
                    found.add(node.index)
        return found

    def _has_hazard(self, subgraph: Subgraph, taken: set[int]) -> bool:
        return any(hazard.certain or self.cautious for hazard in self.rules.hazards(subgraph, taken, set()))


class Sample:
    """A few nodes of a draft, to be judged by themselves."""

    def __init__(self, draft: Draft, steps: Sequence[Step]) -> None:
        feeders = (draft.producer(x, "DEQUANTIZE") for step in steps for x in step.inputs)
        unpackers = dict.fromkeys(one for one in feeders if one and one.input().is_constant)
        self._steps = [*unpackers, *(step for step in steps if step not in unpackers)]
        self._subgraph = as_subgraph(self._steps)

    def is_declined_by(self, judge: Judge) -> bool:
        return judge.declines(self._subgraph)

    def refused_by(self, judge: Judge) -> list[Step]:
        """Leaves reshapes out, as the next node's may cancel them."""
        refused = (self._steps[index] for index in sorted(judge.refused(self._subgraph)))
        return [step for step in refused if step.op != "RESHAPE"]


def cpu_time(subgraph: Subgraph, on_fast_path: set[int]) -> float:
    """An estimate for the CPU's delegate, which takes the nodes `on_fast_path`."""
    inside = {y for index in on_fast_path for y in subgraph.nodes[index].outputs}
    # It reshapes its own tensors in place, and must copy those that it is handed.
    handed = (node.input() for node in subgraph.nodes if node.op == "RESHAPE" and node.input() not in inside)
    copying = sum(x.size for x in handed) * _PER_COPY
    return copying + sum(_time(node, node.index in on_fast_path) for node in subgraph.counted)


def _time(node: Node, is_fast: bool) -> float:
    rate = _PER_PRODUCT if node.op in _MULTIPLYING else _PER_VALUE.get(node.op, _PER_OTHER_VALUE)
    # An op that splits pays for each piece.
    amount = work(node) * rate + _PER_NODE * max(len(node.outputs) - 1, 0)
    if node.op in _MULTIPLYING:
        amount += node.output.size * _PER_OTHER_VALUE
    return _PER_NODE + amount if is_fast else _PER_NODE_LEFT_OUT + amount * _SLOWDOWN_LEFT_OUT


def _is_unpacked(x: Tensor, subgraph: Subgraph) -> bool:
    producer = subgraph.producers.get(x)
    return producer is not None and producer.index in subgraph.unpacking


def _has_a_batch(node: Node, subgraph: Subgraph) -> bool:
    computed = (x for x in (*node.inputs, *node.outputs) if x and not x.is_constant and not _is_unpacked(x, subgraph))
    return any(x.shape[:1] != (1,) for x in computed)
