"""Runs the bundle's build files in the real Gradle, manifest merger, aapt2, ProGuard and Ruby.

The Android Gradle plugin is a stand-in, in gradle/, and so are LiteRT's Maven packages and CocoaPods.
"""

import json
import re
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

import pytest

from litepick.core.files import sha256
from tests.rigs.loaders.conftest import HERE, LITERT_2, SWIFT_ROOT, inside
from tests.rigs.loaders.test_pages import REPOSITORY, block, run, succeed
from tests.support.bundles import Build, plan, step
from tests.support.generators import TinyGenerator, generator_bundle
from tests.support.graphs import classifier
from tests.support.task_bundles import text_bundle

pytestmark = pytest.mark.rig

MISMATCH = "does not have the hash in its manifest"
SAMPLE_MANIFEST = REPOSITORY / "examples/android/src/main/AndroidManifest.xml"
LITERT, AI_DELIVERY = "com.google.ai.edge.litert", "com.google.android.play:ai-delivery:1"
SERVICE, DATA_SYNC = "FOREGROUND_SERVICE", "FOREGROUND_SERVICE_DATA_SYNC"
SDK = '<uses-sdk android:minSdkVersion="21" />'


def asking_for(*permissions):
    return "".join(f'<uses-permission android:name="android.permission.{name}" />' for name in permissions)


# Each package has the contents of its Android manifest, and its dependencies.
PACKAGES = {
    f"{LITERT}:litert:1.4.1": (SDK, []),
    f"{LITERT}:litert-gpu:1.4.1": (SDK, []),
    f"{LITERT}:litert-gpu-api:1.4.1": ("", []),  # like the real one, it names no SDK version
    f"{LITERT}:litert:2.3.0": (SDK, [f"{LITERT}:litert-api:2.3.0"]),
    f"{LITERT}:litert-api:2.3.0": (SDK + asking_for(SERVICE, DATA_SYNC), [AI_DELIVERY]),
    f"{LITERT}:litert-npu-runtime-qualcomm:2.3.0": (SDK, []),
    "com.qualcomm.qti:qnn-runtime:2.51.0": (SDK, []),
    AI_DELIVERY: (SDK + asking_for(SERVICE, DATA_SYNC), []),
    "androidx.work:work-runtime:1": (SDK + asking_for(SERVICE), []),
}
# Each module has its bundles by folder, and further lines for its build script.
MODULES = {
    "gpu": ({"model": "gpu"}, ""),
    "cpu": ({"model": "cpu"}, ""),
    "changed": ({"model": "cpu"}, ""),
    "text": ({"model": "text"}, ""),
    "speech": ({"model": "speech"}, ""),
    "library": ({"model": "gpu"}, ""),
    "measured": ({"model": "cpu"}, ""),
    "own_permission": ({"model": "gpu"}, ""),
    "npu": ({"model": "SM8650"}, ""),
    "packed": ({"model": "SM8650"}, "android.assetPacks.add(':npu_tiny')"),
    "worker": ({"model": "SM8650"}, "dependencies { implementation 'androidx.work:work-runtime:1' }"),
    "two_models": ({"model": "SM8650", "other": "SM8750"}, ""),
}


def publish_packages(repository):
    for coordinate, (manifest, dependencies) in PACKAGES.items():
        group, name, version = coordinate.split(":")
        folder = repository.joinpath(*group.split("."), name, version)
        folder.mkdir(parents=True)
        tags = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>".format
        needed = "".join(f"<dependency>{tags(*other.split(':'))}</dependency>" for other in dependencies)
        (folder / f"{name}-{version}.pom").write_text(
            f"<project><modelVersion>4.0.0</modelVersion>{tags(group, name, version)}"
            f"<packaging>android-manifest</packaging><dependencies>{needed}</dependencies></project>"
        )
        (folder / f"{name}-{version}.android-manifest").write_text(
            '<manifest xmlns:android="http://schemas.android.com/apk/res/android" '
            f'package="{group}.{name.replace("-", "_")}">{manifest}</manifest>'
        )


