"""Keeps 64-bit integers inside a model that needs them, as one that hashes its inputs does.

The converter otherwise narrows every integer to 32 bits, and a product may then overflow.
"""

import torch
from torch.fx import GraphModule, Node

from .graphs import call_before, computed_from_inputs, dtype_of, op_name

NARROWED = {torch.int64: torch.int32, torch.float64: torch.float32}
_GROWING_OPS = {"mul", "pow", "prod", "cumprod", "lshift", "ilshift", "bitwise_left_shift"}


def needs_wide_integers(module: GraphModule) -> bool:
    """Whether the model multiplies an int64 that comes from its inputs, and then takes a remainder of the result.

    A remainder by a power of two does not count, since it reads only low bits, which an overflow leaves right.
    """
    products: set[Node] = set()  # the results of multiplying, and the integers that are computed from those results
    for node in computed_from_inputs(module):
        if dtype_of(node) != torch.int64:
            continue
        name, reads_product = op_name(node).strip("_"), bool(products.intersection(node.all_input_nodes))
        if reads_product and name in ("remainder", "fmod") and not _is_power_of_two(node.args[1]):
            return True
        if reads_product or name in _GROWING_OPS:
            products.add(node)
    return False


def narrow_interface(module: GraphModule) -> None:
    """Makes the graph take and return 32-bit tensors, as every other converted model does."""
    graph, cast = module.graph, torch.ops.aten.to.dtype
    for given in graph.find_nodes(op="placeholder"):
        if dtype_of(given) in NARROWED:
            wide = call_before(given.next, cast, given, dtype_of(given))
            given.replace_all_uses_with(wide)
            wide.update_arg(0, given)
    output = graph.output_node()
    for result in output.all_input_nodes:
        if dtype_of(result) in NARROWED:
            output.replace_input_with(result, call_before(output, cast, result, NARROWED[dtype_of(result)]))


def _is_power_of_two(value: object) -> bool:
    return isinstance(value, int) and value.bit_count() == 1
