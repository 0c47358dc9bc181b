"""Finds a hash that needs 64-bit integers. Core ML computes integers in 32 bits, and small samples would hide that."""

import numpy as np

from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.tensor import Tensor
from litepick.variants.coreml.translate.constants import read_constant

# Ids and indices are taken to stay below this number, which is larger than the vocabularies in use.
_LARGEST_INPUT = 2**20
_LARGEST_INT32 = 2**31 - 1
# An overflow leaves the low bits of a sum or a product right. These ops need the high bits too.
_READS_HIGH_BITS = {"FLOOR_MOD", "FLOOR_DIV", "DIV", "RIGHT_SHIFT"}
# These need them as well, but they often read an id times a mask, for which the estimate is far too large.
_COMPARISONS = {"LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"}
_LARGEST_MASKED_ID = 16 * _LARGEST_INPUT**2


def first_overflow(subgraph: Subgraph) -> Node | None:
    """Returns the first node that needs all the bits of an int64 which sums or products can push past 32 bits."""
    largest: dict[Tensor, float] = {}  # an estimate of each computed int64 tensor's largest size

    def size_of(tensor: Tensor) -> float:
        if tensor.is_dense_constant:
            return float(np.abs(read_constant(tensor).astype(float)).max(initial=0))
        return largest.get(tensor, _LARGEST_INPUT)

    for node in subgraph.nodes:
        if node.op == "CAST" and node.input(0).dtype == "bool":
            largest[node.output] = 1
        if not (operands := [tensor for tensor in node.inputs if tensor.dtype == "int64"]):
            continue
        size = max((size_of(tensor) for tensor in operands if not tensor.is_constant), default=_LARGEST_INPUT)
        becomes_float = node.op == "CAST" and node.output.dtype.startswith("float")
        if size > _LARGEST_INT32 and node.op in _READS_HIGH_BITS:
            return node
        if size > _LARGEST_MASKED_ID and (node.op in _COMPARISONS or becomes_float):
            return node
        if node.op == "MUL":
            size = size_of(operands[0]) * size_of(operands[1])
        elif node.op == "REDUCE_PROD":
            size = size * size
        elif node.op in ("ADD", "SUB"):
            size = sum(map(size_of, operands))
        elif node.op == "FLOOR_MOD":
            size = size_of(operands[1])
        largest.update(dict.fromkeys(node.outputs, size))
    return None
