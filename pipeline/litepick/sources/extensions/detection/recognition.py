"""Finds the outputs that a form reads, and checks the form against their values. It asks where they prove nothing."""

import re

import numpy as np

from litepick.config.detector import FORM_CHOICES, BoxUnits, DecodedForm, DetectorSettings
from litepick.core.errors import ConfigError
from litepick.core.wording import listed
from litepick.records.rows import Array, Row
from litepick.sources.extensions.detection.layout import (
    BOX_SIZE,
    DEFAULTS,
    FIRST_CLASS_COLUMN,
    Layout,
    RawOutputs,
)

_END_TO_END_WIDTH = 6  # a box, its score and its class
_SCORE_SLACK = 0.02  # a quantized score may be a step or two outside 0 to 1
# Boxes reach past the picture's edges, so a share may be up to the first number. Pixels must exceed the second.
_MAX_SHARE, _MIN_PIXELS = 2, 4
_MAX_INVERTED_SHARE = 0.25  # a model may give a few boxes a negative size, mostly where it sees nothing
_MIN_BOXES_FOR_ORDER = 16
_MIN_AXIS_RATIO = 2  # with no other evidence, the candidates must outnumber the values of each by this factor
# On the background, which most candidates show, YOLOv5's best class scores more than the first number. Its objectness
# is under the second, as a share of a typical class's score.
_BACKGROUND_CLASS_SCORE, _BACKGROUND_OBJECTNESS = 0.1, 0.05


def yolo_form_for(outputs: Row, class_count: int | None) -> DecodedForm | None:
    """Returns the YOLO form whose width for that many classes the outputs have, or None unless exactly one fits."""
    shapes = [values.shape for values in outputs.values() if values.ndim == 3]
    if class_count is None or len(shapes) != 1:
        return None
    forms = [form for form, first in FIRST_CLASS_COLUMN.items() if first + class_count in shapes[0][1:]]
    return forms[0] if len(forms) == 1 else None


def find_layout(
    form: DecodedForm, settings: DetectorSettings, example: Row, picture_size: tuple[int, int], class_count: int | None
) -> Layout:
    """Returns the layout of a model whose outputs on some picture are `example`."""
    if form == "list":
        raw = _list_outputs(example)
    elif form in ("detr", "detr_sigmoid"):
        raw = _detr_outputs(form, example)
    else:
        raw = _single_output(form, example, class_count)
    order = settings.boxes or DEFAULTS[form].order
    if order is None:
        raise ConfigError(
            f"Nothing says in which order {raw.boxes!r} holds a box's four numbers. Set model.detector.boxes to xyxy, "
            "yxyx, xywh or cxcywh."
        )
    units = settings.units or ("shares" if form.startswith("detr") else _units_shown_by(_boxes(raw, example)))
    if units is None:
        raise ConfigError(
            f"The values of {raw.boxes!r} do not show whether its boxes are in pixels or in shares of the picture. "
            "Set model.detector.units to pixels or shares."
        )
    usual_overlap = DEFAULTS[form].max_overlap
    if settings.max_overlap and usual_overlap is None:
        raise ConfigError(f"The form {form} has no suppression, so leave out model.detector.max_overlap.")
    return Layout(raw, order, units, picture_size, settings.max_detections, settings.max_overlap or usual_overlap)


def class_count_of(raw: RawOutputs, example: Row) -> int | None:
    """Returns how many classes the model scores, or None for a form that gives each class as a number."""
    width = raw.table(example, raw.scores).shape[1]
    other_columns = {**FIRST_CLASS_COLUMN, "detr": 1, "detr_sigmoid": 0}
    return width - other_columns[raw.form] if raw.form in other_columns else None


def require_fitting_values(layout: Layout, outputs: Row) -> None:
    """Raises `ConfigError` if the source's outputs on a picture cannot be in this layout."""
    raw, boxes = layout.raw, _boxes(layout.raw, outputs)
    if problem := _problem_with_scores(raw, outputs) or _problem_with_final_boxes(layout, outputs, boxes):
        raise ConfigError(f"The form {raw.form} does not fit the model: {problem}")
    if (units := _units_shown_by(boxes)) and units != layout.units:
        raise ConfigError(
            f"The boxes in {raw.boxes!r} reach {boxes.max():.3g}, so they are not in {layout.units}. "
            f"Set model.detector.units={units}."
        )
    if problem := _problem_with_order(layout, boxes):
        raise ConfigError(
            f"The boxes in {raw.boxes!r} are not in the order {layout.order}: {problem}. Set model.detector.boxes to "
            "xyxy or yxyx for two corners, cxcywh for a centre and a size, or xywh for a corner and a size."
        )


