"""From a detector and its photos to a graph that gives final boxes, and to variants that are judged by mAP."""

import numpy as np
import pytest

from litepick.backends.predict import Prediction, rules_for
from litepick.core.errors import ConfigError
from litepick.prepare.detector import with_class_names
from litepick.records.detector import Detector
from litepick.records.rows import Rows
from litepick.tflite.half_rounding import rounding_to_half
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from tests.support.detectors import COLOURS, square_finder, write_json, write_photos
from tests.support.entry_points import gate_of
from tests.support.graphs import SIGNATURE, Net
from tests.support.variants import Variant


@pytest.fixture
def convert(prepared, tmp_path):
    def run(net, *, annotated=True, labels=COLOURS, photos=24, detector=None):
        coco = write_photos(tmp_path / "photos", photos)
        if annotated:
            write_json(tmp_path / "photos/coco.json", coco if annotated is True else annotated(coco))
        (tmp_path / "labels.txt").write_text("\n".join(labels or ()))
        settings = {"samples": str(tmp_path / "photos"), "labels": labels and str(tmp_path / "labels.txt")}
        return prepared(net, settings={**settings, "detector": detector or {}}, sampling={"range": (0, 1)})

    return run


def verdict_on(folder, model=None):
    return gate_of(folder).judge_model(Session(model or folder.model, SIGNATURE), "fp16" if model else "fp32")


@pytest.mark.parametrize(
    ("layout", "form"), [({}, "yolov8"), ({"objectness": True, "channels_first": False, "in_pixels": False}, "yolov5")]
)
def test_annotations_ask_for_boxes_and_confirm_the_form(convert, layout, form):
    folder, source = convert(square_finder(**layout))
    entry_point, verdict = source.main_entry_point, verdict_on(folder)
    assert entry_point.detector == Detector(
        boxes="boxes", classes="classes", scores="scores", min_score=0.25, class_count=3, decoded_from=form
    )
    assert {spec.role for spec in entry_point.outputs} == {"detections"}
    assert (entry_point.conversion_fault, source.warnings, entry_point.half_precision.safe) == (None, [], True)
    assert (verdict.status, verdict.source_map > 0.8, verdict.map_against_source) == ("passed", True, 1)
    assert verdict_on(folder, rounding_to_half(read_graph(folder.model))).status == "passed"
    assert "private" not in source.model_dump_json()


def test_raw_candidates_stay_raw_until_the_user_asks(convert):
    net = Net()
    parts = [net.reshape(net.conv(net.input("x", [1, 8, 8, 3]), 7), [1, 64, 7])] * 2
    net.output("raw", net.op("CONCATENATION", parts, [1, 128, 7], axis=1))
    _, source = convert(net, annotated=False, labels=None, photos=4)
    assert ([spec.name for spec in source.main_entry_point.outputs], source.main_entry_point.detector) == (
        ["raw"],
        None,
    )
    assert "set model.detector.form" in source.warnings[0]
    assert convert(net, annotated=False, labels=None, photos=4, detector="raw")[1].warnings == []
    with pytest.raises(ConfigError, match="cannot tell how the model's outputs hold their boxes"):
        convert(net, labels=list("abcdefg"), photos=4)
    assert "annotations were not used" in convert(net, labels=None, photos=4, detector="raw")[1].warnings[0]


def test_the_setting_asks_for_boxes_without_annotations(convert):
    folder, source = convert(square_finder(), annotated=False, detector={"form": "YOLOv8", "min_score": 0.4})
    verdict = verdict_on(folder)
    assert (source.main_entry_point.detector.min_score, verdict.map, verdict.map_against_source) == (0.4, None, 1)


def with_ids_in_order(coco):
    for entry in coco["annotations"]:
        entry["category_id"] = {7: 1, 2: 2, 5: 3}[entry["category_id"]]
    return {**coco, "categories": [{"id": number, "name": name} for number, name in enumerate(COLOURS, 1)]}


