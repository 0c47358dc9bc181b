import subprocess
from pathlib import Path

import pytest

from litepick.core.layout import SourceFolder
from tests.support.converting import Converted
from tests.support.rigs import RIGS


@pytest.fixture(scope="session")
def environments():
    """The folder in which .ci/rigs/torch.sh makes `torch` and `torch-extra`."""
    return RIGS


@pytest.fixture(scope="session")
def python(environments):
    return environments / "torch/bin/python"


@pytest.fixture(scope="session")
def exported(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    subprocess.run([python, Path(__file__).with_name("exports.py"), folder], check=True, timeout=600)
    return folder


@pytest.fixture
def convert(python, exported, tmp_path):
    """Takes the name of a file in `exported`, or any path."""

    def convert(name, **settings):
        return Converted(exported / name, SourceFolder(tmp_path / "source"), python=python, **settings)

    return convert
