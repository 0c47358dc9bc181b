"""The names of quantized nodes' forms, and what the table of tested forms says about each release."""

import numpy as np
import pytest

from litepick.tflite.forms import form_of
from litepick.tflite.reader import read_graph
from litepick.tflite.tested_forms import right_paths
from tests.support.nets import Layers

BOTH = {"xnnpack", "cpu"}
INT8 = "int8", (0.1, 0)


def dense(net, data, quantization, **options):
    kernel = net.constant(np.ones([2, 2]), "int8", quantization)
    return net.op("FULLY_CONNECTED", [net.input("x", [1, 2], *data), kernel, None], **options)


@pytest.mark.parametrize(
    ("layer", "form"),
    [
        (lambda net: net.op("TANH", [net.input("x", [4])]), None),
        (lambda net: net.op("CAST", [net.input("x", [4], "uint8")], dtype="float32"), None),
        (lambda net: net.op("TheAppsOwnOp", [net.input("x", [4], *INT8)]), None),
        (lambda net: net.transpose(net.input("x", [2, 3], *INT8), [1, 0]), "TRANSPOSE int8 to int8"),
        (lambda net: net.reshape(net.input("x", [32], *INT8), [2] * 5), "RESHAPE int8 to int8 (rank 5)"),
        (lambda net: net.weights([4], "float16"), "DEQUANTIZE float16 to float32 (constant)"),
        (lambda net: dense(net, INT8, ([0.1, 0.2], 0)), "FULLY_CONNECTED int8 int8/channel to int8"),
        (lambda net: dense(net, INT8, ([0.1, 0.2], 0, 1)), "FULLY_CONNECTED int8 int8/axis1 to int8"),
        (lambda net: dense(net, INT8, (0.1, 3)), "FULLY_CONNECTED int8 int8 to int8 (weight zero points)"),
        (lambda net: dense(net, (), (0.1, 0)), "FULLY_CONNECTED float32 int8 to float32 (symmetric inputs)"),
        (
            lambda net: net.convolve(net.input("x", [1, 4, 4, 4], *INT8), 4, groups=2),
            "CONV_2D int8 int8 to int8 (grouped)",
        ),
        (
            lambda net: net.concat([net.input("x", [2], *INT8), net.input("other", [2], "int8", (0.2, 0))], 0),
            "CONCATENATION int8 to int8 (rescaled)",
        ),
    ],
)
def test_a_form_names_what_picks_the_kernel(layer, form):
    net = Layers()
    (node,) = read_graph(net.output("y", layer(net)).build()).all_nodes()
    assert form_of(node) == form


@pytest.mark.parametrize(
    ("release", "per_row_table", "blockwise_dense"),
    [
        ("TensorFlowLite 2.12", set(), set()),
        ("TensorFlowLiteSwift 2.17.0", set(), set()),
        ("LiteRT 1.2", set(), set()),
        ("com.google.ai.edge.litert:litert:1.4.1", BOTH, {"cpu"}),
        ("LiteRT 2.1", BOTH, {"cpu"}),
        ("TensorFlowLite 2.20", BOTH, {"cpu"}),
        ("LiteRT 2.3", BOTH, BOTH),
        ("LiteRT 3.0", BOTH, BOTH),
    ],
)
def test_an_untested_release_gets_what_the_tested_ones_around_it_agree_on(release, per_row_table, blockwise_dense):
    assert right_paths("EMBEDDING_LOOKUP int32 int8/channel to float32", release) == per_row_table
    assert right_paths("FULLY_CONNECTED float32 int4/block to float32", release) == blockwise_dense
    assert right_paths("CONV_2D int8 int8/channel to int8", release) == BOTH
    assert right_paths("CONV_2D int8 int8/axis2 to int8", release) == set()
