"""What takes more than one op: layouts, fusions, control flow, packed weights and custom ops."""

import math
import struct

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as fb
from flatbuffers import flexbuffers
from scipy import special

from litepick.core.errors import ModelError
from litepick.core.files import size_in_bytes
from litepick.tflite.session import Session
from litepick.variants.coreml.evaluate import load_runner
from litepick.variants.coreml.saved import run_as_source
from tests.support.coreml_files import FORMATS, Translated
from tests.support.graphs import SIGNATURE, Net, build_model, loop, model_of, pack

both_formats = pytest.mark.parametrize("variant", FORMATS)


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def feed_for(net):
    return {name: noise(*value.shape) for name, value in net.inputs.items()}


def transpose(net, x, axes):
    return net.op("TRANSPOSE", [x, net.constant(axes)], np.take(x.shape, axes))


def test_only_the_input_is_transposed(tmp_path):
    net = Net()
    x = net.op("PAD", [net.input("x", [1, 8, 8, 3]), net.constant([[0, 0], [1, 1], [1, 1], [0, 0]])])
    x = net.conv(x, 4, padding="VALID")
    x = net.op("MUL", [x, net.op("LOGISTIC", [x])], [1, 8, 8, 4])
    gate = net.dense(net.op("MEAN", [x, net.constant([1, 2])], [1, 4], keep_dims=False), 4)
    x = net.op("CONCATENATION", [net.op("MUL", [x, gate]), x], [1, 8, 8, 8], axis=3)
    x = net.op("FULLY_CONNECTED", [x, net.weights([5, 8]), None], [1, 8, 8, 5], keep_num_dims=True)
    net.output("y", net.dense(net.op("GELU", [x], approximate=False), 3))
    ops = Translated(net.build(), feed_for(net), tmp_path).check(1e-4).ops
    assert [ops[name] for name in ("transpose", "pad", "silu", "gelu", "sigmoid")] == [1, 0, 1, 1, 0]


def test_a_pytorch_model_is_not_transposed_at_all(tmp_path):
    net = Net()
    x = net.conv(transpose(net, net.input("x", [1, 3, 6, 6]), [0, 2, 3, 1]), 4)
    net.output("y", transpose(net, x, [0, 3, 1, 2]))
    assert Translated(net.build(), feed_for(net), tmp_path).check().ops["transpose"] == 0


def test_attention_after_a_convolution_stays_channels_first(tmp_path):
    net = Net()
    tokens = net.reshape(net.conv(net.input("x", [1, 3, 3, 2]), 8), [1, 9, 8])

    def heads():
        x = net.op("FULLY_CONNECTED", [tokens, net.weights([8, 8]), None], keep_num_dims=True)
        return transpose(net, net.reshape(x, [1, 9, 2, 4]), [0, 2, 1, 3])

    scores = net.op("SOFTMAX", [net.op("BATCH_MATMUL", [heads(), heads()], [1, 2, 9, 9], adj_y=True)], beta=0.1)
    mixed = transpose(net, net.op("BATCH_MATMUL", [scores, heads()], [1, 2, 9, 4], adj_y=False), [0, 2, 1, 3])
    net.output("y", net.dense(net.op("ADD", [tokens, net.reshape(mixed, [1, 9, 8])]), 3))
    assert Translated(net.build(), feed_for(net), tmp_path).check(1e-4).ops["transpose"] == 1


