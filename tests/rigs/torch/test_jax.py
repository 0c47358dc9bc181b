"""Keras on JAX. It is tested here because litert-torch brings JAX."""

import subprocess

import pytest

from litepick.core.layout import SourceFolder
from litepick.tflite.reader import read_graph
from tests.support.converting import Converted

pytestmark = pytest.mark.rig


def test_a_saved_model_from_jax_converts_as_its_keras_file_does(environments, test_data, tmp_path):
    script = test_data / "cases/open/keras_on_jax.py"
    subprocess.run([environments / "torch-extra/bin/python", script, tmp_path], check=True, timeout=600)
    result = Converted(tmp_path / "saved_model", SourceFolder(tmp_path / "source"), samples=tmp_path / "samples.npz")
    assert not result.entry_point.stateful and result.tflite_error() < 1e-5
    assert [node.op for node in read_graph(result.folder.model).all_nodes()] == [
        *("CONV_2D", "MAX_POOL_2D", "DEPTHWISE_CONV_2D", "CONV_2D", "AVERAGE_POOL_2D"),
        *("RESHAPE", "FULLY_CONNECTED", "SOFTMAX"),
    ]
    assert result.coreml("mlmodel")["mlmodel"].status == "built"
    assert result.coreml_error("mlmodel") < 1e-4