def test_a_model_without_names_gets_those_of_the_annotations(convert):
    assert convert(square_finder(), annotated=with_ids_in_order, labels=None)[1].main_entry_point.labels == COLOURS


def for_other_photos(coco):
    return {**coco, "annotations": [{**entry, "bbox": [80, 50, 9, 9]} for entry in coco["annotations"]]}


def without_red(coco):
    """Leaves two categories, for which the output of three classes has the width of YOLOv5's."""
    annotations = [entry for entry in coco["annotations"] if entry["category_id"] != 7]
    return {**coco, "categories": coco["categories"][1:], "annotations": annotations}


@pytest.mark.parametrize(
    ("layout", "settings", "message"),
    [
        ({"swaps_x_and_y": True, "in_pixels": False}, {"detector": "yolov8"}, "with x and y swapped"),
        ({}, {"labels": ["green", "blue", "red"]}, "classes in another order"),
        ({}, {"labels": None}, "classes in another order"),
        ({}, {"detector": {"form": "yolov8", "boxes": "xywh"}}, "boxes=cxcywh"),
        ({}, {"annotated": for_other_photos}, "nothing confirms the form"),
        ({"lowest_logit": -7}, {"annotated": without_red, "labels": None}, "nothing confirms the form"),
    ],
)
def test_a_reading_that_the_annotations_contradict_is_refused(convert, layout, settings, message):
    with pytest.raises(ConfigError, match=message):
        convert(square_finder(**layout), **settings)


def test_int8_leaves_the_decoding_in_float_and_a_variant_that_loses_map_is_rejected(convert, in_process):
    folder, _ = convert(square_finder(), photos=45)
    variant = Variant(folder, precision="int8")
    assert [node.op for node in variant.graph.all_nodes() if node.output.dtype == "int8"] == ["QUANTIZE", "CONV_2D"]
    assert variant.accuracy().status == "passed"

    session, gate = Session(folder.model, SIGNATURE), gate_of(folder)
    shifted = ({**row, "boxes": row["boxes"] + np.float32(0.008)} for row in map(session.run, Rows(gate.inputs.folder)))
    verdict = gate.judge_outputs(shifted)
    assert (verdict.status, verdict.agreement) == ("failed", 1)
    assert verdict.detail.startswith(f"mAP {verdict.map:.3f} against the source's")


@pytest.mark.parametrize("compiled_model", [False, True])
def test_the_layers_stay_on_the_gpu(convert, compiled_model):
    folder, _ = convert(square_finder(), photos=4)
    rules = rules_for("gpu", {}, None, compiled_model)
    coverage = Prediction(read_graph(folder.model), rules, SIGNATURE).coverage
    assert (coverage.compute_share > 0.9, coverage.expected_to_fail) == (True, False)
    assert "Batch size mismatch" not in str(coverage.warnings)


@pytest.mark.parametrize(
    ("names", "offset", "is_kept"),
    [
        ("a b", 0, True),
        ("??? a b", 1, True),
        ("__background__ a b", 1, True),
        ("a b no_object", 0, True),
        ("a b c", 0, False),
    ],
)
def test_class_names_are_lined_up_with_the_classes(names, offset, is_kept):
    detector, kept, warnings = with_class_names(Detector(boxes="", classes="", scores="", class_count=2), names.split())
    assert (detector.label_offset, kept is not None, not warnings) == (offset, is_kept, is_kept)


def test_the_post_processing_op_of_an_ssd_needs_no_setting(prepared, test_data):
    settings = {"samples": str(test_data / "models/photos")}
    entry_point = prepared(test_data / "models/ssd_mobilenet_v1_uint8.tflite", settings=settings)[1].main_entry_point
    detector = entry_point.detector
    assert [detector.boxes, detector.classes, detector.scores, detector.count] == [s.name for s in entry_point.outputs]
    assert (detector.label_offset, entry_point.labels[0]) == (0, "person")
