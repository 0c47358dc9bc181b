"""Works out which nodes the compiler took. The compiled file shows which are left, and the log says why."""

import re
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from litepick.records.coverage import Coverage
from litepick.tflite.graph import Graph, Node
from litepick.tflite.placement import coverage_of

DISPATCH_OP = "DISPATCH_OP"  # stands for one partition

_REFUSED = re.compile(r"LiteRT Op #(\d+) '[^'\n]*' \(code=\d+\) is not supported")
_VALIDATED = re.compile(r"QNN op validation failed: '[^'\n]*' \(type=(\w+)")


def compiled_coverage(plain: Graph, compiled: Graph, signature: str, log: str, compiler: str) -> Coverage:
    nodes, compiled_nodes = plain.subgraph(signature).nodes, compiled.subgraph(signature).nodes
    reasons = _reasons(log, nodes)
    # The compiler renumbers everything but keeps the tensors' names, so nodes are matched by their outputs. Among nodes
    # whose names repeat, those that the log refuses count as left on the CPU first.
    by_identity: dict[Hashable, list[int]] = defaultdict(list)
    for node in sorted(nodes, key=lambda node: node.index in reasons):
        by_identity[_identity(node)].append(node.index)
    left, added = set(), 0
    for node in (node for node in compiled_nodes if node.op != DISPATCH_OP):
        if matches := by_identity[_identity(node)]:
            left.add(matches.pop())
        else:
            added += 1
    partitions = sum(node.op == DISPATCH_OP for node in compiled_nodes)
    coverage = coverage_of(
        plain,
        signature,
        set(range(len(nodes))) - left,
        "proxy",
        partitions=partitions,
        reasons={node.index: reasons.get(node.index, "the compiler did not take it") for node in nodes},
    )
    return replace(coverage, delegated=max(coverage.delegated - added, 0), rules=compiler)


def _identity(node: Node) -> Hashable:
    return node.op, tuple((tensor.name, tensor.shape) for tensor in node.outputs)


def _reasons(log: str, nodes: tuple[Node, ...]) -> dict[int, str]:
    """Returns the reason for each refused node, by its index.

    If the maker's validator objected to a node, its message comes just before the plugin's.
    """
    reasons, start = {}, 0
    for refusal in _REFUSED.finditer(log):
        validated, start = _VALIDATED.search(log, start, refusal.start()), refusal.end()
        if (index := int(refusal[1])) < len(nodes):
            types = ", ".join(dict.fromkeys(tensor.dtype for tensor in nodes[index].inputs if tensor))
            reasons[index] = (
                f"this chip's {validated[1]} does not take it, with inputs of {types}"
                if validated
                else "the compiler cannot translate it"
            )
    return reasons
