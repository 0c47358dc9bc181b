"""Dense layers that a converter from ONNX left in parts."""

import pytest

from litepick.tflite.reader import read_graph
from litepick.variants.parents import REWRITTEN
from litepick.variants.rewrite.editing import apply_rule
from litepick.variants.rewrite.equivalence import find_difference
from litepick.variants.rewrite.loading import load
from litepick.variants.rewrite.matching import NoMatch
from litepick.variants.rewrite.rules.dense import add_as_bias, fuse_rectifier
from litepick.variants.rewriting import Rewrite, _rewrite
from tests.support.nets import Layers


def matches_last_node(rule, net, folder):
    working = load(read_graph(net.write(folder / "model.tflite")).subgraph())
    try:
        apply_rule(working, working.nodes[-1], rule)
    except NoMatch:
        return False
    return True


def test_a_transformer_gets_dense_layers_although_that_raises_no_delegates_share(tmp_path):
    net = Layers()
    x = net.gather_rows(net.weights([50, 16]), net.input("ids", [1, 8], "int32"))
    for _ in range(3):
        x = net.layer_norm(net.binary("ADD", net.weights([16]), net.matmul(x, net.kernel([16, 16], 16))))
    source = net.output("y", x).write(tmp_path / "model.tflite")
    (signature,) = read_graph(source).signatures
    _rewrite(source, signature, Rewrite((2, 17), timeout_s=60), tmp_path)
    rewritten = tmp_path / REWRITTEN / "model.tflite"
    layers = [node for node in read_graph(rewritten).all_nodes() if node.op in ("FULLY_CONNECTED", "BATCH_MATMUL")]
    assert [(node.op, node.input(2).shape) for node in layers] == [("FULLY_CONNECTED", (16,))] * 3
    assert find_difference(source, rewritten) is None


@pytest.mark.parametrize(
    ("product_shape", "added_shape", "holds"),
    [
        ([1, 4, 4], [4], True),
        ([1, 4, 4], [1, 1, 4], True),
        ([1, 4, 4], [4, 1], False),
        ([1, 4, 4], [4, 4], False),
        ([1, 2, 8], [8], False),
    ],
)
def test_only_a_constant_with_one_value_for_each_unit_becomes_a_bias(tmp_path, product_shape, added_shape, holds):
    net = Layers()
    product = net.reshape(net.linear(net.input("x", [1, 4, 3]), 4, bias=False), product_shape)
    net.output("y", net.binary("ADD", product, net.weights(added_shape)))
    assert matches_last_node(add_as_bias, net, tmp_path) == holds


@pytest.mark.parametrize(("rule", "op"), [(add_as_bias, "ADD"), (fuse_rectifier, "RELU")])
def test_a_layer_whose_result_is_also_an_output_stays_as_it_is(tmp_path, rule, op):
    net = Layers()
    product = net.linear(net.input("x", [1, 3]), 4, bias=False)
    net.output("y", net.op(op, [product, net.weights([4])] if op == "ADD" else [product]))
    assert matches_last_node(rule, net, tmp_path)
    assert not matches_last_node(rule, net.output("product", product), tmp_path)
