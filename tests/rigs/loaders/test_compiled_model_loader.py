"""What only the Kotlin loader for LiteRT 2 does. Its NPU is OpenVINO's CPU device, through LiteRT's real NPU path."""

import hashlib
import multiprocessing
import os
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import ai_edge_litert
import numpy as np
import pytest

from litepick.bundle.loaders import loader_for
from litepick.targets.litert_benchmark.bench import QUALCOMM_PERFORMANCE_MODE
from litepick.tflite.session import Session
from tests.rigs.loaders.conftest import LITERT_2
from tests.support import runtimes
from tests.support.bundles import Build, edit_manifest, every_type, plan, step
from tests.support.graphs import SIGNATURE, Net
from tests.support.litert_tool import write_libraries
from tests.support.phone import Tuning

pytestmark = pytest.mark.rig


def two_layers():
    """Each node has options, without which OpenVINO's plugin does not take it."""
    net = Net()
    hidden = net.dense(net.input("x", [1, 16]), 8, fused_activation_function="RELU")
    return net.output("y", net.dense(hidden, 4, fused_activation_function="NONE"))


MODEL = two_layers().build()
SOC, IN_PACK = "SM8650", "litepick_npu/tiny.tflite"
NPU_STEP = {
    "delegate": "npu",
    "artifact": "compiled",
    "options": step("npu").options,
    "requires": {"min_api": 31, "soc_model": SOC, "npu_runtime": "QAIRT 2.50.40"},
}


def ship(root, model, *chain, **source):
    android = plan(*chain, step("xnnpack"), step("cpu")).model_copy(update={"runtime": LITERT_2})
    Build(root, model, **source).bundle(root / "dist", android=android)
    return root / "dist" / "android"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return ship(tmp_path_factory.mktemp("build"), MODEL, step("gpu", allow_fp16=False))


@pytest.fixture
def phone(android_2, bundle):
    return android_2.install(bundle)


@pytest.fixture(scope="module")
def compiled(rigs, tmp_path_factory):
    folder, litert = tmp_path_factory.mktemp("compiled"), Path(ai_edge_litert.__file__).parent
    (folder / "in.tflite").write_bytes(MODEL)
    flags = ["--cmd=apply", "--model=in.tflite", "--o=out.tflite", f"--libs={litert}/vendors/intel_openvino/compiler"]
    chip = ["--soc_manufacturer=IntelOpenVINO", "--soc_model=LNL", "--intel_openvino_graph_backends=cpu"]
    environment = os.environ | {"LD_LIBRARY_PATH": str(rigs / "openvino/openvino/libs")}
    subprocess.run([litert / "tools/apply_plugin_main", *flags, *chip], cwd=folder, env=environment, check=True)
    return (folder / "out.tflite").read_bytes()


@pytest.fixture(scope="module")
def drivers(rigs):
    """LiteRT in two processes: one finds OpenVINO's libraries, and one is a phone whose NPU driver is gone."""

    def opener(pool):
        def open_on_npu(model, accelerators):
            number = pool.submit(runtimes.keep_compiled_model, model, accelerators).result()
            return lambda inputs, signature: pool.submit(runtimes.run_kept, number, inputs, signature).result()

        return open_on_npu

    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as working, ProcessPoolExecutor(1, spawn) as gone:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("LD_LIBRARY_PATH", str(rigs / "openvino/openvino/libs"))
            working.submit(int).result()
        yield {"working": opener(working), "gone": opener(gone)}


@pytest.fixture
def npu_phone(phone, compiled, drivers):
    (phone.folder / "model/compiled.tflite").write_bytes(compiled)
    own = {"path": "compiled.tflite", "sha256": hashlib.sha256(compiled).hexdigest(), "soc": SOC, "pack_asset": IN_PACK}
    with edit_manifest(phone.folder / "model") as content:
        content["artifacts"]["compiled"] = content["artifacts"]["fp32"] | own
        content["platforms"]["android"]["chain"][0] = NPU_STEP
    phone.open_on_npu, phone.device["soc_model"] = drivers["working"], SOC.lower()
    return phone


@pytest.fixture(scope="module")
def row():
    inputs = Session(MODEL, SIGNATURE).interpreter.get_signature_runner(SIGNATURE).get_input_details()
    return {name: np.random.default_rng(0).random(one["shape"], np.float32) for name, one in inputs.items()}


def assert_right(launch, row):
    for name, expected in Session(MODEL, SIGNATURE).run(row).items():
        np.testing.assert_allclose(launch.outputs[0][name], expected.ravel(), atol=0.03)  # OpenVINO may use bf16


def test_the_bundle_has_this_loader_for_this_runtime(bundle):
    text = (bundle / "LitepickModel.kt").read_text()
    assert text == loader_for("android", LITERT_2).text() != loader_for("android", "LiteRT 1.4").text()


def test_a_compiled_file_runs_on_the_npu_and_only_on_its_chip(npu_phone, row):
    launch = npu_phone.launch([row])
    assert (launch.delegate, launch.skipped, {call["on"] for call in launch.made("run")}) == ("npu", {}, {"npu"})
    assert_right(launch, row)
    assert npu_phone.launch(soc_model="SM8750").skipped == {"npu": f"it requires soc_model={SOC}"}


def test_qualcomms_npu_runs_in_the_mode_in_which_it_is_timed(npu_phone):
    (opened,) = npu_phone.launch().made("open")
    assert (opened["performance_mode"], opened["dispatch_folder"]) == (QUALCOMM_PERFORMANCE_MODE.upper(), "lib")


