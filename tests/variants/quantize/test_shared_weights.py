"""Weights that several nodes read are stored once in every variant."""

import json

import numpy as np
import pytest

from litepick.config.runtime import RuntimeSettings
from litepick.config.variant import VariantSettings
from litepick.records.prepared import PreparedSource
from litepick.tflite.kernel_faults import faults_of
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.tflite.writer import graph_bytes
from litepick.variants.quantize.build import Quantize
from litepick.variants.rewriting import rewrite_source
from tests.support.graphs import SIGNATURE, Net, build_model
from tests.support.sources import random_rows
from tests.support.variants import Variant, dense_with, fragile_net

pytestmark = pytest.mark.usefixtures("in_process")

WORDS, WIDTH = 512, 256
# The rows differ in size, so that a lookup with the wrong scales gives wrong answers.
TABLE = np.float32(np.random.default_rng(1).normal(size=[WORDS, WIDTH]) * np.resize([1, 0.5, 0.25], [WORDS, 1]))
SQUARE = np.float32(np.random.default_rng(2).normal(0, WIDTH**-0.5, [WIDTH, WIDTH]))
BYTES_PER_WEIGHT = {"fp16": 2, "dynamic": 1, "int8": 1, "int16": 1}
ROOM_FOR_THE_REST = 24_000  # scales, biases and the graph itself, in bytes; a second copy of any weights takes more


def dense(net, x, kernel, bias=None, **options):
    """The runtime refuses an int16 dense layer that has no options at all, which no converter writes."""
    return dense_with(net, x, kernel, bias, keep_num_dims=False, **options)


def on_shared_buffers(content):
    """Saving stores equal bytes once, as the converter does."""
    return graph_bytes(read_graph(content))


def assert_size(variant, weight_bytes):
    assert weight_bytes < variant.path.stat().st_size < weight_bytes + ROOM_FOR_THE_REST


def assert_right_on_both_cpu_paths(variant):
    assert variant.accuracy().status == variant.accuracy(xnnpack=False).status == "passed"


def tied_embedding(lookup="GATHER", product="FULLY_CONNECTED", tie="one tensor", batch=1):
    net = Net()
    table = net.constant(TABLE)
    if lookup == "GATHER":
        rows = net.op(lookup, [table, net.input("words", [batch, 4], "int32")], [batch, 4, WIDTH], axis=0)
    else:
        rows = net.op(lookup, [net.input("words", [4], "int32"), table], [4, WIDTH], "float32")
    inputs = [net.op("TANH", [rows]), table if tie == "one tensor" else net.constant(TABLE)]
    shape = [*rows.shape[:-1], WORDS]
    if product == "FULLY_CONNECTED":
        logits = net.op(product, [*inputs, net.weights([WORDS])], shape, keep_num_dims=True, name="logits")
    else:
        logits = net.op(product, inputs, shape, adj_y=True, name="logits")
    content = net.output("logits", logits).build()
    return on_shared_buffers(content) if tie == "one buffer" else content


@pytest.fixture
def source_of(make_source):
    return lambda content: make_source(content, random_rows(content, 32), role="features")


@pytest.mark.parametrize("precision", BYTES_PER_WEIGHT)
@pytest.mark.parametrize("lookup", ["GATHER", "EMBEDDING_LOOKUP"])
@pytest.mark.parametrize("tie", ["one tensor", "one buffer", "equal bytes"])
def test_a_tied_embedding_is_stored_once(source_of, precision, lookup, tie):
    variant = Variant(source_of(tied_embedding(lookup, tie=tie)), precision=precision)
    assert_size(variant, TABLE.size * BYTES_PER_WEIGHT[precision])
    assert_right_on_both_cpu_paths(variant)
    assert tuple(map(int, variant.artifact.min_runtime.split("."))) <= (2, 17, 0)
    assert not [fault.what for node in variant.graph.all_nodes() for fault in faults_of(node)]
    if precision in ("dynamic", "int8"):
        (logits,) = variant.nodes("FULLY_CONNECTED")
        assert logits.input(1).dtype == "int8"
        assert (np.abs(logits.input(1).values()).max(axis=1) == 127).all()  # each row has a scale of its own
        assert not variant.nodes("EMBEDDING_LOOKUP")
        assert {(node.input().dtype, node.version) for node in variant.nodes("GATHER")} == {("int8", 2), ("float32", 1)}
        assert [node.version for node in variant.nodes("CAST")] == [3]


