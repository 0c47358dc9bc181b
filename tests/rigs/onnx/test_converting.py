"""ONNX files through the real onnx2tf, against ONNX Runtime's answers on the original."""

import numpy as np
import pytest
from PIL import Image

from litepick.config.model import ModelSettings
from litepick.core.errors import ModelError
from litepick.core.files import sha256
from litepick.core.layout import SourceFolder
from litepick.project.first_look import what_is_missing
from litepick.sources.child_process import ChildProcess
from litepick.sources.conversion_check import find_fault
from litepick.sources.onnx import model as onnx_model_module
from litepick.sources.onnx.model import OnnxModel
from litepick.sources.origin import Origin
from litepick.tflite.graph import new_node
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.tflite.state import is_stateful
from litepick.tflite.writer import save_graph
from tests.support.converting import Converted, names
from tests.support.onnx_models import (
    SUBSTITUTED,
    loop_model,
    one_op,
    onnx_model,
    random_rows,
    recurrent_model,
    save,
    stacking_loop,
)
from tests.support.projects import Project
from tests.support.rigs import RIGS

pytestmark = pytest.mark.rig

PYTHON = RIGS / "onnx2tf"
MODELS = {
    **SUBSTITUTED,
    "recurrent layer with no substitute": recurrent_model("RNN", attributes=', activations=["Relu"]'),
    "picture that ends in a transpose": onnx_model(
        """(float[1, 4, 4, 4] x) => (float[1, 1, 8, 8] y, float[1, 4, 4, 4] scores)
        { c = Conv(x, w)  y = DepthToSpace<blocksize=2, mode="CRD">(c)  scores = Softmax<axis=1>(c) }""",
        w=(4, 4, 1, 1),
    ),
    "unusual inputs and outputs": onnx_model(
        """(float[1, 5] x, float[1, 2] unused, float k) => (float total, float[1, 5] a, float[1, 5] b, int64[1] best)
        { total = ReduceSum<keepdims=0>(x)  a = Mul(x, k)  b = Identity(a)  best = ArgMax<axis=1, keepdims=0>(x) }"""
    ),
    "split into heads": onnx_model(
        """(float[3, 1, 2, 4, 2] x) => (float[1, 2, 4, 2] y)
        { q, k, v = Split(x, sizes)  s = Squeeze(v, first)  y = Tanh(s) }""",
        sizes=[1, 1, 1],
        first=[0],
    ),
    "upsample of opset 9": one_op(
        'Upsample<mode="linear">(x, scales)', [1, 2, 4, 5], [1, 2, 8, 10], opset=9, scales=np.float32([1, 1, 2, 2])
    ),
    "loop of a fixed length": stacking_loop(),
    "loop of any length with weights": loop_model("count", "MatMul(state, w)"),
    "newest opset": one_op("Reshape(x, target)", [1, 6], [2, 3], opset=26, target=[2, 3]),
    "output with a wrongly stated rank": one_op("Relu(x)", [1, 6], [6]),
}


@pytest.fixture(scope="module")
def converter():
    return ChildProcess(onnx_model_module._ONNX2TF, str(PYTHON))


@pytest.fixture
def convert(converter, tmp_path, monkeypatch):
    """Returns the loaded source and its .tflite. All calls share one converter, which takes seconds to start."""
    monkeypatch.setattr(onnx_model_module, "ChildProcess", lambda *_: converter)

    def convert(model):
        source = OnnxModel(Origin(save(model, tmp_path / "model.onnx"), "model.onnx", "model"), ModelSettings())
        source.write_float(source.inputs, tmp_path, tmp_path / "model.tflite")
        return source, tmp_path / "model.tflite"

    return convert


@pytest.mark.parametrize("name", MODELS)
def test_the_file_gives_the_same_answers_with_no_state_and_no_open_shape(convert, name):
    source, file = convert(MODELS[name])
    graph, session = read_graph(file), Session(file, source.signature)
    assert not is_stateful(graph, source.signature)
    assert not any(-1 in tensor.shape_signature for tensor in graph.all_tensors())
    for row in random_rows(MODELS[name]):
        actual = session.run(row, keep_state=True)
        for output, expected in source.run(row).items():
            np.testing.assert_allclose(actual[output], expected, atol=2e-5 * np.abs(expected).max(), strict=True)


