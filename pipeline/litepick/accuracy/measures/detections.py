"""Compares lists of detected objects as sets, since two scores that swap places reorder every output."""

from collections.abc import Iterator

import numpy as np

from litepick.accuracy.answers import UNLABELLED, Answers
from litepick.accuracy.differences import Differences
from litepick.accuracy.measures.measure import Agreement, Measure, Pair, disagreement
from litepick.accuracy.per_class import ClassCounts
from litepick.accuracy.roles.detections import CONFIDENT_SCORE, class_indices
from litepick.config.accuracy import AccuracySettings
from litepick.records.roles import DetectionList, Detections
from litepick.records.rows import Array, Row

# An object that one model scores confidently must be in the other's list too, where this lower score is enough.
_MATCH_SCORE = 0.3
_MIN_IOU = 0.5
_TOLERATED_CHANGE = 0.5  # the share of one picture's objects that may change


class DetectionsMeasure(Measure):
    """Measures the boxes and the classes of a list together. Its scores and its count are judged as plain numbers."""

    row_error_is = "of its objects"
    agreement: Agreement
    counts: ClassCounts

    def __init__(self, name: str, role: Detections, differences: Differences) -> None:
        super().__init__(name, role, differences)
        assert role.listed
        self._listed = role.listed
        self.agreement, self.counts = Agreement("detected objects"), ClassCounts(name)

    def add(self, pair: Pair) -> None:
        super().add(pair)
        self.agreement.add(self._matches(pair))
        self.counts.add(self._detected(pair.output, pair.reference))

    def _detected(self, output: Row, reference: Row) -> Answers:
        """Lists the objects that the source is confident of, and then the objects that only the candidate has."""
        source_classes, kept = _find_objects(self._listed, reference, output)
        candidate_classes, in_source = _find_objects(self._listed, output, reference)
        classes = class_indices(np.concatenate([source_classes, candidate_classes[~in_source]]))
        by_source = np.arange(len(classes)) < len(source_classes)
        by_candidate = np.concatenate([kept, ~in_source[~in_source]])
        return Answers(classes, by_source, by_candidate, np.zeros_like(by_source), np.full(len(classes), UNLABELLED))

    def row_error(self, pair: Pair) -> float:
        matches = self._matches(pair)
        return 1 - float(matches.mean()) if matches.size else 0

    @property
    def row_scale(self) -> float:
        return 1

    def tolerance(self, limits: AccuracySettings) -> float | None:
        return None if limits.min_agreement is None else _TOLERATED_CHANGE

    def figures(self) -> dict[str, float]:
        return {"agreement": self.agreement.rate} if self.agreement.total else {}

    def problems(self, limits: AccuracySettings) -> Iterator[str]:
        return disagreement(self.agreement, limits)

    def _matches(self, pair: Pair) -> Array:
        """Returns, for each object that either model is confident of, whether the other model has it too."""
        sides = (pair.reference, pair.output), (pair.output, pair.reference)
        return np.concatenate([_find_objects(self._listed, wanted, among)[1] for wanted, among in sides])


def _find_objects(names: DetectionList, wanted: Row, among: Row) -> tuple[Array, Array]:
    """Returns the class of each confident object in `wanted`, and whether `among` has that object."""
    sure, seen = wanted[names.scores][0] >= CONFIDENT_SCORE, among[names.scores][0] >= _MATCH_SCORE
    same_class = wanted[names.classes][0][sure, np.newaxis] == among[names.classes][0][seen]
    overlap = _iou(wanted[names.boxes][0][sure], among[names.boxes][0][seen])
    return wanted[names.classes][0][sure], np.asarray((same_class & (overlap >= _MIN_IOU)).any(axis=1))


def _iou(first: Array, second: Array) -> Array:
    """Returns the intersection over union of each pair of boxes. A box is given as two corners."""
    first, second = first[:, np.newaxis].astype(np.float64), second[np.newaxis].astype(np.float64)
    sides = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
    shared = np.maximum(sides, 0).prod(axis=-1)
    areas = (first[..., 2:] - first[..., :2]).prod(axis=-1) + (second[..., 2:] - second[..., :2]).prod(axis=-1)
    overlap = shared / np.maximum(areas - shared, 1e-12)
    return np.where((first == second).all(axis=-1), 1.0, overlap)  # a box of no area still matches itself
