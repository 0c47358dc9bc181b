"""The ops that ML Drift, LiteRT 2's GPU accelerator, supports, and their limits.

Where its limits are the same as the GPU delegate's, the row is taken from that delegate's table.
"""

from litepick.backends import checks, remedies
from litepick.backends.checks import (
    BOOL,
    FLOAT,
    INT,
    OUTPUT,
    by_op,
    constant,
    input_count,
    rank,
    require,
    types,
    up_to_version,
    when,
)
from litepick.backends.gpu.ops import (
    ACTIVATION,
    ANY_FLOAT,
    COMPARISONS,
    ONE_COMPUTED_INPUT,
    ONE_OR_TWO_COMPUTED_INPUTS,
    OPS,
    depthwise_channels_match,
)
from litepick.tflite.graph import Node

_COMPOSITES = (
    "odml.group_norm",
    "odml.rms_norm",
    "odml.scaled_dot_product_attention",
    "odml.runtime_bmm",
    "odml.cache_update",
    "custom_call.rotary_positional_embedding",
)


def _has_readable_scalar_constants(node: Node) -> bool:
    """Whether every constant input with a single value is a float, an int32, or quantized and not int16."""
    scalars = (tensor for tensor in node.inputs if tensor.is_constant and tensor.size == 1)
    return all(
        tensor.dtype in ANY_FLOAT + INT or (tensor.quantization and tensor.dtype != "int16") for tensor in scalars
    )


def _avoids_mixing_computed_scalar_and_tensor(node: Node) -> bool:
    first, second = node.input(0), node.input(1)
    return first.is_constant or second.is_constant or bool(first.rank) == bool(second.rank)


def _has_a_slope_per_channel_or_value(node: Node) -> bool:
    shape, slope = node.input().shape, node.input(1)
    if slope.rank and slope.size == slope.shape[-1]:
        return slope.size == as_bhwc(shape)[-1]
    return slope.shape in (as_bhwc(shape)[1:], (1, *as_bhwc(shape)[1:]))


