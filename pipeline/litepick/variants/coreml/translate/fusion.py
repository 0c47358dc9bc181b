"""Finds the groups of TFLite ops that are one op in Core ML, and drops the nodes that no output needs."""

import heapq
import math
from dataclasses import replace

import numpy as np

from litepick.records.rows import Array
from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.tensor import Tensor
from litepick.variants.coreml.translate.constants import is_quantized, read_constant

# Every framework spells layer normalisation in its own way, so it is recognised by algebra, not by a pattern. Each
# tensor that follows from x is written as a polynomial in x, mean(x), mean(x^2) and 1 / sqrt(variance + epsilon).
Powers = tuple[int, ...]
Polynomial = dict[Powers, Array]
# A term's `Powers` are its exponents of those four quantities, in that order.
_ONE, _X, _MEAN, _MEAN_SQUARE, _RSQRT = (0, 0, 0, 0), (1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1)
_SQUARED_MEAN, _SQRT, _SCALED_X, _SCALED_MEAN = (0, 2, 0, 0), (0, 0, 0, -1), (1, 0, 0, 1), (0, 1, 0, 1)
_MAX_TERMS = 6
_RELATIVE_TOLERANCE = 1e-6


def fuse(subgraph: Subgraph) -> list[Node]:
    fused: dict[Node, Node] = {}
    for node in subgraph.nodes:
        if node.op in ("MEAN", "SUM") and node.input().dtype == "float32" and node.input(1).ints():
            fused = _Normalization(node, subgraph).find() | fused
        elif _is_set_row(node, subgraph):
            head = subgraph.producers[node.input()]
            fused[node] = replace(node, op="SET_ROW", inputs=(head.input(), node.input(1), head.input(2)))
        elif pad := _zero_padding_of(node, subgraph):
            options = {**node.options, "padding": "CUSTOM", "amounts": pad.input(1).ints()[2:6]}
            fused[node] = replace(node, inputs=(pad.input(), *node.inputs[1:]), options=options)
    needed, nodes = set(subgraph.outputs), []
    for node in (fused.get(node, node) for node in reversed(subgraph.nodes)):
        if needed.intersection(node.outputs):
            needed.update(node.inputs)
            nodes.append(node)
    return nodes[::-1]


def _zero_padding_of(node: Node, subgraph: Subgraph) -> Node | None:
    """Returns the PAD node before a convolution, if the convolution can do that padding itself."""
    pad = subgraph.producers.get(node.input())
    if node.op not in ("CONV_2D", "DEPTHWISE_CONV_2D") or node.options["padding"] != "VALID" or pad is None:
        return None
    amounts = pad.input(1).ints() if pad.op == "PAD" else ()
    return pad if len(amounts) == 8 and not any(amounts[:2] + amounts[6:]) else None


def _is_set_row(node: Node, subgraph: Subgraph) -> bool:
    """Whether the node is the end of a `rows[i] = row`.

    TensorFlow's converter writes that as `rows[:i] + [row] + rows[i + 1:]`, whose parts vary in size.
    """
    if node.op != "CONCATENATION" or len(node.inputs) != 3 or node.options["axis"]:
        return False
    head, tail = (subgraph.producers.get(node.input(place)) for place in (0, 2))
    if head is None or tail is None or not (head.op == tail.op == "SLICE" and head.input() is tail.input()):
        return False
    return not (head.input(2).is_constant or tail.input(1).is_constant)


