"""Decides from the graph what a variant's `auto` means, and which related files are worth building beside it."""

from dataclasses import dataclass
from typing import Self

from litepick.config.runtime_names import Version
from litepick.config.variant import VariantSettings
from litepick.tflite.compute import work_per_node
from litepick.tflite.graph import Graph, Subgraph

# The first TensorFlow Lite whose converter gave dense layers a scale per channel, and int4 weights in dynamic range.
NEWER_DENSE_KERNELS: Version = (2, 17)
CONVOLUTIONS = frozenset({"CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"})
_TABLE_AT = {"GATHER": 0, "EMBEDDING_LOOKUP": 1}

_NOTABLE_SHARE = 0.2
# With fewer weights, the scales take much of what int8 saves.
_WEIGHTS_WORTH_SCALES = 2**14
# A smaller model runs in a fraction of a millisecond, and no accelerator or finer mix would be felt.
_WORK_WORTH_EXTRAS = 10**7
_WEIGHTS_WORTH_INT4 = 10**6
_SHARE_WORTH_INT4 = 0.4  # of all weights, so that the file shrinks by a fifth


@dataclass(frozen=True)
class Makeup:
    """Where a float graph's compute and weights are."""

    work: int
    dense_share: float  # of the work
    convolution_share: float
    dense_weights: int
    weights: int

    @classmethod
    def of(cls, graph: Graph, main: Subgraph) -> Self:
        work = max(sum(work_per_node(graph, main)), 1)

        def share(ops: frozenset[str]) -> float:
            without = {each.index: {node.index for node in each.nodes if node.op in ops} for each in graph.subgraphs}
            return 1 - sum(work_per_node(graph, main, without)) / work

        nodes = [node for subgraph in graph.subgraphs for node in subgraph.nodes]
        dense = {node.input(1) for node in nodes if node.op == "FULLY_CONNECTED"}
        kernels = {node.input(1) for node in nodes if node.op in CONVOLUTIONS}
        tables = {node.input(_TABLE_AT[node.op]) for node in nodes if node.op in _TABLE_AT}
        sizes = (sum(tensor.size for tensor in tensors) for tensors in (dense, dense | kernels | tables))
        return cls(work, share(frozenset({"FULLY_CONNECTED"})), share(CONVOLUTIONS), *sizes)

    def dense_per_channel(self, settings: VariantSettings, runtime: Version) -> bool:
        """A CNN's head keeps one scale, which every delegate takes."""
        if settings.dense_scales != "auto":
            return settings.dense_scales == "per_channel"
        matters = self.dense_share >= _NOTABLE_SHARE and self.dense_weights >= _WEIGHTS_WORTH_SCALES
        return matters and runtime >= NEWER_DENSE_KERNELS and settings.precision != "int16"

    def extras(self, settings: VariantSettings, runtime: Version) -> dict[str, VariantSettings]:
        """By the suffix of their names. A variant that was tuned for one purpose gets none."""
        is_tuned = settings.search or settings.all_integer or settings.integer_io or settings.dynamic_dense
        if not settings.extras or settings.precision not in ("dynamic", "int8") or is_tuned or settings.dense_bits != 8:
            return {}
        changes: dict[str, dict[str, object]] = {}
        is_large = self.work >= _WORK_WORTH_EXTRAS
        if is_large and settings.dense_scales == "auto" and self.dense_per_channel(settings, runtime):
            changes["per_tensor"] = {"dense_scales": "per_tensor"}
        if (
            is_large
            and settings.precision == "int8"
            and min(self.dense_share, self.convolution_share) >= _NOTABLE_SHARE
        ):
            changes["dynamic_dense"] = {"dynamic_dense": True, "dense_scales": "auto"}
        is_heavy = self.dense_weights >= max(_WEIGHTS_WORTH_INT4, _SHARE_WORTH_INT4 * self.weights)
        if is_heavy and self.dense_share >= _NOTABLE_SHARE and settings.precision == "dynamic":
            changes |= {"int4": {"dense_bits": 4}} if runtime >= NEWER_DENSE_KERNELS else {}
        return {suffix: settings.model_copy(update=change) for suffix, change in changes.items()}
