"""The apps that hold the loaders. .ci/rigs/loaders.sh installs the compilers."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from litepick.bundle.loaders import loader_for
from tests.support.phone import Phone
from tests.support.rigs import RIGS

HERE = Path(__file__).parent
SWIFT_ROOT = "swift-sid"
ANDROID_JSON = "/usr/share/java/com.android.json.jar"  # Android's own org.json, as Debian builds it
LITERT_2 = "LiteRT 2.3"
PIXEL = {"os_version": 34, "os_build": "a", "manufacturer": "Google", "model": "Pixel 8", "soc_model": "Tensor G3"}
SWIFT_MODULES = ["Rig", "CoreML", "TensorFlowLite", "Pictures"]
SWIFT_BUILDS = {
    # As a new Xcode project is set up, and the strictest about threads.
    "full": (["TensorFlowLiteCCoreML", "TensorFlowLiteCMetal"], ["6", "-default-isolation", "MainActor"]),
    "bare": ([], ["5"]),  # as most existing apps are, and without the Core ML and Metal subspecs
}


def run(*command, **options):
    subprocess.run([str(word) for word in command], check=True, **options)


def inside(root, folder):
    """Swift finds its libraries through /proc. In a namespace of its own, that mount ends with the command."""
    return [shutil.which("unshare"), "--root", root, "--mount-proc", "--wd", f"/{folder.relative_to(root)}"]


def built_once(parent, name, build, *inputs):
    """The folder that `build` fills, kept for as long as this file and the `inputs`, texts or folders, are the same."""
    files = [file for one in inputs if isinstance(one, Path) for file in sorted(one.rglob("*")) if file.is_file()]
    texts = [file.read_text() for file in [Path(__file__), *files]] + [one for one in inputs if isinstance(one, str)]
    folder = parent / "built" / f"{name}-{hashlib.sha256(repr(texts).encode()).hexdigest()[:16]}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # rigs run side by side
        if not (folder / ".done").exists():
            build(folder)
            (folder / ".done").touch()
    return folder


def kotlinc(rigs, *arguments):
    environment = os.environ | {"CONDA_PREFIX": str(rigs / "kotlin"), "JAVA_HOME": str(rigs / "kotlin/lib/jvm")}
    run(rigs / "kotlin/bin/kotlinc", "-Werror", *arguments, env=environment)


def compile_kotlin(rigs, runtime=None):
    """Holds `app`, and `gpu`: LiteRT 1's GPU library lies apart, so that a test can leave it out."""
    loader = loader_for("android", runtime)
    litert_2 = [HERE / "litert2"] if runtime else []

    def build(folder):
        app, lite = folder / "app", folder / "app/org/tensorflow/lite"
        for part in ("app", "gpu"):
            shutil.rmtree(folder / part, ignore_errors=True)
        run(rigs / "kotlin/bin/javac", "-nowarn", "-cp", ANDROID_JSON, "-d", app, *HERE.glob("android/**/*.java"))
        if litert_2:  # it has the Interpreter, but no delegates
            run("rm", "-r", lite / "gpu", lite / "nnapi", lite / "Delegate.class")
        (folder / loader.name).write_text(loader.text())
        kotlinc(
            rigs, "-cp", f"{app}:{ANDROID_JSON}", "-d", app, folder / loader.name, HERE / "android/App.kt", *litert_2
        )
        if not litert_2:
            os.renames(lite / "gpu", folder / "gpu/org/tensorflow/lite/gpu")

    return built_once(rigs, "kotlin", build, loader.text(), HERE / "android", *litert_2)


def java(rigs, *class_path):
    (stdlib,) = (rigs / "kotlin").glob("libexec/**/kotlin-stdlib.jar")
    flags = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Dfile.encoding=UTF-8"]
    return [rigs / "kotlin/bin/java", *flags, "-cp", ":".join(map(str, [stdlib, ANDROID_JSON, *class_path]))]


def compile_swift(rigs, name):
    """Inside the chroot. Holds `app`, and the stand-ins' modules and objects."""
    root, loader = rigs / SWIFT_ROOT, loader_for("ios")
    subspecs, language = SWIFT_BUILDS[name]

    def swiftc(folder, *arguments):
        run(*inside(root, folder), "env", "TMPDIR=/tmp", "swiftc", "-I", ".", "-wmo", *arguments)

    def build_modules(folder):
        shutil.copytree(HERE / "ios", folder, dirs_exist_ok=True)
        # Pictures.swift declares what the last five hold.
        empty = [*subspecs, "CoreGraphics", "CoreVideo", "ImageIO", "VideoToolbox", "os"]
        (folder / "module.modulemap").write_text("".join(f"module {module} {{}}\n" for module in empty))
        for module in SWIFT_MODULES:
            swiftc(folder, "-parse-as-library", "-emit-module", "-c", "-module-name", module, f"{module}.swift")

    def build(folder):
        modules = built_once(root, f"modules-{name}", build_modules, HERE / "ios")
        shutil.copytree(modules, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
        (folder / loader.name).write_text(loader.text())
        strict = ["-warnings-as-errors", "-Xfrontend", "-import-module", "-Xfrontend", "Pictures", "-swift-version"]
        objects = [f"{module}.o" for module in SWIFT_MODULES]
        swiftc(folder, *strict, *language, "-o", "app", "main.swift", loader.name, *objects)

    return built_once(root, name, build, loader.text(), HERE / "ios")


@pytest.fixture(scope="session")
def rigs():
    return RIGS


@pytest.fixture(scope="session")
def kotlin_classes(rigs):
    return compile_kotlin(rigs)


@pytest.fixture(scope="session")
def litert_2_classes(rigs):
    return compile_kotlin(rigs, LITERT_2)


@pytest.fixture(scope="session")
def swift_builds(rigs):
    return {name: compile_swift(rigs, name) for name in SWIFT_BUILDS}


@pytest.fixture
def android(rigs, kotlin_classes, tmp_path):
    phone = Phone([*java(rigs, kotlin_classes / "app", kotlin_classes / "gpu"), "AppKt"], tmp_path / "phone", PIXEL)
    phone.command_without_accelerators = [*java(rigs, kotlin_classes / "app"), "AppKt"]
    return phone


@pytest.fixture
def android_2(rigs, litert_2_classes, tmp_path):
    command = java(rigs, litert_2_classes / "app")
    phone = Phone([*command, "AppKt"], tmp_path / "phone", PIXEL)
    phone.command_without_accelerators = [*command, "-Dwithout_gpu", "AppKt"]
    return phone


@pytest.fixture
def ios(rigs, swift_builds):
    root = rigs / SWIFT_ROOT
    with tempfile.TemporaryDirectory(dir=root / "tmp") as folder:
        start = {
            name: [*inside(root, Path(folder)), f"/{build.relative_to(root)}/app"]
            for name, build in swift_builds.items()
        }
        phone = Phone(start["full"], Path(folder), {"os_version": "17.4.1", "os_build": "a", "model": "iPhone15,2"})
        phone.command_without_accelerators = start["bare"]
        yield phone


@pytest.fixture
def linux(tmp_path):
    device = {"os_build": "a", "model": "Raspberry Pi 5", "openblas_num_threads": 1}
    return Phone([sys.executable, HERE / "linux/app.py"], tmp_path / "phone", device)
