"""Keras models and SavedModels that the stock converter refuses or gets wrong."""

import json
import re

import h5py
import numpy as np
import pytest

from litepick.core.errors import ModelError
from litepick.records.rows import Rows
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from tests.support import awkward_models as models

CLOSE = 1e-4
slow = pytest.mark.slow


@pytest.fixture
def run(tensorflow, convert, tmp_path):
    """Builds a model and converts it on its samples. Returns the result, and what the builder said."""

    def build_and_convert(builder, *arguments, **settings):
        model = tensorflow.call(builder, tmp_path, *arguments)
        return convert(model["path"], samples=tmp_path / "samples.npz", **settings), model

    return build_and_convert


@slow
@pytest.mark.parametrize("builder", [models.arithmetic, models.pictures])
def test_built_in_forms_give_what_tensorflows_own_ops_give(run, builder):
    result, _ = run(builder)
    assert {name: error for name, error in result.tflite_errors().items() if not error < 1e-5} == {}


@pytest.mark.parametrize(
    ("version", "suffix"),
    [(3, ".keras"), *(pytest.param(*case, marks=slow) for case in [(2, ".keras"), (2, ""), (3, "")])],
)
def test_lookup_and_preprocessing_layers_need_no_flex(run, version, suffix):
    result, model = run(models.tabular, version, suffix)
    assert (result.source.flex_ops, result.entry_point.stateful, result.source.warnings) == ([], False, [])
    assert max(result.reference_error(model), result.tflite_error()) < CLOSE


def test_a_layer_with_no_built_in_form_is_named_with_its_way_out(run):
    with pytest.raises(ModelError, match=r"in '[^']*buckets[^']*'.*Hash in the app.*allow_flex"):
        run(models.hashed)


def test_the_layer_at_which_the_converter_gives_up_is_named(run):
    with pytest.raises(ModelError, match=r"cannot convert the model: .*, in 'counter'\. Write"):
        run(models.unconvertible)


@pytest.mark.parametrize("version", [pytest.param(2, marks=slow), 3])
def test_text_gets_one_refusal_whose_advice_works(tensorflow, convert, tmp_path, version):
    path = tensorflow.call(models.reads_text, tmp_path, version, ".keras")
    with pytest.raises(ModelError, match=r"text in 'line', read by 'words'.*Take the tokenizer") as refusal:
        convert(path, allow_flex=True)
    advice = re.search("`(.*)`", str(refusal.value))[1]
    result = convert(tensorflow.call(models.save_as_advised, path, version, advice))
    assert [tensor.shape for tensor in result.entry_point.inputs] == [[1, 1], [1, 3]]
    assert result.tflite_error() < CLOSE


@slow
def test_text_in_a_saved_model(tensorflow, convert, tmp_path):
    with pytest.raises(ModelError, match=r"text in 'line', read by '[^']*words'"):
        convert(tensorflow.call(models.reads_text, tmp_path, 2, ""))


@slow
@pytest.mark.parametrize("builder", [models.ops_as_layers, models.tensorflow_1_table])
def test_the_file_gives_what_the_model_gave_where_it_was_made(run, builder):
    result, model = run(builder)
    assert max(result.reference_error(model), result.tflite_error()) < CLOSE


@slow
@pytest.mark.parametrize(("version", "policy"), [(2, "mixed_float16"), (3, "mixed_bfloat16"), (3, "float16")])
def test_a_half_precision_saved_model_becomes_float32(run, version, policy):
    result, model = run(models.half_precision_saved_model, version, policy)
    assert {tensor.dtype for tensor in [*result.entry_point.inputs, *result.entry_point.outputs]} == {"float32"}
    assert "CAST" not in result.ops
    assert result.reference_error(model) < 0.03
    assert result.tflite_error() < CLOSE
    assert "converted in float32" in result.source.warnings[0]


@pytest.mark.parametrize(
    ("kind", "shapes"),
    [
        ("plain", {"boxes": [1, 8, 4], "count": [], "scores": [8], "z": [8], "count_1": [1]}),
        pytest.param("soft", {"boxes": [8, 4], "scores": [8], "count": [1]}, marks=slow),
        pytest.param("masked", {"boxes": [12, 4], "scores": [12], "count": [1]}, marks=slow),
        ("masked_first", {"boxes": [1, 8, 4], "scores": [8], "z": [8], "count": [1]}),
    ],
)
def test_a_varying_number_of_detections_is_padded_and_counted(run, kind, shapes):
    result, _ = run(models.detector, kind)
    assert {tensor.name: tensor.shape for tensor in result.entry_point.outputs} == shapes
    reference, count = Rows(result.entry_folder.reference), list(shapes)[-1]
    assert len({int(row[count][0]) for row in reference}) > 1
    assert all(np.count_nonzero(row["scores"]) == row[count][0] for row in reference)
    assert result.tflite_error() < CLOSE
    tensors = read_graph(result.folder.model).subgraph().tensors
    assert all(-1 not in tensor.shape_signature for tensor in tensors)
    assert f"{count!r} says how many" in result.source.warnings[0]


