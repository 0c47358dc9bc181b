"""Tests `runtime.android: LiteRT 2.3` without a GPU. The GPU rig checks the same rules on the real accelerator."""

import json

import pytest
from click.testing import CliRunner

from litepick.backends.gpu.ml_drift_faults import FAULTS
from litepick.backends.predict import predict
from litepick.bundle.declarations import declarations
from litepick.check.variants import _predictions
from litepick.cli import commands
from litepick.config.delegate import DelegateSettings
from litepick.config.runtime import RuntimeSettings
from litepick.core.errors import ConfigError
from litepick.tflite.reader import read_graph
from litepick.variants import rewriting
from litepick.variants.rewrite.command import rewrite_file
from tests.support.gpu_faults import FAULTY, faulty_net
from tests.support.graphs import SIGNATURE
from tests.support.nets import Layers
from tests.support.results import a_check, a_selection, a_variant


def on_the_gpu(net, compiled_model=True):
    return predict(read_graph(net.build()), "gpu", compiled_model=compiled_model)


def rounding():
    """Only LiteRT 2's GPU has CEIL."""
    net = Layers()
    return net.output("y", net.op("TANH", [net.op("CEIL", [net.input("x", [1, 4])])]))


def android_plan(runtime, **policy):
    check = a_check(a_variant("fp32")).model_copy(update={"app_runtimes": {"android": runtime}})
    return a_selection(check, platforms=("android",), **policy).plans["android"]


@pytest.mark.parametrize(
    ("runtime", "expected"),
    [
        ("LiteRT 2.3", True),
        ("com.google.ai.edge.litert:litert:2.3.2", True),
        ("LiteRT 1.4", False),
        ("TensorFlowLite 2.17", False),
        ("2.17", False),
    ],
)
def test_only_litert_2_is_compiled_model(runtime, expected):
    assert RuntimeSettings(android=runtime).compiled_model == expected


def test_nnapi_and_sustained_speed_are_rejected_with_a_reason():
    earlier, later = (android_plan(runtime, name="priority") for runtime in ("LiteRT 1.4", "LiteRT 2.3"))
    assert "nnapi" in [step.delegate for step in earlier.chain]
    assert [step.delegate for step in later.chain] == ["gpu", "xnnpack", "cpu"]
    assert not any(step.delegate == "nnapi" or step.options.get("sustained_speed") for step in later.trials)
    reasons = {rejection.detail for rejection in later.rejected if rejection.delegate == "nnapi"}
    assert len(reasons) == 1 and "LiteRT 2 has no NNAPI" in reasons.pop()


@pytest.mark.parametrize(
    ("runtime", "min_os", "libraries"),
    [
        ("LiteRT 1.4", "21", ["litert:1.4.1", "litert-gpu:1.4.1", "litert-gpu-api:1.4.1"]),
        ("LiteRT 2.2", "24", ["litert:2.2.0"]),
        ("LiteRT 2.3.2", "24", ["litert:2.3.2", "litert-gpu:2.3.2"]),
    ],
)
def test_the_declared_libraries_are_the_runtimes(runtime, min_os, libraries):
    declared = declarations("android", android_plan(runtime, name="priority"), [])
    assert [f"{library.name.partition(':')[2]}:{library.version}" for library in declared.libraries] == libraries
    assert declared.min_os == min_os and "libOpenCL.so" in declared.native_libraries


def test_the_check_stage_predicts_for_each_platforms_own_runtime():
    coverage = _predictions(read_graph(rounding().build()), SIGNATURE, DelegateSettings(), True)["coverage"]
    assert "nnapi" not in coverage
    assert [(coverage[name].delegated, coverage[name].rules) for name in ("gpu", "metal")] == [
        (2, "LiteRT 2.3"),
        (1, "TensorFlowLiteSwift 2.17"),
    ]


@pytest.mark.parametrize(
    ("build", "earlier", "later"),
    [
        (lambda n, x: n.op("ARG_MAX", [x, n.ints(1)], [1], "int32"), 0, 1),
        (lambda n, x: n.op("CAST", [n.binary("GREATER", x, 0.5, dtype="bool")], dtype="int32"), 0, 2),
        (lambda n, x: n.index(x, slice(None), slice(0, 2)), 0, 1),
        (lambda n, x: n.linear(x, 4), 1, 1),
        (lambda n, x: n.op("FULLY_CONNECTED", [x, n.weights([2, 4], "int8")], [1, 2], version=12), 0, 1),
        (lambda n, x: n.index(n.reshape(x, [1, 2, 2]), slice(None), slice(0, 9), slice(None)), 2, 1),
        (lambda n, x: n.binary("SUB", x, x), 1, 0),
        (lambda n, x: n.op("PRELU", [x, n.weights([1])]), 1, 0),
    ],
)
def test_the_two_gpus_take_different_nodes(build, earlier, later):
    net = Layers()
    net.output("y", build(net, net.input("x", [1, 4])))
    assert (on_the_gpu(net, False).delegated, on_the_gpu(net).delegated) == (earlier, later)


def test_each_known_fault_is_named():
    assert all(any(words in fault.problem for words in FAULTY) for fault in FAULTS)
    for words in FAULTY:
        coverage = on_the_gpu(faulty_net(words))
        assert len(coverage.warnings) == 1 and words in coverage.warnings[0]
        assert coverage.expected_to_fail


def test_inspect_reports_for_either_runtime(tmp_path):
    def inspect(*flags):
        return CliRunner().invoke(commands, ["inspect", str(rounding().write(tmp_path / "m.tflite")), "--json", *flags])

    earlier, later = (json.loads(inspect(*flags).stdout)["delegates"] for flags in ([], ["--runtime", "LiteRT 2.3"]))
    assert (earlier["gpu"]["delegated"], later["gpu"]["delegated"]) == (1, 2)
    assert earlier.keys() - later.keys() == {"nnapi"}
    assert "'LiteRT' is not a runtime" in str(inspect("--runtime", "LiteRT").exception)


def test_rewriting_cures_what_only_litert_2_gets_wrong(tmp_path):
    source = faulty_net("channels are not in fours").write(tmp_path / "in.tflite")
    before, after = rewrite_file(source, tmp_path / "out.tflite", ["gpu"], "LiteRT 2.3").coverage["gpu"]
    assert (before.expected_to_fail, after.expected_to_fail, after.share) == (True, False, 1)
    with pytest.raises(ConfigError, match="no coverage rules for 'nnapi' under LiteRT 2"):
        rewrite_file(source, tmp_path / "out.tflite", ["nnapi"], "LiteRT 2.3")

    attempts = rewriting._rewrite(source, SIGNATURE, rewriting.Rewrite((2, 17), 60, compiled_model=True), tmp_path)
    assert any(
        attempt.suits("gpu", 1) and attempt.coverage["gpu"].rules == "LiteRT 2.3" for attempt in attempts.values()
    )
