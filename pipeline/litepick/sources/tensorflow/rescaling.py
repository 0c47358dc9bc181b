"""Finds the inputs that a model divides by 255 first. The converter folds that step into the next layer's weights."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from litepick.samples.hints import rescales_pixels
from litepick.sources.tensorflow.rebuild import CALLS
from litepick.sources.tensorflow.traced import Traced

_KEEP_VALUES = ("Identity", "Cast")


def rescaled_inputs(traced: Traced) -> list[str]:
    graph = traced.function.graph.as_graph_def()
    functions = {function.signature.name: function for function in graph.library.function}
    inputs = zip(traced.input_names, traced.function.inputs, strict=False)  # the variables follow them
    return [name for name, tensor in inputs if _is_rescaled(tensor.op.name, graph.node, functions)]


def _is_rescaled(name: str, nodes: Sequence[Any], functions: Mapping[str, Any]) -> bool:
    readers = [(node, index) for node in nodes for index, tensor in enumerate(node.input) if _producer(tensor) == name]
    if len(readers) != 1:
        return False
    ((node, index),) = readers
    if node.op in _KEEP_VALUES:
        return _is_rescaled(node.name, nodes, functions)
    if node.op in CALLS:
        called = functions[node.attr["f"].func.name]
        return _is_rescaled(called.signature.input_arg[index].name, called.node_def, functions)
    if node.op == "Mul" or (node.op == "RealDiv" and index == 0):
        factor = _scalar(_producer(node.input[1 - index]), nodes)
        return factor is not None and rescales_pixels(factor, divides=node.op == "RealDiv")
    return False


def _scalar(name: str, nodes: Sequence[Any]) -> float | None:
    node = next((node for node in nodes if node.name == name), None)
    if node is None or node.op not in (*_KEEP_VALUES, "Const"):
        return None
    if node.op != "Const":
        return _scalar(_producer(node.input[0]), nodes)
    values = tf.make_ndarray(node.attr["value"].tensor)
    return float(values.item()) if values.size == 1 else None


def _producer(tensor: str) -> str:
    """Returns the node's name, from a tensor's name such as `node:0` or `node:output:0`."""
    return tensor.partition(":")[0]
