"""The sample apps and their tests, compiled, as `app` targets. The build tools and the phones are in app/."""

import inspect
import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import yaml

from litepick.bundle.loaders import loader_for
from litepick.config.delegate import DelegateSettings
from litepick.config.measure import MeasureSettings
from litepick.config.target import TargetSettings
from litepick.project.init import init_project
from litepick.records.candidate import Candidate
from litepick.records.measurement import TargetResult
from litepick.targets.app.bench import AppBench
from litepick.tflite.session import Session
from litepick.tflite.writer import save_graph
from tests.rigs.loaders.app.device import MEMORY_MB, MS, Device
from tests.rigs.loaders.conftest import (
    PIXEL,
    SWIFT_MODULES,
    SWIFT_ROOT,
    built_once,
    compile_swift,
    inside,
    java,
    kotlinc,
    run,
)
from tests.support.bundles import counter
from tests.support.generators import CONTEXT, FRAMES, WIDTH, TinyGenerator
from tests.support.graphs import classifier
from tests.support.measuring import hand_over
from tests.support.pictures import LABELS, PictureModel
from tests.support.projects import REPOSITORY, Project

pytestmark = pytest.mark.rig

HERE, EXAMPLES = Path(__file__).parent / "app", REPOSITORY / "examples"
JUNIT = ["/usr/share/java/junit4.jar", "/usr/share/java/hamcrest.jar"]
PLATFORMS = ["android", "ios"]
TESTS = {"android": "src/androidTest", "ios": "SampleTests"}
ROWS = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)
BRIEF = {"max_rounds": 3, "round_s": 0.02, "max_cool_s": 0, "sustained_s": 0}
FEW = {
    "cpu": {"threads": 2},
    "xnnpack": {"threads": 2},
    "gpu": {"sustained_speed": False},
    "nnapi": {"allow_fp16": False, "execution_preference": "fast_single_answer"},
}


@pytest.fixture(scope="module")
def android_build(rigs, kotlin_classes):
    """The Kotlin is compiled against Android's own classes of API 23, and then runs on the stand-ins."""
    sources, loader = EXAMPLES / "android/src", kotlin_classes / "app"

    def build(folder):
        def javac(*files):
            path = ":".join(map(str, [folder, loader, *JUNIT, java(rigs)[-1]]))
            run(rigs / "kotlin/bin/javac", "-cp", path, "-d", folder, *files)

        javac(*HERE.glob("android/*/**/*.java"))
        path = ":".join(
            map(str, [rigs / "android-23/usr/share/java/com.android.android-23.jar", folder, loader, *JUNIT])
        )
        kotlinc(rigs, "-no-jdk", "-cp", path, "-d", folder, sources)
        javac(HERE / "android/Main.java")

    return built_once(rigs, "sample", build, str(kotlin_classes), sources, HERE / "android", inspect.getsource(build))


