"""The nodes that decode a detector's outputs, on the apps' releases of the runtime."""

import numpy as np
import pytest

from litepick.sources.extensions.detection.reference import decode
from litepick.tflite.detection_op import add_empty_classes
from litepick.tflite.reader import read_graph
from litepick.tflite.tested_forms import TESTED_RELEASES
from litepick.tflite.writer import save_graph
from tests.support.detectors import DECODED_FORMS, raw_outputs, ssd_with_regular_nms, write_decoded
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


@pytest.mark.parametrize("release", TESTED_RELEASES[:2])
def test_regular_nms_skips_a_class_on_several_threads_unless_it_is_mended(run_on, tmp_path, release):
    jobs = []
    for dtype in ("float32", "uint8"):
        net, row = ssd_with_regular_nms(dtype)
        graph, mended = read_graph(net.build()), tmp_path / f"mended_{dtype}.tflite"
        add_empty_classes(graph.subgraph(), graph.subgraph().nodes[0])
        save_graph(graph, mended)
        jobs.append(Job(net.write(tmp_path / f"{dtype}.tflite"), [row], threads=4))
        jobs += [Job(mended, [row], xnnpack, threads=threads) for xnnpack in (True, False) for threads in (2, 4)]
    for job, answers in zip(jobs, run_on(release, jobs), strict=True):
        assert not isinstance(answers, str), f"{job.model.name}: {answers}"
        expected = [5, 4, 3, 2, 1, 0] if "mended" in job.model.name else [5, 3, 2, 1, 0]
        assert answers[0]["classes"][0, : int(answers[0]["count"][0])].tolist() == expected
