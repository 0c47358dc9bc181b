"""Decides which rewrites to keep: those that raise a delegate's coverage, and those that remove work.

A partition may grow only once several refused nodes are all gone. So a trial cures every refused node at once, and then
takes back the cures whose nodes would still run on the CPU. This takes a fixed number of passes over the graph.
"""

import math
from collections.abc import Iterator, Sequence, Set
from functools import cached_property
from typing import NamedTuple

from litepick.backends.rules import Rules
from litepick.tflite.cost import own_cost
from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.releases import Release
from litepick.variants.rewrite.editing import Editor
from litepick.variants.rewrite.estimates import CoverageEstimate, CoverageEstimator
from litepick.variants.rewrite.loading import has_dynamic_tensors
from litepick.variants.rewrite.rules import registry
from litepick.variants.rewrite.rules.dense import saves_unpriced_time
from litepick.variants.rewrite.working_graph import Application, WorkingGraph

# Users are promised 10%. The limit is lower because the cost is only an estimate.
_MAX_CPU_SLOWDOWN = 1.08
# A clear gain in coverage may also cost the CPU about as much as one call from the app does, which is 2 microseconds.
_EXTRA_COST_FOR_CLEAR_GAIN = 80_000
_CLEAR_GAIN_IN_WORK = 10  # the work that is left on the CPU falls by this factor
# Rewrites that lower a delegate's share, by removing nodes that it takes, must bring the cost down to this fraction.
_MAX_COST_WITH_LOWER_SHARE = 0.95
_MAX_ROUNDS = 4  # how many rounds of trials each delegate gets
_NEARLY_FREE_OPS = ("RESHAPE", "DEQUANTIZE")


class _Estimates:
    """The coverage and the CPU cost of a list of nodes, each worked out once."""

    def __init__(self, nodes: Sequence[Node], cpu: CoverageEstimator) -> None:
        self._subgraph = Subgraph(0, "", (), nodes, (), ())
        self._cpu = cpu
        self._coverage: dict[CoverageEstimator, CoverageEstimate] = {}

    @cached_property
    def cpu_cost(self) -> float:
        return own_cost(self._subgraph, on_xnnpack=self.coverage(self._cpu).taken)

    def coverage(self, delegate: CoverageEstimator) -> CoverageEstimate:
        if delegate not in self._coverage:
            self._coverage[delegate] = delegate.estimate(self._subgraph, has_dynamic_tensors=self._has_dynamic_tensors)
        return self._coverage[delegate]

    def is_worse(self, other: "_Estimates", delegates: Sequence[CoverageEstimator]) -> bool:
        return any(self.coverage(delegate).is_worse(other.coverage(delegate)) for delegate in delegates)

    @cached_property
    def _has_dynamic_tensors(self) -> bool:
        return has_dynamic_tensors(self._subgraph)


class _Candidate(_Estimates):
    """One form of the graph. It is never edited again: a trial edits a copy."""

    def __init__(self, graph: WorkingGraph, cpu: CoverageEstimator) -> None:
        super().__init__(graph.nodes, cpu)
        self.graph = graph


class _Trial(NamedTuple):
    candidate: _Candidate
    cures: dict[int, str]  # each rule's name, by the index of the node that it replaced


