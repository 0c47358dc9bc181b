import pytest

from litepick.core.layout import SourceFolder
from litepick.core.worker import Worker
from litepick.sources.loading import tensorflow_worker
from litepick.stages import convert as convert_stage
from litepick.variants.coreml import build
from tests.support import source_models
from tests.support.converting import Converted, Lent


@pytest.fixture(scope="session")
def tensorflow(tmp_path_factory):
    """One process for all tests, since importing TensorFlow takes longer than converting these models."""
    with tensorflow_worker(900, tmp_path_factory.mktemp("tensorflow")) as worker:
        yield worker


@pytest.fixture(scope="session")
def litert():
    with Worker(900) as worker:
        yield worker


@pytest.fixture
def convert(tensorflow, litert, monkeypatch, tmp_path):
    """`prepare_source` on the shared workers. Takes a path, and the other model settings by name."""
    monkeypatch.setattr(convert_stage, "tensorflow_worker", lambda *_: Lent(tensorflow))
    monkeypatch.setattr(build, "Worker", lambda *_: Lent(litert))
    monkeypatch.setattr(convert_stage, "Worker", lambda *_: Lent(litert))
    return lambda path, **settings: Converted(path, SourceFolder(tmp_path / "source"), **settings)


@pytest.fixture
def make(tensorflow, tmp_path):
    """Builds one of `source_models` in the test's folder."""
    return lambda name: tensorflow.call(source_models.build, name, tmp_path)
