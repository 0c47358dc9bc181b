"""COCO's mAP, against pycocotools, and the gate's limits on it."""

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from litepick.accuracy.average_precision import MeanAveragePrecision, Objects
from litepick.accuracy.list_order import in_order_of
from litepick.accuracy.recognition import Clues, find_roles
from litepick.accuracy.verdict import judge
from litepick.config.accuracy import AccuracySettings
from litepick.diff.accuracy import accuracy_findings
from litepick.records.boxes import LABELLED_BOX
from litepick.records.roles import DetectionList
from litepick.report.summary import accuracy_figures
from tests.support.outputs import detections, gate, rows


def seeded_picture(random):
    """Returns true boxes with crowds, and detections with near misses, repeats, wrong classes and equal scores."""
    count = random.integers(7)
    corners = random.uniform(0, 60, (count, 2))
    true_boxes = np.concatenate([corners, corners + random.uniform(10, 40, (count, 2))], axis=1)
    true_classes, crowds = random.integers(4, size=count), random.random(count) < 0.2
    copied = random.integers(count, size=random.choice([0, 5, 12, 330], p=[0.1, 0.4, 0.4, 0.1])) if count else []
    boxes = np.concatenate([true_boxes[copied] + random.uniform(-3, 3, (len(copied), 4)), [[5, 5, 30, 30]]])
    classes = np.where(random.random(len(boxes)) < 0.8, np.append(true_classes[copied], 0), 4)
    return Objects(boxes, classes, random.random(len(boxes)).round(1)), true_boxes, true_classes, crowds


def map_of_pycocotools(pictures):
    def entry(number, box, index, **more):
        bbox = [*box[:2], *(box[2:] - box[:2])]
        return {"image_id": number, "category_id": int(index), "bbox": bbox, "area": bbox[2] * bbox[3], **more}

    annotations, results = [], []
    for number, (objects, *truth) in enumerate(pictures):
        annotations += [entry(number, box, index, iscrowd=int(crowd)) for box, index, crowd in zip(*truth, strict=True)]
        results += [entry(number, box, index, score=score) for box, index, score in zip(*objects, strict=True)]
    coco = COCO()
    coco.dataset = {
        "info": {},
        "images": [{"id": number} for number in range(len(pictures))],
        "categories": [{"id": index} for index in range(5)],
        "annotations": [{**annotation, "id": place} for place, annotation in enumerate(annotations, 1)],
    }
    coco.createIndex()
    evaluation = COCOeval(coco, coco.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[0]


@pytest.mark.parametrize("seed", range(8))
def test_the_figure_is_that_of_pycocotools(seed):
    random = np.random.default_rng(seed)
    pictures, precision = [seeded_picture(random) for _ in range(12)], MeanAveragePrecision()
    for picture in pictures:
        precision.add(*picture)
    assert 0.01 < precision.value == pytest.approx(map_of_pycocotools(pictures), abs=1e-9)


SOURCE = detections(40)
SOURCE["classes"] %= 3


def labelled_verdict(**changed):
    labels = np.zeros((40, 5), LABELLED_BOX)
    labels["box"], labels["class"] = SOURCE["boxes"] + 0.01, SOURCE["classes"]
    return gate(rows(**{**SOURCE, **changed}), rows(**SOURCE), labels=labels)


def test_a_variant_that_loses_map_on_the_annotations_is_rejected():
    same, worse = labelled_verdict(), labelled_verdict(boxes=SOURCE["boxes"] - 0.006)
    assert (same.status, same.map, same.map_against_source) == ("passed", same.source_map, 1)
    assert (worse.status, worse.agreement, worse.map_against_source > 0.8) == ("failed", 1, True)
    assert (
        worse.detail == f"mAP {worse.map:.3f} against the source's {same.map:.3f} (accuracy.min_relative_score is 0.98)"
    )


def test_without_annotations_a_variant_must_keep_the_boxes_of_the_source():
    verdict = gate(rows(**{**SOURCE, "boxes": SOURCE["boxes"] + 0.02}), rows(**SOURCE))
    assert (verdict.status, verdict.agreement, verdict.map) == ("failed", 1, None)
    assert "accuracy.min_map_against_source" in verdict.detail


def test_without_annotations_a_variant_that_would_lose_several_points_of_map_is_rejected():
    random, boxes = np.random.default_rng(0), SOURCE["boxes"]
    sizes = np.tile(boxes[..., 2:] - boxes[..., :2], 2)
    labels = np.zeros((40, 5), LABELLED_BOX)
    labels["box"], labels["class"] = boxes + random.normal(0, 0.04, boxes.shape) * sizes, SOURCE["classes"]
    blurred = rows(**{**SOURCE, "boxes": boxes + random.normal(0, 0.03, boxes.shape) * sizes})
    labelled, unlabelled = gate(blurred, rows(**SOURCE), labels=labels), gate(blurred, rows(**SOURCE))
    assert 0.04 < labelled.source_map - labelled.map < 0.1
    assert (unlabelled.status, unlabelled.agreement, unlabelled.map_against_source > 0.8) == ("failed", 1, True)


def test_boxes_are_judged_even_if_the_source_is_confident_of_none():
    unsure = {**SOURCE, "scores": SOURCE["scores"] / 5}
    assert gate(rows(**unsure), rows(**unsure)).map_against_source == 1
    assert gate(rows(**{**unsure, "boxes": unsure["boxes"] + 0.2}), rows(**unsure)).status == "failed"


def test_one_more_object_does_not_count_against_the_scores_after_it():
    source = {**SOURCE, "scores": SOURCE["scores"] * np.float32([1, 1, 0.01, 0.01, 0])}
    repeated = {name: values.copy() for name, values in source.items()}
    for name, values in source.items():
        repeated[name][:2] = values[:2, [0, 1, 1, 2, 3]]
    assert gate(rows(**repeated), rows(**source)).status == "passed"


def test_the_places_past_the_count_are_ignored_and_classes_are_named():
    listed = DetectionList(boxes="boxes", classes="classes", scores="scores", count="count", label_offset=1)
    source = rows(**SOURCE, count=np.full(40, 3.0))
    stale = [{**row, "classes": row["classes"] + [0, 0, 0, 1, 1]} for row in source]
    roles, names = find_roles(source, clues=Clues(listed=listed)), ["background", "a", "b", "c"]
    verdict = judge(stale, source, roles, AccuracySettings(), class_names=names)
    assert (verdict.agreement, [figures.name for figures in verdict.classes]) == (1, ["a", "b", "c"])


def test_the_figures_reach_the_report_and_diff():
    old = labelled_verdict()
    assert {"map", "source_map", "map_against_source"} <= accuracy_figures(old).keys()
    for change, what in [({"map": old.map - 0.05}, "mAP"), ({"map": None}, "accuracy check")]:
        findings = accuracy_findings("android", old, old.model_copy(update=change), 0.01, same_source=True)
        assert [finding.what for finding in findings if finding.status == "regression"] == [what]


def test_swapped_entries_of_a_list_are_put_back_and_changed_ones_stay_changed():
    (expected,) = rows(**detections(1))
    swapped = {name: values[:, [1, 0, 2, 4, 3]] for name, values in expected.items()}
    np.testing.assert_equal(in_order_of(expected, swapped), expected)
    moved = in_order_of(expected, {**swapped, "boxes": swapped["boxes"] + 0.01})
    np.testing.assert_allclose(moved["boxes"], expected["boxes"] + 0.01)
