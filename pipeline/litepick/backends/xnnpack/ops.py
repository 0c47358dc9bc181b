"""XNNPACK's ops and their limits."""

import math

from litepick.backends import checks
from litepick.backends.checks import (
    FLOAT,
    HALF,
    INT,
    OUTPUT,
    QUANTIZED,
    Check,
    Refusal,
    activation,
    all_of,
    by_op,
    constant,
    input_count,
    is_hybrid,
    rank,
    require,
    types,
    when,
)
from litepick.tflite.graph import Node
from litepick.tflite.tensor import Tensor

_MAX_RANK = 6
_ATTENTION = "odml.scaled_dot_product_attention"


def _type_refusal(tensor: Tensor) -> Refusal | None:
    """Refuses a tensor unless it is float32, or 8-bit with a single scale."""
    if tensor.dtype in FLOAT or (tensor.dtype in QUANTIZED and tensor.scale):
        return None
    return checks.wrong_type(tensor)


def _float_or_8_bit(*positions: int) -> Check:
    """Makes a check on the types of every output and of the inputs at `positions`, which default to all inputs."""

    def check(node: Node) -> Refusal | None:
        inputs = map(node.input, positions) if positions else node.inputs
        return next(filter(None, map(_type_refusal, (*inputs, *node.outputs))), None)

    return check


def _weights(channel_axis: int, *more_types: str) -> Check:
    def scaled_along_channels(node: Node) -> bool:
        weights = node.input(1)
        if weights.dtype not in QUANTIZED:
            return True
        quantization = weights.quantization
        return bool(
            quantization
            and (not quantization.per_channel or (quantization.axis == channel_axis and weights.dtype == "int8"))
        )

    return all_of(
        constant("its weights", 1),
        types(FLOAT + HALF + QUANTIZED + more_types, 1),
        require(scaled_along_channels, "its weights are not quantized per tensor or per output channel"),
    )


def _bias(position: int) -> Check:
    return when(
        lambda node: node.input(position),
        constant("its bias", position),
        types(FLOAT + HALF + INT, position),
        require(
            lambda node: node.input(position).dtype not in INT or node.input(position).quantization,
            "its bias has no scale",
        ),
    )


def _weights_match_input(node: Node) -> bool:
    data, weights = node.input(0).dtype, node.input(1).dtype
    return data == node.output.dtype and (data, weights) in _MATCHING_TYPES


_MATCHING_TYPES = {("float32", weights) for weights in ("float32", "float16", "int8", "int4")} | {
    ("int8", "int8"),
    ("int8", "int4"),
    ("uint8", "uint8"),
}


def _scale_ratios(lowest: float, highest: float, *, of_product: bool = False) -> Check:
    """Makes a check that each input's scale, divided by the output's, is at least `lowest` and less than `highest`.

    XNNPACK's fixed-point multipliers cover only that range. With `of_product`, the check applies to the product of the
    input scales instead.
    """

    def in_range(node: Node) -> bool:
        scales = [tensor.scale for tensor in node.inputs]
        if of_product:
            scales = [math.prod(scales)]
        return all(lowest <= scale / node.output.scale < highest for scale in scales)

    return when(
        lambda node: node.input().dtype in QUANTIZED and node.output.dtype in QUANTIZED,
        require(in_range, "its input and output scales are too far apart", "Calibrate on more typical samples."),
    )


def _slope_in_range(node: Node) -> bool:
    slope = node.options["alpha"]
    if node.input().scale and node.output.scale:
        return bool(1 / 256 <= abs(slope) * node.input().scale / node.output.scale <= 128)
    return bool(slope)


def _strides_within_window(node: Node) -> bool:
    options = node.options
    return bool(options["stride_w"] <= options["filter_width"] and options["stride_h"] <= options["filter_height"])


