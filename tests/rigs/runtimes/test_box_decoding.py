"""The nodes that decode a detector's outputs, on the apps' releases of the runtime."""

import numpy as np
import pytest

from litepick.sources.extensions.detection.reference import decode
from litepick.tflite.tested_forms import TESTED_RELEASES
from tests.support.detectors import DECODED_FORMS, raw_outputs, write_decoded
from tests.support.other_releases import Job

pytestmark = pytest.mark.rig


@pytest.mark.parametrize("release", TESTED_RELEASES[:2])
def test_each_form_gives_the_boxes_of_the_reference(run_on, tmp_path, release):
    jobs, expected = [], []
    for form in DECODED_FORMS:
        path, _, layout = write_decoded(tmp_path, form, raw_outputs(form))
        pictures = [raw_outputs(form, seed) for seed in range(2)]
        if form == "yolov8":  # few boxes follow many, and some of them have no size
            pictures[1]["out"][0, 4:, 9:] = 0
            pictures[1]["out"][0, 2:4, :3] = -1
        rows = [{f"raw_{name}": values.ravel() for name, values in outputs.items()} for outputs in pictures]
        jobs += [Job(path, rows, xnnpack) for xnnpack in (True, False)]
        expected += [[decode(layout, outputs) for outputs in pictures]] * 2
    for job, answers, references in zip(jobs, run_on(release, jobs), expected, strict=True):
        assert not isinstance(answers, str), f"{job.model.name}: {answers}"
        for answer, reference in zip(answers, references, strict=True):
            for name, values in zip(("boxes", "classes", "scores"), reference, strict=True):
                np.testing.assert_allclose(answer[name], values, atol=1e-5, err_msg=f"{job.model.name}: {name}")
