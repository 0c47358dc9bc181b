"""Writes an LSTM, a GRU or a plain RNN as one group of dense layers for each time step.

onnx2tf would use LiteRT's own recurrent ops, which keep their state between calls, while ONNX's start afresh. It also
gives a bidirectional layer the wrong final state, and refuses a layer that is told the length of each sequence.
"""

from collections.abc import Mapping

import numpy as np
from onnx import NodeProto, TensorProto

from .writing import Shape, Writer, attributes_of

_DEFAULT_ACTIVATIONS = {"LSTM": [b"Sigmoid", b"Tanh", b"Tanh"], "GRU": [b"Sigmoid", b"Tanh"], "RNN": [b"Tanh"]}
_INPUTS = ("x", "weights", "recurrent_weights", "biases", "lengths", "hidden", "cell", "peepholes")


def unroll(writer: Writer, node: NodeProto, shapes: Mapping[str, Shape]) -> None:
    if _has_rare_option(node):
        return
    steps, batch, _ = shapes[node.input[0]]
    directions, _, units = shapes[node.input[2]]
    runs = [_Direction(writer, node, shapes, direction).run() for direction in range(directions)]
    # The outputs are the hidden state at every step, the final hidden state and the final cell. Each is optional.
    for position, output in enumerate(node.output):
        if output and position == 0:
            by_step = (sequence[step] for step in range(steps) for sequence, _ in runs)
            writer.reshape(writer.op("Concat", *by_step, axis=0), (steps, directions, batch, units), output)
        elif output:
            finals = (state[position - 1] for _, state in runs)
            writer.reshape(writer.op("Concat", *finals, axis=0), (directions, batch, units), output)


def _has_rare_option(node: NodeProto) -> bool:
    attributes, defaults = attributes_of(node), _DEFAULT_ACTIVATIONS[node.op_type]
    return (
        any(attributes.get(name) for name in ("clip", "input_forget", "layout"))
        or attributes.get("activations") not in (None, defaults, defaults * 2)
        or bool(dict(zip(_INPUTS, node.input, strict=False)).get("peepholes"))
    )


class _Direction:
    """One pass of a layer over the sequence. Every tensor that it computes is a matrix with a row for each sample."""

    def __init__(self, writer: Writer, node: NodeProto, shapes: Mapping[str, Shape], direction: int) -> None:
        self._writer, self._op, self._direction = writer, node.op_type, direction
        self._attributes = attributes_of(node)
        self._inputs = {role: name for role, name in zip(_INPUTS, node.input, strict=False) if name}
        self._steps, self._batch, self._features = shapes[node.input[0]]
        _, self._gate_units, self._units = shapes[node.input[2]]
        self._recurrent_weights = self._parameter("recurrent_weights", (self._gate_units, self._units))
        biases = self._parameter("biases", (2 * self._gate_units,))
        self._input_bias, self._recurrent_bias = (
            writer.slice(biases, 0, start, self._gate_units) for start in (0, self._gate_units)
        )

    def run(self) -> tuple[dict[int, str], list[str]]:
        """Returns the output for each step, and the final state, which starts with the hidden state."""
        writer, batch = self._writer, self._batch
        rows = writer.reshape(self._inputs["x"], (self._steps * batch, self._features))
        weights = self._parameter("weights", (self._gate_units, self._features))
        from_inputs = self._dense(rows, weights, self._input_bias)
        roles = ("hidden", "cell") if self._op == "LSTM" else ("hidden",)
        state = [self._parameter(role, (batch, self._units)) for role in roles]
        next_state = {"LSTM": self._lstm_step, "GRU": self._gru_step, "RNN": self._rnn_step}[self._op]
        is_backward = self._direction == 1 or self._attributes.get("direction") == b"reverse"
        outputs = {}
        for step in sorted(range(self._steps), reverse=is_backward):
            new_state = next_state(writer.slice(from_inputs, 0, step * batch, batch), state)
            outputs[step] = new_state[0]
            if "lengths" in self._inputs:
                # Past the end of a sequence, the output is zero and the state stays as it is.
                is_inside = self._is_inside(step)
                outputs[step] = writer.op("Mul", new_state[0], is_inside)
                new_state = [self._blend(is_inside, new, old) for new, old in zip(new_state, state, strict=True)]
            state = new_state
        return outputs, state

    def _rnn_step(self, from_input: str, state: list[str]) -> list[str]:
        (hidden,) = state
        return [self._writer.op("Tanh", self._writer.op("Add", from_input, self._from_hidden(hidden)))]

    def _lstm_step(self, from_input: str, state: list[str]) -> list[str]:
        op, (hidden, cell) = self._writer.op, state
        gates = op("Add", from_input, self._from_hidden(hidden))
        input_gate, output_gate, forget_gate = (op("Sigmoid", self._gate(gates, number)) for number in range(3))
        candidate = op("Tanh", self._gate(gates, 3))
        cell = op("Add", op("Mul", forget_gate, cell), op("Mul", input_gate, candidate))
        return [op("Mul", output_gate, op("Tanh", cell)), cell]

    def _gru_step(self, from_input: str, state: list[str]) -> list[str]:
        op, (hidden,) = self._writer.op, state
        from_hidden = self._from_hidden(hidden)
        gates = op("Add", from_input, from_hidden)
        update_gate, reset_gate = (op("Sigmoid", self._gate(gates, number)) for number in range(2))
        if self._attributes.get("linear_before_reset"):
            remembered = op("Mul", reset_gate, self._gate(from_hidden, 2))
        else:
            parameters = (self._gate(name, 2, axis=0) for name in (self._recurrent_weights, self._recurrent_bias))
            remembered = self._dense(op("Mul", reset_gate, hidden), *parameters)
        candidate = op("Tanh", op("Add", self._gate(from_input, 2), remembered))
        return [self._blend(update_gate, hidden, candidate)]

    def _parameter(self, role: str, shape: Shape) -> str:
        """Returns this direction's part of one of the node's inputs, or zeros if the node lacks that input."""
        if role not in self._inputs:
            return self._writer.constant(np.zeros(shape), "float32")
        return self._writer.reshape(self._writer.slice(self._inputs[role], 0, self._direction, 1), shape)

    def _dense(self, x: str, weights: str, bias: str) -> str:
        return self._writer.op("Gemm", x, weights, bias, transB=1)

    def _from_hidden(self, hidden: str) -> str:
        return self._dense(hidden, self._recurrent_weights, self._recurrent_bias)

    def _gate(self, gates: str, number: int, axis: int = 1) -> str:
        return self._writer.slice(gates, axis, number * self._units, self._units)

    def _is_inside(self, step: int) -> str:
        """Returns a column that is 1 for each sequence that has this step, and 0 for the others."""
        writer = self._writer
        lengths = writer.reshape(self._inputs["lengths"], (self._batch, 1))
        return writer.op("Cast", writer.op("Greater", lengths, writer.constant([step], "int32")), to=TensorProto.FLOAT)

    def _blend(self, share: str, first: str, second: str) -> str:
        """Returns share * first + (1 - share) * second."""
        op = self._writer.op
        return op("Add", second, op("Mul", share, op("Sub", first, second)))
