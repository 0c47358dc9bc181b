import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from litepick.tflite.session import Session
from tests.support.bundles import Build, arithmetic, counter, edit_manifest, every_type, plan, step
from tests.support.graphs import SIGNATURE
from tests.support.python_loader import HERE, loader

CHAIN = plan(step("xnnpack", threads=4), step("cpu", threads=1))
ROW = {"a": np.arange(360).reshape(1, 12, 10, 3) / 512, "b": np.full((12, 10, 3), 0.25)}


def ship(root, net, **source):
    Build(root, net.build(), **source).bundle(root / "dist", **{HERE: CHAIN})
    return root / "dist" / HERE


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    return ship(tmp_path_factory.mktemp("build"), arithmetic(), labels=["café"])


@pytest.fixture
def folder(pristine, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return shutil.copytree(pristine, tmp_path / "app")


@pytest.fixture
def runtime(monkeypatch):
    """The real one, watched. `spoil` changes XNNPACK's outputs."""

    class Runtime:
        threads, runs, spoil = set(), 0, None

    class Watched(loader._CpuRuntime):
        def __init__(self, file, signatures, step):
            super().__init__(file, signatures, step)
            self.delegate = step["delegate"]
            Runtime.threads.add(threading.get_ident())

        def run(self, signature, inputs):
            Runtime.threads.add(threading.get_ident())
            Runtime.runs += 1
            spoil = Runtime.spoil if Runtime.spoil and self.delegate == "xnnpack" else np.asarray
            return {name: spoil(values) for name, values in super().run(signature, inputs).items()}

    monkeypatch.setattr(loader, "_CpuRuntime", Watched)
    return Runtime


def skipped(folder, **options):
    with loader.LitepickModel(folder, **options) as model:
        return dict(model.skipped)


def test_runs_the_first_step_by_name_on_one_thread(folder, runtime):
    with loader.LitepickModel(folder) as model, ThreadPoolExecutor(4) as callers:
        assert (model.step["delegate"], model.skipped, model.labels) == ("xnnpack", [], ["café"])
        for outputs in callers.map(model.run, [ROW] * 8):
            np.testing.assert_allclose(outputs["sum"], 2 * ROW["a"] + ROW["b"])
        with pytest.raises(ValueError, match="The model's inputs are"):
            model.run({"a": ROW["a"]})
        with pytest.raises(TypeError, match="dict by input name"):
            model.run(ROW["a"])
        with pytest.raises(ValueError, match=r"'b' has the shape \[1, 12, 10, 3\], not \[10, 12, 3\]"):
            model.run(ROW | {"b": np.zeros((10, 12, 3))})
    assert len(runtime.threads) == 1
    model.close()
    with pytest.raises(ValueError, match="closed"):
        model.run(ROW)


def test_takes_all_of_dist_too(pristine, tmp_path):
    assert skipped(pristine.parent, state=tmp_path) == {}


def test_each_step_gets_its_own_threads_and_cpu_path(folder, runtime, monkeypatch):
    from ai_edge_litert import interpreter

    given = []

    def spy(path, real=interpreter.Interpreter, **options):
        given.append((options["num_threads"], options["experimental_op_resolver_type"].name))
        return real(path, **options)

    monkeypatch.setattr(interpreter, "Interpreter", spy)
    runtime.spoil = np.zeros_like
    skipped(folder)
    assert given == [(4, "AUTO"), (1, "BUILTIN_WITHOUT_DEFAULT_DELEGATES")]


@pytest.mark.parametrize(("spoil", "reason"), [(np.ones_like, "missed"), (lambda v: v * np.nan, "not finite")])
def test_a_missed_self_check_fails_over_until_the_os_changes(folder, runtime, monkeypatch, spoil, reason):
    runtime.spoil = spoil
    assert reason in skipped(folder)["xnnpack"]
    runtime.spoil, runtime.runs = None, 0
    assert reason in skipped(folder)["xnnpack"]
    assert runtime.runs == 0
    monkeypatch.setattr(loader, "_os_build", lambda: ["a newer one"])
    assert (skipped(folder), runtime.runs) == ({}, 2)


def test_a_missing_library_fails_only_its_own_step(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert.compiled_model", None)
    with edit_manifest(folder) as content:
        content["platforms"][HERE]["chain"].insert(0, step("gpu").model_dump())
    assert list(skipped(folder)) == ["gpu"]


def test_a_step_that_killed_the_process_twice_is_skipped(folder):
    program = (
        "import os, litepick_model as m; real = m._CpuRuntime;"
        "m._CpuRuntime = lambda *a: os.kill(os.getpid(), 9) if a[2]['delegate'] == 'xnnpack' else real(*a);"
        "print(dict(m.LitepickModel().skipped))"
    )
    runs = [subprocess.run([sys.executable, "-c", program], cwd=folder, stdout=subprocess.PIPE) for _ in range(3)]
    assert [run.returncode for run in runs] == [-signal.SIGKILL, -signal.SIGKILL, 0]
    assert runs[-1].stdout == b"{'xnnpack': 'it ended the process 2 times during start-up'}\n"


def test_the_last_step_is_always_tried_and_a_ban_ends_with_a_new_app_version(folder):
    program = "import os, litepick_model as m; m._CpuRuntime = lambda *_: os.kill(os.getpid(), 9); m.LitepickModel()"
    runs = [subprocess.run([sys.executable, "-c", program], cwd=folder) for _ in range(5)]
    assert {run.returncode for run in runs} == {-signal.SIGKILL}
    assert (list(skipped(folder)), skipped(folder, app_version="2.0")) == (["xnnpack"], {})


def test_workers_that_start_together_are_not_crashes(folder, runtime):
    with ThreadPoolExecutor(6) as workers:
        assert list(workers.map(skipped, [folder] * 6)) == [{}] * 6
    assert runtime.runs == 2


@pytest.mark.parametrize("damage", [b"\xff\x00", b'["a", 1, 2]', b"{}"])
def test_damaged_or_unwritable_state_does_not_stop_the_model(folder, tmp_path, damage):
    skipped(folder, state=tmp_path / "state")
    (history,) = (tmp_path / "state").iterdir()
    history.write_bytes(damage)
    assert skipped(folder, state=tmp_path / "state") == skipped(folder, state=os.devnull) == {}


def test_skips_what_it_does_not_know_or_cannot_apply(folder):
    with edit_manifest(folder) as content:
        content["later"] = content["platforms"][HERE]["chain"][0]["later"] = {}
        content["platforms"][HERE]["chain"][:0] = [
            {"delegate": "npu"},
            step("gpu", sustained_speed=True).model_dump(),
            step("xnnpack", allow_fp16=True).model_dump(),
            step("xnnpack", turbo=1).model_dump(),
            step("xnnpack", requires={"native_api": True}).model_dump(),
            step("xnnpack", requires={"min_ram_gb": 1}).model_dump(),
        ]
    with loader.LitepickModel(folder) as model:
        assert [reason for _, reason in model.skipped] == [
            "this loader has no such delegate",
            "this loader cannot apply sustained_speed=True",
            "this loader cannot apply allow_fp16=True",
            "this loader cannot apply turbo=1",
            "it requires native_api=True",
            "it requires min_ram_gb=1",
        ]


@pytest.mark.skipif(HERE != "linux", reason="a Mac names its model itself")
def test_takes_the_first_class_that_matches(folder, tmp_path, monkeypatch):
    (tmp_path / "model").write_text("Raspberry Pi 5\0")
    monkeypatch.setattr(loader, "_DEVICE_TREE_MODEL", tmp_path / "model")
    matches = {"other": {"model": ["Pi 4"]}, "unknown": {"ram_gb": 1}, "pi": {"model": ["raspberry pi 5"]}}
    with edit_manifest(folder) as content:
        own = content["platforms"][HERE]
        own["device_classes"] = [{"name": n, "match": match, "chain": own["chain"][1:]} for n, match in matches.items()]
    with loader.LitepickModel(folder) as model:
        assert (model.device_class, model.step["delegate"]) == ("pi", "cpu")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("manifest.json", '\ufeff{"schema_version": 3}\r\n', "version 3, and this loader reads up to version 2"),
        ("manifest.json", '{"schema_version": 1}', "as a litepick manifest"),
        ("manifest.json", '{"schema_version": 1, "model": {}, "platforms": {}}', f"no plan for {HERE}"),
        ("manifest.json", "[", "as a litepick manifest"),
        ("tiny_fp32.tflite", "?", "No step works here. xnnpack: .* does not have the manifest's hash. cpu: "),
    ],
)
def test_refuses_a_bundle_that_it_cannot_use(folder, name, text, message):
    (folder / name).write_text(text, "utf-8")
    with pytest.raises(loader.LoadError, match=message):
        loader.LitepickModel(folder)


def test_a_stateful_model_forgets_the_self_check(tmp_path, runtime):
    with loader.LitepickModel(ship(tmp_path, counter(), stateful=True), state=tmp_path) as model:
        totals = [model.run({"x": [1, 2, 3, 4]})["total"].tolist() for _ in range(2)]
    assert (totals, runtime.runs) == ([[[1, 2, 3, 4]], [[2, 4, 6, 8]]], 4)


def test_converts_every_type_as_the_host_does(tmp_path):
    net = every_type(int8=True)
    row = {
        name: np.array([[-1e3, -3.3, 0.3, 7.1, 1e3] if "quantized" in name else [0, 1, 2, 3, 200]])
        for name in net.inputs
    }
    with loader.LitepickModel(ship(tmp_path, net, input_range=(0, 100)), state=tmp_path) as model:
        np.testing.assert_equal(model.run(row), Session(net.build(), SIGNATURE).run(row))


def test_integers_that_would_wrap_around_are_refused():
    with pytest.raises(ValueError, match="uint8, which cannot hold 0 to 300"):
        loader.quantize([0, 300], {"name": "x", "dtype": "uint8", "shape": [1, 2]})
