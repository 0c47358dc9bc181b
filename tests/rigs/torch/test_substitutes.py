"""Models with ops that litert-torch cannot convert well by itself. substituted_models.py defines them."""

import numpy as np
import pytest

from litepick.records.rows import Rows
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session

pytestmark = pytest.mark.rig


@pytest.fixture
def converted(convert, exported):
    """Converts a model, and checks every output on every sample against the module that was exported."""

    def converted(name, tolerance=1e-5):
        result = convert(f"{name}.pt2", samples=exported / f"{name}_samples.npz")
        assert result.entry_point.conversion_fault is None
        ((input_name, samples),) = np.load(exported / f"{name}_samples.npz").items()
        session = Session(result.folder.model, result.entry_point.signature)
        dtype = Rows(result.entry_folder.evaluation)[0][input_name].dtype
        rows = [session.run({input_name: sample[None].astype(dtype)}) for sample in samples]
        for output, expected in np.load(exported / f"{name}_expected.npz").items():
            actual = np.concatenate([row[output] for row in rows])
            assert actual.shape == expected.shape, output
            assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max(), output
        return result

    return converted


def weighted_nodes(result):
    return [node for node in read_graph(result.folder.model).all_nodes() if node.op in ("CONV_2D", "FULLY_CONNECTED")]


def test_transposed_convolutions_sampling_and_pools(converted):
    result = converted("pictures")
    graph = read_graph(result.folder.model)
    assert max(tensor.rank for tensor in graph.all_tensors()) == 4
    assert not result.ops & {"GATHER_ND", "SELECT", "SELECT_V2", "LOGICAL_AND"}
    assert "planes.doubling" in {node.layer.partition("/")[0] for node in graph.all_nodes()}


def test_fourier_transforms_become_small_matrices(converted):
    result = converted("sounds", tolerance=1e-4)
    assert not any("complex" in tensor.dtype for tensor in read_graph(result.folder.model).all_tensors())
    assert result.folder.model.stat().st_size < 200_000  # one transform of length 400 as a single matrix takes 643 kB


def test_attention_masks_fit_in_fp16(converted):
    half_precision = converted("masks").entry_point.half_precision
    assert half_precision.safe, half_precision.detail


def test_a_mask_hides_scores_of_any_size(converted):
    converted("large_scores", tolerance=1e-4)


def test_shifts_divisions_and_bitwise_ops_read_all_64_bits(converted):
    converted("bits")


def test_recurrent_layers_are_loops_of_about_the_size_of_their_weights(converted):
    result = converted("recurrent")
    loops = [node.layer.partition("/")[0] for node in read_graph(result.folder.model).all_nodes() if node.op == "WHILE"]
    assert sorted(loops) == ["gru", "gru", "lstm", "lstm", "plain", "projected"]
    assert result.folder.model.stat().st_size < 110_000  # the weights take 69 kB


def test_a_hash_is_computed_in_64_bits_and_a_buffer_that_keeps_its_value_is_no_state(converted):
    result = converted("hashed", tolerance=5e-7)
    assert [spec.dtype for spec in result.entry_point.inputs] == ["int32"]
    assert [spec.dtype for spec in result.entry_point.outputs] == ["float32", "int32", "int32"]


def test_static_quantization_gives_integer_layers_with_the_trained_scales(converted, exported):
    result = converted("static", tolerance=0.02)
    nodes = weighted_nodes(result)
    assert len(nodes) == 8 and result.source.quantized
    assert {tensor.dtype for node in nodes for tensor in (node.input(0), node.input(1), node.output)} == {"int8"}
    assert {spec.dtype for spec in result.entry_point.inputs + result.entry_point.outputs} == {"float32"}
    trained = np.load(exported / "static_scales.npy")
    for node in nodes:
        for scale in (*node.input(1).quantization.scales, node.input(0).scale, node.output.scale):
            assert np.isclose(trained, scale, rtol=1e-6, atol=0).any(), node.layer


def test_dynamic_quantization_gives_int8_weights(converted):
    nodes = weighted_nodes(converted("dynamic", tolerance=0.03))
    assert [(node.input(0).dtype, node.input(1).dtype) for node in nodes] == [("float32", "int8")] * 6
