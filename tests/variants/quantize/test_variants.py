"""The built-in variants, run on the real runtime."""

import numpy as np
import pytest

from litepick.backends.predict import predict
from litepick.config.runtime import RuntimeSettings
from litepick.records.rows import Rows
from litepick.tflite.placement import xnnpack_coverage
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.tflite.writer import graph_bytes
from tests.support.entry_points import entry_folder
from tests.support.graphs import SIGNATURE, Net, build_model, model_of, pack
from tests.support.sources import random_rows
from tests.support.variants import Variant, conv_net

pytestmark = pytest.mark.usefixtures("in_process")
PRECISIONS = ["fp16", "dynamic", "int8", "int16"]


def interface(graph):
    main, signature = graph.subgraph(SIGNATURE), graph.signatures[SIGNATURE]
    assert {*signature.inputs.values(), *signature.outputs.values()} == {*main.inputs, *main.outputs}
    tensors = [(tensor.name, tensor.dtype, tensor.shape_signature) for tensor in (*main.inputs, *main.outputs)]
    return [*signature.inputs, *signature.outputs, *tensors]


@pytest.mark.parametrize(
    ("precision", "versions", "min_runtime"),
    [
        ("fp16", {"DEQUANTIZE": {3}, "CONV_2D": {1}}, "1.15.0"),
        ("dynamic", {"CONV_2D": {1, 5}, "DEPTHWISE_CONV_2D": {1}}, "2.4.0"),
        ("int8", {"CONV_2D": {3}, "DEPTHWISE_CONV_2D": {3}, "FULLY_CONNECTED": {1}, "DEQUANTIZE": {2}}, "1.14.0"),
        ("int16", {"CONV_2D": {4}, "FULLY_CONNECTED": {7}, "QUANTIZE": {2}, "DEQUANTIZE": {3}}, "2.4.0"),
    ],
)
def test_each_precision_is_what_it_says(make_source, precision, versions, min_runtime):
    source = make_source(build_model([conv_net(batch=-1)], {"min_runtime_version": b"1.5.0".ljust(16, b"\0")}))
    variant = Variant(source, precision=precision)
    assert variant.artifact.precision == precision
    assert {op: {node.version for node in variant.nodes(op)} for op in versions} == versions
    assert variant.artifact.min_runtime == variant.graph.min_runtime == min_runtime
    assert interface(variant.graph) == interface(read_graph(source.model))
    assert variant.accuracy().status == variant.accuracy(xnnpack=False).status == "passed"
    assert variant.artifact.bytes < 0.8 * source.model.stat().st_size


@pytest.mark.parametrize("precision", ["fp16", "dynamic", "int8"])
def test_every_delegate_takes_the_whole_file(make_source, precision):
    net = conv_net()
    source = make_source(net.output("wide", net.dense(net.outputs["scores"], 512)).build())
    variant = Variant(source, precision=precision)
    measured = xnnpack_coverage(Session(variant.path, SIGNATURE).interpreter, variant.graph, SIGNATURE)
    predicted = [predict(variant.graph, delegate) for delegate in ("xnnpack", "gpu", "metal", "nnapi")]
    assert [coverage.left_on_cpu for coverage in (measured, *predicted)] == [()] * 5


def test_all_integer_leaves_nothing_in_float(source):
    assert Variant(source, precision="int8").artifact.notes == ["Left in float: FULLY_CONNECTED, SOFTMAX."]
    artifact = Variant(source, precision="int8", all_integer=True).artifact
    assert (artifact.notes, artifact.integer_compute_share) == ([], 1)


def test_integer_io_is_recorded_with_its_scales(source):
    variant = Variant(source, precision="int8", integer_io=True)
    (scores,) = variant.artifact.outputs
    assert (scores.dtype, scores.quantization.scale, scores.quantization.zero_point) == ("int8", 1 / 256, -128)
    assert variant.artifact.inputs[0].dtype == "int8"
    assert not variant.nodes("QUANTIZE") + variant.nodes("DEQUANTIZE")
    assert variant.accuracy().status == "passed"


@pytest.mark.parametrize(
    ("scales", "android", "factors"),
    [("per_tensor", "LiteRT 1.4", 0), ("per_channel", "LiteRT 1.4", 1), ("per_channel", "TensorFlowLite 2.14", 0)],
)
def test_a_dynamic_dense_layer_keeps_the_op_version_that_a_gpu_takes(make_source, scales, android, factors):
    net = Net()
    source = make_source(net.output("y", net.dense(net.input("x", [1, 8]), 4)).build())
    variant = Variant(source, precision="dynamic", dense_scales=scales, runtime=RuntimeSettings(android=android))
    assert [node.version for node in variant.nodes("FULLY_CONNECTED")] == [3]
    assert len(variant.nodes("MUL")) == factors