def as_bhwc(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Returns a shape as ML Drift lays it out: batch, height, width and channels.

    The first axis always becomes the batch. Any other axes are aligned to the end, so that the last holds the channels.
    """
    return (*shape[:1], *(1,) * (4 - len(shape)), *shape[1:])


def _is_simple_one_hot(node: Node) -> bool:
    shape = node.input().shape
    return node.options["axis"] in (-1, *shape[-1:]) and shape[3:] in ((), (1,))


def _branches_are_scalar_or_full_size(node: Node) -> bool:
    return all(branch.shape in ((), (1,), node.output.shape) for branch in node.inputs[1:])


def _bounds_stay_inside(node: Node) -> bool:
    """Whether ML Drift computes the same output shape for a strided slice as the file states.

    The two can differ because ML Drift does not clamp a bound that lies outside its axis.
    """
    shape, options = node.input().shape, node.options
    sizes = list(shape)
    first_axis = len(shape) - node.input(1).size
    bounds = zip(node.input(1).ints(), node.input(2).ints(), node.input(3).ints(), strict=False)
    for axis, (start, end, stride) in enumerate(bounds, first_axis):
        if options["begin_mask"] >> axis & 1:
            start = 0
        elif start < 0:
            start += shape[axis]
        if options["end_mask"] >> axis & 1:
            end = shape[axis]
        elif end < 0:
            end += shape[axis]
        sizes[axis] = -((start - end) // stride)  # (end - start) / stride, rounded up
    return as_bhwc(tuple(sizes)) == as_bhwc(node.output.shape)


def _has_float_or_signed_weights(node: Node) -> bool:
    weights = node.input(1)
    return not weights.quantization or weights.dtype in ("int8", "int4", "int2")


_FIRST_INPUT_COMPUTED = require(lambda node: not node.input().is_constant, "its input is a constant")
_BINARY = [
    input_count(2),
    ONE_OR_TWO_COMPUTED_INPUTS,
    require(_has_readable_scalar_constants, "its constant is neither a real number nor an int32"),
    require(
        _avoids_mixing_computed_scalar_and_tensor,
        "one input is a computed rank-0 tensor",
        "Give that tensor the shape [1].",
    ),
    ACTIVATION,
]
_BINARY_WITH_DISTINCT_INPUTS = [
    *_BINARY,
    require(
        lambda node: node.input(0) is not node.input(1), "both of its inputs are one tensor", "Simplify the expression."
    ),
]
_UNARY = "CEIL COS ELU EXP FLOOR LOG LOGICAL_NOT LOGISTIC NEG ROUND RSQRT SIGN SIN SQRT SQUARE TANH"
_OTHER_BINARY = "ATAN2 DIV FLOOR_MOD LOGICAL_AND LOGICAL_OR POW RIGHT_SHIFT SQUARED_DIFFERENCE SUB STABLEHLO_SHIFT_LEFT"
BINARY_OPS = frozenset(f"ADD ADD_N MUL FLOOR_DIV MAXIMUM MINIMUM {_OTHER_BINARY} {COMPARISONS}".split())
_CONSTANT_AXES = [ONE_COMPUTED_INPUT, constant("its axes", 1), types(INT, 1), rank(1, 4)]
_PAD = [
    up_to_version(5),
    ONE_COMPUTED_INPUT,
    constant("its paddings", 1),
    types(INT, 1),
    require(lambda node: node.input(1).shape in ((3, 2), (4, 2)), "pads a tensor under rank 3", remedies.RAISE_RANK),
]
_CONSTANT_BOUNDS = [_FIRST_INPUT_COMPUTED, constant("its bounds", 1, 2), types(INT, 1, 2), rank(1, 4)]
_SAME_AS_GPU_DELEGATE = (
    "HARD_SWISH TILE AVERAGE_POOL_2D MAX_POOL_2D CUMSUM RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SPACE_TO_DEPTH "
    "DEPTH_TO_SPACE LSTM QUANTIZE Convolution2DTransposeBias MaxPoolingWithArgmax2D MaxUnpooling2D Resampler"
)

ML_DRIFT_OPS = (
    {op: OPS[op] for op in _SAME_AS_GPU_DELEGATE.split()}
    | by_op(
        {
            _UNARY: [up_to_version(2), ONE_COMPUTED_INPUT],
            "ABS": [up_to_version(5), ONE_COMPUTED_INPUT],
            "GELU": [up_to_version(3), ONE_COMPUTED_INPUT],
            "RELU RELU6 RELU_N1_TO_1 LEAKY_RELU": [up_to_version(2), ONE_COMPUTED_INPUT],
            "PRELU": [
                up_to_version(1),
                constant("its slope", 1),
                require(
                    _has_a_slope_per_channel_or_value, "its slope is not one per channel or per value", "Share it."
                ),
            ],
            "ADD": [up_to_version(6), *_BINARY],
            "ADD_N": [require(lambda node: len(node.inputs) == 2, "has over 2 inputs", "Add two at a time."), *_BINARY],
            "MUL": [up_to_version(8), *_BINARY],
            "FLOOR_DIV": [up_to_version(3), *_BINARY_WITH_DISTINCT_INPUTS],
            "MAXIMUM MINIMUM": [up_to_version(4), *_BINARY_WITH_DISTINCT_INPUTS],
            f"{_OTHER_BINARY} {COMPARISONS}": [up_to_version(2), *_BINARY_WITH_DISTINCT_INPUTS],
            "CAST BITCAST STABLEHLO_CBRT": [ONE_COMPUTED_INPUT],
            "CONV_2D": [up_to_version(6), _FIRST_INPUT_COMPUTED, ONE_OR_TWO_COMPUTED_INPUTS, ACTIVATION],
            "DEPTHWISE_CONV_2D": [
                up_to_version(6),
                ONE_OR_TWO_COMPUTED_INPUTS,
                ACTIVATION,
                rank(4, 4, 0, 1, OUTPUT),
                require(depthwise_channels_match, "its bias or depth multiplier does not match its channels"),
            ],
            "TRANSPOSE_CONV": [up_to_version(3), ONE_OR_TWO_COMPUTED_INPUTS],
            "FULLY_CONNECTED": [
                up_to_version(14),
                *OPS["FULLY_CONNECTED"][1:],  # the GPU delegate's checks, without its limit on the version
                require(
                    _has_float_or_signed_weights,
                    "its weights are quantized, but not to signed integers",
                    "Quantize to int8.",
                ),
                ACTIVATION,
            ],
            "BATCH_MATMUL": [input_count(2), _FIRST_INPUT_COMPUTED],
            "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ALL REDUCE_ANY REVERSE_V2": _CONSTANT_AXES,
            "ARG_MAX": [ONE_COMPUTED_INPUT, constant("its axis", 1), types(INT, 1), rank(1, 4)],
            "TOPK_V2": [up_to_version(1), ONE_COMPUTED_INPUT, constant("its k", 1)],
            "SOFTMAX": [up_to_version(4), ONE_COMPUTED_INPUT, checks.UNIT_BETA],
            "CONCATENATION": [up_to_version(6), ACTIVATION],
            "PACK UNPACK SPLIT": [],
            "SPLIT_V": [ONE_COMPUTED_INPUT],
            "TRANSPOSE": [
                up_to_version(9),
                ONE_COMPUTED_INPUT,
                constant("its permutation", 1),
                types(INT, 1),
                rank(2, 4),
            ],
            "SLICE": [up_to_version(8), *_CONSTANT_BOUNDS],
            "STRIDED_SLICE": [
                up_to_version(2),
                checks.PLAIN_SLICE,
                constant("its bounds and strides", 1, 2, 3),
                types(INT, 1, 2, 3),
                require(
                    lambda node: node.input().rank - node.input(1).size in (0, 1), "does not give bounds for every axis"
                ),
                require(
                    lambda node: min(node.input(3).ints(), default=1) > 0,
                    "has a negative stride",
                    "Reverse, then slice.",
                ),
                require(_bounds_stay_inside, "a bound lies outside its axis", "Keep each bound within its axis."),
            ],
            "PAD PADV2": _PAD,
            "MIRROR_PAD": [*_PAD, checks.REFLECT_MODE],
            "GATHER": OPS["GATHER"][1:],  # the GPU delegate's checks, without its limit on the version
            "EMBEDDING_LOOKUP": [types((*FLOAT, "int8", "int4", "int2"), 1), rank(1, 1)],
            "DYNAMIC_UPDATE_SLICE": [
                types(INT, 2),
                require(
                    lambda node: not node.input(2).is_constant, "its start is a constant", "Slice and concatenate."
                ),
            ],
            "ONE_HOT": [up_to_version(1), require(_is_simple_one_hot, "is not on the last axis, or has 4-D indices")],
            "SELECT SELECT_V2": [
                up_to_version(1),
                types(BOOL + ANY_FLOAT),
                require(_branches_are_scalar_or_full_size, "a branch needs broadcasting", "Multiply by a mask."),
            ],
            "DEQUANTIZE": [
                *OPS["DEQUANTIZE"],
                when(lambda node: node.input().is_constant, rank(2, 4)),
                when(
                    lambda node: not node.input().is_constant,
                    require(lambda node: node.input().scale, "its input does not have one scale"),
                ),
            ],
            "STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CLAMP STABLEHLO_REMAINDER": [],
            "STABLEHLO_COMPOSITE": [checks.option("name", *_COMPOSITES)],
            "custom_call.GroupNorm custom_call.LayerNorm custom_call.RmsNorm custom_call.PixelShuffle": [],
            "custom_call.absolute_positional_embedding custom_call.rotary_positional_embedding": [],
        }
    )
)
