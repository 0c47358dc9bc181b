import pytest
from hypothesis import given
from hypothesis import strategies as st

from litepick.tflite.layers import module_layers, nodes_named
from litepick.tflite.reader import read_graph
from tests.support.graphs import Net

BLOCK = "net.Encoder/net.Block_{}/torch.nn.modules."


def nodes_of(*names):
    """Returns the nodes of a chain of dense layers whose outputs have these names."""
    net = Net()
    value = net.input("x", [1, 2])
    for name in names:
        value = net.dense(value, 2)
        net.tensors[value.index][0].name = name
    return read_graph(net.output("y", value).build()).subgraphs[0].nodes


def layers_of(*names):
    return [node.layer for node in nodes_of(*names)]


def test_a_fused_node_is_named_after_its_own_kernel():
    written = ["norm_3/Relu;conv_3/Conv2D;conv_5/Conv2D", "norm_4/Relu;conv_5/Conv2D;conv_4/Conv2D1", "conv_5/Conv2D2"]
    assert layers_of(*written) == ["conv_3/Conv2D", "conv_4/Conv2D", "conv_5/Conv2D"]


def test_litert_torchs_names_become_module_paths():
    query, key = (f"{BLOCK.format(3)}linear.Linear_{name}" for name in ("q_proj", "k_proj"))
    norm = f"{BLOCK.format(2)}normalization.LayerNorm_norm"
    assert layers_of(f"{norm};;{query};", f"{norm};;{key};;{query};1") == ["3.q_proj", "3.k_proj"]


def test_long_names_lose_only_scopes_that_are_not_needed_to_tell_them_apart():
    root, inner = "center_net_mobile_net_v2fpn_feature_extractor", "a_layer_with_a_rather_long_name_of_its_own"
    assert layers_of(
        f"{root}/model/stem_convolution/Relu6", *(f"{root}/{side}/{inner}/{inner}/Relu" for side in "ab")
    ) == [
        "model/stem_convolution/Relu6",
        f"a/{inner}/{inner}/Relu",
        f"b/{inner}/{inner}/Relu",
    ]


def test_only_a_node_that_does_all_of_a_modules_work_gets_the_modules_name():
    nodes = [("block.conv", "PAD"), ("block.conv", "CONV_2D"), ("block", "ADD"), ("norm", "MUL"), ("norm", "MUL")]
    assert module_layers([*nodes, ("", "TANH")]) == [
        *("block.conv/pad", "block.conv", "block/add", "norm/mul", "norm/mul_1", "tanh")
    ]


@pytest.mark.parametrize(
    ("pattern", "chosen"),
    [
        ("conv", [0]),
        ("layer.1", [1, 2]),
        ("layer.*.conv", [1, 3]),
        ("twice", [4, 5]),
        ("twice/2", [5]),
        ("fused", [2]),
        ("onv", []),
    ],
)
def test_patterns(pattern, chosen):
    nodes = nodes_of("conv", "layer.1.conv", "layer.1/add;fused", "layer.10.conv", "twice", "twice")
    assert [node.index for node in nodes_named(nodes, pattern)] == chosen


PARTS = st.sampled_from(["a", "1", "/", ".", ";", "*", "[", "net.Block_", "/MatMul", "long" * 20, "long" * 60])


@given(st.lists(st.lists(PARTS, max_size=6).map("".join), min_size=1, max_size=6))
def test_each_layer_name_is_short_and_selects_just_its_node(names):
    nodes = nodes_of(*names)
    for node in nodes:
        assert 0 < len(node.layer) <= 210
        assert nodes_named(nodes, node.layer) == [node]
