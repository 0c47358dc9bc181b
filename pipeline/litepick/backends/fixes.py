"""Ranks what fixing each cause of refusal would gain."""

from collections.abc import Set
from typing import NamedTuple

from litepick.backends import remedies
from litepick.backends.checks import Refusal
from litepick.backends.dynamic import shape_arithmetic
from litepick.backends.predict import DYNAMIC_OUTPUT, Prediction
from litepick.tflite.compute import work_per_node
from litepick.tflite.graph import Node, Subgraph

# Each estimate partitions the whole graph again, so a cap keeps the time linear in its size.
MAX_ESTIMATES = 16

_DYNAMIC = Refusal(DYNAMIC_OUTPUT, "Give its output a fixed size, or end the model before it.")
_OPEN_SHAPES = Refusal("a shape is worked out at run time", f"{remedies.FIX_SHAPES}. litepick's pipeline does so.")


class Shares(NamedTuple):
    nodes: float
    compute: float


class Fix(NamedTuple):
    """Nodes that are refused for one cause, and the coverage before and after they are made acceptable."""

    nodes: list[Node]
    reason: str
    remedy: str | None
    before: Shares
    after: Shares | None = None  # None past `MAX_ESTIMATES`
    with_earlier: Shares | None = None  # after this fix and all those ranked above it

    @property
    def indices(self) -> set[int]:
        return {node.index for node in self.nodes}


def rank_fixes(prediction: Prediction) -> list[Fix]:
    """The largest gain first, in nodes and compute together.

    Shapes that are unknown until run time cause refusals of many kinds, or block the delegate altogether.
    So their fix leads, and the others assume it.
    """
    subgraph, estimator = prediction.subgraph, _Estimator(prediction)
    refusals, dynamic = prediction.refusals[subgraph.index], prediction.dynamic[subgraph.index]
    folded = shape_arithmetic(subgraph)
    remaining = prediction.rules.refusals(subgraph, folded) if folded else refusals
    base = estimator.shares(remaining.keys())
    fixes = _ranked(_fix_per_cause(subgraph, remaining, base), remaining.keys(), estimator)
    if cured := (refusals.keys() - remaining.keys()) | {node.index for node in dynamic}:
        cause = _OPEN_SHAPES if folded else _DYNAMIC
        now = Shares(prediction.coverage.share, prediction.coverage.compute_share or 0.0)
        nodes = [subgraph.nodes[index] for index in sorted(cured)]
        fixes.insert(0, Fix(nodes, cause.reason, cause.remedy, now, base, base))
    return fixes


def _fix_per_cause(subgraph: Subgraph, refusals: dict[int, Refusal], before: Shares) -> list[Fix]:
    groups: dict[tuple[str, Refusal], list[Node]] = {}
    for node in subgraph.counted:
        if refusal := refusals.get(node.index):
            groups.setdefault(("" if refusal.spans_ops else node.op, refusal), []).append(node)
    return [Fix(nodes, refusal.reason, refusal.remedy, before) for (_, refusal), nodes in groups.items()]


def _ranked(fixes: list[Fix], refused: Set[int], estimator: "_Estimator") -> list[Fix]:
    fixes.sort(key=lambda fix: estimator.weight(fix.nodes), reverse=True)
    estimated = [fix._replace(after=estimator.shares(refused - fix.indices)) for fix in fixes[:MAX_ESTIMATES]]
    ranked: list[Fix] = []
    for fix in sorted(estimated, key=lambda fix: sum(fix.after or ()), reverse=True):
        refused = refused - fix.indices
        ranked.append(fix._replace(with_earlier=estimator.shares(refused) if ranked else fix.after))
    return ranked + fixes[MAX_ESTIMATES:]


class _Estimator:
    def __init__(self, prediction: Prediction) -> None:
        self._rules = prediction.rules
        self._subgraph = subgraph = prediction.subgraph
        self._work = work_per_node(prediction.graph, subgraph)
        self._whole = sum(self._work)
        # What each node costs the CPU if it stays there: a loop's body may be delegated though the loop is not.
        inner = {**prediction.selected, subgraph.index: set()}
        self._cpu_work = work_per_node(prediction.graph, subgraph, without=inner)

    def weight(self, nodes: list[Node]) -> float:
        return len(nodes) / len(self._work) + sum(self._work[node.index] for node in nodes) / max(self._whole, 1)

    def shares(self, refused: Set[int]) -> Shares:
        taken = self._rules.select(self._subgraph, refused)
        left = [node.index for node in self._subgraph.counted if node.index not in taken]
        if not self._whole:
            return Shares(1 - len(left) / max(len(self._subgraph.counted), 1), float(not left))
        compute = 1 - sum(self._cpu_work[index] for index in left) / self._whole
        return Shares(1 - len(left) / len(self._subgraph.counted), compute)
