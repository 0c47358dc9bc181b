"""The walk-through of docs/detection.md, run as it is written."""

import json
import sysconfig

import numpy as np
import pytest

from tests.support.detectors import COLOURS, photo_of_squares, square_finder, write_json, write_photos
from tests.support.manual import follow
from tests.support.projects import Project


@pytest.mark.slow
def test_from_a_yolo_model_to_boxes(tmp_path):
    square_finder().write(tmp_path / "yolo.tflite")
    (tmp_path / "classes.txt").write_text("\n".join(COLOURS))
    write_json(tmp_path / "photos/annotations.json", write_photos(tmp_path / "photos", 45, size=(192, 96)))
    street, objects = photo_of_squares(99, size=(288, 120), side=48)
    street.save(tmp_path / "street.png")

    printed = follow("From a YOLO model", tmp_path, sysconfig.get_path("scripts"), "detection.md")

    lines = [line.split(maxsplit=2) for line in printed.splitlines() if line.split(" ")[0] in COLOURS]
    detected = sorted((json.loads(box), name) for name, _, box in lines)
    assert [name for _, name in detected] == [COLOURS[colour] for colour, _ in objects]
    expected = [[left, top, left + width, top + height] for _, (left, top, width, height) in objects]
    np.testing.assert_allclose([box for box, _ in detected], expected, atol=3)
    project = Project(tmp_path / "objects")
    assert project.manifest["artifacts"]["mlmodel"]["accuracy"]["map"] > 0.8
    assert not any(b"private_" in content for content in project.contents().values())
    assert "mAP" in (project.folder / "dist/report.html").read_text()
