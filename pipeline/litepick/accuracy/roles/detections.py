"""Detections. A finished list is compared as a set, since two scores that swap places reorder every output."""

from collections.abc import Iterator, Mapping

import numpy as np

from litepick.accuracy.answers import MAX_CLASSES, UNLABELLED, Answers
from litepick.accuracy.differences import Differences
from litepick.accuracy.per_class import ClassCounts
from litepick.accuracy.roles.evidence import Evidence
from litepick.accuracy.roles.measure import Agreement, Measure, Pair, disagreement
from litepick.config.accuracy import AccuracySettings
from litepick.records.roles import DetectionList, Detections
from litepick.records.rows import Array, Row

# An object that one side scores confidently must be on the other side, where a lower score will do.
_CONFIDENT_SCORE = 0.5
_MATCH_SCORE = 0.3
_MIN_IOU = 0.5
_MIN_CANDIDATES = 64
_BOX_AND_SCORE = 5  # numbers
_TOLERATED_CHANGE = 0.5  # of one picture's objects


def recognise_list(outputs: Mapping[str, Evidence]) -> DetectionList | None:
    """Boxes [1, N, 4], with whole-numbered classes and falling scores, both [1, N]."""
    for boxes, shape in ((name, each.shape) for name, each in outputs.items()):
        if len(shape) != 3 or shape[0] != 1 or shape[2] != 4:
            continue
        lists = {name: each.values for name, each in outputs.items() if each.shape == shape[:2]}
        classes = [name for name, values in lists.items() if np.array_equal(values, np.round(values))]
        scores = [name for name, values in lists.items() if name not in classes and (np.diff(values) <= 0).all()]
        if len(classes) == len(scores) == 1:
            return DetectionList(boxes=boxes, classes=classes[0], scores=scores[0])
    return None


def holds_candidates(evidence: Evidence, outputs: Mapping[str, Evidence]) -> bool:
    """The raw head of a detector has a row for each of many candidates, joined from several scales or beside boxes."""
    if not _takes_picture(evidence) or len(evidence.shape) != 3 or max(evidence.shape) < _MIN_CANDIDATES:
        return False
    has_boxes = any(other.shape == (*evidence.shape[:2], 4) for other in outputs.values())
    siblings = (other for other in outputs.values() if other.shape[:2] == evidence.shape[:2])
    return has_boxes or any(other.head == "concatenation" for other in siblings)


def could_be_grid(evidence: Evidence) -> bool:
    """The raw head of a detector with one scale joins a box and its scores in each cell of a grid."""
    is_joined_map = len(evidence.shape) == 4 and evidence.head == "concatenation"
    return _takes_picture(evidence) and is_joined_map and evidence.width >= _BOX_AND_SCORE


def _takes_picture(evidence: Evidence) -> bool:
    return any(values.ndim == 4 for row in evidence.inputs[:1] for values in row.values())


class DetectionsMeasure(Measure):
    """It stands for the boxes and the classes of a list together. The scores and the count are plain numbers."""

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
        self.counts.add(self.detected(pair.output, pair.reference))

    def detected(self, output: Row, reference: Row) -> Answers:
        """The objects that the source is confident of, and then those that only the candidate has."""
        wanted, kept = _found(self._listed, reference, output)
        given, known = _found(self._listed, output, reference)
        classes = np.clip(np.concatenate([wanted, given[~known]]), -1, MAX_CLASSES).astype(np.int64)
        by_source = np.arange(len(classes)) < len(wanted)
        by_candidate = np.concatenate([kept, ~known[~known]])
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
        """For each object that either side is confident of, whether the other has it too."""
        sides = (pair.reference, pair.output), (pair.output, pair.reference)
        return np.concatenate([_found(self._listed, wanted, among)[1] for wanted, among in sides])


def _found(names: DetectionList, wanted: Row, among: Row) -> tuple[Array, Array]:
    """The class of each confident object in `wanted`, and whether `among` has it."""
    sure, seen = wanted[names.scores][0] >= _CONFIDENT_SCORE, among[names.scores][0] >= _MATCH_SCORE
    same_class = wanted[names.classes][0][sure, np.newaxis] == among[names.classes][0][seen]
    overlap = _iou(wanted[names.boxes][0][sure], among[names.boxes][0][seen])
    return wanted[names.classes][0][sure], np.asarray((same_class & (overlap >= _MIN_IOU)).any(axis=1))


def _iou(these: Array, those: Array) -> Array:
    """Intersection over union of each pair of boxes, given as two corners."""
    these, those = these[:, np.newaxis].astype(np.float64), those[np.newaxis].astype(np.float64)
    sides = np.minimum(these[..., 2:], those[..., 2:]) - np.maximum(these[..., :2], those[..., :2])
    shared = np.maximum(sides, 0).prod(axis=-1)
    areas = (these[..., 2:] - these[..., :2]).prod(axis=-1) + (those[..., 2:] - those[..., :2]).prod(axis=-1)
    overlap = shared / np.maximum(areas - shared, 1e-12)
    return np.where((these == those).all(axis=-1), 1.0, overlap)  # a box of no area still matches itself