_ONE_TYPE = require(
    lambda node: len({tensor.dtype for tensor in (*node.inputs, *node.outputs)}) == 1, "mixes tensor types"
)
_ACTIVATION = activation("NONE", "RELU", "RELU_N1_TO_1", "RELU6")
_DATA_TYPES = _float_or_8_bit(0)
_INPUT_SHAPE = all_of(rank(0, _MAX_RANK), checks.NOT_EMPTY)
_BINARY = [input_count(2), _INPUT_SHAPE, rank(0, _MAX_RANK, 1), _ACTIVATION]
_FLOAT_BINARY = [types(FLOAT, 0, 1, OUTPUT), *_BINARY]
_JUST_OVER_128 = math.nextafter(128, math.inf)  # an exclusive upper limit that still allows 128
_POOL = [_ACTIVATION, require(_strides_within_window, "its stride is larger than its window", "Pool, then slice.")]
_WEIGHTS_MATCH = require(_weights_match_input, "its weights' type does not suit its input's")
_BIAS_MATCHES = require(
    lambda node: (
        not node.input(2) or node.input(1).dtype not in FLOAT + HALF or node.input(1).dtype == node.input(2).dtype
    ),
    "only one of its weights and its bias is stored as fp16",
    "Store both as fp16, as TensorFlow's converter does.",
)
_CONVOLUTION = [
    _DATA_TYPES,
    rank(4, 4, 0, 1, OUTPUT),
    require(lambda node: node.input(2), "has no bias", "Give it a bias of zeros."),
    _bias(2),
    _BIAS_MATCHES,
    _WEIGHTS_MATCH,
    _ACTIVATION,
]
_USE_ONE_SCALE = "Quantize its inputs and output with one scale."

