"""The real compiler and simulator, on graphs that each show one thing."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.bundles import counter
from tests.support.compiling import audio_net, check_of, compile_for
from tests.support.graphs import Net, build_model, loop
from tests.support.sources import source_folder
from tests.support.variants import Variant

pytestmark = pytest.mark.rig

PLAIN = {"fused_activation_function": "NONE"}  # the compiler needs the options that converters always write


def compiled(folder, model, *socs):
    variants = compile_for(source_folder(folder / "source", model, quantized=True), *socs, simulate_s=0.5).variants
    found = [variants[f"fp32_{soc}"] for soc in socs]
    print(*(variant.artifact.reason or variant.accuracy.detail for variant in found), sep="\n")
    return found


def test_tensors_keep_their_places_across_partitions_and_a_refused_node_is_named(tmp_path):
    """All have one shape, so only the answers can show a mix-up."""
    net = Net()
    c, a, b = (net.input(name, [1, 8]) for name in "cab")

    def binary(op, *inputs):
        return net.op(op, inputs, **PLAIN)

    later, sooner = binary("SUB", b, net.op("TANH", [a])), binary("SUB", a, binary("ADD", c, c))
    angle = net.op("ATAN2", [net.op("LOGISTIC", [later]), net.op("LOGISTIC", [sooner])], name="head/angle")
    net.output("z", binary("SUB", angle, later)).output("sooner", sooner).output("y", binary("MUL", sooner, angle))
    (variant,) = compiled(tmp_path, net.build(), "SM8650")
    assert (variant.accuracy.status, variant.artifact.notes) == ("passed", []), variant.accuracy.detail
    assert 0 < variant.accuracy.error < 0.01  # fp16, so it was not the CPU
    coverage = variant.coverage["npu"]
    assert (coverage.delegated, coverage.total, coverage.partitions) == (8, 9, 2)
    assert [(left.op, left.layer) for left in coverage.left_on_cpu] == [("ATAN2", "head/angle")]
    assert coverage.left_on_cpu[0].reason != "the compiler did not take it"  # the log was understood


def test_a_loop_stays_on_the_cpu_and_a_later_signature_is_the_one_compiled(tmp_path):
    main, condition, body = loop(2)
    main.signature, other = "unused", Net()
    results = [other.tensor([1], "int32"), other.tensor([1, 4])]
    inputs = [other.constant([0]), other.input("x", [1, 4])]
    other.node("WHILE", inputs, results, cond_subgraph_index=1, body_subgraph_index=2)
    other.output("y", other.dense(results[1], 6, **PLAIN))
    (variant,) = compiled(tmp_path, build_model([main, condition, body, other]), "SM8650")
    assert variant.accuracy.status == "passed", variant.accuracy.detail
    assert [left.op for left in variant.coverage["npu"].left_on_cpu] == ["WHILE"]


def test_a_shallow_convolution_is_wrong_until_it_is_padded(tmp_path):
    (variant,) = compiled(tmp_path, audio_net(weights="float16").build(), "SM8750")
    assert variant.accuracy.status == "passed", variant.accuracy.detail
    assert "first and second padded to 8 channels" in variant.accuracy.detail
    assert "answered wrongly" in variant.artifact.notes[0]


def test_integer_variants_are_simulated(tmp_path):
    net = Net()
    hidden = net.conv(net.input("image", [1, 8, 8, 3]), 8, fused_activation_function="RELU")
    source = source_folder(tmp_path / "source", net.output("y", net.dense(hidden, 4, **PLAIN)).build(), role="features")
    built = {name: Variant(source, name, precision=name) for name in ("int8", "int16")}
    files = {name: variant.path for name, variant in built.items()}
    variants = compile_for(source, "SM8650", check=check_of(source, **files), simulate_s=600).variants
    for name in files:
        variant = variants[f"{name}_SM8650"]
        assert (variant.artifact.precision, variant.accuracy.status) == (name, "passed"), variant.accuracy.detail
        on_host = built[name].accuracy()
        assert (variant.accuracy.rows, variant.accuracy.error) == (on_host.rows, pytest.approx(on_host.error, rel=0.1))
        assert variant.coverage["npu"].share == 1


def test_each_chip_has_its_own_outcome(tmp_path):
    net = Net()
    net.output("y", net.dense(net.input("x", [1, 4]), 8, **PLAIN))
    refused, without_float, whole = compiled(tmp_path, net.build(), "SM8250", "SM7325", "SM8650")
    assert refused.artifact.status == "failed" and "Unexpected SoC model: SM8250" in refused.artifact.reason
    assert without_float.artifact.status == "skipped" and "takes no node" in without_float.artifact.reason
    assert (whole.accuracy.status, whole.coverage["npu"].share) == ("passed", 1)
    assert whole.artifact.compiler == "QAIRT 2.50.40" and b"SM8650" in Path(whole.path).read_bytes()


def test_a_model_that_the_compiler_refuses_has_the_compilers_reason(tmp_path):
    (variant,) = compiled(tmp_path, counter().build(), "SM8650")
    assert variant.artifact.status == "failed" and "Variable tensors not yet supported" in variant.artifact.reason


def test_telemetry_is_off_before_onnx_runtime_is_imported(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    script = """
import os, sys
def watch(event, details):
    if event == "import" and details[0] == "onnxruntime":
        print(os.environ["ORT_DISABLE_TELEMETRY"], flush=True)
        os._exit(0)
sys.addaudithook(watch)
import litepick.stages.check
from litepick.variants.compile import simulator
simulator._onnx_runtime()
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "1\n"
