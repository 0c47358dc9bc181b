"""DVC deletes a stage's outputs before it runs, so `configure` stops at a file of the user's among them."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from litepick.core.errors import LitepickError
from litepick.core.files import write_atomically
from litepick.dvc_support.outputs import noting_outputs
from litepick.dvc_support.repair import forget_earlier_runs
from litepick.project.run import run_pipeline
from litepick.stages import configure

WRITTEN = {
    ("convert",): "build/source/evaluation/0.bin",
    ("quantize", "fp32"): "build/variants/fp32/tiny_fp32.tflite",
    ("quantize", "fp16"): "build/variants/fp16/accelerated/tiny_fp16.tflite",
    ("coreml",): "build/coreml/variants.txt",
    ("check",): "build/check/check.json",
    ("measure", "host"): "build/results/host.json",
    ("bundle",): "build/bundle/android/manifest.json",
}


def put(*names):
    for name in names:
        write_atomically(Path(name), name)


def missing(*names):
    return [name for name in names if not Path(name).is_file() or Path(name).read_text() != name]


@pytest.fixture
def built(project):
    configure.run()
    for stage, name in WRITTEN.items():
        with noting_outputs(*stage):
            put(name)
    return project


@pytest.mark.parametrize(
    "name",
    [
        "build/config/mine.json",
        "build/config/target/mine.json",
        "build/source/evaluation/notes.txt",
        "build/variants/fp32/tiny_fp32 copy.tflite",
        "build/coreml/.env",
        "build/check/.git/HEAD",
        "build/bundle/android/App.kt",
        "build/review/comments.md",
    ],
)
def test_a_file_of_the_users_in_a_stages_output_stops_the_run(built, name):
    put(name)
    for _ in range(2):
        with pytest.raises(LitepickError, match=f"did not write {name}, and DVC deletes"):
            configure.run()
    assert missing(name, *WRITTEN.values()) == []
    Path(name).unlink()
    configure.run()


def test_litepick_run_looks_at_the_configs_before_dvc_can_delete_them(built):
    built.edit("dvc.yaml", "{cache: false, persist: true}", "{cache: false}")  # as earlier releases have it
    put("build/config/mine.json")
    with pytest.raises(LitepickError, match=r"did not write build/config/mine\.json"):
        run_pipeline([])


def test_of_a_dropped_variant_or_target_only_litepicks_files_go(built):
    theirs = ["build/results/host-monday.json", "build/results/.notes", "build/variants/fp16/a", "build/variants/b/c"]
    put(*theirs)
    built.edit("params.yaml", "[fp32, fp16]", "[int8]")
    built.edit("params.yaml", "[host]", "[]")
    configure.run()
    assert missing(*theirs) == []
    assert missing(*WRITTEN.values()) == [name for name in WRITTEN.values() if "variants/" in name or "results" in name]
    assert not Path("build/variants/fp32").exists() and not Path("build/variants/fp16/accelerated").exists()

    put("build/results/host.json")  # the name is free for the user now
    configure.run()
    built.edit("params.yaml", "targets: []", "targets: [host]")
    with pytest.raises(LitepickError, match=r"did not write build/results/host\.json"):
        configure.run()


def test_what_a_failed_stage_or_the_finder_leaves_stops_nothing(built):
    with suppress(OSError), noting_outputs("check"):
        put("build/check/half")
        raise OSError
    put("build/bundle/.DS_Store", "build/bundle/linux/__pycache__/a.pyc", "build/results/.host.json.12.draft")
    configure.run()
    assert missing("build/check/half", "build/results/.host.json.12.draft") == ["build/results/.host.json.12.draft"]


def test_what_is_in_a_killed_stages_output_is_set_aside(built, capsys):
    configure.run()
    never_ended = noting_outputs("convert")
    never_ended.__enter__()
    put("build/source/scratch/half", "build/source/notes.txt")
    configure.run()
    assert sorted(built.contents("build/set_aside")) == ["convert-1/source/notes.txt", "convert-1/source/scratch/half"]
    assert "moved to build/set_aside/convert-1/" in capsys.readouterr().err
    never_ended.__exit__(None, None, None)


@pytest.mark.parametrize("record", ["dvc.lock", "the run cache", "dvc.lock with no cache"])
def test_dvcs_records_vouch_for_files_that_no_stage_noted(project, record):
    name = "build/check/check.json"
    put(name)
    out = {"path": "build/check", "md5": "abcdef.dir", "nfiles": 1, "size": len(name)}
    stage = {"cmd": "exec litepick stage check", "outs": [out]}
    if record == "the run cache":
        write_atomically(Path(".dvc/cache/runs/ab/abc/def"), yaml.safe_dump(stage))
    else:
        write_atomically(Path("dvc.lock"), yaml.safe_dump({"stages": {"check": stage}}))
    if "no cache" not in record:
        write_atomically(Path(".dvc/cache/files/md5/ab/cdef.dir"), json.dumps([{"relpath": "check.json"}]))
    configure.run()
    shutil.rmtree(".litepick")
    put("build/check/mine")
    with pytest.raises(LitepickError, match="build/check/mine"):
        configure.run()


def test_a_job_of_a_fleet_forgets_only_litepicks_results(built):
    put("build/results/mine.json")
    stages = {"check": {"cmd": "exec litepick stage check"}, "train": {"cmd": "python train.py"}}
    Path("dvc.lock").write_text(yaml.safe_dump({"schema": "2.0", "stages": stages}))
    forget_earlier_runs()
    assert missing("build/results/mine.json", "build/results/host.json") == ["build/results/host.json"]
    assert yaml.safe_load(Path("dvc.lock").read_text()) == {"schema": "2.0", "stages": {"train": stages["train"]}}


def test_the_users_lines_in_builds_gitignore_stay(project):
    write_atomically(Path("build/.gitignore"), "!keep.txt\n")
    configure.run()
    assert Path("build/.gitignore").read_text() == "*\n!keep.txt\n"
