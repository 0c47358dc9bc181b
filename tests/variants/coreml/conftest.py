import contextlib

import numpy as np
import pytest

from litepick.core.layout import SourceFolder
from litepick.core.worker import Worker
from litepick.stages import convert as convert_stage
from litepick.variants.coreml import build
from tests.support.converting import Converted


@pytest.fixture(scope="package")
def worker():
    """One process for all tests, since importing coremltools takes longer than converting these models."""
    with Worker(900) as shared:
        yield shared


@pytest.fixture
def convert(worker, monkeypatch, tmp_path):
    """The `convert` stage for a `Net`, by default on samples of noise."""
    for module, name in ((convert_stage, "tensorflow_worker"), (convert_stage, "Worker"), (build, "Worker")):
        monkeypatch.setattr(module, name, lambda *_: contextlib.nullcontext(worker))

    def run(net, **settings):
        random = np.random.default_rng(0)
        samples = {name: random.normal(size=(12, *value.shape[1:])) for name, value in net.inputs.items()}
        np.savez(tmp_path / "samples.npz", **samples)
        settings = {"samples": tmp_path / "samples.npz", **settings}
        return Converted(net.write(tmp_path / "model.tflite"), SourceFolder(tmp_path / "source"), **settings)

    return run
