"""A file that asks for fp16 arithmetic passes only if it would be right on a phone that adds in fp16."""

import numpy as np
import pytest

from litepick.bundle.self_check.observe import Subject, observe
from litepick.bundle.self_check.patterns import Domain
from litepick.check.half_precision import judge_on_arm
from litepick.core import layout
from litepick.records.check import Check
from litepick.records.manifest import Pattern
from litepick.stages import check, configure, convert, quantize
from litepick.tflite.half_sums import measure_sum_errors
from litepick.tflite.reader import read_graph
from tests.support import half_nets
from tests.support.graphs import SIGNATURE, Net, classifier
from tests.support.nets import Layers
from tests.support.variants import dense_with


def test_a_sum_of_ones_stops_at_2048():
    net = Net()
    net.output("y", dense_with(net, net.input("x", [1, 4096]), np.ones([1, 4096])))
    errors = measure_sum_errors(read_graph(net.build()), SIGNATURE, [{"x": np.ones([1, 4096], "float32")}])
    (error,) = errors.by_place.values()
    assert (error.gain * 4096 + error.offset).item() == 2048 - 4096


@pytest.mark.parametrize(
    ("family", "easy", "hard"),
    [
        (half_nets.positive_sums, 8, 1024),
        (half_nets.wide_convolution, 1, 256),
        (half_nets.overflowing_sum, 1000, 100000),
        (half_nets.tiny_weights, 8, 13),
        (half_nets.average_pool, 4, 64),
        (half_nets.spatial_mean, 4, 64),
        (half_nets.attention, 16, 1024),
    ],
)
def test_the_check_tells_easy_sums_from_hard_ones(tmp_path, family, easy, hard):
    statuses = []
    for size in (easy, hard):
        file, gate = half_nets.file_and_gate(tmp_path / str(size), *family(size))
        statuses.append(judge_on_arm(file, "fp16", gate).status)
    assert statuses == ["passed", "failed"]


def checked(project, net, samples):
    net.write(project.folder / "models/tiny.tflite")
    np.savez(project.folder / "models/tiny.npz", x=np.float32(samples))
    project.edit("params.yaml", "coreml: [mlmodel]", "coreml: []")
    project.edit("params.yaml", "  samples:", f"  outputs: {{{next(iter(net.outputs))}: features}}\n  samples:")
    configure.run()
    convert.run()
    for name in ("fp32", "fp16"):
        quantize.run(name)
    check.run()
    return Check.read(layout.CHECK).variants


@pytest.mark.parametrize("stored", ["float32", "float16"])
def test_a_sound_model_gets_the_file_whatever_its_weights_are_stored_as(project, stored):
    net = Layers()
    net.output("y", net.convolve(net.input("x", [1, 24, 24, 16]), 16, stored=stored))
    variants = checked(project, net, np.random.default_rng(0).normal(size=(48, 24, 24, 16)))
    assert variants.keys() == {"fp16", "fp16_arithmetic"} | ({"fp32"} if stored == "float32" else set())
    half = variants["fp16_arithmetic"]
    assert (half.artifact.precision, half.artifact.fp16_arithmetic, half.accuracy.status) == ("fp16", True, "passed")
    assert bytes(read_graph(project.folder / half.path).metadata["reduced_precision_support"]) == b"fp16accfp16"


def test_long_sums_fail_only_the_file_that_adds_in_fp16(project):
    net = Net()
    kernel = net.random.uniform(0.5, 1.5, [256, 4096])
    net.output("y", dense_with(net, net.input("x", [1, 4096]), kernel))
    variants = checked(project, net, net.random.uniform(0.5, 1.5, (48, 1)) + net.random.normal(0, 0.05, (48, 4096)))
    statuses = {name: variant.accuracy.status for name, variant in variants.items()}
    assert statuses == {"fp32": "passed", "fp16": "passed", "fp16_arithmetic": "failed"}
    assert variants["fp16_arithmetic"].accuracy.detail.startswith("with 2 times the error of adding in fp16, ")


def test_a_small_model_gets_no_such_file(project):
    assert checked(project, classifier(), np.random.default_rng(0).normal(size=(48, 4))).keys() == {"fp32", "fp16"}


def test_the_self_check_allows_for_sums_in_fp16_and_avoids_patterns_that_overflow(tmp_path):
    net = Net()
    net.output("y", dense_with(net, net.input("x", [1, 4096]), np.ones([1, 4096])))
    file, gate = half_nets.file_and_gate(tmp_path, net, lambda random, shape: random.normal(size=shape))
    subject = Subject(file, SIGNATURE, gate.entry_point.inputs, ["xnnpack"])
    patterns = [{"x": Pattern(seed=0, grid=[1, 1], low=level, high=level, whole=True)} for level in (1, 64)]
    observed = observe([subject], patterns, {"x": Domain(0, 64, whole=True)}, {})["y"]
    assert observed.values[0].item() == 4096
    assert observed.variation[0].item() == pytest.approx(2048, rel=0.01) and np.isnan(observed.variation[1].item())