class Engine:
    """Raises the coverage of each of `targets` in turn, and then that of `cpu`, which is the CPU's delegate.

    No target gains at the cost of an earlier one, of a `protected` delegate or of `cpu`. A protected delegate need not
    be a target. With `spare_cpu`, rewrites that would make the graph notably slower on the CPU are left out.
    """

    def __init__(
        self, targets: Sequence[Rules], protected: Sequence[Rules], cpu: Rules, runtime: Release, *, spare_cpu: bool
    ) -> None:
        self._max_cpu_slowdown = _MAX_CPU_SLOWDOWN if spare_cpu else math.inf
        estimators = {rules: CoverageEstimator(rules) for rules in (*targets, *protected)}
        self._cpu = CoverageEstimator(cpu)
        self._targets = [*(estimators[rules] for rules in targets), self._cpu]
        self._protected = [estimators[rules] for rules in protected]
        self._never_worse = list(dict.fromkeys([self._targets[0], self._cpu, *self._protected]))
        self._runtime = runtime

    def improve(self, graph: WorkingGraph) -> WorkingGraph:
        """Returns a better copy of the graph, or the graph itself if no change is worth making."""
        original = _Candidate(graph, self._cpu)
        cpu_budget = max(original.cpu_cost, 1) * self._max_cpu_slowdown
        best = self._simplified(original)
        must_keep = [self._cpu, *self._protected]
        for target in self._targets:
            others = [delegate for delegate in dict.fromkeys(must_keep) if delegate is not target]
            best = self._raise_coverage(best, target, others, cpu_budget)
            if best.coverage(target).hazards:
                cautious = CoverageEstimator(target.rules, cautious=True)
                if (safer := self._raise_coverage(best, cautious, others, cpu_budget)) is not best:
                    best, target = safer, cautious
            must_keep.append(target)
        return best.graph if best is not original and self._is_worth_keeping(best, original) else graph

    def loses_coverage(self, before: Subgraph, after: Subgraph) -> bool:
        """Whether the first target, a protected delegate or the CPU's delegate takes less of `after`."""
        return _Estimates(after.nodes, self._cpu).is_worse(_Estimates(before.nodes, self._cpu), self._never_worse)

    def _simplified(self, original: _Candidate) -> _Candidate:
        graph = original.graph.copy()
        graph.applied += [Application("drop_unused", node.origin) for node in graph.drop_unused(graph.nodes)]
        Editor(graph, self._never_worse, self._runtime).simplify(graph.nodes)
        if not graph.applied:
            return original
        simplified = _Candidate(graph, self._cpu)
        return original if simplified.is_worse(original, self._never_worse) else simplified

    def _is_worth_keeping(self, new: _Candidate, old: _Candidate) -> bool:
        """Whether the new graph should replace the old one.

        Removing nodes that a delegate takes lowers its share, which is accepted only if it saves real time.
        """
        if any(new.coverage(target).score > old.coverage(target).score for target in self._targets):
            return True
        if saves_unpriced_time(application.rule for application in new.graph.applied):
            return True
        watched = (self._targets[0], self._cpu)
        has_lower_shares = any(new.coverage(delegate).has_lower_shares(old.coverage(delegate)) for delegate in watched)
        return not has_lower_shares or new.cpu_cost < old.cpu_cost * _MAX_COST_WITH_LOWER_SHARE

    def _raise_coverage(
        self, best: _Candidate, target: CoverageEstimator, others: Sequence[CoverageEstimator], cpu_budget: float
    ) -> _Candidate:
        """Returns a candidate that is better for `target` and no worse for `others`, or else `best` itself."""
        for _ in range(_MAX_ROUNDS):
            candidates = self._candidates(best, target, others)
            better = next((new for new in candidates if _is_better(new, best, target, others, cpu_budget)), None)
            if better is None:
                break
            best = better
        return best

    def _candidates(
        self, base: _Candidate, target: CoverageEstimator, others: Sequence[CoverageEstimator]
    ) -> Iterator[_Candidate]:
        """Yields the graph with all the useful cures, then without each rule's cures, then with each rule's alone.

        The last candidate has no cure, and only another order of nodes.
        """
        if trial := self._try_cures(base, _nodes_to_cure(base, target), target, others):
            useful = _useful_cures(trial, target)
            rules = sorted({trial.cures[index] for index in useful})
            choices = [set(rules)]
            # A hazard goes away only when every node that causes it is cured, so fewer rules cannot help with one.
            if not target.cautious:
                choices += [*(set(rules) - {rule} for rule in rules), *({rule} for rule in rules)]
            for choice in dict.fromkeys(frozenset(choice) for choice in choices if choice):
                chosen = {index for index in useful if trial.cures[index] in choice}
                narrower = trial if chosen == trial.cures.keys() else self._try_cures(base, chosen, target, others)
                if narrower:
                    yield narrower.candidate
                    yield from self._with_refused_node_first(narrower.candidate, target)
        yield from self._with_refused_node_first(base, target)

    def _try_cures(
        self, base: _Candidate, indices: Set[int], target: CoverageEstimator, others: Sequence[CoverageEstimator]
    ) -> _Trial | None:
        """Cures these nodes in a copy of the graph. Returns None if none of them can be cured."""
        chosen = [base.graph.nodes[index] for index in indices]
        if not any(registry.cures[node.op] and not node.is_frozen for node in chosen):
            return None
        graph = base.graph.copy()
        editor = Editor(graph, [target, *others], self._runtime)
        refused = base.coverage(target).refused
        cures, affected = {}, []
        # The nodes keep the indices that they have in `base` until `graph.nodes` is next read.
        for node in graph.nodes:
            if node.index in indices and node in graph:
                rules = registry.cures if node.index in refused else registry.absorbs_reshape
                if cure := editor.cure(node, target, rules[node.op]):
                    cures[node.index] = cure.rule
                    affected += cure.affected
        if not cures:
            return None
        editor.simplify(affected)
        return _Trial(_Candidate(graph, self._cpu), cures)

    def _with_refused_node_first(self, candidate: _Candidate, target: CoverageEstimator) -> Iterator[_Candidate]:
        """Yields the graph with a refused node moved to the front, if there is such a node and moving it may help.

        The runtime forms its first partition from nodes that are of the same kind as node 0, either delegated or not.
        If it starts on the CPU, all the delegate's nodes may fit into one partition afterwards.
        """
        coverage, nodes = candidate.coverage(target), candidate.graph.nodes
        takes_all_it_can = len(coverage.taken) + len(coverage.refused) == len(nodes) and coverage.partitions < 2
        if 0 in coverage.refused or takes_all_it_can:
            return
        for node in (nodes[index] for index in sorted(coverage.refused)):
            if not node.is_frozen and candidate.graph.reads_no_other_node(node):
                graph = candidate.graph.copy()
                graph.put_first(graph.nodes[node.index])
                graph.applied.append(Application("move_to_the_edge", node.origin))
                yield _Candidate(graph, self._cpu)
                return