class _Normalization:
    """Follows the tensors that derive from a reduction's input, x, to find where x has been normalised."""

    def __init__(self, reduction: Node, subgraph: Subgraph) -> None:
        self._subgraph = subgraph
        self._x, self._axes = reduction.input(), _axes_of(reduction)
        self._reduced_shape = tuple(1 if axis in self._axes else size for axis, size in enumerate(self._x.shape))
        self._known: dict[Tensor, Polynomial] = {self._x: {_X: np.ones(())}}
        self._epsilon: float | None = None

    def find(self) -> dict[Node, Node]:
        """Maps each node whose result is a layer normalisation of x to a LAYER_NORM node that replaces it."""
        layer_norms = {}
        waiting = sorted(node.index for node in self._subgraph.consumers[self._x])
        while waiting:
            node = self._subgraph.nodes[heapq.heappop(waiting)]
            if node.output in self._known or is_quantized(node.output):
                continue
            terms = self._result_of(node)
            if terms is None or len(terms) > _MAX_TERMS:
                continue
            readers = self._subgraph.consumers[node.output]
            if self._is_normalized(terms, node.output):
                weights = {"scale": terms[_SCALED_X], "offset": terms.get(_ONE, np.zeros(()))}
                options = {**node.options, **weights, "axes": self._axes, "epsilon": self._epsilon}
                layer_norms[node] = replace(node, op="LAYER_NORM", inputs=(self._x,), options=options)
                if len(readers) > 1:  # going on would normalise x once for each of them
                    continue
            # Keras clips the variance at 0, which changes nothing.
            if node.activation == "NONE" or (node.activation == "RELU" and _is_plain_variance(terms)):
                self._known[node.output] = terms
                for reader in readers:
                    heapq.heappush(waiting, reader.index)
        return layer_norms

    def _is_normalized(self, terms: Polynomial, tensor: Tensor) -> bool:
        if terms.keys() - {_ONE} != {_SCALED_X, _SCALED_MEAN} or tensor.shape != self._x.shape:
            return False
        return np.allclose(terms[_SCALED_X], -terms[_SCALED_MEAN], _RELATIVE_TOLERANCE, 0)

    def _result_of(self, node: Node) -> Polynomial | None:
        if node.op in ("ADD", "SUB", "MUL", "DIV", "SQUARED_DIFFERENCE"):
            a, b = (self._operand(tensor, node.output) for tensor in node.inputs)
            return None if a is None or b is None else _combine(node.op, a, b)
        terms, shape = self._known.get(node.input()), node.input().shape
        if terms is None:
            return None
        if node.op == "RELU" and _is_plain_variance(terms):
            return terms
        if node.op in ("SQUARE", "NEG"):
            return _multiply(terms, terms if node.op == "SQUARE" else {_ONE: -np.ones(())})
        if any(coefficient.size > 1 for coefficient in terms.values()):
            return None
        if node.op in ("MEAN", "SUM") and shape == self._x.shape and _axes_of(node) == self._axes:
            return _mean(terms, 1 if node.op == "MEAN" else self._x.size // math.prod(self._reduced_shape))
        if node.op in ("RSQRT", "SQRT") and self._is_variance(terms):
            return {_RSQRT if node.op == "RSQRT" else _SQRT: np.ones(())}
        if node.op == "BROADCAST_TO":
            return terms if (shape, node.output.shape) == (self._reduced_shape, self._x.shape) else None
        is_statistic = node.input().size == math.prod(self._reduced_shape) != self._x.size
        is_flat_or_aligned = node.output.rank < self._x.rank or node.output.shape == self._reduced_shape
        return terms if node.op in ("RESHAPE", "EXPAND_DIMS") and is_statistic and is_flat_or_aligned else None

    def _operand(self, tensor: Tensor, result: Tensor) -> Polynomial | None:
        """Returns an operand as a polynomial, or None unless its elements line up with those of x.

        A tensor of lower rank is a flattened statistic of x.
        """
        sizes = zip(result.shape, self._x.shape, strict=False)
        aligned = result.rank == self._x.rank and all(size in (1, whole) for size, whole in sizes)
        if tensor in self._known:
            padded = (1,) * (result.rank - tensor.rank) + tensor.shape
            fits = aligned and (tensor.rank == result.rank or padded == self._reduced_shape)
            return self._known[tensor] if fits or tensor.shape == result.shape else None
        if (unpacking := self._subgraph.producers.get(tensor)) and unpacking.index in self._subgraph.unpacking:
            return self._operand(unpacking.input(), result)
        if tensor.is_constant and (aligned or tensor.size == 1):
            return {_ONE: read_constant(tensor).astype(np.float64)}
        return None

    def _is_variance(self, terms: Polynomial) -> bool:
        """Whether the terms are the variance plus an epsilon.

        The first epsilon is remembered, and any later one must equal it.
        """
        epsilon = terms[_ONE].item() if _ONE in terms else 0.0
        plain = {powers: coefficient for powers, coefficient in terms.items() if powers != _ONE}
        if not _is_plain_variance(plain) or epsilon < 0 or self._epsilon not in (None, epsilon):
            return False
        self._epsilon = epsilon
        return True


def _is_plain_variance(terms: Polynomial) -> bool:
    signs = {_MEAN_SQUARE: 1, _SQUARED_MEAN: -1}
    return terms.keys() == signs.keys() and all(
        np.allclose(terms[key], signs[key], _RELATIVE_TOLERANCE, 0) for key in signs
    )


def _axes_of(reduction: Node) -> list[int]:
    return sorted({axis % max(reduction.input().rank, 1) for axis in reduction.input(1).ints()})


def _combine(op: str, a: Polynomial, b: Polynomial) -> Polynomial | None:
    if op == "DIV":
        if b.keys() not in ({_ONE}, {_SQRT}) or not all(coefficient.all() for coefficient in b.values()):
            return None
        return _multiply(a, {tuple(-power for power in powers): 1 / coefficient for powers, coefficient in b.items()})
    if op == "MUL":
        return _multiply(a, b)
    total = _collect([*a.items(), *((powers, value if op == "ADD" else -value) for powers, value in b.items())])
    return _multiply(total, total) if op == "SQUARED_DIFFERENCE" else total


def _multiply(a: Polynomial, b: Polynomial) -> Polynomial:
    return _collect([(_times(left, right), x * y) for left, x in a.items() for right, y in b.items()])


def _mean(terms: Polynomial, factor: int) -> Polynomial | None:
    if any(powers[0] > 2 for powers in terms):
        return None
    means = (_ONE, _MEAN, _MEAN_SQUARE)
    return _collect([(_times((0, *powers[1:]), means[powers[0]]), value * factor) for powers, value in terms.items()])


def _times(a: Powers, b: Powers) -> Powers:
    return tuple(map(sum, zip(a, b, strict=True)))


def _collect(terms: list[tuple[Powers, Array]]) -> Polynomial:
    """Adds like terms, and drops those that cancel."""
    collected: Polynomial = {}
    for powers, coefficient in terms:
        total = np.asarray(collected.pop(powers, 0) + coefficient)
        if np.any(np.abs(total) > _RELATIVE_TOLERANCE * np.abs(coefficient)):
            collected[powers] = total
    return collected
