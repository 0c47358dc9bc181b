import pytest

from litepick.backends import backend_for
from litepick.backends.app_coverage import coverage_in_app, runtime_difference
from litepick.records.coverage import Coverage, LeftOnCpu
from tests.support.results import (
    a_candidate,
    a_check,
    a_coverage,
    a_host,
    a_manifest,
    a_phone,
    a_result,
    a_variant,
    timed,
)

CHECK = a_check(a_variant("fp32", gpu=0.6)).model_copy(update={"app_runtimes": {"android": "LiteRT 1.4"}})
GPU = a_candidate("fp32", "gpu")
NIGHTLY = a_phone(runtime_release="TensorFlow's nightly build")


@pytest.mark.parametrize(
    ("device", "differs"),
    [
        (NIGHTLY, True),
        (a_phone(), True),
        (a_phone(runtime_release="TensorFlowLite 2.19"), True),
        (a_phone(runtime_release="com.google.ai.edge.litert:litert:1.4.1"), False),
        (a_host(), False),
    ],
)
def test_a_measured_count_is_kept_only_if_the_apps_own_release_measured_it(device, differs):
    coverage = coverage_in_app(CHECK, GPU, device, a_coverage(1, "measured", gpu_backend="opencl"))
    assert (coverage.share, coverage.evidence) == ((0.6, "predicted") if differs else (1, "measured"))
    assert coverage.gpu_backend == "opencl"
    assert bool(runtime_difference(CHECK, device)) == differs


def test_a_node_counts_only_if_both_runtimes_take_it():
    measured = Coverage("measured", 99, 100, compute_share=0.5, left_on_cpu=(LeftOnCpu(3, "ADD", "the driver"),))
    coverage = coverage_in_app(CHECK, GPU, NIGHTLY, measured)
    assert (coverage.delegated, coverage.compute_share) == (59, 0.5)
    assert [left.node for left in coverage.left_on_cpu] == [3, *range(60, 100)]


@pytest.mark.parametrize(("counted", "expected"), [(9, 0.6), (5, 0.5)])
def test_a_lower_prediction_replaces_a_count_that_lists_no_nodes(counted, expected):
    assert coverage_in_app(CHECK, GPU, NIGHTLY, Coverage("measured", counted, 10)).share == expected


def test_a_count_that_the_rules_confirm_stays_measured():
    measured = a_coverage(0.6, "measured")
    assert coverage_in_app(CHECK, GPU, NIGHTLY, measured) == measured


@pytest.mark.parametrize(
    ("timed_on", "expected"),
    [([], (34, 34)), ([0], (34, 34)), ([31, 33], (31, 34)), ([36], (36, 36)), ([28], (29, 34))],
)
def test_nnapi_requires_the_api_level_at_which_it_was_judged(timed_on, expected):
    requires = backend_for("nnapi").requires("android", {}, a_variant("fp32").artifact, timed_on)
    assert (requires["min_api"], requires["max_api"]) == expected


def measured_plan(*gpu_backends, **device):
    """Returns the plan for a model where the GPU's rules take 95% of the nodes, but each phone's tool took them all."""
    check = a_check(a_variant("fp32", gpu=0.95)).model_copy(update={"app_runtimes": {"android": "LiteRT 1.4"}})
    results = []
    for gpu_backend in gpu_backends:
        warnings = ("It ran on OpenGL.",) if gpu_backend == "opengl" else ()
        coverage = a_coverage(1, "measured", gpu_backend=gpu_backend, warnings=warnings)
        measurements = [
            timed("fp32", "gpu", 2).model_copy(update={"coverage": coverage}),
            timed("fp32", "xnnpack", 9, share=1),
        ]
        results.append(a_result(gpu_backend, check, a_phone(**device), measurements))
    return a_manifest(check, results).platforms["android"]


def test_a_step_names_both_runtimes_and_counts_what_the_app_takes():
    plan = measured_plan("opencl", runtime_release="TensorFlow's nightly build")
    gpu, xnnpack, _ = plan.chain
    assert (plan.runtime, gpu.coverage, gpu.evidence.coverage) == ("LiteRT 1.4", 0.95, "predicted")
    assert "nightly build, and the app ships LiteRT 1.4, which takes 95 of 100 nodes" in gpu.notes[-1]
    assert xnnpack.evidence.coverage == "measured" and "should take the same nodes" in xnnpack.notes[-1]
    gpu = measured_plan("opencl", runtime_release="LiteRT 1.4.1").chain[0]
    assert (gpu.coverage, gpu.evidence.coverage) == (1, "measured")
    assert not any("the app ships" in note for note in gpu.notes)


def test_a_timed_step_keeps_its_gpu_back_end():
    gpu, xnnpack, _ = measured_plan("opengl").chain
    assert (gpu.gpu_backend, xnnpack.gpu_backend) == ("opengl", None)
    assert "It ran on OpenGL." in gpu.notes
    assert measured_plan("opengl", "opencl").chain[0].gpu_backend is None
