"""What the Python loader keeps to load a large model quickly: XNNPACK's weight cache, and that the hash was right."""

import os
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from litepick.tflite.session import Session
from tests.support.bundles import Build, arithmetic, edit_manifest, every_type, large_layer, plan, step
from tests.support.graphs import SIGNATURE
from tests.support.python_loader import HERE, loader

ROW = {"x": np.linspace(0, 1, 1024, dtype=np.float32).reshape(1, 1024)}
LOAD = "import litepick_model as m; model = m.LitepickModel(); print(model.step['delegate'], model.skipped)"
DAMAGE = {
    "empty": lambda whole: b"",
    "truncated": lambda whole: whole[: len(whole) // 2],
    "a page of zeros": lambda whole: whole[:8192] + bytes(4096) + whole[12288:],
    "swapped pages": lambda whole: whole[:8192] + whole[12288:16384] + whole[8192:12288] + whole[16384:],
    "one bit": lambda whole: whole[:10002] + bytes([whole[10002] ^ 64]) + whole[10003:],
    "longer": lambda whole: whole + bytes(8),
}


def ship(root, net, **source):
    Build(root, net.build(), **source).bundle(root / "dist", **{HERE: plan(step("xnnpack", threads=3), step("cpu"))})
    return root / "dist" / HERE


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    return [ship(tmp_path_factory.mktemp("build"), large_layer(seed)) for seed in (0, 1)]


@pytest.fixture
def folder(pristine, tmp_path):
    return shutil.copytree(pristine[0], tmp_path / "app")


@pytest.fixture(autouse=True)
def caches(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return lambda: [file for file in tmp_path.glob("cache/**/xnnpack-caches/*/*") if file.name != "bundle"]


@pytest.fixture
def opened(monkeypatch):
    """The CPU options of each CompiledModel that this process opens."""
    from ai_edge_litert.compiled_model import CompiledModel

    given = []

    def spy(path, options, real=CompiledModel.from_file):
        given.append(options.cpu_options)
        return real(path, options=options)

    monkeypatch.setattr(CompiledModel, "from_file", spy)
    return given


def load_rightly(folder, row=ROW, **options):
    with loader.LitepickModel(folder, **options) as model:
        assert (model.step["delegate"], model.skipped) == ("xnnpack", [])
        expected = Session((folder / "tiny_fp32.tflite").read_bytes(), SIGNATURE).run(row)
        for name, values in model.run(row).items():
            np.testing.assert_allclose(values, expected[name], atol=1e-4, strict=True)


def launch(folder, before=""):
    return subprocess.Popen([sys.executable, "-c", before + LOAD], cwd=folder, stdout=subprocess.PIPE, text=True)


def test_the_first_load_builds_a_cache_that_later_ones_only_read(folder, caches, opened):
    load_rightly(folder)
    (cache,) = caches()
    written = cache.stat()
    load_rightly(folder)
    (_, later) = opened
    assert (later.xnnpack_weight_cache_path, later.num_threads) == (str(cache), 3)
    assert (cache.stat().st_mtime_ns, written.st_size > 4e6) == (written.st_mtime_ns, True)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_built_again(folder, caches, damage):
    load_rightly(folder)
    (cache,) = caches()
    whole = cache.read_bytes()
    cache.write_bytes(DAMAGE[damage](whole))
    load_rightly(folder)
    assert [file.read_bytes() == whole for file in caches()] == [True]


def test_another_models_cache_is_not_used_though_xnnpack_would_take_it(folder, pristine, caches):
    load_rightly(pristine[1])
    (foreign,) = caches()
    trusting = loader._CompiledRuntime(folder / "tiny_fp32.tflite", [SIGNATURE], step("xnnpack").model_dump(), foreign)
    others_answer = Session(large_layer(seed=1).build(), SIGNATURE).run(ROW)["y"]
    np.testing.assert_allclose(trusting.run(SIGNATURE, ROW)["y"], others_answer, atol=1e-4)
    load_rightly(folder)
    (own,) = set(caches()) - {foreign}
    shutil.copy(foreign, own)
    shutil.copy(foreign, own.parent)
    load_rightly(folder)


def test_a_new_os_app_processor_or_model_replaces_the_cache_under_a_running_model(
    folder, pristine, caches, monkeypatch
):
    names = set()

    def load(**options):
        load_rightly(folder, **options)
        (cache,) = caches()
        names.add(cache.name)

    with loader.LitepickModel(folder) as running:
        before = running.run(ROW)
        load()
        load(app_version="2")
        monkeypatch.setattr(loader, "_os_build", lambda: ["a newer one"])
        load()
        monkeypatch.setattr(loader, "_processor_features", lambda: ["another"])
        load()
        shutil.rmtree(folder)
        shutil.copytree(pristine[1], folder)
        load()
        np.testing.assert_equal(running.run(ROW), before)
    assert len(names) == 5


def test_the_cache_of_a_deleted_bundle_goes_when_another_is_built(folder, pristine, caches):
    load_rightly(folder)
    load_rightly(pristine[0])
    assert len(caches()) == 2
    shutil.rmtree(folder)
    load_rightly(pristine[1])
    assert len(caches()) == 2


def test_processes_that_start_together_all_load_and_leave_one_whole_cache(folder, caches, opened):
    workers = [launch(folder) for _ in range(3)]
    assert [worker.communicate()[0] for worker in workers] == ["xnnpack []\n"] * 3
    (cache,) = caches()
    load_rightly(folder)
    assert [options.xnnpack_weight_cache_path for options in opened] == [str(cache)]


def test_a_write_that_fails_halfway_does_not_end_the_app(folder, caches):
    app = launch(folder, "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20));")
    assert (app.communicate()[0], caches()) == ("xnnpack []\n", [])


def test_a_full_or_unwritable_disk_only_puts_the_cache_off(folder, caches, monkeypatch):
    load_rightly(folder, state=os.devnull)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**20))
        load_rightly(folder)
    assert caches() == []
    load_rightly(folder)
    assert len(caches()) == 1