def test_an_op_stays_float_where_the_apps_runtime_lacks_its_integer_form(make_source):
    net = Net()
    moved = net.op("DEPTH_TO_SPACE", [net.conv(net.input("x", [1, 4, 4, 2]), 4)], [1, 8, 8, 1], block_size=2)
    source = make_source(net.output("y", moved).build())
    assert Variant(source, precision="int8").artifact.min_runtime == "2.5.0"
    old = RuntimeSettings(ios="TensorFlowLiteSwift 2.4")
    assert Variant(source, precision="int8", runtime=old).artifact.min_runtime == "2.1.0"


@pytest.mark.parametrize("pattern", ["block", "net/block", "bl*", "*/block/*"])
@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_keep_float_names_layers(source, precision, pattern):
    variant = Variant(source, precision=precision, keep_float=pattern)
    assert variant.artifact.float_layers == ["net/block/dw", "net/block/conv"]
    stem, block = (node.input(1) for node in variant.nodes("CONV_2D"))
    assert (block.is_constant, block.dtype) == (True, "float32")
    assert (stem.is_constant, stem.dtype) != (True, "float32")


def test_a_mistyped_layer_is_reported(source):
    artifact = Variant(source, precision="int8", keep_float=["net/blok/conv"]).artifact
    assert artifact.status == "failed"
    assert "Did you mean 'net/block/conv'?" in artifact.reason


@pytest.mark.parametrize("precision", PRECISIONS)
def test_metadata_and_label_files_survive(make_source, precision):
    graph = read_graph(build_model([conv_net()], {"TFLITE_METADATA": b"about this model"}))
    graph.attachments = {"labels.txt": b"cat\ndog\n"}
    variant = Variant(make_source(graph_bytes(graph)), precision=precision)
    assert variant.graph.metadata["TFLITE_METADATA"] == b"about this model"
    assert read_graph(variant.path).attachments == graph.attachments


def test_a_source_with_fp16_weights_still_gives_int8(make_source):
    source = make_source(conv_net("float16").build())
    assert Variant(source, precision="fp32").artifact.precision == "fp16"
    assert "float16 already" in Variant(source, precision="fp16").artifact.reason
    variant = Variant(source, precision="int8")
    assert variant.artifact.integer_compute_share > 0.99
    assert not [tensor for tensor in variant.graph.subgraph().tensors if tensor.dtype == "float16"]
    assert variant.accuracy().status == "passed"


def test_weights_past_the_fp16_limit_stay_float32(make_source):
    net = Net()
    large = net.op("FULLY_CONNECTED", [net.input("x", [1, 2]), net.constant([[1e6, 1.0], [2.0, -1e6]]), None])
    variant = Variant(make_source(net.output("y", net.dense(large, 2)).build()), precision="fp16")
    assert [node.input(1).is_constant for node in variant.nodes("FULLY_CONNECTED")] == [True, False]
    assert variant.accuracy().status == "passed"


def test_old_files_have_only_the_one_byte_op_code_and_repeated_names(make_source):
    model = model_of([conv_net()])
    for code in model.operatorCodes:
        code.builtinCode = 0
    for tensor in model.subgraphs[0].tensors:
        tensor.name = "tensor"
    variant = Variant(make_source(pack(model)), precision="int8")
    assert variant.artifact.integer_compute_share > 0.99
    assert variant.accuracy().status == "passed"


def test_another_signature_stays_float_and_works(make_source):
    other = Net("other")
    other.output("y", other.dense(other.input("x", [1, 4]), 2))
    source = make_source(build_model([other, conv_net()]))
    variant = Variant(source, precision="int8")
    assert variant.accuracy().status == "passed"
    row = {"x": np.ones([1, 4], "float32")}
    assert np.array_equal(Session(variant.path, "other").run(row)["y"], Session(source.model, "other").run(row)["y"])


def test_a_loop_body_is_reached_by_dynamic_and_not_by_int8(make_source):
    main, condition, body = Net(), Net(None), Net(None)
    turn, _ = condition.input("turn", [], "int32"), condition.input("h", [1, 8])
    condition.output("go", condition.op("LESS", [turn, condition.constant(3)], dtype="bool"))
    body.output("turn", body.op("ADD", [body.input("turn", [], "int32"), body.constant(1)]))
    body.output("h", body.op("TANH", [body.dense(body.input("h", [1, 8]), 8)]))
    results = [main.tensor([], "int32"), main.tensor([1, 8])]
    main.node(
        "WHILE", [main.constant(0), main.input("x", [1, 8])], results, cond_subgraph_index=1, body_subgraph_index=2
    )
    source = make_source(build_model([main.output("y", results[1]), condition, body]), role="features")
    assert "Try dynamic" in Variant(source, precision="int8").artifact.reason
    variant = Variant(source, precision="dynamic")
    assert variant.artifact.precision == "dynamic"
    assert variant.artifact.integer_compute_share > 0.5
    assert variant.accuracy().status == "passed"


@pytest.mark.parametrize("precision", ["dynamic", "int8"])
def test_an_embedding_table_shrinks(make_source, precision):
    net = Net()
    rows = net.op("GATHER", [net.weights([512, 16]), net.input("words", [1, 4], "int32")], [1, 4, 16], axis=0)
    source = make_source(net.output("y", net.dense(rows, 3)).build())
    variant = Variant(source, precision=precision)
    assert variant.artifact.precision == precision
    assert variant.artifact.bytes < 0.35 * source.model.stat().st_size
    assert variant.accuracy().status == "passed"


