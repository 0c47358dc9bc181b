"""The Metal delegate's rules. It shares its checks with the GPU delegate, but iOS apps get an older release of them."""

from collections.abc import Iterator

from litepick.backends.checks import INT, OpTable, require
from litepick.backends.gpu.ops import OPS
from litepick.backends.gpu.rules import Gpu
from litepick.backends.rules import IOS_RUNTIME, Hazard
from litepick.tflite.graph import Node


def _broadcasts_at_most_one_input(node: Node) -> bool:
    first, second = node.input(0).shape, node.input(1).shape
    if len(first) != len(second):
        return True
    pairs = list(zip(first, second, strict=True))
    return all(a >= b for a, b in pairs) or all(a <= b for a, b in pairs)


# The release that iOS apps get has these checks, and the newer one that Android apps get does not.
_EXTRA_CHECKS = {
    "MUL": require(_broadcasts_at_most_one_input, "broadcasts both inputs", "Tile one input to the output's shape."),
    "GATHER": require(lambda node: node.input().dtype not in INT, "gathers int32 values", "Gather float values."),
}


class Metal(Gpu):
    title = "Metal"
    runtime = IOS_RUNTIME
    position = 50
    holds_one_subgraph = True  # all its kernels share one object in metal_delegate.mm

    def op_table(self) -> OpTable:
        return {**OPS, **{op: [*OPS[op], check] for op, check in _EXTRA_CHECKS.items()}}

    def opengl_hazards(self, nodes: list[Node]) -> Iterator[Hazard]:
        return iter(())


RULES = Metal
