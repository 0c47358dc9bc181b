import numpy as np
import pytest

from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.variants.compile.shallow_convolutions import pad_channels
from tests.support.compiling import audio_net
from tests.support.graphs import SIGNATURE


@pytest.mark.parametrize(
    ("dtype", "weights"), [("float32", None), ("float32", "float16"), ("int8", None), ("uint8", None)]
)
def test_padding_changes_no_answer(tmp_path, dtype, weights):
    model, padded = audio_net(dtype, weights, channels=3).write(tmp_path / "in.tflite"), tmp_path / "out.tflite"
    assert pad_channels(model, SIGNATURE, padded) == ["first", "second"]
    subgraph = read_graph(padded).subgraph(SIGNATURE)
    assert [node.input().shape[3] for node in subgraph.nodes if node.op == "CONV_2D"] == [8, 8]
    assert all(subgraph.consumers[node.output] or node.output in subgraph.outputs for node in subgraph.nodes)
    row = {"x": np.float32(np.random.default_rng(0).uniform(0, 1, [1, 20, 10, 3]))}
    before, after = (Session(file, SIGNATURE, xnnpack=False).run(row) for file in (model, padded))
    for name, values in before.items():
        assert values.std() > 0.5
        np.testing.assert_allclose(after[name], values, atol=1e-5)


@pytest.mark.parametrize("safe", [{"kernel": (8, 8)}, {"channels": 5}, {"stride": 1}])
def test_other_convolutions_are_left_alone(tmp_path, safe):
    assert not pad_channels(audio_net(**safe).write(tmp_path / "in.tflite"), SIGNATURE, tmp_path / "out.tflite")
