"""A project, a bundle and a baseline made by a real install of each earlier release work unedited with this one."""

import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from tests.support.benchmark_logs import delegation, log_of
from tests.support.installs import RELEASES, install_release
from tests.support.projects import BRIEF, Project, tiny_model

pytestmark = pytest.mark.slow

IPHONE = "runner: command\ncommand: python -m litepick.targets.command.saved logs\nwatch: logs\n"
LOAD_AND_RUN = """
import json, sys
loader_folder, bundle, state = sys.argv[1:]
sys.path.insert(0, loader_folder)
from litepick_model import LitepickModel
with LitepickModel(bundle, state=state) as model:
    (outputs,) = model.run({model.manifest["model"]["inputs"][0]["name"]: [[1.0, -1.0, 0.5, 2.0]]}).values()
    print(json.dumps({"step": model.step, "skipped": model.skipped, "outputs": outputs.tolist()}))
"""


def iphone_measurements(project):
    return json.loads((project.folder / "build/results/iphone.json").read_text())["measurements"]


def make_project(old_litepick, folder):
    """Makes, runs and accepts a project with the old release. It then saves the iPhone's logs that the run asked for.

    An empty PYTHONPATH keeps this checkout's code out of the old release's processes.
    """
    model, samples = tiny_model(folder.parent / "download")
    Project(folder.parent).run(old_litepick, "init", folder.name, "--model", model, "--samples", samples, PYTHONPATH="")
    project = Project(folder)
    (folder / "conf/target/iphone.yaml").write_text(IPHONE)
    logs = folder / "logs"
    logs.mkdir()
    (logs / "device.json").write_text(json.dumps({"platform": "ios", "model": "iPhone15,2", "delegates": ["metal"]}))
    project.run(old_litepick, "run", "variants=[fp32,int8]", "targets=[host,iphone]", *BRIEF, PYTHONPATH="")
    project.run(old_litepick, "accept", PYTHONPATH="")
    for measurement in iphone_measurements(project):
        for name in re.findall(r"save that as (\S+)", measurement["detail"]):
            (logs / name).write_text(log_of(*delegation("GPU", 3, 3)))
    project.commit()
    return project


def check_the_project_runs(project):
    old_platforms = project.manifest["platforms"].keys()
    (project.folder / "dist/android/notes.txt").write_text("mine")
    assert {"convert", "quantize@int8", "measure@iphone", "publish"} <= project.run("dvc", "repro").stages
    assert project.contents() == project.contents("build/bundle") | {"android/notes.txt": b"mine"}
    assert project.run("git", "status", "--short").output == " M dvc.lock\n"
    assert "ok" in {measurement["outcome"] for measurement in iphone_measurements(project)}
    assert project.manifest["platforms"].keys() == old_platforms


def check_diff_reads_the_baseline(project):
    findings = json.loads(project.attempt("litepick", "diff", "--json").output)["findings"]
    # Linux is left out, because the old release's choice there may follow this machine's noisy timings.
    phones = {(f["where"], f["what"]): f["status"] for f in findings if f["where"] in ("android", "ios")}
    assert "regression" not in phones.values()
    for platform in ("android", "ios"):
        for what in ("size", "agreement with the source", "coverage of XNNPACK"):
            assert phones[platform, what] in ("same", "improvement")

    worse = project.manifest
    del worse["platforms"]["android"]
    (project.folder / "worse.json").write_text(json.dumps(worse))
    ran = project.attempt("litepick", "diff", "baseline.json", "worse.json", "--json")
    regressed = {
        finding["where"] for finding in json.loads(ran.output)["findings"] if finding["status"] == "regression"
    }
    assert (ran.code, "android" in regressed) == (1, True)


def load_and_run(loader_bundle, model_bundle):
    """Runs the model of one bundle with the Python loader of another."""
    (loader,) = loader_bundle.glob("*/litepick_model.py")
    with tempfile.TemporaryDirectory() as state:
        ran = Project(Path(state)).run(sys.executable, "-B", "-c", LOAD_AND_RUN, loader.parent, model_bundle, state)
    return json.loads(ran.output.splitlines()[-1])


def check_each_loader_runs_the_other_bundle(old_bundle, new_bundle):
    old_model, new_model = load_and_run(new_bundle, old_bundle), load_and_run(old_bundle, new_bundle)
    assert old_model == load_and_run(old_bundle, old_bundle)
    assert new_model == load_and_run(new_bundle, new_bundle)
    assert old_model["skipped"] == new_model["skipped"] == []
    tolerance = 1e-6 if old_model["step"]["artifact"] == new_model["step"]["artifact"] == "fp32" else 0.05
    np.testing.assert_allclose(old_model["outputs"], new_model["outputs"], atol=tolerance)
    assert np.sum(new_model["outputs"]) == pytest.approx(1, abs=tolerance)


@pytest.mark.parametrize("version", RELEASES)
def test_its_project_bundle_and_baseline_work_unedited(version, tmp_path):
    old_litepick = install_release(version, tmp_path / "environment")
    assert version in Project(tmp_path).run(old_litepick, "--version", PYTHONPATH="").output
    project = make_project(old_litepick, tmp_path / "project")
    old_bundle, new_bundle = shutil.copytree(project.folder / "dist", tmp_path / "old"), project.folder / "dist"

    check_the_project_runs(project)
    check_diff_reads_the_baseline(project)

    project.run(old_litepick, "verify", new_bundle / "manifest.json", PYTHONPATH="")
    project.run("litepick", "verify", old_bundle / "manifest.json")
    check_each_loader_runs_the_other_bundle(old_bundle, new_bundle)
