"""Keeps dynamic-range dense layers right on a phone's plain CPU path."""

import copy
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from litepick.tflite.tree import op_name


def quantize_inputs_asymmetrically(tree: Any) -> None:
    """Sets `asymmetric_quantize_inputs` on each dense layer that has a float input and a weight scale per channel.

    Without it, the built-in ARM kernel before LiteRT 2.1 leaves those scales out. TensorFlow's converter sets it too,
    and XNNPACK ignores it.
    """
    for subgraph in tree.subgraphs:
        for operator in subgraph.operators:
            if op_name(tree, operator) != "FULLY_CONNECTED":
                continue
            data, weights = (subgraph.tensors[index] for index in operator.inputs[:2])
            scales = None if weights.quantization is None else weights.quantization.scale
            if data.type == schema.TensorType.FLOAT32 and scales is not None and len(scales) > 1:
                # The options are shared with the float model's tree.
                operator.builtinOptions = copy.copy(operator.builtinOptions or schema.FullyConnectedOptionsT())
                operator.builtinOptionsType = schema.BuiltinOptions.FullyConnectedOptions
                operator.builtinOptions.asymmetricQuantizeInputs = True
