"""Decides which rewrites to keep: those that raise a delegate's coverage, or remove work.

Several cuts may all have to go before a partition grows. So every refused node is cured at once, and then the cures
whose nodes still run on the CPU are taken back. That needs a fixed number of passes over the graph.
"""

import math
from collections.abc import Iterator, Sequence, Set
from functools import cached_property
from typing import NamedTuple

from litepick.backends.rules import Rules
from litepick.tflite.graph import Subgraph
from litepick.tflite.releases import Release
from litepick.variants.rewrite.draft import Draft, as_subgraph
from litepick.variants.rewrite.editing import Editor
from litepick.variants.rewrite.judge import Judge, Standing, cpu_time
from litepick.variants.rewrite.loading import is_dynamic
from litepick.variants.rewrite.rules import CURES, RESHAPE_READERS

# Below the promised 10%, as the time is an estimate. A clear gain may also cost as much as a call from the app.
_MAX_CPU_SLOWDOWN = 1.08
_SLACK_NS = 2000
_WORTHWHILE_SAVING = 0.95
_MAX_ROUNDS = 4


class _Version:
    """A draft that is no longer edited, and what is known of it."""

    def __init__(self, draft: Draft, fallback: Judge) -> None:
        self.draft = draft
        self.steps = draft.order()
        self._fallback = fallback
        self._standings: dict[Judge, Standing] = {}

    @cached_property
    def _subgraph(self) -> Subgraph:
        return as_subgraph(self.steps)

    @cached_property
    def cpu_time(self) -> float:
        return cpu_time(self._subgraph, self.standing(self._fallback).taken)

    def standing(self, judge: Judge) -> Standing:
        if judge not in self._standings:
            self._standings[judge] = judge.standing(self._subgraph, is_dynamic=is_dynamic(self._subgraph))
        return self._standings[judge]


class _Trial(NamedTuple):
    version: _Version
    cures: dict[int, str]  # each rule, by the index of the node that it replaced