@pytest.mark.parametrize("precision", ["fp16", "dynamic"])
@pytest.mark.parametrize("lookup", ["GATHER", "EMBEDDING_LOOKUP"])
def test_a_table_that_is_tied_to_a_matrix_product_is_stored_once(source_of, precision, lookup):
    variant = Variant(source_of(tied_embedding(lookup, "BATCH_MATMUL")), precision=precision)
    assert_size(variant, TABLE.size * BYTES_PER_WEIGHT[precision])
    assert_right_on_both_cpu_paths(variant)
    assert not [fault.what for node in variant.graph.all_nodes() for fault in faults_of(node)]


def test_int8_gives_a_tied_matrix_product_dynamic_range(source_of):
    net = Net()
    table = net.constant(TABLE)
    rows = net.op("GATHER", [table, net.input("words", [1], "int32")], [1, WIDTH], axis=0)
    logits = net.op("BATCH_MATMUL", [dense(net, rows, SQUARE), table], [1, WORDS], adj_y=True)
    variant = Variant(source_of(net.output("logits", logits).build()), precision="int8", dense_scales="per_tensor")
    assert_size(variant, TABLE.size + SQUARE.size)
    assert_right_on_both_cpu_paths(variant)
    assert [tensor.dtype for tensor in variant.nodes("BATCH_MATMUL")[0].inputs] == ["float32", "int8"]


@pytest.mark.parametrize(
    "settings",
    [
        {"precision": "dynamic", "dense_bits": 4},
        {"precision": "dynamic", "dense_scales": "per_tensor"},
        {"precision": "int8", "dense_scales": "per_tensor"},
        {"precision": "int8", "search": True},
    ],
)
def test_other_settings_keep_the_tie(source_of, settings):
    variant = Variant(source_of(tied_embedding()), **settings)
    assert_size(variant, TABLE.size)
    assert_right_on_both_cpu_paths(variant)


def test_all_integer_looks_up_a_tied_table_without_floats(source_of):
    variant = Variant(source_of(tied_embedding()), precision="int8", all_integer=True)
    assert_size(variant, TABLE.size)
    assert_right_on_both_cpu_paths(variant)
    assert [node.op for node in variant.graph.all_nodes() if node.output.dtype == "float32"] == ["DEQUANTIZE"]


def test_a_tied_lookup_keeps_an_open_batch(source_of):
    source = source_of(tied_embedding(batch=-1))
    row = {"words": np.arange(500, 512, dtype="int32").reshape(3, 4)}
    paths = Variant(source, precision="dynamic").path, source.model
    built, exact = (Session(path, SIGNATURE).run(row)["logits"] for path in paths)
    np.testing.assert_allclose(built, exact, atol=0.01 * np.abs(exact).max())


def test_two_kinds_of_lookup_share_one_table(source_of):
    net = Net()
    table, words = net.constant(TABLE), net.input("words", [4], "int32")
    net.output("a", net.op("GATHER", [table, words], [4, WIDTH], axis=0))
    net.output("b", net.op("EMBEDDING_LOOKUP", [words, table], [4, WIDTH], "float32"))
    variant = Variant(source_of(net.build()), precision="dynamic")
    assert_size(variant, TABLE.size)
    assert_right_on_both_cpu_paths(variant)


@pytest.mark.parametrize("lookup", ["GATHER", "EMBEDDING_LOOKUP"])
@pytest.mark.parametrize("product", ["FULLY_CONNECTED", "BATCH_MATMUL"])
def test_rewriting_does_not_untie_an_embedding(source_of, lookup, product):
    source, runtime = source_of(tied_embedding(lookup, product)), RuntimeSettings()
    assert not rewrite_source(source, runtime.oldest, timeout_s=600).warnings
    for precision, weight_bytes in [("fp32", 4), ("fp16", 2), ("dynamic", 1)]:
        folder = source.root.parent / precision
        quantize = Quantize(precision, VariantSettings(precision=precision), runtime)
        for artifact in quantize.apply_to_graphs(PreparedSource.read(source), folder):
            assert artifact.bytes < TABLE.size * weight_bytes + ROOM_FOR_THE_REST, artifact.name


def twice_the_same_layer(kernel=SQUARE, second_bias=None):
    """Two dense layers with equal weights in separate tensors, and then a layer with weights of its own."""
    net = Net()
    first = dense(net, net.input("x", [1, WIDTH]), kernel, name="first")
    second = dense(net, first, kernel, second_bias, name="second")
    return on_shared_buffers(net.output("y", dense(net, second, SQUARE[::-1], name="own")).build())