def _single_output(form: DecodedForm, outputs: Row, class_count: int | None) -> RawOutputs:
    names = [name for name, values in outputs.items() if values.ndim == 3 and len(values) == 1]
    if len(names) != 1 or min(outputs[names[0]].shape[1:]) <= BOX_SIZE:
        raise _wrong_outputs(form, "one output of three axes, with a box and its scores for each candidate", outputs)
    name, values = names[0], outputs[names[0]][0]
    if form == "end_to_end":
        if values.shape[1] != _END_TO_END_WIDTH:
            raise _wrong_outputs(form, "an output of [1, N, 6], with a box, a score and a class in each row", outputs)
        return RawOutputs(form, name, name)
    if (fitting_form := yolo_form_for(outputs, class_count)) not in (None, form):
        raise ConfigError(
            f"{name!r} is {list(outputs[name].shape)}, which with {class_count} classes is the form {fitting_form} "
            f"and not {form}. Correct model.detector.form, or the class names in model.labels."
        )
    channels_first = _is_channels_first(form, name, values, class_count)
    scored_count = values.shape[0 if channels_first else 1] - FIRST_CLASS_COLUMN[form]
    if class_count and scored_count > class_count:
        raise ConfigError(
            f"{name!r} has {scored_count} columns for classes, and the model has only {class_count} classes. "
            "If the others are keypoints or masks, set model.detector.form=raw. Otherwise correct model.labels."
        )
    return RawOutputs(form, name, name, channels_first=channels_first)


def _is_channels_first(form: DecodedForm, name: str, values: Array, class_count: int | None) -> bool:
    """Decides by the first of three clues that fits only one of the two ways in which the axes can be ordered."""
    tables = {True: values.T, False: values}
    width = FIRST_CLASS_COLUMN[form] + class_count if class_count else None
    clues = (
        [first for first, table in tables.items() if table.shape[1] == width],
        [first for first, table in tables.items() if _are_probabilities(table[:, BOX_SIZE:])],
        [first for first, table in tables.items() if len(table) >= _MIN_AXIS_RATIO * table.shape[1]],
    )
    for fitting in clues:
        if len(fitting) == 1:
            return fitting[0]
    raise ConfigError(
        f"Nothing shows which axis of {name!r} {[1, *values.shape]} counts the candidates. Set "
        "model.detector.class_count, or export the model for a larger picture."
    )


def _detr_outputs(form: DecodedForm, outputs: Row) -> RawOutputs:
    tables = {name: values.shape for name, values in outputs.items() if values.ndim == 3 and len(values) == 1}
    boxes = _only_or_named([name for name, shape in tables.items() if shape[2] == BOX_SIZE], "box")
    others = [name for name, shape in tables.items() if boxes and name != boxes and shape[1] == tables[boxes][1]]
    logits = _only_or_named(others, "logit")
    if not (boxes and logits) or (form == "detr" and tables[logits][2] < 2):
        raise _wrong_outputs(form, "logits of [1, N, classes] and pred_boxes of [1, N, 4]", outputs)
    return RawOutputs(form, boxes, logits)


def _list_outputs(outputs: Row) -> RawOutputs:
    shapes = {name: values.shape for name, values in outputs.items()}
    tables = [name for name, shape in shapes.items() if shape[-1:] == (BOX_SIZE,) and shape[:-2] in ((), (1,))]
    boxes = _only_or_named([name for name in tables if len(shapes[name]) > 1], "box")
    columns = [name for name in outputs if boxes and outputs[name].size * BOX_SIZE == outputs[boxes].size]
    fractional = [name for name in columns if (outputs[name] % 1).any()]
    scores = _only_or_named(fractional or columns, "score|conf")
    classes = _only_or_named([name for name in columns if name != scores], "class|label")
    if not (boxes and scores and classes):
        raise _wrong_outputs(
            "list", "outputs named boxes, scores and classes, of [1, N, 4], [1, N] and [1, N]", outputs
        )
    return RawOutputs("list", boxes, scores, classes)


def _only_or_named(names: list[str], pattern: str) -> str | None:
    """Returns the only name, or else the only one that contains the pattern, or else None."""
    if len(names) > 1:
        names = [name for name in names if re.search(pattern, name, re.IGNORECASE)]
    return names[0] if len(names) == 1 else None


