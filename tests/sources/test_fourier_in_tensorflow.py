"""Models that compute their own spectrogram convert to real ops that delegates take."""

import pytest

from litepick.tflite.reader import read_graph
from litepick.tflite.spectrum import spectrogram_nodes
from tests.support import spectrogram_models


@pytest.fixture
def run(tensorflow, convert, tmp_path):
    return lambda builder: convert(tensorflow.call(builder, tmp_path)["path"], samples=tmp_path / "samples.npz")


@pytest.mark.slow
@pytest.mark.parametrize("builder", [spectrogram_models.tf_signal, spectrogram_models.keras_layers])
def test_no_complex_tensor_is_left_and_every_spectrogram_is_found(run, builder):
    result = run(builder)
    assert {name: error for name, error in result.tflite_errors().items() if not error < 1e-4} == {}
    subgraph = read_graph(result.folder.model).subgraph()
    assert not any(tensor.dtype.startswith("complex") for tensor in subgraph.tensors)
    assert {node for node in subgraph.nodes if node.op in ("SQUARE", "LOG")} <= set(spectrogram_nodes(subgraph))
    assert result.coreml("mlpackage_fp32")["mlpackage_fp32"].status == "built"
    assert result.coreml_error("mlpackage_fp32") < 1e-4


@pytest.mark.slow
def test_complex_arithmetic_gives_what_tensorflow_gives(run):
    result = run(spectrogram_models.complex_arithmetic)
    assert {name: error for name, error in result.tflite_errors().items() if not error < 1e-4} == {}
