"""Runs the code in the docs, as it stands there, on the example's own bundle."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.rig

REPOSITORY = Path(__file__).parents[3]


def block(page, language, having):
    blocks = re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)
    (found,) = (text for text in blocks if having in text)
    return found


def run(*command, cwd, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(command, cwd=cwd, env=environment, check=False, **options)


def succeed(*command, **options):
    result = run(*command, **options)
    assert result.returncode == 0, result.stdout
    return result.stdout


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """dist/ from a whole run of the pipeline."""
    project = tmp_path_factory.mktemp("example")
    models = REPOSITORY / "models"
    succeed(
        "litepick", "init", ".", "--model", models / "digits.keras", "--samples", models / "digits.npz", cwd=project
    )
    succeed("litepick", "run", "measure=quick", "variants=[fp32,int8]", "coreml=[]", cwd=project)
    return project / "dist"


@pytest.fixture(scope="module")
def samples():
    with np.load(REPOSITORY / "models" / "digits.npz") as arrays:
        (images,) = (arrays[name] for name in arrays if name != "y")
        return images[:100].astype(np.float32), arrays["y"][:100]


def test_the_python_loader_needs_only_litert_and_numpy(rigs, example, samples, tmp_path):
    shutil.copytree(example / "linux", tmp_path / "dist" / "linux")
    np.savez(tmp_path / "samples.npz", *samples)
    program = block("manifest.md", "python", "LitepickModel") + (
        "import importlib.util\n"
        "assert not any(map(importlib.util.find_spec, ['litepick', 'pydantic', 'tensorflow']))\n"
        "with LitepickModel('dist/linux') as model:\n"
        "    assert model.skipped == []\n"
        "    images, labels = np.load('samples.npz').values()\n"
        "    answers = [scores.argmax() for x in images for scores in model.run({image['name']: x}).values()]\n"
        "print('correct:', sum(answers == labels))\n"
    )
    printed = succeed(rigs / "bare/bin/python", "-I", "-c", program, cwd=tmp_path, XDG_CACHE_HOME=tmp_path)
    assert re.search("'outcome': '(adopted|kept|out_of_time|hot|power_saving)', 'source", printed)
    assert int(re.search(r"correct: (\d+)", printed)[1]) >= 95


@pytest.mark.parametrize("platform", ["android", "ios"])
def test_an_app_reads_the_examples_digits(request, platform, example, samples):
    images, labels = samples
    launch = request.getfixturevalue(platform).install(example / platform).launch([{"image": x} for x in images])
    answers = [np.argmax(scores) for outputs in launch.outputs for scores in outputs.values()]
    assert (launch.skipped, len(launch.made("run"))) == ({}, 2 + len(images))
    assert sum(answers == labels) >= 95