@pytest.fixture(scope="module")
def ios_build(rigs):
    """With the real XCTest. SwiftUI is not on Linux, so the view is only parsed."""
    stand_ins = compile_swift(rigs, "full")
    root, loader, sample = rigs / SWIFT_ROOT, loader_for("ios"), EXAMPLES / "ios"

    def build(folder):
        def swiftc(*arguments):
            hidden = ["-Xfrontend", "-import-module", "-Xfrontend", "Pictures"]
            run(
                *inside(root, folder),
                "env",
                "TMPDIR=/tmp",
                "swiftc",
                "-I",
                ".",
                "-wmo",
                "-warnings-as-errors",
                *hidden,
                *arguments,
            )

        shutil.copytree(stand_ins, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
        for file in [*HERE.glob("ios/*"), *sample.glob("Sample*/*.swift")]:
            shutil.copy(file, folder)
        library = ["-parse-as-library", "-emit-module", "-c", "-enable-testing", "-module-name", "Sample"]
        swiftc(*library, "-o", "Sample.o", loader.name, "Classifier.swift", "System.swift")
        objects = [f"{module}.o" for module in (*SWIFT_MODULES, "Sample")]
        swiftc("-module-name", "SampleTests", "-o", "app", "main.swift", "LitepickMeasureTest.swift", *objects)
        swiftc("-typecheck", "-swift-version", "6", "LitepickMeasureTest.swift")
        swiftc("-parse", "SampleApp.swift")
        shutil.copy(sample / "Sample.xcodeproj/project.pbxproj", folder)
        run(*inside(root, folder), "/usr/libexec/swift/bin/plutil", "-lint", "project.pbxproj")

    inputs = [str(stand_ins), *sorted(sample.glob("Sample*")), HERE / "ios"]
    return built_once(root, "sample", build, *inputs, inspect.getsource(build))


class Lab:
    """Both phones, and the tools that reach them."""

    def __init__(self, folder, setups):
        self.folder, self.setups = folder, setups
        for platform in setups:
            self.set(platform)

    def set(self, platform, **changes):
        self.setups[platform] |= changes
        (self.folder / f"{platform}.json").write_text(json.dumps(self.setups[platform], default=str))

    def phone(self, platform):
        return self.setups[platform]["folder"]

    def events(self, platform):
        """For each launch, the time and name of what it opened or closed."""
        launches = re.split(r".* launch\n", (self.phone(platform) / "events.txt").read_text())[1:]
        return [[(float(at), name) for at, name in re.findall(r"(\S+) (.*)", launch)] for launch in launches]

    def bench(self, platform, compiled_model=False, **settings):
        """On a farm, by the sample's own script."""
        app = shutil.copytree(EXAMPLES / platform, self.folder / platform)
        (app / "Sample.xcworkspace").mkdir()
        command = ["sh", str(app / "test-lab.sh"), "bucket", "model=phone,version=1", "TEAM"]
        target = TargetSettings(runner="app", command=command, folder=str(app / TESTS[platform]), **settings)
        return AppBench("farm", target, compiled_model=compiled_model)


@pytest.fixture
def lab(rigs, kotlin_classes, android_build, ios_build, tmp_path, monkeypatch):
    root, tools, pixel = rigs / SWIFT_ROOT, tmp_path / "tools", tmp_path / "pixel"
    for folder in (tools, pixel):
        folder.mkdir()
    for tool in ("pod", "xcodebuild", "gradle", "gcloud"):
        start = f'PYTHONPATH="{REPOSITORY}:$PYTHONPATH" exec "{sys.executable}" -m tests.rigs.loaders.app.tools'
        (tools / tool).write_text(f'#!/bin/sh\nOPENBLAS_NUM_THREADS=1 {start} {tool} "$@"\n')
        (tools / tool).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
    monkeypatch.setenv("DEVICE_SETUPS", str(tools))
    with tempfile.TemporaryDirectory(dir=root / "tmp") as iphone:
        os.link(ios_build / "app", f"{iphone}/app")  # its bundle is the folder that it lies in
        home = f"/{Path(iphone).relative_to(root)}"
        android = {
            "command": [*java(rigs, android_build, kotlin_classes / "app", kotlin_classes / "gpu", *JUNIT), "Main"],
            "environment": {key.upper(): str(value) for key, value in PIXEL.items()} | {"APP_VERSION": "1"},
        }
        ios = {
            "command": [*inside(root, Path(iphone)), "./app"],
            "environment": dict.fromkeys(["HOME", "CFFIXED_USER_HOME", "TMPDIR"], home),
        }
        yield Lab(
            tools,
            {
                "android": android | {"platform": "android", "folder": pixel},
                "ios": ios | {"platform": "ios", "folder": Path(iphone)},
            },
        )


def block(language, having):
    blocks = re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / "docs/app-runner.md").read_text(), re.DOTALL)
    (found,) = (text for text in blocks if having in text)
    return found


def failures(result):
    return [(one.candidate.delegate, one.outcome) for one in result.measurements if one.outcome != "ok"]


