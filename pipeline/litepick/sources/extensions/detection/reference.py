"""Decodes a detector's outputs with NumPy, in the same steps as the post-processing of each form's own library."""

import numpy as np

from litepick.records.rows import Array, Row
from litepick.sources.extensions.detection.layout import BOX_SIZE, FIRST_CLASS_COLUMN, LOWEST_SCORE, Layout


def decode(layout: Layout, outputs: Row) -> tuple[Array, Array, Array]:
    """Returns the boxes, classes and scores of the best detections, each with a batch axis."""
    boxes = _corners(layout, layout.raw.table(outputs, layout.raw.boxes)[:, :BOX_SIZE])
    candidates, classes, scores = _scored_candidates(layout, outputs)
    best_first = np.argsort(-scores, kind="stable")
    boxes = boxes[candidates]
    if layout.max_overlap is None:
        kept = best_first[: layout.max_detections]
        length = len(kept)
    else:
        ranked = best_first[: layout.max_candidates]
        kept = _suppress(boxes, classes, ranked[scores[ranked] >= LOWEST_SCORE], layout)
        length = layout.max_detections
    return _padded(boxes[kept], length), _padded(classes[kept], length), _padded(scores[kept], length)


def _scored_candidates(layout: Layout, outputs: Row) -> tuple[Array, Array, Array]:
    """Returns the row of the raw boxes, the class and the score of everything that may become a detection."""
    raw = layout.raw
    table = raw.table(outputs, raw.scores)
    rows = np.arange(len(table))
    if raw.classes:
        return rows, raw.table(outputs, raw.classes)[:, 0], np.maximum(table[:, 0], 0)
    if raw.form == "end_to_end":
        return rows, table[:, BOX_SIZE + 1], np.maximum(table[:, BOX_SIZE], 0)
    if raw.form == "detr_sigmoid":  # a query may be reported with several classes
        rows, classes = np.divmod(np.arange(table.size), table.shape[1])
        return rows, classes, np.exp(-np.logaddexp(0, -table.ravel()))
    if raw.form == "detr":  # the last class stands for no object
        powers = np.exp(table - table.max(axis=1, keepdims=True))
        by_class = (powers / powers.sum(axis=1, keepdims=True))[:, :-1]
    else:
        objectness = table[:, BOX_SIZE, np.newaxis] if raw.form == "yolov5" else 1
        by_class = table[:, FIRST_CLASS_COLUMN[raw.form] :] * objectness
    return rows, by_class.argmax(axis=1), by_class.max(axis=1)


def _corners(layout: Layout, raw_boxes: Array) -> Array:
    """Returns the top, left, bottom and right of each box, as shares of the picture."""
    first, second = raw_boxes[:, :2], raw_boxes[:, 2:]
    if layout.order == "cxcywh":
        first, second = first - second / 2, first + second / 2
    elif layout.order == "xywh":
        second = first + second
    if layout.order != "yxyx":
        first, second = first[:, ::-1], second[:, ::-1]
    if layout.max_overlap is not None:  # suppression takes a box of negative size for an empty one at its centre
        centres = (first + second) / 2
        first, second = np.minimum(first, centres), np.maximum(second, centres)
    sides = np.tile(np.array(layout.units_per_side, np.float32), 2)
    return np.asarray(np.concatenate([first, second], axis=1) / sides)


def _suppress(boxes: Array, classes: Array, ranked: Array, layout: Layout) -> Array:
    """Keeps the best box, drops those of its class that overlap it too much, and repeats that with the rest."""
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    kept: list[int] = []
    while len(ranked) and len(kept) < layout.max_detections:
        best, others = ranked[0], ranked[1:]
        kept.append(best)
        sides = np.minimum(boxes[others, 2:], boxes[best, 2:]) - np.maximum(boxes[others, :2], boxes[best, :2])
        shared = np.maximum(sides, 0).prod(axis=1)
        overlaps = shared > layout.max_overlap * (areas[others] + areas[best] - shared)
        ranked = others[~(overlaps & (classes[others] == classes[best]))]
    return np.array(kept, int)


def _padded(values: Array, length: int) -> Array:
    padded = np.zeros((1, length, *values.shape[1:]), np.float32)
    padded[0, : len(values)] = values
    return padded
