"""What the two Kotlin loaders and the Swift one must do alike. `gpu` stands for `metal` on iOS."""

import json

import numpy as np
import pytest

from litepick.tflite.session import Session
from tests.support.bundles import Build, arithmetic, counter, edit_manifest, every_type, plan, step
from tests.support.graphs import SIGNATURE, classifier

pytestmark = pytest.mark.rig

LABELS = ['<script>"$x', "café"]
ROW = {"a": np.arange(360).reshape(1, 12, 10, 3) / 512, "b": np.full((1, 12, 10, 3), 0.25)}


@pytest.fixture(scope="module", params=["android", "android_2", "ios"])
def app(request):
    return request.param


@pytest.fixture(scope="module")
def platform(app):
    return app.removesuffix("_2")


@pytest.fixture(scope="module")
def gpu(platform):
    return {"android": "gpu", "ios": "metal"}[platform]


@pytest.fixture(scope="module")
def ship(platform, gpu, tmp_path_factory):
    def write(model, **source):
        build = Build(tmp_path_factory.mktemp("build"), model, **source)
        build.bundle(build.root / "dist", **{platform: plan(step(gpu), step("xnnpack", threads=4), step("cpu"))})
        return build.root / "dist" / platform

    return write


@pytest.fixture(scope="module")
def bundle(ship):
    return ship(arithmetic().build(), labels=LABELS)


@pytest.fixture
def phone(request, app, bundle):
    return request.getfixturevalue(app).install(bundle)


@pytest.fixture
def manifest(phone):
    return lambda: edit_manifest(phone.folder / "model")


def test_takes_the_first_step_and_goes_by_name(phone, gpu):
    launch = phone.launch([ROW, ROW])
    assert (launch.delegate, launch.skipped, launch.device_class, launch.labels) == (gpu, {}, None, LABELS)
    for name, expected in {"sum": 2 * ROW["a"] + ROW["b"], "twice": 2 * ROW["a"]}.items():
        np.testing.assert_allclose([outputs[name] for outputs in launch.outputs], [expected.ravel()] * 2, atol=1e-6)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("error in open", "the test broke open"),
        ("error in run", "the test broke run"),
        ("zeros", "the self-check missed"),
        ("garbage", "the self-check missed"),
        ("stuck", "the self-check missed"),
        ("one NaN", "not finite"),
    ],
)
def test_fails_over_and_says_why(phone, gpu, fault, reason):
    launch = phone.launch([ROW], {gpu: fault})
    assert (launch.delegate, list(launch.skipped), len(launch.outputs)) == ("xnnpack", [gpu], 1)
    assert reason in launch.skipped[gpu]


def test_honest_half_precision_passes(phone, gpu):
    assert phone.launch(faults={gpu: "half precision"}).delegate == gpu


def test_a_missing_library_fails_only_its_own_step(phone, gpu):
    phone.command = phone.command_without_accelerators
    launch = phone.launch()
    assert launch.delegate == "xnnpack"
    assert "a library is missing" in launch.skipped[gpu]


def test_each_step_gets_its_own_threads_and_cpu_path(phone, gpu):
    launch = phone.launch(faults={gpu: "zeros", "xnnpack": "zeros"})
    assert launch.delegate == "cpu"
    assert [(call["threads"], call["xnnpack"]) for call in launch.made("open")] == [(2, True), (4, True), (2, False)]


def test_when_no_step_works_the_error_has_every_reason(phone, gpu):
    failure = phone.launch(faults={gpu: "error in open", "xnnpack": "zeros", "cpu": "error in run"}).failure
    for reason in (f"{gpu}: the test broke open", "xnnpack: the self-check missed", "cpu: the test broke run"):
        assert reason in failure


def test_the_self_check_runs_once_per_model_and_os(phone, ship):
    def inferences(**device):
        return len(phone.launch(**device).made("run"))

    assert [inferences(), inferences(), inferences(os_build="b")] == [2, 0, 2]
    phone.install(ship(classifier().build()))
    assert inferences(os_build="b") == 2


def test_a_missed_self_check_is_remembered_but_an_error_is_not(phone, gpu):
    phone.launch(faults={gpu: "zeros", "xnnpack": "error in open"})
    again = phone.launch()
    assert (again.delegate, again.made("create")) == ("xnnpack", [])
    assert "the self-check missed" in again.skipped[gpu]
    assert phone.launch(os_build="b").delegate == gpu


@pytest.mark.parametrize("moment", ["create", "open", "run"])
def test_a_step_that_killed_the_app_twice_is_skipped(phone, gpu, moment):
    launches = [phone.launch(faults={gpu: f"crash in {moment}"}) for _ in range(3)]
    assert [(launch.killed, launch.delegate) for launch in launches] == [(True, None), (True, None), (False, "xnnpack")]
    assert launches[-1].skipped == {gpu: "it ended the app 2 times during start-up"}


def test_crashes_are_forgiven_by_a_good_start_a_new_os_or_a_new_model(phone, gpu, ship):
    def crash():
        assert phone.launch(faults={gpu: "crash in open"}).killed

    for _ in range(2):
        crash()
        assert phone.launch().delegate == gpu
    crash()
    crash()
    assert [phone.launch().delegate, phone.launch(os_build="b").delegate] == ["xnnpack", gpu]
    assert phone.install(ship(classifier().build())).launch().delegate == gpu


