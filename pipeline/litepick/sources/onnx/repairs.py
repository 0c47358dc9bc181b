"""Repairs what onnx2tf leaves in its .tflite that would mislead a runtime, a delegate or litepick itself."""

import numpy as np

from litepick.tflite.graph import FP16_METADATA, Graph, Subgraph, new_node
from litepick.tflite.session import RUNTIME_ERRORS, Session
from litepick.tflite.tensor import constant

# The op or its options fix the type of these ops' results.
_OPS_THAT_KEEP_INT64 = ("ARG_MAX", "ARG_MIN", "SHAPE", "UNIQUE", "WHERE")


def repair(graph: Graph) -> None:
    # onnx2tf marks even its float32 file as fit for fp16 arithmetic, which litepick decides by itself.
    graph.metadata.pop(FP16_METADATA, None)
    for subgraph in graph.subgraphs:
        _drop_needless_nodes(subgraph)
        _narrow_integers(graph, subgraph)
        _pad_pools_with_infinity(subgraph)


def store_true_shapes(graph: Graph) -> None:
    """Gives each tensor the shape that it has in a run. No shape in the model may depend on the inputs' values.

    onnx2tf marks some fixed dimensions as open, and no delegate takes a node that has one.
    """
    (signature,) = graph.signatures
    subgraph = graph.subgraph(signature)
    zeros = {name: np.zeros(tensor.shape, tensor.dtype) for name, tensor in graph.signatures[signature].inputs.items()}
    try:
        session = Session(graph, signature, xnnpack=False)
        session.run(zeros)
    except RUNTIME_ERRORS:
        return  # If the zeros are not the cause, a later step reports what is.
    shapes = {details["index"]: details["shape"] for details in session.interpreter.get_tensor_details()}
    for tensor in subgraph.producers:
        tensor.shape = tensor.shape_signature = tuple(shapes[tensor.index].tolist())


def _drop_needless_nodes(subgraph: Subgraph) -> None:
    """Drops the nodes that lead to no output. onnx2tf also leaves nodes that write to a constant that it folded."""
    needed, kept = set(subgraph.outputs), []
    for node in reversed(subgraph.nodes):
        if any(tensor in needed and not tensor.is_constant for tensor in node.outputs):
            needed.update(node.inputs)
            kept.append(node)
    subgraph.set_nodes(reversed(kept))


def _pad_pools_with_infinity(subgraph: Subgraph) -> None:
    """onnx2tf pads a max pool's input with the lowest float, which would pass for a value that overflows fp16."""
    for pad in [node for node in subgraph.nodes if node.op == "PADV2"]:
        is_for_pools = {reader.op for reader in subgraph.consumers[pad.output]} == {"MAX_POOL_2D"}
        if is_for_pools and pad.input(2).numbers() == (np.finfo(np.float32).min,):
            infinity = constant(np.full(pad.input(2).shape, -np.inf, np.float32))
            subgraph.set_inputs(pad, [*pad.inputs[:2], infinity])


def _narrow_integers(graph: Graph, subgraph: Subgraph) -> None:
    """Changes int64 to int32, which is what delegates take.

    onnx2tf does most arithmetic in int32 already, but declares some of the results as int64. A kernel then reads past
    the end of its input. If a value overflows, the comparison with ONNX Runtime shows it.
    """
    limits = np.iinfo(np.int32)
    for tensor in subgraph.tensors:
        if tensor.dtype != "int64":
            continue
        producer = subgraph.producers.get(tensor)
        if tensor.is_constant:
            # ONNX models use the largest int64 for "no limit", as in a Clip or at the end of a Slice.
            tensor.set_values(np.asarray(tensor.values().clip(limits.min, limits.max), np.int32))
        elif producer and producer.op in _OPS_THAT_KEEP_INT64:
            narrow = tensor.like(name=f"{tensor.name};int32", dtype="int32")
            for reader in set(subgraph.consumers[tensor]):
                subgraph.set_inputs(reader, [narrow if operand is tensor else operand for operand in reader.inputs])
            subgraph.add(new_node("CAST", [tensor], [narrow], producer.index))
            graph.replace_interface(subgraph, {tensor: narrow})
        else:
            tensor.dtype = "int32"
