"""A text model's tokenizer in the bundle, and its self-check."""

import subprocess
import sys

import pytest

from litepick.bundle.loaders.python.self_check import pattern_values
from litepick.bundle.publish import publish
from litepick.bundle.verify import read_manifest, verify
from litepick.core import layout
from litepick.core.errors import ManifestError
from tests.support.bundles import Build, plan, step
from tests.support.generators import TinyGenerator, generator_bundle
from tests.support.graphs import classifier
from tests.support.text_models import sentiment_build, word_piece

PLANS = {platform: plan(step("cpu")) for platform in ("android", "ios")}


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sentiment_build(tmp_path / "first").bundle(tmp_path / "bundle", **PLANS)
    return tmp_path / "bundle"


def test_each_platform_has_the_tokenizer_and_verify_checks_it(bundle):
    assert verify(bundle).model.text.tokenizer == "android/tokenizer.json"
    assert verify(bundle / "ios").model.text.tokenizer == "tokenizer.json"
    (bundle / "ios/tokenizer.json").write_text(word_piece(lowercase=False).to_str())
    with pytest.raises(ManifestError, match=r"tokenizer\.json has been changed"):
        verify(bundle)
    (bundle / "android/tokenizer.json").unlink()
    with pytest.raises(ManifestError, match=r"tokenizer\.json is missing"):
        verify(bundle / "android")


def test_the_tokenizer_survives_gits_conversion_of_line_ends(bundle, tmp_path):
    git = ["git", "-c", "core.autocrlf=true", "-C", bundle]
    for command in (["init", "-q"], ["add", "."], ["checkout-index", "-a", f"--prefix={tmp_path}/windows/"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    assert b"\r\n" in (tmp_path / "windows/manifest.json").read_bytes()
    assert verify(tmp_path / "windows").model.text == read_manifest(bundle).model.text


def test_publishing_replaces_and_removes_the_tokenizer_and_keeps_a_copy_of_an_edited_one(bundle, tmp_path):
    dist = tmp_path / "dist"
    publish(bundle, dist)
    (dist / "ios/tokenizer.json").write_text("edited")
    cased = sentiment_build(tmp_path / "cased", word_piece(lowercase=False)).bundle(tmp_path / "second", **PLANS)
    publish(tmp_path / "second", dist)
    assert verify(dist).model.text == cased.model.text
    assert [file.read_text() for file in layout.SET_ASIDE.rglob("tokenizer.json")] == ["edited"]

    Build(tmp_path / "plain", classifier().build()).bundle(tmp_path / "third", **PLANS)
    publish(tmp_path / "third", dist)
    assert not list(dist.rglob("tokenizer.json"))


@pytest.fixture
def speech_bundle(tmp_path):
    return generator_bundle(tmp_path, TinyGenerator("speech"), ["ios"])


@pytest.mark.parametrize("kind", ["bundle", "speech_bundle"])
def test_the_xcode_script_copies_the_tokenizer_and_refuses_a_changed_one(request, kind, tmp_path):
    bundle = request.getfixturevalue(kind)

    def copy():
        places = {"TARGET_BUILD_DIR": str(tmp_path), "UNLOCALIZED_RESOURCES_FOLDER_PATH": "App"}
        return subprocess.run([sys.executable, bundle / "ios/litepick_copy.py"], env=places, capture_output=True)

    assert copy().returncode == 0
    assert (tmp_path / "App/ios/tokenizer.json").read_bytes() == (bundle / "ios/tokenizer.json").read_bytes()
    (bundle / "ios/tokenizer.json").write_text("{}")
    assert b"tokenizer.json does not have the hash" in copy().stderr


def test_the_self_check_masks_a_text_as_a_loader_would(bundle):
    cases = read_manifest(bundle).artifacts["fp32"].self_check
    masks = [pattern_values(case.inputs["attention_mask"].model_dump(), [1, 16]).tolist() for case in cases]
    assert masks == [[[1] * 8 + [0] * 8]] * 2
