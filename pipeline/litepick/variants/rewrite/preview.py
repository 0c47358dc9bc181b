"""Tells `litepick inspect` what rewriting would mend. It writes no file, and needs NumPy only to fold constants."""

from litepick.backends.predict import Prediction
from litepick.records.coverage import Coverage
from litepick.records.rewrite import Mending
from litepick.variants.rewrite.merging import graph_for_prediction
from litepick.variants.rewrite.model import applied_rules, rewrite_subgraphs

# Rewriting takes a few milliseconds per node for each delegate, and `inspect` must answer at once.
MAX_NODES = 1000
_ANY_RUNTIME = (1000, 0)


def preview(prediction: Prediction) -> Mending | None:
    """Returns None if the delegate would gain nothing, or if the graph has more than `MAX_NODES` nodes."""
    graph, before = prediction.graph, prediction.coverage
    subgraphs = graph.reachable(prediction.subgraph)
    if not (before.left_on_cpu or before.expected_to_fail):
        return None
    if sum(len(subgraph.counted) for subgraph in subgraphs) > MAX_NODES:
        return None
    rewrites = rewrite_subgraphs(graph, subgraphs, [prediction.rules], _ANY_RUNTIME)
    if not rewrites:
        return None
    after = Prediction(graph_for_prediction(graph, rewrites), prediction.rules, prediction.signature).coverage
    if _sort_key(after) <= _sort_key(before):
        return None
    old_nodes, rewritten = prediction.subgraph.nodes, rewrites.get(prediction.subgraph.index)
    origins = [node.origin for node in rewritten.nodes] if rewritten else range(len(old_nodes))
    # A node counts as mended if all that it leaves on the CPU is a new reshape at the edge of the graph.
    still_on_cpu = {
        origins[left.node]
        for left in after.left_on_cpu
        if left.op != "RESHAPE" or old_nodes[origins[left.node]].op == "RESHAPE"
    }
    mended = frozenset(left.node for left in before.left_on_cpu) - still_on_cpu
    return Mending(after, applied_rules(graph, rewrites), mended)


def _sort_key(coverage: Coverage) -> tuple[float, float, bool]:
    return coverage.share, coverage.compute_share or 0, not coverage.expected_to_fail