def normalization(net, x, axes, spelling):
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    gamma, beta, epsilon = net.weights(x.shape[-1:], "float16"), net.weights(x.shape[-1:]), net.constant(0.01)

    def op(name, *inputs, **options):
        return net.op(name, inputs, np.broadcast_shapes(*(one.shape for one in inputs)), **options)

    def mean(values):
        if spelling == "sums":
            total = net.op("SUM", [values, net.constant(axes)], [math.prod(kept)], keep_dims=False)
            return net.reshape(op("MUL", total, net.constant(math.prod(kept) / math.prod(x.shape))), kept)
        return net.op("MEAN", [values, net.constant(axes)], kept, keep_dims=True)

    centre = mean(x)
    centred = op("SUB", x, centre)
    variance = mean(op("SQUARED_DIFFERENCE", x, centre))
    if spelling == "corrected":
        variance = op("SUB", variance, op("SQUARE", mean(centred)), fused_activation_function="RELU")
    if spelling == "uncentred":
        variance = mean(op("SQUARE", x))
    if spelling == "sums":
        return op("ADD", op("MUL", op("DIV", centred, op("SQRT", op("ADD", variance, epsilon))), gamma), beta)
    scale = op("MUL", op("RSQRT", op("ADD", variance, epsilon)), gamma)
    return op("ADD", op("MUL", x, scale), op("SUB", beta, op("MUL", centre, scale)), fused_activation_function="RELU")


@both_formats
@pytest.mark.parametrize("spelling", ["plain", "corrected", "sums", "uncentred"])
def test_layer_norm_in_any_spelling(tmp_path, spelling, variant):
    net = Net()
    image = net.conv(net.input("x", [1, 3, 5, 2]), 4)
    for name, x, axes in (
        ("layer", net.input("tokens", [1, 5, 4]), [2]),
        ("channel", image, [3]),
        ("instance", image, [1, 2]),
    ):
        net.output(name, normalization(net, x, axes, spelling))
    ops = Translated(net.build(), feed_for(net), tmp_path, variant).check().ops
    if variant == "mlpackage":
        assert (ops["layer_norm"], ops["rsqrt"] + ops["sqrt"]) == ((0, 3) if spelling == "uncentred" else (3, 0))


def test_shared_weights_are_stored_once(tmp_path):
    net = Net()
    x, weights = net.input("x", [1, 64]), net.weights([64, 64])
    for _ in range(8):
        x = net.op("TANH", [net.op("FULLY_CONNECTED", [net.op("MUL", [x, net.constant(0.1)]), weights, None])])
    model = net.output("y", x).build()
    sizes = [
        size_in_bytes(Translated(model, feed_for(net), tmp_path, name).check(0.02).path)
        for name in ("mlmodel", "mlmodel_int8")
    ]
    assert sizes[0] < 1.2 * len(model) and sizes[1] < 0.4 * len(model)


@pytest.mark.parametrize("variant", ["mlmodel_fp16", "mlmodel_int8", "mlpackage_fp16", "mlpackage_int8"])
def test_compression_leaves_indices_alone(tmp_path, variant):
    net = Net()
    places = np.random.default_rng(0).permutation(5000).astype(np.int32)
    net.output("y", net.op("GATHER", [net.input("x", [5000]), net.constant(places)], axis=0))
    Translated(net.build(), feed_for(net), tmp_path, variant).check(2e-3)


@both_formats
def test_a_loop_stays_a_loop(tmp_path, variant):
    ops = Translated(build_model(loop(5)), {"x": noise(1, 4)}, tmp_path, variant).check().ops
    assert ops["loop"] + ops["while_loop"] == 1


