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
# False alarms come from the many rows of the common classes, so even a good file has more false alarms than misses.
_FALSE_ALARM_FACTOR = 2
# Without labels a near-tie has no right answer, but a class must not disappear through them.
_MAX_LOSS_WITH_TIES = 0.5
# The axes of a class's counts: given by the source, given by the candidate, a near-tie, and the label's verdict.
_COUNTS_SHAPE = (2, 2, 2, 3)


class _Change(NamedTuple):
    """How many answers of one class got worse and better, and by how many the worse may outnumber the better."""

    worse: int
    better: int
    by_chance: int  # how many of these changes could as well have gone the other way
    allowed: float
    words: str  # describes the change, after the name of the class

    def p_value(self, cluster_size: float) -> float:
        """Returns the chance that a file which is exactly at the limit would do this badly.

        Both counts are taken as Poisson distributed, with answers changing together in clusters of `cluster_size`.
        """
        if self.worse - self.better <= self.allowed:
            return 1
        from scipy.special import chndtr

        # The difference of two Poisson counts has a Skellam distribution, whose tail is a noncentral chi-squared.
        each_way = self.by_chance / 2
        terms = (self.allowed + each_way, self.worse - self.better, each_way)
        return float(chndtr(*(2 * term / cluster_size for term in terms)))


@dataclass
class _ClassTally:
    counts: Array = field(default_factory=lambda: np.zeros(_COUNTS_SHAPE, np.int64))
    source_rows: int = 0
    labelled_rows: int = 0
    squared_changes: int = 0  # summed over the rows

    @property
    def cluster_size(self) -> float:
        """How many answers typically change together. The pixels of one picture are not independent evidence."""
        changed = int(self.counts[1, 0].sum() + self.counts[0, 1].sum())
        return max(self.squared_changes / max(changed, 1), 1)

    def changes(self, tolerance: float, *, labelled: bool) -> Iterator[_Change]:
        """Yields a change for each way in which the class can get worse, by misses and by false alarms."""
        counts = self.counts
        dropped, added = counts[1, 0], counts[0, 1]
        by_source, by_candidate, right = int(counts[1].sum()), int(counts[:, 1].sum()), int(counts[1, ..., RIGHT].sum())
        allowed_alarms = _FALSE_ALARM_FACTOR * tolerance * by_candidate
        if labelled:
            lost, gained = int(dropped[:, RIGHT].sum()), int(added[:, RIGHT].sum())
            words = f"is found {right - lost + gained:,} times where the source finds it {right:,} times"
            yield _Change(lost, gained, int(dropped[1, RIGHT]) + gained, tolerance * right, words)
            new_alarms, removed_alarms = int(added[:, WRONG].sum()), int(dropped[:, WRONG].sum())
            net_alarms = new_alarms - removed_alarms
            words = f"has {net_alarms:,} more false alarms than in the source, among {by_candidate:,} answers"
            yield _Change(new_alarms, removed_alarms, int(added[1, WRONG]) + removed_alarms, allowed_alarms, words)
        # If the labels confirm under half of the source's answers, the candidate is also compared with the source.
        if not labelled or 2 * right < by_source:
            (lost, lost_ties), (new_alarms, gained_ties) = dropped.sum(axis=1).tolist(), added.sum(axis=1).tolist()
            words = f"keeps {by_source - lost - lost_ties:,} of the source's {by_source:,} answers"
            yield _Change(lost, 0, 0, tolerance * by_source, words)
            allowed = max(tolerance, _MAX_LOSS_WITH_TIES) * by_source
            yield _Change(lost + lost_ties, gained_ties, lost_ties + gained_ties, allowed, words)
            yield _Change(
                new_alarms,
                0,
                0,
                allowed_alarms,
                f"makes up {by_candidate:,} of the answers, against {by_source:,} of the source's",
            )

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
    """Counts what happens to the answers of each class of one output."""

    def __init__(self, output: str) -> None:
        self.output = output
        self.classes: defaultdict[int, _ClassTally] = defaultdict(_ClassTally)

    def add(self, answers: Answers) -> None:
        kinds = np.ravel_multi_index(answers[1:], _COUNTS_SHAPE)
        codes, counts = np.unique(answers.classes * math.prod(_COUNTS_SHAPE) + kinds, return_counts=True)
        in_row: defaultdict[int, Counter[int]] = defaultdict(Counter)
        for code, count in zip(codes.tolist(), counts.tolist(), strict=True):
            index, kind = divmod(code, math.prod(_COUNTS_SHAPE))
            in_row[index][kind] = count
        for index, by_kind in in_row.items():
            row = np.zeros(_COUNTS_SHAPE, np.int64)
            row.flat[list(by_kind)] = list(by_kind.values())
            total = self.classes[index]
            total.counts += row
            total.source_rows += bool(row[1].any())
            total.labelled_rows += bool(row[..., RIGHT].any())
            total.squared_changes += int(row[1, 0].sum() + row[0, 1].sum()) ** 2

    def rows(self, *, labelled: bool) -> dict[int, int]:
        """Returns how many rows show each class."""
        return {
            index: tally.figures(self.output, index, labelled=labelled).rows for index, tally in self.classes.items()
        }


class ClassFinding(NamedTuple):
    figures: ClassFigures
    words: str  # what is wrong with the class; it means nothing if the verdict is `kept`


def class_findings(outputs: list[ClassCounts], labelled_output: str | None, limit: float | None) -> list[ClassFinding]:
    """Returns a finding for each class, the worst first. `limit` is the share of its answers that a class must keep."""
    classes = [(counts.output, index, tally) for counts in outputs for index, tally in sorted(counts.classes.items())]
    ranked = []
    for output, index, tally in classes:
        labelled = output == labelled_output
        changes = () if limit is None else tally.changes(1 - limit, labelled=labelled)
        p_value, words = min(
            ((change.p_value(tally.cluster_size), change.words) for change in changes), default=(1.0, "")
        )
        # The Bonferroni correction: among many classes, some look bad by chance alone.
        corrected_p = min(p_value * len(classes), 1)
        figures = tally.figures(output, index, labelled=labelled, forgive_ties=corrected_p == 1)
        if corrected_p < 1:
            figures = figures.model_copy(update={"verdict": "lost" if corrected_p < _SIGNIFICANCE else "unclear"})
        if figures.rows or corrected_p < 1:
            ranked.append(((corrected_p, figures.recall_interval()[1], figures.rows), ClassFinding(figures, words)))
    # An output that can be read in two ways has two findings for a class, and the worse one stays.
    worst: dict[tuple[str, int], ClassFinding] = {}
    for _, finding in sorted(ranked, key=lambda entry: entry[0]):
        worst.setdefault((finding.figures.output, finding.figures.index), finding)
    return list(worst.values())