def test_a_wrong_op_is_traced_to_its_layer(convert):
    source, file = convert(
        onnx_model("(float[1, 4] x) => (float[1, 4] y) { first = Tanh(x)  second = Sigmoid(first)  y = Exp(second) }")
    )
    graph = read_graph(file.read_bytes())
    (node,) = (node for node in graph.all_nodes() if node.op == "LOGISTIC")
    graph.subgraph().remove(node)
    graph.subgraph().add(new_node("ABS", node.inputs, node.outputs, node.index))
    save_graph(graph, file)
    row = {"x": np.float32([[-1, 0.5, 2, 3]])}
    fault = find_fault(source, file, source.signature, [(row, source.run(row))])
    assert "its ABS, at the layer 'second_layer'" in fault


def test_an_overflow_is_traced_to_its_layer(convert):
    source, file = convert(
        onnx_model(
            """(int64[1, 4] ids) => (float[1, 4, 2] y)
            { next = Add(ids, one)  mixed = Mul(next, factor)
              bucket = Mod(mixed, rows)  y = Gather(table, bucket) }""",
            one=1,
            factor=2_000_000_011,
            rows=97,
            table=(97, 2),
        )
    )
    row = {"ids": np.int32([[3, 5, 8, 13]])}
    fault = find_fault(source, file, source.signature, [(row, source.run(row))])
    assert "The layer 'bucket_layer' reads integers that overflow 32 bits" in fault


def test_an_op_that_does_not_convert_is_named_with_its_layer(convert):
    with pytest.raises(ModelError, match=r"cannot convert the Mod in the layer 'y_layer' of model\.onnx: .*fmod"):
        convert(one_op("Mod<fmod=1>(x, c)", [1, 4], c=np.float32(3)))


def test_a_loop_that_loses_a_tensor_is_refused(convert):
    with pytest.raises(ModelError, match=r"cannot convert a loop of model\.onnx that reads '\w+' from outside"):
        convert(loop_model("count"))


def test_names_order_and_layout_are_kept_and_the_users_folder_is_not_touched(tmp_path):
    model = onnx_model(
        """(float16[n, 3, h, w] picture, float16[n, 2] extra) => (float16[n, 4, h, w] features, float16[n, 6] joined)
        { features = Conv<pads=[1, 1, 1, 1]>(picture, kernel)  pooled = GlobalAveragePool(features)
          flat = Flatten(pooled)  joined = Concat<axis=1>(flat, extra) }""",
        kernel=np.linspace(-1, 1, 108, dtype="float16").reshape(4, 3, 3, 3),
    )
    model.graph.input[0].name = model.graph.node[0].input[0] = "z:0"
    model.graph.output[1].name = model.graph.node[-1].output[0] = "a/b:0"
    path = save(model, tmp_path / "user/model.onnx", "model.onnx.data")
    before = sha256(path.parent)
    converted = Converted(path, SourceFolder(tmp_path / "source"), python=PYTHON, shapes={"z:0": [3, 6, 8]})
    inputs, outputs = converted.entry_point.inputs, converted.entry_point.outputs
    assert (names(inputs), names(outputs)) == (["z:0", "extra"], ["features", "a/b:0"])
    assert [spec.shape for spec in (*inputs, *outputs)] == [[1, 3, 6, 8], [1, 2], [1, 4, 6, 8], [1, 6]]
    assert converted.entry_point.conversion_fault is None
    assert converted.tflite_error() < 1e-5
    assert sha256(path.parent) == before


