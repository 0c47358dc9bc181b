"""All that happens to an ONNX file before onnx2tf is needed."""

import json
import os
import random
import subprocess
import sys

import numpy as np
import onnx
import pytest

from litepick.config.model import ModelSettings
from litepick.core.errors import ConfigError, LitepickError, ModelError
from litepick.core.files import sha256
from litepick.records.source import TensorSpec
from litepick.sources import onnx as onnx_source
from litepick.sources.kinds import format_of
from litepick.sources.libraries import versions_for
from litepick.sources.onnx.files import sha256_with_weights, weight_files
from litepick.sources.onnx.metadata import read_card
from litepick.sources.onnx.model import OnnxModel
from litepick.sources.origin import Origin
from tests.support.onnx_models import dense_model, one_op, onnx_model, save

ROW = {"x": np.ones((1, 20), "float32")}
TWO_SEQUENCES = "(float[batch, length] a, float[batch, length] b) => (float[batch, n] y)"


def load(path, **settings):
    return OnnxModel(Origin(path, path.name, "model"), ModelSettings(**settings))


@pytest.fixture
def loaded(tmp_path):
    return lambda model, **settings: load(save(model, tmp_path / "model.onnx"), **settings)


def with_weights_at(location, folder):
    path = save(dense_model(), folder / "model/model.onnx", "weights.bin")
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize("name", ["model.onnx", "MODEL.ONNX", "download", "model.json", "model.tflite"])
def test_a_model_is_known_by_its_contents(tmp_path, name):
    path = save(dense_model(), tmp_path / name)
    assert (format_of(path), load(path).inputs[0].shape) == ("onnx", [-1, 20])
    assert sha256_with_weights(path) == sha256(path)


def test_external_weights_give_the_same_answers_and_count_in_the_hash(tmp_path, loaded):
    path = save(dense_model(), tmp_path / "other/model.onnx", "weights é.bin")
    weights = path.with_name("weights é.bin")
    os.link(weights, tmp_path / "as in the cache of dvc")
    assert weight_files(path) == [weights]
    assert np.array_equal(load(path).run(ROW)["y"], loaded(dense_model()).run(ROW)["y"])
    before = sha256_with_weights(path)
    weights.write_bytes(bytes(weights.stat().st_size))
    assert sha256_with_weights(path) != before


def test_a_model_and_its_weights_may_both_be_links_into_a_cache(tmp_path):
    save(dense_model(), tmp_path / "blobs/model.onnx", "weights.bin")
    (tmp_path / "snapshot").mkdir()
    for name in ("model.onnx", "weights.bin"):
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{name}")
    assert load(tmp_path / "snapshot/model.onnx").run(ROW)["y"].shape == (1, 30)


@pytest.mark.parametrize("location", ["../other.bin", "a/../../other.bin", "{folder}/other.bin", "link.bin", "", "a\0"])
def test_weights_outside_the_models_folder_are_refused(tmp_path, location):
    path = with_weights_at(location.format(folder=tmp_path), tmp_path)
    (tmp_path / "other.bin").write_bytes(bytes(2400))
    path.with_name("link.bin").symlink_to("../other.bin")
    for read in (weight_files, load):
        with pytest.raises(ModelError, match="outside the model's folder"):
            read(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "weights.bin, which does not exist. Copy that file too"),
        (bytes(100), "weights.bin is too short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "weights.bin is a Git LFS pointer"),
    ],
)
def test_incomplete_weights_are_named(tmp_path, content, message):
    path = with_weights_at("weights.bin", tmp_path)
    path.with_name("weights.bin").unlink()
    if content:
        path.with_name("weights.bin").write_bytes(content)
    with pytest.raises(ModelError, match=message):
        load(path)