@pytest.mark.parametrize("precision", ["dynamic", "int8", "int16"])
def test_calibration_does_not_make_equal_weights_differ(source_of, precision):
    """Equalization and GPTQ would fit each copy to its own layer, and one bias would widen its copy's first scale."""
    decayed = np.vstack([SQUARE[:1] * 1e-6, SQUARE[1:]])
    source = source_of(twice_the_same_layer(decayed, second_bias=np.ones(WIDTH)))
    variant = Variant(source, precision=precision, dense_scales="per_channel")
    first, second, _ = (node.input(1) for node in variant.nodes("FULLY_CONNECTED"))
    assert (first.dtype, first.data, first.quantization) == ("int8", second.data, second.quantization)
    assert variant.artifact.bytes < 2.5 * SQUARE.size
    assert_right_on_both_cpu_paths(variant)


@pytest.mark.parametrize("precision", BYTES_PER_WEIGHT)
def test_keep_float_on_one_reader_keeps_the_other_in_float_too(source_of, precision):
    variant = Variant(source_of(twice_the_same_layer()), precision=precision, keep_float="first")
    assert_size(variant, SQUARE.size * (4 + BYTES_PER_WEIGHT[precision]))
    assert_right_on_both_cpu_paths(variant)
    assert variant.artifact.notes[-1].startswith("The weights of 'second' stay in float. Another node reads them")


def test_the_search_keeps_all_readers_of_fragile_weights_in_float(make_source):
    net = fragile_net()
    fragile = np.frombuffer(net.tensors[2][1], "float32").reshape(32, 32)
    net.output("again", net.op("TANH", [dense(net, net.inputs["x"], fragile, name="again")]))
    source = make_source(net.build())
    mixed = Variant(source, "mixed", precision="int8", search=True, all_integer=True)
    assert {"dense_0", "again"} <= set(mixed.artifact.float_layers)
    assert len({bytes(node.input(1).data) for node in mixed.nodes("FULLY_CONNECTED")}) == 6
    assert mixed.accuracy().status == "passed"
    pinned = Variant(source, "pinned", precision="int8", keep_float=mixed.artifact.float_layers, all_integer=True)
    assert pinned.artifact.sha256 == mixed.artifact.sha256


@pytest.mark.parametrize("precision", BYTES_PER_WEIGHT)
def test_weights_that_an_op_without_an_integer_form_reads_stay_float(source_of, precision):
    net = Net()
    x, weights = net.input("x", [1, WIDTH]), net.constant(SQUARE)
    net.output("ratios", net.op("DIV", [weights, net.op("EXP", [x])], fused_activation_function="NONE"))
    net.output("y", dense(net, net.op("FULLY_CONNECTED", [x, weights, None], name="tied"), SQUARE[::-1]))
    variant = Variant(source_of(net.build()), precision=precision)
    assert_size(variant, SQUARE.size * (4 + BYTES_PER_WEIGHT[precision]))
    assert_right_on_both_cpu_paths(variant)
    assert "'tied' stay in float" in variant.artifact.notes[-1]


@pytest.mark.parametrize("precision", BYTES_PER_WEIGHT)
def test_a_loop_body_shares_its_weights_with_a_layer_outside(source_of, precision):
    main, condition, body = Net(), Net(None), Net(None)
    turn, _ = condition.input("turn", [], "int32"), condition.input("h", [1, WIDTH])
    condition.output("go", condition.op("LESS", [turn, condition.constant(2)], dtype="bool"))
    body.output("turn", body.op("ADD", [body.input("turn", [], "int32"), body.constant(1)]))
    body.output("h", dense(body, body.input("h", [1, WIDTH]), SQUARE))
    start = [main.constant(0), dense(main, main.input("x", [1, WIDTH]), SQUARE)]
    results = [main.tensor([], "int32"), main.tensor([1, WIDTH])]
    main.node("WHILE", start, results, cond_subgraph_index=1, body_subgraph_index=2)
    content = on_shared_buffers(build_model([main.output("y", results[1]), condition, body]))
    variant = Variant(source_of(content), precision=precision)
    assert_size(variant, SQUARE.size * BYTES_PER_WEIGHT[precision])
    assert_right_on_both_cpu_paths(variant)


