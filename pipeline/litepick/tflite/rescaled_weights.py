"""Lets dense layers share weights again that a converter has copied in order to fold a factor into them.

Dense(x, W * c) -> Dense(x * c, W)                    with a factor for each input, or one for all
Dense(x, r * W, b) -> Dense(x, W) * r + b             with a factor for each output

A converter folds a normalization's scale into the next layer in one entry point and not in another, and folds a factor
into an output layer that shares its weights with the table of tokens.
"""

from collections import defaultdict

import numpy as np

from litepick.records.rows import Array
from litepick.tflite.graph import Graph, Node, Subgraph, new_node
from litepick.tflite.tensor import ABSENT, Shape, Tensor, constant

_MIN_WEIGHTS = 1024  # a copy of fewer costs next to nothing
_LINES_TRIED_FIRST = 8
_TOLERANCE = 1e-5  # as a share of a line's largest weight; float32 rounds far more finely


def share_rescaled_weights(graph: Graph) -> None:
    kept: defaultdict[Shape, list[Tensor]] = defaultdict(list)
    nodes = [(subgraph, node) for subgraph in graph.subgraphs for node in subgraph.nodes]
    for _, node in nodes:
        if node.op in ("EMBEDDING_LOOKUP", "GATHER"):
            for table in filter(_is_matrix, node.inputs):
                kept[table.shape].append(table)
    for subgraph, node in nodes:
        weights = node.input(1)
        if node.op != "FULLY_CONNECTED" or not _is_matrix(weights):
            continue
        if not any(_share(subgraph, node, other) for other in kept[weights.shape]):
            kept[weights.shape].append(weights)
    for subgraph in graph.subgraphs:
        subgraph.drop_unused_tensors()


def _is_matrix(tensor: Tensor) -> bool:
    return tensor.dtype == "float32" and tensor.is_dense_constant and tensor.rank == 2 and tensor.size >= _MIN_WEIGHTS


def _share(subgraph: Subgraph, node: Node, original: Tensor) -> bool:
    """Makes the layer read the original's values, and returns True, if its own weights are those or a multiple."""
    source, weights, bias = node.input(), node.input(1), node.input(2)
    if weights.data == original.data:
        return True
    shared = weights.like(data=original.data)
    if (
        source.shape[-1] == weights.shape[1]
        and (factors := _factors(weights.values().T, original.values().T)) is not None
    ):
        scaled = source.like(name=f"{node.output.name};scaled_input", stored=None)
        subgraph.add(new_node("MUL", [source, constant(factors)], [scaled], node.index))
        subgraph.set_inputs(node, [scaled, shared, bias])
        return True
    if (factors := _factors(weights.values(), original.values())) is None:
        return False
    unscaled, scaled = (
        node.output.like(name=f"{node.output.name};{step}", stored=None) for step in ("dense", "scaled")
    )
    activation = {"fused_activation_function": node.activation}
    options = node.options | {"fused_activation_function": "NONE"}
    subgraph.remove(node)
    subgraph.add(new_node("FULLY_CONNECTED", [source, shared, ABSENT], [unscaled], node.index, **options))
    if bias:
        subgraph.add(new_node("MUL", [unscaled, constant(factors)], [scaled], node.index))
        subgraph.add(new_node("ADD", [scaled, bias], node.outputs, node.index, **activation))
    else:
        subgraph.add(new_node("MUL", [unscaled, constant(factors)], node.outputs, node.index, **activation))
    return True


def _factors(scaled: Array, original: Array) -> Array | None:
    """Returns the factor that turns each row of `original` into that of `scaled`, or None if there is none."""
    factors = np.ones(0, np.float32)
    for rows in (slice(_LINES_TRIED_FIRST), slice(None)):  # most pairs are told apart by their first rows
        ours, theirs = scaled[rows], original[rows]
        largest = np.abs(theirs).argmax(axis=1, keepdims=True)
        over, under = (np.take_along_axis(values, largest, axis=1) for values in (ours, theirs))
        factors = np.divide(over, under, out=np.ones_like(over), where=under != 0)
        if not (np.abs(ours - theirs * factors) <= _TOLERANCE * np.abs(over)).all():
            return None
    return factors[:, 0]
