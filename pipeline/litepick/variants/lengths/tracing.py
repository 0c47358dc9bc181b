"""Finds where the tokens' axis lies in each tensor of a text model.

Its size cannot tell: a model of 128 tokens may have a width of 128 too, and a reshape merges the axis with others. So
the axis is followed from the inputs, through each node in both directions.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from litepick.core.errors import ModelError
from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.tensor import Shape, Tensor
from litepick.variants.lengths.axes import Axis, links_of
from litepick.variants.rewrite.operands import RESHAPES, has_valid_operands


class FixedLength(ModelError):
    """The graph cannot be shortened. The message is a clause that says why."""


class Tokens(NamedTuple):
    """One place where a tensor runs over the tokens. Attention's scores have two."""

    axis: int
    step: int  # how far along the axis one token is from the next; above 1 if another axis was merged into it


class Trace:
    def __init__(self, subgraph: Subgraph) -> None:
        """Every input must have the tokens along its last axis. Raises `FixedLength`."""
        self.length = subgraph.inputs[0].shape[-1]
        # One constant may stand for tokens in one node and for channels in another, so each use has its own entry.
        self._places: defaultdict[Tensor | tuple[Node, int], set[Tokens]] = defaultdict(set)
        self._subgraph = subgraph
        self._waiting: list[tuple[Node, int, Tokens]] = []
        for tensor in subgraph.inputs:
            self._mark(tensor, Tokens(tensor.rank - 1, 1))
        while self._waiting:
            node, operand, tokens = self._waiting.pop()
            for other, found in self._follow(node, operand, tokens):
                tensor = _operand(node, other)
                if tensor.is_constant:
                    self._places[node, other].add(found)
                else:
                    self._mark(tensor, found)

    def in_tensor(self, tensor: Tensor) -> frozenset[Tokens]:
        return frozenset(self._places[tensor])

    def in_operand(self, node: Node, operand: int) -> frozenset[Tokens]:
        tensor = _operand(node, operand)
        return frozenset(self._places[(node, operand) if tensor.is_constant else tensor])

    def _mark(self, tensor: Tensor, tokens: Tokens) -> None:
        if tokens in self._places[tensor]:
            return
        self._places[tensor].add(tokens)
        writer = self._subgraph.producers.get(tensor)
        for node in (*self._subgraph.consumers[tensor], *filter(None, [writer])):
            operands = enumerate((*node.inputs, *node.outputs))
            self._waiting += [(node, operand, tokens) for operand, other in operands if other is tensor]

    def _follow(self, node: Node, operand: int, tokens: Tokens) -> Iterator[tuple[int, Tokens]]:
        """Yields the node's operands that run over the same tokens, each with the place where it does."""
        if not has_valid_operands(node):
            raise fixed_by(node)
        if node.op in (*RESHAPES, "FULLY_CONNECTED"):
            yield self._in_same_order(node, operand, tokens)
            return
        link = next((link for link in links_of(node) if Axis(operand, tokens.axis) in link), None)
        if link is None:
            raise fixed_by(node)
        yield from ((axis.operand, Tokens(axis.number, tokens.step)) for axis in link)

    def _in_same_order(self, node: Node, operand: int, tokens: Tokens) -> tuple[int, Tokens]:
        """Follows the tokens through a node that keeps its rows in order, whatever shapes it gives them."""
        output = len(node.inputs)
        units, width = node.input(1).shape if node.op == "FULLY_CONNECTED" else (1, 1)
        row_sizes = {0: width, output: units}
        stride = tokens.step * math.prod(_operand(node, operand).shape[tokens.axis + 1 :])
        if operand not in row_sizes or stride % row_sizes[operand]:
            raise fixed_by(node)
        other = output - operand
        found = _at_stride(_operand(node, other).shape, stride // row_sizes[operand] * row_sizes[other], self.length)
        if found is None:
            raise fixed_by(node)
        return other, found


def fixed_by(node: Node) -> FixedLength:
    return FixedLength(f"the {node.op} of {node.layer!r} works only at the full length")


def _operand(node: Node, operand: int) -> Tensor:
    return (*node.inputs, *node.outputs)[operand]


def _at_stride(shape: Shape, stride: int, length: int) -> Tokens | None:
    """Returns the place of tokens that lie `stride` values apart, or None if they are spread over several axes."""
    for axis, size in enumerate(shape):
        step, remainder = divmod(stride, math.prod(shape[axis + 1 :]))
        if step and not remainder and size % (step * length) == 0:
            return Tokens(axis, step)
    return None
