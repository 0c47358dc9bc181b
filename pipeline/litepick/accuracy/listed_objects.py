"""Reads a detector's list of objects, and compares two lists whose orders may differ."""

import numpy as np

from litepick.accuracy.answers import MAX_CLASSES
from litepick.accuracy.average_precision import Objects, iou
from litepick.records.roles import DetectionList
from litepick.records.rows import Array, Row

MIN_IOU = 0.5  # two boxes that overlap this much show the same object


def listed_objects(names: DetectionList, outputs: Row) -> Objects:
    """Returns every place of the list. An unused one has a score of 0."""
    # The classes are clipped so that a broken output cannot overflow the counts.
    classes = np.clip(np.round(outputs[names.classes].ravel()), -1, MAX_CLASSES).astype(np.int64)
    scores = outputs[names.scores].ravel()
    if names.count:  # the places past it may hold the objects of an earlier picture
        scores = np.where(np.arange(len(scores)) < outputs[names.count].item(), scores, 0)
    return Objects(outputs[names.boxes].reshape(-1, 4), classes, scores)


def detected_objects(names: DetectionList, outputs: Row) -> Objects:
    objects = listed_objects(names, outputs)
    return objects.where(objects.scores > 0)


def same_objects(first: Objects, second: Objects) -> Array:
    """Returns, for each pair of objects, whether they have the same class and overlap enough."""
    return np.asarray((first.classes[:, np.newaxis] == second.classes) & (iou(first.boxes, second.boxes) >= MIN_IOU))


def comparable_scores(names: DetectionList, output: Row, reference: Row) -> tuple[Array, Array]:
    """Returns the candidate's scores and the reference's, both in the reference's order.

    One object more or less moves every later score by a place. So each of the reference's scores is set against the
    candidate's at the same place or for the same object, whichever is nearer.
    """
    candidate, expected = listed_objects(names, output), listed_objects(names, reference)
    is_comparable = same_objects(expected, candidate) | np.eye(len(expected.scores), dtype=bool)
    gaps = np.where(is_comparable, np.abs(expected.scores[:, np.newaxis] - candidate.scores), np.inf)
    shape = reference[names.scores].shape
    return candidate.scores[gaps.argmin(axis=1)].reshape(shape), expected.scores.reshape(shape)
