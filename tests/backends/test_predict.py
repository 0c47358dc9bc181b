import numpy as np
import pytest

from litepick.backends.predict import predict
from litepick.core.errors import ConfigError
from litepick.tflite.joining import join
from litepick.tflite.reader import read_graph
from tests.support.graphs import Net, build_model, classifier, loop


def stretches(*lengths, weights=None):
    """Builds runs of dense layers with these lengths, each followed by an op that no delegate supports."""
    net = Net()
    x = net.input("x", [1, 4])
    for length in lengths:
        for _ in range(length):
            x = net.dense(x, 4, weights=weights)
        x = net.op("ZEROS_LIKE", [x])
    return read_graph(net.output("y", x).build())


@pytest.mark.parametrize(
    ("delegate", "options", "delegated", "partitions"),
    [
        ("cpu", {}, 20, 1),
        ("xnnpack", {}, 15, 5),
        ("gpu", {}, 5, 1),
        ("metal", {}, 5, 1),
        ("nnapi", {}, 12, 3),
        ("nnapi", {"max_partitions": 0}, 15, 5),
        ("coreml", {}, 14, 4),
        ("coreml", {"max_partitions": 2}, 9, 2),
        ("coreml", {"min_nodes_per_partition": 5}, 5, 1),
    ],
)
def test_each_delegates_partition_rule(delegate, options, delegated, partitions):
    coverage = predict(stretches(2, 5, 1, 4, 3), delegate, options)
    assert (coverage.delegated, coverage.total, coverage.partitions) == (delegated, 20, partitions)
    assert len(coverage.left_on_cpu) == 20 - delegated
    assert coverage.upper_bound == (delegate == "nnapi")


def test_a_dropped_node_says_that_it_was_supported():
    reasons = {left.node: left.reason for left in predict(stretches(1, 2), "gpu").left_on_cpu}
    assert reasons == {0: "supported, but outside the largest partition", 1: "unsupported op", 4: "unsupported op"}


def test_a_wholly_supported_graph_skips_the_minimum_size():
    net = Net()
    net.output("y", net.op("RELU", [net.input("x", [1, 4])]))
    assert predict(read_graph(net.build()), "coreml").share == 1


def test_core_ml_version_2_takes_reshape():
    net = Net()
    graph = read_graph(net.output("y", net.reshape(net.input("x", [1, 8]), [1, 2, 4])).build())
    assert [predict(graph, "coreml", {"coreml_version": version}).delegated for version in (2, 3)] == [1, 0]


def test_nnapi_fails_when_its_limit_drops_fp16_weights():
    graph = stretches(2, 2, 2, 1, weights="float16")
    assert predict(graph, "nnapi").total == 11
    assert predict(graph, "nnapi").expected_to_fail
    assert not predict(graph, "nnapi", {"max_partitions": 0}).warnings
    assert not predict(stretches(2, 2, 2, 1), "nnapi").warnings


def test_sparse_weights():
    net = Net()
    dense = net.op("DENSIFY", [net.constant(np.ones((4, 4), "float32"))])
    graph = read_graph(net.output("y", net.op("FULLY_CONNECTED", [net.input("x", [1, 4]), dense, None])).build())
    shares = {delegate: predict(graph, delegate).share for delegate in ("xnnpack", "gpu", "nnapi", "coreml")}
    assert shares == {"xnnpack": 1, "gpu": 1, "nnapi": 1, "coreml": 0}
    assert predict(graph, "gpu").total == 1


def dynamic(signature):
    net = Net(signature)
    return net.output("y", net.op("TILE", [net.dense(net.input("x", [1, 4]), 4), net.input("n", [2], "int32")]))


def test_one_dynamic_tensor_blocks_all_but_xnnpack():
    graph = read_graph(dynamic("run").build())
    assert predict(graph, "xnnpack").delegated == 1
    for delegate in ("gpu", "metal", "nnapi", "coreml"):
        coverage = predict(graph, delegate)
        assert (coverage.delegated, coverage.compute_share, coverage.expected_to_fail) == (0, 0, True)
        assert "node 1 (TILE)" in coverage.warnings[0]


