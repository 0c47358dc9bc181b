"""Applies rules to a draft: the simplifications wherever they hold, and a cure to a node that is refused."""

from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from functools import partial

from litepick.tflite.kernel_faults import faults_of
from litepick.tflite.releases import Release, first_release
from litepick.variants.rewrite.builder import Builder, stored_constant
from litepick.variants.rewrite.draft import MISMATCHES, Draft, Step
from litepick.variants.rewrite.judge import Judge, Sample
from litepick.variants.rewrite.open_batch import is_per_sample
from litepick.variants.rewrite.regions import paying_regions
from litepick.variants.rewrite.rules import CURES, SIDESTEPS, SIMPLIFICATIONS
from litepick.variants.rewrite.rules.registry import Rule

_MAX_CURE_DEPTH = 4
_MAX_REGION_PASSES = 4


class Editor:
    """No edit gives a node that one of `judges` took a form that it refuses, or needs a newer `runtime`."""

    def __init__(self, draft: Draft, judges: Sequence[Judge], runtime: Release) -> None:
        self.draft = draft
        self._judges = judges
        self._runtime = runtime
        self._moves = {key: step for step in draft.steps if (key := _move_of(step))}

    def tidy(self, steps: Iterable[Step]) -> None:
        """Starts from these nodes, and goes as far as its edits lead."""
        changed = self._simplify(steps)
        for _ in range(_MAX_REGION_PASSES):
            seeds, changed = changed, {}
            for name, seed, replacements in paying_regions(self.draft, seeds, self._keeps_the_op):
                self._log(name, seed, only_if_original=True)
                changed |= self._simplify(
                    [new for old, by in replacements.items() for new in self.draft.replace(old, by)]
                )

    def cure(self, step: Step, target: Judge, rules: Sequence[Rule]) -> tuple[str, list[Step]] | None:
        """Replaces `step` with nodes that `target` takes. Returns the first rule's name, and the nodes affected."""
        if step.frozen or not rules:
            return None
        # A form that every delegate takes is best, even if some of them refuse the node as it is.
        by = self._search(self.draft, step, rules, self._judges, _MAX_CURE_DEPTH)
        if by is None:
            sample = Sample(self.draft, [step])
            bound = [judge for judge in self._judges if judge is target or not sample.refused_by(judge)]
            by = (
                self._search(self.draft, step, rules, bound, _MAX_CURE_DEPTH)
                if len(bound) < len(self._judges)
                else None
            )
        for new_step in by.steps if by else ():
            new_step.cures, new_step.is_cure = frozenset({step.index}), True
        if (by := by or self._sidestep(step, target)) is None:
            return None
        for name in dict.fromkeys(name for name, _ in by.applied):
            self._log(name, step)
        return by.applied[0][0], self.draft.replace(step, by)

    def avoid_kernel_faults(self) -> None:
        """Replaces each node that an older runtime would fail on, where a rule gives a form that it runs."""
        for step in [step for step in self.draft.order() if faults_of(step) and not step.frozen]:
            for rule in CURES[step.op] if step in self.draft.steps else ():
                by = attempt(self.draft, step, rule)
                if by and not self._misfits(step, by) and not any(map(faults_of, by.steps)):
                    self._log(rule.__name__, step)
                    self.draft.replace(step, by)
                    break

    def _sidestep(self, step: Step, target: Judge) -> Draft | None:
        for rule in SIDESTEPS[step.op]:
            if (by := attempt(self.draft, step, rule)) and not self._misfits(step, by):
                before, after = Sample(self.draft, [step]), Sample(by, by.order())
                if after.is_declined_by(target) and not before.is_declined_by(target):
                    by.applied.append((rule.__name__, step.origin))
                    return by
        return None

    def _search(
        self, draft: Draft, step: Step, rules: Sequence[Rule], judges: Sequence[Judge], depth: int
    ) -> Draft | None:
        """The first rule whose nodes the judges take, or can be made to take by further rules."""
        for rule in rules:
            if (by := attempt(draft, step, rule)) is None:
                continue
            by.applied.append((rule.__name__, step.origin))
            sample = Sample(by, by.order())
            refused = [one for judge in judges for one in sample.refused_by(judge)]
            for inner in dict.fromkeys([*refused, *(one for one in self._misfits(step, by) if one.op != "RESHAPE")]):
                if inner in by.steps:
                    further = self._search(by, inner, CURES[inner.op], judges, depth - 1) if depth > 1 else None
                    if further is None:
                        break
                    by.replace(inner, further)
                    by.applied += further.applied
            else:
                if depth < _MAX_CURE_DEPTH or not self._misfits(step, by):
                    return by
        return None

    def _simplify(self, steps: Iterable[Step]) -> dict[Step, None]:
        """Returns the nodes that it looked at."""
        pending, seen = deque(steps), dict[Step, None]()
        while pending:
            step = pending.popleft()
            if step.frozen or step not in self.draft.steps:
                continue
            seen[step] = None
            for rule in SIMPLIFICATIONS[step.op]:
                if (by := attempt(self.draft, step, rule)) and self._is_no_worse(step, by):
                    self._log(rule.__name__, step, only_if_original=True)
                    pending += self.draft.replace(step, by)
                    break
            else:
                pending += self._share(step)
        return seen

    def _share(self, step: Step) -> list[Step]:
        """Two reshapes or transposes that do the same to one tensor become one."""
        if (key := _move_of(step)) is None:
            return []
        twin = self._moves.get(key)
        if twin is None or twin is step or twin not in self.draft.steps or _move_of(twin) != key:
            self._moves[key] = step
            return []
        if (by := attempt(self.draft, step, lambda _b, _step: twin.output)) is None:
            return []
        self._log("share_duplicates", step, only_if_original=True)
        return [*self.draft.replace(step, by), twin]

    def _is_no_worse(self, step: Step, by: Draft) -> bool:
        if self._misfits(step, by):
            return False
        if all(one.op == "RESHAPE" for one in by.steps):
            return True
        new, old = Sample(by, by.order()), Sample(self.draft, self.draft.replaced_along_with(step, by))
        return all(not new.refused_by(judge) or old.refused_by(judge) for judge in self._judges)

    def _keeps_the_op(self, step: Step, by: Draft) -> bool:
        """For an op with other axes. The reshapes and transposes around it will cancel against its neighbours'."""
        new = Sample(by, [one for one in by.order() if one.op not in ("RESHAPE", "TRANSPOSE")])
        refusing = (judge for judge in self._judges if new.refused_by(judge))
        return not self._misfits(step, by) and all(Sample(self.draft, [step]).refused_by(one) for one in refusing)

    def _misfits(self, step: Step, by: Draft) -> list[Step]:
        """The new nodes that need a newer runtime, or would pin a batch size that the app may change."""
        is_constant = partial(stored_constant, by)
        return [
            one
            for one in by.steps
            if first_release(one.op, one.version)[:2] > self._runtime[:2]
            or not set(faults_of(one)) <= set(faults_of(step))
            or (step.has_open_batch and not is_constant(one.output) and not is_per_sample(one, is_constant))
        ]

    def _log(self, name: str, step: Step, *, only_if_original: bool = False) -> None:
        """Clearing away another rule's own reshapes is no news."""
        if step.is_original or not only_if_original:
            self.draft.applied.append((name, step.origin))


def _move_of(step: Step) -> Hashable:
    """Equal for nodes that do the same."""
    if step.op not in ("RESHAPE", "TRANSPOSE") or step.frozen or not step.input(1).is_constant:
        return None
    return step.input(), step.output.shape, step.output.quantization, step.op == "TRANSPOSE" and step.input(1).ints()


def attempt(draft: Draft, step: Step, rule: Rule) -> Draft | None:
    """The nodes that the rule would put in place of `step`."""
    b = Builder(draft, step)
    try:
        results = rule(b, step)
        return None if results is None else b.finish(results)
    except MISMATCHES:
        return None
