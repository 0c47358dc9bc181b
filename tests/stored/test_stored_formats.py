"""Files that users stored with an earlier release still open, with nothing lost.

Each folder beside this file holds what one release wrote, and must never be edited.
"""

import json
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

from litepick.bundle.verify import read_manifest
from litepick.cli import commands
from litepick.records.field import TuningRecord
from litepick.records.measurement import TargetResult
from litepick.report.summary import Summary
from litepick.stages import configure
from tests.support.projects import REPOSITORY


def releases_with(name):
    folders = sorted(file.parent for file in Path(__file__).parent.glob(f"*/{name}"))
    return pytest.mark.parametrize("release", folders, ids=lambda path: path.name)


def assert_keeps(opened, stored):
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_keeps(opened[key], value)
    elif isinstance(stored, list):
        for pair in zip(opened, stored, strict=True):
            assert_keeps(*pair)
    else:
        assert opened == stored


@releases_with("manifest.json")
@pytest.mark.parametrize(("name", "read"), [("manifest.json", read_manifest), ("result.json", TargetResult.read)])
def test_a_record_loses_nothing(release, name, read):
    assert_keeps(read(release / name).model_dump(mode="json"), json.loads((release / name).read_text()))


@releases_with("tuning.json")
def test_a_tuning_record_keeps_its_timings(release):
    opened, stored = TuningRecord.read(release / "tuning.json"), json.loads((release / "tuning.json").read_text())
    assert [step.rounds_ms for step in opened.steps] == [step["rounds_ms"] for step in stored["steps"]]
    assert (opened.outcome, opened.source_sha256) == (stored["outcome"], stored["source_sha256"])


@releases_with("summary.json")
def test_a_summary_that_waits_in_the_tracking_outbox_loses_nothing(release):
    opened = Summary.read(release / "summary.json").model_dump(mode="json")
    (entry_point,) = opened["source"]["entry_points"]
    opened["source"] |= entry_point
    assert_keeps(opened, json.loads((release / "summary.json").read_text()))


@releases_with("project")
def test_the_project_files_still_configure_every_stage(release, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(release / "project", tmp_path / "project"))
    shutil.copytree(REPOSITORY / "models", "models")
    configure.run()
    for stage in yaml.safe_load(Path("dvc.yaml.txt").read_text().replace("${item}", "ITEM"))["stages"].values():
        item = {"${variants}": "int8", "${targets}": "host"}.get(stage.get("foreach"), "")
        step = stage.get("do", stage)
        _, _, command, *arguments = shlex.split(step["cmd"])
        commands.commands[command].make_context(command, arguments)
        configs = [name.replace("ITEM", item) for name in step.get("deps", []) if name.startswith("build/config")]
        assert all(Path(name).is_file() for name in configs)
