"""The edits that follow litert-torch's conversion, on graphs like the ones that it writes."""

import numpy as np
import pytest

from litepick.records.source import TensorSpec
from litepick.samples.hints import ModelHints
from litepick.sources.pytorch.float_interface import use_float_interface
from litepick.sources.pytorch.recurrent_loops import write_recurrent_loops
from litepick.tflite.graph import Graph, Node, Signature, Subgraph, new_node
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.tflite.tensor import NEW, Quantization, Tensor, constant
from litepick.tflite.writer import save_graph

STEPS, BATCH, UNITS = 7, 2, 3
GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}


def graph_of(nodes, inputs, outputs):
    subgraph = Subgraph.of(nodes, inputs.values(), outputs.values())
    return Graph((subgraph,), {"main": Signature("main", 0, inputs, outputs)})


def floats(*shape):
    return Tensor(NEW, "layer", "float32", shape)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def step(cell, given, own, hidden, memory):
    if cell == "lstm":
        i, f, g, o = np.split(given + own, 4, -1)
        memory = sigmoid(f) * memory + sigmoid(i) * np.tanh(g)
        return sigmoid(o) * np.tanh(memory), memory
    if cell == "gru":
        r, z, _ = np.split(sigmoid(given + own), 3, -1)
        return (1 - z) * np.tanh(given[:, -UNITS:] + r * own[:, -UNITS:]) + z * hidden, memory
    return np.tanh(given + own) if cell == "rnn_tanh" else np.maximum(given + own, 0), memory


@pytest.mark.parametrize("cell", GATES)
@pytest.mark.parametrize(("direction", "returns_sequence"), [("forward", True), ("backward", True), ("forward", False)])
def test_a_placeholder_becomes_a_loop(cell, direction, returns_sequence, tmp_path):
    width, rng = GATES[cell] * UNITS, np.random.default_rng(0)
    shapes = [(STEPS, BATCH, width), (BATCH, UNITS), (width, UNITS), (width,)]
    x, start, matrix, bias = (rng.normal(size=shape).astype("float32") for shape in shapes)
    inputs = {"x": floats(*x.shape), "bias": floats(width)}  # a weight that is computed must be carried into the loop
    states = [constant(start) for _ in range(2 if cell == "lstm" else 1)]
    results = (floats(STEPS, BATCH, UNITS), *(floats(BATCH, UNITS) for _ in states))
    operands = (inputs["x"], *states, constant(matrix), inputs["bias"])
    placeholder = Node(0, f"litepick_loop/{cell}/{direction}", 1, operands, results, {}, is_custom=True)
    graph = graph_of([placeholder], inputs, {"last": results[1]} | ({"all": results[0]} if returns_sequence else {}))
    write_recurrent_loops(graph)
    save_graph(graph, tmp_path / "loop.tflite")

    hidden, memory, sequence = start, start, np.zeros((STEPS, BATCH, UNITS))
    for time in range(STEPS)[:: 1 if direction == "forward" else -1]:
        hidden, memory = step(cell, x[time], hidden @ matrix.T + bias, hidden, memory)
        sequence[time] = hidden
    session = Session(tmp_path / "loop.tflite", "main")
    for _ in range(2):
        outputs = session.run({"x": x, "bias": bias})
        assert np.allclose(outputs["last"], hidden, atol=1e-4)
        assert not returns_sequence or np.allclose(outputs["all"], sequence, atol=1e-4)
    assert any(node.op == "DYNAMIC_UPDATE_SLICE" for node in graph.all_nodes()) == returns_sequence


def test_a_quantized_model_takes_and_returns_floats(tmp_path):
    x, y = (Tensor(NEW, name, "int8", (1, 3), quantization=Quantization((0.5,), (0,))) for name in "xy")
    graph = graph_of([new_node("RELU", [x], [y])], {"x": x}, {"y": y})
    use_float_interface(graph)
    save_graph(graph, path := tmp_path / "float.tflite")
    subgraph = read_graph(path).subgraph()
    assert [tensor.dtype for tensor in (*subgraph.inputs, *subgraph.outputs)] == ["float32", "float32"]
    assert Session(path, "main").run({"x": np.float32([[-1, 1.1, 2.4]])})["y"].tolist() == [[0, 1, 2.5]]


def test_an_id_that_is_hashed_may_be_larger_than_the_table(tmp_path):
    ids, buckets = (Tensor(NEW, name, "int32", (4,)) for name in ("ids", "buckets"))
    rows, table = floats(4, 2), constant(np.ones((7, 2), "float32"))
    nodes = [
        new_node("FLOOR_MOD", [ids, constant(np.int32([7]))], [buckets]),
        new_node("EMBEDDING_LOOKUP", [buckets, table], [rows]),
    ]
    save_graph(graph_of(nodes, {"ids": ids}, {"rows": rows}), path := tmp_path / "hashed.tflite")
    assert ModelHints(path, [TensorSpec(name="ids", shape=[4], dtype="int32")]).table_rows("ids") is None
