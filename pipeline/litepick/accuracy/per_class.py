"""Judges each class by itself, since an average over rows hides the loss of a rare one."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from litepick.accuracy.answers import RIGHT, WRONG, Answers
from litepick.records.accuracy import ClassFigures
from litepick.records.rows import Array

# The chance that a file which is exactly at the limit in every class is rejected.
_SIGNIFICANCE = 0.05
# False alarms come out of the common classes' many rows, so a sound file has more of them than of misses.
_FALSE_ALARM_FACTOR = 2
# Without labels a near-tie has no right answer, but a class must not disappear through them.
_MAX_LOSS_WITH_TIES = 0.5
_KINDS = (2, 2, 2, 3)  # by the source, by the candidate, a near-tie, the label


class _Change(NamedTuple):
    """Answers of one class that got worse and better, and how many more may get worse than better."""

    worse: int
    better: int
    by_chance: int  # those of both that could as well have gone the other way
    allowed: float
    words: str

    def p_value(self, clump: float) -> float:
        """How often a file at the limit would do this badly. Both counts are Poisson, in clumps of this size."""
        if self.worse - self.better <= self.allowed:
            return 1
        from scipy.special import chndtr

        # The tail of the Skellam distribution, as a noncentral chi-squared.
        each_way = self.by_chance / 2
        terms = (self.allowed + each_way, self.worse - self.better, each_way)
        return float(chndtr(*(2 * term / clump for term in terms)))


@dataclass
class _Class:
    counts: Array = field(default_factory=lambda: np.zeros(_KINDS, np.int64))
    source_rows: int = 0
    labelled_rows: int = 0
    squared_changes: int = 0  # summed over the rows

    @property
    def clump(self) -> float:
        """How many answers change together. The pixels of one picture are not independent evidence."""
        return max(self.squared_changes / max(int(self.counts[1, 0].sum() + self.counts[0, 1].sum()), 1), 1)

    def changes(self, tolerance: float, *, labelled: bool) -> Iterator[_Change]:
        counts = self.counts
        dropped, added = counts[1, 0], counts[0, 1]
        found, given, right = int(counts[1].sum()), int(counts[:, 1].sum()), int(counts[1, ..., RIGHT].sum())
        alarms = _FALSE_ALARM_FACTOR * tolerance * given
        if labelled:
            lost, won = int(dropped[:, RIGHT].sum()), int(added[:, RIGHT].sum())
            words = f"is found {right - lost + won:,} times where the source finds it {right:,} times"
            yield _Change(lost, won, int(dropped[1, RIGHT]) + won, tolerance * right, words)
            raised, ended = int(added[:, WRONG].sum()), int(dropped[:, WRONG].sum())
            words = f"has {raised - ended:,} more false alarms than in the source, among {given:,} answers"
            yield _Change(raised, ended, int(added[1, WRONG]) + ended, alarms, words)
        # Labels that leave out most of the source's answers cannot vouch for them.
        if not labelled or 2 * right < found:
            (lost, lost_ties), (raised, won_ties) = dropped.sum(axis=1).tolist(), added.sum(axis=1).tolist()
            words = f"keeps {found - lost - lost_ties:,} of the source's {found:,} answers"
            yield _Change(lost, 0, 0, tolerance * found, words)
            allowed = max(tolerance, _MAX_LOSS_WITH_TIES) * found
            yield _Change(lost + lost_ties, won_ties, lost_ties + won_ties, allowed, words)
            yield _Change(raised, 0, 0, alarms, f"is the answer {given:,} times where the source's is {found:,} times")

    def figures(self, output: str, index: int, *, labelled: bool, forgive_ties: bool = True) -> ClassFigures:
        right = self.counts[..., RIGHT]
        if labelled and self.labelled_rows:
            recall, source_recall = right[:, 1].sum() / right.sum(), right[1].sum() / right.sum()
            return ClassFigures(
                output=output, index=index, rows=self.labelled_rows, recall=recall, source_recall=source_recall
            )
        kept = self.counts[1, 1].sum() + forgive_ties * self.counts[1, 0, 1].sum()
        recall = kept / self.counts[1].sum() if self.source_rows else 1
        return ClassFigures(output=output, index=index, rows=self.source_rows, recall=recall)


class ClassCounts:
    """What happens to the answers of each class of one output."""

    def __init__(self, output: str) -> None:
        self.output = output
        self.classes: defaultdict[int, _Class] = defaultdict(_Class)

    def add(self, answers: Answers) -> None:
        kinds = np.ravel_multi_index(answers[1:], _KINDS)
        codes, counts = np.unique(answers.classes * math.prod(_KINDS) + kinds, return_counts=True)
        in_row: defaultdict[int, Counter[int]] = defaultdict(Counter)
        for code, count in zip(codes.tolist(), counts.tolist(), strict=True):
            index, kind = divmod(code, math.prod(_KINDS))
            in_row[index][kind] = count
        for index, found in in_row.items():
            row = np.zeros(_KINDS, np.int64)
            row.flat[list(found)] = list(found.values())
            total = self.classes[index]
            total.counts += row
            total.source_rows += bool(row[1].any())
            total.labelled_rows += bool(row[..., RIGHT].any())
            total.squared_changes += int(row[1, 0].sum() + row[0, 1].sum()) ** 2

    def rows(self, *, labelled: bool) -> dict[int, int]:
        """How many rows show each class."""
        return {index: each.figures(self.output, index, labelled=labelled).rows for index, each in self.classes.items()}


class ClassFinding(NamedTuple):
    figures: ClassFigures
    words: str  # what is wrong with it, unless it is kept


def class_findings(outputs: list[ClassCounts], labelled_output: str | None, limit: float | None) -> list[ClassFinding]:
    """The worst first. `limit` is the share of its answers that a class must keep."""
    classes = [(counts.output, index, each) for counts in outputs for index, each in sorted(counts.classes.items())]
    ranked = []
    for output, index, each in classes:
        labelled = output == labelled_output
        changes = () if limit is None else each.changes(1 - limit, labelled=labelled)
        chance, words = min(((change.p_value(each.clump), change.words) for change in changes), default=(1.0, ""))
        # How many of the classes are expected to look this bad by chance alone.
        expected = min(chance * len(classes), 1)
        figures = each.figures(output, index, labelled=labelled, forgive_ties=expected == 1)
        if expected < 1:
            figures = figures.model_copy(update={"verdict": "lost" if expected < _SIGNIFICANCE else "unclear"})
        if figures.rows or expected < 1:
            ranked.append(((expected, figures.recall_interval()[1], figures.rows), ClassFinding(figures, words)))
    # An output that can be read in two ways has two findings for a class, and the worse one stays.
    worst: dict[tuple[str, int], ClassFinding] = {}
    for _, finding in sorted(ranked, key=lambda entry: entry[0]):
        worst.setdefault((finding.figures.output, finding.figures.index), finding)
    return list(worst.values())
