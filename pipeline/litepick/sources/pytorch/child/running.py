"""Runs the untouched module, for its own answers."""

from typing import Any

import numpy as np
import torch
from torch.fx import GraphModule, Interpreter

from . import Array
from .graphs import computed_from_inputs


def run(module: GraphModule, inputs: list[Array], written_from_inputs: set[str]) -> tuple[list[Array], list[str]]:
    """Returns the outputs, and the names of the model's own tensors that carry state to the next run.

    A tensor that is written is still no state if it gets the same value in every run, whatever the inputs are.
    """
    own = _own_tensors(module)
    versions = {name: tensor._version for name, tensor in own.items()}
    outputs = _outputs(module, inputs)
    written = [name for name, tensor in own.items() if tensor._version != versions[name]]
    state = [name for name in written if name in written_from_inputs]
    if written and not state:
        after_first_run = {name: _packed(own[name]) for name in written}
        repeats = _outputs(module, inputs) == outputs
        state = [name for name in written if not repeats or _packed(own[name]) != after_first_run[name]]
    return outputs, state


def intermediates(module: GraphModule, inputs: list[Array]) -> list[tuple[list[str], Array]]:
    """Returns each float32 or int64 tensor that is computed from the inputs, with the tags of the ops that read it."""
    interpreter = Interpreter(module)
    placeholders = module.graph.find_nodes(op="placeholder")
    given = dict(zip(placeholders, map(_unpacked, inputs), strict=True))
    computed = computed_from_inputs(module)
    tensors = []
    for node in module.graph.nodes:
        with torch.no_grad():
            value = interpreter.env[node] = given[node] if node in given else interpreter.run_node(node)
        if node in computed and torch.is_tensor(value) and value.dtype in (torch.float32, torch.int64):
            tensors.append(([reader.stack_trace or "" for reader in node.users], _packed(value)))
        for finished in interpreter.user_to_last_uses.get(node, []):
            del interpreter.env[finished]
    return tensors


def _own_tensors(module: GraphModule) -> dict[str, Any]:
    tensors = {**dict(module.named_parameters()), **dict(module.named_buffers())}
    for prefix, part in module.named_modules():
        plain = {name: value for name, value in vars(part).items() if torch.is_tensor(value)}
        tensors.update({f"{prefix}.{name}".lstrip("."): value for name, value in plain.items()})
    return tensors


def _outputs(module: GraphModule, inputs: list[Array]) -> list[Array]:
    with torch.no_grad():
        return [_packed(result) for result in module(*map(_unpacked, inputs))]


def _packed(tensor: torch.Tensor) -> Array:
    values = tensor.detach().resolve_conj().resolve_neg().numpy()
    return values.dtype.name, list(values.shape), values.tobytes()


def _unpacked(array: Array) -> torch.Tensor:
    dtype, shape, values = array
    return torch.from_numpy(np.frombuffer(values, dtype).reshape(shape).copy())
