"""Measures classes and masks. The app reads the best class, and compares its score with a threshold."""

from collections.abc import Iterator

import numpy as np

from litepick.accuracy.answers import (
    CONFIDENT,
    class_count,
    compare_answers,
    has_countable_classes,
    near_ties,
    probabilities,
    top_classes,
)
from litepick.accuracy.differences import Differences
from litepick.accuracy.measures.measure import Agreement, Measure, Pair, disagreement, over_limit
from litepick.accuracy.per_class import ClassCounts
from litepick.config.accuracy import AccuracySettings
from litepick.records.roles import Classes
from litepick.records.rows import Array

# Scores are judged in bands, each with this multiple of the limit. The same error in the logits moves a confident score
# far less than an unsure one, and a made-up row is picked where the model is at its most sensitive.
_BANDS = (
    ("where the source's are near 0", 1 / 3),
    ("where the source is unsure", 1),
    ("where the source's are near 1", 1 / 3),
    ("on blends of two samples, where the source is unsure", 2),
)
_MIN_SCORES = 8  # a band with fewer scores is averaged over this many, as if the missing ones had not moved
_TOLERATED_CHANGE = 0.2  # the share of one mask's pixels, or of one row's indices, that may change


class AnswersMeasure(Measure):
    """Measures the agreement with the source, overall and for each class. A mask or indices need no more."""

    row_error_is = "of its answers"
    role: Classes

    def __init__(self, name: str, role: Classes, differences: Differences, examples: list[Array]) -> None:
        super().__init__(name, role, differences)
        self.agreement = Agreement(f"answers of {name!r}") if role.exclusive else None
        if has_countable_classes(role, examples):
            self.counts = ClassCounts(name)
        self._as_probabilities = Differences((1, class_count(role) if role.scores == "logits" else 1))
        self._classes_seen: set[int] = set()

    def add(self, pair: Pair) -> None:
        super().add(pair)
        self.note_answers(pair)
        role, output, reference = self.role, pair.output[self.name], pair.reference[self.name]
        if self.counts:
            self.counts.add(compare_answers(role, output, reference, pair.labels))
        if self.agreement:
            answers = top_classes(role, output)
            self.agreement.add(answers == top_classes(role, reference), near_ties(role, answers, reference))
        if role.scores == "logits" and role.exclusive:
            self._as_probabilities.add(probabilities(role, output), probabilities(role, reference))

    def note_answers(self, pair: Pair) -> None:
        """Records which classes the source gives on this row, for an output that answers yes or no."""
        if self._is_yes_or_no:
            best = probabilities(self.role, pair.reference[self.name]).max(axis=0)
            self._classes_seen.update(np.flatnonzero(best >= 0.5).tolist())

    @property
    def answer_never_given(self) -> str | None:
        """The answer that the source gave on no row, in words. It is None unless a score stayed on one side of 0.5."""
        if not self._is_yes_or_no:
            return None
        if self.role.exclusive:
            return next((f"class {index}" for index in (1, 0) if index not in self._classes_seen), None)
        return None if self._classes_seen else "any class"

    @property
    def _is_yes_or_no(self) -> bool:
        return class_count(self.role) == 2 or not self.role.exclusive

    def row_error(self, pair: Pair) -> float:
        output, reference = pair.output[self.name], pair.reference[self.name]
        if self.role.exclusive:
            return float(np.mean(top_classes(self.role, output) != top_classes(self.role, reference)))
        return float(np.mean((probabilities(self.role, output) > 0.5) != (probabilities(self.role, reference) > 0.5)))

    @property
    def row_scale(self) -> float:
        return 1

    def tolerance(self, limits: AccuracySettings) -> float | None:
        return None if limits.min_agreement is None else _TOLERATED_CHANGE

    def figures(self) -> dict[str, float]:
        by_name = {"agreement": self.agreement.rate} if self.agreement else {}
        if self.role.scores != "indices":
            by_name["error"] = self._error
        if not self.role.exclusive and (worst := self.differences.worst_channel):
            by_name["channel_error"] = worst.error
        return by_name

    def problems(self, limits: AccuracySettings) -> Iterator[str]:
        yield from disagreement(self.agreement, limits)
        if self.role.scores != "indices":
            yield from over_limit(self._error, limits, "max_error", f"{self.name!r} is off by", "of its spread")
        # Classes that exclude each other share one scale, and one near-tie can be most of a rare class's spread.
        if not self.role.exclusive and (worst := self.differences.worst_channel):
            before = f"{worst.place} of {self.name!r} is off by"
            yield from over_limit(worst.error, limits, "max_channel_error", before, "of its own spread")

    @property
    def _error(self) -> float:
        """The smaller of the errors of the logits and of their softmax.

        Clipping the logit of a class that is certain anyway changes no probability.
        """
        return min(
            differences.error for differences in (self.differences, self._as_probabilities) if differences.by_row
        )


class ScoresMeasure(AnswersMeasure):
    """Compares a classifier's probabilities as well as its answers.

    Any file agrees on easy samples, so the unsure scores are judged separately.
    """

    row_error_is = "in a probability"

    def __init__(self, name: str, role: Classes, differences: Differences, examples: list[Array]) -> None:
        super().__init__(name, role, differences, examples)
        # For each band: how many scores it has, and the sum of their moves.
        self._scores, self._moves = np.zeros((2, len(_BANDS)))

    def add(self, pair: Pair) -> None:
        super().add(pair)
        scores, moves = self._scores_and_moves(pair)
        bands = np.digitize(scores, (1 - CONFIDENT, CONFIDENT))
        self._scores += np.bincount(bands, minlength=len(_BANDS))
        self._moves += np.bincount(bands, moves, minlength=len(_BANDS))

    def add_borderline(self, pair: Pair) -> None:
        self._scores[-1] += 1
        self._moves[-1] += self.row_error(pair)

    def row_error(self, pair: Pair) -> float:
        return float(self._scores_and_moves(pair)[1].max())

    def tolerance(self, limits: AccuracySettings) -> float | None:
        # A single row moves further than the mean does, so it is allowed three times the limit.
        return limits.max_score_error and 3 * limits.max_score_error

    def figures(self) -> dict[str, float]:
        return super().figures() | {"score_error": float(self._mean_moves.max())}

    def problems(self, limits: AccuracySettings) -> Iterator[str]:
        yield from super().problems(limits)
        limit = limits.max_score_error
        for (where, factor), move in zip(_BANDS, self._mean_moves.tolist(), strict=True):
            if limit and move > limit * factor:
                allowed = "" if factor == 1 else f", which allows {limit * factor:.2g} there"
                problem = f"the probabilities of {self.name!r} move by {move:.2g} on average {where}"
                yield f"{problem} (accuracy.max_score_error is {limit}{allowed})"

    @property
    def _mean_moves(self) -> Array:
        return np.asarray(self._moves / np.maximum(self._scores, _MIN_SCORES))

    def _scores_and_moves(self, pair: Pair) -> tuple[Array, Array]:
        """Returns the source's scores, and how far the candidate's are from each.

        Where classes exclude each other, each position gives only its best score and its largest move.
        """
        output, reference = (probabilities(self.role, row[self.name]) for row in (pair.output, pair.reference))
        moves = np.abs(output - reference)
        if not self.role.exclusive:
            return reference.ravel(), moves.ravel()
        # Either of two classes may be the rare one. Taking the second one's score puts them in different bands.
        return reference[:, 1] if self.role.width <= 2 else reference.max(axis=1), moves.max(axis=1)
