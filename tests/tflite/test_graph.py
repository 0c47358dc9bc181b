"""Editing a graph, and cutting a part out of it."""

import numpy as np

from litepick.tflite.extract import PART, by_index, extract, inputs_of
from litepick.tflite.graph import new_node
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.tflite.tensor import constant
from litepick.tflite.writer import graph_bytes
from tests.support.graphs import SIGNATURE, Net, build_model, loop

X = np.array([[-2.0, 3.0]], np.float32)


def negated_then_doubled():
    net = Net()
    negated = net.op("NEG", [net.input("x", [1, 2])])
    net.output("y", net.op("MUL", [negated, net.constant(np.float32([2, 2]))]))
    return read_graph(net.build())


def answer(graph):
    return Session(graph, SIGNATURE).run({"x": X})["y"].tolist()


def test_an_added_node_runs_before_the_node_that_reads_it():
    graph = negated_then_doubled()
    main = graph.subgraph()
    negate, multiply = main.nodes
    rectified = negate.output.like(name="rectified")
    main.add(relu := new_node("RELU", [negate.output], [rectified], multiply.index))
    main.set_inputs(multiply, [rectified, multiply.input(1)])

    assert [(node.index, node.op) for node in main.nodes] == [(0, "NEG"), (1, "RELU"), (2, "MUL")]
    assert (main.producers[rectified], main.consumers[negate.output]) == (relu, [relu])
    assert main.tensors[rectified.index] is rectified
    assert answer(graph) == [[4, 0]]


def test_a_removed_node_leaves_a_tensor_that_can_be_dropped():
    graph = negated_then_doubled()
    main = graph.subgraph()
    negate = main.nodes[0]
    main.remove(negate)
    main.substitute(negate.output, negate.input())
    main.drop_unused_tensors()

    assert negate not in main
    assert [tensor.index for tensor in main.tensors] == [0, 1, 2]
    assert answer(graph) == [[-4, 6]]


def test_editing_a_copy_leaves_the_original_as_it_was():
    graph = negated_then_doubled()
    before, copy = graph_bytes(graph), graph.copy()
    main = copy.subgraph()
    multiply = main.nodes[1]
    multiply.input(1).set_values(np.float32([10, 10]))
    multiply.options["fused_activation_function"] = "RELU"
    total = multiply.output.like()
    main.add(new_node("ADD", [multiply.output, constant(np.float32([1, 1]))], [total], multiply.index))
    copy.replace_interface(main, {multiply.output: total})

    assert answer(copy) == [[21, 1]]
    assert graph_bytes(graph) == before


def test_a_quantized_constant_gives_the_numbers_that_it_stands_for():
    net = Net()
    net.output("y", net.constant(np.int8([[1, 2], [3, 4]]), quantization=([0.5, 2.0], [1, 0], 0)))
    (tensor,) = read_graph(net.build()).subgraph().outputs
    assert (tensor.numbers(), tensor.real_values().tolist()) == ((1, 2, 3, 4), [[0, 0.5], [6, 8]])


def test_a_part_runs_by_itself_and_leaves_the_graph_as_it_was():
    graph = negated_then_doubled()
    before, main = graph_bytes(graph), graph.subgraph()
    last = main.nodes[1:]
    inputs = by_index(inputs_of(last))
    part = extract(graph, main, last, inputs, {"doubled": last[0].output})

    assert Session(part, PART).run(dict.fromkeys(inputs, X))["doubled"].tolist() == [[-4, 6]]
    assert graph_bytes(graph) == before


def test_inner_tensors_can_be_made_outputs():
    graph = negated_then_doubled()
    main = graph.subgraph()
    part = extract(graph, main, main.nodes, graph.signatures[SIGNATURE].inputs, {"negated": main.nodes[0].output})
    assert Session(part, PART).run({"x": X})["negated"].tolist() == [[2, -3]]


def test_a_part_keeps_the_subgraphs_that_its_nodes_call():
    graph = read_graph(build_model(loop(3)))
    main, signature = graph.subgraph(), graph.signatures[SIGNATURE]
    row = {name: np.ones(tensor.shape, tensor.dtype) for name, tensor in signature.inputs.items()}
    part = extract(graph, main, main.nodes, signature.inputs, signature.outputs)
    np.testing.assert_equal(Session(part, PART).run(row), Session(graph, SIGNATURE).run(row))
