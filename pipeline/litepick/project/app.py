"""`litepick app` writes the sample app, or only its test, and a target that measures with it."""

import os
import re
import shlex
import shutil
from pathlib import Path

import yaml

from litepick.core import layout
from litepick.core.errors import ConfigError
from litepick.core.files import files_under, write_atomically
from litepick.project.template import TEMPLATE
from litepick.records.names import Platform
from litepick.targets.app.place import KEEPER, KEEPER_TEXT, PLACES

_SAMPLE_TESTS = {"android": "src/androidTest", "ios": "SampleTests"}
_SAMPLE_MODULE = "Sample"
_TEST_CLASS = "LitepickMeasureTest"
# Building the examples in a checkout leaves these files, which must not be copied.
_BUILD_OUTPUT = re.compile(r"(?:model|build|Pods|\.gradle|\.kotlin)/|local\.properties|.*xcuserdata/")


def write_app(
    platform: Platform, folder: Path, *, test_only: bool, module: str | None, device: str | None, team: str | None
) -> list[str]:
    """Checks everything before it writes anything. Returns the lines to show the user."""
    if not layout.PARAMS.is_file():
        raise ConfigError(f"There is no {layout.PARAMS} here. Run this in the folder that `litepick init` made.")
    if platform == "android" and (module or team):
        raise ConfigError("--module and --team are for ios. Leave them out.")
    if module and not test_only:
        raise ConfigError("--module names your own app's module. Add --test-only, or leave it out.")
    tests = Path(os.path.relpath(folder if test_only else folder / _SAMPLE_TESTS[platform]))
    module = module or tests.resolve().name.removesuffix("Tests")
    if platform == "ios" and not module.isidentifier():
        raise ConfigError(f"{module!r} is not the name of a Swift module. Give your app's with --module.")
    steps = _add_test(platform, tests, module) if test_only else _copy_sample(platform, folder)

    name = f"{platform}_app"
    file = layout.CONF / "target" / f"{name}.yaml"
    if file.exists():
        steps.append(f"Check {file}, which was kept as it is.")
    else:
        settings = _android_target(tests, device) if platform == "android" else _ios_target(tests, module, device, team)
        text = yaml.safe_dump({"runner": "app", "folder": str(tests), **settings}, sort_keys=False, allow_unicode=True)
        write_atomically(file, text.replace("${", "\\${"))  # Hydra would read `${` as an interpolation
        if platform == "ios" and not device:
            steps.append(f"In {file}, replace UDID with your iPhone's, from `xcrun xctrace list devices`.")
    steps.append(f"litepick run 'targets=[host,{name}]'")
    return [f"Wrote the {'test' if test_only else 'sample app'} to {folder}. Next:", *(f"  {step}" for step in steps)]


def _copy_sample(platform: Platform, folder: Path) -> list[str]:
    sample, bundle = TEMPLATE / "examples" / platform, layout.DIST / platform
    if not (bundle / layout.MANIFEST_NAME).is_file():
        raise ConfigError(f"There is no bundle in {bundle}. Run `litepick run` first, with {platform} in `platforms`.")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise ConfigError(
            f"{folder} is not an empty folder. Name a new one, or give your app's tests with --test-only."
        )
    copies = {folder / name: sample / name for name in files_under(sample) if not _BUILD_OUTPUT.match(name)}
    copies |= {folder / "model" / name: bundle / name for name in files_under(bundle)}
    for destination, origin in copies.items():
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(origin, destination)
    return [f"(cd {shlex.quote(str(folder))} && pod install)"] if platform == "ios" else []


def _add_test(platform: Platform, tests: Path, module: str) -> list[str]:
    """Writes the test into `tests`. If that folder already has the test, at any depth, it is replaced there."""
    place = PLACES[platform]
    if platform == "android" and not tests.resolve().match("src/androidTest*"):
        raise ConfigError(f"{tests} is not a folder of instrumented tests. Give one such as app/src/androidTest.")
    if not (tests if platform == "ios" else tests.parent).is_dir():
        raise ConfigError(f"{tests} does not exist. Give the folder of your app's tests.")
    text = (TEMPLATE / "examples" / platform / _SAMPLE_TESTS[platform] / place.test).read_text(encoding="utf-8")
    file = next(tests.rglob(Path(place.test).name), tests / place.test)
    write_atomically(file, text.replace(f"import {_SAMPLE_MODULE} ", f"import {module} "))
    write_atomically(tests / place.job / KEEPER, KEEPER_TEXT)
    if platform == "ios":
        return [f"In Xcode, check that {place.test} and {place.job} belong to the unit test target."]
    return [
        "Check that the module applies the bundle's litepick.gradle.",
        "Check that it has androidx.test:runner, and AndroidJUnitRunner as its testInstrumentationRunner.",
    ]


def _android_target(tests: Path, serial: str | None) -> dict[str, str]:
    module = tests.resolve().parents[1]
    wrappers = (folder / "gradlew" for folder in (module, *module.parents))
    wrapper = next(filter(Path.is_file, wrappers), None)
    gradle = f"./{os.path.relpath(wrapper)}" if wrapper else "gradle"
    only_our_test = f"-Pandroid.testInstrumentationRunnerArguments.class=litepick.{_TEST_CLASS}"
    # This property makes the bundle's Gradle script test the release build, without R8 and with every delegate.
    words = [gradle, "-p", os.path.relpath(module), "connectedAndroidTest", "-PlitepickMeasure", only_our_test]
    return {
        "command": shlex.join(words),
        "results": os.path.relpath(module / "build/outputs/connected_android_test_additional_output"),
        **({"serial": serial} if serial else {}),
    }


def _ios_target(tests: Path, module: str, udid: str | None, team: str | None) -> dict[str, str]:
    project = tests.resolve().parent
    workspace = min(project.glob("*.xcworkspace"), default=project / f"{module}.xcworkspace")
    words = ["xcodebuild", "test", "-workspace", os.path.relpath(workspace), "-scheme", workspace.stem]
    words += ["-configuration", "Release", "-destination", f"platform=iOS,id={udid or 'UDID'}"]
    words += [f"-only-testing:{tests.resolve().name}/{_TEST_CLASS}"]
    # The output of a parallel test does not reach the console, and collecting diagnostics after a crash takes minutes.
    words += ["-parallel-testing-enabled", "NO", "-test-timeouts-enabled", "NO", "-collect-test-diagnostics", "never"]
    # Without ENABLE_TESTABILITY, a release build hides the app's symbols from its tests.
    words += ["-allowProvisioningUpdates", "ENABLE_TESTABILITY=YES", *([f"DEVELOPMENT_TEAM={team}"] if team else [])]
    return {"command": shlex.join(words)}
