"""What the Python loader's `tune` does with the real runtime and machine. tests/rigs/loaders has its decisions."""

import itertools
import json
import os
import signal
import subprocess
import sys
import types

import pytest

from tests.support.bundles import Build, arithmetic, edit_manifest, plan, step
from tests.support.python_loader import HERE, loader

MS = {"cpu": 600, "xnnpack": 300}

# Each child dies on a later line of the loader than the one before. Forked, since starting Python is slow.
KILLED_ON_EVERY_LINE = """
import json, os, sys, types
import litepick_model as m
from ai_edge_litert import interpreter

now = [0.0]
class Timed(m._CpuRuntime):
    def __init__(self, file, signatures, step):
        super().__init__(file, signatures, step)
        self.seconds = {"cpu": 0.6, "xnnpack": 0.3}[step["delegate"]]
    def run(self, signature, inputs):
        now[0] += self.seconds
        return super().run(signature, inputs)
m._CpuRuntime, m.time = Timed, types.SimpleNamespace(perf_counter=lambda: now[0])
m._is_hot = m._is_saving_power = lambda: False
m._MAX_ROUNDS, os.fsync = 7, int

def tune(state, on_line):
    def trace(frame, event, argument):
        if event == "line" and type(frame.f_locals.get("self")) in (m._Tuner, m._TuningState):
            on_line((frame.f_lineno, frame.f_back.f_lineno))
        return trace if frame.f_code.co_filename == m.__file__ else None
    sys.settrace(trace)
    m.LitepickModel.tune(state=state)
    sys.settrace(None)

lines = []
tune("whole", lines.append)
last_visits = sorted({line: moment for moment, line in enumerate(lines)}.values())
for moment in last_visits[::3]:
    if not (child := os.fork()):
        left = iter(range(moment, -1, -1))
        tune(str(moment), lambda line: next(left) or os.kill(os.getpid(), 9))
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with m.LitepickModel(state=str(moment)) as model:
        record = m.LitepickModel.tune(state=str(moment))
        print(json.dumps([status, model.skipped, record["outcome"], *(one["outcome"] for one in record["steps"])]))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("build")
    Build(root, arithmetic().build()).bundle(root / "dist", **{HERE: plan(step("cpu", threads=1))})
    with edit_manifest(root / "dist" / HERE) as content:
        content["platforms"][HERE]["trials"] = [step("xnnpack", threads=1).model_dump()]
    return root / "dist" / HERE


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Its /sys. The runtime is the real one, on a clock that only its inferences move."""
    now = [0.0]

    class Timed(loader._CpuRuntime):
        def __init__(self, file, signatures, step):
            super().__init__(file, signatures, step)
            self.delegate = step["delegate"]

        def run(self, signature, inputs):
            now[0] += MS[self.delegate] / 1000
            return super().run(signature, inputs)

    monkeypatch.setattr(loader, "_CpuRuntime", Timed)
    monkeypatch.setattr(loader, "time", types.SimpleNamespace(perf_counter=lambda: now[0]))
    monkeypatch.setattr(loader, "_output_words", lambda *_: [])
    monkeypatch.setattr(loader, "_SYS", tmp_path / "sys")
    return tmp_path / "sys"


def delegate(folder, state):
    with loader.LitepickModel(folder, state=state) as model:
        return model.step["delegate"]


def test_a_trial_is_used_only_once_it_has_won(folder, machine, tmp_path):
    assert delegate(folder, tmp_path) == "cpu"
    record = loader.LitepickModel.tune(folder, state=tmp_path)
    assert (record["outcome"], json.loads(json.dumps(record))) == ("adopted", record)
    assert (delegate(folder, tmp_path), delegate(folder, tmp_path / "other")) == ("xnnpack", "cpu")


def test_a_load_does_not_wait_for_tuning_and_a_second_tuning_stands_down(folder, machine, tmp_path):
    calls, seen = itertools.count(), []

    def meanwhile():
        if next(calls) == 10:
            seen.extend([delegate(folder, tmp_path), loader.LitepickModel.tune(folder, state=tmp_path)["outcome"]])
        return False

    assert loader.LitepickModel.tune(folder, state=tmp_path, cancelled=meanwhile)["outcome"] == "adopted"
    assert seen == ["cpu", "busy"]


def test_ctrl_c_bans_nothing(folder, machine, tmp_path):
    calls = itertools.count()
    with pytest.raises(KeyboardInterrupt):
        loader.LitepickModel.tune(
            folder, state=tmp_path, cancelled=lambda: next(calls) == 6 and signal.default_int_handler(2, None)
        )
    assert loader.LitepickModel.tune(folder, state=tmp_path)["outcome"] == "adopted"


@pytest.mark.skipif(HERE != "linux", reason="a Mac has no /sys")
@pytest.mark.parametrize(
    ("kind", "temperature", "profile", "outcome"),
    [
        ("passive", 85000, "balanced", "hot"),
        ("passive", 60000, "low-power", "power_saving"),
        ("active", 85000, "balanced", "adopted"),
    ],
)
def test_reads_heat_and_power_saving_from_the_kernel(folder, machine, tmp_path, kind, temperature, profile, outcome):
    zone = {"temp": temperature, "trip_point_0_type": kind, "trip_point_0_temp": 80000}
    files = {f"class/thermal/thermal_zone0/{name}": text for name, text in zone.items()}
    for name, text in (files | {"firmware/acpi/platform_profile": profile}).items():
        (machine / name).parent.mkdir(parents=True, exist_ok=True)
        (machine / name).write_text(f"{text}\n")
    assert loader.LitepickModel.tune(folder, state=tmp_path)["outcome"] == outcome


@pytest.mark.slow
def test_survives_a_kill_on_any_line(folder, tmp_path):
    environment = os.environ | {"PYTHONPATH": str(folder), "OPENBLAS_NUM_THREADS": "1"}
    printed = subprocess.check_output([sys.executable, "-Bc", KILLED_ON_EVERY_LINE], cwd=tmp_path, env=environment)
    results = [json.loads(line) for line in printed.splitlines()]
    endings = [[-9, [], "adopted", "ok", "ok"], [-9, [], "kept", "ok", "crashed"]]
    assert len(results) > 40
    assert set(map(repr, results)) == set(map(repr, endings))