def android_bundle(root, kind):
    """`kind` is `cpu`, `gpu`, `text`, `speech`, or the chip to compile for."""
    if kind == "text":
        return text_bundle(root, "android")
    if kind == "speech":
        return generator_bundle(root, TinyGenerator("speech"), ["android"]) / "android"
    build = Build(root, classifier().build())
    android = plan(step("gpu"), step("cpu")) if kind == "gpu" else plan(step("cpu"))
    if kind.startswith("SM"):
        plain, file = build.variants["fp32"], root / "compiled.tflite"
        file.write_text(kind)
        fields = {"name": "compiled", "soc": kind, "parent": "fp32", "compiler": "QAIRT 2.50.40"}
        artifact = plain.artifact.model_copy(update={**fields, "sha256": sha256(file), "bytes": len(kind)})
        build.variants["compiled"] = plain.model_copy(update={"artifact": artifact, "path": str(file)})
        android = plan(step("cpu"), chip=({"soc_model": [kind]}, [step("npu", "compiled"), step("cpu")]))
        android = android.model_copy(update={"runtime": LITERT_2})
    build.bundle(root / "dist", android=android)
    return root / "dist/android"


class GradleBuild:
    """One run of Gradle over all the modules."""

    def __init__(self, rigs, root, bundles):
        self.root = root
        shutil.copytree(HERE / "gradle", root, dirs_exist_ok=True)
        publish_packages(root / "maven")
        (root / "settings.gradle").write_text(
            f"dependencyResolutionManagement {{ repositories {{ maven {{ url = '{(root / 'maven').as_uri()}' }} }} }}\n"
            + "".join(f"include '{module}'\n" for module in MODULES)
        )
        for module, (folders, lines) in MODULES.items():
            script = f"plugins {{ id 'com.android.{'library' if module == 'library' else 'application'}' }}\n"
            for folder, kind in folders.items():
                shutil.copytree(bundles[kind], root / module / folder)
                script += f"apply from: '{folder}/litepick.gradle'\n"
            (root / module / "build.gradle").write_text(script + lines)
            own = asking_for("READ_PHONE_STATE") if module == "own_permission" else ""
            self.manifest_of(module).parent.mkdir(parents=True)
            manifest = SAMPLE_MANIFEST.read_text().replace("<application", own + "<application")
            self.manifest_of(module).write_text(manifest)
        (root / "measured/gradle.properties").write_text("litepickMeasure=")
        (root / "changed/model/tiny_fp32.tflite").write_text("version https://git-lfs.github.com/spec/v1")
        # This module takes the manual's own line, in Kotlin.
        (root / "gpu/build.gradle").unlink()
        kotlin = 'plugins { id("com.android.application") }\n' + block("gradle.md", "kotlin", "apply(from")
        (root / "gpu/build.gradle.kts").write_text(kotlin)
        flags = ["--offline", "--no-daemon", "--continue", "--configuration-cache", "--warning-mode=fail"]
        gradle = [rigs / "kotlin/bin/gradle", *flags, "-g", rigs / "gradle", "describe"]
        self.output = run(*gradle, cwd=root, JAVA_HOME=rigs / "kotlin/lib/jvm").stdout

    def manifest_of(self, module):
        return self.root / module / "src/main/AndroidManifest.xml"

    def __getitem__(self, module):
        file = self.root / module / "build/android.json"
        assert file.is_file(), self.output
        return json.loads(file.read_text())

    def assets_of(self, module):
        folders = map(Path, self[module]["assets"])
        return sorted(str(file.relative_to(folder)) for folder in folders for file in folder.glob("*/*"))


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    kinds = {kind for folders, _ in MODULES.values() for kind in folders.values()}
    return {kind: android_bundle(tmp_path_factory.mktemp(kind), kind) for kind in kinds}


@pytest.fixture(scope="module")
def gradle(rigs, bundles, tmp_path_factory):
    return GradleBuild(rigs, tmp_path_factory.mktemp("my app"), bundles)


def test_one_line_adds_the_loader_the_model_its_libraries_and_its_keep_rules(gradle):
    app, model = gradle["gpu"], gradle.root / "gpu/model"
    assert (app["kotlin"], app["rules"], app["noCompress"]) == ([str(model)], [f"{model}/litepick.pro"], ["tflite"])
    assert gradle.assets_of("gpu") == ["model/manifest.json", "model/tiny_fp32.tflite"]
    assert (app["packaged"], app["compileOnly"]) == (["litert", "litert-gpu", "litert-gpu-api"], [])
    assert (gradle["cpu"]["packaged"], gradle["cpu"]["compileOnly"]) == (["litert"], ["litert-gpu", "litert-gpu-api"])
    assert app["jniLibs"] == {"useLegacyPackaging": False, "excludes": []}


