"""Turns a source's float16 weights back into float32 constants, which is the form that the quantizer starts from."""

from collections.abc import Collection

import numpy as np

from litepick.tflite.graph import Node, Subgraph


def widen_weights(subgraph: Subgraph, stay_packed: Collection[Node]) -> None:
    """Replaces each DEQUANTIZE of a float16 constant with its result, except for the nodes in `stay_packed`.

    A layer that reads one of those keeps all its constants in float16, since XNNPACK refuses a layer that has only
    its weights or only its bias in float16.
    """
    packed_layers = {reader for node in stay_packed for reader in subgraph.consumers[node.output]}
    for node in [node for node in subgraph.nodes if _unpacks_float16(node)]:
        readers = set(subgraph.consumers[node.output])
        widened = node.output
        if packed_layers.isdisjoint(readers):
            subgraph.remove(node)
        else:
            widened = node.output.like()
            for reader in readers - packed_layers:
                subgraph.set_inputs(reader, [widened if tensor is node.output else tensor for tensor in reader.inputs])
        widened.data = memoryview(node.input().values().astype(np.float32).ravel().view(np.uint8).data)
    subgraph.drop_unused_tensors()


def _unpacks_float16(node: Node) -> bool:
    packed = node.input()
    return node.op == "DEQUANTIZE" and packed.dtype == "float16" and packed.is_constant and not packed.is_sparse
