"""What is to be done to each node of a graph, in terms that do not depend on the quantizer library."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from litepick.variants.quantize.scheme import Weights

# The index of a node's subgraph, and then the node's own. It names the same node in every copy of a graph.
Place = tuple[int, int]

# Two of the library's algorithms, as recipes spell them.
MIN_MAX = "min_max_uniform_quantize"
OCTAV = "OCTAV"


class RecipeOptions(NamedTuple):
    """The `algorithm_key` and the `op_config` of a rule in a recipe."""

    algorithm: str
    op_config: Mapping[str, Any]


class Treatment(NamedTuple):
    """How one node is quantized."""

    weights: Weights
    activation_bits: int | None  # None for activations that stay float between nodes
    recipe: RecipeOptions | None = None

    @property
    def algorithm(self) -> str:
        if self.recipe:
            return self.recipe.algorithm
        # int4 has only 15 levels, so clipping the largest weights, as OCTAV does, costs less than coarser steps.
        return MIN_MAX if self.weights.bits == 8 else OCTAV


Treatments = Mapping[Place, Treatment]


@dataclass(frozen=True)
class Plan:
    treatments: Treatments
    # For each lookup that reads another node's integer weights as its table, the place of that other node.
    tied_lookups: Mapping[Place, Place] = field(default_factory=dict)
    # The nodes that would be quantized, if their weights could then still be stored once.
    left_in_float: frozenset[Place] = frozenset()
