import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from litepick.tflite.placement import coverage_of, xnnpack_coverage
from litepick.tflite.reader import read_graph
from tests.support.graphs import Net, build_model, classifier


def measured(model, signature=None, **settings):
    interpreter = Interpreter(model_content=model, **settings)
    interpreter.allocate_tensors()
    return xnnpack_coverage(interpreter, read_graph(model), signature)


def interrupted(signature):
    net = Net(signature)
    middle = net.op("LOG_SOFTMAX", [net.dense(net.input("x", [1, 4]), 4)], name="middle")
    return net.output("y", net.dense(middle, 4, weights="float16"))


def test_reads_what_the_runtime_took():
    coverage = measured(interrupted("run").build())
    assert (coverage.evidence, coverage.delegated, coverage.total, coverage.partitions) == ("measured", 2, 3, 2)
    assert [(left.node, left.op, left.layer) for left in coverage.left_on_cpu] == [(1, "LOG_SOFTMAX", "middle")]


def test_plain_cpu_shows_no_delegation():
    plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    coverage = measured(classifier().build(), experimental_op_resolver_type=plain)
    assert (coverage.delegated, coverage.partitions, coverage.compute_share) == (0, 0, 0)


def test_a_signature_after_the_first():
    model = build_model([classifier(), interrupted("second")])
    assert measured(model, "serving_default").share == 1
    assert [left.op for left in measured(model, "second").left_on_cpu] == ["LOG_SOFTMAX"]


def test_writes_to_variables_are_found_though_they_lead_to_no_output():
    net = Net()
    x = net.input("x", [1, 4])
    handle = net.op("VAR_HANDLE", [], [], "resource", shared_name="state")
    state = net.op("READ_VARIABLE", [handle], [1, 4], "float32")
    net.node("ASSIGN_VARIABLE", [handle, net.op("NEG", [x])], [])
    net.output("y", net.op("ADD", [x, state]))
    assert measured(net.build()).delegated == 5


def test_unpacking_nodes_count_on_neither_side():
    graph = read_graph(interrupted("run").build())
    for nodes in ([0, 3], [0, 2, 3]):
        coverage = coverage_of(graph, "run", nodes, "measured")
        assert (coverage.delegated, coverage.total) == (2, 3)
        assert coverage.compute_share == pytest.approx(32 / 36)
