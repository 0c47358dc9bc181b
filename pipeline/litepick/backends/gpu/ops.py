"""The GPU delegate's ops and their limits."""

from litepick.backends import checks, remedies
from litepick.backends.checks import (
    BOOL,
    FLOAT,
    HALF,
    INT,
    Check,
    activation,
    by_op,
    constant,
    count_computed_inputs,
    input_count,
    option,
    rank,
    require,
    types,
    up_to_version,
    when,
)
from litepick.tflite.graph import Node

COMPARISONS = "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL"
ARITHMETIC = "DIV SUB POW MAXIMUM MINIMUM SQUARED_DIFFERENCE FLOOR_DIV FLOOR_MOD LOGICAL_AND"
_UNARY = "ABS COS ELU EXP FLOOR GELU LOG LOGISTIC NEG RSQRT SIGN SIN SQRT SQUARE TANH"

ANY_FLOAT = FLOAT + HALF


def _computed_inputs(minimum: int, maximum: int) -> Check:
    not_too_few = require(
        lambda node: count_computed_inputs(node) >= minimum, "has too few inputs that are not constant"
    )
    not_too_many = require(
        lambda node: count_computed_inputs(node) <= maximum,
        f"more than {maximum} of its inputs {'is' if maximum == 1 else 'are'} not constant",
        remedies.MAKE_CONSTANT,
    )
    return checks.all_of(not_too_few, not_too_many)


def _has_supported_broadcast(node: Node) -> bool:
    short, long = sorted((node.input(0).shape, node.input(1).shape), key=len)
    if len(short) <= 1 or len(short) == len(long):
        return True
    if len(long) != 4:
        return False
    return short == (long[0], long[3]) or (long[0] == 1 and (len(short) == 3 or short == (1, 1)))


def flattens_its_input(node: Node) -> bool:
    """Whether this is a dense layer whose input's last dimension differs from the width of its weights."""
    weights = node.input(1)
    return node.op == "FULLY_CONNECTED" and weights.is_constant and node.input().shape[-1:] != weights.shape[-1:]


def _is_supported_cast(node: Node) -> bool:
    pair = {node.input().dtype, node.output.dtype}
    return pair <= {"float32", "int32"} or pair in ({"bool", "float32"}, {"bool", "float16"})


def depthwise_channels_match(node: Node) -> bool:
    channels = node.input().shape[3] * node.options["depth_multiplier"]
    bias_size = node.input(2).size if len(node.inputs) > 2 else channels
    return bool(node.input(1).shape[3] == node.output.shape[3] == bias_size == channels)


def _is_simple_one_hot(node: Node) -> bool:
    shape = node.input().shape
    leading = shape[1:-1] if len(shape) > 3 else shape[:-1]
    values = (node.input(2), node.input(3))
    return (
        node.options["axis"] in (-1, *shape[-1:])
        and all(size == 1 for size in leading)
        and all(value.is_constant and value.dtype in FLOAT and value.shape in ((), (1,)) for value in values)
    )


def _has_supported_branches(node: Node) -> bool:
    return all(
        branch.shape in ((), (1,), node.output.shape) and not (branch.is_constant and branch.rank == 2)
        for branch in node.inputs[1:]
    )


ONE_COMPUTED_INPUT = _computed_inputs(1, 1)
ONE_OR_TWO_COMPUTED_INPUTS = _computed_inputs(1, 2)
_AT_MOST_TWO_COMPUTED_INPUTS = _computed_inputs(0, 2)
ACTIVATION = activation("NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH")
_SUPPORTED_BROADCAST = require(
    _has_supported_broadcast, "broadcasts between ranks", "Reshape the smaller input to the rank of the larger."
)
_CONSTANT_AXES = [ONE_COMPUTED_INPUT, constant("its axes", 1), types(INT, 1)]
_PAD = [
    up_to_version(2),
    ONE_COMPUTED_INPUT,
    require(lambda node: node.input(1).shape in ((3, 2), (4, 2)), "pads a tensor under rank 3", remedies.RAISE_RANK),
]

