"""Groups the refused nodes by cause, and ranks the causes by how much coverage fixing each would gain."""

from collections.abc import Set
from typing import NamedTuple

from litepick.backends import remedies
from litepick.backends.checks import Refusal
from litepick.backends.dynamic import shape_arithmetic
from litepick.backends.predict import DYNAMIC_OUTPUT_REASON, Prediction
from litepick.tflite.compute import work_per_node
from litepick.tflite.graph import Node, Subgraph

# Each estimate partitions the whole graph again, so this limit keeps the time linear in the graph's size.
MAX_ESTIMATES = 16

_DYNAMIC_OUTPUT = Refusal(DYNAMIC_OUTPUT_REASON, "Give its output a fixed size, or end the model before it.")
_OPEN_SHAPES = Refusal("a shape is worked out at run time", f"{remedies.FIX_SHAPES}. litepick's pipeline does so.")


class Shares(NamedTuple):
    """The shares of the nodes and of the compute that a delegate takes, each from 0 to 1."""

    nodes: float
    compute: float


class Fix(NamedTuple):
    """The nodes that are refused for one cause, with the coverage before and after that cause is fixed."""

    nodes: list[Node]
    reason: str
    remedy: str | None
    before: Shares
    after: Shares | None = None  # None for the smaller fixes beyond the first `MAX_ESTIMATES`
    with_earlier: Shares | None = None  # the coverage after this fix and all the fixes ranked above it

    @property
    def indices(self) -> set[int]:
        return {node.index for node in self.nodes}


def rank_fixes(prediction: Prediction) -> list[Fix]:
    """Returns the fixes with the largest gain first. The gain is the sum of the gains in nodes and in compute.

    Shapes that are unknown until run time cause refusals of many kinds, or block the delegate altogether. Their fix
    therefore comes first, and the figures for the other fixes assume that it has been made.
    """
    subgraph, estimator = prediction.subgraph, _ShareEstimator(prediction)
    refusals, dynamic = prediction.refusals[subgraph.index], prediction.dynamic[subgraph.index]
    folded = shape_arithmetic(subgraph)
    remaining = prediction.rules.refusals(subgraph, folded) if folded else refusals
    with_fixed_shapes = estimator.shares(remaining.keys())
    fixes = _ranked(_fix_per_cause(subgraph, remaining, with_fixed_shapes), remaining.keys(), estimator)
    if shape_related := (refusals.keys() - remaining.keys()) | {node.index for node in dynamic}:
        cause = _OPEN_SHAPES if folded else _DYNAMIC_OUTPUT
        current = Shares(prediction.coverage.share, prediction.coverage.compute_share or 0.0)
        nodes = [subgraph.nodes[index] for index in sorted(shape_related)]
        fixes.insert(0, Fix(nodes, cause.reason, cause.remedy, current, with_fixed_shapes, with_fixed_shapes))
    return fixes


def _fix_per_cause(subgraph: Subgraph, refusals: dict[int, Refusal], before: Shares) -> list[Fix]:
    groups: dict[tuple[str, Refusal], list[Node]] = {}
    for node in subgraph.counted:
        if refusal := refusals.get(node.index):
            groups.setdefault(("" if refusal.spans_ops else node.op, refusal), []).append(node)
    return [Fix(nodes, refusal.reason, refusal.remedy, before) for (_, refusal), nodes in groups.items()]


def _ranked(fixes: list[Fix], refused: Set[int], estimator: "_ShareEstimator") -> list[Fix]:
    fixes.sort(key=lambda fix: estimator.combined_share(fix.nodes), reverse=True)
    estimated = [fix._replace(after=estimator.shares(refused - fix.indices)) for fix in fixes[:MAX_ESTIMATES]]
    ranked: list[Fix] = []
    for fix in sorted(estimated, key=lambda fix: sum(fix.after or ()), reverse=True):
        refused = refused - fix.indices
        ranked.append(fix._replace(with_earlier=estimator.shares(refused) if ranked else fix.after))
    return ranked + fixes[MAX_ESTIMATES:]


class _ShareEstimator:
    def __init__(self, prediction: Prediction) -> None:
        self._rules = prediction.rules
        self._subgraph = subgraph = prediction.subgraph
        self._work = work_per_node(prediction.graph, subgraph)
        self._total_work = sum(self._work)
        # This is the CPU's work for each node that stays there. It is less than `_work` for a loop whose body is
        # delegated although the loop itself is not.
        inner = {**prediction.selected, subgraph.index: set()}
        self._cpu_work = work_per_node(prediction.graph, subgraph, without=inner)

    def combined_share(self, nodes: list[Node]) -> float:
        """Returns these nodes' share of the nodes plus their share of the work, as a quick guess at a fix's gain."""
        return len(nodes) / len(self._work) + sum(self._work[node.index] for node in nodes) / max(self._total_work, 1)

    def shares(self, refused: Set[int]) -> Shares:
        """Returns the coverage that the delegate would reach if it refused only these nodes."""
        taken = self._rules.select(self._subgraph, refused)
        left = [node.index for node in self._subgraph.counted if node.index not in taken]
        if not self._total_work:
            return Shares(1 - len(left) / max(len(self._subgraph.counted), 1), float(not left))
        compute = 1 - sum(self._cpu_work[index] for index in left) / self._total_work
        return Shares(1 - len(left) / len(self._subgraph.counted), compute)
