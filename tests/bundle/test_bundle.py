import json
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest

from litepick.bundle.declarations import FLEX_ON_ANDROID, declarations
from litepick.bundle.loaders import loader_for
from litepick.bundle.verify import read_manifest, verify
from litepick.core.errors import ManifestError
from litepick.core.files import sha256
from litepick.records.accuracy import Accuracy
from litepick.records.measurement import Device, TargetResult
from tests.support.bundles import Build, plan, step
from tests.support.graphs import Net, classifier

PLANS = {
    "android": plan(
        step("xnnpack"), step("cpu"), pixel=({"soc_model": ["Tensor G3"]}, [step("gpu", "mixed"), step("cpu")])
    ),
    "ios": plan(step("metal"), step("xnnpack"), step("cpu")),
    "linux": plan(step("xnnpack"), step("cpu")),
}
EXTRAS = {
    "results": [TargetResult(target="phone", status="skipped", reason="not attached", source_sha256="", artifacts={})],
    "warnings": ["the host was noisy"],
}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    return (
        Build(tmp_path_factory.mktemp("build"), classifier().build(), labels=['<script>"$x', "é", "c"])
        .add("mixed", classifier(seed=1).build(), float_layers=["hidden"], min_runtime="2.3", flex_ops=["FlexErf"])
        .add("unused", classifier(seed=2).build())
        .add_core_ml()
        .add_core_ml("small", "mlpackage", accuracy=Accuracy(status="not_checked", detail="it has a loop"))
        .add_core_ml("wrong", accuracy=Accuracy(status="failed", detail="top-1 fell"))
    )


@pytest.fixture(scope="module")
def dist(build):
    build.bundle(build.root / "dist", **EXTRAS, **PLANS)
    return build.root / "dist"


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_ships_what_chains_name_and_the_sound_core_ml_models(dist):
    assert files_in(dist) == [
        "android/LitepickModel.kt",
        "android/litepick-manifest.xml",
        "android/litepick.gradle",
        "android/litepick.pro",
        "android/manifest.json",
        "android/tiny_fp32.tflite",
        "android/tiny_mixed.tflite",
        "ios/LitepickModel.swift",
        "ios/litepick.rb",
        "ios/litepick_copy.py",
        "ios/manifest.json",
        "ios/tiny.mlmodel",
        "ios/tiny_fp32.tflite",
        "ios/tiny_small.mlpackage/Data/model.mlmodel",
        "linux/litepick_model.py",
        "linux/manifest.json",
        "linux/tiny_fp32.tflite",
        "manifest.json",
        "manifest.schema.json",
    ]
    assert {name: artifact.path for name, artifact in verify(dist).artifacts.items()} == {
        "fp32": "android/tiny_fp32.tflite",
        "mixed": "android/tiny_mixed.tflite",
        "mlmodel": "ios/tiny.mlmodel",
        "small": "ios/tiny_small.mlpackage",
    }


@pytest.mark.parametrize("platform", PLANS)
def test_each_folder_stands_alone_with_the_unchanged_loader(dist, platform):
    own = verify(dist / platform)
    assert list(own.platforms) == [platform]
    assert own.platforms[platform].chain == PLANS[platform].chain
    assert (dist / platform / own.platforms[platform].loader.path).read_text("utf-8") == loader_for(platform).text()


