"""A converter that aborts or hangs costs one clear finding, and leaves no partial file."""

import subprocess
import sys

import numpy as np
import pytest

from litepick.core.errors import ModelError
from litepick.core.layout import SourceFolder
from litepick.core.worker import Worker
from litepick.stages import convert as convert_stage
from litepick.variants import profile
from litepick.variants.coreml import build, steps
from tests.support import faulty_steps
from tests.support.converting import Converted
from tests.support.graphs import classifier


class Hurried(Worker):
    """Short of patience only with the step that hangs, so that a busy machine fails no other."""

    def call(self, function, *args, **kwargs):
        self.timeout_s = 2 if faulty_steps.hang in (function, *args[:1]) else 600
        return super().call(function, *args, **kwargs)


@pytest.fixture
def model(tmp_path):
    return classifier().write(tmp_path / "net.tflite")


@pytest.mark.parametrize(
    ("fault", "message"),
    [(faulty_steps.abort, r"died \(Aborted\): check failed"), (faulty_steps.hang, r"no answer.*model\.timeout_s")],
)
def test_the_tflite_converter(model, tmp_path, monkeypatch, fault, message):
    monkeypatch.setattr(convert_stage, "tensorflow_worker", lambda *_: Hurried(600))
    monkeypatch.setattr("litepick.sources.steps.write_float", fault)
    with pytest.raises(ModelError, match=f"Converting .*net.tflite failed: .*{message}"):
        Converted(model, SourceFolder(tmp_path / "source"))
    assert list(tmp_path.iterdir()) == [model]


def test_calibration_is_only_a_warning(model, tmp_path, monkeypatch):
    np.savez(tmp_path / "samples.npz", x=np.random.default_rng(0).normal(size=(20, 4)))
    monkeypatch.setattr(profile, "calibrate", faulty_steps.abort)
    result = Converted(model, SourceFolder(tmp_path / "source"), samples=tmp_path / "samples.npz")
    assert "Calibration failed" in result.source.warnings[0]
    assert not result.entry_folder.ranges.exists()


@pytest.mark.parametrize(("fault", "message"), [(faulty_steps.abort, "Aborted"), (faulty_steps.hang, "no answer")])
def test_the_core_ml_converter(convert, model, monkeypatch, fault, message):
    result = convert(model)
    monkeypatch.setattr(build, "Worker", lambda *_: Hurried(600))
    monkeypatch.setattr(steps, "save", fault)
    artifacts = result.coreml("mlmodel", "mlmodel_fp16")
    assert all(artifact.status == "failed" and message in artifact.reason for artifact in artifacts.values())
    left = {file.name for file in result.coreml_folder.rglob("*") if file.is_file()}
    assert left == {"artifact.json", "variants.txt"}


def test_a_tflite_source_needs_no_training_framework_in_any_process(model, tmp_path, monkeypatch):
    for library in ("tensorflow", "torch", "keras"):
        (tmp_path / f"{library}.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w'); raise ImportError")
    np.savez(tmp_path / "samples.npz", x=np.random.default_rng(0).normal(size=(20, 4)))
    script = (
        "import sys, pathlib; sys.path.insert(0, sys.argv[1]); here = pathlib.Path(sys.argv[1])\n"
        "from tests.support.converting import Converted\n"
        "from litepick.core.layout import SourceFolder\n"
        "result = Converted(here / 'net.tflite', SourceFolder(here / 'source'), samples=here / 'samples.npz')\n"
        "print(result.entry_folder.ranges.exists(), result.coreml('mlmodel')['mlmodel'].status)"
    )
    monkeypatch.setenv("PYTHONPATH", ":".join(sys.path))
    printed = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True)
    assert printed.stdout == "True built\n"
    assert not (tmp_path / "imported").exists()
