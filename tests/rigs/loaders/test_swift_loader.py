import numpy as np
import pytest

from tests.support.bundles import Build, arithmetic, every_type, plan, step

pytestmark = pytest.mark.rig

ROW = {"a": np.arange(360).reshape(1, 12, 10, 3) / 512, "b": np.full((1, 12, 10, 3), 0.25)}
PLAN = plan(
    step("coreml_native", "mlmodel", {"min_os": "16.0"}, compute_units="cpu_and_ne"),
    step("coreml", requires={"neural_engine": True}, coreml_version=2, max_partitions=4, min_nodes_per_partition=3),
    step("metal", allow_fp16=True, wait_type="aggressive"),
    step("cpu"),
    se=({"model": ["iphone12,8"], "manufacturer": ["Apple"]}, [step("xnnpack"), step("cpu")]),
)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    build = Build(tmp_path_factory.mktemp("build"), arithmetic().build()).add_core_ml()
    build.bundle(build.root / "dist", ios=PLAN)
    return build.root / "dist" / "ios"


@pytest.fixture
def phone(ios, bundle):
    ios.core_ml_model = arithmetic().build()
    return ios.install(bundle)


@pytest.mark.parametrize("padding", [0, 12])
def test_runs_the_converted_model_however_its_outputs_are_laid_out(phone, padding):
    phone.core_ml_padding = padding
    launch = phone.launch([ROW])
    assert (launch.delegate, len(launch.made("run"))) == ("coreml_native", 3)
    np.testing.assert_allclose(launch.outputs[0]["sum"], (2 * ROW["a"] + ROW["b"]).ravel(), atol=1e-6)


def test_compiles_once_for_each_model_and_os_and_again_if_the_cache_is_damaged(phone, bundle):
    def compilations(**device):
        return len(phone.launch(**device).made("compile"))

    assert [compilations(), compilations()] == [1, 0]
    (cached,) = (phone.folder / "cache").iterdir()
    assert cached.name.split("-")[0] in (bundle / "manifest.json").read_text()
    (cached / "coremldata.bin").unlink()
    assert [compilations(), compilations(), compilations(os_build="b")] == [1, 0, 1]


def test_delegates_get_exactly_the_judged_options(phone):
    launch = phone.launch(faults={"coreml_native": "garbage", "coreml": "error in open"})
    assert (launch.delegate, launch.made("open")[0]["units"]) == ("metal", "cpuAndNeuralEngine")
    assert [call["settings"] for call in launch.made("create")] == [
        {"enabledDevices": "all", "coreMLVersion": "2", "maxDelegatedPartitions": "4", "minNodesPerPartition": "3"},
        {"isPrecisionLossAllowed": "true", "waitType": "aggressive", "isQuantizationEnabled": "true"},
    ]


def test_fails_over_when_core_ml_cannot_be_compiled_or_created(phone):
    launch = phone.launch(faults={"coreml_native": "error in compile", "coreml": "error in create"})
    assert launch.skipped == {"coreml_native": "the test broke compile", "coreml": "the delegate could not be created"}


def test_a_missing_subspec_is_named(phone):
    phone.command = phone.command_without_accelerators
    assert phone.launch(os_version="15.0").skipped["coreml"].endswith("the pod TensorFlowLiteSwift/CoreML")


@pytest.mark.parametrize(
    ("model", "os_version", "found"),
    [
        ("iPhone10,6", "16.0.0", (None, "coreml_native")),
        ("iPhone11,2", "15.10.1", (None, "coreml")),
        ("iPhone10,6", "15.8.0", (None, "metal")),
        ("iPad8,1", "9.3.0", (None, "coreml")),
        ("iPad7,11", "15.0.0", (None, "metal")),
        ("arm64", "15.0.0", (None, "metal")),
        ("iPhone12,8", "17.0.0", ("se", "xnnpack")),
    ],
)
def test_conditions_and_classes(phone, model, os_version, found):
    launch = phone.launch(model=model, os_version=os_version)
    assert (launch.device_class, launch.delegate) == found


def test_int8_inputs_are_refused_with_the_reason(ios, tmp_path):
    Build(tmp_path, every_type(int8=True).build(), (0, 100)).bundle(tmp_path / "dist", ios=plan(step("cpu")))
    assert "TensorFlowLiteSwift has no int8" in ios.install(tmp_path / "dist" / "ios").launch().failure
