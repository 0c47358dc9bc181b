"""Keras files and SavedModels, built here and converted for real."""

import shutil
import zipfile

import h5py
import numpy as np
import pytest
from PIL import Image

from litepick.core.errors import ConfigError, ModelError, SampleError
from litepick.tflite.reader import read_graph
from tests.support.converting import names

CLOSE = 1e-4
slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "inputs", "outputs"),
    [
        pytest.param("named_by_dict_2", ["Z-pixels.1", "ids"], ["class", "größe (m)"], marks=slow),
        ("named_by_dict_3", ["Z-pixels.1", "ids"], ["class", "größe (m)"]),
        ("sequential_2", ["photo"], ["pet"]),
        pytest.param("sequential_3", ["photo"], ["pet"], marks=slow),
        ("pixels_and_flags", ["pixels", "flag"], ["best", "scores"]),
        ("tensorflow_1", ["features"], ["scores"]),
        pytest.param("recurrent_2", ["series"], ["memory", "memory_1", "memory_2"], marks=slow),
        pytest.param("recurrent_3", ["series"], ["memory", "memory_1", "memory_2"], marks=slow),
        pytest.param("long_sequence_2", ["x"], ["y"], marks=slow),
        pytest.param("long_sequence_3", ["x"], ["y"], marks=slow),
        pytest.param("exported_lstm", ["x"], ["y"], marks=slow),
        pytest.param("keras_2_saved_lstm", ["x"], ["y"], marks=slow),
        pytest.param("images", ["x"], ["y"], marks=slow),
        pytest.param("signals", ["x"], ["y"], marks=slow),
    ],
)
def test_every_format_gives_the_sources_outputs_under_its_names(make, convert, tmp_path, name, inputs, outputs):
    model = make(name)
    result = convert(model["path"], samples=tmp_path / "samples.npz")
    source, main = result.source, read_graph(result.folder.model).subgraph()
    assert (names(source.main_entry_point.inputs), names(source.main_entry_point.outputs)) == (inputs, outputs)
    assert names(main.inputs) == inputs
    assert [tensor.dtype for tensor in source.main_entry_point.inputs] == [
        values.dtype.name for values in model["samples"].values()
    ]
    assert (source.main_entry_point.stateful, source.flex_ops, source.warnings) == (False, [], [])
    assert result.reference_error(model) < CLOSE
    assert result.tflite_error() < CLOSE
    for artifact in result.coreml("mlmodel", "mlpackage").values():
        assert artifact.status == "built", artifact.reason
        assert result.coreml_error(artifact.name) < CLOSE


@pytest.mark.parametrize("version", [2, 3])
def test_state_is_reset_between_samples(make, convert, tmp_path, version):
    model = make(f"stateful_{version}")
    result = convert(model["path"], samples=tmp_path / "samples.npz")
    assert result.entry_point.stateful
    assert max(result.reference_error(model), result.tflite_error()) < CLOSE
    assert result.coreml("mlmodel")["mlmodel"].status == "skipped"


@pytest.mark.parametrize("version", [2, 3])
def test_a_mixed_precision_model_becomes_float32(make, convert, tmp_path, version):
    model = make(f"mixed_precision_{version}")
    result = convert(model["path"], samples=tmp_path / "samples.npz")
    assert result.ops == {"FULLY_CONNECTED"}
    assert result.reference_error(model) < 1e-2
    assert "mixed_float16" in result.source.warnings[0]


@pytest.mark.parametrize("name", ["own_layers_2", "own_layers_3", "subclassed"])
def test_custom_layers_come_from_the_named_module(make, convert, tmp_path, name):
    model = make(name)
    with pytest.raises(ModelError, match=r"(Gain|Net).*model\.custom_layers"):
        convert(model["path"])
    result = convert(model["path"], samples=tmp_path / "samples.npz", custom_layers=tmp_path / "layers.py")
    assert max(result.reference_error(model), result.tflite_error()) < CLOSE


@pytest.mark.parametrize("name", ["lambda_h5_2", "lambda_h5_3", "lambda_keras_2", "lambda_keras_3"])
def test_a_nested_lambda_layer_runs_only_after_opting_in(make, convert, tmp_path, name):
    model = make(name)
    with pytest.raises(ModelError, match=r"the Lambda layer 'twice'\. .*allow_stored_code"):
        convert(model["path"])
    result = convert(model["path"], samples=tmp_path / "samples.npz", allow_stored_code=True)
    assert result.reference_error(model) < CLOSE


def test_a_saved_model_that_writes_files_is_not_run(make, convert, tmp_path):
    with pytest.raises(ModelError, match="WriteFile"):
        convert(make("writes_a_file")["path"], allow_flex=True)
    assert not (tmp_path / "written.txt").exists()


@slow
@pytest.mark.parametrize("version", [2, 3])
def test_lookup_tables_survive(make, convert, tmp_path, version):
    model = make(f"lookup_{version}")
    result = convert(model["path"], samples=tmp_path / "samples.npz")
    assert max(result.reference_error(model), result.tflite_error()) < CLOSE


