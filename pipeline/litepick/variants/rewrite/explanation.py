"""Says why the nodes that a delegate still refuses were not cured."""

from typing import NamedTuple

from litepick.backends.rules import Rules
from litepick.tflite.graph import Graph
from litepick.tflite.releases import Release
from litepick.variants.rewrite.editing import Editor
from litepick.variants.rewrite.estimates import CoverageEstimator
from litepick.variants.rewrite.loading import load
from litepick.variants.rewrite.model import can_be_rewritten
from litepick.variants.rewrite.rules import registry

_NOT_KEPT = "it matches, but was not kept, usually because it gains too little or costs the CPU or another delegate"
_REFERS_TO_INNER_NODES = "the file's metadata or signatures refer to inner nodes or tensors, so none may change"


class UncuredNode(NamedTuple):
    node: int  # its index in the first subgraph
    op: str
    layer: str
    refusal: str  # why the delegate does not take it
    rules: dict[str, str]  # why each rule for its op did not cure it, by the rule's name; empty if there is no rule


def uncured_nodes(graph: Graph, rules: Rules, runtime: Release) -> list[UncuredNode]:
    """Tries each cure on each node of the first subgraph that the delegate refuses. `graph` has been rewritten."""
    subgraph, delegate = graph.subgraph(), CoverageEstimator(rules)
    working, is_rewritable = load(subgraph), can_be_rewritten(graph)
    editor = Editor(working, [delegate], runtime)
    refusals = rules.refusals(subgraph)
    uncured = []
    for index in sorted(delegate.refused(subgraph)):
        node = working.nodes[index]
        reasons = {
            rule.__name__: (editor.why_not_cured(node, rule) or _NOT_KEPT) if is_rewritable else _REFERS_TO_INNER_NODES
            for rule in registry.cures[node.op]
        }
        refusal = refusals[index].reason if index in refusals else "selected, but expected to fail"
        uncured.append(UncuredNode(index, node.op, subgraph.nodes[index].layer, refusal, reasons))
    return uncured