def two_signatures(*, own_layer=True, dtype="float32"):
    def layer(net, x, kernel, **options):
        parameters = [net.constant(kernel, dtype), net.constant(np.zeros(WIDTH), dtype)]
        if dtype == "float16":
            parameters = [net.op("DEQUANTIZE", [packed], dtype="float32", version=3) for packed in parameters]
        return net.op("FULLY_CONNECTED", [x, *parameters], keep_num_dims=False, **options)

    main, other = Net(), Net("other")
    other.output("y", layer(other, other.input("x", [1, WIDTH]), SQUARE))
    hidden = layer(main, main.input("x", [1, WIDTH]), SQUARE, name="shared")
    main.output("y", layer(main, hidden, SQUARE[::-1], name="own") if own_layer else hidden)
    return on_shared_buffers(build_model([main, other]))


def assert_other_signature_is_unchanged(variant):
    (row,) = random_rows(variant.source.model, 1, "other")
    assert np.array_equal(*(Session(file, "other").run(row)["y"] for file in (variant.path, variant.source.model)))
    assert variant.artifact.notes[-1].startswith("The weights of 'shared' stay in float. A signature that no sample")


@pytest.mark.parametrize("precision", BYTES_PER_WEIGHT)
def test_weights_that_an_unjudged_signature_reads_are_left_alone(source_of, precision):
    variant = Variant(source_of(two_signatures()), precision=precision)
    assert_size(variant, SQUARE.size * (4 + BYTES_PER_WEIGHT[precision]))
    assert_right_on_both_cpu_paths(variant)
    assert_other_signature_is_unchanged(variant)


@pytest.mark.parametrize("precision", ["dynamic", "int8"])
def test_float16_weights_that_an_unjudged_signature_reads_stay_float16(source_of, precision):
    variant = Variant(source_of(two_signatures(dtype="float16")), precision=precision)
    assert_size(variant, SQUARE.size * (2 + 1))
    assert_right_on_both_cpu_paths(variant)
    assert_other_signature_is_unchanged(variant)


def test_a_recipe_leaves_those_weights_alone_too(source_of, tmp_path):
    config = {"weight_tensor_config": {"num_bits": 8}, "compute_precision": "INTEGER"}
    rule = {"regex": ".*", "operation": "*", "algorithm_key": "min_max_uniform_quantize", "op_config": config}
    (tmp_path / "recipe.json").write_text(json.dumps([rule]))
    variant = Variant(source_of(two_signatures()), recipe=tmp_path / "recipe.json")
    assert_size(variant, SQUARE.size * (4 + 1))
    assert_other_signature_is_unchanged(variant)


@pytest.mark.parametrize("precision", BYTES_PER_WEIGHT)
def test_a_variant_is_skipped_if_an_unjudged_signature_reads_all_its_weights(source_of, precision):
    artifact = Variant(source_of(two_signatures(own_layer=False)), precision=precision).artifact
    assert artifact.status == "skipped"
    assert "A signature that no sample runs reads them too" in artifact.reason


@pytest.mark.parametrize("precision", ["dynamic", "int8", "int16"])
@pytest.mark.parametrize("is_one_layer", [True, False], ids=["one layer called twice", "two biases of zeros"])
def test_a_long_bias_that_two_layers_share_keeps_neither_in_float(source_of, precision, is_one_layer):
    net, kernel = Net(), TABLE.reshape(1024, -1)
    first = net.constant(kernel)
    second = first if is_one_layer else net.constant(kernel[::-1])
    bias = net.constant(kernel[:, 0] * is_one_layer)
    for name, weights in [("a", first), ("b", second)]:
        operands = [net.input(name, [1, kernel.shape[1]]), weights, bias]
        net.output(f"y_{name}", net.op("FULLY_CONNECTED", operands, keep_num_dims=False))
    variant = Variant(source_of(net.build()), precision=precision)
    assert [node.input(1).dtype for node in variant.nodes("FULLY_CONNECTED")] == ["int8", "int8"]
    assert len({bytes(node.input(1).data) for node in variant.nodes("FULLY_CONNECTED")}) == (1 if is_one_layer else 2)
    assert_right_on_both_cpu_paths(variant)


def test_a_small_constant_that_two_ops_share_keeps_neither_in_float(source_of):
    net = Net()
    padding, x = net.constant(np.zeros([2, 4], "float32")), net.input("x", [2, WIDTH])
    for kernel in (SQUARE[:-4], SQUARE[4:]):
        x = net.op("CONCATENATION", [dense(net, x, kernel), padding], [2, WIDTH], axis=1)
    source = source_of(net.output("y", dense(net, x, SQUARE)).build())
    variant = Variant(source, precision="int8", all_integer=True)
    assert [node.output.dtype for node in variant.nodes("CONCATENATION")] == ["int8", "int8"]
    assert_right_on_both_cpu_paths(variant)