def test_a_saved_models_signature_can_be_chosen(make, convert):
    path = make("two_signatures")["path"]
    guessed = convert(path).source
    assert guessed.main_entry_point.signature == "decode"
    assert "'encode'" in guessed.warnings[0]
    chosen = convert(path, signature="encode", keep_signatures=[], batch=3)
    assert list(read_graph(chosen.folder.model).signatures) == ["encode"]
    assert (chosen.entry_point.outputs[0].shape, chosen.source.warnings) == ([3, 2], [])
    with pytest.raises(ModelError, match="Did you mean 'encode'"):
        convert(path, signature="encoder")


@slow
def test_an_open_dimension_needs_samples_or_a_setting(make, convert):
    path = make("recurrent_3")["path"]
    with pytest.raises(ConfigError, match=r"'series' is \[1, -1, 3\].*model\.shapes"):
        convert(path)
    assert convert(path, shapes={"series": [2, 3]}).source.main_entry_point.inputs[0].shape == [1, 2, 3]


@slow
def test_flex_ops_are_opt_in(make, convert, tmp_path):
    model = make("needs_flex")
    with pytest.raises(ModelError, match=r"FlexRGBToHSV, in .to_hsv.\..*allow_flex"):
        convert(model["path"])
    result = convert(model["path"], samples=tmp_path / "samples.npz", allow_flex=True)
    assert result.source.flex_ops == ["FlexRGBToHSV"]
    assert not result.entry_point.half_precision.safe
    assert not result.entry_folder.ranges.exists()
    assert result.reference_error(model) < CLOSE
    assert f"no translation of {result.source.flex_ops[0]}" in result.coreml("mlmodel")["mlmodel"].reason


def test_randomness_at_inference_is_pointed_out(make, convert):
    assert "random numbers" in convert(make("noisy")["path"]).source.warnings[0]


def test_all_ops_that_cannot_be_converted_are_named(make, convert):
    with pytest.raises(ModelError, match="BesselI0e, Erfinv, Ndtri"):
        convert(make("needs_other_ops")["path"])


def test_the_format_comes_from_the_contents_not_the_name(make, convert, tmp_path):
    misnamed = shutil.copyfile(make("sequential_2")["path"], tmp_path / "modèle final (2).keras")
    misnamed.chmod(0o444)
    assert convert(misnamed).source.name == "modele_final_2"


@pytest.mark.parametrize("group", ["layers\\", "_layer_checkpoint_dependencies/", "_layer_checkpoint_dependencies\\"])
def test_keras_2_files_from_windows_and_from_2_13(make, convert, tmp_path, group):
    model = make("named_by_dict_2")
    with zipfile.ZipFile(model["path"]) as archive:
        archive.extractall(tmp_path / "parts")
    with h5py.File(tmp_path / "parts/model.weights.h5", "r+") as weights:
        for name in list(weights["layers"]):
            weights.move(f"layers/{name}", group + name)
        del weights["layers"]
    old = shutil.make_archive(tmp_path / "old", "zip", tmp_path / "parts")
    assert convert(old, samples=tmp_path / "samples.npz").reference_error(model) < CLOSE


def test_a_saved_model_without_its_variables(make, convert):
    path = make("two_signatures")["path"]
    shutil.rmtree(path / "variables")
    with pytest.raises(ModelError, match="variables/"):
        convert(path)


@slow
@pytest.mark.parametrize("name", ["rescaling_2", "rescaling_3", "exported_rescaling", "halving"])
def test_a_model_that_divides_by_255_first_takes_pictures_as_they_are(make, convert, tmp_path, name):
    (pictures := tmp_path / "pictures").mkdir()
    for level in (0, 90, 180, 255):
        Image.new("RGB", (6, 6), (level, 0, 255)).save(pictures / f"{level}.png")
    if name == "halving":
        with pytest.raises(SampleError, match="does not say what range"):
            convert(make(name)["path"], samples=pictures)
    else:
        assert convert(make(name)["path"], samples=pictures).source.main_entry_point.inputs[0].image.range == (0, 255)


def test_weights_that_keras_quantized_keep_their_integers_and_scales(make, convert, tmp_path):
    model = make("quantized_by_keras")
    result = convert(model["path"], samples=tmp_path / "samples.npz")
    graph = read_graph(result.folder.model)
    assert {tensor.dtype for tensor in graph.all_tensors() if tensor.is_constant and tensor.size > 256} == {"int8"}
    head = [node for node in graph.all_nodes() if node.op == "FULLY_CONNECTED"][-1].input(1)
    np.testing.assert_array_equal(head.values(), model["integers"])
    np.testing.assert_allclose(head.quantization.scales, model["scales"], rtol=1e-3)
    assert result.source.quantized
    assert result.reference_error(model) < CLOSE
    assert result.tflite_error() < 0.03


def test_variables_that_only_get_their_own_value_back_are_no_state(make, convert, tmp_path):
    model = make("xla_returns_its_variables")
    result = convert(model["path"], samples=tmp_path / "samples.npz")
    assert not result.entry_point.stateful
    assert result.reference_error(model) < CLOSE and result.tflite_error() < CLOSE


@slow
@pytest.mark.parametrize("name", ["xla_keeps_a_running_peak", "xla_copies_another_variable"])
def test_a_variable_that_can_get_another_value_stays_state(make, convert, tmp_path, name):
    result = convert(make(name)["path"], samples=tmp_path / "samples.npz")
    writes = [node for node in read_graph(result.folder.model).subgraphs[0].nodes if node.op == "ASSIGN_VARIABLE"]
    assert result.entry_point.stateful and len(writes) == 1
