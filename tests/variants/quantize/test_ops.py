"""Every op that may be quantized, and any choice of nodes in a tangled graph, gives a file that runs and is right."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from litepick.backends.predict import predict
from litepick.config.runtime import RuntimeSettings
from litepick.records.rows import Rows
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.tflite.writer import graph_bytes
from litepick.variants.quantize.float_model import FloatModel, finish
from litepick.variants.quantize.planner import INTEGER_OPS
from litepick.variants.quantize.ranges import Ranges
from litepick.variants.quantize.scheme import Int8
from litepick.variants.quantize.static import StaticQuantizer
from tests.support.entry_points import entry_folder
from tests.support.graphs import SIGNATURE, Net
from tests.support.sources import random_rows, source_folder
from tests.support.variants import Variant, depthwise

SHAPE = [1, 4, 4, 4]
POOL = {"filter_width": 2, "filter_height": 2, "stride_w": 1, "stride_h": 1}
HALVE = {**POOL, "stride_h": 2}
MARGINS = [[0, 0], [1, 1], [1, 1], [0, 0]]


def plain(op, *constants, shape=None, **options):
    return lambda net, x: net.op(op, [x, *map(net.constant, constants)], shape, **options)


def binary(op, shape=None, **options):
    return lambda net, x: net.op(op, [x, net.conv(x, 4, 1)], shape, **options)


def two_outputs(op, inputs, shape, **options):
    def add(net, x):
        outputs = [net.tensor(shape), net.tensor(shape)]
        net.node(op, inputs(net, x), outputs, **options)
        return outputs[1]

    return add


def after(first, second):
    return lambda net, x: second(net, first(net, x))


NO_CROP = [[0, 0], [0, 0]]
TO_BATCH = plain("SPACE_TO_BATCH_ND", [2, 2], NO_CROP, shape=[4, 2, 2, 4])
LAYERS = {
    **{op: plain(op) for op in ["HARD_SWISH", "LOGISTIC", "RELU", "RELU6", "RELU_N1_TO_1", "TANH"]},
    **{op: binary(op) for op in ["MAXIMUM", "MINIMUM"]},
    **{op: binary(op, fused_activation_function="NONE") for op in ["ADD", "MUL", "SUB"]},
    **{op: plain(op, **POOL) for op in ["AVERAGE_POOL_2D", "MAX_POOL_2D"]},
    **{op: plain(op, [1, 2], shape=[1, 1, 1, 4], keep_dims=True) for op in ["MEAN", "REDUCE_MAX", "REDUCE_MIN"]},
    **{
        op: plain(op, [8, 8], shape=[1, 8, 8, 4], align_corners=False)
        for op in ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"]
    },
    "BATCH_MATMUL": binary("BATCH_MATMUL", adj_x=False),
    "BATCH_TO_SPACE_ND": after(TO_BATCH, plain("BATCH_TO_SPACE_ND", [2, 2], NO_CROP, shape=SHAPE)),
    "CONCATENATION": binary("CONCATENATION", [1, 4, 4, 8], axis=3),
    "CONV_2D": lambda net, x: net.conv(x, 4),
    "DEPTHWISE_CONV_2D": depthwise,
    "DEPTH_TO_SPACE": plain("DEPTH_TO_SPACE", shape=[1, 8, 8, 1], block_size=2),
    "EXPAND_DIMS": after(lambda net, x: net.reshape(x, [1, 8, 8]), plain("EXPAND_DIMS", 3, shape=[1, 8, 8, 1])),
    "FULLY_CONNECTED": lambda net, x: net.dense(x, 4, keep_num_dims=False),
    "GELU": plain("GELU", approximate=False),
    "LEAKY_RELU": plain("LEAKY_RELU", alpha=0.2),
    "MIRROR_PAD": plain("MIRROR_PAD", MARGINS, shape=[1, 6, 6, 4], mode="REFLECT"),
    "PACK": after(
        lambda net, x: net.reshape(x, [1, 8, 8]),
        lambda net, x: net.op("PACK", [x, net.op("TANH", [x])], [1, 2, 8, 8], values_count=2, axis=1),
    ),
    "PAD": plain("PAD", MARGINS, shape=[1, 6, 6, 4]),
    "PADV2": plain("PADV2", MARGINS, 0.5, shape=[1, 6, 6, 4]),
    "PRELU": plain("PRELU", [[[0.1, 0.2, 0.3, 0.4]]]),
    "RESHAPE": lambda net, x: net.reshape(x, [1, 64]),
    "SLICE": plain("SLICE", [0, 1, 1, 0], [1, 2, 2, 4], shape=[1, 2, 2, 4]),
    "SOFTMAX": plain("SOFTMAX", beta=1.0),
    "SPACE_TO_BATCH_ND": TO_BATCH,
    "SPACE_TO_DEPTH": plain("SPACE_TO_DEPTH", shape=[1, 2, 2, 16], block_size=2),
    "SPLIT": two_outputs("SPLIT", lambda net, x: [net.constant(3), x], [1, 4, 4, 2], num_splits=2),
    "SPLIT_V": two_outputs(
        "SPLIT_V", lambda net, x: [x, net.constant([2, 2]), net.constant(3)], [1, 4, 4, 2], num_splits=2
    ),
    "SQUEEZE": plain("SQUEEZE", shape=[4, 4, 4], squeeze_dims=[0]),
    "STRIDED_SLICE": plain("STRIDED_SLICE", [0] * 4, [1, 2, 2, 4], [1] * 4, shape=[1, 2, 2, 4], begin_mask=0),
    "TRANSPOSE": plain("TRANSPOSE", [0, 2, 1, 3]),
    "TRANSPOSE_CONV": lambda net, x: net.op(
        "TRANSPOSE_CONV",
        [net.constant([1, 8, 8, 2]), net.weights([2, 2, 2, 4]), x, net.weights([2])],
        [1, 8, 8, 2],
        "float32",
        version=3,
        stride_w=2,
        stride_h=2,
    ),
    "UNPACK": after(
        lambda net, x: net.reshape(x, [1, 2, 32]), two_outputs("UNPACK", lambda net, x: [x], [1, 32], num=2, axis=1)
    ),
}


def worst_error(model, source, *, xnnpack):
    """On the rows that it was calibrated on, relative to each output's largest value."""
    rows = Rows(entry_folder(source).calibration)
    built, exact = ([*map(Session(m, SIGNATURE, xnnpack=xnnpack).run, rows)] for m in (model, source.model))
    errors = []
    for name in exact[0]:
        got, wanted = (np.stack([row[name] for row in outputs]) for outputs in (built, exact))
        assert got.dtype == wanted.dtype
        errors.append(np.sqrt(np.mean((got - wanted) ** 2)) / max(np.abs(wanted).max(), 1))
    return max(errors)