def test_every_manifest_fits_the_schema_beside_it(dist):
    schema = json.loads((dist / "manifest.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    for file in dist.rglob("manifest.json"):
        manifest = json.loads(file.read_bytes())
        jsonschema.validate(manifest | {"from_a_later_release": 1}, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(manifest | {"schema_version": 3}, schema)


def test_carries_the_findings(dist):
    manifest = read_manifest(dist)
    mixed = manifest.artifacts["mixed"]
    assert (mixed.float_layers, mixed.min_runtime, mixed.accuracy.top1) == (["hidden"], "2.3", 0.98)
    assert [(spec.name, spec.index) for spec in mixed.inputs + mixed.outputs] == [("x", 0), ("scores", 0)]
    assert (manifest.model.samples.kind, manifest.model.half_precision.safe) == ("real", True)
    assert manifest.model.labels == ['<script>"$x', "é", "c"]
    assert (manifest.targets["phone"].status, manifest.targets["phone"].reason) == ("skipped", "not attached")
    assert manifest.warnings == ["the host was noisy", FLEX_ON_ANDROID]


def test_lists_what_each_app_must_declare(dist):
    android, ios = (read_manifest(dist).platforms[platform].app for platform in ("android", "ios"))
    assert [library.name.split(":")[1] for library in android.libraries if not library.compile_only] == [
        "litert",
        "litert-gpu",
        "litert-gpu-api",
        "tensorflow-lite-select-tf-ops",
    ]
    assert (android.min_os, android.native_libraries[0]) == ("21", "libOpenCL.so")
    assert "android.permission.READ_PHONE_STATE" in android.unused_permissions
    assert [library.name for library in ios.libraries] == ["TensorFlowLiteSwift", "TensorFlowLiteSwift/Metal"]


def test_the_android_manifest_declares_the_vendor_libraries_as_optional(dist):
    android = "{http://schemas.android.com/apk/res/android}"
    entries = ElementTree.parse(dist / "android/litepick-manifest.xml").findall("application/uses-native-library")
    declared = {entry.get(f"{android}name"): entry.get(f"{android}required") for entry in entries}
    assert declared == dict.fromkeys(read_manifest(dist).platforms["android"].app.native_libraries, "false") != {}


def test_is_reproducible_and_names_no_folder_of_this_machine(build, dist, tmp_path):
    (tmp_path / "android").mkdir()
    (tmp_path / "android" / "left_over.tflite").touch()
    build.bundle(tmp_path, **EXTRAS, **dict(reversed(PLANS.items())))
    assert sha256(tmp_path) == sha256(dist)
    for folder in (build.root, Path(__file__).parents[2]):
        assert not [name for name in files_in(dist) if bytes(folder) in (dist / name).read_bytes()]


def test_an_app_gets_no_folder_credential_or_device_of_another_platform(build, tmp_path):
    common = {"source_sha256": "", "artifacts": {}}
    reason = f"no {Path.cwd()}/tools/adb, /data/local/tmp/x or https://me:secret@lab.example/"
    results = [
        TargetResult(target="phone", status="skipped", reason=reason, **common),
        TargetResult(target="host", status="measured", device=Device(platform="linux"), **common),
    ]
    whole = build.bundle(tmp_path, results, [f"{Path.home()}/.x is odd"], android=PLANS["linux"])
    own = read_manifest(tmp_path / "android")
    assert (list(whole.targets), list(own.targets)) == (["host", "phone"], ["phone"])
    assert own.targets["phone"].reason == "no ./tools/adb, /data/local/tmp/x or https://***@lab.example/"
    assert str(Path.home()) not in own.warnings[0]


def test_the_model_has_the_interface_that_is_shipped(tmp_path):
    def relu(*type_of_input):
        net = Net()
        return net.output("y", net.op("RELU", [net.input("x", [1, 8], *type_of_input)])).build()

    build = Build(tmp_path, relu()).add("int8", relu("int8", (1 / 255, -128)), "int8")
    manifest = build.bundle(tmp_path / "dist", android=plan(step("cpu", "int8")))
    (shipped,) = manifest.model.inputs
    assert (shipped.dtype, shipped.quantization.zero_point, shipped.range) == ("int8", -128, (0, 1))
    app = manifest.platforms["android"].app
    assert ([library.compile_only for library in app.libraries], app.native_libraries) == ([False, True, True], [])


@pytest.mark.parametrize("precision", ["int8", "dynamic", "fp16"])
def test_a_source_that_is_not_fp32_ships_under_the_models_own_name(tmp_path, precision):
    model = classifier().build()
    build = Build(tmp_path, model).add(precision, model, precision, listed_as="fp32")
    build.add("tflite", classifier(seed=1).build())
    build.bundle(tmp_path / "dist", linux=plan(step("xnnpack", "tflite"), step("cpu", precision)))
    assert {name: artifact.path for name, artifact in verify(tmp_path / "dist").artifacts.items()} == {
        precision: "linux/tiny.tflite",
        "tflite": "linux/tiny_tflite.tflite",
    }


def test_refuses_a_file_that_changed_after_it_was_checked(tmp_path):
    build = Build(tmp_path, classifier().build())
    classifier(seed=1).write(tmp_path / "fp32.tflite")
    with pytest.raises(ManifestError, match=r"fp32\.tflite is not the file that was checked"):
        build.bundle(tmp_path / "dist", linux=plan(step("cpu")))


def test_an_ios_app_is_told_to_keep_the_flex_library_from_the_linker(dist):
    flex, chain = read_manifest(dist).artifacts["mixed"], plan(step("cpu"))
    flag, library = declarations("ios", chain, [flex]).linker_flags
    assert (flag, library.rpartition("/")[2]) == ("-force_load", "TensorFlowLiteSelectTfOps")
    assert declarations("ios", chain, []).linker_flags == []
