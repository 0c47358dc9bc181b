"""Names the form of a quantized node: its op, its types, and whatever else decides which kernel runs it.

An example is `FULLY_CONNECTED float32 int8/channel to float32 (symmetric inputs)`. Two nodes of one form run the same
code, so a test of one node says something about the other.
"""

from collections.abc import Iterable, Iterator

from litepick.tflite.graph import Node
from litepick.tflite.tensor import Tensor

# The first weights of an LSTM are optional, so the second ones stand for all of them.
WEIGHTS_POSITION = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"), 1),
    **dict.fromkeys(("EMBEDDING_LOOKUP", "SVDF"), 1),
    **dict.fromkeys(("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN"), 1),
    **dict.fromkeys(("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM"), 2),
}
BIAS_POSITION = {"CONV_2D": 2, "DEPTHWISE_CONV_2D": 2, "FULLY_CONNECTED": 2, "TRANSPOSE_CONV": 3}
_PEEPHOLE_POSITION, _LAYER_NORM_POSITION = 10, 21
# The runtime brings this custom op's kernel. The app brings that of any other, so the release does not matter there.
_DETECTION_OP = "TFLite_Detection_PostProcess"
_SCALED_TYPES = ("int8", "uint8", "int16")
_PACKED_TYPES = ("int4", "uint4", "int2")
_NARROW_FLOAT_TYPES = ("float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")
_INDEX_TYPES = ("int32", "int64", "bool", "resource")
_MAX_USUAL_RANK = 4


def form_of(node: Node) -> str | None:
    """Returns None for a node without quantized tensors, and for one that only hands them to another subgraph."""
    if node.calls or (node.is_custom and node.op != _DETECTION_OP):
        return None
    if not any(map(_is_quantized, (*node.inputs, *node.outputs))):
        return None
    if node.op in WEIGHTS_POSITION:
        inputs = [_activations(node).dtype, _weights_type(node)]
    else:
        values = [tensor for tensor in node.inputs if tensor.dtype not in _INDEX_TYPES]
        inputs = _distinct_types(values or node.inputs)
    outputs = ["to", *_distinct_types(node.outputs)] if node.outputs else []
    traits = "; ".join(_traits(node))
    return " ".join([node.op, *inputs, *outputs, *([f"({traits})"] if traits else [])])


def _activations(node: Node) -> Tensor:
    """Returns the input that an op with weights applies them to."""
    return node.input(2 if node.op == "TRANSPOSE_CONV" else 0)


def _is_quantized(tensor: Tensor) -> bool:
    if tensor.dtype in _SCALED_TYPES:
        return bool(tensor.quantization or tensor.block_parameters)
    return tensor.dtype in _PACKED_TYPES or tensor.dtype in _NARROW_FLOAT_TYPES


def _distinct_types(tensors: Iterable[Tensor]) -> list[str]:
    return list(dict.fromkeys(_type_of(tensor) for tensor in tensors if tensor))


def _type_of(tensor: Tensor) -> str:
    if tensor.block_parameters:
        return f"{tensor.dtype}/block"
    if _is_quantized(tensor) and tensor.quantization and tensor.quantization.per_channel:
        return f"{tensor.dtype}/channel"
    return tensor.dtype


def _weights_type(node: Node) -> str:
    """Kernels assume that the scales lie along the output channels, so any other axis makes another form."""
    weights = node.input(WEIGHTS_POSITION[node.op])
    channel_axis = weights.rank - 1 if node.op in ("DEPTHWISE_CONV_2D", "BATCH_MATMUL") else 0
    if node.op == "BATCH_MATMUL" and node.options["adj_y"]:
        channel_axis -= 1
    if weights.quantization and weights.quantization.per_channel and weights.quantization.axis != channel_axis:
        return f"{weights.dtype}/axis{weights.quantization.axis}"
    return _type_of(weights)


def _traits(node: Node) -> Iterator[str]:
    operands = (*node.inputs, *node.outputs)
    if node.op in WEIGHTS_POSITION:
        yield from _traits_of_weighted_op(node)
    if node.op == "DEQUANTIZE" and node.input().is_constant:
        yield "constant"
    if node.op == "CONCATENATION" and len({(tensor.scale, tensor.zero_point) for tensor in operands}) > 1:
        yield "rescaled"
    if any(tensor.is_sparse for tensor in node.inputs):
        yield "sparse"
    if any(tensor.dtype == "int16" and tensor.zero_point for tensor in operands):
        yield "int16 zero point"
    if (rank := max(tensor.rank for tensor in operands)) > _MAX_USUAL_RANK:
        yield f"rank {rank}"


def _traits_of_weighted_op(node: Node) -> Iterator[str]:
    data, weights = _activations(node), node.input(WEIGHTS_POSITION[node.op])
    if not weights.is_constant:
        yield "computed weights"
    if weights.dtype != "uint8" and _has_zero_points(weights):
        yield "weight zero points"
    # The one scale of a single channel may count as the tensor's or as the channel's, and some kernels take only that.
    if node.op in ("DEPTHWISE_CONV_2D", "TRANSPOSE_CONV") and node.output.shape[-1:] == (1,):
        yield "one channel"
    if node.op == "CONV_2D" and data.shape[-1:] > weights.shape[-1:]:
        yield "grouped"
    if node.op == "FULLY_CONNECTED":
        if data.dtype == "float32" and not node.options["asymmetric_quantize_inputs"]:
            yield "symmetric inputs"
        if node.options["weights_format"] != "DEFAULT":
            yield "shuffled weights"
    if node.op in BIAS_POSITION and data.dtype == "int16" and node.input(BIAS_POSITION[node.op]).dtype == "int32":
        yield "int32 bias"
    if node.op.endswith("LSTM"):
        if node.input(_PEEPHOLE_POSITION):
            yield "peepholes"
        if node.op != "BIDIRECTIONAL_SEQUENCE_LSTM" and node.input(_LAYER_NORM_POSITION):
            yield "layer norm"


def _has_zero_points(weights: Tensor) -> bool:
    if weights.block_parameters:
        # A file that leaves this field out seems to name its first tensor, which has another shape than the scales.
        scales, zero_points = weights.block_parameters
        return zero_points.is_constant and zero_points is not scales and zero_points.shape == scales.shape
    return bool(weights.quantization and any(weights.quantization.zero_points))
