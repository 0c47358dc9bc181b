"""Equalization, GPTQ and bias correction each lower the error where it should."""

import numpy as np
import pytest

from litepick.records.rows import Rows
from litepick.tflite.session import Session
from litepick.variants.quantize import static
from litepick.variants.quantize.equalize import equalize
from litepick.variants.quantize.float_model import FloatModel
from litepick.variants.quantize.ranges import Ranges
from tests.support.entry_points import entry_folder
from tests.support.graphs import SIGNATURE, Net
from tests.support.variants import Variant, depthwise, fragile_net

pytestmark = pytest.mark.usefixtures("in_process")
SHAPE = [1, 8, 8, 8]
ONE_STEP = {"stride_w": 1, "stride_h": 1}


def uneven_conv(net, x, **options):
    """Its channels differ in size by a hundred times."""
    kernel = net.random.normal(size=[8, 1, 1, x.shape[3]]) * np.geomspace(0.03, 3, 8).reshape(8, 1, 1, 1)
    inputs = [x, net.constant(np.float32(kernel)), net.constant(np.float32(net.random.normal(0, 0.02, 8)))]
    return net.op("CONV_2D", inputs, SHAPE, **ONE_STEP, **options)


def mean_over(*axes, shape):
    return lambda net, x: net.op("MEAN", [x, net.constant(axes)], shape, keep_dims=True)


BETWEEN = {
    "nothing": (True, lambda net, x: x),
    "relu6": (False, lambda net, x: uneven_conv(net, x, fused_activation_function="RELU6")),
    "shortcut": (True, lambda net, x: net.op("ADD", [x, uneven_conv(net, x)], fused_activation_function="RELU")),
    "pooling": (True, mean_over(1, 2, shape=[1, 1, 1, 8])),
    "padding": (
        True,
        lambda net, x: net.op("PAD", [x, net.constant([[0, 0], [1, 1], [1, 1], [0, 0]])], [1, 10, 10, 8]),
    ),
    "tanh": (False, lambda net, x: net.op("TANH", [x])),
    "a constant": (False, lambda net, x: net.op("ADD", [x, net.weights([8])], fused_activation_function="NONE")),
    "across channels": (False, mean_over(-1, shape=[1, 8, 8, 1])),
    "transpose": (False, lambda net, x: net.op("TRANSPOSE", [x, net.constant([0, 3, 1, 2])])),
    "an output": (False, lambda net, x: net.output("early", x) and x),
}


@pytest.mark.parametrize("between", BETWEEN)
def test_equalization_keeps_the_float_models_answers(make_source, between):
    is_stretched, layer = BETWEEN[between]
    net = Net()
    source = make_source(net.output("y", depthwise(net, layer(net, uneven_conv(net, net.input("x", SHAPE))))).build())
    model = FloatModel(source.model, SIGNATURE)
    equalized, _ = equalize(
        model.graph, model.main, Ranges.read(entry_folder(source).ranges), range(len(model.main.nodes)), True
    )
    before, after = Session(source.model, SIGNATURE), Session(equalized, SIGNATURE)
    for row in Rows(entry_folder(source).calibration):
        for name, values in before.run(row).items():
            np.testing.assert_allclose(after.run(row)[name], values, atol=1e-4 * np.abs(values).max())
    weights = model.main.nodes[-1].input(1)
    assert (equalized.subgraph().tensors[weights.index].data != weights.data) == is_stretched


@pytest.mark.parametrize("scales", ["per_tensor", "per_channel"])
def test_an_outlier_channel_does_not_need_float(make_source, scales):
    variant = Variant(make_source(fragile_net(shared_bias=False).build()), precision="int8", dense_scales=scales)
    assert (variant.accuracy().status, variant.artifact.integer_compute_share) == ("passed", 1)


@pytest.mark.parametrize(("op", "kernel"), [("CONV_2D", [4, 3, 3, 4]), ("DEPTHWISE_CONV_2D", [1, 3, 3, 4])])
def test_rounding_errors_cancel_on_smooth_pictures(make_source, monkeypatch, op, kernel):
    net = Net()
    weights = net.random.normal(size=kernel)
    weights -= weights.mean(axis=(1, 2), keepdims=True)  # edge detectors, which flat areas leave at zero
    inputs = [net.input("x", [1, 8, 8, 4]), net.constant(np.float32(weights)), net.constant(np.zeros(4, "float32"))]
    options = {"depth_multiplier": 1} if op.startswith("DEPTH") else {}
    model = net.output("y", net.op(op, inputs, [1, 6, 6, 4], padding="VALID", **ONE_STEP, **options)).build()
    pictures = net.random.normal(size=[64, 1, 1, 1, 4]) + net.random.normal(0, 0.1, [64, 1, 8, 8, 4])
    source = make_source(model, [{"x": x} for x in np.float32(pictures)])
    shaped = Variant(source, precision="int16").accuracy().error
    monkeypatch.setattr(static.Gptq, "apply", lambda *_: None)
    assert shaped < 0.6 * Variant(source, precision="int16").accuracy().error


def test_noise_that_a_relu_turns_into_a_shift_is_taken_out(make_source, monkeypatch):
    """Two nearly equal inputs are subtracted, so their rounding noise is far larger than the true difference."""
    net = Net()
    kernel = net.constant(np.float32([[[[8, -8, 0]]], [[[0, 0, 1]]]]))
    inputs = [net.input("x", [1, 16, 16, 3]), kernel, net.constant([-0.1, 0.0])]
    y = net.op("CONV_2D", inputs, [1, 16, 16, 2], fused_activation_function="RELU", **ONE_STEP)
    pictures = net.random.normal(size=[32, 1, 16, 16, 3])
    pictures[..., 1] = pictures[..., 0] + net.random.normal(0, 0.01, pictures.shape[:-1])
    source = make_source(net.output("y", y).build(), [{"x": x} for x in np.float32(pictures)])

    def shift():
        integer = Session(Variant(source, precision="int8").path, SIGNATURE)
        pairs = zip(Rows(entry_folder(source).evaluation), Rows(entry_folder(source).reference), strict=True)
        return abs(np.mean([(integer.run(row)["y"] - exact["y"])[..., 0] for row, exact in pairs]))

    corrected = shift()
    monkeypatch.setattr(static, "correct_empirically", lambda *_: None)
    assert corrected < 0.7 * shift()
