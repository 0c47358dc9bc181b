"""Writes non-max suppression with built-in ops, and pads a varying number of detections to a fixed size."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from litepick.records.detector import Detector
from litepick.sources.tensorflow.rebuild import Function, ancestors, constant_of, rebuild

# Ops whose outputs have one row for each thing that they select.
SELECTING_OPS = {"Where", *(f"NonMaxSuppressionV{version}" for version in (2, 3, 4, 5))}
COMBINED_SUPPRESSION_OP = "CombinedNonMaxSuppression"
_MEASURING_OPS = ("Shape", "Size")
# Ops that treat each row alone, provided that the axis of unknown size survives them.
_ROW_WISE = {
    *("Abs", "Add", "AddV2", "ArgMax", "ArgMin", "Cast", "Ceil", "ClipByValue", "Equal", "Exp", "ExpandDims", "Floor"),
    *("FloorDiv", "FloorMod", "GatherNd", "GatherV2", "Greater", "GreaterEqual", "Identity", "Less", "LessEqual"),
    *("Max", "Maximum", "Mean", "Min", "Minimum", "Mul", "Neg", "Pack", "RealDiv", "Relu", "Round", "SelectV2"),
    *("Sigmoid", "Split", "SplitV", "Sqrt", "Square", "Squeeze", "Sub", "Sum", "Transpose", "Unpack"),
}


@dataclass(frozen=True)
class Padding:
    """The outputs that are padded to one size, and that share one count of real rows."""

    selector: str  # the name of the op that decides the count
    size: int
    axes: dict[int, int]  # the padded axis of each output, by the output's position

    def apply(self, outputs: list[Any]) -> Any:
        """Pads the source's own outputs in place, and returns the count."""
        for index, axis in self.axes.items():
            count = outputs[index].shape[axis]
            widths = [(0, (self.size - count) * (other == axis)) for other in range(outputs[index].ndim)]
            outputs[index] = np.pad(outputs[index], widths)
        return np.array([count], np.int32)


def pad_outputs(function: Function) -> tuple[Function, list[Padding]]:
    """Pads the outputs of varying size, and adds a count as one more output for each `Padding`.

    `function` must have its calls inlined. The padding starts at the selecting op, since one tensor that changes size
    keeps the whole model off the GPU.
    """
    graph = function.graph
    selector_of = _trace_rows(graph)
    axes: dict[Any, dict[int, int]] = {}
    for index, tensor in enumerate(graph.outputs):
        if tensor.name in selector_of:
            axes.setdefault(selector_of[tensor.name], {})[index] = _open_axis(tensor)
    if not axes or not all(_allows_padding(op, selector_of) for op in ancestors(graph.outputs)):
        return function, []
    counts: dict[Any, Any] = {}

    def filled(tensor: Any, original: Any, filler: float) -> Any:
        """Returns the tensor with `filler` in the rows that are padding."""
        selector = selector_of[original.name]
        rows = np.arange(_max_rows(selector), dtype=np.int32)
        is_real = rows.reshape([-1] + [1] * (original.shape.rank - _open_axis(original) - 1)) < counts[selector]
        return tf.where(is_real, tensor, tf.cast(filler, tensor.dtype))

    def rule(op: Any, inputs: list[Any]) -> list[Any] | None:
        if op.graph is not graph:
            return None
        if op.type in _MEASURING_OPS and (selector := selector_of.get(op.inputs[0].name)):
            sizes = tf.stack([counts[selector] if size is None else size for size in op.inputs[0].shape])
            return [tf.cast(sizes if op.type == "Shape" else tf.reduce_prod(sizes), op.outputs[0].dtype)]
        if op.type not in SELECTING_OPS or op.outputs[0].name not in selector_of:
            return None
        with tf.name_scope(op.name):
            if op.type == "Where":
                coordinates, counts[op] = _true_places(inputs[0])
                return [coordinates]
            if op.inputs[1].name in selector_of:
                inputs[1] = filled(inputs[1], op.inputs[1], -np.inf)
            indices, scores, counts[op] = _suppress(*inputs)
        return {1: [indices], 2: [indices, counts[op]], 3: [indices, scores, counts[op]]}[len(op.outputs)]

    def finish(outputs: list[Any]) -> list[Any]:
        for index in (index for by_output in axes.values() for index in by_output):
            outputs[index] = filled(outputs[index], graph.outputs[index], 0)
        return [*outputs, *(tf.reshape(counts[selector], [1]) for selector in axes)]

    paddings = [Padding(selector.name, _max_rows(selector), by_output) for selector, by_output in axes.items()]
    return rebuild(function, rule, finish), paddings


