"""Stands in for pod, xcodebuild, gradle and gcloud: `python -m tests.rigs.loaders.app.tools TOOL ARGUMENT...`.

Each takes only flags that the real tool documents. The test is compiled already, so a build only packs its resources.
DEVICE_SETUPS names a folder with android.json and ios.json, for `Device`.
"""

import argparse
import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

SETUPS = Path(os.environ["DEVICE_SETUPS"])
APKS = "build/outputs/apk"
FLAGS_OF_XCODEBUILD = (
    "-workspace -scheme -configuration -destination -sdk -derivedDataPath -parallel-testing-enabled "
    "-test-timeouts-enabled -collect-test-diagnostics"
)
FLAGS_OF_GCLOUD = (
    "--type --app --test --test-targets --device --timeout --directories-to-pull --results-bucket --results-dir"
)


def parse(words, valued, switches=""):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for flag in valued.split():
        parser.add_argument(flag)
    for flag in switches.split():
        parser.add_argument(flag, action="store_true")
    parser.add_argument("words", nargs="*")
    return parser.parse_intermixed_args(words)


def run_test(platform, job, name, **variables):
    """On a fresh install. Returns the phone's folder, and whether the test passed."""
    from tests.rigs.loaders.app.device import Device

    setup = json.loads((SETUPS / f"{platform}.json").read_text())
    phone = Path(setup["folder"])
    for left in (job.name, "media", "Documents"):
        shutil.rmtree(phone / left, ignore_errors=True)
    shutil.copytree(job, phone / job.name)
    return phone, Device(setup).launch(name, **variables)


def pod(words):
    assert words == ["install"] and Path("Podfile").is_file()
    Path("Sample.xcworkspace").mkdir()


def xcodebuild(words):
    only = [word for word in words if word.startswith("-only-testing:")]
    given = parse([word for word in words if word not in only], FLAGS_OF_XCODEBUILD, "-allowProvisioningUpdates")
    app = Path(given.workspace).parent
    assert Path(given.workspace).is_dir() and list(app.glob(f"*.xcodeproj/*/xcschemes/{given.scheme}.xcscheme"))
    job = app / "SampleTests/LitepickJob.bundle"
    if given.words[0] == "build-for-testing":
        products = Path(given.derivedDataPath, "Build/Products")
        shutil.rmtree(products, ignore_errors=True)
        shutil.copytree(job, products / "Release-iphoneos" / job.name)
        return (products / "Sample.xctestrun").touch()
    target, _, name = only[0].removeprefix("-only-testing:").partition("/")
    assert (given.words[0], target) == ("test", "SampleTests")
    return 0 if run_test("ios", job, f"{target}.{name}")[1] else 65


def gradle(words):
    only = [word for word in words if word.startswith("-Pandroid.testInstrumentationRunnerArguments.class=")]
    given = parse([word for word in words if word not in only], "-p", "-PlitepickMeasure")
    assert given.PlitepickMeasure, "without it, the tests are built for the debug build type"
    app = Path(given.p or ".")
    job = app / "src/androidTest/assets/litepick-job"
    if given.words == ["assembleRelease", "assembleReleaseAndroidTest"]:
        for apk in ("release/sample-release.apk", "androidTest/release/sample-release-androidTest.apk"):
            (app / APKS / apk).parent.mkdir(parents=True, exist_ok=True)
            Path(shutil.make_archive(app / APKS / apk, "zip", job.parent)).rename(app / APKS / apk)
        return 0
    assert given.words == ["connectedAndroidTest"]
    fetched = app / "build/outputs/connected_android_test_additional_output/releaseAndroidTest/connected/Pixel 8 - 14"
    shutil.rmtree(fetched, ignore_errors=True)
    phone, passed = run_test("android", job, only[0].partition("=")[2], ADDITIONALTESTOUTPUTDIR="media/extra")
    if (phone / "media/extra").is_dir():
        shutil.copytree(phone / "media/extra", fetched)
    return 0 if passed else 1


def gcloud(words):
    given = parse(words, FLAGS_OF_GCLOUD, "--no-record-video --no-performance-metrics")
    if given.words[:2] == ["storage", "cp"]:
        (found,) = SETUPS.glob(given.words[2].removeprefix("gs://"))
        shutil.copy(found, given.words[3])
        return 0
    platform, results = given.words[-2], SETUPS / given.results_bucket / given.results_dir
    assert given.words == ["beta"] * (platform == "ios") + ["firebase", "test", platform, "run"]
    results.mkdir(parents=True)  # each launch needs its own
    zipfile.ZipFile(given.test).extractall(results / "upload")
    (job,) = (file.parent for file in results.rglob("job.json"))
    name = "SampleTests.LitepickMeasureTest" if platform == "ios" else given.test_targets.removeprefix("class ")
    sys.stdout = open(os.devnull, "w")  # noqa: PTH123, SIM115  a farm relays no output
    phone, passed = run_test(platform, job, name)
    pulled = {
        "com.example.litepickTEAM:/Documents/litepick": "Documents/litepick",
        "/sdcard/Android/media/com.example.litepick": "media",
    }
    shutil.copytree(phone / pulled[given.directories_to_pull], results / "device/artifacts")
    return 0 if passed else 10


if __name__ == "__main__":
    sys.exit(globals()[sys.argv[1]](sys.argv[2:]))