@both_formats
def test_a_loop_that_collects_rows_and_swaps_its_variables(tmp_path, variant):
    """`late` starts as a constant and first changes in the second turn, and `table` never changes."""
    main, condition, body = Net(), Net(None), Net(None)
    shapes = {"turn": [], "early": [1, 3], "late": [1, 3], "rows": [4, 3], "table": [3, 3]}
    types = {name: "int32" if name == "turn" else "float32" for name in shapes}
    zeros = main.constant(np.zeros((1, 3), np.float32))
    start = [main.constant(0), zeros, zeros, main.input("x", [4, 3]), main.weights([3, 3])]
    results = [main.tensor(shape, types[name]) for name, shape in shapes.items()]
    main.node("WHILE", start, results, cond_subgraph_index=1, body_subgraph_index=2)
    main.output("late", results[2]).output("rows", results[3])
    for net in (condition, body):
        turn, early, late, rows, table = (net.input(name, shape, types[name]) for name, shape in shapes.items())
    condition.output("more", condition.op("LESS", [condition.inputs["turn"], condition.constant(4)], dtype="bool"))

    def bounds(first, second):
        return body.op("CONCATENATION", [body.reshape(first, [1]), body.constant([second])], [2], axis=0)

    following = body.op("ADD", [turn, body.constant(1)])
    row = body.op("FULLY_CONNECTED", [body.op("ADD", [late, body.constant(1.0)]), table, None])
    head = body.op("SLICE", [rows, body.constant([0, 0]), bounds(turn, -1)], [-1, 3])
    tail = body.op("SLICE", [rows, bounds(following, 0), body.constant([-1, -1])], [-1, 3])
    updated = body.op("CONCATENATION", [head, row, tail], [4, 3], axis=0)
    body.outputs = dict(zip(shapes, [following, row, transpose(body, early, [0, 1]), updated, table], strict=True))
    Translated(build_model([main, condition, body]), feed_for(main), tmp_path, variant).check()


@both_formats
@pytest.mark.parametrize("sign", [1, -1])
def test_branches_and_composites(tmp_path, variant, sign):
    main, negate, square = Net(), Net(None), Net(None)
    x = main.input("x", [1])
    flag = main.op("LESS", [x, main.constant(0.0)], dtype="bool")
    chosen = main.op("IF", [flag, x], dtype="float32", then_subgraph_index=1, else_subgraph_index=2)
    main.output("y", main.op("STABLEHLO_COMPOSITE", [chosen]))
    composite = main.nodes[-1][0]
    composite.builtinOptions2Type = fb.BuiltinOptions2.StableHLOCompositeOptions
    composite.builtinOptions2 = fb.StableHLOCompositeOptionsT("negate", 1, [])
    negate.output("y", negate.op("NEG", [negate.input("x", [1])]))
    square.output("y", square.op("SQUARE", [square.input("x", [1])]))
    Translated(build_model([main, negate, square]), {"x": np.float32([3 * sign])}, tmp_path, variant).check()