@pytest.mark.parametrize(
    ("chip", "maker"), [("SM8650", "Qualcomm"), ("MT6991", "MediaTek"), ("Tensor G5", "GoogleTensor")]
)
def test_litert_is_shown_only_the_dispatch_library_for_the_phones_chip(npu_phone, chip, maker):
    dispatch = [f"libLiteRtDispatch_{name}.so" for name in ("GoogleTensor", "MediaTek", "Qualcomm")]
    write_libraries(npu_phone.folder / "lib", [*dispatch, "libQnnHtp.so"])
    with edit_manifest(npu_phone.folder / "model") as content:
        content["platforms"]["android"]["chain"][0]["requires"]["soc_model"] = chip
    for _ in range(2):  # the second launch finds the links of the first
        launch = npu_phone.launch(soc_model=chip)
        folder = npu_phone.folder / launch.made("open")[0]["dispatch_folder"]
        expected = {npu_phone.folder / "lib" / name for name in (f"libLiteRtDispatch_{maker}.so", "libQnnHtp.so")}
        assert (launch.delegate, {link.resolve() for link in folder.iterdir()}) == ("npu", expected)


def test_an_npu_that_has_lost_its_driver_is_passed_over_though_it_once_passed(npu_phone, drivers, row):
    assert npu_phone.launch().delegate == "npu"
    npu_phone.open_on_npu = drivers["gone"]
    launch = npu_phone.launch([row])
    assert (launch.delegate, list(launch.skipped)) == ("xnnpack", ["npu"])
    assert_right(launch, row)


@pytest.mark.parametrize("driver", ["working", "gone"])
def test_a_plain_file_that_litert_would_quietly_run_on_the_cpu_is_not_the_npu(npu_phone, drivers, row, driver):
    npu_phone.open_on_npu = drivers[driver]
    raw = {name: values.tobytes() for name, values in row.items()}
    assert drivers[driver](MODEL, ["NPU", "CPU"])(raw, SIGNATURE), "this is the trap"
    with edit_manifest(npu_phone.folder / "model") as content:
        content["platforms"]["android"]["chain"][0]["artifact"] = "fp32"
    launch = npu_phone.launch()
    assert (launch.delegate, list(launch.skipped)) == ("xnnpack", ["npu"])
    assert launch.made("open")[0]["accelerators"] == ["NPU", "NONE"]


@pytest.mark.parametrize("pack", [None, "downloaded"])
def test_takes_its_chips_file_from_the_ai_pack_but_not_the_plain_one_of_that_name(npu_phone, pack):
    where = {"pack": pack} if pack else {}
    asset = npu_phone.folder / (pack or "") / IN_PACK
    asset.parent.mkdir(parents=True, exist_ok=True)
    asset.write_bytes(MODEL)
    own = (npu_phone.folder / "model/compiled.tflite").rename(npu_phone.folder / "elsewhere")
    assert npu_phone.launch(**where).skipped == {"npu": "compiled.tflite is not in the app or its AI pack"}
    own.rename(asset)
    assert npu_phone.launch(**where).delegate == "npu"


def test_tuning_can_adopt_the_npu(npu_phone):
    with edit_manifest(npu_phone.folder / "model") as content:
        own = content["platforms"]["android"]
        own["trials"] = [own["chain"].pop(0)]
    launch = npu_phone.launch(tuning=Tuning({"npu": 300, "xnnpack": 600, "cpu": 3000}))
    assert (launch.delegate, launch.records[0]["runtime"], npu_phone.launch().delegate) == ("xnnpack", LITERT_2, "npu")


def test_the_gpu_gets_exactly_the_judged_options_and_does_without_a_cache_that_fails(phone):
    with edit_manifest(phone.folder / "model") as content:
        content["platforms"]["android"]["chain"][0]["gpu_backend"] = "opencl"
    launch = phone.launch(faults={"gpu": "full disk"})
    first, second = (call["settings"] for call in launch.made("create"))
    assert (launch.delegate, launch.made("open")[1]["accelerators"]) == ("gpu", ["GPU", "CPU"])
    assert second == {"precision": "FP32", "forceBackend": "OPENCL"}
    assert first == second | {"cache": "cache/litepick", "token": first["token"], "serializeProgramCache": True}


def test_skips_what_only_litert_1_has(phone):
    with edit_manifest(phone.folder / "model") as content:
        chain = content["platforms"]["android"]["chain"]
        chain[:1] = [step("nnapi").model_dump(), step("gpu", sustained_speed=True).model_dump()]
    assert phone.launch().skipped == {
        "nnapi": "this loader has no such delegate",
        "gpu": "this loader cannot apply sustained_speed=true",
    }


def test_an_int16_output_keeps_xnnpack_through_the_interpreter(phone, tmp_path):
    launch = phone.install(ship(tmp_path, every_type(int8=True).build(), step("gpu"), input_range=(0, 100))).launch()
    assert launch.skipped == {"gpu": "CompiledModel cannot read the int16 output quantized int16 out"}
    assert [(call["xnnpack"], "accelerators" in call) for call in launch.made("open")] == [(True, False)]


def test_loads_a_folder_on_disk(phone):
    folder = shutil.move(phone.folder / "model", phone.folder / "downloaded")
    assert phone.launch(folder=folder, faults={"gpu": "zeros", "xnnpack": "zeros"}).delegate == "cpu"