def combined_detector(function: Function, output_names: list[str]) -> Detector | None:
    """Describes a function that takes one picture and ends in combined NMS, or returns None for any other.

    Only `clip_boxes` shows that the boxes are shares of the picture, as the op documents them. Models that turn it off
    pass it pixels, and often x before y.
    """
    shapes = [spec.shape for spec in function.structured_input_signature[0]]
    if len(shapes) != 1 or shapes[0].rank != 4 or shapes[0][0] != 1:
        return None
    names: dict[Any, dict[int, str]] = {}
    for name, tensor in zip(output_names, rebuild(function, lambda *_: None).graph.outputs, strict=False):
        origin = tensor
        while origin.op.type in ("Identity", "IdentityN", "Cast"):
            origin = origin.op.inputs[origin.value_index]
        names.setdefault(origin.op, {})[origin.value_index] = name
    for op, by_position in names.items():
        if op.type == COMBINED_SUPPRESSION_OP and op.get_attr("clip_boxes") and by_position.keys() >= {0, 1, 2}:
            boxes, scores, classes, count = by_position[0], by_position[1], by_position[2], by_position.get(3)
            return Detector(
                boxes=boxes, classes=classes, scores=scores, count=count, class_count=op.inputs[1].shape[-1]
            )
    return None


def combined_suppression(op: Any, boxes: Any, scores: Any, per_class: Any, total: Any, *thresholds: Any) -> Any:
    """Runs one built-in suppression for each class, and then takes the best of the boxes that they keep."""
    per_class, total = constant_of(per_class), constant_of(total)
    if per_class is None or total is None or not (boxes.shape + scores.shape).is_fully_defined():
        return None
    _, anchors, classes = scores.shape
    size = min(total, per_class * classes) if op.get_attr("pad_per_class") else total
    per_class = min(per_class, anchors)
    best = min(size, per_class * classes)

    def detect(boxes: Any, scores: Any) -> list[Any]:
        boxes, scores = tf.transpose(boxes, [1, 0, 2]), tf.unstack(tf.transpose(scores))
        is_shared = boxes.shape[0] == 1
        boxes_of = [boxes[0]] * classes if is_shared else tf.unstack(boxes)
        kept = [_suppress(*pair, per_class, *thresholds) for pair in zip(boxes_of, scores, strict=True)]
        indices, kept_scores, counts = (tf.stack(part) for part in zip(*kept, strict=True))
        kept_scores = tf.where(tf.range(per_class) < counts[:, None], kept_scores, -np.inf)
        top_scores, order = tf.math.top_k(tf.reshape(kept_scores, [-1]), best)
        labels = order // per_class
        box_indices = tf.gather(tf.reshape(indices, [-1]), order) + (0 if is_shared else labels * anchors)
        top_boxes = tf.gather(tf.reshape(boxes, [-1, 4]), box_indices)
        top_boxes = tf.clip_by_value(top_boxes, 0, 1) if op.get_attr("clip_boxes") else top_boxes
        count = tf.minimum(tf.reduce_sum(counts), best)
        is_real = tf.range(best) < count
        return [
            tf.pad(tf.where(tf.expand_dims(is_real, 1), top_boxes, 0.0), [[0, size - best], [0, 0]]),
            tf.pad(tf.where(is_real, top_scores, 0.0), [[0, size - best]]),
            tf.pad(tf.where(is_real, tf.cast(labels, tf.float32), 0.0), [[0, size - best]]),
            count,
        ]

    return [tf.stack(part) for part in zip(*map(detect, tf.unstack(boxes), tf.unstack(scores)), strict=True)]


def _suppress(boxes: Any, scores: Any, size: Any, overlap: Any, lowest: Any = -np.inf, sigma: Any = 0.0) -> Any:
    """Returns the kept indices and scores, padded to `size`, and their count."""
    return tf.raw_ops.NonMaxSuppressionV5(
        boxes=boxes,
        scores=scores,
        max_output_size=size,
        iou_threshold=overlap,
        score_threshold=lowest,
        soft_nms_sigma=sigma,
        pad_to_max_output_size=True,
    )