def test_a_ban_ends_with_a_new_version_of_the_app(phone, gpu):
    phone.launch(faults={gpu: "zeros"})
    for _ in range(2):
        assert phone.launch(faults={"xnnpack": "crash in open"}).killed
    assert list(phone.launch().skipped) == [gpu, "xnnpack"]
    assert phone.launch(app_version=2, faults={gpu: "error in run"}).delegate == "xnnpack"
    assert phone.launch(app_version=2).delegate == gpu


def test_the_last_step_is_tried_whatever_became_of_it_before(phone, gpu):
    broken = {gpu: "zeros", "xnnpack": "zeros"}
    assert "cpu: the self-check missed" in phone.launch(faults=broken | {"cpu": "zeros"}).failure
    for _ in range(3):
        assert phone.launch(faults={"cpu": "crash in open"}).killed
    assert phone.launch().delegate == "cpu"


def test_damaged_or_unwritable_state_does_not_stop_the_model(phone, gpu):
    phone.launch()
    (history,) = (file for file in (phone.folder / "state").rglob("*") if file.is_file())
    history.write_bytes(b'{"crash\xff')
    assert len(phone.launch().made("run")) == 2
    (phone.folder / "state").rename(phone.folder / "elsewhere")
    (phone.folder / "state").touch()
    assert phone.launch().delegate == gpu


def test_a_stateful_model_forgets_the_self_check(phone, app, gpu, ship):
    launch = phone.install(ship(counter().build(), stateful=True)).launch([{"x": [1, 2, 3, 4]}] * 2)
    # CompiledModel loads no variable tensors.
    assert (launch.delegate, len(launch.made("run"))) == ("xnnpack" if app == "android_2" else gpu, 4)
    assert launch.outputs == [{"total": [1, 2, 3, 4]}, {"total": [2, 4, 6, 8]}]


def test_converts_every_type_as_the_host_does(phone, app, platform, gpu, ship):
    net = every_type(int8=platform == "android")
    if app == "android_2":
        del net.outputs["quantized int16 out"]  # CompiledModel cannot read one
    model = net.build()
    session = Session(model, SIGNATURE)
    names = session.interpreter.get_signature_list()[SIGNATURE]["inputs"]
    row = {
        name: np.array([[-1e3, -3.3, 0.3, 7.1, 1e3] if "quantized" in name else [0, 1, 2, 3, 200]]) for name in names
    }
    launch = phone.install(ship(model, input_range=(0, 100))).launch([row])
    assert (launch.delegate, len(launch.made("run"))) == (gpu, 3)
    for name, expected in session.run(row).items():
        np.testing.assert_allclose(launch.outputs[0][name], expected.ravel(), rtol=1e-6, err_msg=name)


@pytest.mark.parametrize(
    ("row", "message"),
    [({"a": ROW["a"], "c": ROW["b"]}, "The model's inputs are"), (ROW | {"b": [1]}, "b has 360 values, not 1")],
)
def test_a_wrong_input_is_named(phone, row, message):
    assert message in phone.launch([row]).failure


def test_skips_what_it_does_not_know_or_cannot_apply(phone, manifest, platform, gpu):
    with manifest() as content:
        chain = content["platforms"][platform]["chain"]
        chain[0]["options"]["turbo"] = True
        chain[1]["options"]["allow_fp16"] = True
        chain[:0] = [{"delegate": "dsp", "options": {"vendor": {"nested": [1.5]}}}]
    assert phone.launch().skipped == {
        "dsp": "this loader has no such delegate",
        gpu: "this loader cannot apply turbo=true",
        "xnnpack": "this loader cannot apply allow_fp16=true",
    }


def test_skips_conditions_that_it_does_not_know_or_never_meets(phone, manifest, platform, gpu):
    with manifest() as content:
        chain = content["platforms"][platform]["chain"]
        chain[0]["requires"], chain[1]["requires"] = {"min_ram_gb": 4}, {"native_api": True}
        content["platforms"][platform]["device_classes"] = [{"name": "x", "match": {"ram_gb": 4}, "chain": chain[2:]}]
    launch = phone.launch()
    assert launch.device_class is None
    assert launch.skipped == {gpu: "it requires min_ram_gb=4", "xnnpack": "it requires native_api=true"}


def test_ignores_unknown_fields_and_how_the_file_was_saved(phone, platform, gpu):
    file = phone.folder / "model" / "manifest.json"
    content = json.loads(file.read_bytes())
    own = content["platforms"][platform]
    for part in (content, content["model"], content["artifacts"]["fp32"], content["platforms"], own, own["chain"][0]):
        part["later"] = {"x": [None, 1.5]}
    file.write_text(json.dumps(content, indent=1, ensure_ascii=False), encoding="utf-8-sig", newline="\r\n")
    launch = phone.launch()
    assert (launch.delegate, launch.labels) == (gpu, LABELS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"schema_version": 3, "model": "reshaped"}', "has schema version 3, and this loader reads up to version 2"),
        ('{"schema_version": 1, "mod', "as a litepick manifest"),
        (None, "Cannot read"),
    ],
)
def test_refuses_a_manifest_that_it_cannot_use(phone, text, message):
    file = phone.folder / "model" / "manifest.json"
    file.write_text(text) if text else file.unlink()
    assert message in phone.launch().failure


def test_refuses_another_platforms_folder(phone, manifest, platform):
    with manifest() as content:
        content["platforms"] = {"linux": content["platforms"][platform]}
    assert f"no plan for {platform}" in phone.launch().failure


def test_a_missing_model_file_is_named(phone):
    (phone.folder / "model" / "tiny_fp32.tflite").unlink()
    assert "tiny_fp32.tflite" in phone.launch().failure
