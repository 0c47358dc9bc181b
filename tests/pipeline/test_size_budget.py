"""A size budget through real DVC: what it reruns, and that the settings which a failed run offers are true."""

import re
import zlib

import numpy as np
import pytest

from litepick.project.init import init_project
from tests.support.budget_nets import TOKENS, WORDS, encoder
from tests.support.projects import Project

pytestmark = pytest.mark.slow


def test_following_an_offered_setting_makes_the_run_pass(tmp_path):
    ids = np.random.default_rng(0).integers(WORDS, size=(200, TOKENS), dtype="int32")
    np.savez(samples := tmp_path / "ids.npz", input_ids=ids)
    init_project(tmp_path / "project", str(encoder().write(tmp_path / "encoder.tflite")), str(samples), None)
    project = Project(tmp_path / "project")
    for old, new in (("fp16, dynamic, int8, int8_mixed", "dynamic"), ("[mlmodel]", "[]"), ("[host]", "[]")):
        project.edit("params.yaml", old, new)
    project.edit("conf/policy/fastest.yaml", "budget_download_mb:", "# ")  # as in a project of an earlier release
    project.run("litepick", "run", "model.outputs={y:embedding}")

    failed = project.attempt("litepick", "run", "policy.budget_size_mb=0.1")
    assert failed.code and {stage for stage in failed.stages if "@" in stage} == {"quantize@dynamic"}
    offers = dict(re.findall(r"(\w+): [^:]+? Admit it with ((?:\S+=\S+\s+)+)", failed.output))
    assert list(offers) == ["dynamic_in_budget", "dynamic_smallest", "dynamic", "fp32"]
    assert "accuracy.min_" in offers["dynamic_in_budget"] and "accuracy" not in offers["dynamic_smallest"]

    project.run("litepick", "run", *offers["dynamic_smallest"].split())
    (shipped,) = project.manifest["artifacts"].values()
    assert shipped["bytes"] <= float(offers["dynamic_smallest"].partition("=")[2]) * 1e6
    project.run("litepick", "run", "policy.budget_size_mb=0.1", *offers["dynamic_in_budget"].split())
    assert list(project.manifest["artifacts"]) == ["dynamic_in_budget"]

    project.run("litepick", "run", "policy.budget_size_mb=null", "policy.budget_download_mb=0.15")
    (shipped,) = project.manifest["artifacts"].values()
    content = (project.folder / "dist" / shipped["path"]).read_bytes()
    assert shipped["download_bytes"] == len(zlib.compress(content, wbits=-15)) <= 150_000
    assert not [stage for stage in project.run("litepick", "run", "policy.tie_share=0.1").stages if "@" in stage]
