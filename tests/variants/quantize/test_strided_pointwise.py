"""A strided 1 x 1 convolution with integer weights, which LiteRT 2's GPU accelerator miscomputes."""

import numpy as np
import pytest

from litepick.backends.predict import predict
from litepick.check.app_runtimes import runtime_findings
from litepick.config.runtime import RuntimeSettings
from litepick.records.check import CheckedVariant
from litepick.records.manifest import all_steps_of
from litepick.records.rows import Rows
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.variants.quantize import float_model
from litepick.variants.quantize.ranges import Ranges
from litepick.variants.quantize.scheme import Int8
from litepick.variants.quantize.sensitivity import estimate_sensitivity
from litepick.variants.quantize.static import StaticQuantizer
from tests.support.entry_points import entry_folder
from tests.support.gpu_faults import faulty_net, projection_shortcut
from tests.support.graphs import SIGNATURE
from tests.support.nets import Layers
from tests.support.results import a_check, a_selection, a_variant
from tests.support.variants import Variant


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("precision", ["dynamic", "int8"])
def test_a_variant_keeps_every_delegate_and_its_answers(make_source, monkeypatch, precision):
    source = make_source(projection_shortcut().build())
    cured = Variant(source, "cured", precision=precision)
    monkeypatch.setattr(float_model, "separate_strides", lambda graph: None)
    plain = Variant(source, "plain", precision=precision)
    assert predict(plain.graph, "gpu", compiled_model=True).expected_to_fail
    for delegate, compiled_model in [("gpu", True), ("gpu", False), ("metal", False), ("xnnpack", False)]:
        coverage = predict(cured.graph, delegate, compiled_model=compiled_model)
        assert (coverage.share, coverage.expected_to_fail) == (1, False)
    assert [node.input(1).dtype for node in cured.nodes("CONV_2D")] == ["int8", "int8"]
    row = Rows(entry_folder(source).evaluation)[0]
    for xnnpack in (True, False):
        ours, theirs = (Session(one.path, SIGNATURE, xnnpack=xnnpack).run(row)["y"] for one in (cured, plain))
        # A dynamic-range layer takes its input's scale from the positions that it is given.
        np.testing.assert_allclose(ours, theirs, atol=0.05 if precision == "dynamic" else 0)


@pytest.mark.parametrize(("android", "with_gpu"), [("LiteRT 1.4", {"android"}), ("LiteRT 2.3", set())])
def test_a_source_that_has_one_gets_no_step_or_trial_on_that_accelerator(android, with_gpu):
    graph, runtime = read_graph(faulty_net("strided 1x1 convolution").build()), RuntimeSettings(android=android)
    variant = a_variant("fp32", "int8")
    variant.coverage["gpu"] = predict(graph, "gpu", compiled_model=runtime.compiled_model)
    found = runtime_findings(variant.artifact, graph, a_check().source.main_entry_point, runtime)
    check = a_check(CheckedVariant.model_validate({**dict(variant), **found}))
    plans = a_selection(check, platforms=["android", "linux", "macos"], name="priority").plans
    assert len(plans) == 3
    assert {name for name, plan in plans.items() if "gpu" in {s.delegate for s in all_steps_of(plan)}} == with_gpu


@pytest.mark.usefixtures("in_process")
def test_moving_the_stride_does_not_change_a_layers_share_of_the_error(make_source, monkeypatch):
    net = Layers()
    features = net.convolve(net.convolve(net.input("x", [1, 8, 8, 16]), 16), 16)
    source = make_source(net.output("y", net.convolve(net.convolve(features, 16, (1, 1), stride=2), 16)).build())
    model, folder = float_model.FloatModel(source.model, SIGNATURE), entry_folder(source)
    quantizer = StaticQuantizer(model, Ranges.read(folder.ranges), Int8(), RuntimeSettings().oldest)
    shares = estimate_sensitivity(quantizer, Rows(folder.calibration))
    monkeypatch.setattr(float_model, "separate_strides", lambda graph: None)
    assert shares.keys() == quantizer.nodes
    assert shares == pytest.approx(estimate_sensitivity(quantizer, Rows(folder.calibration)))
