"""Builds one small graph for each rule, and checks whether the delegate refuses it and for which reason."""

import random

import pytest

from litepick.backends.checks import by_op
from litepick.backends.predict import registry, rules_for
from litepick.tflite import schema
from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.reader import read_graph
from litepick.tflite.tensor import ABSENT, Quantization, Tensor
from tests.support.graphs import Net

IMAGE = [1, 8, 8, 4]


def data(net, shape=IMAGE, dtype="float32"):
    return net.input(f"x{len(net.inputs)}", shape, dtype, (0.1, 0) if dtype in ("int8", "uint8", "int16") else None)


def binary(op, first, second, dtype="float32", **settings):
    return lambda net: net.op(op, [data(net, first, dtype), data(net, second, dtype)], **settings)


def unary(op, *constants, shape=IMAGE, of="float32", **settings):
    return lambda net: net.op(op, [data(net, shape, of), *map(net.constant, constants)], **settings)


def conv(dtype="float32", **settings):
    return lambda net: net.conv(data(net, dtype=dtype), 4, **settings)


def dense(shape=(1, 4), **settings):
    return lambda net: net.dense(data(net, shape), 4, **settings)


def depthwise(channels, multiplier, weights="float32"):
    def build(net):
        wide = channels * multiplier
        inputs = [data(net, [1, 8, 8, channels]), net.weights([1, 3, 3, wide], weights), net.weights([wide])]
        net.op("DEPTHWISE_CONV_2D", inputs, [1, 8, 8, wide], depth_multiplier=multiplier)

    return build


def compared(then):
    def build(net):
        mask = net.op("GREATER", [data(net), data(net)], dtype="bool")
        net.op("RELU", [net.op(then, [mask], dtype="float32" if then == "CAST" else "bool")])

    return build


def pool(size, of):
    return unary("AVERAGE_POOL_2D", of=of, filter_width=size, filter_height=size, stride_w=1, stride_h=1)


CHANNEL_PADDING = [[0, 0], [0, 0], [0, 0], [0, 2]]
BORDER_PADDING = [[0, 0], [1, 1], [1, 1], [0, 0]]
SLICE_BOUNDS = ([0] * 4, IMAGE, [1] * 4)
HALF_PIXEL = unary("RESIZE_BILINEAR", [4, 4], half_pixel_centers=True, version=3)

# Each case has the delegate, the graph, and a part of the first refusal's reason, or None if nothing is refused.
# NNAPI's name may be followed by an API level.
CASES = [
    ("gpu", conv("int8", version=3), None),
    ("gpu", conv("int16", version=4), "int16"),
    ("gpu", dense(weights="int8", version=9), None),
    ("gpu", dense(weights="int8", version=12), "version 12; the limit is 9"),
    ("gpu", unary("RELU", shape=[1, 2, 2, 2, 2]), "rank 5"),
    ("gpu", binary("ADD", IMAGE, [1, 4]), None),
    ("gpu", binary("ADD", [1, 8, 4], [8, 4]), "broadcasts"),
    ("gpu", binary("MUL", [1, 8, 1], [1, 1, 8]), None),
    ("gpu", binary("ADD", [4], [4], "int32"), "int32"),
    ("gpu", depthwise(1, 2), None),
    ("gpu", depthwise(4, 2), "depth_multiplier is 2"),
    ("gpu", unary("SOFTMAX", beta=2.0), "beta"),
    ("gpu", unary("STRIDED_SLICE", *SLICE_BOUNDS, shrink_axis_mask=2), "drops an axis"),
    ("gpu", unary("MIRROR_PAD", BORDER_PADDING, mode="SYMMETRIC"), "REFLECT"),
    ("gpu", unary("GATHER", [0, 1], of="int32", dtype="float32"), None),
    ("gpu", unary("GATHER", [[0, 1]]), "not 1-D"),
    ("gpu", compared(then="CAST"), None),
    ("gpu", compared(then="LOGICAL_NOT"), "just one float CAST"),
    ("gpu", unary("CEIL"), "unsupported op"),
    ("gpu", unary("FlexErf"), "Flex op"),
    ("gpu", unary("MyOp"), "custom op"),
    ("metal", conv("int8", version=3), None),
    ("metal", binary("MUL", [1, 8, 1], [1, 1, 8]), "broadcasts both"),
    ("metal", unary("GATHER", [0, 1], of="int32", dtype="float32"), "int32"),
    ("nnapi 26", conv(), "API level 27"),
    ("nnapi 27", conv(), None),
    ("nnapi 28", conv(dilation_w_factor=2), "dilation needs API level 29"),
    ("nnapi 28", conv("int8", version=3), "API level 29"),
    ("nnapi 29", conv("int8", version=3), None),
    ("nnapi 29", HALF_PIXEL, "API level 30"),
    ("nnapi 30", HALF_PIXEL, None),
    ("nnapi 29", binary("ADD", [4], [4], "int32"), "int32 needs API level 30"),
    ("nnapi 30", binary("ADD", [4], [4], "int32"), None),
    ("nnapi 28", pool(17, "uint8"), "256"),
    ("nnapi 29", pool(17, "uint8"), None),
    ("nnapi 31", binary("BATCH_MATMUL", [2, 4, 4], [2, 4, 4]), "API level 33"),
    ("nnapi 34", binary("BATCH_MATMUL", [2, 4, 4], [2, 4, 4]), None),
    ("nnapi 34", binary("BATCH_MATMUL", [2, 4, 4], [4, 4]), "broadcasts"),
    ("nnapi 34", dense(weights="int8", version=9), "the limit is 5"),
    ("nnapi 34", unary("ARG_MAX", 1, dtype="int64"), "int64"),
    ("coreml", conv(weights="float16"), None),
    ("coreml", conv(weights="int8", version=2), "quantized"),
    ("coreml", conv("int8", version=3), "quantized"),
    ("coreml", unary("MyOp", of="uint8"), "custom op"),
    ("coreml", HALF_PIXEL, "version 3"),
    ("coreml", dense(), None),
    ("coreml", dense([2, 4]), "more than one row"),
    ("coreml", unary("PAD", BORDER_PADDING), None),
    ("coreml", unary("PAD", CHANNEL_PADDING), "other than the height and width"),
    ("coreml", unary("MEAN", [1, 2], keep_dims=True), None),
    ("coreml", unary("MEAN", [1, 2], keep_dims=False), "keep_dims"),
    ("coreml", binary("MUL", IMAGE, [1, 1, 1, 4]), None),
    ("coreml", binary("MUL", IMAGE, [1, 8, 1, 4]), "broadcasts"),
    ("coreml", binary("CONCATENATION", IMAGE, IMAGE, axis=1), "last axis"),
    ("coreml", unary("RESHAPE", IMAGE), "version 2"),
    ("xnnpack", conv(weights="int8"), None),
    ("xnnpack", conv(weights="float16"), "only one of its weights and its bias"),
    ("xnnpack", conv("int16"), "int16"),
    ("xnnpack", depthwise(4, 1, "int8"), "8-bit weights with float input"),
    ("xnnpack", dense(version=8), "sparse"),
    ("xnnpack", unary("LOG"), "unsupported op"),
]


