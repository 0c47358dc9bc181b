"""`runtime.socs`, and what becomes of a chip whose compiler is not here."""

import json
import sys

import pytest
from pydantic import ValidationError

from litepick.config.runtime import RuntimeSettings
from litepick.core import layout
from litepick.core.files import files_under
from litepick.dvc_support.fleet_job import FleetJob
from litepick.stages import configure
from litepick.variants.compile import installed
from tests.support.compiling import compile_for


@pytest.fixture
def no_compilers(monkeypatch):
    monkeypatch.setattr(installed, "find_spec", lambda name: None)
    monkeypatch.delenv(installed.GOOGLE_LIBRARIES, raising=False)


@pytest.mark.parametrize(
    ("given", "socs"),
    [
        (["sm8650", " SM8650", "mt6991", "tensor_g5"], ["SM8650", "MT6991", "Tensor G5"]),
        ("SM8650, SM8750", ["SM8650", "SM8750"]),
        (["s5e9945"], ["s5e9945"]),
        (None, []),
    ],
)
def test_chips_are_spelled_as_android_spells_them(given, socs):
    assert RuntimeSettings(android="LiteRT 2.3", socs=given).socs == socs


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"socs": ["SM8650"], "android": "LiteRT 1.4"}, "Set runtime.android to LiteRT 2.3"),
        ({"socs": ["SM8650"], "android": "LiteRT 2.1"}, "LiteRT 2.3 or later"),
        ({"socs": 8650}, "8650 is not a chip"),
        ({"socs": ["../SM8650"]}, "is not a chip"),
        ({"socs": [f"SM{number}" for number in range(8000, 8033)]}, "the limit is 32"),
        ({"simulate_s": 0}, "greater than 0"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        RuntimeSettings(**{"android": "LiteRT 2.3", **settings})


def test_each_chip_without_a_compiler_is_told_what_is_missing(source, no_compilers):
    check = compile_for(source, "SM8650", "MT6991", "Tensor G5", "s5e9945")
    needs = {
        "fp32_SM8650": "pip install 'litepick[qualcomm]'",
        "fp32_MT6991": "ai-edge-litert-sdk-mediatek",
        "fp32_Tensor_G5": "ai-edge-litert-sdk-google-tensor",
        "fp32_s5e9945": "There is no compiler for 's5e9945'",
    }
    assert list(check.variants) == ["fp32", *needs]
    for (name, words), warning in zip(needs.items(), check.warnings, strict=True):
        artifact = check.variants[name].artifact
        assert (artifact.status, artifact.parent) == ("skipped", "fp32")
        assert words in artifact.reason and words in warning and artifact.soc in warning


def test_the_other_makers_reach_their_real_plugins(source, tmp_path, monkeypatch):
    """Each SDK's folder is empty, so the plugin names the library that it looked for."""
    (tmp_path / "ai_edge_litert_sdk_mediatek.py").write_text(f"def path_to_sdk_libs(_): return {str(tmp_path)!r}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv(installed.GOOGLE_LIBRARIES, str(tmp_path))
    variants = compile_for(source, "MT6991", "MT6993", "Tensor G5").variants
    del sys.modules["ai_edge_litert_sdk_mediatek"]
    for name, library in (("MT6991", "NeuronAdapter"), ("MT6993", "NeuronAdapter"), ("Tensor_G5", "Tensor TPU")):
        artifact = variants[f"fp32_{name}"].artifact
        assert artifact.status == "failed" and f"Failed to load {library}" in artifact.reason


def test_a_new_chip_or_a_new_compiler_repeats_check_and_no_variant(project, no_compilers, monkeypatch):
    def changed():
        before = {name: (layout.CONFIG / name).read_bytes() for name in files_under(layout.CONFIG)}
        configure.run()
        return {name for name, text in before.items() if (layout.CONFIG / name).read_bytes() != text}

    project.edit("conf/runtime.yaml", "android: LiteRT 1.4", "android: LiteRT 2.3")
    configure.run()
    project.edit("conf/runtime.yaml", "socs: []", "socs: [SM8650]")
    assert changed() == {"check.json", "bundle.json", "track.json"}
    assert json.loads((layout.CONFIG / "check.json").read_bytes())["no_compiler"] == ["SM8650"]

    with monkeypatch.context() as patch:
        patch.setattr(installed, "find_spec", lambda name: True)
        assert changed() == {"check.json"}
    # A fleet's measuring job needs no compiler to find the results of the job that has one.
    monkeypatch.setenv(*FleetJob("commit", [], [], []).as_environment().popitem())
    assert not changed()