def test_a_cache_that_misses_the_self_check_is_given_up_and_the_step_stays(folder, caches, opened, monkeypatch):
    monkeypatch.setattr(loader._CompiledRuntime, "run", lambda *_: {"y": np.zeros((1, 1100), np.float32)})
    for _ in range(2):
        load_rightly(folder)
        assert (caches(), len(opened)) == ([], 1)


def test_a_crash_drops_the_cache_and_two_give_it_up_but_not_the_step(folder, caches, opened):
    def crash():
        with launch(
            folder, "import os, litepick_model as m; m._CompiledRuntime = lambda *_: os.kill(os.getpid(), 9);"
        ) as app:
            assert app.wait() == -signal.SIGKILL

    load_rightly(folder)
    crash()
    load_rightly(folder)
    assert ["draft" in options.xnnpack_weight_cache_path for options in opened] == [True, True]
    crash()
    crash()
    load_rightly(folder)
    assert (caches(), len(opened)) == ([], 2)


def test_every_type_goes_through_a_cached_model(tmp_path, caches):
    net = every_type(int8=True)
    row = {name: np.array([[0.0, 1, 2, 3, 100]]) for name in net.inputs} | ROW
    net.output("y", net.dense(net.input("x", [1, 1024]), 1100))
    load_rightly(ship(tmp_path, net), row)
    assert len(caches()) == 1


def test_a_model_whose_output_changes_size_stays_on_the_interpreter(tmp_path, caches):
    net = large_layer()
    folder = ship(tmp_path, net)
    is_large = net.op("GREATER", [net.inputs["x"], net.constant([-1.0])], dtype="bool")
    model = net.output("places", net.op("WHERE", [is_large], [-1, 2], "int64")).write(folder / "tiny_fp32.tflite")
    with edit_manifest(folder) as content:
        content["artifacts"]["fp32"]["sha256"] = loader._sha256(model)
        content["artifacts"]["fp32"]["outputs"].append({"name": "places", "shape": [1, 2], "dtype": "int64"})
    load_rightly(folder, {"x": ROW["x"] - 1.5})
    assert caches() == []


@pytest.mark.parametrize(
    ("model", "artifact"), [({"stateful": True}, {}), ({}, {"fp16_arithmetic": True}), ({}, {"self_check": []})]
)
def test_there_is_no_cache_with_state_or_fp16_or_without_a_self_check(folder, opened, model, artifact):
    with edit_manifest(folder) as content:
        content["model"] |= model
        content["artifacts"]["fp32"] |= artifact
    load_rightly(folder)
    assert opened == []


def test_a_small_model_has_no_cache_and_removes_that_of_the_model_before(folder, tmp_path, caches):
    load_rightly(folder)
    shutil.copytree(ship(tmp_path, arithmetic()), folder, dirs_exist_ok=True)
    loader.LitepickModel(folder).close()
    assert caches() == []


def test_a_large_file_is_hashed_again_only_after_it_was_written(folder, monkeypatch):
    hashed, file = [], folder / "tiny_fp32.tflite"
    monkeypatch.setattr(loader, "_sha256", lambda path, real=loader._sha256: hashed.append(path) or real(path))
    load_rightly(folder)
    load_rightly(folder)
    assert hashed == [file]
    # The checksum does not see two words change places.
    whole, times = file.read_bytes(), file.stat()
    file.write_bytes(whole[:8192] + whole[8200:8208] + whole[8192:8200] + whole[8208:])
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    with pytest.raises(loader.LoadError, match="does not have the manifest's hash"):
        loader.LitepickModel(folder)


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_to_the_model_that_leaves_its_times_alone_is_noticed(folder, monkeypatch, damage):
    file = folder / "tiny_fp32.tflite"
    load_rightly(folder)
    status, real = file.stat(), type(file).stat
    monkeypatch.setattr(type(file), "stat", lambda path, **options: status if path == file else real(path, **options))
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    with pytest.raises(loader.LoadError, match="does not have the manifest's hash"):
        loader.LitepickModel(folder)
