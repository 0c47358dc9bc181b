"""COCO's mean average precision of boxes: its first figure, over all sizes and the overlaps from 0.5 to 0.95."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from litepick.records.rows import Array

COCO_OVERLAPS = np.linspace(0.5, 0.95, 10)
_RECALL_STEPS = np.linspace(0, 1, 101)
_MAX_DETECTIONS = 100  # of one class in one picture
_WRONG, _RIGHT, _IGNORED = 0, 1, 2


class Objects(NamedTuple):
    """The objects that a model finds in one picture. Each box is given as two corners."""

    boxes: Array
    classes: Array
    scores: Array

    def where(self, chosen: Array | slice) -> "Objects":
        return Objects(self.boxes[chosen], self.classes[chosen], self.scores[chosen])


class MeanAveragePrecision:
    def __init__(self, overlaps: Array = COCO_OVERLAPS) -> None:
        self._overlaps = overlaps
        self._true_counts: Counter[int] = Counter()
        # These two have an array for each picture, by class. An outcome has a column for each overlap.
        self._scores: defaultdict[int, list[Array]] = defaultdict(list)
        self._outcomes: defaultdict[int, list[Array]] = defaultdict(list)

    def add(self, detected: Objects, true_boxes: Array, true_classes: Array, crowds: Array | None = None) -> None:
        """Adds one picture. `crowds` marks the true boxes in which a detection is neither right nor wrong."""
        crowds = np.zeros(len(true_boxes), bool) if crowds is None else crowds
        self._true_counts.update(true_classes[~crowds].tolist())
        ranked = detected.where(np.argsort(-detected.scores, kind="stable"))
        overlaps = iou(ranked.boxes, true_boxes, crowds) * (ranked.classes[:, np.newaxis] == true_classes)
        outcomes = self._match(overlaps, crowds)
        for index in np.unique(ranked.classes).tolist():
            own = np.flatnonzero(ranked.classes == index)[:_MAX_DETECTIONS]
            self._scores[index].append(ranked.scores[own])
            self._outcomes[index].append(outcomes[own])

    @property
    def value(self) -> float | None:
        """The mean over the classes that have a true box, or None if no class has one."""
        by_class = [self._average_precision(index, count) for index, count in self._true_counts.items()]
        return float(np.mean(by_class)) if by_class else None

    def _match(self, overlaps: Array, crowds: Array) -> Array:
        """Gives each detection, the best first, the free true box that it overlaps most. A crowd is always free."""
        outcomes = np.full((len(overlaps), len(self._overlaps)), _WRONG, np.int8)
        is_free = np.tile(~crowds, (len(self._overlaps), 1))
        for row in np.flatnonzero((overlaps >= self._overlaps[0]).any(axis=1)):
            is_enough = overlaps[row] >= self._overlaps[:, np.newaxis]
            outcomes[row, (is_enough & crowds).any(axis=1)] = _IGNORED
            available = overlaps[row] * (is_enough & is_free)
            matched = np.flatnonzero(available.any(axis=1))
            # Of two equal overlaps, COCO takes the later box.
            is_free[matched, -1 - available[matched, ::-1].argmax(axis=1)] = False
            outcomes[row, matched] = _RIGHT
        return outcomes

    def _average_precision(self, index: int, true_count: int) -> float:
        if index not in self._scores:
            return 0
        best_first = np.argsort(-np.concatenate(self._scores[index]), kind="stable")
        by_overlap = []
        for outcomes in np.concatenate(self._outcomes[index])[best_first].T:
            right = np.cumsum(outcomes[outcomes != _IGNORED] == _RIGHT)
            precision = right / np.arange(1, len(right) + 1)
            # The precision at a recall is the best one at that or any higher recall, and 0 beyond the highest.
            best_from_here = np.maximum.accumulate(np.append(precision, 0)[::-1])[::-1]
            by_overlap.append(best_from_here[np.searchsorted(right / true_count, _RECALL_STEPS)].mean())
        return float(np.mean(by_overlap))


def iou(first: Array, second: Array, crowds: Array | bool = False) -> Array:
    """Returns the intersection over union of each pair of boxes.

    For those of `second` that are `crowds`, it returns the share of the first box that lies inside them.
    """
    first, second = first[:, np.newaxis].astype(np.float64), second[np.newaxis].astype(np.float64)
    sides = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
    shared = np.maximum(sides, 0).prod(axis=-1)
    first_area, second_area = ((boxes[..., 2:] - boxes[..., :2]).prod(axis=-1) for boxes in (first, second))
    overlap = shared / np.maximum(np.where(crowds, first_area, first_area + second_area - shared), 1e-12)
    return np.where((first == second).all(axis=-1), 1.0, overlap)  # a box of no area still matches itself
