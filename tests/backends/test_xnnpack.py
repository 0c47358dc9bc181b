"""Compares XNNPACK's rules with the real runtime, using the rules for whichever release is installed. To test 1.4:

PYTHONPATH=pipeline uv run --isolated --no-project --with ai-edge-litert==1.4.0 --with pytest \\
    pytest --noconftest -m '' -k 'random or agrees' tests/backends/test_xnnpack.py tests/backends/test_dynamic.py
"""

from importlib.metadata import version

import pytest
from ai_edge_litert.interpreter import Interpreter

from litepick.backends.predict import predict
from litepick.tflite.placement import xnnpack_coverage
from litepick.tflite.reader import read_graph
from tests.support.graphs import Net
from tests.support.random_graphs import STEPS, RandomGraph

LITERT_2 = not version("ai-edge-litert").startswith("1.")


def placements(model, signature=None, compiled_model=LITERT_2):
    graph = read_graph(model)
    interpreter = Interpreter(model_content=model)
    interpreter.allocate_tensors()
    predicted = predict(graph, "xnnpack", signature=signature, compiled_model=compiled_model)
    both = (predicted, xnnpack_coverage(interpreter, graph, signature))
    return [([(left.node, left.op) for left in coverage.left_on_cpu], coverage.partitions) for coverage in both]


@pytest.mark.parametrize("graphs", [150, pytest.param(1500, marks=pytest.mark.slow)])
def test_predicted_placement_is_the_runtimes_on_random_graphs(graphs):
    partition_counts = set()
    for seed in range(graphs):
        predicted, real = placements(RandomGraph(seed, STEPS).net.build())
        assert predicted == real, f"seed {seed}"
        partition_counts.add(real[1])
    assert {0, 1, 2, 3} <= partition_counts


def test_litert_2_adds_the_logarithm_and_mixed_weights_to_what_1_4_takes():
    net = Net()
    inputs = [net.input("x", [1, 4]), net.weights([2, 4], "float16"), net.weights([2])]
    model = net.output("y", net.op("LOG", [net.op("FULLY_CONNECTED", inputs, [1, 2])])).build()
    assert placements(model, compiled_model=True)[0] == ([], 1)
    assert placements(model, compiled_model=False)[0] == ([(1, "FULLY_CONNECTED"), (2, "LOG")], 0)
    predicted, real = placements(model)
    assert predicted == real


def test_predicted_placement_is_the_runtimes_on_real_models(test_data):
    cannot_load = ("face_landmark_custom_ops", "wiki40b_lm_flex")
    for path in sorted((test_data / "models").glob("*.tflite")):
        for signature in [] if path.stem in cannot_load else read_graph(path).signatures or [None]:
            predicted, real = placements(path.read_bytes(), signature)
            assert predicted == real, path.name
