"""The nodes that decode a detector's outputs, in Core ML."""

import pytest

from tests.support.coreml_files import FORMATS, Translated
from tests.support.detectors import raw_outputs, write_decoded


@pytest.mark.parametrize("variant", FORMATS)
@pytest.mark.parametrize("form", ["yolov8", "yolov5", "end_to_end", "detr", "detr_sigmoid"])
def test_the_boxes_are_those_of_litert(tmp_path, form, variant):
    path, row, _ = write_decoded(tmp_path, form, raw_outputs(form, count=61), max_detections=50)
    Translated(path.read_bytes(), row, tmp_path, variant).check()
