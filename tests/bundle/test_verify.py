import json
import os
import random
import shutil
import subprocess
import sys

import pytest

from litepick.bundle.verify import read_manifest, verify
from litepick.core.errors import ManifestError
from litepick.records.base import MAX_RECORD_BYTES
from tests.support.bundles import Build, edit_manifest, plan, step
from tests.support.graphs import classifier


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    build = Build(tmp_path_factory.mktemp("build"), classifier().build()).add_core_ml("package", "mlpackage")
    build.bundle(build.root / "dist", android=plan(step("gpu"), step("cpu")), ios=plan(step("xnnpack")))
    return build.root / "dist"


@pytest.fixture
def dist(pristine, tmp_path):
    return shutil.copytree(pristine, tmp_path / "dïst 1")


def put(content, keys, value):
    for key in keys[:-1]:
        content = content[key]
    content[keys[-1]] = value


def test_takes_a_folder_a_file_or_a_link_to_the_folder(dist, tmp_path):
    (tmp_path / "latest").symlink_to(dist)
    assert verify(dist) == verify(dist / "manifest.json") == verify(tmp_path / "latest") == read_manifest(dist)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_takes_text_files_as_windows_saves_them(dist, pristine, encoding):
    for file in [*dist.rglob("manifest.json"), dist / "android" / "LitepickModel.kt"]:
        file.write_text(file.read_text("utf-8"), encoding, newline="\r\n")
    assert verify(dist) == verify(pristine)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("android/tiny_fp32.tflite", lambda data: data[:-1] + b"?", "has the hash"),
        ("android/tiny_fp32.tflite", lambda data: data[:10], "has 10 bytes"),
        ("ios/tiny_fp32.tflite", lambda data: data[::-1], "has the hash"),  # the copy that only ios/ lists
        ("ios/tiny_package.mlpackage/Data/model.mlmodel", bytes.upper, "mlpackage has the hash"),
        ("ios/LitepickModel.swift", lambda data: data + b"//", "swift has been changed"),
        ("ios/manifest.json", lambda data: data.replace(b'"threads": 2', b'"threads": 3'), "disagree about ios"),
        ("android/tiny_fp32.tflite", None, "tflite is missing"),
        ("android/LitepickModel.kt", None, "kt is missing"),
        ("android/litepick.pro", lambda data: b"", "pro has been changed"),
        ("ios/manifest.json", None, "Cannot read"),
    ],
)
def test_finds_a_changed_or_missing_file(dist, name, change, message):
    file = dist / name
    file.write_bytes(change(file.read_bytes())) if change else file.unlink()
    with pytest.raises(ManifestError, match=message):
        verify(dist)


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        (["schema_version"], 3, "schema version 3, and this litepick reads up to version 2. Upgrade"),
        (["schema_version"], 0, "schema_version"),
        (["platforms"], {}, "no platform"),
        (["platform_manifests", "linux"], "ios/manifest.json", "linux has a manifest of its own, but no plan"),
        (["platforms", "android", "delegate"], "cpu", "the chain starts with gpu"),
        (["platforms", "android", "chain"], [], "does not end on the CPU"),
        (["platforms", "android", "chain", 1, "delegate"], "nnapi", "does not end on the CPU"),
        (["platforms", "android", "chain", 0, "delegate"], "metal", "no metal delegate"),
        (["platforms", "android", "chain", 0, "artifact"], "int4", "'int4', which is not listed"),
        (["platforms", "ios", "chain", 0, "artifact"], "package", "xnnpack cannot run 'package'"),
        (["artifacts", "fp32", "self_check", 0, "inputs"], {}, "does not fit the artifact's inputs"),
        (["artifacts", "fp32", "self_check", 0, "outputs", "scores", "values"], [], "an output named 'scores'"),
    ],
)
def test_finds_a_broken_reference(dist, keys, value, message):
    with edit_manifest(dist) as content:
        put(content, keys, value)
    with pytest.raises(ManifestError, match=message):
        verify(dist)


@pytest.mark.parametrize("keys", [["artifacts", "fp32", "path"], ["platforms", "android", "loader", "path"]])
@pytest.mark.parametrize(
    "path", ["../ios/tiny_fp32.tflite", "{dist}/ios/tiny_fp32.tflite", "..\\x", "C:x", "", ".", "\0"]
)
def test_refuses_a_path_that_leaves_the_folder(dist, keys, path):
    with edit_manifest(dist / "android") as content:
        put(content, keys, path.format(dist=dist))
    with pytest.raises(ManifestError, match="is refused"):
        verify(dist / "android")


@pytest.mark.parametrize("name", ["android/tiny_fp32.tflite", "ios", "ios/tiny_package.mlpackage/Data"])
def test_refuses_a_link_that_leaves_the_folder(dist, tmp_path, name):
    (dist / name).symlink_to((dist / name).rename(tmp_path / "outside"))
    with pytest.raises(ManifestError, match="is a link"):
        verify(dist)


@pytest.mark.parametrize("name", ["manifest.json", "android/tiny_fp32.tflite"])
@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to(path)])
def test_does_not_hang_on_a_pipe_or_a_loop(dist, name, make):
    (dist / name).unlink()
    make(dist / name)
    with pytest.raises(ManifestError):
        verify(dist)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("{\n<<<<<<< HEAD\n", "merge conflict"),
        ("", "not a valid Manifest"),
        ("[" * 100_000, "not a valid Manifest"),
    ],
    ids=["lfs", "conflict", "empty", "deep"],
)
def test_names_what_is_not_a_manifest(tmp_path, text, message):
    (tmp_path / "manifest.json").write_text(text)
    with pytest.raises(ManifestError, match=message):
        read_manifest(tmp_path)


def test_refuses_an_oversized_manifest_unread(tmp_path):
    with (tmp_path / "manifest.json").open("wb") as file:
        file.truncate(MAX_RECORD_BYTES + 1)
    with pytest.raises(ManifestError, match="over the limit of 64 MB"):
        read_manifest(tmp_path)


def places_in(node, keys=()):
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for key, child in children:
        yield (*keys, key)
        yield from places_in(child, (*keys, key))


def test_fuzzed_manifests_raise_only_manifest_errors(dist):
    file, chance = dist / "manifest.json", random.Random(0)
    text = file.read_bytes()
    places = list(places_in(json.loads(text)))
    paths = [keys for keys in places if keys[-1] == "path" or keys[0] == "platform_manifests"]
    odd = [None, True, -1, 10**400, float("nan"), "", "ios", "manifest.json", "\ud800", "é" * 5000, [], [[]], {}]
    damaged = []
    for keys, value in [(chance.choice(places), chance.choice(odd)) for _ in range(200)] + [
        (keys, value) for keys in paths for value in odd
    ]:
        content = json.loads(text)
        put(content, keys, value)
        damaged.append(json.dumps(content).encode())
    for at in chance.sample(range(len(text)), 100):
        damaged += [text[:at], text[:at] + chance.randbytes(2) + text[at + 2 :]]
    refused = 0
    for data in damaged:
        file.write_bytes(data)
        try:
            verify(dist)
        except ManifestError:
            refused += 1
    assert refused > len(damaged) * 0.8


def test_imports_no_numpy(dist):
    program = "import sys, pathlib, litepick.bundle.verify as v; v.verify(pathlib.Path()); print(*sys.modules)"
    assert "numpy" not in subprocess.check_output([sys.executable, "-c", program], cwd=dist, text=True).split()
