import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["DVC_NO_ANALYTICS"] = "true"
os.environ.pop("MLFLOW_TRACKING_URI", None)
# Tables wrap at this width. Importing readline, as pytest does, would tell its workers 80.
os.environ["COLUMNS"] = "200"
# As in the quantizer's worker, whose code many tests run in their own process. Spinning threads slow them tenfold.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def test_data():
    """The folder of real models, hard models, logs and facts, which is not part of the repository."""
    folder = os.environ.get("LITEPICK_TEST_DATA")
    if not folder:
        pytest.skip("LITEPICK_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """With the data there, nothing has a reason to skip."""
    report = yield
    if report.skipped and os.environ.get("LITEPICK_TEST_DATA"):
        report.outcome = "failed"
    return report


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A new project around a tiny .tflite, as the working folder."""
    from tests.support.projects import tiny_project

    made = tiny_project(tmp_path / "project")
    monkeypatch.chdir(made.folder)
    return made


@pytest.fixture(scope="session", autouse=True)
def own_device_locks(tmp_path_factory):
    """Tests that run side by side would otherwise queue for the host."""
    os.environ["LITEPICK_LOCKS"] = str(tmp_path_factory.mktemp("locks"))


@pytest.fixture
def in_process(monkeypatch):
    """Spares each build a new Python. tests/variants/quantize/test_build.py covers the real worker."""
    from tests.support.variants import InProcessWorker

    monkeypatch.setattr("litepick.variants.quantize.build.Worker", InProcessWorker)


@pytest.fixture
def prepared(tmp_path, monkeypatch):
    """Runs `convert` in this process, on a `Net` or a .tflite and on samples given as arrays by name."""
    import numpy as np

    from litepick.config.model import ModelSettings
    from litepick.config.samples import SampleSettings
    from litepick.core.layout import SourceFolder
    from litepick.stages import convert as convert_stage
    from tests.support.variants import InProcessWorker

    monkeypatch.setattr(convert_stage, "Worker", InProcessWorker)
    monkeypatch.setattr(convert_stage, "tensorflow_worker", InProcessWorker)

    def run(model, *, settings=None, sampling=None, **arrays):
        path = model if isinstance(model, Path) else model.write(tmp_path / "model.tflite")
        if arrays:
            np.savez(tmp_path / "samples.npz", **arrays)
        named = ModelSettings(**{"path": str(path), "samples": str(tmp_path / "samples.npz"), **(settings or {})})
        folder = SourceFolder(tmp_path / "source")
        return folder, convert_stage.prepare_source(named, SampleSettings(**sampling or {}), folder)

    return run
