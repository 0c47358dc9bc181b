"""What rewriting would mend, for `litepick inspect`. It writes no file, and needs numpy only to fold constants."""

from litepick.backends.predict import Prediction
from litepick.records.rewrite import Mending
from litepick.variants.rewrite.model import applied_rules, graph_with, rewrite_graph

# Rewriting takes a few milliseconds a node for each delegate, and `inspect` must answer at once.
MAX_NODES = 1000
_ANY_RUNTIME = (1000, 0)


def preview(prediction: Prediction) -> Mending | None:
    """None if the delegate would get no more than it does, or the graph has more than `MAX_NODES`."""
    graph, before = prediction.graph, prediction.coverage
    subgraphs = graph.reachable(prediction.subgraph)
    if not (before.left_on_cpu or before.expected_to_fail) or sum(len(one.counted) for one in subgraphs) > MAX_NODES:
        return None
    drafts = rewrite_graph(graph, subgraphs, [prediction.rules], _ANY_RUNTIME)
    if not drafts:
        return None
    after = Prediction(graph_with(graph, drafts), prediction.rules, prediction.signature).coverage
    if (after.share, after.compute_share, before.expected_to_fail) <= (
        before.share,
        before.compute_share,
        after.expected_to_fail,
    ):
        return None
    nodes, main = prediction.subgraph.nodes, drafts.get(prediction.subgraph.index)
    origins = [step.origin for step in main.order()] if main else range(len(nodes))
    # A reshape at the edge of the graph may be all that is left of a node.
    stay = {
        origins[left.node]
        for left in after.left_on_cpu
        if left.op != "RESHAPE" or nodes[origins[left.node]].op == left.op
    }
    return Mending(after, applied_rules(graph, drafts), frozenset(left.node for left in before.left_on_cpu) - stay)