def test_every_integer_op_has_a_case():
    assert {*LAYERS, "GATHER"} == INTEGER_OPS[8]


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize(("op", "bits"), [(op, bits) for op in LAYERS for bits in (8, 16) if op in INTEGER_OPS[bits]])
def test_op_in_integers(make_source, op, bits):
    net = Net()
    model = net.output("y", LAYERS[op](net, net.conv(net.input("x", SHAPE), 4, 1))).build()
    source = make_source(model, random_rows(model, 16))
    variant = Variant(source, precision=f"int{bits}", all_integer=True)
    assert {node.output.dtype for node in variant.nodes(op)} == {f"int{bits}"}
    assert max(worst_error(variant.path, source, xnnpack=xnnpack) for xnnpack in (False, True)) < 0.02
    for delegate in ("gpu", "metal", "nnapi", "xnnpack") if bits == 8 else ():
        if not predict(read_graph(model), delegate).left_on_cpu:
            assert predict(Variant(source, precision="int8").graph, delegate).left_on_cpu == ()


@st.composite
def tangled_nets(draw):
    """Tensors are read twice, constants are shared, and outputs are also read by later nodes."""
    net = Net()
    tensors = [net.input("a", SHAPE), net.input("b", SHAPE)]
    kernel, bias, offset = net.weights([4, 1, 1, 4]), net.weights([4]), net.weights([4])
    steps = [
        lambda x, y: net.op("CONV_2D", [x, kernel, bias], stride_w=1, stride_h=1),
        lambda x, y: net.op("ADD", [x, y], fused_activation_function="NONE"),
        lambda x, y: net.op("ADD", [x, draw(st.sampled_from([offset, bias]))], fused_activation_function="NONE"),
        lambda x, y: net.op("MAXIMUM", [x, y]),
        lambda x, y: net.op("TANH", [x]),
        lambda x, y: net.op("RELU", [x]),
        lambda x, y: net.op("SIN", [x]),
        lambda x, y: net.op("MAX_POOL_2D", [net.op("CONCATENATION", [x, y], [1, 8, 4, 4], axis=1)], SHAPE, **HALVE),
    ]
    for step in draw(st.lists(st.sampled_from(steps), min_size=2, max_size=8)):
        tensors.append(step(draw(st.sampled_from(tensors)), draw(st.sampled_from(tensors))))
    for number, tensor in enumerate([tensors[-1], *draw(st.lists(st.sampled_from(tensors[2:-1]), unique=True))]):
        net.output(f"y{number}", tensor)
    return net


@settings(max_examples=100)
@given(tangled_nets(), st.data())
def test_any_choice_of_nodes_gives_a_sound_file(tmp_path_factory, net, data):
    content = net.build()
    source = source_folder(tmp_path_factory.mktemp("tangled") / "source", content, random_rows(content, 8))
    model = FloatModel(source.model, SIGNATURE)
    quantizer = StaticQuantizer(model, Ranges.read(entry_folder(source).ranges), Int8(), RuntimeSettings().oldest)
    candidates = [node.index for node in model.main.nodes if node.op != "SIN"]
    chosen = [index for index in candidates if data.draw(st.booleans())]
    built = graph_bytes(finish(quantizer.quantize(chosen)))
    assert [tensor.name for tensor in read_graph(built).subgraph().outputs] == [t.name for t in model.main.outputs]
    assert max(worst_error(built, source, xnnpack=xnnpack) for xnnpack in (False, True)) < 0.05


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("op", ["CONCATENATION", "MAXIMUM", "MINIMUM"])
def test_a_constant_of_several_axes_takes_the_scale_of_its_ops_output(make_source, op, bits):
    """A vision transformer joins its class token to the patches in this way."""
    net = Net()
    options = {"shape": [1, 8, 4, 4], "axis": 1} if op == "CONCATENATION" else {}
    joined = net.op(op, [net.input("x", SHAPE), net.weights(SHAPE)], **options)
    model = net.output("y", net.conv(joined, 4, 1)).build()
    source = make_source(model, random_rows(model, 16))
    variant = Variant(source, precision=f"int{bits}", all_integer=True)
    assert {tensor.dtype for tensor in variant.nodes(op)[0].inputs} == {f"int{bits}"}
    for xnnpack in (True, False):
        assert worst_error(variant.path, source, xnnpack=xnnpack) < 0.02
