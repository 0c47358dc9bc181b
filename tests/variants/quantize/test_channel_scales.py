"""Dynamic-range dense layers with one scale and a MUL, in place of a scale for each channel."""

import numpy as np
import pytest

from litepick.backends.predict import predict
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.tflite.tensor import Quantization, constant
from litepick.tflite.writer import graph_bytes
from litepick.variants.quantize.channel_scales import move_channel_scales
from tests.support.graphs import SIGNATURE
from tests.support.nets import Layers

UNITS, WIDTH = 8, 16
USUAL, ONE_DEAD_CHANNEL = np.geomspace(0.001, 0.05, UNITS), np.array([1e-12, *[0.01] * (UNITS - 1)])
ROW = {"x": np.float32(np.random.default_rng(0).normal(size=[1, 5, WIDTH]))}


def per_channel_layer(scales, **options):
    net = Layers()
    dense = net.linear(net.input("x", [1, 5, WIDTH]), UNITS, asymmetric_quantize_inputs=True, **options)
    graph = read_graph(net.output("y", dense).build())
    (node,) = graph.all_nodes()
    random = np.random.default_rng(1)
    integers = np.int8(random.integers(-127, 128, [UNITS, WIDTH]))
    weights = constant(integers, "weights", Quantization(tuple(scales), (0,) * UNITS))
    bias = constant(np.float32(random.normal(size=UNITS))) if node.input(2) else node.input(2)
    graph.subgraph().set_inputs(node, [node.input(), weights, bias])
    return read_graph(graph_bytes(graph))


@pytest.mark.parametrize("xnnpack", [True, False])
@pytest.mark.parametrize("scales", [USUAL, ONE_DEAD_CHANNEL], ids=["usual", "dead channel"])
@pytest.mark.parametrize(
    "options", [{}, {"bias": False}, {"fused_activation_function": "RELU6"}, {"keep": False}], ids=str
)
def test_the_gpu_takes_the_new_form_and_the_answers_stay(scales, options, xnnpack):
    graph = per_channel_layer(scales, **options)
    expected = Session(graph, SIGNATURE, xnnpack=xnnpack).run(ROW)["y"]
    if options.get("bias", True):
        assert predict(graph, "gpu").delegated == 0
    move_channel_scales(graph)
    moved = read_graph(graph_bytes(graph))
    np.testing.assert_allclose(Session(moved, SIGNATURE, xnnpack=xnnpack).run(ROW)["y"], expected, rtol=0, atol=1e-5)
    for delegate in ("gpu", "metal", "xnnpack"):
        assert predict(moved, delegate).left_on_cpu == ()


@pytest.mark.parametrize("scales", [USUAL, ONE_DEAD_CHANNEL], ids=["usual", "dead channel"])
def test_no_new_value_is_too_large_or_too_small_for_a_gpu_in_fp16(scales):
    graph = per_channel_layer(scales)
    largest_bias = np.abs(graph.subgraph().nodes[0].input(2).values()).max()
    move_channel_scales(graph)
    dense, multiply, *_ = graph.subgraph().nodes
    assert dense.input(1).scale > np.finfo("float16").tiny / 2
    assert multiply.input(1).values().max() <= 256
    assert not dense.input(2) or np.abs(dense.input(2).values()).max() <= largest_bias
