"""Compiled files in a bundle. No host runs one, so a file's contents are only a token here."""

import shutil
from fnmatch import fnmatch
from xml.etree import ElementTree

import pytest
from ai_edge_litert.aot.ai_pack import export_lib
from ai_edge_litert.aot.core import aot_types
from ai_edge_litert.aot.vendors import fallback_backend, import_vendor
from ai_edge_litert.aot.vendors.google_tensor import target as google
from ai_edge_litert.aot.vendors.mediatek import target as mediatek
from ai_edge_litert.aot.vendors.qualcomm import target as qualcomm

from litepick.bundle.declarations import declarations
from litepick.bundle.publish import publish
from litepick.bundle.verify import verify
from litepick.core.errors import ManifestError
from litepick.core.files import files_under, sha256
from tests.support.bundles import Build, arithmetic, edit_manifest, plan, step

TARGETS = {
    "MT6991": mediatek.Target(mediatek.SocModel.MT6991),
    "SM8650": qualcomm.Target(qualcomm.SocModel.SM8650),
    "SM8750": qualcomm.Target(qualcomm.SocModel.SM8750),
    "Tensor G5": google.Target(google.SocModel.TENSOR_G5),
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    build = Build(tmp_path_factory.mktemp("build"), arithmetic().build())
    plain, classes = build.variants["fp32"], {}
    for soc in TARGETS:
        name = f"fp32_{soc.replace(' ', '_')}"
        file = build.root / f"{name}.tflite"
        file.write_text(f"compiled for {soc}")
        own = {"name": name, "soc": soc, "parent": "fp32", "sha256": sha256(file), "bytes": file.stat().st_size}
        artifact = plain.artifact.model_copy(
            update={**own, "compiler": "QAIRT 2.50.40" if "SM" in soc else "SDK 9.0.1"}
        )
        build.variants[name] = plain.model_copy(update={"artifact": artifact, "path": str(file)})
        classes[soc] = ({"soc_model": [soc]}, [step("npu", name), step("xnnpack")])
    android = plan(step("xnnpack"), **classes).model_copy(update={"runtime": "LiteRT 2.3"})
    return build.root / "dist", build.bundle(build.root / "dist", android=android)


@pytest.fixture
def dist(built, tmp_path):
    return shutil.copytree(built[0], tmp_path / "dist")


def test_the_pack_is_what_litert_itself_exports(built, tmp_path):
    folder, manifest = built
    files = {artifact.soc: folder / artifact.path for artifact in manifest.artifacts.values()}
    exported = aot_types.CompilationResult()
    for soc, target in {**TARGETS, None: fallback_backend.FallbackTarget()}.items():
        backend = import_vendor.import_vendor(target.backend_id()).create(target.flatten())
        exported.models_with_backend.append((backend, aot_types.Model(files[soc])))
    export_lib.export(exported, tmp_path, "npu_tiny", "tiny")

    def contents(top):
        return {
            name: ElementTree.canonicalize(from_file=top / name, strip_text=True)
            if name.endswith(".xml")
            else (top / name).read_bytes()
            for name in files_under(top)
        }

    ours = contents(folder / "ai_pack")
    assert b'packName = "npu_tiny"' in ours.pop("npu_tiny/build.gradle.kts")
    theirs = {name.replace("/model#", "/litepick_npu#"): data for name, data in contents(tmp_path).items()}
    assert ours == theirs and len(ours) == 6


def test_the_manifest_says_what_a_compiled_file_needs(built):
    manifest = verify(built[0])
    compiled, plain = manifest.artifacts["fp32_SM8650"], manifest.artifacts["fp32"]
    assert (compiled.parent, compiled.compiler) == ("fp32", "QAIRT 2.50.40")
    assert compiled.self_check == plain.self_check != [] and (plain.soc, plain.pack_asset) == (None, None)
    assert {one.name.partition(":")[2]: one.version for one in manifest.platforms["android"].app.libraries} == {
        "litert": "2.3.0",
        "litert-npu-runtime-google-tensor": "2.3.0",
        "litert-npu-runtime-mediatek": "2.3.0",
        "litert-npu-runtime-qualcomm": "2.3.0",
        "qnn-runtime": "2.51.0",
    }


def test_the_pack_cannot_hide_a_file_in_the_apps_model_folder(built):
    """A quantized source ships as `model/tiny.tflite`, and Android looks for an asset in the pack first."""
    assert {artifact.pack_asset for artifact in built[1].artifacts.values()} == {None, "litepick_npu/tiny.tflite"}


def test_a_pack_that_an_earlier_release_wrote_verifies_and_is_replaced(built, dist):
    for folder in dist.glob("ai_pack/*/src/main/assets/*"):
        folder.rename(folder.with_name(folder.name.replace("litepick_npu", "model")))
    for manifest in dist.rglob("manifest.json"):
        manifest.write_text(manifest.read_text().replace("litepick_npu/", "model/"))
    verify(dist)
    publish(built[0], dist)
    assert files_under(dist) == files_under(built[0])


def test_the_app_leaves_out_what_litert_2_brings_and_no_step_uses(built):
    app = built[1].platforms["android"].app
    from_litert = [library for library in app.libraries if "litert" in library.name]
    assert {tuple(library.excludes) for library in from_litert} == {("com.google.android.play:ai-delivery",)}
    assert "android.permission.FOREGROUND_SERVICE_DATA_SYNC" in app.unused_permissions


@pytest.mark.parametrize(
    ("chips", "kept_versions"), [(["SM8650", "SM8750"], [75, 79]), (["SM8650", "SM9999"], [73, 75, 79, 81])]
)
def test_the_app_keeps_only_the_qualcomm_libraries_that_its_chips_load(built, chips, kept_versions):
    compiled = built[1].artifacts["fp32_SM8650"]
    artifacts = [compiled.model_copy(update={"soc": chip}) for chip in chips]
    unused = declarations("android", built[1].platforms["android"], artifacts).unused_native_files

    def for_versions(versions):
        halves = [f"libQnnHtpV{version}{half}.so" for version in versions for half in ("Stub", "Skel")]
        return ["libQnnSystem.so", "libQnnHtp.so", *halves]

    offered = [*for_versions([73, 75, 79, 81]), "libQnnHtpPrepare.so", "libQnnGpu.so", "libQnnDspV66Skel.so"]
    kept = [name for name in offered if not any(fnmatch(name, pattern) for pattern in unused)]
    assert kept == for_versions(kept_versions)


def test_verify_checks_the_pack(dist):
    (dist / "ai_pack/npu_tiny/src/main/assets/litepick_npu#group_Qualcomm_SM8650/tiny.tflite").write_text(
        "compiled for SM8750"
    )
    with pytest.raises(ManifestError, match=r"group_Qualcomm_SM8650/tiny\.tflite has the hash"):
        verify(dist)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda plan, own: plan["chain"].insert(0, own["chain"][0]), "stands in a chain for other chips"),
        (lambda plan, own: own["match"]["soc_model"].append("SM8550"), "stands in a chain for other chips"),
        (lambda plan, own: own["chain"][0].update(artifact="fp32"), "npu cannot run 'fp32'"),
        (lambda plan, own: own["chain"][1].update(artifact="fp32_SM8650"), "xnnpack cannot run 'fp32_SM8650'"),
    ],
)
def test_verify_keeps_a_compiled_file_on_the_npu_of_its_chip(dist, edit, message):
    with edit_manifest(dist / "android") as manifest:
        android = manifest["platforms"]["android"]
        edit(android, android["device_classes"][1])
    with pytest.raises(ManifestError, match=message):
        verify(dist / "android")


def test_publishing_a_bundle_without_a_pack_leaves_only_the_users_files_of_the_old_one(dist, tmp_path):
    (dist / "ai_pack/npu_tiny/notes.txt").write_text("mine")
    Build(tmp_path / "build", arithmetic().build()).bundle(tmp_path / "plain", android=plan(step("xnnpack")))
    publish(tmp_path / "plain", dist)
    assert set(files_under(dist)) == {*files_under(tmp_path / "plain"), "ai_pack/npu_tiny/notes.txt"}