@pytest.mark.parametrize("module", ["text", "speech"])
def test_a_model_that_reads_or_writes_text_brings_its_tokenizer(gradle, module):
    assert gradle.assets_of(module) == ["model/manifest.json", "model/tiny_fp32.tflite", "model/tokenizer.json"]


def test_only_a_changed_file_fails_the_build(gradle):
    assert "Build completed with" not in gradle.output and "problem" not in gradle.output, gradle.output
    assert re.findall(rf"(\w+/model/\S+) {MISMATCH}", gradle.output) == ["changed/model/tiny_fp32.tflite"]
    assert not (gradle.root / "changed/build/android.json").exists()


def test_a_library_module_passes_its_keep_rules_on_and_removes_no_permission(gradle):
    library = gradle["library"]
    assert [Path(file).name for file in library["consumerRules"]] == ["litepick.pro"]
    assert [Path(file).name for file in library["manifests"]] == ["litepick-manifest.xml"]


def test_the_measuring_test_gets_a_release_build_with_every_delegate_and_without_r8(gradle):
    assert gradle["cpu"]["tested"] == ["debug", True, None]
    assert gradle["measured"]["tested"] == ["release", False, "debug"]
    assert gradle["measured"]["packaged"] == ["litert", "litert-gpu", "litert-gpu-api"]


def test_an_npu_app_leaves_out_ai_delivery_and_the_libraries_of_other_chips(gradle):
    app = gradle["npu"]
    assert set(app["packaged"]) == {"litert", "litert-api", "litert-npu-runtime-qualcomm", "qnn-runtime"}
    assert app["jniLibs"]["useLegacyPackaging"]
    assert {"**/libQnnHtpPrepare.so", "**/libQnnHtpV79*.so"} <= set(app["jniLibs"]["excludes"])
    assert set(gradle.assets_of("npu")) - set(gradle.assets_of("packed")) == {"model/tiny_compiled.tflite"}


def test_two_models_share_one_loader_and_keep_the_libraries_of_both_chips(gradle):
    app = gradle["two_models"]
    assert len(app["kotlin"]) == 1 and len(gradle.assets_of("two_models")) == 6
    assert set(gradle["npu"]["jniLibs"]["excludes"]) - set(app["jniLibs"]["excludes"]) == {"**/libQnnHtpV79*.so"}


def linked_manifest(rigs, gradle, module, overlays):
    """Merges the sample's manifest with the overlays and the libraries', links it, and returns aapt2's summary."""
    root, version = rigs / SWIFT_ROOT, "2.3.0" if "litert-api" in gradle[module]["packaged"] else "1.4.1"
    libraries = []
    for name in gradle[module]["packaged"]:
        pattern = f"{name}-{version}" if name.startswith("litert") else f"{name}-*"
        libraries += (gradle.root / "maven").rglob(f"{pattern}.android-manifest")
    with tempfile.TemporaryDirectory(dir=root / "tmp") as name:
        folder, merged = Path(name), Path(name, "AndroidManifest.xml")
        # The Android Gradle plugin would take the package and the SDK versions from the build script.
        main = gradle.manifest_of(module).read_text().replace("<manifest ", '<manifest package="com.example.litepick" ')
        sdk = '<uses-sdk android:minSdkVersion="24" android:targetSdkVersion="36" />'
        (folder / "main.xml").write_text(main.replace("<application", sdk + "<application"))
        java = [rigs / "kotlin/bin/java", "-cp", rigs / "manifest-merger/usr/share/java/*"]
        files = [folder / "main.xml", *overlays, "--", *libraries]
        merged.write_bytes(subprocess.check_output([*java, HERE / "Merge.java", *files]))
        aapt2, framework = [*inside(root, folder), "aapt2"], "/usr/share/android-framework-res/framework-res.apk"
        succeed(*aapt2, "link", "-I", framework, "--manifest", merged.name, "-o", "app.apk", cwd=folder)
        return succeed(*aapt2, "dump", "badging", "app.apk", cwd=folder)


def permissions_in(summary):
    return set(re.findall(r"uses-permission: name='android\.permission\.(\w+)'", summary))


