"""Works around a bug in Qualcomm's compiler by padding a convolution's channels, which changes no answer.

QAIRT 2.50 gets a strided convolution wrong if its kernel is over 8 long and its input has few channels, as in the
first layer of many audio models. No compiler option helps. Once channels of zeros are added, the compiler handles
the convolution in another way, which is correct.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from litepick.tflite.graph import Node, Subgraph, new_node
from litepick.tflite.reader import read_graph
from litepick.tflite.tensor import Tensor, constant
from litepick.tflite.writer import save_graph

CHANNELS = 8

_MAX_SHALLOW_CHANNELS = 4
_MAX_SAFE_KERNEL = 8
_INPUT_TYPES = ("float32", "uint8", "int8", "int16")
_WEIGHT_TYPES = ("float32", "float16", "uint8", "int8")


def pad_channels(model: Path, signature: str, output: Path) -> list[str]:
    """Writes the padded model to `output` and returns the padded layers. If there are none, it writes nothing."""
    graph = read_graph(model)
    subgraph = graph.subgraph(signature)
    nodes = [node for node in subgraph.nodes if _is_at_risk(node, subgraph)]
    for node in nodes:
        subgraph.set_inputs(node, [_padded_input(node, subgraph), _padded_weights(node, subgraph), *node.inputs[2:]])
    for node in subgraph.nodes:
        if node.op == "DEQUANTIZE" and not subgraph.consumers[node.output] and node.output not in subgraph.outputs:
            subgraph.remove(node)
    if nodes:
        subgraph.drop_unused_tensors()
        save_graph(graph, output)
    return [node.layer for node in nodes]


def _is_at_risk(node: Node, subgraph: Subgraph) -> bool:
    if node.op != "CONV_2D" or node.input(0).rank != 4 or node.input(0).dtype not in _INPUT_TYPES:
        return False
    weights = _stored_weights(node, subgraph)
    return (
        weights.is_constant
        and weights.dtype in _WEIGHT_TYPES
        and not weights.is_sparse
        and weights.shape[3:] == node.input(0).shape[3:]  # it is not a grouped convolution
        and weights.shape[3] <= _MAX_SHALLOW_CHANNELS
        and max(weights.shape[1:3]) > _MAX_SAFE_KERNEL
        and max(node.options["stride_h"], node.options["stride_w"]) > 1
    )


def _stored_weights(node: Node, subgraph: Subgraph) -> Tensor:
    producer = subgraph.producers.get(node.input(1))
    return producer.input() if producer and producer.op == "DEQUANTIZE" else node.input(1)


def _padded_input(node: Node, subgraph: Subgraph) -> Tensor:
    data, padded = node.input(), _wider(node.input())
    paddings = constant(np.array(_paddings(data), np.int32), f"{data.name}/paddings")
    subgraph.add(new_node("PAD", [data, paddings], [padded], node.index))
    return padded


def _padded_weights(node: Node, subgraph: Subgraph) -> Tensor:
    """Returns the padded weights. If a DEQUANTIZE node unpacks them, a new one is added for the padded copy."""
    stored = _stored_weights(node, subgraph)
    padded = _wider(stored)
    padded.set_values(np.pad(stored.values(), _paddings(stored), constant_values=stored.zero_point))
    if stored is node.input(1):
        return padded
    unpacked = _wider(node.input(1))
    subgraph.add(replace(subgraph.producers[node.input(1)], index=node.index, inputs=(padded,), outputs=(unpacked,)))
    return unpacked


def _paddings(tensor: Tensor) -> list[tuple[int, int]]:
    return [(0, 0), (0, 0), (0, 0), (0, CHANNELS - tensor.shape[3])]


def _wider(tensor: Tensor) -> Tensor:
    shape, shape_signature = ((*sizes[:3], CHANNELS) for sizes in (tensor.shape, tensor.shape_signature))
    return tensor.like(name=f"{tensor.name}/padded", shape=shape, shape_signature=shape_signature)