@pytest.mark.parametrize("block", [1, 4])
def test_sparse_weights(tmp_path, block):
    net = Net()
    blocks = noise(6, 8 // block, block)
    kept = np.random.default_rng(1).random(blocks.shape[:2]) < 0.5
    sparse = net.tensor([6, 8], data=blocks[kept].tobytes())
    net.output("y", net.op("FULLY_CONNECTED", [net.input("x", [1, 8]), net.op("DENSIFY", [sparse]), None], [1, 6]))
    kind = fb.SparseIndexVector.Uint8Vector
    segments, indices = (fb.Uint8VectorT(list(one)) for one in ([0, *kept.sum(1).cumsum()], kept.nonzero()[1]))
    rows = fb.DimensionMetadataT(fb.DimensionType.SPARSE_CSR, 0, kind, segments, kind, indices)
    levels = [fb.DimensionMetadataT(denseSize=6), rows, fb.DimensionMetadataT(denseSize=block)][: 2 + (block > 1)]
    model = model_of([net])
    sparsity = fb.SparsityParametersT(list(range(len(levels))), [1] if block > 1 else None, levels)
    model.subgraphs[0].tensors[sparse.index].sparsity = sparsity
    Translated(pack(model), feed_for(net), tmp_path).check()


@both_formats
def test_a_quantized_model_takes_and_gives_its_integers(tmp_path, variant):
    net = Net()
    x = net.op("QUANTIZE", [net.input("x", [1, 6], "uint8", (0.1, 128))], dtype="int8", quantization=(0.1, 0))
    y = net.dense(x, 4, quantization=(0.05, -3))
    net.output("integers", y).output("real", net.op("DEQUANTIZE", [y], dtype="float32", version=2))
    result = Translated(net.build(), {"x": np.uint8([[0, 90, 128, 131, 140, 255]])}, tmp_path, variant).check()
    assert [spec.dtype for spec in result.saved.outputs] == [
        "int32" if variant == "mlpackage" else "float32",
        "float32",
    ]


@both_formats
def test_mediapipes_transposed_convolution(tmp_path, variant):
    net = Net()
    inputs = [net.input("x", [1, 4, 3, 2]), net.weights([3, 2, 3, 2]), net.weights([3])]
    net.output("y", net.op("Convolution2DTransposeBias", inputs, [1, 8, 9, 3]))
    net.nodes[-1][0].customOptions = list(struct.pack("<3i", 1, 3, 2))
    expected = Session(net.build(), SIGNATURE).run(feed_for(net))
    Translated(net.build(), feed_for(net), tmp_path, variant, expected).check()


@both_formats
def test_the_end_of_an_ssd(tmp_path, variant):
    net = Net()
    anchors = net.constant(np.random.default_rng(2).uniform(0.2, 0.6, (30, 4)), "float32")
    outputs = {name: net.tensor([]) for name in ("boxes", "classes", "scores", "count")}
    net.node(
        "TFLite_Detection_PostProcess",
        [net.input("offsets", [1, 30, 4]), net.input("s", [1, 30, 4]), anchors],
        outputs.values(),
    )
    options = {"max_detections": 4, "max_classes_per_detection": 1, "num_classes": 3, "use_regular_nms": False}
    options |= {
        "nms_score_threshold": 0.3,
        "nms_iou_threshold": 0.3,
        "y_scale": 10.0,
        "x_scale": 9.0,
        "h_scale": 5.0,
        "w_scale": 4.0,
    }
    net.nodes[-1][0].customOptions, net.outputs = list(flexbuffers.Dumps(options)), outputs
    assert Translated(net.build(), feed_for(net), tmp_path, variant).check().expected["count"] == 4


@both_formats
def test_flex_functions_and_random_numbers(tmp_path, variant):
    net, x = Net(), np.float32([-0.9, 0.1, 0.6])
    given = net.input("x", [3])
    functions = {name: getattr(np, name) for name in ("acos", "asin", "atan", "atanh", "cosh", "sinh", "tan")}
    expected = {name: function(x) for name, function in {**functions, "erf": special.erf}.items()}
    for name in expected:
        net.output(name, net.op(f"Flex{name.title()}", [given]))
    Translated(net.build(), {"x": x}, tmp_path, variant, expected).check()

    net.outputs = {
        op: net.op(op, [net.constant([50, 40])], dtype="float32") for op in ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL")
    }
    (tmp_path := tmp_path / "random").mkdir()
    result = Translated(net.build(), {"x": x}, tmp_path, variant, dict.fromkeys(net.outputs, noise(50, 40)))
    drawn = run_as_source(load_runner(result.path), result.saved, result.entry_point, result.feed)
    np.testing.assert_allclose([(one.mean(), one.std()) for one in drawn.values()], [(0.5, 0.29), (0, 1)], atol=0.05)


@both_formats
def test_inputs_and_outputs_that_no_op_touches(tmp_path, variant):
    net = Net()
    net.input("unread", [2])
    x = net.input("x", [])
    doubled = net.op("ADD", [x, x])
    net.output("same", x).output("doubled", doubled).output("again", doubled).output(
        "fixed", net.op("NEG", [net.weights([2])])
    )
    expected = Session(net.build(), SIGNATURE).run(feed := {"unread": noise(2), "x": noise()})
    Translated(net.build(), feed, tmp_path, variant, expected).check()


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("WHERE", r"^there is no translation of WHERE \(layer 'model/mask'\)$"),
        ("RESHAPE", r"^there is no translation of RESHAPE \(layer 'model/mask'\): Core ML needs a constant [^\n]*$"),
    ],
)
def test_what_cannot_be_translated_is_named_with_its_layer(tmp_path, op, message):
    net = Net()
    net.output("y", net.op(op, [net.input("x", [4]), net.input("shape", [1], "int32")], name="model/mask;more"))
    with pytest.raises(ModelError, match=message):
        Translated(net.build(), {}, tmp_path, expected={"y": noise(4)})
