"""Models that still have the wrappers of tensorflow-model-optimization. `.ci/rigs/toolkit.sh` installs it."""

import itertools

import pytest

from litepick.core.errors import ModelError
from litepick.tflite.reader import read_graph
from tests.support.awkward_models import with_toolkit

pytestmark = pytest.mark.rig


def test_a_quantized_keras_archive_is_refused_with_the_formats_that_work(tensorflow, convert, tmp_path):
    with pytest.raises(ModelError, match=r"cannot read back from a \.keras file.*\.h5 file or a SavedModel"):
        convert(tensorflow.call(with_toolkit, tmp_path, "quantize", ".keras")["path"])


def test_the_reported_h5_file(convert, test_data):
    result = convert(test_data / "cases/qat.h5", samples=test_data / "cases/qat.npz")
    assert result.source.quantized
    assert result.tflite_error() < 0.02


@pytest.mark.parametrize(
    ("technique", "suffix"),
    [("quantize", ".h5"), ("quantize", ""), *itertools.product(["prune", "cluster"], [".h5", ".keras", ""])],
)
def test_the_wrappers_leave_nothing_in_the_file(tensorflow, convert, tmp_path, technique, suffix):
    model = tensorflow.call(with_toolkit, tmp_path, technique, suffix)
    result = convert(model["path"], samples=tmp_path / "samples.npz")
    ops = [node.op for node in read_graph(result.folder.model).subgraph().nodes]
    layers = ["CONV_2D", "RESHAPE", "FULLY_CONNECTED"]
    assert ops == (["QUANTIZE", *layers, "DEQUANTIZE"] if technique == "quantize" else layers)
    assert result.reference_error(model) < 1e-4
    assert result.tflite_error() < (0.1 if technique == "quantize" else 1e-4)