def _nodes_to_cure(candidate: _Candidate, target: CoverageEstimator) -> set[int]:
    """Returns the indices of the refused nodes, and of the nodes that could do without a refused reshape."""
    graph, refused = candidate.graph, candidate.coverage(target).refused
    reshapes = (graph.nodes[index] for index in refused if graph.nodes[index].op == "RESHAPE")
    readers = (reader for reshape in reshapes for reader in graph.readers(reshape.output))
    return refused | {reader.index for reader in readers if registry.absorbs_reshape[reader.op]}


def _useful_cures(trial: _Trial, target: CoverageEstimator) -> set[int]:
    """Returns the indices of the cured nodes whose replacements the delegate takes."""
    taken = trial.candidate.coverage(target).taken
    if not taken:
        return set(trial.cures)  # the delegate fails as a whole, which says nothing about any one cure
    left = (node for node in trial.candidate.graph.nodes if node.index not in taken and node.op not in _NEARLY_FREE_OPS)
    return trial.cures.keys() - {index for node in left for index in node.cured_nodes}


def _is_better(
    new: _Candidate, old: _Candidate, target: CoverageEstimator, others: Sequence[CoverageEstimator], cpu_budget: float
) -> bool:
    after, before = new.coverage(target), old.coverage(target)
    has_gain = after.hazards < before.hazards if target.cautious else after.score > before.score
    if not has_gain or after.is_worse(before):
        return False
    if after.nodes_left < before.nodes_left or after.work_left * _CLEAR_GAIN_IN_WORK < before.work_left:
        cpu_budget += _EXTRA_COST_FOR_CLEAR_GAIN
    if new.cpu_cost > max(cpu_budget, old.cpu_cost) or new.is_worse(old, others):
        return False
    return all(new.coverage(other).hazards <= old.coverage(other).hazards for other in others)
