"""The `convert` stage on real exports, through `model.python`."""

import subprocess

import numpy as np
import pytest
from mlflow import MlflowClient

from litepick.core.errors import ModelError
from litepick.core.layout import SourceFolder
from litepick.records.rows import Rows
from litepick.tflite.reader import read_graph
from tests.support.archives import WEIGHT, Pt2
from tests.support.converting import Converted, names
from tests.support.variants import Variant

pytestmark = pytest.mark.rig


def error_against_the_module(result, exported, name):
    """The largest difference between the reference and what the module gave before it was exported."""
    samples, expected = (dict(np.load(exported / f"{name}_{suffix}.npz")) for suffix in ("samples", "expected"))
    key, rows = next(iter(samples.items()))
    errors = []
    for row, reference in zip(Rows(result.entry_folder.evaluation), Rows(result.entry_folder.reference), strict=True):
        places = [next(place for place, sample in enumerate(rows) if np.array_equal(sample, one)) for one in row[key]]
        errors += [np.abs(reference[output] - values[places]).max() for output, values in expected.items()]
    return max(errors)


def layers_of(result, op):
    return [node.layer for node in read_graph(result.folder.model).subgraphs[0].nodes if node.op == op]


def test_containers_keep_their_names_and_order(convert, exported):
    result = convert("detector.pt2", samples=exported / "detector_samples.npz")
    assert names(result.entry_point.inputs) == ["image", "state_0", "state_1", "unused"]
    assert names(result.entry_point.outputs) == ["sizes", "scores", "best", "state_0", "state_1"]
    assert result.entry_point.outputs[2].dtype == "int32"
    assert error_against_the_module(result, exported, "detector") < 1e-6
    assert result.tflite_error() < 1e-5
    assert layers_of(result, "CONV_2D") == ["stem.0", "blocks.0", "blocks.1"]
    assert layers_of(result, "FULLY_CONNECTED") == ["head"]


def test_a_transformer_with_open_dimensions(convert, exported):
    result = convert("bert.pt2", samples=exported / "bert_samples.npz")
    assert [(spec.name, spec.shape, spec.dtype) for spec in result.entry_point.inputs] == [
        ("input_ids", [1, 12], "int32"),
        ("attention_mask", [1, 12], "int32"),
    ]
    assert names(result.entry_point.outputs) == ["last_hidden_state", "pooler_output"]
    assert error_against_the_module(result, exported, "bert") < 1e-4
    assert result.tflite_error() < 1e-4
    dense = ["attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"]
    expected = {f"encoder.layer.{n}.{name}" for n in "01" for name in (*dense, "intermediate.dense", "output.dense")}
    assert sorted(layers_of(result, "FULLY_CONNECTED")) == sorted({*expected, "pooler.dense"})

    chosen = Variant(result.folder, "chosen", precision="int8", keep_float=["layer.1.attention", "pooler"]).artifact
    assert "encoder.layer.1.attention.output.dense" in chosen.float_layers
    assert not any("layer.0" in layer for layer in chosen.float_layers)
    assert (
        Variant(result.folder, "copied", precision="int8", keep_float=chosen.float_layers).artifact.sha256
        == chosen.sha256
    )


def test_a_query_that_sees_no_key_gets_zeros_as_in_pytorch(convert, exported):
    result = convert("masked.pt2", samples=exported / "masked_samples.npz")
    assert error_against_the_module(result, exported, "masked") < 1e-6
    assert result.tflite_error() < 1e-5


def test_the_reference_keeps_the_infinities_that_the_converter_replaces(convert, exported):
    result = convert("infinite.pt2", samples=exported / "infinite_samples.npz")
    assert error_against_the_module(result, exported, "infinite") < 1e-5
    assert result.tflite_error() > 0.5 and "The converter is at fault" in result.entry_point.conversion_fault
    assert "its ADD, at the layer 'limit'" in result.entry_point.conversion_fault


def test_the_reported_band_mask_is_right(convert, python, test_data, tmp_path):
    subprocess.run([python, test_data / "cases/open/torch/masked_left.py", tmp_path], check=True, timeout=300)
    (tmp_path / "samples.npz").rename(tmp_path / "model_samples.npz")
    (tmp_path / "expected.npz").rename(tmp_path / "model_expected.npz")
    result = convert(tmp_path / "model.pt2", samples=tmp_path / "model_samples.npz")
    assert error_against_the_module(result, tmp_path, "model") < 1e-6
    assert result.tflite_error() < 1e-5


def test_bfloat16_becomes_float32_and_the_example_inputs_are_never_unpickled(convert, exported):
    result = convert("half_marking.pt2", samples=exported / "half_samples.npz")
    assert (exported / "marked_by_pytorch").exists()
    assert not (exported / "mark").exists()
    assert error_against_the_module(result, exported, "half") < 1e-6
    assert result.tflite_error() < 1e-5


def test_a_pickled_weight_is_opened_only_when_allowed(convert, exported):
    with pytest.raises(ModelError, match=r"the pickled weight '0\.weight'"):
        convert("pickled_weight.pt2")
    assert not (exported / "weight_mark").exists()
    assert convert("pickled_weight.pt2", allow_stored_code=True).tflite_error() < 1e-5
    assert (exported / "weight_mark").exists()


def test_an_archive_in_mlflow(python, tmp_path, monkeypatch):
    """It is also the archive that the tests without PyTorch edit, so they start from one that works."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    client = MlflowClient()
    run = client.create_run(client.create_experiment("net", str(tmp_path / "artifacts"))).info.run_id
    client.log_artifact(run, Pt2().write(tmp_path / "model.pt2"), "net/data")
    result = Converted(f"runs:/{run}/net", SourceFolder(tmp_path / "source"), python=python)
    row, reference = Rows(result.entry_folder.evaluation)[0], Rows(result.entry_folder.reference)[0]
    assert np.allclose(reference["output"], row["x"] @ WEIGHT.T, atol=1e-5)


def test_an_op_that_does_not_convert_is_named_with_its_module(convert):
    with pytest.raises(ModelError, match=r"does not convert: aten\.linalg_eigvalsh in 'solver'"):
        convert("solver.pt2")


def test_a_dense_layer_in_float64_gets_the_way_to_export_it(convert):
    with pytest.raises(ModelError, match=r"computes in float64.*Export `model\.float\(\)`"):
        convert("double.pt2")


def test_state_that_the_converter_would_freeze_is_refused(convert):
    with pytest.raises(ModelError, match="keeps state between calls in 'total'"):
        convert("counter.pt2")


@pytest.mark.parametrize("name", ["state_dict.pt", "module.pt", "script.pt"])
def test_other_pytorch_files_get_the_export_lines(convert, name):
    with pytest.raises(ModelError, match=r"(?s)is a PyTorch model.*torch\.export\.save"):
        convert(name)
