"""Two repairs to integer layers' biases that ai-edge-quantizer does not make."""

from collections import Counter
from typing import Any

import numpy as np

from litepick.tflite.tree import ABSENT, add_buffer, op_name, values
from litepick.variants.quantize.ranges import Ranges

# Where the input and the bias are among a node's inputs. The weights are always second.
_INPUT_AND_BIAS = {"CONV_2D": (0, 2), "DEPTHWISE_CONV_2D": (0, 2), "FULLY_CONNECTED": (0, 2), "TRANSPOSE_CONV": (2, 3)}
_MAX_BIAS = 2**30  # half of what an int32 accumulator holds


def weight_bound(tree: Any, operator: Any, config: Any, ranges: Ranges) -> Any:
    """A range for the weights that is wide enough for the bias, or None where the node has no integer bias.

    A bias is stored at the input's scale times the weights'. In a channel whose weights have decayed to nothing, as
    many have in a MobileNet, it would overflow, and the library would clip it without a word.
    """
    op = op_name(tree, operator)
    data, bias = _INPUT_AND_BIAS.get(op, (0, len(operator.inputs)))
    if config.activation_tensor_config is None or bias >= len(operator.inputs) or operator.inputs[bias] == ABSENT:
        return None
    tensors = tree.subgraphs[ranges.subgraph].tensors
    weights, biases = values(tree, tensors[operator.inputs[1]]), np.abs(values(tree, tensors[operator.inputs[bias]]))
    low, high = ranges.tensors[operator.inputs[data]]
    input_scale = max(-low, high) / 2**config.activation_tensor_config.num_bits
    largest_weight = 2 ** (config.weight_tensor_config.num_bits - 1) - 1
    needed = biases / _MAX_BIAS / input_scale * largest_weight

    per_channel = config.weight_tensor_config.granularity == "CHANNELWISE"
    channel = (3 if op == "DEPTHWISE_CONV_2D" else 0) if per_channel else None
    others = tuple(axis for axis in range(weights.ndim) if axis != channel)
    bound = np.maximum(-weights.min(others, keepdims=True), weights.max(others, keepdims=True))
    return np.maximum(bound, needed.reshape(bound.shape) if per_channel else needed.max())


def correct_biases(source: Any, tree: Any, ranges: Ranges) -> None:
    """Takes out of each integer bias the shift that rounding the weights gives its channel on the average input.

    This is the bias correction of Nagel et al., 2019. It costs nothing at run time.
    """
    before, after = source.subgraphs[ranges.subgraph], tree.subgraphs[ranges.subgraph]
    by_output = {operator.outputs[0]: operator for operator in after.operators if operator.outputs}
    readers = Counter(index for operator in after.operators for index in operator.inputs)
    for position, mean in ranges.input_means.items():
        original = before.operators[position]
        operator = by_output[original.outputs[0]]
        rounded, bias = (after.tensors[index] for index in operator.inputs[1:3])
        # A shared bias, as in an unrolled recurrent layer, has no one right correction.
        if bias.type == before.tensors[original.inputs[2]].type or readers[operator.inputs[2]] > 1:
            continue
        depthwise = op_name(tree, operator) == "DEPTHWISE_CONV_2D"
        exact = _response(values(source, before.tensors[original.inputs[1]]), mean, depthwise)
        shift = _response(values(tree, rounded), mean, depthwise) * rounded.quantization.scale - exact
        stored = values(tree, bias)
        bias.buffer = add_buffer(tree, (stored - np.rint(shift / bias.quantization.scale)).astype(stored.dtype))


def _response(weights: Any, mean: list[float], depthwise: bool) -> Any:
    """Each output channel's value, before its bias, for an input that is `mean` everywhere."""
    if depthwise:
        return weights.sum((0, 1, 2), dtype=np.float64) * np.repeat(mean, weights.shape[3] // len(mean))
    per_group = np.reshape(mean, (-1, weights.shape[-1]))
    grouped = weights.reshape(len(per_group), len(weights) // len(per_group), -1, weights.shape[-1])
    return np.einsum("gokc,gc->go", grouped, per_group).ravel()
