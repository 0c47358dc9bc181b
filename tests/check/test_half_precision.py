"""Half precision can be too coarse, and a model that fails in it gets no step or trial that uses it."""

import numpy as np
import pytest

from litepick.backends import backend_for
from litepick.core import layout
from litepick.records.check import Check
from litepick.records.manifest import all_steps_of
from litepick.records.selection import Selection
from litepick.stages import check, configure, convert, coreml, quantize, select
from litepick.tflite.half_rounding import rounding_to_half
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from tests.support.graphs import SIGNATURE, Net, build_model, classifier, loop
from tests.support.outputs import noise
from tests.support.sources import random_rows
from tests.support.variants import dense_with

ASKS_FOR_FP16 = {"reduced_precision_support": b"fp16accfp16"}


def rounded(model):
    return Session(rounding_to_half(read_graph(model)), SIGNATURE)


def test_results_between_nodes_and_inside_loops_are_rounded():
    net = Net()
    far = net.op("ADD", [net.input("x", [1, 1]), net.constant([2048.0])])
    net.output("y", net.op("SUB", [far, net.constant([2048.0])]))
    assert rounded(net.build()).run({"x": np.float32([[0.75]])})["y"].item() == 0
    looping = build_model(loop(3))
    (row,) = random_rows(looping, 1)
    (found,), (exact,) = rounded(looping).run(row).values(), Session(looping, SIGNATURE).run(row).values()
    assert np.array_equal(found, np.float16(found)) and 0 < np.abs(found - exact).max() < 0.01 * exact.max()


def zones():
    """Tells east from west of a longitude, on samples that lie closer together than fp16's steps there."""
    net = Net()
    logits = dense_with(net, net.input("x", [1, 4]), [[60, 0, 0, 0], [-60, 0, 0, 0]], [60 * 122.3, -60 * 122.3])
    return net.output("scores", net.op("SOFTMAX", [logits], beta=1.0))


def decided(project, model, samples):
    (project.folder / "models/tiny.tflite").write_bytes(model)
    np.savez(project.folder / "models/tiny.npz", x=samples)
    project.edit("params.yaml", "targets: [host]", "targets: []")
    project.edit("params.yaml", "coreml: [mlmodel]", "coreml: []")
    configure.run()
    convert.run()
    coreml.run()
    for name in ("fp32", "fp16"):
        quantize.run(name)
    check.run()
    select.run()
    found, selection = Check.read(layout.CHECK), Selection.read(layout.SELECTION)
    assert selection.plans.keys() == {"android", "ios"}
    steps = [step for plan in selection.plans.values() for step in all_steps_of(plan)]
    by_option = any(backend_for(step.delegate).uses_fp16(step.options) for step in steps)
    by_file = any(read_graph(project.folder / found.variants[step.artifact].path).asks_for_fp16 for step in steps)
    return found.source.main_entry_point.half_precision, by_option, by_file


@pytest.mark.parametrize("metadata", [None, ASKS_FOR_FP16], ids=["plain", "asks for fp16"])
def test_a_model_that_is_too_fine_for_fp16_never_computes_in_it(project, metadata):
    half, by_option, by_file = decided(project, build_model([zones()], metadata), noise(300, 4) / 30 - 122.3)
    assert (half.safe, by_option, by_file) == (False, False, False)
    assert half.detail.startswith("with fp16 rounding, ")


def test_xnnpacks_own_fp16_shows_what_is_lost_inside_a_node(project):
    """The input and the result are exact in fp16. The sum of the first two terms is not."""
    net = Net()
    window = [net.reshape(net.input("x", [1, 3]), [1, 1, 3, 1]), net.constant(np.ones([1, 1, 3, 1], "float32"))]
    window.append(net.constant(np.zeros(1, "float32")))
    total = net.op(
        "DEPTHWISE_CONV_2D", window, [1, 1, 1, 1], padding="VALID", stride_w=1, stride_h=1, depth_multiplier=1
    )
    random = np.random.default_rng(0)
    large, small = np.full(300, 4000), random.integers(-256, 256, 300) / 256
    samples = np.float32([large, small, -large]).T
    half, _, _ = decided(project, net.output("scores", total).build(), samples)
    assert not half.safe and half.detail.startswith("in XNNPACK's fp16, "), half.detail


@pytest.mark.parametrize("precision", ["any", "fp32"])
def test_a_sound_model_keeps_the_fp16_that_it_asks_for_unless_the_policy_forbids_it(project, precision):
    if precision == "fp32":
        project.edit("params.yaml", "overrides: [", 'overrides: ["policy.precision=fp32", ')
    half, by_option, by_file = decided(project, build_model([classifier()], ASKS_FOR_FP16), noise(300, 4))
    assert (half.safe, by_option, by_file) == (True, precision == "any", precision == "any")


def test_the_copy_of_a_float16_source_does_not_take_the_sources_file_name(project):
    net = Net()
    net.output("scores", net.op("SOFTMAX", [net.dense(net.input("x", [1, 4]), 3, weights="float16")], beta=1.0))
    decided(project, build_model([net], ASKS_FOR_FP16), noise(60, 4))
    variants = Check.read(layout.CHECK).variants
    assert [variants[name].artifact.listed_as for name in ("fp16", "fp16_no_fp16")] == ["fp32", None]


def test_a_signature_that_no_sample_runs_keeps_its_precision(project):
    other = Net("score")
    other.output("y", other.dense(other.input("amounts", [1, 64]), 32))
    half, by_option, _ = decided(project, build_model([classifier(), other]), noise(300, 4))
    assert (half.safe, by_option, "'score'" in half.detail) == (False, False, True)
