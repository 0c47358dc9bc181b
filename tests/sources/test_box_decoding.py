"""The nodes that decode a detector's outputs, their NumPy reference, and the refusal of a form that does not fit."""

import numpy as np
import pytest

from litepick.config.detector import DetectorSettings
from litepick.core.errors import ConfigError
from litepick.sources.extensions.detection.recognition import find_layout, require_fitting_values
from litepick.sources.extensions.detection.reference import decode
from litepick.tflite.session import Session
from tests.support.detectors import DECODED_FORMS, HEIGHT, WIDTH, raw_outputs, write_decoded
from tests.support.graphs import SIGNATURE


def layout_of(form, outputs, class_count=None, **settings):
    layout = find_layout(form, DetectorSettings(**settings), outputs, (HEIGHT, WIDTH), class_count)
    require_fitting_values(layout, outputs)
    return layout


def assert_nodes_follow_reference(folder, form, outputs, **settings):
    path, row, layout = write_decoded(folder, form, outputs, **settings)
    # On several threads, the runtime's suppression skips one of its classes.
    for xnnpack, threads in ((True, 1), (False, 1), (True, 2), (True, 4)):
        actual = Session(path, SIGNATURE, xnnpack=xnnpack, threads=threads).run(row)
        for name, expected in zip(("boxes", "classes", "scores"), decode(layout, outputs), strict=True):
            np.testing.assert_allclose(actual[name], expected, atol=1e-5, err_msg=name, strict=True)
    return actual


@pytest.mark.parametrize("form", DECODED_FORMS)
def test_the_nodes_give_what_the_reference_gives(tmp_path, form):
    assert_nodes_follow_reference(tmp_path, form, raw_outputs(form))


@pytest.mark.parametrize("order", ["cxcywh", "xywh", "xyxy", "yxyx"])
def test_every_order_gives_the_same_box(tmp_path, order):
    box = {"cxcywh": [36, 24, 24, 16], "xywh": [24, 16, 24, 16], "xyxy": [24, 16, 48, 32], "yxyx": [16, 24, 32, 48]}
    outputs = {"out": np.float32([[[*box[order], 0.1, 0.9]] * 20])}
    actual = assert_nodes_follow_reference(tmp_path, "yolov8", outputs, boxes=order)
    np.testing.assert_allclose(actual["boxes"][0, :2], [[0.25, 0.25, 0.5, 0.5], [0, 0, 0, 0]], atol=1e-6)


def test_a_box_suppresses_only_worse_boxes_of_its_own_class(tmp_path):
    candidates = [
        [30, 30, 20, 20, 0.9, 0.8],  # its second class is not reported
        [31, 30, 20, 20, 0.7, 0.0],  # suppressed by the first
        [31, 30, 20, 20, 0.0, 0.6],
        [34, 30, 20, 20, 0.5, 0.0],  # only the suppressed one overlaps it by more than 0.7
        [70, 30, -5, 0, 0.3, 0.0],
        *[[10, 10, 5, 5, 0, 0]] * 15,
    ]
    actual = assert_nodes_follow_reference(tmp_path, "yolov8", {"out": np.float32([candidates])})
    np.testing.assert_allclose(actual["scores"][0, :5], [0.9, 0.6, 0.5, 0.3, 0])
    assert actual["classes"][0, :4].tolist() == [0, 1, 0, 0]


def test_detr_leaves_out_its_last_class_and_suppresses_nothing():
    outputs = {"pred_boxes": np.full((1, 2, 4), 0.5), "logits": np.log([[[0.1, 0.2, 0.7], [0.1, 0.8, 0.1]]])}
    boxes, classes, scores = decode(layout_of("detr", outputs), outputs)
    np.testing.assert_allclose(scores, [[0.8, 0.2]], rtol=1e-6)
    assert (classes.tolist(), boxes.tolist()) == ([[1, 1]], [[[0.25, 0.25, 0.75, 0.75]] * 2])


@pytest.mark.parametrize(("form", "units"), [("yolov8", "pixels"), ("yolov5", "shares")])
@pytest.mark.parametrize("transposed", [False, True])
def test_the_axes_and_the_units_are_read_from_the_values(form, units, transposed):
    values = raw_outputs(form)["out"]
    layout = layout_of(form, {"out": values.transpose(0, 2, 1) if transposed else values})
    assert (layout.raw.channels_first, layout.units) == ((form == "yolov8") != transposed, units)


def changed(form, change):
    table = raw_outputs(form)["out"][0]
    table = table.T if form == "yolov8" else table
    change(table)
    return {"out": table[np.newaxis]}


def as_corners(table):
    table[:, 2:4] += table[:, :2]


def as_logits(table):
    table[:, 4:] -= 3


def as_background(table):
    table[:, 4] *= 1e-4


def with_two_classes(table):
    table[:, 5] %= 2


def with_two_objects(table):
    table[:, 5] = table[2:] = 0


@pytest.mark.parametrize(
    ("form", "outputs", "settings", "message"),
    [
        ("yolov8", raw_outputs("yolov8"), {"units": "shares"}, "model.detector.units=pixels"),
        ("yolov5", raw_outputs("yolov5"), {"units": "pixels"}, "model.detector.units=shares"),
        ("yolov8", raw_outputs("yolov8"), {"boxes": "xyxy"}, "negative size"),
        ("yolov8", changed("yolov8", as_corners), {}, "second corner"),
        ("yolov8", changed("end_to_end", with_two_classes), {"class_count": 2}, "form=end_to_end"),
        ("yolov5", changed("end_to_end", with_two_objects), {"class_count": 1}, "form=end_to_end"),
        ("yolov8", changed("yolov8", as_logits), {}, "not from 0 to 1"),
        ("yolov8", changed("yolov5", as_background), {}, "form=yolov5"),
        ("yolov8", raw_outputs("yolov5"), {"class_count": 5}, "is the form yolov5"),
        ("yolov5", raw_outputs("yolov8"), {"class_count": 5}, "is the form yolov8"),
        ("yolov8", raw_outputs("yolov8"), {"class_count": 1}, "keypoints or masks"),
        ("yolov5", {"out": raw_outputs("yolov5", count=12)["out"]}, {}, "which axis"),
        ("yolov8", raw_outputs("detr"), {}, "'logits' .1, 37, 5."),
        ("detr", raw_outputs("yolov8"), {}, "needs logits"),
        ("detr", raw_outputs("detr"), {"max_overlap": 0.5}, "no suppression"),
        ("detr", {"logits": np.full((1, 9, 3), 0.3), "boxes": np.full((1, 9, 4), 0.3)}, {}, "holds probabilities"),
        ("end_to_end", {"out": raw_outputs("yolov5")["out"][..., :6]}, {}, "no class numbers"),
        ("end_to_end", {"out": np.zeros((1, 9, 6))}, {}, "Set model.detector.units"),
        ("list", raw_outputs("list"), {}, "Set model.detector.boxes"),
    ],
)
def test_a_form_that_is_unclear_or_contradicted_is_refused(form, outputs, settings, message):
    with pytest.raises(ConfigError, match=message):
        layout_of(form, outputs, **settings)
