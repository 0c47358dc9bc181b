"""What litepick gives onnx2tf, and what it does to the result. tests/rigs/onnx has the converter itself."""

import numpy as np
import onnx
import pytest

from litepick.records.source import TensorSpec
from litepick.sources.onnx.child.loops import unroll_loops
from litepick.sources.onnx.child.substitutes import reshape_outputs, substitute
from litepick.sources.onnx.child.writing import fixed_shapes
from litepick.sources.onnx.converter_input import converter_input
from litepick.sources.onnx.converter_output import restore_interface
from litepick.sources.onnx.repairs import repair, store_true_shapes
from litepick.sources.onnx.runtime import Runtime
from litepick.tflite.graph import FP16_METADATA
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from tests.support.nets import Layers
from tests.support.onnx_models import (
    SUBSTITUTED,
    loop_model,
    one_op,
    onnx_model,
    random_rows,
    recurrent_model,
    stacking_loop,
)


@pytest.mark.parametrize("name", SUBSTITUTED)
def test_a_substitute_gives_the_same_answers(name):
    original = SUBSTITUTED[name]
    changed = onnx.shape_inference.infer_shapes(original)
    assert substitute(changed)
    onnx.checker.check_model(changed, full_check=True)
    for row in random_rows(original):
        actual = Runtime(changed).run(row)
        for output, expected in Runtime(original).run(row).items():
            np.testing.assert_allclose(actual[output], expected, atol=2e-5 * np.abs(expected).max(), strict=True)


@pytest.mark.parametrize(
    "model",
    [
        recurrent_model("LSTM", attributes=", clip=0.5"),
        recurrent_model("RNN", attributes=', activations=["Relu"]'),
        one_op("Softmax<axis=1>(x)", [1, 4, 3]),
        one_op("Softplus(x)", "[1, open]"),
        one_op(
            "AveragePool<kernel_shape=[3], pads=[1, 1], ceil_mode=1, count_include_pad=1>(x)",
            [1, 2, 5],
        ),
    ],
)
def test_a_node_that_a_substitute_would_not_equal_stays(model):
    assert not substitute(onnx.shape_inference.infer_shapes(model))


def test_a_resize_that_litert_has_stays_one_op():
    model = onnx.shape_inference.infer_shapes(SUBSTITUTED["resize that litert has by another name"])
    substitute(model)
    assert [node.op_type for node in model.graph.node] == ["Resize"]


@pytest.mark.parametrize("make_model", [loop_model, stacking_loop])
def test_an_unrolled_loop_gives_the_same_answers(make_model):
    original, changed = make_model(), make_model()
    assert unroll_loops(changed)
    onnx.checker.check_model(changed, full_check=True)
    for row in random_rows(original):
        np.testing.assert_equal(Runtime(changed).run(row), Runtime(original).run(row))


@pytest.mark.parametrize("model", [loop_model("count"), loop_model(condition="Less(number, count)")])
def test_a_loop_whose_length_depends_on_the_input_stays(model):
    assert not unroll_loops(model)


def test_the_copy_has_fixed_shapes_32_bits_and_outputs_that_end_in_a_reshape():
    model = onnx_model(
        """(int64[n, 2] ids, double[n, 1, 2] x) => (int64[n, 2] doubled, double[n, 2, 1] turned, double[n, 2, 1] both)
        { doubled = Add(ids, ids)  turned = Transpose<perm=[0, 2, 1]>(x)  both = Add(turned, turned) }"""
    )
    inputs = [
        TensorSpec(name="ids", shape=[1, 2], dtype="int32"),
        TensorSpec(name="x", shape=[1, 1, 2], dtype="float32"),
    ]
    copy = onnx.shape_inference.infer_shapes(converter_input(model, inputs))
    reshape_outputs(copy, fixed_shapes(copy.graph))
    outputs = Runtime(copy).run({"litepick_input_0": [[3, 4]], "litepick_input_1": [[[1, 2]]]}).values()
    assert [(values.dtype, values.tolist()) for values in outputs] == [
        ("int32", [6, 8]),
        ("float32", [1, 2]),
        ("float32", [2, 4]),
    ]


def test_the_converted_file_gets_the_models_names_order_and_shapes(tmp_path):
    net = Layers()
    scale, x = net.input("litepick_input_2", [1]), net.input("litepick_input_0", [1, 2, 3])
    scaled = net.binary("MUL", x, scale)
    net.output("litepick_output_1", net.reshape(scaled, [6]))
    net.output("litepick_output_0", net.reshape(scaled, [6]))
    graph = read_graph(net.write(tmp_path / "model.tflite"))
    (converted,) = graph.signatures.values()
    for name, tensor in (converted.inputs | converted.outputs).items():
        tensor.name = name
    shapes = {"in:0": [1, 2, 3], "unused": [1, 4], "a scalar": []}
    inputs = [TensorSpec(name=name, shape=shape, dtype="float32") for name, shape in shapes.items()]
    restore_interface(graph, "main", inputs, {"out:0": (1, 2, 3), "its copy": (1, 2, 3)})
    subgraph = graph.subgraph("main")
    assert [(tensor.name, list(tensor.shape)) for tensor in subgraph.inputs] == list(shapes.items())
    assert [tensor.name for tensor in subgraph.outputs] == ["out:0", "its copy"]
    outputs = Session(graph, "main").run({name: np.full(shape, 3, "float32") for name, shape in shapes.items()})
    assert [values.tolist() for values in outputs.values()] == [[[[9] * 3] * 2]] * 2


def test_the_repairs_leave_true_types_and_shapes(tmp_path):
    net = Layers()
    best = net.op("ARG_MAX", [net.input("x", [2, 3]), net.ints([1])], [2], dtype="int64", output_type=4)
    clipped = net.op("MINIMUM", [best, net.constant([2**63 - 1], "int64")], [2], dtype="int64")
    net.op("SHAPE", [clipped], [1], dtype="int32", out_type=2)
    graph = read_graph(net.output("y", clipped).write(tmp_path / "model.tflite"))
    graph.metadata[FP16_METADATA] = memoryview(b"fp16accfp32")
    (signature,) = graph.signatures
    output = graph.signatures[signature].outputs["y"]
    output.shape, output.shape_signature = (1,), (-1,)
    repair(graph)
    store_true_shapes(graph)
    assert [node.op for node in graph.all_nodes()] == ["ARG_MAX", "CAST", "MINIMUM"]
    assert (output.shape_signature, graph.asks_for_fp16) == ((2,), False)
    answer = Session(graph, signature).run({"x": np.float32([[0, 0, 1], [0, 1, 0]])})["y"]
    assert (answer.dtype, answer.tolist()) == ("int32", [2, 1])


def test_a_max_pool_is_padded_with_infinity_and_not_with_the_lowest_float(tmp_path):
    net = Layers()
    padded = net.pad(net.input("x", [1, 2, 2, 1]), [[0, 0], [1, 1], [1, 1], [0, 0]], np.finfo("float32").min)
    graph = read_graph(net.output("y", net.pool("MAX_POOL_2D", padded, 3, 1)).write(tmp_path / "model.tflite"))
    repair(graph)
    assert graph.subgraph().nodes[0].input(2).numbers() == (-np.inf,)
