"""The shipped Python loader and its self-check, on the real GPU accelerator."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.bundles import Build, plan, step
from tests.support.graphs import Net, classifier
from tests.support.task_bundles import lengths_bundle

pytestmark = pytest.mark.rig

PROGRAM = """
import json, litepick_model
with litepick_model.LitepickModel(state="state") as model:
    print(json.dumps([model.step, model.skipped]))
"""


def load(tmp_path, net, *steps, **variables):
    Build(tmp_path, net.build()).bundle(tmp_path / "dist", linux=plan(*steps, step("xnnpack")))
    return load_bundle(tmp_path, **variables)


def load_bundle(tmp_path, **variables):
    environment = os.environ | {"XDG_RUNTIME_DIR": str(tmp_path)} | variables
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path / "dist/linux", env=environment)
    return json.loads(printed.splitlines()[-1])


def test_honest_half_precision_passes(tmp_path):
    taken, skipped = load(tmp_path, classifier(features=64, classes=10), step("gpu", allow_fp16=True))
    assert (taken["delegate"], skipped) == ("gpu", [])


def test_overflow_in_half_precision_fails_over_to_full_precision(tmp_path):
    net = Net()
    large = net.op("FULLY_CONNECTED", [net.input("x", [1, 16]), net.constant([[3e4] * 16] * 4), None], [1, 4])
    net.output("y", large)
    taken, ((_, reason),) = load(tmp_path, net, step("gpu", allow_fp16=True), step("gpu", allow_fp16=False))
    assert (taken["delegate"], taken["options"]["allow_fp16"]) == ("gpu", False)
    assert "the self-check" in reason


def test_fails_over_with_no_driver(tmp_path):
    taken, skipped = load(tmp_path, classifier(), step("gpu"), VK_ICD_FILENAMES=str(tmp_path / "none.json"))
    assert (taken["delegate"], [delegate for delegate, _ in skipped]) == ("xnnpack", ["gpu"])


def test_every_length_passes_its_self_check(tmp_path):
    lengths_bundle(tmp_path, "linux", step("gpu", allow_fp16=False))
    taken, skipped = load_bundle(tmp_path)
    assert (taken["delegate"], skipped) == ("gpu", [])