def test_the_samples_manifest_links_and_may_load_opencl(rigs, gradle):
    summary = linked_manifest(rigs, gradle, "gpu", gradle["gpu"]["manifests"])
    assert "launchable-activity: name='com.example.litepick.MainActivity'" in summary
    assert "uses-native-library-not-required:'libOpenCL.so'" in summary


@pytest.mark.parametrize(
    ("module", "removed", "kept"),
    [
        ("gpu", {"READ_PHONE_STATE", "READ_EXTERNAL_STORAGE", "WRITE_EXTERNAL_STORAGE"}, set()),
        ("own_permission", {"READ_EXTERNAL_STORAGE", "WRITE_EXTERNAL_STORAGE"}, {"READ_PHONE_STATE"}),
        ("npu", {SERVICE, DATA_SYNC}, set()),
        ("worker", {DATA_SYNC}, {SERVICE}),
    ],
)
def test_litert_adds_no_permission_and_the_app_loses_none(rigs, gradle, module, removed, kept):
    assert permissions_in(linked_manifest(rigs, gradle, module, [])) == removed | kept
    assert permissions_in(linked_manifest(rigs, gradle, module, gradle[module]["manifests"])) == kept


def test_the_keep_rules_keep_the_exception_that_litert_finds_by_name(rigs, bundles, litert_2_classes, tmp_path):
    """ProGuard stands in for R8, which reads the same rules."""

    def kept_with(*rules):
        classes = f"{litert_2_classes / 'app'}(litepick/**,com/google/**,AppKt*)"
        options = ["-injars", classes, "-outjars", "out.jar", "-ignorewarnings", "-dontoptimize", "-dontpreverify"]
        (tmp_path / "out.jar").unlink(missing_ok=True)
        succeed("proguard", *options, "-keep class AppKt { *; }", *rules, cwd=tmp_path)
        with zipfile.ZipFile(tmp_path / "out.jar") as jar:
            return "com/google/ai/edge/litert/LiteRtException.class" in jar.namelist()

    assert (kept_with(), kept_with("-include", bundles["SM8650"] / "litepick.pro")) == (False, True)


@pytest.fixture
def ios_project(tmp_path):
    build = Build(tmp_path, classifier().build()).add_core_ml().add_core_ml("package", "mlpackage")
    ios = plan(step("metal"), step("cpu")).model_copy(update={"trials": [step("coreml_native", "package")]})
    build.bundle(tmp_path / "dist", ios=ios)
    return shutil.copytree(tmp_path / "dist/ios", tmp_path / "My App/model").parent


@pytest.mark.parametrize("victim", ["tiny_fp32.tflite", "tiny_package.mlpackage/Data/model.mlmodel"])
def test_the_xcode_phase_copies_what_steps_use_and_fails_on_a_changed_file(ios_project, victim):
    script = ["sh", "-c", block("xcode.md", "sh", "SRCROOT")]
    xcode = {"SRCROOT": ios_project, "TARGET_BUILD_DIR": ios_project, "UNLOCALIZED_RESOURCES_FOLDER_PATH": "My App.app"}
    succeed(*script, cwd=ios_project.parent, **xcode)
    copied = sorted(file.name for file in (ios_project / "My App.app/model").iterdir())
    assert copied == ["manifest.json", "tiny_fp32.tflite", "tiny_package.mlpackage"]
    (ios_project / "model" / victim).write_text("changed")
    result = run(*script, cwd=ios_project.parent, **xcode)
    assert (result.returncode, MISMATCH in result.stdout) == (1, True)


@pytest.mark.parametrize(("source", "subspecs"), [("manual", ["/Metal"]), ("sample", ["/Metal", "/CoreML"])])
def test_a_podfile_gets_the_models_pods_built_for_the_apps_ios(ios_project, source, subspecs):
    podfile = (REPOSITORY / "examples/ios/Podfile").read_text() if source == "sample" else block("xcode.md", "ruby", "")
    (ios_project / "Podfile").write_text(podfile)
    printed = succeed("ruby", "-w", HERE / "cocoapods.rb", ios_project / "Podfile", cwd=ios_project)
    installed = json.loads(printed)
    assert installed["pods"] == [[f"TensorFlowLiteSwift{subspec}", "2.17.0"] for subspec in ["", *subspecs]]
    versions = {"TensorFlowLiteC": "16.0", "TensorFlowLiteSwift": "16.0", "Other": "12.0"}
    assert installed["deployment_targets"] == versions
