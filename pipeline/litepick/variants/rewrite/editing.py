"""Applies rules to a graph: simplifications wherever they match, and cures to the nodes that a delegate refuses."""

from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from litepick.tflite.kernel_faults import faults_of
from litepick.tflite.releases import Release, first_release
from litepick.variants.rewrite.builder import Builder, stored_constant
from litepick.variants.rewrite.estimates import CoverageEstimator, Fragment
from litepick.variants.rewrite.matching import NoMatch, require
from litepick.variants.rewrite.open_batch import is_per_sample
from litepick.variants.rewrite.regions import region_rewrites
from litepick.variants.rewrite.rules import registry
from litepick.variants.rewrite.rules.registry import Rule
from litepick.variants.rewrite.working_graph import Application, Replacement, WorkingGraph, WorkingNode

_MAX_CURE_DEPTH = 4  # how many rules in a row may be applied to the nodes that the rule before wrote
_MAX_REGION_PASSES = 4


class Cure(NamedTuple):
    rule: str  # the first one, if it took several
    affected: list[WorkingNode]


class Editor:
    """Edits `graph` in place.

    No edit turns a node that one of `delegates` takes into nodes that it refuses, or needs a newer runtime than
    `runtime`.
    """

    def __init__(self, graph: WorkingGraph, delegates: Sequence[CoverageEstimator], runtime: Release) -> None:
        self._graph = graph
        self._delegates = delegates
        self._runtime = runtime
        self._by_duplicate_key = {key: node for node in graph.unordered_nodes if (key := _duplicate_key(node))}

    def simplify(self, nodes: Iterable[WorkingNode]) -> None:
        """Simplifies these nodes, and then every node that an edit affects."""
        visited = self._simplify_each(nodes)
        for _ in range(_MAX_REGION_PASSES):
            seeds, visited = visited, {}
            for rewrite in region_rewrites(self._graph, seeds, self._allows_other_axes):
                self._record_simplification(rewrite.rule, rewrite.seed)
                affected = []
                for node, replacement in rewrite.replacements.items():
                    affected += self._graph.replace(node, replacement)
                visited |= self._simplify_each(affected)

    def cure(self, node: WorkingNode, target: CoverageEstimator, rules: Sequence[Rule]) -> Cure | None:
        """Replaces `node` with nodes that `target` takes. Returns None if no rule does that."""
        if node.is_frozen or not rules:
            return None
        # It is best if every delegate takes the new nodes, even one that refuses the old node.
        replacement = self._first_cure(self._graph, node, rules, self._delegates, _MAX_CURE_DEPTH)
        if replacement is None:
            fragment = Fragment(self._graph, [node])
            needed = [other for other in self._delegates if other is target or not fragment.refused_by(other)]
            if len(needed) < len(self._delegates):
                replacement = self._first_cure(self._graph, node, rules, needed, _MAX_CURE_DEPTH)
        if replacement is not None:
            for new_node in replacement.unordered_nodes:
                new_node.cured_nodes, new_node.is_cure = frozenset({node.index}), True
        elif (replacement := self._cpu_fallback(node, target)) is None:
            return None
        names = list(dict.fromkeys(application.rule for application in replacement.applied))
        self._graph.applied += [Application(name, node.origin) for name in names]
        return Cure(names[0], self._graph.replace(node, replacement))

    def why_not_cured(self, node: WorkingNode, rule: Rule) -> str | None:
        """Returns why the rule gives no nodes that the delegates take, or None if it does. It edits nothing."""
        try:
            self._cure_with(self._graph, node, rule, self._delegates, _MAX_CURE_DEPTH)
        except NoMatch as reason:
            return str(reason)
        return None

    def avoid_kernel_faults(self) -> None:
        """Replaces each node that an older runtime would fail on, if a rule gives nodes that this runtime can run."""
        for node in [node for node in self._graph.nodes if faults_of(node) and not node.is_frozen]:
            if node not in self._graph:
                continue
            for rule in registry.cures[node.op]:
                replacement = self._usable_replacement(node, rule)
                if replacement and not any(map(faults_of, replacement.unordered_nodes)):
                    self._graph.applied.append(Application(rule.__name__, node.origin))
                    self._graph.replace(node, replacement)
                    break

    def _cpu_fallback(self, node: WorkingNode, target: CoverageEstimator) -> Replacement | None:
        """For a node that `target` would select and fail on, returns nodes that it leaves to the CPU instead."""
        for rule in registry.moves_to_cpu[node.op]:
            if replacement := self._usable_replacement(node, rule):
                before, after = Fragment(self._graph, [node]), Fragment(replacement, replacement.nodes)
                if after.has_unsupported_node(target) and not before.has_unsupported_node(target):
                    replacement.applied.append(Application(rule.__name__, node.origin))
                    return replacement
        return None

    def _first_cure(
        self,
        graph: WorkingGraph,
        node: WorkingNode,
        rules: Sequence[Rule],
        delegates: Sequence[CoverageEstimator],
        depth: int,
    ) -> Replacement | None:
        for rule in rules if depth else ():
            try:
                return self._cure_with(graph, node, rule, delegates, depth)
            except NoMatch:
                continue
        return None

    def _cure_with(
        self, graph: WorkingGraph, node: WorkingNode, rule: Rule, delegates: Sequence[CoverageEstimator], depth: int
    ) -> Replacement:
        """Applies the rule, and then further rules to those of its nodes that a delegate refuses or that are unusable.

        `depth` is the number of rules that may still be applied in a row, including this one.
        """
        replacement = apply_rule(graph, node, rule)
        replacement.applied.append(Application(rule.__name__, node.origin))
        fragment = Fragment(replacement, replacement.nodes)
        problems = {new: "would be refused too" for delegate in delegates for new in fragment.refused_by(delegate)}
        problems |= {new: why for new, why in self._unusable_nodes(node, replacement).items() if new.op != "RESHAPE"}
        for new, problem in problems.items():
            if new in replacement:
                further = self._first_cure(replacement, new, registry.cures[new.op], delegates, depth - 1)
                if further is None:
                    raise NoMatch(f"its new {new.op} node {problem}")
                replacement.replace(new, further)
                replacement.applied += further.applied
        # An unusable reshape may still cancel against another one, so reshapes are judged only in the final result.
        if depth == _MAX_CURE_DEPTH:
            for new, problem in self._unusable_nodes(node, replacement).items():
                raise NoMatch(f"its new {new.op} node {problem}")
        return replacement

    def _simplify_each(self, nodes: Iterable[WorkingNode]) -> dict[WorkingNode, None]:
        """Applies the simplifications of single nodes. Returns the nodes that it visited, as an ordered set."""
        pending, visited = deque(nodes), dict[WorkingNode, None]()
        while pending:
            node = pending.popleft()
            if node.is_frozen or node not in self._graph:
                continue
            visited[node] = None
            for rule in registry.simplifies[node.op]:
                replacement = self._usable_replacement(node, rule)
                if replacement and self._costs_no_delegate(node, replacement):
                    self._record_simplification(rule.__name__, node)
                    pending += self._graph.replace(node, replacement)
                    break
            else:
                pending += self._merge_with_duplicate(node)
        return visited

    def _merge_with_duplicate(self, node: WorkingNode) -> list[WorkingNode]:
        """Removes a reshape or transpose that does the same to its input as another. Returns the affected nodes."""
        if (key := _duplicate_key(node)) is None:
            return []
        duplicate = self._by_duplicate_key.get(key)
        if duplicate is None or duplicate is node or duplicate not in self._graph or _duplicate_key(duplicate) != key:
            self._by_duplicate_key[key] = node
            return []
        try:
            replacement = Builder(self._graph, node).finish(duplicate.output)
        except NoMatch:
            return []
        self._record_simplification("share_duplicates", node)
        return [*self._graph.replace(node, replacement), duplicate]

    def _usable_replacement(self, node: WorkingNode, rule: Rule) -> Replacement | None:
        try:
            replacement = apply_rule(self._graph, node, rule)
        except NoMatch:
            return None
        return None if self._unusable_nodes(node, replacement) else replacement

    def _costs_no_delegate(self, node: WorkingNode, replacement: Replacement) -> bool:
        """Whether each delegate either takes all the new nodes, or already refuses one of those that they replace."""
        if all(new.op == "RESHAPE" for new in replacement.unordered_nodes):
            return True
        after = Fragment(replacement, replacement.nodes)
        before = Fragment(self._graph, self._graph.nodes_removed_by(node, replacement))
        return all(not after.refused_by(delegate) or before.refused_by(delegate) for delegate in self._delegates)

    def _allows_other_axes(self, node: WorkingNode, replacement: Replacement) -> bool:
        """Judges a node of a region. The reshapes and transposes around it will cancel against its neighbours'."""
        if self._unusable_nodes(node, replacement):
            return False
        after = Fragment(replacement, [new for new in replacement.nodes if new.op not in ("RESHAPE", "TRANSPOSE")])
        refusing = (delegate for delegate in self._delegates if after.refused_by(delegate))
        return all(Fragment(self._graph, [node]).refused_by(delegate) for delegate in refusing)

    def _unusable_nodes(self, old: WorkingNode, replacement: Replacement) -> dict[WorkingNode, str]:
        """Returns the new nodes that the app could not use on any delegate, each with words that say why."""
        is_constant = partial(stored_constant, replacement)
        unusable = {}
        for new in replacement.unordered_nodes:
            if first_release(new.op, new.version)[:2] > self._runtime[:2]:
                unusable[new] = "would need a newer runtime than the app has"
            elif any(fault not in faults_of(old) for fault in faults_of(new)):
                unusable[new] = "would fail on some runtimes"
            elif old.has_open_batch and not is_constant(new.output) and not is_per_sample(new, is_constant):
                unusable[new] = "would work only with a batch of 1"
        return unusable

    def _record_simplification(self, rule: str, node: WorkingNode) -> None:
        """Users are told only about their own nodes, and not about the removal of nodes that another rule added."""
        if node.is_original:
            self._graph.applied.append(Application(rule, node.origin))


def apply_rule(graph: WorkingGraph, node: WorkingNode, rule: Rule) -> Replacement:
    """Returns the nodes that the rule would put in place of `node`, or raises `NoMatch`. `graph` does not change."""
    require(not node.is_frozen, node.why_frozen)
    builder = Builder(graph, node)
    return builder.finish(rule(builder, node))


def _duplicate_key(node: WorkingNode) -> Hashable:
    """Returns a key that is equal for reshapes or transposes that give the same result, and None for other nodes."""
    if node.op not in ("RESHAPE", "TRANSPOSE") or node.is_frozen or not node.input(1).is_constant:
        return None
    order = node.input(1).ints() if node.op == "TRANSPOSE" else None
    return node.input(), node.output.shape, node.output.quantization, order
