"""Subtracts the usual input from a generator's output layer, and adds its exact effect to the logits.

Dense(x, W) -> Dense(x - mean, W) + W @ mean

The float result stays the same. But a few of the layer's inputs are always large, and they would multiply the rounding
errors of int8 weights. The weights do not change, so the table of tokens can still share them.

This runs native code, so call it in a `Worker`.
"""

import itertools
from pathlib import Path

import numpy as np

from litepick.records.generation import DECODE, Decoding
from litepick.records.rows import Array, Rows
from litepick.tflite.decoding import DecodingSession
from litepick.tflite.graph import Graph, Node, new_node
from litepick.tflite.reader import read_graph
from litepick.tflite.tensor import constant
from litepick.tflite.writer import save_graph

_TOKENS_PER_SAMPLE = 24
_OBSERVED = "observed"


def center_output_layer(model: Path, signature: str, decoding: Decoding, calibration: Rows) -> None:
    graph = read_graph(model)
    if not (calibration and (layer := _output_layer(graph))):
        return
    mean = _mean_input(graph, signature, decoding, calibration)
    subgraph, source, logits = graph.subgraph(DECODE), layer.input(), layer.output
    centered = source.like(name=f"{logits.name};centered_input", stored=None)
    partial = logits.like(name=f"{logits.name};centered", stored=None)
    subgraph.remove(layer)
    subgraph.add(new_node("SUB", [source, constant(mean)], [centered], layer.index))
    subgraph.add(new_node(layer.op, [centered, *layer.inputs[1:]], [partial], layer.index, **layer.options))
    # An ADD would be rewritten into the layer's bias, which an fp16 file would round by more than its weights.
    subgraph.add(new_node("SUB", [partial, constant(layer.input(1).values() @ -mean)], [logits], layer.index))
    save_graph(graph, model)


def _output_layer(graph: Graph) -> Node | None:
    dense = [node for node in graph.subgraph(DECODE).nodes if node.op == "FULLY_CONNECTED"]
    for layer in dense[-1:]:
        weights = layer.input(1)
        if weights.is_dense_constant and layer.activation == "NONE" and layer.input().shape[-1] == weights.shape[1]:
            return layer
    return None


def _mean_input(graph: Graph, signature: str, decoding: Decoding, calibration: Rows) -> Array:
    """Runs the loop on each sample. Only the layer's input is kept, so no context is ever stored."""
    observing = graph.copy()
    layer = _output_layer(observing)
    assert layer is not None
    observing.subgraph(DECODE).outputs += (layer.input(),)
    observing.signatures[DECODE].outputs[_OBSERVED] = layer.input()
    session, inputs = DecodingSession(observing, signature), []
    for row in calibration:
        calls = itertools.islice(session.calls(row, decoding), decoding.prefix_length + _TOKENS_PER_SAMPLE)
        inputs += [outputs[_OBSERVED].ravel() for outputs in calls]
    return np.asarray(np.mean(inputs, axis=0), np.float32)
