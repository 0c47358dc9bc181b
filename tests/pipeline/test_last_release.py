"""A project and a bundle made by a real install of the last release, from this repository's history."""

import json
import re
import shutil
import sys

import numpy as np
import pytest

from tests.support.benchmark_logs import delegation, log_of
from tests.support.installs import LAST_RELEASE, install
from tests.support.projects import BRIEF, REPOSITORY, Project, tiny_model

pytestmark = pytest.mark.slow

IPHONE = "runner: command\ncommand: python -m litepick.targets.command.saved logs\nwatch: logs\n"
LOAD_AND_RUN = """
import json, sys
sys.path.insert(0, sys.argv[1])
from litepick_model import LitepickModel
with LitepickModel(sys.argv[2], state=sys.argv[3]) as model:
    (outputs,) = model.run({model.manifest["model"]["inputs"][0]["name"]: [[1.0, -1.0, 0.5, 2.0]]}).values()
    print(json.dumps({"skipped": model.skipped, "outputs": outputs.tolist()}))
"""


def measurements(project, target):
    return json.loads((project.folder / f"build/results/{target}.json").read_text())["measurements"]


def test_its_project_runs_unedited_and_each_release_opens_the_others_bundle(tmp_path):
    old = install(f"git+{REPOSITORY.as_uri()}@{LAST_RELEASE}", tmp_path / "environment")
    outside, project = Project(tmp_path), Project(tmp_path / "project")
    outside.run(old.with_name("python"), "-c", "import litepick.base.files", PYTHONPATH="")  # only it has this package
    model, samples = tiny_model(tmp_path / "download")
    outside.run(old, "init", "project", "--model", model, "--samples", samples, PYTHONPATH="")
    (project.folder / "conf/target/iphone.yaml").write_text(IPHONE)
    logs = project.folder / "logs"
    logs.mkdir()
    (logs / "device.json").write_text(json.dumps({"platform": "ios", "model": "iPhone15,2", "delegates": ["metal"]}))
    project.run(old, "run", "variants=[fp32]", "targets=[host,iphone]", *BRIEF, PYTHONPATH="")
    project.run(old, "accept", PYTHONPATH="")
    for asked in measurements(project, "iphone"):
        for name in re.findall(r"save that as (\S+)", asked["detail"]):
            (logs / name).write_text(log_of(*delegation("GPU", 3, 3)))
    project.commit()
    old_bundle = shutil.copytree(project.folder / "dist", tmp_path / "old")
    (project.folder / "dist/android/notes.txt").write_text("mine")

    assert {"convert", "measure@iphone", "publish"} <= project.run("dvc", "repro").stages
    assert project.contents() == project.contents("build/bundle") | {"android/notes.txt": b"mine"}
    assert project.run("git", "status", "--short").output == " M dvc.lock\n"
    assert "ok" in {one["outcome"] for one in measurements(project, "iphone")}
    assert (
        project.manifest["platforms"].keys()
        == json.loads((old_bundle / "manifest.json").read_text())["platforms"].keys()
    )
    assert "regressed" in json.loads(project.attempt("litepick", "diff", "--json").output)

    new_bundle = project.folder / "dist"
    project.run(old, "verify", new_bundle / "manifest.json", PYTHONPATH="")
    project.run("litepick", "verify", old_bundle / "manifest.json")
    answers = []
    for number, (own, other) in enumerate([(old_bundle, new_bundle), (new_bundle, old_bundle)]):
        (loader,) = own.glob("*/litepick_model.py")
        ran = outside.run(sys.executable, "-B", "-c", LOAD_AND_RUN, loader.parent, other, f"state{number}")
        answers.append(json.loads(ran.output.splitlines()[-1]))
    assert [answer["skipped"] for answer in answers] == [[], []]
    np.testing.assert_allclose(answers[0]["outputs"], answers[1]["outputs"], atol=1e-5)
    assert np.sum(answers[0]["outputs"]) == pytest.approx(1)
