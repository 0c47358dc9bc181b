"""Advice on how to change a model that holds for every delegate. Advice for one delegate is beside its rule."""

from litepick.tflite.graph import Node
from litepick.tflite.tensor import Tensor

FIX_SHAPES = "Convert with every input dimension fixed, the batch too"
MAKE_CONSTANT = f"{FIX_SHAPES}, so that the converter can work the value out."
PLAIN_WEIGHTS = f"If they are sparse, convert without that optimization. Otherwise {FIX_SHAPES.lower()}."
LOWER_RANK = "Merge axes, so that no tensor has more dimensions than that."
RAISE_RANK = "Add axes of size 1 with a reshape, and remove them afterwards."
UNFUSE = "Move the activation so that the converter cannot fuse it into this op."
USE_FLOAT = "Use the fp32 or fp16 variant on this delegate."
FLEX = "Rewrite the layer with ops that have TFLite builtins."
CUSTOM = "Rewrite it with builtin ops, or move that step out of the model into the app."

_IN_THE_APP = "End the model before this step and do it in the app."
_UNROLL = "Unroll the layer (`unroll=True` in Keras), which turns it into dense and element-wise ops."
_FOR_OPS = {
    "SHAPE RANK RANGE FILL ZEROS_LIKE BROADCAST_ARGS": f"{FIX_SHAPES}, so that shape arithmetic is folded away.",
    "SQUEEZE EXPAND_DIMS": "Reshape to a constant shape instead.",
    "ARG_MAX ARG_MIN TOPK_V2 WHERE UNIQUE NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5": _IN_THE_APP,
    "TFLite_Detection_PostProcess": "Leave it: it is the last op, and light. Or decode the boxes in the app.",
    "LSTM RNN UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN": _UNROLL,
    "BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN": _UNROLL,
    "WHILE": f"The loop itself stays on the CPU, and its body is delegated apart. {_UNROLL}",
    "IF": "Compute both sides and blend them, or choose the branch in the app.",
    "VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE CALL_ONCE": "Pass the state in and out as ordinary tensors.",
    "GATHER GATHER_ND EMBEDDING_LOOKUP": "Look the values up in the app, or slice if the indices are fixed.",
    "SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND": f"{FIX_SHAPES}, so that the converter makes one dilated convolution.",
    "BROADCAST_TO": "Let the next element-wise op broadcast, or tile.",
    "LOG_SOFTMAX": "Output the logits, or a softmax, and take the logarithm in the app.",
    "L2_NORMALIZATION": "Normalize in the app.",
    "LOCAL_RESPONSE_NORMALIZATION": "Use batch normalization, which folds into the convolution before it.",
    "CONV_3D CONV_3D_TRANSPOSE": "Factor it into 2-D convolutions, with the third axis folded into the batch.",
    "RELU_0_TO_1": "Write it as relu6(6 * x) / 6.",
    "RESIZE_NEAREST_NEIGHBOR": "Resize bilinearly instead.",
}
FOR_OP = {op: remedy for ops, remedy in _FOR_OPS.items() for op in ops.split()}


def for_type(tensor: Tensor) -> str | None:
    if tensor.dtype == "int16":
        return "Quantize activations to 8 bits, or use a float variant."
    if tensor.quantization:
        return USE_FLOAT
    if tensor.dtype in ("int32", "int64", "bool"):
        return f"Do this arithmetic in float32, or in the app. If it computes a shape: {FIX_SHAPES.lower()}."
    return "Compute in float32." if tensor.dtype == "float64" else None


def for_version(node: Node) -> str | None:
    """Returns advice for a node whose op version is too high, by guessing which feature raised it.

    The features that raise an op's version are listed in TensorFlow Lite's op_version.cc.
    """
    weights = node.input(1)
    if node.op == "FULLY_CONNECTED" and node.input().dtype == "float32" and weights.quantization:
        if weights.quantization.per_channel:
            return "Quantize dense weights per tensor instead of per channel, or use a float or full int8 variant."
        return "Use a float or full int8 variant instead of dynamic-range quantization."
    if node.op == "FULLY_CONNECTED" and weights.is_sparse:
        return "Convert without the sparsity optimization."
    if node.op == "CONV_2D" and weights.shape[3:] != node.input().shape[3:]:
        return "Replace the grouped convolution with a split, one convolution per group, and a concatenation."
    if node.options.get("half_pixel_centers"):
        return "Resize with half_pixel_centers=False (tf.compat.v1.image). That shifts the output, so retrain."
    if any(tensor.quantization for tensor in node.inputs):
        return USE_FLOAT
    if node.op == "TRANSPOSE_CONV":
        return "Build the layer with no bias and no activation, and apply those where they cannot be fused into it."
    return LOWER_RANK if node.input().rank > 4 else None