@pytest.mark.parametrize(("delegate", "build", "reason"), CASES)
def test_rule(delegate, build, reason):
    net = Net()
    build(net)
    name, _, api_level = delegate.partition(" ")
    refusals = rules_for(name, api_level=int(api_level or 34)).refusals(read_graph(net.build()).subgraph())
    reasons = [refusal.reason for refusal in refusals.values()]
    assert (reason in reasons[0]) if reason else not reasons


def test_the_tables_name_real_ops():
    """A mistyped name would silently refuse its op."""
    custom = {"Convolution2DTransposeBias", "MaxPoolingWithArgmax2D", "MaxUnpooling2D", "Resampler"}
    known = {*schema.OPS.values(), *custom, "odml.scaled_dot_product_attention"}
    assert list(registry())[:5] == ["xnnpack", "gpu", "nnapi", "coreml", "metal"]
    for name in registry():
        rules = rules_for(name)
        assert {*rules.ops, *rules.op_remedies} <= known


def test_an_op_cannot_have_two_rows():
    with pytest.raises(ValueError, match="SUB has two rows"):
        by_op({"ADD SUB": [], "SUB": []})


def any_tensor(rng, index):
    if rng.random() < 0.1:
        return ABSENT
    return Tensor(
        index,
        name="",
        dtype=rng.choice(["float32", "float32", "float32", "int32", "int8", "uint8", "int4", "bool"]),
        shape=tuple(rng.choice([0, 1, 1, 2, 2]) for _ in range(rng.choice([0, 1, 2, 4, 4]))),
        quantization=rng.choice([None, None, Quantization((0.0,), (0,)), Quantization((0.5,), (1,))]),
        data=rng.choice([None, memoryview(bytes(rng.randrange(9)))]),
    )


@pytest.mark.parametrize(("delegate", "compiled_model"), [*((name, False) for name in registry()), ("gpu", True)])
def test_no_rule_raises_on_a_malformed_node(delegate, compiled_model):
    rng = random.Random(0)
    rules = rules_for(delegate, compiled_model=compiled_model)
    verdicts = set()
    for op in rules.ops:
        options = {option.name: (option.choices or {}).get(0, option.default) for option in schema.OPTIONS.get(op, ())}
        for _ in range(40):
            tensors = tuple(any_tensor(rng, index) for index in range(rng.randrange(6)))
            split = max(len(tensors) - rng.randrange(2), 0)
            node = Node(0, op, 1, tensors[:split], tensors[split:], options)
            subgraph = Subgraph(0, "", tensors, (node,), (), ())
            refused = rules.refusals(subgraph).keys()
            list(rules.hazards(subgraph, rules.select(subgraph, refused), refused))
            verdicts.add(bool(refused))
    assert verdicts == {True, False}
