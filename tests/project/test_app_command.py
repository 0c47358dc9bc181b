"""`litepick app`, and the sample apps' project files."""

import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from litepick.cli import commands
from litepick.core.errors import ConfigError
from litepick.project.devices import with_every_target
from litepick.targets.app.job import VERSION
from litepick.targets.app.place import place_in

EXAMPLES = Path(__file__).parents[2] / "examples"


def app(words):
    return CliRunner().invoke(commands, ["app", *shlex.split(words)], catch_exceptions=False).output


@pytest.fixture
def bundled(project):
    for platform in ("android", "ios"):
        Path("dist", platform).mkdir(parents=True)
        Path("dist", platform, "manifest.json").write_text("{}")


def test_the_ios_sample_comes_with_the_bundle_and_a_target(bundled):
    printed = app("ios 'my ${app}' --device 0001-AB --team TEAM1")
    assert "(cd 'my ${app}' && pod install)" in printed and "'targets=[host,ios_app]'" in printed
    target = with_every_target().target["ios_app"]
    assert (target.runner, place_in(Path(target.folder)).platform) == ("app", "ios")
    assert target.command[:6] == [
        "xcodebuild",
        "test",
        "-workspace",
        "my ${app}/Sample.xcworkspace",
        "-scheme",
        "Sample",
    ]
    assert {"platform=iOS,id=0001-AB", "DEVELOPMENT_TEAM=TEAM1"} <= set(target.command)
    assert Path("my ${app}/model/manifest.json").is_file()
    assert Path("my ${app}/SampleTests/LitepickJob.bundle").is_dir()


def test_the_android_sample_comes_with_the_bundle_and_a_target(bundled):
    app("android sample --device 0123")
    target = with_every_target().target["android_app"]
    assert (target.command[:4], target.serial) == (["gradle", "-p", "sample", "connectedAndroidTest"], "0123")
    assert "-PlitepickMeasure" in target.command
    assert target.results == "sample/build/outputs/connected_android_test_additional_output"
    assert place_in(Path(target.folder)).platform == "android"


def test_the_test_alone_goes_into_a_teams_own_app(project):
    for folder in ("../Notes/NotesTests/Speed", "../Notes/All.xcworkspace", "../droid/app/src"):
        Path(folder).mkdir(parents=True)
    Path("../droid/gradlew").touch()
    Path("../Notes/NotesTests/Speed/LitepickMeasureTest.swift").write_text("of an earlier release")
    assert "replace UDID" in app("ios ../Notes/NotesTests --test-only")
    (test,) = Path("../Notes").rglob("*.swift")
    assert "\nimport Notes " in test.read_text()
    app("android ../droid/app/src/androidTest --test-only")
    targets = with_every_target().target
    assert {"../Notes/All.xcworkspace", "-only-testing:NotesTests/LitepickMeasureTest"} <= set(
        targets["ios_app"].command
    )
    assert targets["android_app"].command[:3] == ["./../droid/gradlew", "-p", "../droid/app"]
    assert "was kept as it is" in app("ios ../Notes/NotesTests --test-only --module Other --device 1")
    assert with_every_target().target == targets


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("ios new", "no bundle in dist/ios"),
        ("ios nowhere --test-only", "nowhere does not exist"),
        ("ios conf --test-only --module 'A; B'", "not the name of a Swift module"),
        ("android conf --test-only", "not a folder of instrumented tests"),
        ("android new --team T", "are for ios"),
    ],
)
def test_a_mistake_writes_nothing(project, words, message):
    before = set(Path().rglob("*"))
    with pytest.raises(ConfigError, match=message):
        app(words)
    assert set(Path().rglob("*")) == before


def test_a_folder_in_use_is_not_overwritten(bundled):
    with pytest.raises(ConfigError, match="conf is not an empty folder"):
        app("ios conf")


def test_both_tests_are_of_this_version():
    tests = list(EXAMPLES.rglob("LitepickMeasureTest.*"))
    assert [re.search(r"(?i)version = (\d+)", test.read_text())[1] for test in tests] == [str(VERSION)] * 2


def test_the_android_sample_can_build_with_every_litert_2():
    script = (EXAMPLES / "android/build.gradle.kts").read_text()
    kotlin = re.search(r'kotlin\.android"\) version "(\d+)\.(\d+)[.\d]*" apply false', script)
    assert tuple(map(int, kotlin.groups())) >= (2, 4), "LiteRT 2.3 has Kotlin 2.4's metadata"
    assert "android.uniquePackageNames=false" in (EXAMPLES / "android/gradle.properties").read_text().splitlines()


def test_the_xcode_project_names_only_what_exists():
    text = (EXAMPLES / "ios/Sample.xcodeproj/project.pbxproj").read_text()
    defined = set(re.findall(r"^\t\t(\w{24}) /\*", text, re.MULTILINE))
    scheme = ElementTree.parse(EXAMPLES / "ios/Sample.xcodeproj/xcshareddata/xcschemes/Sample.xcscheme")
    in_scheme = {one.get("BlueprintIdentifier") for one in scheme.iter("BuildableReference")}
    assert set(re.findall(r"\b[0-9A-F]{24}\b", text)) | in_scheme == defined
    built = set(re.findall(r"isa = PBXBuildFile; fileRef = \w+ /\* (.+?) \*/", text))
    present = {file.name for file in (EXAMPLES / "ios").glob("Sample*/*") if file.suffix in (".swift", ".bundle")}
    assert built == present | {"model", "LitepickModel.swift"}
