"""What a delegate's `rules.py` must say. The defaults here are those that most delegates share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Set
from dataclasses import replace
from typing import ClassVar, NamedTuple

from litepick.backends import remedies
from litepick.backends.checks import OpTable, Refusal, first_refusal
from litepick.records.names import Options
from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.partition import partitions
from litepick.tflite.tensor import Tensor

ANDROID_RUNTIME = "LiteRT 1.4"
COMPILED_MODEL_RUNTIME = "LiteRT 2.3"
IOS_RUNTIME = "TensorFlowLiteSwift 2.17"


class Hazard(NamedTuple):
    """Trouble that comes after the delegate has selected its nodes."""

    text: str
    certain: bool = True  # False if it depends on the phone or on the runtime's version


class Rules(ABC):
    title: ClassVar[str]
    runtime: ClassVar[str]  # the version whose source these rules follow
    position: ClassVar[int]  # among the rows of a table
    upper_bound: ClassVar[bool] = False
    takes_dynamic_tensors: ClassVar[bool] = False
    op_remedies: ClassVar[dict[str, str]] = {}  # for ops that it lacks, where the general advice does not fit

    max_partitions = 0  # 0 for all
    min_nodes_per_partition = 1

    def __init__(self, options: Options, api_level: int) -> None:
        self.options = options
        self.api_level = api_level
        self.ops = self.op_table()

    @abstractmethod
    def op_table(self) -> OpTable: ...

    @property
    def describes(self) -> str:
        return self.runtime

    def number(self, option: str, default: int) -> int:
        value = self.options.get(option)
        return default if value is None else int(value)

    def refusal(self, node: Node, subgraph: Subgraph) -> Refusal | None:
        """Why the delegate does not support this node, if it does not."""
        if node.op in self.ops:
            return first_refusal(node, self.ops[node.op])
        remedy = self.op_remedies.get(node.op) or remedies.FOR_OP.get(node.op)
        if node.is_flex:
            return Refusal("Flex op", remedies.FLEX)
        if node.is_custom:
            return Refusal("custom op", remedy or remedies.CUSTOM)
        return Refusal("unsupported op", remedy)

    def refusals(self, subgraph: Subgraph, folded: Iterable[Node] = ()) -> dict[int, Refusal]:
        """By node index. `folded` nodes are imagined to have been turned into constants."""
        judged = ((node.index, self.refusal(node, subgraph)) for node in self.nodes_as_seen(subgraph, folded))
        return {index: refusal for index, refusal in judged if refusal}

    def nodes_as_seen(self, subgraph: Subgraph, folded: Iterable[Node] = ()) -> Iterator[Node]:
        """The delegate sets aside the nodes that unpack weights, and judges their readers on the weights."""
        weights = self.weights_as_seen(subgraph)
        weights |= {made: replace(made, data=memoryview(b"")) for node in folded for made in node.outputs if made}
        for node in subgraph.nodes:
            if node.output in weights:
                continue
            if weights.keys().isdisjoint(node.inputs):
                yield node
            else:
                yield replace(node, inputs=tuple(weights.get(tensor, tensor) for tensor in node.inputs))

    def weights_as_seen(self, subgraph: Subgraph) -> dict[Tensor, Tensor]:
        """The constant that the delegate reads in place of each unpacked tensor."""
        return half_weights(subgraph)

    def select(self, subgraph: Subgraph, refused: Set[int]) -> set[int]:
        """The nodes that it takes, once its partition rule has been applied."""
        everything = set(range(len(subgraph.nodes)))
        if not refused:
            return everything
        set_aside = {subgraph.producers[tensor].index for tensor in half_weights(subgraph)}
        found = self.candidate_partitions(subgraph, everything - refused - set_aside)
        largest = sorted(found, key=len, reverse=True)[: self.max_partitions or None]
        return {index for nodes in largest if len(nodes) >= self.min_nodes_per_partition for index in nodes}

    def candidate_partitions(self, subgraph: Subgraph, supported: Set[int]) -> list[list[int]]:
        return partitions(subgraph, supported)

    def why_dropped(self) -> str:
        """Why a supported node is left out."""
        if self.max_partitions == 1:
            return "supported, but outside the largest partition"
        limits = []
        if self.max_partitions:
            limits.append(f"outside the {self.max_partitions} largest partitions")
        if self.min_nodes_per_partition > 1:
            limits.append(f"in a partition of fewer than {self.min_nodes_per_partition} nodes")
        return f"supported, but {' or '.join(limits)}"

    def hazards(self, subgraph: Subgraph, taken: Set[int], refused: Set[int]) -> Iterator[Hazard]:
        return iter(())


def half_weights(subgraph: Subgraph) -> dict[Tensor, Tensor]:
    """The fp16 constant behind each float32 tensor that a DEQUANTIZE makes of one."""
    unpackers = (subgraph.nodes[index] for index in subgraph.unpacking if subgraph.nodes[index].output)
    return {node.output: node.input() for node in unpackers if node.op == "DEQUANTIZE" and node.input().is_constant}


def describe(node: Node) -> str:
    return f"node {node.index} ({node.op})"