def _wrong_outputs(form: DecodedForm, needed: str, outputs: Row) -> ConfigError:
    shown = listed(f"{name!r} {list(values.shape)}" for name, values in outputs.items())
    return ConfigError(
        f"The form {form} needs {needed}, and the model gives {shown}. Set model.detector.form to {FORM_CHOICES}, or "
        "to raw to ship the outputs as they are."
    )


def _boxes(raw: RawOutputs, outputs: Row) -> Array:
    """Returns the raw boxes, without any that are not finite or that only fill a list up to its length."""
    boxes = raw.table(outputs, raw.boxes)[:, :BOX_SIZE]
    return np.asarray(boxes[np.isfinite(boxes).all(axis=1) & (boxes > 0).any(axis=1)])


def _units_shown_by(boxes: Array) -> BoxUnits | None:
    if not len(boxes):
        return None
    if boxes.max() <= _MAX_SHARE:
        return "shares"
    # An unsure candidate may have any size, so only the first two numbers count, which are a place in every order.
    return "pixels" if np.median(boxes[:, :2].max(axis=1)) > _MIN_PIXELS else None


def _are_probabilities(values: Array) -> bool:
    return not ((values < -_SCORE_SLACK) | (values > 1 + _SCORE_SLACK)).any()


def _problem_with_scores(raw: RawOutputs, outputs: Row) -> str | None:
    table, name = raw.table(outputs, raw.scores), repr(raw.scores)
    if raw.form.startswith("detr"):
        are_activated = table.min() >= 0 and table.max() <= 1 and table.size >= _MIN_BOXES_FOR_ORDER
        return f"{name} holds probabilities, and not logits. Export it without them." if are_activated else None
    if raw.form == "list":
        # Some libraries fill a list with -1.
        return f"{name} goes past 1, so it holds no probabilities." if table.max() > 1 + _SCORE_SLACK else None
    scores = table[:, BOX_SIZE : BOX_SIZE + 1] if raw.form == "end_to_end" else table[:, BOX_SIZE:]
    if not _are_probabilities(scores):
        return (
            f"the scores in {name} run from {scores.min():.3g} to {scores.max():.3g}, and not from 0 to 1. Choose "
            "another model.detector.form, or end the model with its sigmoid."
        )
    if raw.form == "end_to_end" and not _ends_in_class_numbers(table):
        return f"the last column of {name} holds no class numbers. Set model.detector.form to yolov8 or yolov5."
    if raw.form == "yolov8" and scores.shape[1] > 1:
        first, others = scores[:, 0], scores[:, 1:]
        names_a_class_everywhere = np.median(others.max(axis=1)) > _BACKGROUND_CLASS_SCORE
        if names_a_class_everywhere and np.median(first) < _BACKGROUND_OBJECTNESS * np.median(others):
            return f"the fifth value of each candidate in {name} is an objectness. Set model.detector.form=yolov5."
    return None


def _problem_with_final_boxes(layout: Layout, outputs: Row, boxes: Array) -> str | None:
    """With one or two classes, a list of final boxes has the width of YOLO's candidates, and values from 0 to 1."""
    raw = layout.raw
    if raw.form not in FIRST_CLASS_COLUMN or raw.channels_first or layout.order != "cxcywh" or not len(boxes):
        return None
    table = raw.table(outputs, raw.scores)
    if table.shape[1] == _END_TO_END_WIDTH and _ends_in_class_numbers(table) and _could_be_corners(boxes):
        return f"each row of {raw.scores!r} is two corners, a score and a class. Set model.detector.form=end_to_end."
    return None


def _ends_in_class_numbers(table: Array) -> bool:
    return not (np.abs(table[:, -1] - np.round(table[:, -1])) > _SCORE_SLACK).any()


def _could_be_corners(boxes: Array) -> bool:
    return bool((boxes[:, 2:] >= boxes[:, :2]).all(axis=1).mean() > 0.99)


def _problem_with_order(layout: Layout, boxes: Array) -> str | None:
    if len(boxes) < _MIN_BOXES_FOR_ORDER:
        return None
    first, second = boxes[:, :2], boxes[:, 2:]
    are_corners = layout.order in ("xyxy", "yxyx")
    sizes = second - first if are_corners else second
    if (sizes < 0).any(axis=1).mean() > _MAX_INVERTED_SHARE:
        return "many of them would have a negative size"
    # A candidate far from the origin has a size that is smaller than its place. A second corner never is smaller.
    is_far = (first > np.array(layout.units_per_side[::-1]) / 2).all(axis=1)
    if not are_corners and layout.max_overlap and is_far.any() and _could_be_corners(boxes):
        return "their last two numbers always exceed the first two, as those of a second corner do"
    return None
