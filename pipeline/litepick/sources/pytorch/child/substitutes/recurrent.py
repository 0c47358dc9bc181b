"""Recurrent layers as loops. The converter would write out the nodes of every step."""

from typing import Any

import torch
from litert_converter.mlir import ir  # type: ignore[import-not-found,unused-ignore]
from litert_torch.backend import lowerings
from torch import Tensor
from torch.nn import functional

from .table import Call, replaces

aten = torch.ops.aten

# Delegates and quantizers can take an unrolled layer, but not a loop. So a layer stays unrolled if that is cheap: if it
# has very few steps, or if it has few enough for a delegate and its nodes add little to the size of the weights.
_MAX_STEPS_ALWAYS_UNROLLED = 4
_MAX_UNROLLED_STEPS = 64
_BYTES_PER_UNROLLED_STEP = 2600
_MAX_UNROLLED_SHARE_OF_WEIGHTS = 0.25

# `inputs` has the steps on its first axis, and is already multiplied by the input weights. `weights` holds the matrix
# and the bias for the hidden state, and then an LSTM's projection if it has one. The results are the hidden state after
# every step, and then each of the final states.
_LOOP = "litepick::recurrent_loop"
torch.library.define(_LOOP, "(Tensor inputs, Tensor[] states, Tensor[] weights, str cell, bool reverse) -> Tensor[]")


@replaces(aten.lstm.input, aten.gru.input, aten.rnn_tanh.input, aten.rnn_relu.input)
def recurrence_as_loop(x: Tensor, start: Any, parameters: list[Tensor], *settings: Any, call: Call) -> Any:
    """lstm(x) -> while(t < steps: state = cell((x @ input weights)[t], state)), for each layer and direction"""
    has_biases, layers, _, _, is_bidirectional, is_batch_first = settings
    directions = 2 if is_bidirectional else 1
    steps = x.shape[1 if is_batch_first else 0]
    added_bytes = steps * layers * directions * _BYTES_PER_UNROLLED_STEP
    is_cheap = steps <= _MAX_UNROLLED_STEPS and added_bytes <= _MAX_UNROLLED_SHARE_OF_WEIGHTS * call.model_bytes
    if is_cheap or steps <= _MAX_STEPS_ALWAYS_UNROLLED:
        return NotImplemented
    cell = call.op.overloadpacket.__name__
    start_states = start if cell == "lstm" else [start]
    per_loop = len(parameters) // (layers * directions)
    x = x.transpose(0, 1) if is_batch_first else x
    final_states = []
    for layer in range(layers):
        sequences = []
        for direction in range(directions):
            index = layer * directions + direction
            input_matrix, matrix, *others = parameters[index * per_loop : (index + 1) * per_loop]
            input_bias, bias, *projection = others if has_biases else [None, torch.zeros(len(matrix)), *others]
            sequence, *states = torch.ops.litepick.recurrent_loop(
                functional.linear(x, input_matrix, input_bias),
                [state[index] for state in start_states],
                [matrix, bias, *projection],
                cell,
                direction == 1,
            )
            sequences.append(sequence)
            final_states.append(states)
        x = torch.cat(sequences, -1)
    return x.transpose(0, 1) if is_batch_first else x, *map(torch.stack, zip(*final_states, strict=True))


def _loop_shapes(inputs: Tensor, states: list[Tensor], *_: Any) -> list[Tensor]:
    return [inputs.new_empty(len(inputs), *states[0].shape), *(state.new_empty(state.shape) for state in states)]


def _placeholder_node(context: Any, inputs: Any, states: Any, weights: Any, cell: str, reverse: bool) -> Any:
    """The converter cannot write a loop. It gets a custom op instead, which recurrent_loops.py replaces."""
    attributes = {
        "custom_code": ir.StringAttr.get(f"litepick_loop/{cell}/{'backward' if reverse else 'forward'}"),
        "custom_option": ir.Attribute.parse('#tfl<const_bytes : "0x">'),
    }
    types = [ir.RankedTensorType.get(list(result.shape), ir.F32Type.get()) for result in context.node.meta["val"]]
    return list(ir.Operation.create("tfl.custom", types, [inputs, *states, *weights], attributes).results)


torch.library.register_fake(_LOOP, _loop_shapes)
lowerings.lower(torch.ops.litepick.recurrent_loop.default)(_placeholder_node)
