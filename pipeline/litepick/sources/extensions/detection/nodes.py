"""Builds the nodes that decode a detector's outputs. Every tensor has a fixed shape.

A GPU takes only the largest run of nodes that it supports, and it has no TOPK_V2. So all that can be done for every
candidate comes before the ranking, where it joins the model's own layers, and only a few nodes follow it.

YOLO's candidates are suppressed by TFLite's own post-processing op. NON_MAX_SUPPRESSION knows no classes, and the usual
remedy of moving each class's boxes far apart would leave no digits for the boxes themselves in half precision.
"""

from collections.abc import Mapping

import numpy as np

from litepick.sources.extensions.detection.layout import BOX_SIZE, FIRST_CLASS_COLUMN, LOWEST_SCORE, Layout
from litepick.tflite.adding import NodeAdder
from litepick.tflite.detection_op import (
    EMPTY_CLASS_COUNT,
    EMPTY_CLASSES,
    ONE_CLASS_PER_BOX,
    POST_PROCESSING_OP,
    set_options,
)
from litepick.tflite.tensor import Shape, Tensor, constant, constant_of_numbers

Detections = tuple[Tensor, Tensor, Tensor]  # boxes, classes and scores

# Each row gives one number of the result, from the four numbers of a raw box.
_TO_CORNERS = {
    "cxcywh": [[0, 1, 0, -0.5], [1, 0, -0.5, 0], [0, 1, 0, 0.5], [1, 0, 0.5, 0]],
    "xywh": [[0, 1, 0, 0], [1, 0, 0, 0], [0, 1, 0, 1], [1, 0, 1, 0]],
    "xyxy": [[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]],
    "yxyx": [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]],
}
_CORNERS_TO_CENTRE_AND_SIZE = [[0.5, 0, 0.5, 0], [0, 0.5, 0, 0.5], [-1, 0, 1, 0], [0, -1, 0, 1]]
_LOWEST_CENTRE_AND_SIZE = [-100, -100, 0, 0]  # in shares of the picture; the op fails on a negative size
# LiteRT 2's GPU packs values in groups of this many. Its TOPK_V2 needs whole groups, and its ARG_MAX at least one.
_GPU_GROUP = 4


