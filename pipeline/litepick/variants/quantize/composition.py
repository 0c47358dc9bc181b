"""Measures which kinds of layer hold a float graph's compute and weights."""

from dataclasses import dataclass
from typing import Self

from litepick.config.runtime_names import Version
from litepick.tflite.compute import work_per_node
from litepick.tflite.graph import Graph, Node, Subgraph
from litepick.tflite.tensor import Tensor
from litepick.variants.quantize.scheme import NEWER_DENSE_KERNELS, Int16, IntegerScheme

CONVOLUTIONS = frozenset({"CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"})
LOOKUPS = frozenset({"GATHER", "EMBEDDING_LOOKUP"})

NOTABLE_WORK_SHARE = 0.2
# With fewer weights, a scale per channel takes up much of what int8 saves.
_MIN_WEIGHTS_FOR_CHANNEL_SCALES = 2**14


def weights_of(node: Node) -> Tensor:
    """Returns the weights of a layer, or the table of a lookup."""
    return node.input(0 if node.op == "GATHER" else 1)


def ids_of(lookup: Node) -> Tensor:
    return lookup.input(1 if lookup.op == "GATHER" else 0)


@dataclass(frozen=True)
class Composition:
    work: int
    dense_work_share: float
    convolution_work_share: float
    dense_weight_count: int
    weight_count: int  # in dense layers, convolutions and tables

    @classmethod
    def of(cls, graph: Graph, main: Subgraph) -> Self:
        work = max(sum(work_per_node(graph, main)), 1)

        def work_share(ops: frozenset[str]) -> float:
            left_out = {
                subgraph.index: {node.index for node in subgraph.nodes if node.op in ops}
                for subgraph in graph.subgraphs
            }
            return 1 - sum(work_per_node(graph, main, left_out)) / work

        def weight_count(ops: frozenset[str]) -> int:
            return sum(tensor.size for tensor in {weights_of(node) for node in graph.all_nodes() if node.op in ops})

        dense = frozenset({"FULLY_CONNECTED"})
        all_weights = weight_count(dense | CONVOLUTIONS | LOOKUPS)
        return cls(work, work_share(dense), work_share(CONVOLUTIONS), weight_count(dense), all_weights)

    def dense_per_channel(self, scheme: IntegerScheme, runtime: Version) -> bool:
        """Decides whether dense layers get a scale per channel, unless the scheme already says so.

        Minor dense layers, such as the head of a CNN, keep one scale, since every delegate runs that form.
        """
        if scheme.dense_per_channel is not None:
            return scheme.dense_per_channel
        if runtime < NEWER_DENSE_KERNELS or isinstance(scheme, Int16):
            return False
        has_many_weights = self.dense_weight_count >= _MIN_WEIGHTS_FOR_CHANNEL_SCALES
        return has_many_weights and self.dense_work_share >= NOTABLE_WORK_SHARE
