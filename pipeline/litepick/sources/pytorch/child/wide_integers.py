"""Keeps 64-bit integers inside a model that needs them, as one that hashes its inputs does.

The converter otherwise narrows every integer to 32 bits, and a product may then overflow.
"""

from collections.abc import Iterator

import torch
from torch.fx import GraphModule, Node

from .graphs import call_before, computed_from_inputs, dtype_of, op_name, stored_value

NARROWED = {torch.int64: torch.int32, torch.float64: torch.float32}
_LEFT_SHIFTS = {"lshift", "ilshift", "bitwise_left_shift"}
_PRODUCTS = {"mul", "matmul", "mm", "mv", "dot"}
_GROWING_OPS = {*_PRODUCTS, "pow", "prod", "cumprod", *_LEFT_SHIFTS}
_REMAINDERS = {"remainder", "fmod"}
_READS_HIGH_BITS = {"rshift", "irshift", "bitwise_right_shift", "floor_divide", "floordiv", "div", *_REMAINDERS}
# Ids and indices are taken to stay below this number, which is larger than the vocabularies in use.
_LARGEST_INPUT = 2**20
_LARGEST_INT32 = 2**31 - 1


def needs_wide_integers(module: GraphModule) -> bool:
    return _takes_remainder_of_product(module) or _reads_bits_above_32(module)


def _reads_bits_above_32(module: GraphModule) -> bool:
    """Whether the model shifts, divides or turns into a float an int64 that its constants can make overflow 32 bits."""
    computed = computed_from_inputs(module)
    largest: dict[Node, int] = {}  # an estimate of each int64 tensor's largest size

    def size_of(operand: object) -> int:
        if isinstance(operand, list | tuple):
            return max(map(size_of, operand), default=1)
        return abs(operand) if isinstance(operand, int) else largest.get(operand, 1)

    for node in module.graph.nodes:
        name, dtype = op_name(node).strip("_"), dtype_of(node)
        first, second = map(size_of, (*node.args, 1, 1)[:2])
        keeps_low_bits = name in _REMAINDERS and _is_power_of_two(node.args[1]) and second <= _LARGEST_INT32
        becomes_float = name in ("to", "to_copy", "mul") and dtype is not None and dtype.is_floating_point
        reads_high_bits = (name in _READS_HIGH_BITS and not keeps_low_bits) or becomes_float
        if reads_high_bits and node.args[0] in computed and first > _LARGEST_INT32:
            return True
        if dtype != torch.int64:
            continue
        if node.op == "placeholder":
            largest[node] = _LARGEST_INPUT
        elif node.op == "get_attr":
            largest[node] = int(stored.abs().max()) if (stored := stored_value(module, node)).numel() else 1
        elif name in _PRODUCTS:
            # One of two computed factors is most often a mask.
            largest[node] = max(first, second) if all(factor in computed for factor in node.args) else first * second
        elif name in _LEFT_SHIFTS:
            largest[node] = first << min(second, 64)
        elif name in (*_REMAINDERS, "and", "iand", "bitwise_and"):
            largest[node] = second
        else:
            largest[node] = max(map(size_of, node.all_input_nodes), default=1)
    return False


def _takes_remainder_of_product(module: GraphModule) -> bool:
    """Whether the model multiplies an int64 that comes from its inputs, and then takes a remainder of the result.

    A remainder by a power of two does not count, since it reads only low bits, which an overflow leaves right.
    """
    return any(
        op_name(node).strip("_") in _REMAINDERS and not _is_power_of_two(node.args[1])
        for node in _readers_of_products(module)
    )


def mark_readers_of_products(module: GraphModule) -> None:
    """Sets `meta["reads_product"]`, from which a substitute knows that its operand may need all 64 bits."""
    for node in _readers_of_products(module):
        node.meta["reads_product"] = True


def _readers_of_products(module: GraphModule) -> Iterator[Node]:
    products: set[Node] = set()  # the results of multiplying, and the integers that are computed from those results
    for node in computed_from_inputs(module):
        if dtype_of(node) != torch.int64:
            continue
        name, reads_product = op_name(node).strip("_"), bool(products.intersection(node.all_input_nodes))
        if reads_product:
            yield node
        is_small = name in _REMAINDERS and isinstance(node.args[1], int) and abs(node.args[1]) <= _LARGEST_INPUT
        if (reads_product and not is_small) or name in _GROWING_OPS:
            products.add(node)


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
