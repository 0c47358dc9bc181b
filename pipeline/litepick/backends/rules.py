"""The base class for a delegate's coverage rules. Its defaults are the behavior that most delegates share."""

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
    """A failure or wrong result that can occur after the delegate has selected its nodes."""

    text: str
    certain: bool = True  # False if it depends on the phone or on the runtime's version
    only_when_run: bool = False  # it gives wrong answers, which do no harm in a subgraph that the delegate never runs


class Rules(ABC):
    title: ClassVar[str]
    runtime: ClassVar[str]  # the version whose source these rules follow
    position: ClassVar[int]  # tables list the delegates in increasing order of this number
    upper_bound: ClassVar[bool] = False  # True if a real device may take fewer nodes than predicted
    takes_dynamic_tensors: ClassVar[bool] = False
    holds_one_subgraph: ClassVar[bool] = False  # True if each subgraph that it takes overwrites the one before
    op_remedies: ClassVar[dict[str, str]] = {}  # advice for unsupported ops, which replaces `remedies.FOR_OP`

    max_partitions = 0  # 0 means that there is no limit
    min_nodes_per_partition = 1

    def __init__(self, options: Options, api_level: int) -> None:
        self.options = options
        self.api_level = api_level
        self.ops = self.op_table()

    @abstractmethod
    def op_table(self) -> OpTable: ...

    @property
    def runtime_description(self) -> str:
        return self.runtime

    def int_option(self, option: str, default: int) -> int:
        value = self.options.get(option)
        return default if value is None else int(value)

    def refusal(self, node: Node, subgraph: Subgraph) -> Refusal | None:
        """Returns the reason why the delegate does not support this node, or None if it does."""
        if node.op in self.ops:
            return first_refusal(node, self.ops[node.op])
        remedy = self.op_remedies.get(node.op) or remedies.FOR_OP.get(node.op)
        if node.is_flex:
            return Refusal("Flex op", remedies.FLEX)
        if node.is_custom:
            return Refusal("custom op", remedy or remedies.CUSTOM)
        return Refusal("unsupported op", remedy)

    def refusals(self, subgraph: Subgraph, folded: Iterable[Node] = ()) -> dict[int, Refusal]:
        """Returns the refusal of each unsupported node, by node index.

        The `folded` nodes are treated as if a converter had replaced them with constants.
        """
        judged = ((node.index, self.refusal(node, subgraph)) for node in self.nodes_as_seen(subgraph, folded))
        return {index: refusal for index, refusal in judged if refusal}

    def nodes_as_seen(self, subgraph: Subgraph, folded: Iterable[Node] = ()) -> Iterator[Node]:
        """Yields the nodes as the delegate sees them.

        The delegate skips the nodes that unpack weights, and treats the nodes that read their results as if they read
        the constant weights directly.
        """
        constants = self.weights_as_seen(subgraph)
        constants |= {
            tensor: replace(tensor, data=memoryview(b"")) for node in folded for tensor in node.outputs if tensor
        }
        for node in subgraph.nodes:
            if node.output in constants:
                continue
            if constants.keys().isdisjoint(node.inputs):
                yield node
            else:
                yield replace(node, inputs=tuple(constants.get(tensor, tensor) for tensor in node.inputs))

    def weights_as_seen(self, subgraph: Subgraph) -> dict[Tensor, Tensor]:
        """Maps each tensor of unpacked weights to the constant that the delegate reads in its place."""
        return fp16_weights(subgraph)

    def select(self, subgraph: Subgraph, refused: Set[int]) -> set[int]:
        """Returns the indices of the nodes that the delegate takes, after its limits on partitions are applied."""
        all_nodes = set(range(len(subgraph.nodes)))
        if not refused:
            return all_nodes
        unpacking = {subgraph.producers[tensor].index for tensor in fp16_weights(subgraph)}
        candidates = self.candidate_partitions(subgraph, all_nodes - refused - unpacking)
        largest = sorted(candidates, key=len, reverse=True)[: self.max_partitions or None]
        return {index for nodes in largest if len(nodes) >= self.min_nodes_per_partition for index in nodes}

    def candidate_partitions(self, subgraph: Subgraph, supported: Set[int]) -> list[list[int]]:
        return partitions(subgraph, supported)

    def drop_reason(self) -> str:
        """Returns the reason why `select` may leave out a supported node."""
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


def fp16_weights(subgraph: Subgraph) -> dict[Tensor, Tensor]:
    """Maps the float32 output of each DEQUANTIZE that unpacks fp16 weights to the fp16 constant that it reads."""
    unpackers = (subgraph.nodes[index] for index in subgraph.unpacking if subgraph.nodes[index].output)
    return {node.output: node.input() for node in unpackers if node.op == "DEQUANTIZE" and node.input().is_constant}


def describe(node: Node) -> str:
    return f"node {node.index} ({node.op})"