def test_trouble_in_another_signature_is_a_warning_for_this_one():
    graph = read_graph(build_model([classifier(), dynamic("other")]))
    coverage = predict(graph, "gpu")
    assert coverage.share == 1 and coverage.expected_to_fail
    assert "in subgraph 1 (other)" in coverage.warnings[0]
    assert predict(graph, "gpu", signature="other").total == 2


def test_a_loop_stays_on_the_cpu_and_its_body_counts_as_compute():
    coverage = predict(read_graph(build_model(loop(turns=20))), "gpu")
    assert [left.op for left in coverage.left_on_cpu] == ["WHILE"]
    assert coverage.compute_share == pytest.approx((4 + 20 * 16) / 364)


def backwards(net, x):
    return net.op("STRIDED_SLICE", [x, *map(net.constant, ([0, 3, 0], [1, 0, 4], [1, -1, 1]))], begin_mask=0)


@pytest.mark.parametrize(
    ("delegate", "step", "warning", "fails"),
    [
        ("gpu", lambda net, x: net.op("MUL", [x, net.input("gain", [])]), "rank-0", True),
        ("gpu", backwards, "negative stride", True),
        ("metal", lambda net, x: net.op("SUB", [x, x]), "one tensor", True),
        ("gpu", lambda net, x: net.op("BATCH_MATMUL", [x, net.weights([1, 4, 4])]), "second input, and 2-D", True),
        ("gpu", lambda net, x: net.op("BATCH_MATMUL", [x, net.op("NEG", [x])], adj_y=True), "ignores adj_x", True),
        ("gpu", lambda net, x: net.op("GATHER", [net.weights([4]), net.input("i", [4], "int32")]), "its table", True),
        ("metal", lambda net, x: net.dense(x, 2), "weights' width", True),
        ("gpu", lambda net, x: net.op("ADD", [net.input("z", [2] * 4), net.weights([2] * 4)]), "4-D constant", True),
        ("gpu", lambda net, x: net.op("ADD", [net.input("z", [3, 4]), net.weights([3, 4])]), "other axes", True),
        (
            "metal",
            lambda net, x: net.op("MUL", [net.input("z", [2, 3, 4]), net.weights([2, 1, 4])]),
            "other axes",
            True,
        ),
        ("gpu", lambda net, x: net.reshape(x, [4, 4]), "Batch size mismatch", False),
        ("nnapi", lambda net, x: net.op("COS", [x]), "TensorFlow Lite 2.14", False),
        ("coreml", lambda net, x: net.op("VAR_HANDLE", [], [], "resource"), "which has none", True),
        ("xnnpack", lambda net, x: net.op("FlexErf", [x]), "Select TF ops, for FlexErf", False),
        ("xnnpack", lambda net, x: net.op("MyOp", [x]), "no CPU kernel for MyOp", False),
    ],
)
def test_warnings(delegate, step, warning, fails):
    net = Net()
    step(net, net.input("x", [1, 4, 4]))
    coverage = predict(read_graph(net.build()), delegate)
    assert any(warning in text for text in coverage.warnings)
    assert coverage.expected_to_fail == fails


def test_an_unknown_delegate():
    with pytest.raises(ConfigError, match="Did you mean 'nnapi'"):
        predict(stretches(1), "nnap")


def test_metal_is_expected_to_fail_on_a_second_signature_and_the_gpu_delegate_is_not():
    def net():
        one = Net()
        return one.output("y", one.op("TANH", [one.input("x", [1, 4])]))

    graph = join({key: read_graph(net().build()) for key in ("first", "second")})
    assert not predict(read_graph(net().build()), "metal").expected_to_fail
    assert not predict(graph, "gpu", signature="first").expected_to_fail
    assert "holds only one subgraph" in predict(graph, "metal", signature="first").warnings[0]


def test_a_wrong_answer_counts_only_for_the_signature_that_gives_it():
    def adding(shape):
        net = Net()
        return read_graph(net.output("y", net.op("ADD", [net.input("x", shape), net.weights(shape)])).build())

    graph = join({"right": adding([1, 4]), "wrong": adding([3, 4])})
    assert [predict(graph, "gpu", signature=key).expected_to_fail for key in graph.signatures] == [False, True]