class Engine:
    """`targets` are served in turn, none at the cost of an earlier one, of a `protected` one, or of `fallback`.

    `fallback` is the CPU's delegate. A protected delegate need not be a target.
    """

    def __init__(
        self,
        targets: Sequence[Rules],
        protected: Sequence[Rules],
        fallback: Rules,
        runtime: Release,
        *,
        spare_cpu: bool,
    ) -> None:
        self._most_cpu_slowdown = _MAX_CPU_SLOWDOWN if spare_cpu else math.inf
        judges = {rules: Judge(rules) for rules in (*targets, *protected)}
        self._fallback = Judge(fallback)
        self._targets = [*(judges[rules] for rules in targets), self._fallback]
        self._protected = [judges[rules] for rules in protected]
        self._runtime = runtime

    def improve(self, draft: Draft) -> Draft | None:
        """None if no change is worth making. `draft` stays as it is."""
        runnable = draft.copy()
        Editor(runnable, [], self._runtime).avoid_kernel_faults()
        return self._improve(runnable) or (runnable if runnable.applied else None)

    def _improve(self, draft: Draft) -> Draft | None:
        original = _Version(draft, self._fallback)
        self._cpu_budget = max(original.cpu_time, 1) * self._most_cpu_slowdown
        first = list(dict.fromkeys([self._targets[0], self._fallback]))
        tidied, guards = draft.copy(), list(dict.fromkeys([*first, *self._protected]))
        tidied.applied += [("drop_unused", step.origin) for step in tidied.drop_unused(tidied.order())]
        Editor(tidied, guards, self._runtime).tidy(tidied.order())
        best = _Version(tidied, self._fallback) if tidied.applied else original
        if any(best.standing(judge).is_worse(original.standing(judge)) for judge in guards):
            best = original

        served = [self._fallback, *self._protected]
        for target in self._targets:
            guards = [judge for judge in dict.fromkeys(served) if judge is not target]
            best = self._serve(best, target, guards)
            if best.standing(target).cautions:
                cautious = Judge(target.rules, cautious=True)
                if (safer := self._serve(best, cautious, guards)) is not best:
                    best, target = safer, cautious
            served.append(target)
        return best.draft if best is not original and self._is_worth_it(best, original, first) else None

    def _is_worth_it(self, new: _Version, old: _Version, judges: Sequence[Judge]) -> bool:
        """Fewer nodes can mean a lower share, and then they must save real time."""
        if any(new.standing(judge).merit > old.standing(judge).merit for judge in self._targets):
            return True
        is_lower = any(new.standing(judge).has_lower_shares(old.standing(judge)) for judge in judges)
        return not is_lower or new.cpu_time < old.cpu_time * _WORTHWHILE_SAVING

    def _serve(self, best: _Version, target: Judge, guards: Sequence[Judge]) -> _Version:
        for _ in range(_MAX_ROUNDS):
            better = next(
                (one for one in self._options(best, target, guards) if self._pays(one, best, target, guards)), None
            )
            if better is None:
                break
            best = better
        return best

    def _pays(self, new: _Version, old: _Version, target: Judge, guards: Sequence[Judge]) -> bool:
        after, before = new.standing(target), old.standing(target)
        is_better = after.cautions < before.cautions if target.cautious else after.merit > before.merit
        budget = self._cpu_budget + _SLACK_NS * (after.left < before.left or after.left_work * 10 < before.left_work)
        if not is_better or after.is_worse(before) or new.cpu_time > max(budget, old.cpu_time):
            return False
        standings = ((new.standing(judge), old.standing(judge)) for judge in guards)
        return not any(now.is_worse(was) or now.cautions > was.cautions for now, was in standings)

    def _options(self, base: _Version, target: Judge, guards: Sequence[Judge]) -> Iterator[_Version]:
        """All the cures that pay; failing that, all but one rule's, and then each rule's alone."""
        refused = base.standing(target).refused
        suspects = refused | {
            reader.index
            for index in refused
            if base.steps[index].op == "RESHAPE"
            for reader in base.draft.readers(base.steps[index].output)
            if RESHAPE_READERS[reader.op]
        }
        if trial := self._try(base, suspects, target, guards):
            taken = trial.version.standing(target).taken
            stranded = (one for one in trial.version.steps if one.index not in taken and not _is_free(one.op))
            # A delegate that fails outright takes nothing, which says nothing about any one cure.
            paying = trial.cures.keys() - {cure for step in stranded if taken for cure in step.cures}
            rules = sorted({trial.cures[index] for index in paying})
            choices = [set(rules)]
            if not target.cautious:  # a caution goes only with its last cause
                choices += [*(set(rules) - {rule} for rule in rules), *({rule} for rule in rules)]
            for choice in dict.fromkeys(frozenset(one) for one in choices if one):
                chosen = {index for index in paying if trial.cures[index] in choice}
                if narrower := trial if chosen == trial.cures.keys() else self._try(base, chosen, target, guards):
                    yield from self._orders(narrower.version, target)
        yield from (one for one in self._orders(base, target) if one is not base)

    def _try(self, base: _Version, chosen: Set[int], target: Judge, guards: Sequence[Judge]) -> _Trial | None:
        if not any(CURES[base.steps[index].op] and not base.steps[index].frozen for index in chosen):
            return None
        draft = base.draft.copy()
        editor = Editor(draft, [target, *guards], self._runtime)
        refused = base.standing(target).refused
        cures, affected = {}, []
        for step in list(draft.steps):
            rules = CURES if step.index in refused else RESHAPE_READERS
            if step.index in chosen and step in draft.steps and (cured := editor.cure(step, target, rules[step.op])):
                cures[step.index] = cured[0]
                affected += cured[1]
        if not cures:
            return None
        editor.tidy(affected)
        return _Trial(_Version(draft, self._fallback), cures)

    def _orders(self, version: _Version, target: Judge) -> Iterator[_Version]:
        """The runtime starts with nodes of the first one's kind. After a refused one, the rest can be one partition."""
        yield version
        standing = version.standing(target)
        if 0 in standing.refused or (
            len(standing.taken) + len(standing.refused) == len(version.steps) and standing.partitions < 2
        ):
            return
        refused = (version.steps[index] for index in sorted(standing.refused))
        if edge := next((step for step in refused if not step.frozen and version.draft.is_source(step)), None):
            draft = version.draft.copy()
            draft.put_first(list(draft.steps)[edge.index])
            draft.applied.append(("move_to_the_edge", edge.origin))
            yield _Version(draft, self._fallback)


def _is_free(op: str) -> bool:
    return op in ("RESHAPE", "DEQUANTIZE")
