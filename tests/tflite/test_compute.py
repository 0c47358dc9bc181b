import pytest

from litepick.tflite.compute import compute_share, work_per_node
from litepick.tflite.reader import read_graph
from tests.support.graphs import Net, build_model, loop


def test_counts_multiply_accumulates_and_nothing_for_unpacking():
    net = Net()
    features = net.conv(net.input("x", [1, 8, 8, 3]), 4, weights="float16")
    net.op("RELU", [net.dense(net.reshape(features, [1, 256]), 10)])
    graph = read_graph(net.build())
    assert work_per_node(graph, graph.subgraph()) == [0, 8 * 8 * 4 * 27, 0, 2560, 10]


def test_a_loop_counts_its_body_for_every_turn():
    graph = read_graph(build_model(loop(turns=20)))
    one_turn = 1 + 1 + 16
    assert work_per_node(graph, graph.subgraph()) == [20 * one_turn, 4]
    assert compute_share(graph, graph.subgraph(), [1], inner={2: {1}}) == pytest.approx((4 + 20 * 16) / 364)


def test_real_models(test_data):
    mobilenet = read_graph(test_data / "models" / "mobilenet_v1_025_float.tflite")
    # The model's paper gives 41 million multiply-accumulates.
    assert sum(work_per_node(mobilenet, mobilenet.subgraph())) == pytest.approx(41e6, rel=0.01)
    lstm = read_graph(test_data / "models" / "mnist_lstm_stateful.tflite")
    assert compute_share(lstm, lstm.subgraph(), [0]) > 0.9