def test_the_page_leads_from_a_bundle_to_measured_chains_and_a_kill_loses_one_candidate(lab, tmp_path):
    model = classifier(classes=4).write(tmp_path / "tiny.tflite")
    np.savez(tmp_path / "tiny.npz", x=ROWS)
    project = Project(tmp_path / "project")
    init_project(project.folder, str(model), str(tmp_path / "tiny.npz"), None)
    overrides = [f"measure.{key}={value}" for key, value in (BRIEF | {"sustained_s": 0.4}).items()]
    overrides += [f"delegate.{name}.{key}={value}" for name, options in FEW.items() for key, value in options.items()]
    project.run("litepick", "run", "variants=[fp32]", "coreml=[mlmodel]", *overrides)
    assert project.manifest["platforms"]["ios"]["chain"][0]["evidence"]["latency"] != "measured"

    lab.set("ios", core_ml=model, faults={"metal fp16": "killed"})
    project.run("sh", "-ec", block("sh", "litepick app ios"))
    in_the_app = json.loads((project.folder / "ios-app/model/manifest.json").read_text())
    assert in_the_app["platforms"]["ios"]["chain"] == project.manifest["platforms"]["ios"]["chain"]

    lab.set("android", faults={"gpu fp16": "killed"})
    project.run("sh", "-ec", block("sh", "litepick app android").splitlines()[0])
    project.edit("params.yaml", "ios_app", "ios_app, android_app")
    assert "measure@ios_app" not in project.run("dvc", "repro").stages
    project.run("litepick", "verify")

    for platform, leader, victim in [("ios", "coreml", "metal"), ("android", "gpu", "gpu")]:
        chain = project.manifest["platforms"][platform]["chain"]
        assert [chain[0]["delegate"], *(step["delegate"] for step in chain[-2:])] == [leader, "xnnpack", "cpu"]
        for step in chain:
            assert (step["evidence"]["latency"], step["evidence"]["accuracy"]) == ("measured", "measured")
            assert step["latency_ms"]["typical"] == pytest.approx(MS[step["delegate"]], rel=1e-3)
        assert chain[0]["evidence"]["coverage"] == "measured" and chain[0]["latency_ms"]["sustained"]

        result = TargetResult.read(project.folder / f"build/results/{platform}_app.json")
        assert failures(result) == [(victim, "crashed")]
        for one in result.measurements:
            assert len(one.rounds) == (3 if one.outcome == "ok" else 0)
            assert {(each.peak_memory_mb, each.thermal_state) for each in one.rounds} <= {(MEMORY_MB, "nominal")}
        opened = [[name for _, name in launch] for launch in lab.events(platform)]
        assert [f"{victim} fp16" in launch for launch in opened] == [False, True, False, False, False]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_on_a_farm_a_hang_a_kill_wrong_outputs_and_an_idle_delegate_are_told_apart(lab, platform, tmp_path):
    accelerators = {"android": ["gpu fp16", "gpu", "nnapi"], "ios": ["metal fp16", "metal", "coreml"]}[platform]
    faults = dict(zip(accelerators, ["hung", "idle", "wrong"], strict=True)) | {"cpu": "killed"}
    lab.set(platform, faults=faults, state={"saving_power": True})
    model = classifier().write(tmp_path / "tiny.tflite")
    handover = hand_over(tmp_path, {"fp32": model}, [{"x": row[None]} for row in ROWS[:2]])
    settings = MeasureSettings(**BRIEF, samples=2, timeout_s=5)
    result = handover.measure(lab.bench(platform), delegates=DelegateSettings(**FEW), settings=settings)
    outcomes = ["timed_out", "unproven", "inaccurate", "crashed"]
    assert sorted(failures(result)) == sorted(zip((name.split()[0] for name in faults), outcomes, strict=True))
    assert [len(one.rounds) for one in result.measurements if one.outcome == "ok"] == [3]
    assert "saving power" in result.warnings[-1]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_state_is_fresh_a_hot_phone_is_waited_for_and_a_launch_keeps_its_limit(lab, platform, tmp_path):
    lab.set(platform, state={"thermal": 2})
    model = counter().write(tmp_path / "counter.tflite")
    handover = hand_over(tmp_path, {"fp32": model}, [{"x": row[None]} for row in ROWS[:3]])
    job = handover.job(Candidate(variant="fp32", delegate="cpu", options={"threads": 1}))
    bench = lab.bench(platform, launch_s=0.01)
    bench.open()
    np.testing.assert_allclose([row["total"][0] for row in bench.prove(job).outputs], ROWS[:3], rtol=1e-6)

    curves = [curve for _, curve in bench.sustain_all([job, job], 0.8, MeasureSettings(max_cool_s=1))]
    assert [{point.thermal_state for point in curve} for curve in curves] == [{"serious"}] * 2
    _, _, first, second = lab.events(platform)
    assert [name for _, name in first] == [name for _, name in second] == ["cpu", "close"]  # one load for each curve
    assert second[0][0] - first[-1][0] > 1


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_generators_decode_is_run_by_itself(lab, platform, tmp_path):
    save_graph(TinyGenerator("speech").graph(), model := tmp_path / "generator.tflite")
    context = np.random.default_rng(0).normal(size=(1, FRAMES, WIDTH)).astype(np.float32)
    row = {"token": np.int32([0]), "position": np.int32([0]), CONTEXT: context}
    handover = hand_over(tmp_path, {"fp32": model}, [row], signature="decode")
    job = handover.job(Candidate(variant="fp32", delegate="cpu", options={"threads": 1}))
    bench = lab.bench(platform)
    bench.open()
    (outputs,) = bench.prove(job).outputs
    np.testing.assert_allclose(outputs["logits"], Session(model, "decode").run(row)["logits"], atol=1e-4)


