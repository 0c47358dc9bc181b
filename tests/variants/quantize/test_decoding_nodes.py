"""Which nodes count as a detector's decoding, and so stay in float."""

import pytest

from litepick.tflite.reader import read_graph
from litepick.variants.quantize.last_layers import box_decoding_nodes
from tests.support.nets import Layers


def best_rows(net, table):
    scores = net.reduce("REDUCE_MAX", table, [2], keep_dims=False)
    best, places = net.tensor([1, 4]), net.tensor([1, 4], "int32")
    net.node("TOPK_V2", [scores, net.constant(4, "int32")], [best, places])
    return net.op("GATHER", [table, places], [1, 4, table.shape[2]], axis=1, batch_dims=1)


@pytest.mark.parametrize("layer", [lambda net, x: net.linear(x, 8), lambda net, x: net.matmul(x, net.weights([8, 8]))])
@pytest.mark.parametrize(("ranks_last", "expected"), [(True, ["GATHER", "REDUCE_MAX", "TOPK_V2"]), (False, [])])
def test_only_a_ranking_after_all_the_layers_stays_in_float(layer, ranks_last, expected):
    net = Layers()
    # RT-DETR chooses its queries like this, and a mixture of experts its experts.
    chosen = best_rows(net, layer(net, net.input("x", [1, 16, 8])))
    decoded = layer(net, net.op("TANH", [layer(net, chosen)]))
    main = read_graph(net.output("y", best_rows(net, decoded) if ranks_last else decoded).build()).subgraph()
    assert sorted(main.nodes[index].op for index in box_decoding_nodes(main)) == expected
