"""Defines what an op's translation is given: an `Op`, and then a `Value` per input, or None for an absent input."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from litepick.tflite.graph import Graph, Node, Subgraph
from litepick.variants.coreml.translate.values import Value

# Returns a `Value`, or a list of them. The caller applies the fused activation and casts to the output's type.
Translation = Callable[..., Any]


@dataclass(frozen=True)
class Op:
    node: Node
    subgraph: Subgraph
    graph: Graph
    call: Callable[[int, Sequence[Value]], list[Value]]  # translates another subgraph, by its index

    def __getitem__(self, option: str) -> Any:
        return self.node.options[option]
