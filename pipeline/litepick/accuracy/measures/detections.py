"""Compares lists of detected objects as sets, since two scores that swap places reorder every output."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from litepick.accuracy.answers import UNLABELLED, Answers
from litepick.accuracy.arithmetic import rms
from litepick.accuracy.average_precision import MeanAveragePrecision, Objects
from litepick.accuracy.differences import Differences
from litepick.accuracy.listed_objects import comparable_scores, detected_objects, same_objects
from litepick.accuracy.measures.measure import Agreement, Measure, Pair, disagreement
from litepick.accuracy.measures.numbers import NumbersMeasure
from litepick.accuracy.per_class import ClassCounts
from litepick.accuracy.roles.detections import CONFIDENT_SCORE
from litepick.config.accuracy import AccuracySettings
from litepick.records.roles import Detections
from litepick.records.rows import Array

# An object that one model scores confidently must be in the other's list too, where this lower score is enough.
_MATCH_SCORE = 0.3
_TOLERATED_CHANGE = 0.5  # the share of one picture's objects that may change


class DetectionsMeasure(Measure):
    """Measures the boxes and the classes of a list together. Its scores and its count are judged as plain numbers."""

    row_error_is = "of its objects"
    agreement: Agreement
    counts: ClassCounts

    def __init__(self, name: str, role: Detections, differences: Differences) -> None:
        super().__init__(name, role, differences)
        assert role.listed
        self.listed = role.listed
        self.agreement, self.counts = Agreement("detected objects"), ClassCounts(name)
        self._against_confident, self._against_best = MeanAveragePrecision(), MeanAveragePrecision()
        self.source_finds_objects = False  # on some row, it scores one highly enough for the app to show it

    def add(self, pair: Pair) -> None:
        super().add(pair)
        candidate, source = self._objects(pair)
        self.agreement.add(_matches(candidate, source))
        self.counts.add(_answers(candidate, source))
        confident = source.where(source.scores >= self.listed.min_score)
        self._against_confident.add(candidate, confident.boxes, confident.classes)
        self.source_finds_objects |= bool(confident.scores.size)
        if not self.source_finds_objects:
            best = source.where(source.scores == source.scores.max(initial=0))
            # The scores of different pictures are not ranked against each other, since none of them is confident.
            relative = candidate._replace(scores=candidate.scores / candidate.scores.max(initial=0))
            self._against_best.add(relative, best.boxes, best.classes)

    @cached_property
    def _map_against_source(self) -> float | None:
        """If the source is confident of no object, its best one in each picture stands in, so that boxes are judged."""
        return (self._against_confident if self.source_finds_objects else self._against_best).value

    def row_error(self, pair: Pair) -> float:
        matches = _matches(*self._objects(pair))
        return 1 - float(matches.mean()) if matches.size else 0

    @property
    def row_scale(self) -> float:
        return 1

    def tolerance(self, limits: AccuracySettings) -> float | None:
        return None if limits.min_agreement is None else _TOLERATED_CHANGE

    def figures(self) -> dict[str, float]:
        figures = {"agreement": self.agreement.rate} if self.agreement.total else {}
        return figures if (value := self._map_against_source) is None else figures | {"map_against_source": value}

    def problems(self, limits: AccuracySettings) -> Iterator[str]:
        yield from disagreement(self.agreement, limits)
        value, limit = self._map_against_source, limits.min_map_against_source
        if value is not None and limit is not None and value < limit:
            yield f"mAP on the source's boxes is only {value:.3f} (accuracy.min_map_against_source is {limit})"

    def _objects(self, pair: Pair) -> tuple[Objects, Objects]:
        return detected_objects(self.listed, pair.output), detected_objects(self.listed, pair.reference)


class ListedScoresMeasure(NumbersMeasure):
    """Measures the scores of a list as plain numbers, in the reference's order."""

    def __init__(self, name: str, role: Detections, differences: Differences, examples: list[Array]) -> None:
        super().__init__(name, role, differences, examples)
        assert role.listed
        self.listed = role.listed

    def row_error(self, pair: Pair) -> float:
        scores, expected = comparable_scores(self.listed, pair.output, pair.reference)
        return rms(scores.astype(float) - expected)


def _matches(candidate: Objects, source: Objects) -> Array:
    """Returns, for each object that either model is confident of, whether the other model has it too."""
    return np.concatenate([_find_objects(source, candidate)[1], _find_objects(candidate, source)[1]])


def _answers(candidate: Objects, source: Objects) -> Answers:
    """Lists the objects that the source is confident of, and then the objects that only the candidate has."""
    source_classes, kept = _find_objects(source, candidate)
    candidate_classes, in_source = _find_objects(candidate, source)
    classes = np.concatenate([source_classes, candidate_classes[~in_source]])
    by_source = np.arange(len(classes)) < len(source_classes)
    by_candidate = np.concatenate([kept, ~in_source[~in_source]])
    return Answers(classes, by_source, by_candidate, np.zeros_like(by_source), np.full(len(classes), UNLABELLED))


def _find_objects(wanted: Objects, among: Objects) -> tuple[Array, Array]:
    """Returns the class of each confident object in `wanted`, and whether `among` has that object."""
    sure, seen = wanted.where(wanted.scores >= CONFIDENT_SCORE), among.where(among.scores >= _MATCH_SCORE)
    return sure.classes, np.asarray(same_objects(sure, seen).any(axis=1))
