"""What a variant's stage leaves behind, with a real worker."""

import os
import subprocess
import sys
import time

import pytest

from litepick.records.artifact import Artifact
from litepick.variants.quantize import build
from tests.support.graphs import Net
from tests.support.variants import Variant, conv_net


def abort_halfway(request, path):
    path.write_bytes(b"half a model")
    os.abort()


def raise_halfway(request, path):
    path.write_bytes(b"half a model")
    raise KeyError("tensor 7")


def hang_halfway(request, path):
    path.write_bytes(b"half a model")
    time.sleep(600)


@pytest.mark.parametrize(
    ("quantizer", "timeout_s", "reason"),
    [(abort_halfway, 600, "crashed"), (raise_halfway, 600, "KeyError: 'tensor 7'"), (hang_halfway, 2, "timeout_s")],
)
def test_a_broken_quantizer_is_one_finding_and_no_file(source, monkeypatch, quantizer, timeout_s, reason):
    Variant(source, precision="fp32")  # an earlier build, whose file must not be taken for this one's
    monkeypatch.setattr(build.in_worker, "quantize", quantizer)
    variant = Variant(source, precision="int8", timeout_s=timeout_s)
    assert (variant.artifact.status, variant.artifact.file) == ("failed", None)
    assert reason in variant.artifact.reason
    assert list(variant.folder.root.iterdir()) == [variant.folder.record]
    assert Artifact.read(variant.folder.record) == variant.artifact


def test_same_inputs_give_same_bytes_in_any_process(source, monkeypatch):
    hashes = set()
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        hashes.add(Variant(source, precision="int8").path.read_bytes())
    assert len(hashes) == 1


def test_fp32_is_a_copy(source):
    variant = Variant(source, precision="fp32")
    assert variant.path.read_bytes() == source.model.read_bytes()
    assert (variant.artifact.precision, variant.artifact.integer_compute_share) == ("fp32", 0)


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [("build", {"numpy", "ai_edge_litert"}), ("float16", {"litert_quantizer"}), ("integer", {"tensorflow", "keras"})],
)
def test_imports_stay_small(module, unwanted):
    code = f"import sys, litepick.variants.quantize.{module}; print(*sys.modules)"
    assert not unwanted & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


@pytest.mark.usefixtures("in_process")
def test_generated_samples_calibrate_nothing(make_source):
    source = make_source(conv_net().build(), generated=True)
    for precision in ("int8", "int16"):
        artifact = Variant(source, precision=precision).artifact
        assert artifact.status == "skipped"
        assert "model.samples" in artifact.reason
    assert Variant(source, precision="dynamic").artifact.status == "built"


def test_a_quantized_source_is_its_own_only_variant(make_source):
    net = Net()
    model = net.output("y", net.dense(net.input("x", [1, 4], "int8", (0.5, 0)), 2, version=4)).build()
    source = make_source(model, quantized=True)
    kept = Variant(source, precision="fp32").artifact
    assert (kept.precision, kept.integer_compute_share, kept.min_runtime) == ("int8", 1, "1.14.0")
    for precision in ("fp16", "dynamic", "int8", "int16"):
        assert "quantized already" in Variant(source, precision=precision).artifact.reason


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("precision", ["fp16", "dynamic", "int8"])
def test_a_variant_that_would_change_nothing_is_skipped(make_source, precision):
    net = Net()
    source = make_source(net.output("y", net.op("TANH", [net.input("x", [1, 4])])).build())
    artifact = Variant(source, precision=precision).artifact
    assert artifact.status == "skipped"
    assert artifact.reason.startswith("Nothing would change")