@pytest.mark.parametrize("kind", ["combined", pytest.param("combined_by_class", marks=slow)])
def test_combined_suppression_needs_no_flex(run, kind):
    result, _ = run(models.detector, kind)
    assert len({int(row["valid_detections"][0]) for row in Rows(result.entry_folder.reference)}) > 1
    assert result.tflite_error() < CLOSE
    assert result.source.warnings == []


def test_an_output_that_cannot_be_padded_is_refused_with_its_layer(run):
    with pytest.raises(ModelError, match=r"'scores' is .*the layer 'suppress.*combined_non_max_suppression"):
        run(models.detector, "doubled")


@pytest.mark.parametrize("builder", [models.needless_state, pytest.param(models.exported_with_dropout, marks=slow)])
def test_state_that_no_answer_depends_on_is_dropped(run, builder):
    result, model = run(builder)
    assert (result.entry_point.stateful, result.source.warnings) == (False, [])
    assert max(result.reference_error(model), result.tflite_error()) < CLOSE


def test_state_that_changes_the_answers_stays_and_is_shared_with_its_reset_signature(run):
    result, _ = run(models.counts_its_calls)
    assert result.entry_point.stateful
    interpreter = Session(result.folder.model, "serving_default").interpreter
    step, reset = (interpreter.get_signature_runner(key) for key in ("serving_default", "reset"))
    ones = np.ones((1, 4), np.float32)
    assert [step(x=ones)["y"][0, 0] for _ in range(2)] == [1, 2]
    reset(x=np.array(0, np.float32))
    assert step(x=ones)["y"][0, 0] == 1


def test_trained_ranges_give_an_int8_file_with_float_edges(run):
    result, _ = run(models.fake_quantized)
    first, dense, last = read_graph(result.folder.model).subgraph().nodes
    assert (first.op, dense.op, last.op) == ("QUANTIZE", "FULLY_CONNECTED", "DEQUANTIZE")
    assert (dense.output.dtype, dense.output.scale) == ("int8", pytest.approx(12.75 / 255))
    assert result.source.quantized
    assert result.tflite_error() < 0.02


def test_the_toolkit_is_named_when_a_file_needs_it(convert, tmp_path):
    config = {"class_name": "Sequential", "config": {"layers": [{"class_name": "PruneLowMagnitude", "config": {}}]}}
    with h5py.File(tmp_path / "pruned.h5", "w") as file:
        file.attrs["model_config"] = json.dumps(config)
    with pytest.raises(ModelError, match=r"PruneLowMagnitude.*pip install tensorflow-model-optimization"):
        convert(tmp_path / "pruned.h5")


def test_other_signatures_ship_in_the_same_file_if_they_can(run, convert):
    result, model = run(models.many_signatures)
    graph = read_graph(result.folder.model)
    assert {key: signature.subgraph for key, signature in graph.signatures.items()} == {
        "serving_default": 0,
        "again": 1,
    }
    assert result.folder.model.stat().st_size < 1.5 * 64 * 64 * 4
    assert not result.entry_point.stateful
    x = model["samples"]["x"][:1]
    judged = Session(result.folder.model, "serving_default").run({"x": x})["y"]
    np.testing.assert_allclose(Session(result.folder.model, "again").run({"given": x})["y"], np.tanh(judged), atol=1e-5)
    left_out = [re.search("Left out.*?'(.*?)'", warning)[1] for warning in result.source.warnings[:3]]
    assert left_out == ["any_length", "text", "train"]
    assert list(read_graph(convert(model["path"], keep_signatures=[]).folder.model).signatures) == ["serving_default"]
    with pytest.raises(ModelError, match="keep_signatures: 'text' cannot be kept"):
        convert(model["path"], keep_signatures=["text"])
    with pytest.raises(ModelError, match="Did you mean 'again'"):
        convert(model["path"], keep_signatures=["agian"])


def test_a_wrong_conversion_is_blamed_on_the_converter_and_located(run):
    result, _ = run(models.wrongly_fused)
    assert re.search(
        "converter is at fault.*'y'.*L2_NORMALIZATION, at the layer 'embed'", result.entry_point.conversion_fault
    )


@pytest.mark.parametrize("dtype", ["float64", pytest.param("float16", marks=slow)])
def test_the_reference_is_not_the_float32_copy_where_that_answers_otherwise(run, dtype):
    result, model = run(models.needs_its_own_type, dtype)
    assert result.reference_error(model) < CLOSE
    assert result.tflite_error() > 0.2 and result.entry_point.conversion_fault


@slow
def test_the_reference_is_not_the_unrolled_copy(run, tmp_path):
    result, model = run(models.differs_when_unrolled, custom_layers=tmp_path / "layers.py")
    assert result.reference_error(model) < CLOSE
    assert result.tflite_error() > 0.2 and result.entry_point.conversion_fault
