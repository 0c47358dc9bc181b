"""Builds non-maximum suppression as a loop of plain ops.

Core ML's own layer does not define how it treats ties and values at the thresholds.
"""

import numpy as np

from litepick.tflite.detection_op import ONE_CLASS_PER_BOX, POST_PROCESSING_OP, options_of
from litepick.variants.coreml.translate.control_flow import State, borrow, loop
from litepick.variants.coreml.translate.indexing import scatter
from litepick.variants.coreml.translate.op import Op, Translation
from litepick.variants.coreml.translate.reductions import find, reduce
from litepick.variants.coreml.translate.shapes import concatenate, part, take
from litepick.variants.coreml.translate.values import Unsupported, Value, binary, select, unary

_DROPPED = -60_000.0  # below any score, and within half precision


def _suppress(
    boxes: Value,
    scores: Value,
    alive: Value,
    max_boxes: int,
    overlap: Value,
    *,
    strict: bool,
    classes: Value | None = None,
) -> State:
    """Returns the chosen boxes' indices, padded with zeros to `max_boxes`, and their count.

    With `strict`, a box whose overlap is exactly `overlap` is kept. With `classes`, a box suppresses only those of its
    own class.
    """
    first, second = part(boxes, 1, 0, 2), part(boxes, 1, 2, 2)
    corners = binary("minimum", first, second), binary("maximum", first, second)

    def should_continue(state: State) -> Value:
        remaining, _, count = state
        any_left = binary("greater", reduce("max", remaining, [0]), _DROPPED)
        return binary("logical_and", any_left, binary("less", count, max_boxes))

    def step(state: State) -> State:
        remaining, chosen, count = state
        low, high = map(borrow, corners)
        best = find("argmax", remaining, 0).reshape([1])
        sides = binary("minimum", high, take(high, best, 0)) - binary("maximum", low, take(low, best, 0))
        shared, areas = (reduce("prod", value, [1]).reshape([-1]) for value in (unary("relu", sides), high - low))
        union = areas + take(areas, best, 0) - shared
        ratio = select(binary("greater", shared, 0), shared / union, 0)
        if classes is not None:
            ratio = select(binary("equal", borrow(classes), take(borrow(classes), best, 0)), ratio, 0)
        remaining = select(
            binary("greater" if strict else "greater_equal", ratio, borrow(overlap)), _DROPPED, remaining
        )
        return [scatter(remaining, best, Value.constant([_DROPPED])), scatter(chosen, count, best), count + 1]

    start = [select(alive, scores, _DROPPED), Value.constant(np.zeros(max_boxes, int)), Value.constant([0])]
    return loop(should_continue, step, start)[1:]


def _padded(values: Value, count: Value) -> Value:
    """Returns the values with zeros in the rows from `count` on."""
    rows = np.arange(values.shape[0]).reshape(-1, *[1] * (values.rank - 1))
    return select(binary("greater", count, rows), values, 0)


def _non_max_suppression(
    op: Op, boxes: Value, scores: Value, max_boxes: Value, overlap: Value, min_score: Value, sigma: Value | None = None
) -> State:
    if sigma and sigma.array().any():
        raise Unsupported("it is soft suppression")
    chosen, count = _suppress(
        boxes, scores, binary("greater", scores, min_score), max_boxes.ints()[0], overlap, strict=False
    )
    return [chosen, *([_padded(take(scores, chosen, 0), count)] if sigma else []), count.reshape([])]


def _detection_postprocess(op: Op, offsets: Value, scores: Value, anchors: Value) -> State:
    """Translates the last op of an SSD, which returns boxes, classes, scores and their count."""
    options = options_of(op.node)
    by_class = options.get("use_regular_nms")
    if (by_class and not options.get(ONE_CLASS_PER_BOX)) or options["max_classes_per_detection"] != 1:
        raise Unsupported("it keeps several classes per box")
    coded = part(offsets.reshape(offsets.shape[1:]), 1, 0, 4) / np.array(
        [options[f"{field}_scale"] for field in "yxhw"]
    )
    extents = part(anchors, 1, 2, 2)
    centres = part(coded, 1, 0, 2) * extents + part(anchors, 1, 0, 2)
    halves = unary("exp", part(coded, 1, 2, 2)) * (extents * 0.5)
    boxes = concatenate([centres - halves, centres + halves], 1)
    # If there is one class more than `num_classes`, the first is the background.
    scores = part(scores.reshape(scores.shape[1:]), 1, scores.shape[2] - options["num_classes"], options["num_classes"])
    best = reduce("max", scores, [1]).reshape([-1])
    alive, overlap = binary("greater_equal", best, options["nms_score_threshold"]), options["nms_iou_threshold"]
    classes, max_boxes = find("argmax", scores, 1), options["max_detections"]
    chosen, count = _suppress(
        boxes, best, alive, max_boxes, Value.constant(overlap), strict=True, classes=classes if by_class else None
    )
    detections = [_padded(take(value, chosen, 0), count) for value in (boxes, classes, best)]
    return [*(value.with_rank(value.rank + 1) for value in detections), count]


OPS: dict[str, Translation] = {
    "NON_MAX_SUPPRESSION_V4": _non_max_suppression,
    "NON_MAX_SUPPRESSION_V5": _non_max_suppression,
    POST_PROCESSING_OP: _detection_postprocess,
}
