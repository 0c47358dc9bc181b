"""Small tools for reading and editing a `torch.fx` graph."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule, Node

_TAG_FIELDS = ("nn_module_stack", "stack_trace")  # see flatten.py
# These ops read only the shape and the type of their first argument.
_SHAPE_READERS = {"sym_size", "sym_numel", "_assert_tensor_metadata", "zeros_like", "ones_like", "empty_like"}
# The position at which each kind of block takes its body. The body's arguments follow it.
_BODY_POSITIONS = {"wrap_with_set_grad_enabled": 1, "wrap_with_autocast": 4}
_IN_PLACE_OPS = {"add_", "sub_", "mul_", "div_", "masked_fill_", "fill_", "triu_", "tril_", "detach_"}
# The results of these ops never share memory with another tensor.
_ALLOCATING_OPS = {
    *(name.removesuffix("_") for name in _IN_PLACE_OPS - {"detach_"}),
    *("zeros", "zeros_like", "ones", "ones_like", "full", "full_like", "empty", "new_zeros", "new_ones", "new_full"),
    *("lift_fresh_copy", "clone", "where", "matmul", "bmm", "stft", "fft_rfft", "fft_fft", "complex", "polar"),
}


def op_name(node: Node) -> str:
    """Returns a name such as `add` for `aten.add.Tensor`, or an empty string if the node calls no function."""
    return str(node.target.__name__).partition(".")[0] if node.op == "call_function" else ""


def dtype_of(value: Any) -> Any:
    """Returns the type of a node's tensor, or None for anything else."""
    return getattr(value.meta.get("val"), "dtype", None) if isinstance(value, Node) else None


def value_readers(node: Node) -> list[Node]:
    return [user for user in node.users if op_name(user) not in _SHAPE_READERS]


def computed_from_inputs(module: GraphModule) -> dict[Node, None]:
    """Returns the inputs and the nodes that read their values, directly or not, as a set in the graph's order."""
    computed: dict[Node, None] = {}
    for node in module.graph.nodes:
        reads_values = op_name(node) not in _SHAPE_READERS and any(other in computed for other in node.all_input_nodes)
        if node.op == "placeholder" or reads_values:
            computed[node] = None
    return computed


def stored_value(module: GraphModule, node: Node) -> Any:
    return operator.attrgetter(node.target)(module)


def store(module: GraphModule, before: Node, values: torch.Tensor) -> Node:
    """Adds a constant to the module, and returns a node that reads it."""
    name = f"litepick_constant_{len(module._buffers)}"
    module.register_buffer(name, values.detach().clone(memory_format=torch.contiguous_format))
    with module.graph.inserting_before(before):
        node = module.graph.get_attr(name)
    node.meta["val"] = values
    return node


def call_before(before: Node, function: Callable[..., Any], *arguments: Any) -> Node:
    """Adds a call that belongs to the same layer as the node `before`."""
    with before.graph.inserting_before(before):
        node = before.graph.call_function(function, arguments)
    node.meta.update({field: before.meta[field] for field in _TAG_FIELDS if field in before.meta})
    return node


def all_arguments(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns an op's positional arguments by name, with the defaults filled in, and its keyword-only arguments."""
    declared = [argument for argument in op._schema.arguments if not argument.kwarg_only]
    positional = {
        argument.name: args[position] if position < len(args) else kwargs.get(argument.name, argument.default_value)
        for position, argument in enumerate(declared)
    }
    return positional, {name: value for name, value in kwargs.items() if name not in positional}


def inline_blocks(module: GraphModule) -> None:
    """Moves the ops of each `torch.no_grad` or `torch.autocast` block into the main graph.

    Neither block changes a result here, since nothing is trained and every float is a float32.
    """
    graph = module.graph
    while block := next((node for node in graph.nodes if op_name(node) in _BODY_POSITIONS), None):
        body_node, *operands = block.args[_BODY_POSITIONS[op_name(block)] :]
        body = stored_value(module, body_node).graph
        copies = dict(zip(body.find_nodes(op="placeholder"), operands, strict=True))
        with graph.inserting_before(block):
            results = graph.graph_copy(body, copies)
        for inner in body.find_nodes(op="get_attr"):
            copies[inner].target = f"{body_node.target}.{inner.target}"
        for item in list(block.users):
            item.replace_all_uses_with(results[item.args[1]])
            graph.erase_node(item)
        graph.erase_node(block)
        graph.erase_node(body_node)


def rename_lifted_tensors(module: GraphModule) -> None:
    """Renames the constants that `torch.tensor(...)` made inside `forward`.

    The converter exports the module again, and would give the same names to the constants of the substitutes.
    """
    for node in module.graph.find_nodes(op="get_attr"):
        path, dot, name = node.target.rpartition(".")
        if name.startswith("lifted_tensor"):
            owner = module.get_submodule(path)
            if hasattr(owner, name):  # several nodes may read one constant
                setattr(owner, f"litepick_{name}", getattr(owner, name))
                delattr(owner, name)
            node.target = f"{path}{dot}litepick_{name}"


def avoid_writing_in_place(module: GraphModule) -> None:
    """Turns `x.add_(y)` into `x.add(y)`, and likewise for a few other ops, where nothing else reads `x`.

    The graph's edges then show all the places that the result goes to.
    """
    for node in module.graph.nodes:
        if op_name(node) not in _IN_PLACE_OPS:
            continue
        written, *others = node.all_input_nodes
        dtype = dtype_of(written)
        keeps_type = all(dtype_of(other) in (dtype, torch.bool) or dtype == torch.complex64 for other in others)
        if keeps_type and _is_read_only_by(written, node):
            overloads = getattr(torch.ops.aten, op_name(node).removesuffix("_"))
            node.target = getattr(overloads, node.target._overloadname)


def _is_read_only_by(node: Node, reader: Node) -> bool:
    """Whether no other node reads the memory of this node's result."""
    if value_readers(node) != [reader]:
        return False
    is_view = getattr(node.target, "is_view", False)
    return op_name(node) in _ALLOCATING_OPS or (is_view and _is_read_only_by(node.args[0], node))
