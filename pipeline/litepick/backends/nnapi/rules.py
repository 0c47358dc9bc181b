"""The NNAPI delegate's rules, which follow `Validate` and `DoPrepare` in delegates/nnapi/nnapi_delegate.cc.

Their prediction is an upper bound, because the delegate then asks the phone's driver about each node.
"""

from collections.abc import Iterator, Set

from litepick.backends.checks import OpTable, Refusal
from litepick.backends.nnapi import CPU_DRIVER, MIN_API_LEVEL, MIN_API_LEVEL_WITH_ACCELERATORS
from litepick.backends.nnapi.level import Level, needs_api_level
from litepick.backends.nnapi.ops import op_table
from litepick.backends.rules import ANDROID_RUNTIME, Hazard, Rules, describe, fp16_weights
from litepick.records.names import Options
from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.partition import partitions


class Nnapi(Rules):
    title = "NNAPI"
    runtime = ANDROID_RUNTIME
    position = 30
    upper_bound = True

    def __init__(self, options: Options, api_level: int) -> None:
        super().__init__(options, api_level)
        self.max_partitions = self.int_option("max_partitions", 3)

    @property
    def runtime_description(self) -> str:
        return f"{self.runtime}, API level {self.api_level}"

    def op_table(self) -> OpTable:
        # From API 29, an app's default options leave NNAPI's own CPU implementation out.
        targets_accelerators = (
            self.api_level >= MIN_API_LEVEL_WITH_ACCELERATORS and self.options.get("accelerator") != CPU_DRIVER
        )
        return op_table(Level(self.api_level, targets_accelerators))

    def refusal(self, node: Node, subgraph: Subgraph) -> Refusal | None:
        if self.api_level < MIN_API_LEVEL:
            return needs_api_level(MIN_API_LEVEL, "NNAPI")._replace(spans_ops=True)
        return super().refusal(node, subgraph)

    def candidate_partitions(self, subgraph: Subgraph, supported: Set[int]) -> list[list[int]]:
        # Unlike the other delegates, NNAPI makes all supported nodes read their fp16 weights directly before it drops
        # any partition.
        return partitions(subgraph, supported, reads_packed_weights=bool(fp16_weights(subgraph)))

    def hazards(self, subgraph: Subgraph, taken: Set[int], refused: Set[int]) -> Iterator[Hazard]:
        weights = fp16_weights(subgraph)
        dropped = (node for node in subgraph.counted if node.index not in taken and node.index not in refused)
        if node := next((node for node in dropped if not weights.keys().isdisjoint(node.inputs)), None):
            yield Hazard(
                f"the limit of {self.max_partitions} partitions sends {describe(node)} back to the CPU with fp16 "
                "weights, which its kernel refuses. Set max_partitions to 0, or use the fp32 variant"
            )
        if node := next((node for node in subgraph.nodes if node.op == "COS" and node.index in taken), None):
            yield Hazard(
                f"{describe(node)} crashes the delegate in TensorFlow Lite 2.14, though not in {self.runtime}",
                certain=False,
            )


RULES = Nnapi
