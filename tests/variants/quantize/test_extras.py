"""Which files are built beside `dynamic` and `int8`, and what they hold."""

import numpy as np
import pytest

from litepick.backends.predict import predict
from litepick.config.runtime import RuntimeSettings
from litepick.config.variant import VariantSettings
from litepick.records.prepared import PreparedSource
from litepick.tflite.placement import xnnpack_coverage
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.variants.quantize.build import Quantize
from tests.support.graphs import SIGNATURE, Net
from tests.support.sources import random_rows
from tests.support.variants import Variant, conv_net

pytestmark = pytest.mark.usefixtures("in_process")


def build(source, precision, runtime="LiteRT 1.4", **settings):
    """Each artifact with its graph, by name."""
    folder = source.root.parent / precision
    quantize = Quantize(precision, VariantSettings(precision=precision, **settings), RuntimeSettings(android=runtime))
    artifacts = quantize.apply_to_graphs(PreparedSource.read(source), folder)
    return {each.name: (each, read_graph(next(folder.rglob(each.file)))) for each in artifacts}


def types_of(graph, op):
    return {(node.input().dtype, node.input(1).dtype) for node in graph.subgraph().nodes if node.op == op}


@pytest.fixture
def dense_source(make_source):
    net = Net()
    model = net.output("y", net.dense(net.input("x", [12, 1024]), 1024)).build()
    return make_source(model, random_rows(model, 8))


def test_a_small_cnn_gets_no_extras(source):
    assert [*build(source, "dynamic"), *build(source, "int8")] == ["dynamic", "int8"]


def test_large_dense_layers_get_a_scale_per_channel_a_file_with_one_scale_and_a_small_one(dense_source):
    built = build(dense_source, "dynamic")
    assert list(built) == ["dynamic", "dynamic_per_tensor", "dynamic_int4"]
    (main, graph), (_, per_tensor), (small, int4) = built.values()
    assert [[node.op for node in file.all_nodes()] for file in (graph, per_tensor)] == [
        ["FULLY_CONNECTED", "MUL"],
        ["FULLY_CONNECTED"],
    ]
    assert predict(graph, "gpu").left_on_cpu == predict(per_tensor, "gpu").left_on_cpu == ()
    assert small.bytes < 0.55 * main.bytes
    assert main.relative_cost < 0.6
    assert xnnpack_coverage(Session(bytes(int4.data), SIGNATURE).interpreter, int4, SIGNATURE).left_on_cpu == ()
    variant = Variant(dense_source, precision="dynamic", dense_bits=4)
    assert variant.accuracy().status == variant.accuracy(xnnpack=False).status == "passed"


@pytest.mark.parametrize("change", [{"runtime": "TensorFlowLite 2.14"}, {"extras": False}])
def test_an_old_runtime_or_the_setting_leaves_one_file(dense_source, change):
    assert list(build(dense_source, "dynamic", **change)) == ["dynamic"]


def test_convolutions_and_dense_layers_are_also_mixed_by_kind(make_source):
    net = Net()
    first = net.conv(net.input("x", [1, 16, 16, 32]), 48)
    second = net.conv(net.op("TANH", [first]), 48)
    tokens = net.op("TANH", [net.reshape(second, [256, 48])])
    model = net.output("y", net.dense(tokens, 512)).build()
    source = make_source(model, random_rows(model, 16))
    _, graph = build(source, "int8")["int8_dynamic_dense"]
    assert types_of(graph, "CONV_2D") == {("int8", "int8")}
    assert types_of(graph, "FULLY_CONNECTED") == {("float32", "int8")}
    assert [node.output.dtype for node in graph.subgraph().nodes if node.op == "TANH"] == ["int8", "float32"]
    assert Variant(source, precision="int8", dynamic_dense=True).accuracy().status == "passed"


@pytest.mark.parametrize("precision", ["dynamic", "int8", "int16"])
def test_a_lookup_table_shrinks_in_every_integer_variant(make_source, precision):
    net = Net()
    rows = net.op("EMBEDDING_LOOKUP", [net.input("words", [4], "int32"), net.weights([512, 16])], [4, 16], "float32")
    source = make_source(net.output("y", net.dense(rows, 3, keep_num_dims=False)).build(), role="features")
    variant = Variant(source, precision=precision)
    assert variant.artifact.bytes < 0.35 * source.model.stat().st_size
    assert variant.accuracy().status == "passed"


def test_the_estimated_cost_orders_the_files_of_a_cnn(make_source):
    source = make_source(conv_net().build(), [{"image": np.full([1, 8, 8, 3], n, "float32")} for n in range(4)])
    cost = {name: Variant(source, precision=name).artifact.relative_cost for name in ("fp32", "fp16", "int8", "int16")}
    assert cost["int8"] < cost["fp32"] == cost["fp16"] == 1 < cost["int16"]
