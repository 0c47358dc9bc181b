"""The reference that judges the decoding nodes gives the boxes that the source libraries give."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from litepick.config.detector import DetectorSettings
from litepick.sources.extensions.detection.recognition import find_layout
from litepick.sources.extensions.detection.reference import decode
from tests.support.detectors import HEIGHT, WIDTH, raw_outputs

pytestmark = pytest.mark.rig


def test_the_reference_follows_transformers_and_torchvision(python, tmp_path):
    raw = {form: raw_outputs(form) for form in ("detr", "detr_sigmoid", "yolov8", "yolov5")}
    for form, outputs in raw.items():
        np.savez(tmp_path / f"{form}.npz", **outputs)
    subprocess.run([python, "-P", Path(__file__).with_name("post_process.py"), tmp_path], check=True, timeout=900)
    for form, outputs in raw.items():
        layout = find_layout(form, DetectorSettings(), outputs, (HEIGHT, WIDTH), None)
        (boxes,), (classes,), (scores,) = decode(layout, outputs)
        expected = np.load(tmp_path / f"{form}_expected.npz")
        # The libraries show only the boxes above a threshold, and so do the loaders.
        shown = np.argsort(-expected["scores"])[: np.sum(expected["scores"] > 0.05)]
        assert np.sum(scores > 0.05) == len(shown) > 20, form
        corners = (boxes * np.tile(layout.units_per_side, 2))[: len(shown), [1, 0, 3, 2]]
        np.testing.assert_allclose(corners, expected["boxes"][shown], atol=1e-4, err_msg=form)
        np.testing.assert_allclose(scores[: len(shown)], expected["scores"][shown], atol=1e-6, err_msg=form)
        assert classes[: len(shown)].tolist() == expected["labels"][shown].tolist(), form
