"""Writes a WHILE loop in place of each placeholder that child/substitutes/recurrent.py left in the converted file."""

from collections.abc import Sequence
from typing import Any

from litepick.tflite.graph import Graph, Node, Subgraph, new_node
from litepick.tflite.tensor import ABSENT, NEW, Shape, Tensor, constant_of_numbers

# A placeholder is a custom op with a name such as `litepick_loop/lstm/forward`.
_PLACEHOLDER_PREFIX = "litepick_loop/"


def write_recurrent_loops(graph: Graph) -> None:
    main = graph.subgraph()
    nodes: list[Node] = []
    for node in main.nodes:
        nodes += _loop(graph, node) if node.op.startswith(_PLACEHOLDER_PREFIX) else [node]
    main.set_nodes(nodes)
    main.drop_unused_tensors()


class _Steps:
    """Collects the nodes of a subgraph. Each result gets the name that tells which layer the loop belongs to."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.nodes: list[Node] = []

    def op(self, op: str, *inputs: Tensor, shape: Shape | None = None, dtype: str = "", **options: Any) -> Tensor:
        """Adds a node. By default its result has the shape and the type of its first input."""
        result = Tensor(NEW, self._name, dtype or inputs[0].dtype, inputs[0].shape if shape is None else shape)
        self.nodes.append(new_node(op, inputs, [result], **options))
        return result

    def dense(self, x: Tensor, matrix: Tensor, bias: Tensor = ABSENT) -> Tensor:
        return self.op("FULLY_CONNECTED", x, matrix, bias, shape=(x.shape[0], matrix.shape[0]))

    def gates(self, x: Tensor, count: int) -> list[Tensor]:
        parts = [x.like(shape=(x.shape[0], x.shape[1] // count)) for _ in range(count)]
        self.nodes.append(new_node("SPLIT", [_integer(1), x], parts, num_splits=count))
        return parts


def _loop(graph: Graph, placeholder: Node) -> list[Node]:
    """Adds the loop's two subgraphs to the graph, and returns the nodes that take the placeholder's place."""
    _, cell, direction = placeholder.op.split("/")
    sequence, *final_states = placeholder.outputs
    inputs, *others = placeholder.inputs
    start_states, weights = others[: len(final_states)], others[len(final_states) :]
    is_forward, length = direction == "forward", inputs.shape[0]
    main = graph.subgraph()
    keeps_sequence = bool(main.consumers[sequence]) or sequence in main.outputs
    # The loop carries the time, the states, the sequence of outputs if that is used, and what it reads from outside.
    passed_through = [inputs, *(tensor for tensor in weights if not tensor.is_constant)]
    before = _Steps(sequence.name)
    zero = constant_of_numbers([0.0], (), "float32")
    # Stored zeros for the whole sequence could be larger than the weights.
    empty_sequence = before.op("FILL", constant_of_numbers(sequence.shape), zero, shape=sequence.shape, dtype="float32")
    first_time = _integer(0 if is_forward else length - 1)
    start = [first_time, *start_states, *([empty_sequence] if keeps_sequence else []), *passed_through]

    def variables() -> list[Tensor]:
        return [Tensor(NEW, sequence.name, tensor.dtype, tensor.shape) for tensor in start]

    test, tested = _Steps(sequence.name), variables()
    limit = _integer(length if is_forward else -1)
    continues = test.op("LESS" if is_forward else "GREATER", tested[0], limit, dtype="bool")

    body, carried = _Steps(sequence.name), variables()
    time, states, unchanged = carried[0], carried[1 : 1 + len(start_states)], carried[-len(passed_through) :]
    inside = dict(zip(passed_through, unchanged, strict=True))
    from_input = body.op("GATHER", inside[inputs], time, shape=inputs.shape[1:], axis=0)
    states = _next_states(body, cell, from_input, states, [inside.get(tensor) or tensor.like() for tensor in weights])
    results = [body.op("ADD", time, _integer(1 if is_forward else -1)), *states]
    if keeps_sequence:
        row_shape = (1, *states[0].shape)
        row = body.op("RESHAPE", states[0], constant_of_numbers(row_shape), shape=row_shape)
        position = body.op("PACK", time, _integer(0), _integer(0), shape=(3,), values_count=3, axis=0)
        results.append(body.op("DYNAMIC_UPDATE_SLICE", carried[len(results)], row, position))

    index = len(graph.subgraphs)
    graph.subgraphs += (
        Subgraph.of(test.nodes, tested, [continues], index),
        Subgraph.of(body.nodes, carried, [*results, *unchanged], index + 1),
    )
    last_time, *unused = variables()
    ends = [last_time, *final_states, *([sequence] if keeps_sequence else []), *unused[-len(passed_through) :]]
    loop = new_node("WHILE", start, ends, cond_subgraph_index=index, body_subgraph_index=index + 1)
    return [*before.nodes, loop] if keeps_sequence else [loop]


def _next_states(
    steps: _Steps, cell: str, from_input: Tensor, states: Sequence[Tensor], weights: Sequence[Tensor]
) -> list[Tensor]:
    """Adds one step, with the equations and the order of gates of PyTorch's layers. The hidden state comes first."""
    op, hidden = steps.op, states[0]
    matrix, bias, *projection = weights
    from_state = steps.dense(hidden, matrix, bias)
    if cell == "gru":
        reset_in, update_in, candidate_in = steps.gates(from_input, 3)
        reset_own, update_own, candidate_own = steps.gates(from_state, 3)
        reset = op("LOGISTIC", op("ADD", reset_in, reset_own))
        update = op("LOGISTIC", op("ADD", update_in, update_own))
        candidate = op("TANH", op("ADD", candidate_in, op("MUL", reset, candidate_own)))
        return [op("ADD", candidate, op("MUL", update, op("SUB", hidden, candidate)))]
    total = op("ADD", from_input, from_state)
    if cell != "lstm":
        return [op("TANH" if cell == "rnn_tanh" else "RELU", total)]
    input_gate, forget_gate, candidate, output_gate = steps.gates(total, 4)
    kept = op("MUL", op("LOGISTIC", forget_gate), states[1])
    memory = op("ADD", kept, op("MUL", op("LOGISTIC", input_gate), op("TANH", candidate)))
    hidden = op("MUL", op("LOGISTIC", output_gate), op("TANH", memory))
    return [steps.dense(hidden, *projection) if projection else hidden, memory]


def _integer(value: int) -> Tensor:
    return constant_of_numbers([value], ())
