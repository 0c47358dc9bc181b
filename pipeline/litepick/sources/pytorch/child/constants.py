"""Runs the part of a graph that does not depend on the inputs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule, Interpreter, Node

from .graphs import all_arguments, computed_from_inputs, dtype_of, op_name, store, stored_value


class Constants(NamedTuple):
    # For each node that was asked about, the values of its constant operands at the moment when it runs.
    operands: dict[Node, dict[Node, torch.Tensor]]
    # The model's own tensors that get a value which depends on the inputs.
    written_from_inputs: set[str]


def find_constants(module: GraphModule, wants_operands: Callable[[Node], bool]) -> Constants:
    """Runs the nodes in order, including those that write in place, which may change the module's buffers."""
    interpreter = Interpreter(module)
    known: dict[Node, Any] = interpreter.env
    overwritten: list[torch.Tensor] = []  # tensors that were constant until they got a value from the inputs
    # For a node whose value is unknown, the constant that it is a view of, such as the buffer in `buffer[index]`.
    bases: dict[Node, torch.Tensor] = {}
    operands = {}

    def is_overwritten(value: Any) -> bool:
        return torch.is_tensor(value) and any(torch._C._is_alias_of(value, other) for other in overwritten)

    for node in module.graph.nodes:
        constant_inputs = [other for other in node.all_input_nodes if other in known]
        constant_inputs = [other for other in constant_inputs if not is_overwritten(known[other])]
        if wants_operands(node):
            tensors = (other for other in constant_inputs if torch.is_tensor(known[other]))
            operands[node] = {other: known[other].detach().clone() for other in tensors}
        if node.op == "get_attr" or (_is_repeatable(node) and constant_inputs == node.all_input_nodes):
            with torch.no_grad():
                known[node] = interpreter.run_node(node)
        else:
            for aliased, is_written in _aliased_operands(node):
                if torch.is_tensor(base := known.get(aliased, bases.get(aliased))):
                    bases[node] = base
                    overwritten += [base] if is_written else []
        for finished in interpreter.user_to_last_uses.get(node, []):
            known.pop(finished, None)
    stored = module.graph.find_nodes(op="get_attr")
    return Constants(operands, {node.target for node in stored if is_overwritten(stored_value(module, node))})


def reads_float64(node: Node) -> bool:
    return any(dtype_of(operand) == torch.float64 for operand in node.all_input_nodes)


def store_float64_constants(module: GraphModule, constants: Constants) -> None:
    """Stores the result of each constant calculation in float64, such as a table of positions, in place of its ops.

    The converter refuses some of those ops, and would do the others in float32.
    """
    computed = computed_from_inputs(module)
    for node, operands in constants.operands.items():
        ends_calculation = node in computed or dtype_of(node) not in (torch.float64, None)
        is_in_place = op_name(node).endswith("_")
        for operand, values in list(operands.items()):
            is_written = is_in_place and operand is node.args[0]
            if ends_calculation and values.dtype == torch.float64 and operand.op != "get_attr" and not is_written:
                stored = store(module, node, values)
                node.replace_input_with(operand, stored)
                operands[stored] = values


def _is_repeatable(node: Node) -> bool:
    return node.op == "call_function" and torch.Tag.nondeterministic_seeded not in getattr(node.target, "tags", ())


def _aliased_operands(node: Node) -> list[tuple[Node, bool]]:
    """Returns the operands that the node writes to or returns a view of, each with whether it is written."""
    if not hasattr(node.target, "_schema"):
        return []
    positional, keywords = all_arguments(node.target, node.args, node.kwargs)
    given = positional | keywords
    return [
        (given[argument.name], argument.alias_info.is_write)
        for argument in node.target._schema.arguments
        if argument.alias_info and isinstance(given.get(argument.name), Node)
    ]
