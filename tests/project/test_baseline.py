"""`accept` and `diff` take dist/ only if it is the result of the project as it stands."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from litepick.core.errors import ManifestError
from litepick.project.baseline import accept_manifest, default_pair
from litepick.stages import bundle, check, configure, convert, coreml, publish, quantize, select
from tests.support.projects import Project, tiny_model, tiny_project


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    project = tiny_project(tmp_path_factory.mktemp("published"), variants="[fp32]")
    project.edit("params.yaml", "[host]", "[]")
    project.edit("params.yaml", "[mlmodel]", "[]")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.folder)
        for stage, *item in [[configure], [convert], [quantize, "fp32"], [coreml], [check], [select], [bundle]]:
            stage.run(*item)
        publish.run()
        accept_manifest()
    return project


@pytest.fixture
def clone(published, tmp_path, monkeypatch):
    """Has never run, and has the bundle that CI made."""
    unshared = shutil.ignore_patterns("build", ".litepick")
    monkeypatch.chdir(shutil.copytree(published.folder, tmp_path / "clone", ignore=unshared))
    return Project(Path.cwd())


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        (lambda _: tiny_model(Path("models"), seed=1), "tiny.tflite"),
        (lambda _: np.savez("models/tiny.npz", x=np.ones((9, 4))), "the samples"),
        (lambda clone: clone.edit("params.yaml", "policy: fastest", "policy: priority"), "the policy settings"),
        (lambda clone: clone.edit("params.yaml", "[fp32]", "[fp16]"), "the variant settings"),
    ],
)
@pytest.mark.parametrize("command", [accept_manifest, default_pair])
def test_an_outdated_bundle_is_refused(clone, command, edit, named):
    edit(clone)
    with pytest.raises(ManifestError, match=rf"outdated.* of {named}\. Run"):
        command()


def test_what_cannot_change_a_bundle_does_not_outdate_it(clone):
    clone.edit("conf/tracking.yaml", "experiment: null", "experiment: other")
    clone.edit("params.yaml", "# The choices", "# Our choices")
    Path("baseline.json").unlink()
    accept_manifest()
    assert default_pair() == (Path("baseline.json"), Path("dist/manifest.json"))


def test_an_earlier_releases_bundle_is_judged_by_its_model(clone, capsys):
    Path("dist/fingerprint.json").unlink()
    default_pair()
    assert "did not record its samples" in capsys.readouterr().err
    tiny_model(Path("models"), seed=1)
    with pytest.raises(ManifestError, match="outdated"):
        default_pair()


def test_a_fingerprint_that_names_the_samples_file_still_matches(clone):
    file = Path("dist/fingerprint.json")
    assert "the samples" in json.loads(file.read_text())
    file.write_text(file.read_text().replace('"the samples"', '"tiny.npz"'))
    default_pair()
    np.savez("models/tiny.npz", x=np.ones((9, 4)))
    with pytest.raises(ManifestError, match="outdated"):
        default_pair()


def test_a_baseline_that_is_a_link_stays_one(clone, tmp_path):
    Path("baseline.json").unlink()
    Path("baseline.json").symlink_to(tmp_path / "approved.json")
    accept_manifest()
    assert (tmp_path / "approved.json").read_bytes() == Path("dist/manifest.json").read_bytes()