def test_a_channel_with_decayed_weights_keeps_its_bias(make_source):
    net = Net()
    kernel = net.constant(np.float32([1, 1e-12]).reshape(2, 1, 1, 1))
    inputs = [net.input("x", [1, 2, 2, 1]), kernel, net.constant([0.0, 3.0])]
    source = make_source(net.output("y", net.op("CONV_2D", inputs, [1, 2, 2, 2], stride_w=1, stride_h=1)).build())
    outputs = Session(Variant(source, precision="int8").path, SIGNATURE).run({"x": np.zeros([1, 2, 2, 1], "float32")})
    assert outputs["y"][..., 1] == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize(
    ("op", "kernel", "options"),
    [
        ("CONV_2D", [2, 1, 9, 4], {}),
        ("CONV_2D", [2, 1, 9, 2], {}),  # in two groups
        ("DEPTHWISE_CONV_2D", [1, 1, 9, 8], {"depth_multiplier": 2}),
    ],
)
def test_biases_make_up_for_rounded_weights(make_source, op, kernel, options):
    # All but one tap round to zero, which would take at least 8 x 0.003 x 10 from each output.
    weights = np.full(kernel, 0.003, "float32")
    weights[:, :, 0] = 1
    net, channels = Net(), kernel[0] if op == "CONV_2D" else kernel[3]
    means = np.float32([10, 20, 30, 40])
    rows = [{"x": np.float32(means + net.random.normal(size=[1, 1, 9, 4]))} for _ in range(64)]
    inputs = [net.input("x", [1, 1, 9, 4]), net.constant(weights), net.constant(np.zeros(channels, "float32"))]
    y = net.op(op, inputs, [1, 1, 1, channels], stride_w=1, stride_h=1, padding="VALID", **options)
    source = make_source(net.output("y", y).build(), rows)
    exact, rounded = (Session(path, SIGNATURE) for path in (source.model, Variant(source, precision="int16").path))
    assert np.abs([rounded.run(row)["y"] - exact.run(row)["y"] for row in rows[::2]]).max() < 0.1


def test_int16_has_room_beyond_the_calibration_rows(make_source):
    net = Net()
    source = make_source(net.output("y", net.conv(net.input("x", [1, 1, 1, 1]), 1, 1)).build())
    row = {
        "x": np.full(
            [1, 1, 1, 1], 1.5 * max(abs(row["x"].item()) for row in Rows(entry_folder(source).calibration)), "float32"
        )
    }
    exact, built = (
        Session(path, SIGNATURE).run(row) for path in (source.model, Variant(source, precision="int16").path)
    )
    assert built["y"] == pytest.approx(exact["y"], abs=0.001)


def test_resource_variables_stay_float_and_keep_their_state(make_source):
    net, setup = Net(), Net(None)
    handles = [each.op("VAR_HANDLE", [], [], "resource", shared_name="total") for each in (net, setup)]
    setup.node("ASSIGN_VARIABLE", [handles[1], setup.constant(np.zeros([1, 4], "float32"))], [])
    net.node("CALL_ONCE", [], [], init_subgraph_index=1)
    so_far = net.op("READ_VARIABLE", [handles[0]], [1, 4], "float32")
    total = net.op("ADD", [net.dense(net.input("x", [1, 4]), 4), so_far])
    net.node("ASSIGN_VARIABLE", [handles[0], total], [])
    variant = Variant(make_source(build_model([net.output("y", total), setup]), role="features"), precision="int8")
    assert variant.accuracy().status == "passed"
    step = Session(variant.path, SIGNATURE).interpreter.get_signature_runner(SIGNATURE)
    first, second = (step(x=np.ones([1, 4], "float32"))["y"] for _ in range(2))
    assert second == pytest.approx(2 * first, abs=0.001)


@pytest.mark.parametrize("precision", ["fp16", "dynamic"])
def test_a_flex_op_is_carried_over_and_named(source, precision):
    net = conv_net()
    source.model.write_bytes(net.output("scores", net.op("FlexErf", [net.outputs["scores"]])).build())
    assert Variant(source, precision=precision).artifact.flex_ops == ["FlexErf"]


@pytest.mark.parametrize("precision", ["fp16", "dynamic", "int8"])
def test_a_signature_that_was_not_judged_is_not_changed(make_source, precision):
    other = Net("score")
    other.output("y", other.dense(other.input("amounts", [1, 64]), 32))
    source = make_source(build_model([conv_net(), other]))
    variant = Variant(source, precision=precision)
    assert variant.artifact.precision == precision
    assert {tensor.dtype for tensor in variant.graph.subgraph("score").tensors} == {"float32"}
    (row,) = random_rows(source.model, 1, "score")
    assert np.array_equal(*(Session(file, "score").run(row)["y"] for file in (variant.path, source.model)))