def test_the_same_test_measures_on_litert_2(lab, rigs, android_build, litert_2_classes, tmp_path):
    lab.set("android", command=[*java(rigs, android_build, litert_2_classes / "app", *JUNIT), "Main"])
    handover = hand_over(tmp_path, {"fp32": classifier().write(tmp_path / "tiny.tflite")}, [{"x": ROWS[:1]}])
    bench, delegates = lab.bench("android", compiled_model=True), DelegateSettings(**FEW | {"gpu": {}})
    result = handover.measure(bench, delegates=delegates, settings=MeasureSettings(**BRIEF))
    timed = [(one.candidate.delegate, round(one.rounds[0].typical_ms)) for one in result.measurements]
    assert timed == [(name, MS[name]) for name in ("gpu", "gpu", "xnnpack", "cpu")]


def test_an_emulator_is_never_timed(lab, tmp_path):
    lab.set("android", environment=lab.setups["android"]["environment"] | {"HARDWARE": "ranchu"})
    handover = hand_over(tmp_path, {"fp32": classifier().write(tmp_path / "tiny.tflite")}, [{"x": ROWS[:1]}])
    result = handover.measure(lab.bench("android"), delegates=DelegateSettings(**FEW))
    assert {(one.outcome, one.timing_stop, len(one.rounds)) for one in result.measurements} == {("ok", "emulator", 0)}


@pytest.mark.parametrize("platform", PLATFORMS)
def test_with_no_job_the_test_is_skipped(lab, platform, capsys):
    name = {"android": "litepick.LitepickMeasureTest", "ios": "SampleTests.LitepickMeasureTest"}[platform]
    assert Device(lab.setups[platform]).launch(name)
    assert re.search(r"\b1 (test )?skipped", capsys.readouterr().out)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_sample_classifies_a_picture_and_tunes_once(lab, platform, tmp_path, capsys):
    model = lab.phone(platform) / ("model" if platform == "ios" else "")
    shutil.copytree(PictureModel(tmp_path, "stretched").bundle(platform), model, dirs_exist_ok=True)
    for tunes in (True, False):
        assert Device(lab.setups[platform]).launch()
        printed = capsys.readouterr().out
        assert sorted(re.findall(r"^(\S+): -?\d", printed, re.MULTILINE)) == sorted(LABELS)
        assert ("on cpu" in printed, "litepick_tuning" in printed) == (True, tunes)


def test_the_pages_farm_target_is_valid():
    target = TargetSettings(**yaml.safe_load(block("yaml", "test-lab.sh")))
    assert (EXAMPLES / target.command[1].replace("ios-app", "ios")).is_file()
