"""The gate on two trained transformers from the Hugging Face hub."""

import subprocess
from pathlib import Path

import pytest

from litepick.core import layout
from litepick.records.check import Check
from tests.support.projects import REPOSITORY, Project

pytestmark = pytest.mark.rig


def run(folder, python, name):
    Project(folder).run("litepick", "init", "project", "--model", f"{name}.pt2", "--samples", f"{name}.npz")
    project = Project(folder / "project")
    project.run("litepick", "run", f"model.python='{python}'", "variants=[fp16,dynamic]", "coreml=[]", "targets=[]")
    return project.manifest, Check.read(project.folder / layout.CHECK).variants


def test_minilm_ships_its_23_mb_file_as_an_embedding(python, tmp_path):
    script = REPOSITORY / "benchmarks/peers/export_from_hub.py"
    subprocess.run([python, script, "minilm", tmp_path], check=True, timeout=900)
    manifest, variants = run(tmp_path, python, "minilm")
    assert manifest["model"]["outputs"][0]["role"] == "embedding"
    for plan in manifest["platforms"].values():
        shipped = manifest["artifacts"][plan["chain"][0]["artifact"]]
        assert (round(shipped["bytes"] / 1e6), shipped["accuracy"]["cosine"] > 0.995) == (23, True)
    assert "accuracy.min_cosine" in variants["dynamic_int4"].accuracy.detail


def test_easy_sentences_do_not_let_distilbert_ship_in_int4(python, tmp_path):
    subprocess.run([python, Path(__file__).with_name("export_sentiment.py"), tmp_path], check=True, timeout=900)
    manifest, variants = run(tmp_path, python, "sentiment")
    int4 = variants["dynamic_int4"].accuracy
    assert (int4.status, int4.agreement, "accuracy.max_score_error" in int4.detail) == ("failed", 1, True)
    assert "dynamic_int4" not in manifest["artifacts"]
    assert variants["dynamic"].accuracy.score_error < 0.7 * int4.score_error