def test_other_weights_make_convert_run_again_and_configure_imports_no_numpy(project):
    save(dense_model(), project.folder / "models/model.onnx", "weights.bin")
    project.edit("params.yaml", "models/tiny.tflite", "models/model.onnx")

    def fingerprint():
        project.run("litepick", "stage", "configure")
        return json.loads((project.folder / "build/config/convert.json").read_text())

    before = fingerprint()
    (project.folder / "models/weights.bin").write_bytes(bytes(2400))
    assert fingerprint()["files"] != before["files"]
    program = "import sys, litepick.sources.libraries; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_damaged_file_loads_or_gets_a_clear_error(tmp_path):
    whole = onnx_model("(float[1, 2] x) => (float[1, 2] y) { y = Add(x, b) }", b=(2,)).SerializeToString()
    path, rng = tmp_path / "model.onnx", random.Random(0)
    for length in range(1, len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ModelError, match="cut off or damaged"):
            load(path)
    refused = 0
    for _ in range(300):
        mutated = bytearray(whole)
        mutated[rng.randrange(len(whole))] = rng.randrange(256)
        path.write_bytes(mutated)
        try:
            load(path)
        except LitepickError:
            refused += 1
    assert refused > 150


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x) }", "output 'y' .* type sequence.*zipmap"),
        ("(map(int64, float) x) => (float[2] y) { y = Identity(x) }", "input 'x' .* type map"),
        ("(string[2] x) => (float[2] y) { y = Cast<to=1>(x) }", "takes text in 'x'"),
        ("(float[2] x) => (string[2] y) { y = Cast<to=8>(x) }", "returns text in 'y'"),
        ("(float[2] x) => (float[2] y) { y = my.ops.Warp(x) }", "my.ops.Warp, in 'y_layer'"),
        ("(float[2] x) => (float[2] y) { y = NoSuchOp(x) }", "ONNX Runtime cannot load model.onnx: .*NoSuchOp"),
        (
            "(float[2] x, float s) => (float[2] y) { q = QuantizeLinear(x, s)  y = DequantizeLinear(q, s) }",
            "quantized already: it has QuantizeLinear and DequantizeLinear.*Give the float model",
        ),
    ],
)
def test_what_cannot_ship_is_refused_by_name(loaded, text, message):
    with pytest.raises(ModelError, match=message):
        loaded(onnx_model(text))


def test_weights_that_are_listed_as_inputs_are_not_inputs(loaded):
    model = onnx_model("(float[1, 2] x, float[2] b) => (float[1, 2] y) { y = Add(x, b) }", 8, b=np.float32([1, 2]))
    model.ir_version = 3
    source = loaded(model)
    assert [spec.name for spec in source.inputs] == ["x"]
    assert source.run({"x": np.float32([[1, 1]])})["y"].tolist() == [[2, 3]]


def test_int64_becomes_int32_unless_an_answer_does_not_fit(loaded):
    source = loaded(onnx_model("(int64[1] ids) => (int64[1] y) { y = Mul(ids, ids) }"))
    assert source.inputs[0].dtype == "int32"
    assert source.warnings == ["The shipped files have int32 where the ONNX model has int64: 'ids' and 'y'."]
    assert source.run({"ids": np.int32([3])})["y"].dtype == "int32"
    assert source.run({"ids": np.int32([2**20])})["y"].tolist() == [2**40]


def test_a_half_precision_model_is_judged_in_float32(loaded):
    text = "(float16[1] x) => (float16[1] y) { half = Cast<to=10>(x)  y = Add(half, b) }"
    source = loaded(onnx_model(text, b=np.float16([2048])))
    assert (source.inputs[0].dtype, "16-bit floats" in source.warnings[0]) == ("float32", True)
    assert source.run({"x": np.float32([0.25])})["y"].tolist() == [2048.25]


@pytest.mark.parametrize(("given", "other"), [([7], [-1, 7]), ([2, 7], [2, 7])])
def test_a_size_for_one_input_fixes_the_same_named_dimension_in_the_others(loaded, given, other):
    source = loaded(onnx_model(TWO_SEQUENCES + " { y = Add(a, b) }"), shapes={"a": given})
    assert [spec.shape for spec in source.inputs] == [[-1, -1], other]


def test_two_sizes_for_one_named_dimension_are_refused_if_the_model_cannot_run_them(loaded, tmp_path):
    inputs = [TensorSpec(name=name, shape=[1, size], dtype="float32") for name, size in (("a", 3), ("b", 4))]
    with pytest.raises(ConfigError, match=r"'length' is 3 in 'a' and 4 in 'b'\. Give it one size"):
        loaded(onnx_model(TWO_SEQUENCES + " { y = Add(a, b) }")).write_float(inputs, tmp_path, tmp_path / "out")


