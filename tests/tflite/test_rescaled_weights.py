import numpy as np
import pytest

from litepick.tflite.reader import read_graph
from litepick.tflite.rescaled_weights import share_rescaled_weights
from litepick.tflite.session import Session
from litepick.tflite.writer import save_graph
from tests.support.graphs import SIGNATURE, Net, build_model

UNITS, WIDTH = 48, 32
RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.normal(size=(UNITS, WIDTH)).astype(np.float32)
BY_INPUT, BY_OUTPUT = RANDOM.normal(size=WIDTH), RANDOM.normal(size=(UNITS, 1))
ROW = {"x": RANDOM.normal(size=(1, WIDTH)).astype(np.float32), "ids": np.int32([3])}


def model_with(copy, *, first="FULLY_CONNECTED", has_bias=True):
    """One node reads `WEIGHTS`, and a dense layer with a RELU reads `copy`."""
    net = Net()
    x, ids, original = net.input("x", [1, WIDTH]), net.input("ids", [1], "int32"), net.constant(WEIGHTS)
    if first == "FULLY_CONNECTED":
        net.output("first", net.op(first, [x, original, None], [1, UNITS]))
    else:
        net.output("first", net.op(first, [ids, original], [1, WIDTH], "float32"))
    operands = [x, net.constant(copy, "float32"), net.weights([UNITS]) if has_bias else None]
    net.output("second", net.op("FULLY_CONNECTED", operands, [1, UNITS], fused_activation_function="RELU"))
    return build_model([net])


def stored_matrices(model, path):
    """Shares the weights, checks that the answers stay, and returns how many matrices the file then has."""
    graph = read_graph(model)
    share_rescaled_weights(graph)
    save_graph(graph, path)
    answers = Session(path, SIGNATURE).run(ROW)
    for name, expected in Session(model, SIGNATURE).run(ROW).items():
        np.testing.assert_allclose(answers[name], expected, atol=1e-4)
    return path.stat().st_size // WEIGHTS.nbytes


@pytest.mark.parametrize("first", ["FULLY_CONNECTED", "EMBEDDING_LOOKUP"])
@pytest.mark.parametrize("has_bias", [True, False])
@pytest.mark.parametrize(
    "factors",
    [1, 0.125, BY_INPUT, BY_OUTPUT, np.maximum(BY_INPUT, 0)],
    ids=["equal", "one factor", "by input", "by output", "with zeros"],
)
def test_a_rescaled_copy_is_not_stored(factors, has_bias, first, tmp_path):
    assert stored_matrices(model_with(WEIGHTS * factors, first=first, has_bias=has_bias), tmp_path / "m.tflite") == 1


def test_weights_that_differ_only_in_their_last_value_stay_apart(tmp_path):
    other = WEIGHTS * 2
    other[-1, -1] += 0.01
    assert stored_matrices(model_with(other), tmp_path / "m.tflite") == 2
