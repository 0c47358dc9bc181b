"""XNNPACK's weight cache in the Kotlin loader for LiteRT 2. The real XNNPACK writes and reads the files."""

import shutil

import numpy as np
import pytest

from litepick.bundle.loaders import loader_for
from litepick.tflite.session import Session
from tests.rigs.loaders.test_compiled_model_loader import MODEL, ship
from tests.support.bundles import edit_manifest, large_layer
from tests.support.graphs import SIGNATURE

pytestmark = pytest.mark.rig

ROW = {"x": np.linspace(0, 1, 1024, dtype=np.float32).reshape(1, 1024)}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return ship(tmp_path_factory.mktemp("build"), large_layer().build())


@pytest.fixture
def phone(android_2, bundle):
    return android_2.install(bundle)


def caches(phone):
    return [file for file in phone.folder.glob("cache/litepick/xnnpack-caches/*/*") if file.name != "bundle"]


def launch_rightly(phone, seed=0, **options):
    """Returns the weight cache of each runtime that was opened."""
    launch = phone.launch([ROW], **options)
    assert (launch.delegate, launch.skipped) == ("xnnpack", {})
    expected = Session(large_layer(seed).build(), SIGNATURE).run(ROW)["y"].ravel()
    np.testing.assert_allclose(launch.outputs[0]["y"], expected, atol=1e-4)
    assert {call["threads"] for call in launch.made("open")} == {launch.options["threads"]}
    return [call.get("weight_cache") and phone.folder / call["weight_cache"] for call in launch.made("open")]


def test_the_first_launch_builds_a_cache_that_later_ones_only_read(phone):
    drafts = launch_rightly(phone)
    (cache,) = caches(phone)
    written = cache.stat()
    assert (cache in drafts, written.st_size > 4e6) == (False, True)
    assert (launch_rightly(phone), cache.stat().st_mtime_ns) == ([cache], written.st_mtime_ns)


def test_only_a_tested_runtime_gets_the_cache():
    texts = [loader_for("android", f"LiteRT {version}").text() for version in ("1.4", "2.2", "2.3", "2.10")]
    assert ["xnnPackWeightCachePath" in text for text in texts] == [False, False, True, True]


def test_a_cache_with_a_hole_is_built_again(phone):
    launch_rightly(phone)
    (cache,) = caches(phone)
    whole = cache.read_bytes()
    cache.write_bytes(whole[:8192] + bytes(4096) + whole[12288:])
    launch_rightly(phone)
    assert [file.read_bytes() == whole for file in caches(phone)] == [True]


def test_a_new_os_app_or_model_replaces_the_cache(phone, tmp_path):
    names = set()
    for change in ({}, {"os_build": "b"}, {"app_version": 2}, {"seed": 1}):
        if "seed" in change:
            phone.install(ship(tmp_path, large_layer(seed=1).build()))
        launch_rightly(phone, **change)
        (cache,) = caches(phone)
        names.add(cache.name)
    assert len(names) == 4


def test_the_cache_of_a_deleted_download_goes_when_another_is_built(phone):
    first, second = (shutil.copytree(phone.folder / "model", phone.folder / name) for name in ("first", "second"))
    launch_rightly(phone)
    launch_rightly(phone, folder=first)
    assert len(caches(phone)) == 2
    shutil.rmtree(first)
    launch_rightly(phone, folder=second)
    assert len(caches(phone)) == 2


@pytest.mark.parametrize("fault", ["zeros", "error in open"])
def test_a_cache_that_fails_is_given_up_and_the_step_stays(phone, fault):
    assert launch_rightly(phone, faults={"weight cache": fault})[-1] is None
    assert (caches(phone), launch_rightly(phone)) == ([], [None])


def test_a_crash_drops_the_cache_and_two_give_it_up_but_not_the_step(phone):
    crash = {"weight cache": "crash in open"}
    launch_rightly(phone)
    assert phone.launch(faults=crash).killed
    assert launch_rightly(phone)[0].name.startswith("draft")
    assert [phone.launch(faults=crash).killed for _ in range(2)] == [True, True]
    assert (launch_rightly(phone), caches(phone)) == ([None], [])


def test_a_folder_that_cannot_be_written_only_puts_the_cache_off(phone):
    (phone.folder / "cache").write_text("not a folder")
    assert launch_rightly(phone) == [None]
    (phone.folder / "cache").unlink()
    launch_rightly(phone)
    assert len(caches(phone)) == 1


@pytest.mark.parametrize("fields", [{"bytes": 2**50}, {"fp16_arithmetic": True}, {"self_check": []}])
def test_there_is_no_cache_without_room_or_a_self_check_or_with_fp16(phone, fields):
    with edit_manifest(phone.folder / "model") as content:
        content["artifacts"]["fp32"] |= fields
    assert launch_rightly(phone) == [None]


def test_a_small_model_has_no_cache_and_removes_that_of_the_model_before(phone, tmp_path):
    launch_rightly(phone)
    (opened,) = phone.install(ship(tmp_path, MODEL)).launch().made("open")
    assert (opened.get("weight_cache"), caches(phone)) == (None, [])