OPS = by_op(
    {
        _UNARY: [up_to_version(2), ONE_COMPUTED_INPUT],
        "RELU RELU6 RELU_N1_TO_1 LEAKY_RELU": [up_to_version(2)],
        "HARD_SWISH TILE": [ONE_COMPUTED_INPUT],
        "PRELU": [up_to_version(1)],
        "ADD": [up_to_version(2), input_count(2), _SUPPORTED_BROADCAST],
        "ADD_N": [
            up_to_version(2),
            require(lambda node: len(node.inputs) == 2, "has over 2 inputs", "Add two at a time."),
        ],
        "MUL": [up_to_version(3), input_count(2), _SUPPORTED_BROADCAST, ACTIVATION],
        ARITHMETIC: [up_to_version(2), ONE_OR_TWO_COMPUTED_INPUTS, ACTIVATION],
        COMPARISONS: [up_to_version(2)],
        "CAST": [
            ONE_COMPUTED_INPUT,
            require(
                _is_supported_cast,
                "is not a cast between float32 and int32 or bool",
                "Feed float32, or cast in the app.",
            ),
        ],
        "CONV_2D": [up_to_version(6), _AT_MOST_TWO_COMPUTED_INPUTS, ACTIVATION],
        "DEPTHWISE_CONV_2D": [
            up_to_version(6),
            _AT_MOST_TWO_COMPUTED_INPUTS,
            ACTIVATION,
            rank(4, 4, 0, 1, checks.OUTPUT),
            require(depthwise_channels_match, "its bias or depth multiplier does not match its channels"),
            when(
                lambda node: node.input().shape[3] != 1,
                option("depth_multiplier", 1, remedy="Widen with a 1x1 convolution, and keep the multiplier at 1."),
            ),
        ],
        "TRANSPOSE_CONV": [up_to_version(3), _AT_MOST_TWO_COMPUTED_INPUTS],
        "FULLY_CONNECTED": [
            up_to_version(9),
            checks.DEFAULT_WEIGHTS_FORMAT,
            _AT_MOST_TWO_COMPUTED_INPUTS,
            require(lambda node: not node.input().is_constant, "its input is a constant"),
            when(
                lambda node: node.options["keep_num_dims"],
                require(lambda node: node.input().rank == node.output.rank, "changes rank despite keep_num_dims"),
            ),
        ],
        "BATCH_MATMUL": [input_count(2)],
        "AVERAGE_POOL_2D MAX_POOL_2D": [up_to_version(2), ONE_COMPUTED_INPUT, ACTIVATION],
        "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD": _CONSTANT_AXES,
        "CUMSUM": [up_to_version(1), types(ANY_FLOAT), *_CONSTANT_AXES],
        "SOFTMAX": [up_to_version(2), checks.UNIT_BETA],
        "CONCATENATION": [up_to_version(2)],
        "PACK UNPACK SPLIT SPLIT_V": [],
        "RESHAPE": [up_to_version(1), ONE_COMPUTED_INPUT],
        "TRANSPOSE": [up_to_version(4), ONE_COMPUTED_INPUT],
        "SLICE": [up_to_version(2), rank(3, 4)],
        "STRIDED_SLICE": [up_to_version(4), checks.PLAIN_SLICE, rank(3, 4)],
        "PAD PADV2": _PAD,
        "MIRROR_PAD": [*_PAD, checks.REFLECT_MODE],
        "RESIZE_BILINEAR": [
            up_to_version(3),
            ONE_COMPUTED_INPUT,
            when(lambda node: node.options["align_corners"], option("half_pixel_centers", False)),
        ],
        "RESIZE_NEAREST_NEIGHBOR": [up_to_version(3), ONE_COMPUTED_INPUT],
        "SPACE_TO_DEPTH": [up_to_version(2), ONE_COMPUTED_INPUT, checks.BLOCK_SIZE_OVER_ONE],
        "DEPTH_TO_SPACE": [ONE_COMPUTED_INPUT, checks.BLOCK_SIZE_OVER_ONE],
        "GATHER": [
            up_to_version(1),
            ONE_OR_TWO_COMPUTED_INPUTS,
            require(
                lambda node: node.input(1).rank == 1, "its indices are not 1-D", "Flatten them, and reshape the result."
            ),
            types(INT, 1),
        ],
        "ONE_HOT": [up_to_version(1), types(INT), require(_is_simple_one_hot, "is not one float row on the last axis")],
        "SELECT SELECT_V2": [
            up_to_version(1),
            types(BOOL + ANY_FLOAT),
            require(_has_supported_branches, "a branch is a 2-D constant or needs broadcasting", "Multiply by a mask."),
        ],
        "LSTM": [
            up_to_version(4),
            activation("TANH"),
            when(lambda node: node.options["kernel_type"] == "FULL", input_count(20, 24)),
            when(
                lambda node: node.options["kernel_type"] == "BASIC",
                _computed_inputs(3, 3),
                option("cell_clip", 0),
                option("proj_clip", 0),
            ),
        ],
        "QUANTIZE": [up_to_version(2), ONE_COMPUTED_INPUT],
        "DEQUANTIZE": [up_to_version(3), require(lambda node: node.input().dtype != "int16", "reads int16")],
        "DENSIFY": [up_to_version(1), constant("its input", 0)],
        "Convolution2DTransposeBias": [],
        "MaxPoolingWithArgmax2D": [ONE_COMPUTED_INPUT],
        "MaxUnpooling2D Resampler": [_computed_inputs(2, 2)],
    }
)
