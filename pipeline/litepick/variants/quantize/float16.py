"""Stores weights as float16. A DEQUANTIZE node unpacks each of them, so the arithmetic stays float32."""

import numpy as np

from litepick.tflite.graph import Graph, Node, Subgraph, new_node
from litepick.tflite.tensor import Tensor
from litepick.variants.quantize.float_model import FloatModel, nothing_to_change
from litepick.variants.quantize.request import BuildNotes
from litepick.variants.quantize.scheme import Float16

# The constants of other ops stay float32: they take next to no space, and an epsilon would round to zero.
_OPS_WITH_WEIGHTS = (
    {"CONV_2D", "CONV_3D", "CONV_3D_TRANSPOSE", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"}
    | {"BATCH_MATMUL", "EMBEDDING_LOOKUP", "FULLY_CONNECTED", "GATHER"}
    | {"BIDIRECTIONAL_SEQUENCE_LSTM", "LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "UNIDIRECTIONAL_SEQUENCE_RNN"}
)


def float16_variant(model: FloatModel, scheme: Float16) -> tuple[Graph, BuildNotes]:
    kept = model.spectrogram.union(model.find_layers(scheme.keep_float))
    wanted = {place for place, node in model.nodes.items() if place not in kept and _can_narrow(node)}
    chosen = {place for place in wanted if model.shared.with_sharers([place]) <= wanted}
    notes = model.notes_on_shared_weights(wanted - chosen)
    if not chosen:
        raise nothing_to_change("no float32 weights are left that fit in float16.", notes)
    graph = model.graph.copy()
    for subgraph in graph.subgraphs:
        _narrow(subgraph, [node for node in subgraph.nodes if (subgraph.index, node.index) in chosen])
    return graph, BuildNotes(model.layers(kept), notes)


def _can_narrow(node: Node) -> bool:
    """Whether the node has weights, and all its float constants fit in float16.

    The weights and the bias go together, since XNNPACK refuses a node that has only one of them in float16.
    """
    constants = list(filter(_is_float_constant, node.inputs))
    has_weights = node.op in _OPS_WITH_WEIGHTS and any(tensor.rank > 1 for tensor in constants)
    return has_weights and all(map(_fits_in_float16, constants))


def _is_float_constant(tensor: Tensor) -> bool:
    return tensor.dtype == "float32" and tensor.is_constant and not tensor.is_variable


def _fits_in_float16(tensor: Tensor) -> bool:
    if tensor.is_sparse:
        return False
    values = tensor.values()
    return bool(max(-values.min(), values.max()) <= np.finfo(np.float16).max)


def _narrow(subgraph: Subgraph, nodes: list[Node]) -> None:
    unpackers: dict[Tensor, Node] = {}
    for node in nodes:
        for tensor in filter(_is_float_constant, node.inputs):
            if tensor not in unpackers:
                packed = tensor.like(name=f"{tensor.name}_fp16")
                packed.set_values(tensor.values().astype(np.float16))
                unpackers[tensor] = new_node("DEQUANTIZE", [packed], [tensor.like(data=None)])
        node.inputs = tuple(unpackers[tensor].output if tensor in unpackers else tensor for tensor in node.inputs)
    subgraph.set_nodes([*unpackers.values(), *subgraph.nodes])
    subgraph.drop_unused_tensors()
