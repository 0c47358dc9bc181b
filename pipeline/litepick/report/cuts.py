"""Finds where each delegate leaves part of the model to the CPU, why it does, and what a fix would gain."""

from collections import defaultdict
from dataclasses import dataclass, field

from litepick.backends import backend_for
from litepick.core.wording import percent
from litepick.records.check import Cause
from litepick.records.coverage import Coverage
from litepick.records.names import Delegate
from litepick.records.selection import Verdict
from litepick.report.summary import Summary


@dataclass(frozen=True)
class Refused:
    """Nodes that stay on the CPU for one reason."""

    reason: str
    ops: list[str]
    layers: list[str]  # one per node
    cause: Cause | None  # None for nodes that the delegate supports, but that refused nodes cut off


@dataclass
class Cut:
    """The way in which a delegate splits a graph with the CPU.

    Variants and targets with the same split share a `Cut`.
    """

    anchor: str
    delegate: Delegate
    coverage: Coverage
    predicted: Coverage | None
    refused: list[Refused]  # the largest gain first
    verdicts: list[Verdict] = field(default_factory=list)

    @property
    def variants(self) -> list[str]:
        return list(dict.fromkeys(verdict.candidate.variant for verdict in self.verdicts))

    @property
    def places(self) -> list[str]:
        return list(dict.fromkeys(verdict.target or verdict.platform for verdict in self.verdicts))

    @property
    def remedy(self) -> str | None:
        """Sentences on how to fix the cause with the largest gain, or None if no cause is known."""
        first = next((group for group in self.refused if group.cause), None)
        if first is None or first.cause is None:
            return None
        count = f"{len(first.layers)} {' or '.join(first.ops[:3])} node{'s' * (len(first.layers) > 1)}"
        parts = (f"It refuses {count}: {first.reason}.", first.cause.remedy, self._gain(first.cause))
        return " ".join(filter(None, parts))

    def _gain(self, cause: Cause) -> str:
        now = self.coverage.share
        at_most = "at most " if self.coverage.upper_bound else ""
        alone = cause.share_alone or 0
        every = max((group.cause.share_with_earlier or 0 for group in self.refused if group.cause), default=0)
        gains = [f"Mending that lifts it from {percent(now)} to {at_most}{percent(alone)}"] if alone > now else []
        if every > max(alone, now):
            lead = "mending every cause," if gains else f"Mending every cause lifts it from {percent(now)}"
            gains.append(f"{lead} to {at_most}{percent(every)}")
        return "; ".join(gains) + "." if gains else ""


def has_remedies(summary: Summary) -> bool:
    """A remedy changes a layer. litepick exports a generator's graphs itself, so its user cannot do that."""
    return summary.source.generation is None


def cuts_of(summary: Summary) -> list[Cut]:
    cuts: dict[object, Cut] = {}
    order = {name: index for index, name in enumerate(summary.variants)}
    for verdict in sorted(summary.verdicts, key=lambda verdict: order[verdict.candidate.variant]):
        coverage, name = verdict.coverage, verdict.candidate.delegate
        variant = summary.variants[verdict.candidate.variant]
        if not coverage or variant.same_as or not backend_for(name).partitions_graph:
            continue
        if coverage.delegated == coverage.total and not verdict.predicted_coverage and not coverage.warnings:
            continue
        # The key leaves out node numbers, because they shift in a variant that has extra nodes to unpack its weights.
        left = tuple((node.op, node.reason, node.layer) for node in coverage.left_on_cpu)
        predicted = verdict.predicted_coverage
        key = (name, coverage.evidence, coverage.delegated, coverage.total, left, coverage.warnings, bool(predicted))
        if key not in cuts:
            causes = variant.causes.get(name, [])
            if not has_remedies(summary):
                causes = [Cause(nodes=cause.nodes, reason=cause.reason) for cause in causes]
            cuts[key] = Cut(f"cut-{len(cuts) + 1}", name, coverage, predicted, _refused(coverage, causes))
        cuts[key].verdicts.append(verdict)
    return sorted(cuts.values(), key=lambda cut: (backend_for(cut.delegate).rank, -cut.coverage.share))


def cut_of(verdict: Verdict, cuts: list[Cut]) -> Cut | None:
    return next((cut for cut in cuts if any(verdict is other for other in cut.verdicts)), None)


def _refused(coverage: Coverage, causes: list[Cause]) -> list[Refused]:
    """Groups the nodes that stay on the CPU by cause.

    Causes are matched by node and not by text, because a target's log may word a reason differently from litepick's
    rules.
    """
    cause_of = {node: index for index, cause in enumerate(causes) for node in cause.nodes}
    groups = defaultdict(list)
    for left in coverage.left_on_cpu:
        index = cause_of.get(left.node, len(causes))
        groups[index, causes[index].reason if index < len(causes) else left.reason].append(left)
    return [
        Refused(
            reason,
            list(dict.fromkeys(left.op for left in nodes)),
            [left.layer or f"node {left.node}" for left in nodes],
            causes[index] if index < len(causes) else None,
        )
        for (index, reason), nodes in sorted(groups.items())
    ]
