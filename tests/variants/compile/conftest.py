import pytest

from tests.support.graphs import classifier
from tests.support.sources import source_folder


@pytest.fixture
def source(tmp_path):
    """64 rows judge."""
    return source_folder(tmp_path / "source", classifier().build(), quantized=True)