OPS = by_op(
    {
        "ABS CEIL COS EXP FLOOR GELU HARD_SWISH NEG RELU RELU6 RELU_N1_TO_1 ROUND RSQRT SIN SQRT SQUARE": [
            types(FLOAT + HALF, 0, OUTPUT),
            _INPUT_SHAPE,
        ],
        "LOGISTIC TANH": [_DATA_TYPES, _INPUT_SHAPE],
        "ELU": [_DATA_TYPES, types((*FLOAT, "int8"), 0, OUTPUT), _INPUT_SHAPE],
        "LEAKY_RELU": [
            _DATA_TYPES,
            _INPUT_SHAPE,
            _scale_ratios(1 / 256, _JUST_OVER_128),
            require(_slope_in_range, "its slope is zero or out of range", "Use a ReLU."),
        ],
        "QUANTIZE": [
            _DATA_TYPES,
            types(QUANTIZED, OUTPUT),
            _INPUT_SHAPE,
            require(
                lambda node: node.input().dtype in (*FLOAT, node.output.dtype),
                "converts between int8 and uint8",
                "Give the model float32 or int8 inputs and outputs.",
            ),
            _scale_ratios(1 / 256, _JUST_OVER_128),
        ],
        "DEQUANTIZE": [_DATA_TYPES, types(QUANTIZED), _INPUT_SHAPE],
        "ADD SUB": [_float_or_8_bit(), _ONE_TYPE, *_BINARY, _scale_ratios(2**-10, 2**8)],
        "MUL": [_float_or_8_bit(), _ONE_TYPE, *_BINARY, _scale_ratios(2**-16, 2**8, of_product=True)],
        "DIV MAXIMUM MINIMUM SQUARED_DIFFERENCE": _FLOAT_BINARY,
        "PRELU": [*_FLOAT_BINARY, constant("its slope", 1)],
        "CONV_2D": [*_CONVOLUTION, _weights(0)],
        "DEPTHWISE_CONV_2D": [
            *_CONVOLUTION,
            _weights(3),
            require(
                lambda node: not is_hybrid(node),
                "has 8-bit weights with float input",
                "Use the full int8 variant or a float one, not dynamic-range quantization.",
            ),
            require(lambda node: node.options["depth_multiplier"] > 0, "its depth multiplier is not set"),
        ],
        "TRANSPOSE_CONV": [constant("its output shape", 0), _float_or_8_bit(2), _weights(0), _bias(3), _ACTIVATION],
        "FULLY_CONNECTED": [
            # Version 8 of this op means that its weights are sparse.
            require(lambda node: node.version != 8, "has sparse weights", "Convert without the sparsity optimization."),
            checks.DEFAULT_WEIGHTS_FORMAT,
            _DATA_TYPES,
            rank(2, 2, 1),
            _weights(0, "int4"),
            _bias(2),
            _BIAS_MATCHES,
            _WEIGHTS_MATCH,
            when(
                lambda node: node.input(1).dtype == "int4",
                require(lambda node: node.input(1).shape[1] % 2 == 0, "has an odd number of 4-bit weights per row"),
                require(
                    lambda node: not node.input(1).scale or node.input(1).shape[0] == 1,
                    "has 4-bit weights with one scale",
                ),
            ),
            _ACTIVATION,
        ],
        "BATCH_MATMUL": [types(FLOAT, 0, OUTPUT), types(FLOAT + QUANTIZED, 1), rank(2, _MAX_RANK, 0, 1)],
        "AVERAGE_POOL_2D": [types(FLOAT, 0, OUTPUT), *_POOL],
        "MAX_POOL_2D": [_DATA_TYPES, *_POOL],
        "MEAN SUM REDUCE_MAX REDUCE_MIN": [_DATA_TYPES, constant("its axes", 1), types(INT, 1), rank(0, 1, 1)],
        "SOFTMAX": [types(FLOAT, 0, OUTPUT), checks.UNIT_BETA],
        "CONCATENATION": [
            _float_or_8_bit(),
            require(lambda node: 2 <= len(node.inputs) <= 5, "does not have 2 to 5 inputs", "Join five at a time."),
            when(
                lambda node: node.output.dtype == "uint8",
                require(
                    lambda node: checks.same_quantization((*node.inputs, node.output)), "changes scale", _USE_ONE_SCALE
                ),
            ),
        ],
        "SPLIT": [
            _float_or_8_bit(1),
            constant("its axis", 0),
            require(lambda node: 2 <= len(node.outputs) <= 4, "does not have 2 to 4 outputs", "Split in steps."),
        ],
        "RESHAPE": [
            _DATA_TYPES,
            _INPUT_SHAPE,
            rank(0, _MAX_RANK, OUTPUT),
            when(lambda node: len(node.inputs) > 1, constant("its shape", 1), types(INT, 1)),
            when(
                lambda node: node.output.dtype in QUANTIZED,
                require(
                    lambda node: checks.same_quantization((node.input(), node.output)), "changes scale", _USE_ONE_SCALE
                ),
            ),
        ],
        "TRANSPOSE": [_DATA_TYPES, constant("its permutation", 1)],
        "PAD": [
            _DATA_TYPES,
            rank(1, _MAX_RANK),
            constant("its paddings", 1),
            types(INT, 1),
            require(lambda node: min(node.input(1).ints(), default=0) >= 0, "has a negative padding"),
        ],
        "SLICE": [
            _DATA_TYPES,
            constant("its bounds", 1, 2),
            require(
                lambda node: min(node.input(2).ints(), default=1) > 0, "has a size of -1 or 0", "Spell out every size."
            ),
        ],
        "STRIDED_SLICE": [
            _DATA_TYPES,
            checks.PLAIN_SLICE,
            constant("its bounds and strides", 1, 2, 3),
            types(INT, 1, 2, 3),
            require(lambda node: set(node.input(3).ints()) <= {1}, "has a stride other than 1"),
            require(lambda node: node.input(1).shape == (node.input().rank,), "does not give bounds for every axis"),
        ],
        "RESIZE_BILINEAR": [_DATA_TYPES, rank(4, 4), constant("its size", 1)],
        "SPACE_TO_DEPTH DEPTH_TO_SPACE": [_DATA_TYPES, checks.BLOCK_SIZE_OVER_ONE],
        "VAR_HANDLE": [],
        "READ_VARIABLE": [
            lambda node: _type_refusal(node.output),
            require(lambda node: node.output.rank, "reads a variable with no fixed shape"),
        ],
        "ASSIGN_VARIABLE": [_float_or_8_bit(1)],
        "STABLEHLO_COMPOSITE": [checks.option("name", _ATTENTION), types(FLOAT, 0, 1, 2)],
        _ATTENTION: [types(FLOAT, 0, 1, 2)],
        "Convolution2DTransposeBias": [types(FLOAT, 0, 1, 2), rank(4, 4, 0, 1), constant("its weights and bias", 1, 2)],
        "MaxPoolingWithArgmax2D MaxUnpooling2D": [types(FLOAT, 0, OUTPUT), rank(4, 4, 0, OUTPUT)],
    }
)
# LiteRT 2 adds LOG, and takes fp16 weights beside a float32 bias.
LITERT_2_OPS = {op: [check for check in row if check is not _BIAS_MATCHES] for op, row in OPS.items()} | {
    "LOG": OPS["EXP"]
}