def test_an_input_of_unknown_rank_needs_its_whole_shape(loaded):
    with pytest.raises(ConfigError, match="does not state the shape of its input 'x'"):
        loaded(one_op("Relu(x)", "[]"))
    assert loaded(one_op("Relu(x)", "[]"), shapes={"x": [1, 5]}).inputs[0].shape == [1, 5]


def test_each_inner_tensor_comes_with_the_layer_that_reads_it(loaded):
    source = loaded(onnx_model("(float[1] x) => (float[1] y) { a = Neg(x)  y = Mul(a, w) }", w=(1,)))
    inner = source.intermediates({"x": np.float32([2])})
    assert [(layer, values.tolist()) for layer, values in inner] == [("a_layer", [2]), ("y_layer", [-2])]


@pytest.mark.parametrize(
    ("metadata", "labels"),
    [
        ({"names": "{1: \"o'clock\", 0: 'été'}"}, ["été", "o'clock"]),
        ({"id2label": '{"0": "no", "1": "\\ud83d\\ude00"}'}, ["no", "😀"]),
        ({"names": "a model", "classes": '["cat", "dog"]'}, ["cat", "dog"]),
        ({"names": "{0: 'cat', 2: 'dog'}"}, None),
        ({"labels": "[1, 2]"}, None),
        ({"labels": "list('ab')"}, None),
        ({"labels": "[" * 10_000}, None),
    ],
)
def test_class_names_come_from_the_metadata(tmp_path, metadata, labels):
    assert read_card(save(dense_model(metadata), tmp_path / "model.onnx")).labels == labels


@pytest.mark.parametrize(("task", "resize"), [("classify", "crop"), ("detect", "pad")])
def test_ultralytics_metadata_gives_the_preprocessing(tmp_path, task, resize):
    metadata = {"task": task, "imgsz": "[480, 640]"}
    assert read_card(save(dense_model(metadata), tmp_path / "model.onnx")).picture is None
    picture = read_card(save(dense_model(metadata | {"author": "Ultralytics"}), tmp_path / "model.onnx")).picture
    assert (picture.size, picture.resize, picture.range) == ((480, 640), resize, (0, 1))


@pytest.mark.parametrize(
    ("metadata", "shapes", "form"),
    [
        ({}, [[1, 7, 8400]], "yolov8"),
        ({"end2end": "False", "args": "{'nms': False}"}, [[0, 7, 0]], "yolov8"),
        ({"end2end": "True"}, [[1, 300, 6]], "end_to_end"),
        ({"args": "{'batch': 1, 'nms': True}"}, [[1, 300, 6]], "end_to_end"),
        ({}, [[1, 300, 6]], None),
        ({}, [[1, 300, 7]], None),
        ({}, [[4, 7, 8400]], None),
        ({"task": "pose"}, [[1, 7, 8400]], None),
        ({"author": "Someone"}, [[1, 7, 8400]], None),
    ],
)
def test_boxes_are_decoded_only_if_the_metadata_and_the_output_agree(tmp_path, metadata, shapes, form):
    usual = {"author": "Ultralytics", "task": "detect", "names": "{0: 'a', 1: 'b', 2: 'c'}"}
    assert read_card(save(dense_model(usual | metadata), tmp_path / "model.onnx"), shapes).detector_form == form


@pytest.mark.parametrize(
    ("version", "message"), [(None, "has no onnx2tf"), ("1.29.24", "has onnx2tf 1.29.24, .* before 3.12, .* too old")]
)
def test_without_the_converter_the_error_has_the_commands_that_install_it(tmp_path, version, message):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    if version:
        folder = next(tmp_path.glob("env/lib/*/site-packages")) / "onnx2tf.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Name: onnx2tf\nVersion: {version}\n")
    path, python = save(dense_model(), tmp_path / "model.onnx"), str(tmp_path / "env")
    with pytest.raises(ConfigError, match=message) as error:
        onnx_source.load(Origin(path, "model.onnx", "model"), ModelSettings(python=python), tmp_path)
    assert str(error.value).splitlines()[1:] == [
        "    python3.12 -m venv ~/onnx2tf",
        "    ~/onnx2tf/bin/pip install onnx2tf==2.6.9",
        "    litepick run 'model.python=~/onnx2tf'",
    ]
    versions = versions_for(str(path), python)
    assert (versions["onnx2tf"], versions["onnx"]) == (version, onnx.__version__)
