from litepick.tflite.cost import estimated_cost, own_cost, slowdown_from_plain_kernels
from litepick.tflite.reader import read_graph
from tests.support.nets import Layers


def test_a_node_costs_more_on_the_plain_kernels_and_a_reshape_after_it_has_to_copy():
    net = Layers()
    graph = read_graph(
        net.output("y", net.reshape(net.conv(net.input("x", [1, 64, 64, 8]), 8), [1, 64 * 64 * 8])).build()
    )
    main = graph.subgraph()
    on_xnnpack = own_cost(main, {0, 1})
    assert 64 * 64 * 8 * 72 < on_xnnpack < estimated_cost(graph, main)
    assert own_cost(main, {1}) > on_xnnpack * slowdown_from_plain_kernels(0) + main.nodes[0].output.size
    assert slowdown_from_plain_kernels(1) == 1 < slowdown_from_plain_kernels(0.5) < slowdown_from_plain_kernels(0)


def test_a_cnn_costs_clearly_less_in_int8_than_in_dynamic_range_and_most_in_float():
    def cost(dtype, weights):
        net = Layers()
        features = net.input("x", [1, 32, 32, 16], dtype, (0.1, 0) if dtype == "int8" else None)
        graph = read_graph(net.output("y", net.conv(features, 16, weights=weights)).build())
        return estimated_cost(graph, graph.subgraph())

    assert cost("int8", "int8") * 1.25 < cost("float32", "int8") < cost("float32", "float32") / 1.25