class DecodingNodes:
    def __init__(self, adder: NodeAdder, layout: Layout) -> None:
        self._adder, self._op, self._layout = adder, adder.op, layout

    def add(self, tensors: Mapping[str, Tensor]) -> Detections:
        """Adds the nodes after the raw outputs, whose tensors must have their true shapes."""
        raw = self._layout.raw
        floats = {name: self._as_float(tensors[name]) for name in sorted(raw.names)}
        boxes, scores = floats[raw.boxes], floats[raw.scores]
        if raw.classes:
            rows = (1, scores.size)
            columns = (self._reshape(tensor, rows) for tensor in (floats[raw.classes], scores))
            return self._best_of_list(self._reshape(boxes, (*rows, BOX_SIZE)), *columns)
        if raw.form == "end_to_end":
            columns = (self._column(boxes, column) for column in (BOX_SIZE + 1, BOX_SIZE))
            return self._best_of_list(self._slice(boxes, 2, 0, BOX_SIZE), *columns)
        if raw.form == "detr":
            return self._detr(boxes, scores)
        if raw.form == "detr_sigmoid":
            return self._detr_sigmoid(boxes, scores)
        return self._yolo(boxes)

    def _best_of_list(self, boxes: Tensor, classes: Tensor, scores: Tensor) -> Detections:
        corners = self._corners(boxes)
        best, rows = self._top(self._op("RELU", [scores], scores.shape), self._layout.max_detections)
        return self._pick(corners, rows), self._pick(classes, rows), best

    def _detr(self, boxes: Tensor, logits: Tensor) -> Detections:
        corners = self._corners(boxes)
        by_class = self._slice(self._op("SOFTMAX", [logits], logits.shape, beta=1.0), 2, 0, logits.shape[2] - 1)
        scores, rows = self._top(self._max(by_class, 2), self._layout.max_detections)
        return self._pick(corners, rows), self._as_float(self._arg_max(self._pick(by_class, rows))), scores

    def _detr_sigmoid(self, boxes: Tensor, logits: Tensor) -> Detections:
        corners = self._corners(boxes)
        flat = self._reshape(self._op("LOGISTIC", [logits], logits.shape), (1, logits.size))
        scores, places = self._top(flat, self._layout.max_detections)
        class_count = constant_of_numbers([logits.shape[2]])
        rows = self._op("FLOOR_DIV", [places, class_count], places.shape, "int32")
        classes = self._op("FLOOR_MOD", [places, class_count], places.shape, "int32")
        return self._pick(corners, rows), self._as_float(classes), scores

    def _yolo(self, raw: Tensor) -> Detections:
        form, channels_first = self._layout.raw.form, self._layout.raw.channels_first
        channel_axis, candidate_axis = (1, 2) if channels_first else (2, 1)

        def by_candidate(tensor: Tensor) -> Tensor:
            if not channels_first:
                return tensor
            return self._op("TRANSPOSE", [tensor, constant_of_numbers([0, 2, 1])], (1, *tensor.shape[:0:-1]))

        raw_boxes = by_candidate(self._slice(raw, channel_axis, 0, BOX_SIZE))
        boxes = self._combine(raw_boxes, np.array(_CORNERS_TO_CENTRE_AND_SIZE) @ self._to_corners())
        lowest = constant_of_numbers(_LOWEST_CENTRE_AND_SIZE, dtype="float32")
        boxes = self._op("MAXIMUM", [boxes, lowest], boxes.shape)
        by_class = self._slice(raw, channel_axis, FIRST_CLASS_COLUMN[form], raw.shape[channel_axis])
        if form == "yolov5":
            objectness = self._slice(raw, channel_axis, BOX_SIZE, BOX_SIZE + 1)
            by_class = self._op("MUL", [by_class, objectness], by_class.shape)
        _, rows = self._top(self._max(by_class, channel_axis), self._layout.max_candidates)
        by_class = by_candidate(self._pick(by_class, rows, candidate_axis))
        by_class = self._pad_classes(by_class, EMPTY_CLASS_COUNT, 0)

        # A candidate has only its best class, so its scores for the others become 0.
        one, zero = (constant_of_numbers([value], (), "float32") for value in (1, 0))
        operands = [self._arg_max(by_class), constant_of_numbers([by_class.shape[2]], ()), one, zero]
        is_best = self._op("ONE_HOT", operands, by_class.shape, axis=-1)
        best_only = self._op("MUL", [is_best, by_class], by_class.shape)
        boxes, classes, scores = self._suppress(self._pick(boxes, rows), best_only)
        # The ReLU leaves the unused places at 0.
        operands = [classes, constant_of_numbers([EMPTY_CLASS_COUNT], (), "float32")]
        return boxes, self._op("SUB", operands, classes.shape, fused_activation_function="RELU"), scores

    def _suppress(self, boxes: Tensor, scores: Tensor) -> Detections:
        """Passes the centres and sizes as the op's anchors, with offsets of zero, which leave them as they are."""
        layout, (_, count, class_count) = self._layout, scores.shape
        anchors = self._reshape(boxes, (count, BOX_SIZE))
        length = layout.max_detections
        results = [((1, length, BOX_SIZE), "float32"), *[((1, length), "float32")] * 2, ((1,), "float32")]
        offsets = constant(np.zeros(boxes.shape, np.float32))
        boxes, classes, scores, _ = self._adder.op_with_outputs(POST_PROCESSING_OP, [offsets, scores, anchors], results)
        options = {
            **{"max_detections": length, "detections_per_class": length, "max_classes_per_detection": 1},
            **{"num_classes": class_count, "use_regular_nms": True},
            **{ONE_CLASS_PER_BOX: True, EMPTY_CLASSES: EMPTY_CLASS_COUNT},
            **{"nms_score_threshold": LOWEST_SCORE, "nms_iou_threshold": layout.max_overlap},
            **{f"{number}_scale": 1.0 for number in "yxhw"},
        }
        node = self._adder.subgraph.producers[boxes]
        node.is_custom = True
        set_options(node, options)
        return boxes, classes, scores

    def _to_corners(self) -> np.ndarray:
        """Returns the matrix that turns a raw box into its top, left, bottom and right, as shares of the picture."""
        sides = np.tile(self._layout.units_per_side, 2)
        return np.asarray(np.array(_TO_CORNERS[self._layout.order]) / sides[:, np.newaxis])

    def _corners(self, raw_boxes: Tensor) -> Tensor:
        return self._combine(raw_boxes, self._to_corners())

    def _combine(self, boxes: Tensor, matrix: np.ndarray) -> Tensor:
        """Multiplies each box by a matrix that has one or two numbers in each row.

        A dense layer would do that in one node, but it would be quantized as one of the model's own layers.
        """
        columns_by_size = np.argsort(-np.abs(matrix), axis=1, kind="stable")
        terms = []
        for columns in columns_by_size.T[: np.count_nonzero(matrix, axis=1).max()]:
            picked = self._op("GATHER", [boxes, constant(columns.astype(np.int32))], boxes.shape, axis=2)
            factors = constant(matrix[np.arange(BOX_SIZE), columns].astype(np.float32))
            terms.append(self._op("MUL", [picked, factors], boxes.shape))
        return self._op("ADD", terms, boxes.shape) if len(terms) > 1 else terms[0]

    def _top(self, scores: Tensor, limit: int) -> tuple[Tensor, Tensor]:
        """Returns the highest scores, and their places. No score may be negative."""
        count = min(limit, scores.size)
        if padding := -scores.size % _GPU_GROUP:
            # Of equal scores the first one wins, so the padding is never chosen.
            widths = constant_of_numbers([0, 0, 0, padding], (2, 2))
            scores = self._op("PAD", [scores, widths], (1, scores.size + padding))
        results = [((1, count), "float32"), ((1, count), "int32")]
        best, places = self._adder.op_with_outputs("TOPK_V2", [scores, constant_of_numbers([count], ())], results)
        return best, places

    def _as_float(self, tensor: Tensor) -> Tensor:
        if tensor.dtype == "float32":
            return tensor
        return self._op("DEQUANTIZE" if tensor.scale or tensor.dtype == "float16" else "CAST", [tensor], tensor.shape)

    def _reshape(self, tensor: Tensor, shape: Shape) -> Tensor:
        if tensor.shape == shape:
            return tensor
        return self._op("RESHAPE", [tensor, constant_of_numbers(shape)], shape, tensor.dtype)

    def _slice(self, tensor: Tensor, axis: int, start: int, stop: int) -> Tensor:
        begin, shape = _replaced((0,) * tensor.rank, axis, start), _replaced(tensor.shape, axis, stop - start)
        return self._op("SLICE", [tensor, constant_of_numbers(begin), constant_of_numbers(shape)], shape)

    def _column(self, table: Tensor, column: int) -> Tensor:
        return self._reshape(self._slice(table, 2, column, column + 1), table.shape[:2])

    def _pick(self, tensor: Tensor, places: Tensor, axis: int = 1) -> Tensor:
        shape = _replaced(tensor.shape, axis, places.size)
        return self._op("GATHER", [tensor, places], shape, axis=axis, batch_dims=1)

    def _max(self, tensor: Tensor, axis: int) -> Tensor:
        shape = _replaced(tensor.shape, axis, 1)
        highest = self._op("REDUCE_MAX", [tensor, constant_of_numbers([axis])], shape, keep_dims=True)
        return self._reshape(highest, (1, highest.size))

    def _pad_classes(self, scores: Tensor, before: int, after: int) -> Tensor:
        widths = constant_of_numbers([0, 0, 0, 0, before, after], (3, 2))
        return self._op("PAD", [scores, widths], _replaced(scores.shape, 2, before + scores.shape[2] + after))

    def _arg_max(self, scores: Tensor) -> Tensor:
        if scores.shape[2] < _GPU_GROUP:
            scores = self._pad_classes(scores, 0, _GPU_GROUP - scores.shape[2])
        operands = [scores, constant_of_numbers([2], ())]
        return self._op("ARG_MAX", operands, scores.shape[:2], "int32", output_type="int32")


def _replaced(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])
