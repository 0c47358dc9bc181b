"""Exact substitutes for ops that litert-torch refuses, gets wrong, or turns into nodes that no delegate takes.

Each substitute is a function in one of these modules, entered in `table.SUBSTITUTES`. Its docstring starts with its
equation. It runs while the converter traces the model, in place of the op.
"""

import inspect
from typing import Any

import torch
from torch.fx import GraphModule, Node

from ..graphs import all_arguments, dtype_of, op_name, stored_value
from . import (  # noqa: F401 - importing a module enters its substitutes in the table
    attention,
    complex_numbers,
    convolutions,
    factories,
    fourier,
    integers,
    pools,
    quantization,
    recurrent,
    sampling,
)
from .table import SUBSTITUTES, Call, Substitute


def wants_constants(node: Node) -> bool:
    substitute = _substitute_for(node)
    return substitute is not None and _takes_call(substitute)


def apply_substitutes(module: GraphModule, constants: dict[Node, dict[Node, torch.Tensor]], keeps_int64: bool) -> None:
    """`constants` holds the constant operands of each node for which `wants_constants` is true."""
    stored = (stored_value(module, node) for node in module.graph.find_nodes(op="get_attr"))
    model_bytes = sum(tensor.nbytes for tensor in stored if torch.is_tensor(tensor))
    for node in module.graph.nodes:
        if substitute := _substitute_for(node):
            arguments, _ = all_arguments(node.target, node.args, node.kwargs)
            known = constants.get(node, {})
            operands = {name: value for name, value in arguments.items() if isinstance(value, Node)}
            values = {name: known[operand] for name, operand in operands.items() if operand in known}
            arrays = {name: value.numpy(force=True) for name, value in values.items()}
            readers = list(map(op_name, node.users))
            results_read = {item.args[1] for item in node.users if op_name(item) == "getitem" and item.users}
            call = Call(node.target, arrays, node.meta, readers, results_read, model_bytes, keeps_int64)
            node.target = _bound(substitute, call, node)


def _substitute_for(node: Node) -> Substitute | None:
    if not isinstance(node.target, torch._ops.OpOverload):
        return None
    on_complex = _has_complex_numbers(node)
    keys = ((node.target, on_complex), (node.target.overloadpacket, on_complex))
    return next((SUBSTITUTES[key] for key in keys if key in SUBSTITUTES), _refuse if on_complex else None)


def _has_complex_numbers(node: Node) -> bool:
    return any(dtype and dtype.is_complex for dtype in map(dtype_of, (node, *node.all_input_nodes)))


def _takes_call(substitute: Substitute) -> bool:
    return "call" in inspect.signature(substitute).parameters


def _refuse(*_: Any, **__: Any) -> Any:
    raise NotImplementedError("litepick cannot write this use of it with real numbers only")


def _bound(substitute: Substitute, call: Call, node: Node) -> Substitute:
    """Returns a function that is called as the op is."""
    extra = {"call": call} if _takes_call(substitute) else {}
    fallback = _refuse if _has_complex_numbers(node) else call.op

    def substituted(*args: Any, **kwargs: Any) -> Any:
        positional, keywords = all_arguments(call.op, args, kwargs)
        result = substitute(*positional.values(), **keywords, **extra)
        return fallback(*args, **kwargs) if result is NotImplemented else result

    return substituted
