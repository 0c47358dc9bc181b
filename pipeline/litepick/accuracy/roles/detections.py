"""Recognises a detector's outputs, either as a finished list of objects or as raw candidates."""

from collections.abc import Mapping

import numpy as np

from litepick.accuracy.listed_objects import listed_objects
from litepick.accuracy.roles.evidence import Evidence
from litepick.records.roles import DetectionList
from litepick.records.rows import Array, Row

CONFIDENT_SCORE = 0.5  # an object counts as detected from this score on
_MIN_CANDIDATES = 64
_BOX_AND_SCORE = 5  # how many numbers a box and its score take


def recognise_list(outputs: Mapping[str, Evidence]) -> DetectionList | None:
    """Looks for boxes of shape [1, N, 4], with whole-numbered classes and falling scores of shape [1, N]."""
    for boxes, shape in ((name, evidence.shape) for name, evidence in outputs.items()):
        if len(shape) != 3 or shape[0] != 1 or shape[2] != 4:
            continue
        lists = {name: evidence.values for name, evidence in outputs.items() if evidence.shape == shape[:2]}
        classes = [name for name, values in lists.items() if np.array_equal(values, np.round(values))]
        scores = [name for name, values in lists.items() if name not in classes and (np.diff(values) <= 0).all()]
        if len(classes) == len(scores) == 1:
            return DetectionList(boxes=boxes, classes=classes[0], scores=scores[0])
    return None


def holds_candidates(evidence: Evidence, outputs: Mapping[str, Evidence]) -> bool:
    """Returns whether the output is a detector's raw head, with a row for each of many candidates.

    Such an output is joined from several scales, or comes with an output of boxes.
    """
    if not _takes_picture(evidence) or len(evidence.shape) != 3 or max(evidence.shape) < _MIN_CANDIDATES:
        return False
    has_boxes = any(other.shape == (*evidence.shape[:2], 4) for other in outputs.values())
    siblings = (other for other in outputs.values() if other.shape[:2] == evidence.shape[:2])
    return has_boxes or any(other.head == "concatenation" for other in siblings)


def could_be_grid(evidence: Evidence) -> bool:
    """Returns whether the output could be a detector's single grid, in which each cell joins a box and its scores."""
    is_joined_map = len(evidence.shape) == 4 and evidence.head == "concatenation"
    return _takes_picture(evidence) and is_joined_map and evidence.width >= _BOX_AND_SCORE


def _takes_picture(evidence: Evidence) -> bool:
    return any(values.ndim == 4 for row in evidence.inputs[:1] for values in row.values())


def confident_classes(names: DetectionList, outputs: Row) -> Array:
    """Returns the class of each object that the list scores confidently."""
    objects = listed_objects(names, outputs)
    return np.asarray(objects.classes[objects.scores >= CONFIDENT_SCORE])
