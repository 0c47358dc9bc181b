import pytest

from tests.support.sources import source_folder
from tests.support.variants import conv_net


@pytest.fixture
def make_source(tmp_path):
    return lambda model, *args, **options: source_folder(tmp_path / "source", model, *args, **options)


@pytest.fixture
def source(make_source):
    return make_source(conv_net().build())
