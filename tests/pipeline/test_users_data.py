"""Real runs, in which nothing of the user's may be lost, leaked or left stale."""

import json
import re
import shutil

import numpy as np
import pytest

from tests.support.projects import BRIEF, Project, tiny_model

pytestmark = pytest.mark.slow

QUICK = ["variants=[fp32]", "coreml=[]", "targets=[]"]
SECRET = "lovelace"


def new_project(tmp_path, samples):
    model, _ = tiny_model(tmp_path)
    Project(tmp_path).run("litepick", "init", "project", "--model", model, "--samples", samples)
    return Project(tmp_path / "project")


def test_the_users_files_and_link_outlive_runs_and_no_sample_is_named(tmp_path):
    values = np.random.default_rng(0).normal(0, 1, (90, 4))
    rows = (f"{SECRET}{n}@example.org,{','.join(map(str, row))},call {SECRET}\n" for n, row in enumerate(values))
    (tmp_path / f"{SECRET}.csv").write_text(f"{SECRET} mail,a,b,c,d,{SECRET} notes\n{''.join(rows)}")
    project = new_project(tmp_path, f"{SECRET}.csv")
    app, dist = tmp_path / "app/model", project.folder / "dist"
    app.mkdir(parents=True)
    dist.mkdir()
    (dist / "android").symlink_to(app)
    project.run("git", "init", "-q", "dist")
    assert f"{SECRET} notes" in project.run("litepick", "run", *QUICK, "targets=[host]", *BRIEF).output

    theirs = [dist / ".env", dist / "ios/notes.txt", app / "font.ttf", project.folder / "build/results/monday.json"]
    in_the_way = project.folder / "build/variants/fp32/tuned.tflite"
    for file in (*theirs, in_the_way):
        file.write_text("mine")
    tiny_model(project.folder / "models", seed=1)[1].unlink()
    assert "did not write build/variants/fp32/tuned.tflite" in project.attempt("dvc", "repro").output
    in_the_way.unlink()
    before = (app / "tiny_fp32.tflite").read_bytes()
    project.run("litepick", "run", "targets=[]")
    assert (app / "tiny_fp32.tflite").read_bytes() != before and (dist / "android").is_symlink()
    assert [file.read_text() for file in theirs] == ["mine"] * 4 and (dist / ".git/HEAD").is_file()
    project.run("litepick", "accept")

    # The link now leads to another app, which must get the model though no stage's input has changed.
    (dist / "android").unlink()
    (dist / "android").symlink_to(tmp_path / "app/second")
    project.run("litepick", "run")
    assert (tmp_path / "app/second/tiny_fp32.tflite").read_bytes() == (app / "tiny_fp32.tflite").read_bytes()

    shared = {"mlflow.db": (project.folder / "mlflow.db").read_bytes()}
    for name in ("dist", "dist/android", "build/bundle", "build/review", "mlruns"):
        shared |= {f"{name}/{file}": content for file, content in project.contents(name).items()}
    assert "did not use 2 of the table's columns" in project.manifest["warnings"][0]
    assert any(name.endswith("config.json") for name in shared)
    assert [name for name, content in shared.items() if SECRET.encode() in content] == []
    project.commit()
    assert project.attempt("git", "grep", "example.org").code == 1


def test_an_imported_module_and_the_data_behind_a_function_rebuild(tmp_path):
    (tmp_path / "feed.py").write_text(
        "from scaling import SCALE\nimport numpy\nrows = lambda: SCALE * numpy.load('x.npy')"
    )
    (tmp_path / "scaling.py").write_text("SCALE = 1")
    project = new_project(tmp_path, "feed.py:rows")
    data = np.random.default_rng(0).random((60, 4))
    np.save(project.folder / "x.npy", data)
    project.run("litepick", "run", *QUICK)
    project.run("litepick", "accept")

    def highest():
        return json.loads((project.folder / "dist/manifest.json").read_text())["model"]["inputs"][0]["range"][1]

    edits = [
        (lambda: project.edit("models/scaling.py", "1", "2"), "the code behind the samples function", 2),
        (lambda: np.save(project.folder / "x.npy", 3 * data), "what the samples function yields", 6),
    ]
    for edit, named, scale in edits:
        edit()
        for command in ("accept", "diff"):
            assert re.search(f"outdated.*{named}", project.attempt("litepick", command).output)
        assert "convert" in project.run("litepick", "run").stages
        assert highest() == pytest.approx(scale * data.max())
    shutil.copy(shutil.copy(project.folder / "x.npy", tmp_path), project.folder)
    assert project.run("litepick", "run").stages == {"configure"}
