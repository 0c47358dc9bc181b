"""The defaults, on files from the real converter and quantizer."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from litepick.config.accuracy import AccuracySettings
from litepick.config.model import ModelSettings
from litepick.config.samples import SampleSettings
from litepick.core.layout import SourceFolder
from litepick.records.rows import Rows
from litepick.stages.convert import prepare_source
from litepick.tflite.session import Session
from litepick.variants.quantize.calibration import calibrate
from tests.support.entry_points import entry_folder, gate_of
from tests.support.outputs import delegate_gate
from tests.support.variants import InProcessWorker, Variant

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "models"
DEFAULTS = AccuracySettings()


@pytest.fixture(scope="module")
def crops(test_data, tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("crops"), np.random.default_rng(0)
    for file in sorted((test_data / "models/photos").iterdir()):
        with Image.open(file) as photo:
            for number in range(10):
                side = int(min(photo.size) * random.uniform(0.5, 1))
                left, top = random.integers(0, np.subtract(photo.size, side) + 1)
                photo.crop((left, top, left + side, top + side)).save(folder / f"{file.stem}{number}.bmp")
    return folder


def prepared(tmp_path, model, samples, **settings):
    folder = SourceFolder(tmp_path / "source")
    return folder, prepare_source(
        ModelSettings(path=str(model), samples=str(samples)), SampleSettings(**settings), folder
    )


def int8_verdict(folder):
    return Variant(folder, "int8", precision="int8").accuracy()


def test_example_is_accurate_on_all_its_samples_and_so_is_its_int8(tmp_path):
    folder, source = prepared(tmp_path, EXAMPLE / "digits.keras", EXAMPLE / "digits.npz")
    assert [(each.name, each.shape, each.range) for each in source.main_entry_point.inputs] == [
        ("image", [1, 8, 8, 1], (0, 16))
    ]
    session, samples = Session(folder.model, source.main_entry_point.signature), np.load(EXAMPLE / "digits.npz")
    answers = [session.run({"image": image[np.newaxis]})["digit"].argmax() for image in samples["image"]]
    assert np.mean(answers == samples["y"]) >= 0.97
    assert (
        int8_verdict(folder).status,
        source.main_entry_point.samples.warnings,
        source.main_entry_point.half_precision.safe,
    ) == ("passed", [], True)


def test_gesture_model_scores_as_published(tmp_path, test_data):
    model = test_data / "models/gesture_point_history.hdf5"
    folder, _ = prepared(tmp_path, model, model.with_suffix(".npz"))
    assert gate_of(folder, DEFAULTS).judge_outputs(Rows(entry_folder(folder).reference)).top1 == pytest.approx(
        0.968, abs=0.004
    )


@pytest.mark.parametrize(
    ("name", "settings", "status"),
    [
        ("resnet8_cifar10_float", {"range": [0, 255]}, "passed"),
        ("deeplabv3_float", {"evaluation_rows": 12, "calibration_rows": 12}, "passed"),
        ("mobilenet_v1_025_float", {}, "failed"),
    ],
)
def test_int8_of_published_models(tmp_path, test_data, crops, monkeypatch, name, settings, status):
    if status == "failed":  # as the usual tools make it
        monkeypatch.setattr("litepick.variants.quantize.build.Worker", InProcessWorker)
        for step in ("correct_analytically", "correct_empirically"):
            monkeypatch.setattr(f"litepick.variants.quantize.static.{step}", lambda *_: None)
        monkeypatch.setattr("litepick.variants.quantize.static.Gptq.apply", lambda *_: None)
    found = int8_verdict(prepared(tmp_path, test_data / f"models/{name}.tflite", crops, **settings)[0])
    assert (found.status, found.agreement > 0.9) == (status, status == "passed")


def test_wrongly_scaled_pictures_are_doubted(tmp_path, test_data, crops):
    _, source = prepared(tmp_path, test_data / "models/resnet8_cifar10_float.tflite", crops, range=[0, 1])
    assert "samples.range" in source.main_entry_point.samples.warnings[0]


def test_calibration_on_swapped_inputs_is_stopped(tmp_path, test_data):
    model = test_data / "hard-models/swapped_inputs.keras"
    folder, source = prepared(tmp_path, model, model.with_suffix(".npz"))
    assert int8_verdict(folder).error < 0.05
    swapped = ({"pixels": row["gains"], "gains": row["pixels"]} for row in Rows(entry_folder(folder).calibration))
    calibrate(
        folder.model,
        source.main_entry_point.signature,
        Rows.write(tmp_path / "swapped", swapped),
        entry_folder(folder).ranges,
    )
    found = int8_verdict(folder)
    assert (found.status, found.error > 0.5) == ("failed", True)


@pytest.mark.parametrize("name", ["resnet8_cifar10_int8", "mobilenet_v1_025_uint8", "ssd_mobilenet_v1_uint8"])
def test_other_integer_kernels_pass_as_a_delegate_and_stale_outputs_do_not(tmp_path, test_data, name):
    folder, source = prepared(tmp_path, test_data / f"models/{name}.tflite", test_data / "models/photos")
    plain, expected = (
        Session(folder.model, source.main_entry_point.signature, xnnpack=False),
        Rows(entry_folder(folder).reference)[:4],
    )
    outputs = [plain.run(row) for row in Rows(entry_folder(folder).evaluation)[:4]]
    assert delegate_gate(outputs, expected, DEFAULTS).status == "passed"
    assert delegate_gate(outputs[:1] * 4, expected, DEFAULTS).status == "failed"
    assert source.main_entry_point.half_precision.safe