def _true_places(mask: Any) -> tuple[Any, Any]:
    """Returns the places that `tf.where` gives, padded with other valid places, and the number of true ones."""
    flat = tf.cast(tf.reshape(mask, [-1]) if mask.dtype == tf.bool else tf.reshape(mask, [-1]) != 0, tf.int32)
    size = flat.shape[0]
    order = tf.math.top_k(flat * np.arange(size, 0, -1, dtype=np.int32), size).indices
    return tf.gather(np.argwhere(np.ones(mask.shape)), order), tf.reduce_sum(flat)


def _allows_padding(op: Any, selector_of: dict[str, Any]) -> bool:
    """Says whether rows of padding in the op's inputs leave its real values as they are."""
    if op.type in _MEASURING_OPS or not any(tensor.name in selector_of for tensor in op.inputs):
        return True
    others_are_fixed = all(tensor.name in selector_of or tensor.shape.is_fully_defined() for tensor in op.inputs)
    return others_are_fixed and op.outputs[0].name in selector_of


def _is_same(first: Any, second: Any, depth: int = 4) -> bool:
    """Says whether two ops compute the same. Masking two tensors with `scores > 0.5` makes the same few ops twice."""
    if first is second or not depth or first.type != second.type or first.op_def.is_stateful:
        return first is second
    if first.type == "Placeholder" or first.node_def.attr != second.node_def.attr:
        return False
    pairs = zip(first.inputs, second.inputs, strict=True)
    return all(a.value_index == b.value_index and _is_same(a.op, b.op, depth - 1) for a, b in pairs)


def _trace_rows(graph: Any) -> dict[str, Any]:
    """Maps a tensor's name to the selecting op that decides the size of the tensor's one open axis."""
    selector_of: dict[str, Any] = {}
    for op in graph.get_operations():
        # A gather's rows are those of its indices, whatever it gathers from.
        by_indices = op.type.startswith("Gather") and op.inputs[1].name in selector_of
        selectors = {selector_of.get(tensor.name) for tensor in (op.inputs[1:2] if by_indices else op.inputs)} - {None}
        if op.type in SELECTING_OPS and _max_rows(op):
            selectors = {next((known for known in dict.fromkeys(selector_of.values()) if _is_same(known, op)), op)}
        elif len(selectors) != 1 or not _keeps_rows(op):
            continue
        selector = selectors.pop()
        selector_of |= {tensor.name: selector for tensor in op.outputs if _has_one_open_axis(tensor)}
    return selector_of


def _keeps_rows(op: Any) -> bool:
    if not all(map(_has_one_open_axis, op.outputs)):
        return False
    if op.type == "ConcatV2":
        axis = constant_of(op.inputs[-1])
        return axis is not None and op.outputs[0].shape[int(axis)] is not None
    if op.type not in ("Reshape", "StridedSlice"):
        return op.type in _ROW_WISE
    # To see whether a reshape or a slice keeps the rows, run it on a tensor that holds its own row numbers.
    parameters = [constant_of(tensor) for tensor in op.inputs[1:]]
    if any(value is None for value in parameters):
        return False
    masks = {attr.name: op.get_attr(attr.name) for attr in op.op_def.attr if attr.name.endswith("_mask")}
    run = tf.reshape if op.type == "Reshape" else tf.strided_slice
    with tf.init_scope():
        return np.array_equal(run(_row_numbers(op.inputs[0]), *parameters, **masks), _row_numbers(op.outputs[0]))


def _row_numbers(tensor: Any, rows: int = 1009) -> Any:
    """Returns an array of the tensor's shape in which each value is its own index along the open axis.

    That axis gets the size `rows`. The default is a large prime, which no fixed dimension is likely to equal or divide.
    """
    return np.indices([rows if size is None else size for size in tensor.shape])[_open_axis(tensor)]


def _open_axis(tensor: Any) -> int:
    return list(tensor.shape).index(None)


def _has_one_open_axis(tensor: Any) -> bool:
    return tensor.shape.rank is not None and list(tensor.shape).count(None) == 1


def _max_rows(selector: Any) -> int:
    """Returns the largest number of rows that the op can select, or 0 if no limit is known."""
    if selector.type == "Where":
        return selector.inputs[0].shape.num_elements() or 0
    return int(constant_of(selector.inputs[2]) or 0)