def test_a_transformer_with_external_weights_ships_with_dense_layers(tmp_path):
    model = onnx_model(
        """(int64[n, length] ids, int64[n, length] mask) => (float[n, 3] logits) {
            tokens = Gather(table, ids)  normal = LayerNormalization(tokens, gain)
            product = MatMul(normal, w1)  queries = Add(product, b1)  keys = Transpose<perm=[0, 2, 1]>(normal)
            scores = MatMul(queries, keys)  weights = Softmax(scores)  mixed = MatMul(weights, tokens)
            column = Unsqueeze(mask, last)  shares = Cast<to=1>(column)  masked = Mul(mixed, shares)
            total = ReduceSum<keepdims=0>(masked, second)  count = ReduceSum(mask, second)  safe = Clip(count, one)
            divisor = Cast<to=1>(safe)  mean = Div(total, divisor)  logits = MatMul(mean, w2) }""",
        metadata={"names": "{0: 'a', 1: 'b', 2: 'c'}"},
        **{"table": (50, 32), "gain": (32,), "w1": (32, 32), "b1": (32,), "w2": (32, 3)},
        **{"last": [2], "second": [1], "one": 1},
    )
    save(model, tmp_path / "text.onnx", "text.onnx.data")
    random = np.random.default_rng(0)
    np.savez(tmp_path / "rows.npz", ids=random.integers(0, 50, (40, 8)), mask=random.integers(0, 2, (40, 8)))
    printed = Project(tmp_path).run("litepick", "init", "project", "--model", "text.onnx", "--samples", "rows.npz")
    assert "pip install onnx2tf==2.6.9" in printed.output
    project = Project(tmp_path / "project")
    project.run("litepick", "run", f"model.python='{PYTHON}'", "variants=[fp32]", "coreml=[]", "targets=[]")
    manifest = project.manifest
    assert [(spec["dtype"], spec["shape"]) for spec in manifest["model"]["inputs"]] == [("int32", [1, 8])] * 2
    assert manifest["model"]["labels"] == ["a", "b", "c"]
    shipped = manifest["artifacts"][manifest["platforms"]["ios"]["chain"][-1]["artifact"]]
    ops = [node.op for node in read_graph(project.folder / "dist" / shipped["path"]).all_nodes()]
    assert (ops.count("FULLY_CONNECTED"), ops.count("BATCH_MATMUL")) == (2, 2)


def test_a_yolo_export_needs_no_setting_to_give_boxes(tmp_path):
    model = onnx_model(
        """(float[1, 3, 32, 32] images) => (float[1, 6, 64] output0)
        { head = Conv<strides=[4, 4]>(images, kernel)  rows = Reshape(head, target)  shares = Sigmoid(rows)
          output0 = Mul(shares, scales) }""",
        metadata={"author": "Ultralytics", "task": "detect", "imgsz": "[32, 32]", "names": "{0: 'cat', 1: 'dog'}"},
        kernel=(6, 3, 4, 4),
        target=[1, 6, 64],
        scales=np.float32([32, 32, 8, 8, 1, 1]).reshape(6, 1),
    )
    (tmp_path / "photos").mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (6, 30, 40, 3), dtype="uint8")):
        Image.fromarray(pixels).save(tmp_path / f"photos/{number}.png")
    path = save(model, tmp_path / "yolo.onnx")
    assert all("range" not in need.note for need in what_is_missing(str(path), str(tmp_path / "photos")))
    converted = Converted(path, SourceFolder(tmp_path / "source"), python=PYTHON, samples=tmp_path / "photos")
    entry_point = converted.entry_point
    assert (entry_point.detector.decoded_from, entry_point.labels) == ("yolov8", ["cat", "dog"])
    assert (entry_point.inputs[0].image.resize, entry_point.conversion_fault) == ("pad", None)


def test_core_ml_gives_the_same_answers(tmp_path):
    model = onnx_model(
        """(float[1, 3, 8, 8] picture, int64[1, 4] ids) => (float[1, 4, 4, 4] map, float[1, 4, 4] mixed, int64[1] best)
        { features = Conv<pads=[1, 1, 1, 1]>(picture, kernel)
          map = MaxPool<kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]>(features)
          tokens = Gather(table, ids)  normal = LayerNormalization(tokens, gain)  queries = MatMul(normal, w)
          keys = Transpose<perm=[0, 2, 1]>(normal)  scores = MatMul(queries, keys)  mixed = Softmax(scores)
          flat = Flatten(map)  best = ArgMax<axis=1, keepdims=0>(flat) }""",
        **{"kernel": (4, 3, 3, 3), "table": (50, 8), "gain": (8,), "w": (8, 8)},
    )
    converted = Converted(save(model, tmp_path / "model.onnx"), SourceFolder(tmp_path / "source"), python=PYTHON)
    for name, built in converted.coreml("mlmodel", "mlpackage_fp32").items():
        assert (built.status, built.unchecked_because) == ("built", None)
        assert converted.coreml_error(name) < 1e-4
