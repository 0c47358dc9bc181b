"""Keeps the int8 weights of a model that Keras quantized with `model.quantize("int8")`.

Such a dense layer quantizes its input, multiplies it by the integers and divides by the scales. The converter would
multiply in float, and keep the quantizing as separate ops. A dynamic-range FULLY_CONNECTED does the whole job. So the
layer is traced as a float one, and its weights are stored as the same integers afterwards. An embedding converts to a
lookup of integers by itself.
"""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from litepick.records.rows import Array
from litepick.tflite.reader import read_graph
from litepick.tflite.tensor import Quantization, constant
from litepick.tflite.writer import save_graph

_MARK = "litepick_int8_input"
_UNREACHED_VALUE = 1e30
_LARGEST_INTEGER = 127
_TOLERANCE = 1e-3  # in steps of the integers; rounding in float32 stays far below it


def is_int8_dense(layer: Any) -> bool:
    return getattr(layer, "quantization_mode", None) == "int8" and hasattr(layer, "kernel_scale")


def attributes_for_tracing(layer: Any) -> dict[str, Any]:
    """Returns the attributes to replace, so that the layer is traced as a float product with a marked input."""
    with tf.init_scope():
        return {"_kernel": tf.cast(layer._kernel, tf.float32), "inputs_quantizer": _marked_input}


def _marked_input(x: Any, axis: Any) -> tuple[Any, Any]:
    """Returns the input behind an op that changes no value, and a scale of 1.

    The op keeps the converter from folding the layer before, such as a batch norm, into the weights, which would then
    no longer be integers times a scale for each unit.
    """
    return tf.minimum(x, _UNREACHED_VALUE, name=_MARK), tf.ones([1] * len(x.shape), x.dtype)


def restore_int8_weights(model: Path) -> None:
    """Removes the marks, and stores in int8 all dense weights that are int8 values times a scale for each unit."""
    graph = read_graph(model)
    for subgraph in graph.subgraphs:
        for node in subgraph.nodes:
            if node.op == "MINIMUM" and _MARK in node.output.name:
                subgraph.remove(node)
                subgraph.substitute(node.output, node.input())
            weights = node.input(1)
            if node.op != "FULLY_CONNECTED" or not weights.is_dense_constant or weights.dtype != "float32":
                continue
            # XNNPACK in TensorFlow Lite 2.17 fails on a dynamic-range layer with one unit.
            if weights.shape[0] > 1 and (scales := _exact_scales(weights.values())) is not None:
                integers = np.round(weights.values() / scales[:, None]).astype(np.int8)
                quantization = Quantization(tuple(scales.tolist()), (0,) * len(scales))
                subgraph.set_inputs(
                    node, [node.input(), constant(integers, weights.name, quantization), *node.inputs[2:]]
                )
                # Without this, the built-in ARM kernel before LiteRT 2.1 ignores the scales.
                node.options["asymmetric_quantize_inputs"] = True
        subgraph.drop_unused_tensors()
    save_graph(graph, model)


def _exact_scales(weights: Array) -> Array | None:
    """Returns for each row a scale that makes all of its values whole, or None if a row has none.

    The scales are read from the weights because the converter may have folded other factors into them.
    """
    largest = np.abs(weights).max(axis=1)
    scales = np.where(largest == 0, np.float32(1), np.float32(0))
    # By default the largest value of each row became 127. With one scale for all rows, it may be any integer.
    for integer in range(_LARGEST_INTEGER, 0, -1):
        (rows,) = np.nonzero(scales == 0)
        steps = weights[rows] / largest[rows, None] * integer
        whole = rows[(np.abs(steps - np.round(steps)) < _TOLERANCE).all(axis=1)]
        scales[whole] = largest[whole] / integer
        if scales.all():
            return scales
        if not scales[largest.argmax()]:
            return None  # the largest weight of all is 127 under any symmetric scheme, so this is a float layer
    return None
