"""NNAPI's ops and their limits at each API level."""

from litepick.backends import checks, remedies
from litepick.backends.checks import (
    BOOL,
    FLOAT,
    HALF,
    INT,
    OUTPUT,
    QUANTIZED,
    OpTable,
    by_op,
    constant,
    input_count,
    is_hybrid,
    rank,
    require,
    types,
    up_to_version,
    when,
)
from litepick.backends.nnapi.level import ANDROID_13, INT8, NUMERIC, UINT8, Level
from litepick.tflite.graph import Node


def _output_scale_exceeds_product(node: Node) -> bool:
    return node.input().dtype != "uint8" or node.input(0).scale * node.input(1).scale < node.output.scale


def _is_undilated(node: Node) -> bool:
    return bool(node.options["dilation_w_factor"] == node.options["dilation_h_factor"] == 1)


def _is_basic_lstm(node: Node) -> bool:
    return len(node.inputs) == 5


def _has_fixed_lstm_scales(node: Node) -> bool:
    return all((tensor.scale, tensor.zero_point) == (1 / 128, 128) for tensor in (node.input(), node.output))


def _uses_default_sampling(node: Node) -> bool:
    return not (node.options["align_corners"] or node.options["half_pixel_centers"])


def _has_no_empty_split(node: Node) -> bool:
    return all(tensor.size for tensor in node.outputs)


_INPUTS_UP_TO_RANK_4 = rank(0, 4, 0, 1)
_NO_ACTIVATION_ON_INT32 = when(lambda node: node.input().dtype in INT, checks.NO_ACTIVATION)
_NOT_TO_SCALAR = require(lambda node: node.output.rank, "reduces to a scalar", "Reduce with keepdims=True.")
_FLOAT_RECURRENT = require(
    lambda node: not is_hybrid(node, weights_position=2), "has 8-bit weights", remedies.USE_FLOAT
)

# An op that is not listed must have version 1. None allows any version, unless a check in the op's row limits it.
_MAX_OP_VERSION = by_op(
    {
        "ADD SQUARED_DIFFERENCE RELU RELU6 RELU_N1_TO_1 LOGISTIC TANH RSQRT NEG SELECT QUANTIZE": 2,
        "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL BATCH_MATMUL UNIDIRECTIONAL_SEQUENCE_LSTM": 2,
        "AVERAGE_POOL_2D MAX_POOL_2D SOFTMAX L2_NORMALIZATION MEAN REDUCE_MAX REDUCE_MIN REDUCE_ANY": 2,
        "ARG_MAX ARG_MIN TOPK_V2 TRANSPOSE CONCATENATION SPLIT_V PACK UNPACK SLICE STRIDED_SLICE GATHER": 2,
        "PAD PADV2 MIRROR_PAD SPACE_TO_DEPTH SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND": 2,
        "SUB MAXIMUM MINIMUM DEPTHWISE_CONV_2D LSTM SPLIT REVERSE_V2 RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": 3,
        "TRANSPOSE_CONV": 4,
        "CONV_2D FULLY_CONNECTED": 5,
        "HARD_SWISH DEPTH_TO_SPACE DENSIFY DEQUANTIZE": None,
    }
)


def op_table(api: Level) -> OpTable:
    table = by_op({**_arithmetic_ops(api), **_weighted_ops(api), **_reduction_ops(api), **_layout_ops(api)})
    highest = dict.fromkeys(table, 1) | _MAX_OP_VERSION | {"MUL": 3 if api.targets_accelerators else 2}
    return {op: [*row, up_to_version(limit)] if (limit := highest[op]) else row for op, row in table.items()}


def _arithmetic_ops(api: Level) -> OpTable:
    return {
        "ADD MUL": [api.types(FLOAT + QUANTIZED, {30: INT}), _NO_ACTIVATION_ON_INT32, _INPUTS_UP_TO_RANK_4],
        "SUB": [
            api.since(28),
            api.types(FLOAT, {29: QUANTIZED, 30: INT}),
            _NO_ACTIVATION_ON_INT32,
            _INPUTS_UP_TO_RANK_4,
        ],
        "DIV": [api.since(28), types(FLOAT), _INPUTS_UP_TO_RANK_4],
        "SQUARED_DIFFERENCE": [api.since(28), api.types(FLOAT, {29: UINT8, 30: INT8 + INT}), _INPUTS_UP_TO_RANK_4],
        "MAXIMUM MINIMUM": [
            api.since(29),
            types(NUMERIC),
            require(
                lambda node: all(tensor.rank or tensor.is_constant for tensor in node.inputs),
                "has a scalar that is not constant",
            ),
        ],
        "RELU RELU6 RELU_N1_TO_1 LOGISTIC HARD_SWISH": [types(FLOAT + QUANTIZED)],
        "TANH": [api.types(FLOAT, {29: QUANTIZED})],
        "LEAKY_RELU PRELU": [api.since(29), types(FLOAT + QUANTIZED)],
        "ELU": [api.since(30), types(FLOAT)],
        "ABS EXP LOG POW SIN COS SQRT LOG_SOFTMAX": [api.since(29), types(FLOAT)],
        "RSQRT": [api.since(29), api.types(FLOAT, {ANDROID_13: QUANTIZED})],
        "NEG": [api.since(29), types(FLOAT + INT)],
        "FLOOR LOCAL_RESPONSE_NORMALIZATION": [],
        "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL": [api.since(29), types(NUMERIC + BOOL)],
        "LOGICAL_AND LOGICAL_OR LOGICAL_NOT": [api.since(29), types(BOOL)],
        "SELECT": [
            api.since(29),
            types(NUMERIC, 1),
            require(lambda node: node.input(0).shape == node.input(1).shape, "broadcasts its condition"),
        ],
        "CAST": [api.since(29), *(api.types(FLOAT + INT + UINT8, {30: INT8}, position) for position in (0, OUTPUT))],
        "QUANTIZE": [
            api.since(29),
            types(FLOAT + QUANTIZED),
            api.types(UINT8, {30: INT8}, OUTPUT),
            require(
                lambda node: node.output.scale > 0 and (node.input().dtype in FLOAT or node.input().scale > 0),
                "no scale",
            ),
        ],
        "DEQUANTIZE": [
            api.types(UINT8, {29: INT8, 30: HALF}),
            api.below(
                30, lambda node: node.input().dtype in UINT8 or not node.input().zero_point, "an int8 zero point"
            ),
            when(lambda node: node.input().dtype not in HALF, up_to_version(2)),
        ],
        "DENSIFY": [api.since(30), constant("its input", 0)],
    }


def _weighted_ops(api: Level) -> OpTable:
    types_before_29 = api.below(29, lambda node: node.input().dtype in FLOAT + UINT8, "this input type")
    scales_before_29 = api.below(
        29, _output_scale_exceeds_product, "an output scale under input scale times weight scale"
    )
    no_hybrid_before_29 = api.below(29, lambda node: not is_hybrid(node), "float input with 8-bit weights")
    no_dilation_before_29 = api.below(29, _is_undilated, "dilation")
    return {
        "CONV_2D": [
            types_before_29,
            no_hybrid_before_29,
            scales_before_29,
            no_dilation_before_29,
            api.below(29, lambda node: not node.input(1).quantization or node.input(1).scale, "a scale per channel"),
            api.below(29, lambda node: node.input(0).shape[3:] == node.input(1).shape[3:], "grouping"),
            input_count(3),
        ],
        "DEPTHWISE_CONV_2D": [types_before_29, scales_before_29, no_dilation_before_29],
        "FULLY_CONNECTED": [
            when(lambda node: node.output.dtype == "int16", types(FLOAT + QUANTIZED, OUTPUT)),
            types_before_29,
            no_hybrid_before_29,
            scales_before_29,
            api.below(30, lambda node: not node.options["keep_num_dims"], "keep_num_dims"),
        ],
        "TRANSPOSE_CONV": [api.since(29), constant("its output shape and weights", 0, 1)],
        "BATCH_MATMUL": [
            api.since(ANDROID_13),
            types(FLOAT + INT + INT8),
            require(lambda node: node.input(0).dtype == node.input(1).dtype, "mixes types", "Use fp32 or full int8."),
            rank(2, 4),
            require(lambda node: node.input(0).shape[:-2] == node.input(1).shape[:-2], "broadcasts its batch"),
        ],
        "EMBEDDING_LOOKUP": [types(FLOAT, 1)],
        "HASHTABLE_LOOKUP": [types(FLOAT, OUTPUT)],
        "LSH_PROJECTION": [when(lambda node: node.options["type"] == "SPARSE", api.since(29), input_count(2))],
        "RNN": [input_count(5), types(FLOAT, 1)],
        "SVDF": [api.since(28), input_count(5), types(FLOAT, 1)],
        "LSTM": [
            api.since(28),
            when(
                _is_basic_lstm,
                types(UINT8, 2),
                constant("its weights and bias", 2, 3),
                require(_has_fixed_lstm_scales, "needs a scale of 1/128 and a zero point of 128"),
            ),
            when(
                lambda node: not _is_basic_lstm(node),
                api.below(29, lambda node: not is_hybrid(node, weights_position=2), "float input with 8-bit weights"),
                api.below(29, lambda node: len(node.inputs) != 24, "layer normalization"),
                api.types(FLOAT + UINT8, {30: INT8}, 4),
            ),
        ],
        "UNIDIRECTIONAL_SEQUENCE_LSTM": [api.since(29), _FLOAT_RECURRENT, input_count(20, 24)],
        "UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_LSTM": [api.since(29), _FLOAT_RECURRENT],
    }


def _reduction_ops(api: Level) -> OpTable:
    small_window = require(
        lambda node: node.options["filter_width"] * node.options["filter_height"] <= 256,
        "averages over 256 quantized values",
        "Pool in two steps.",
    )
    return {
        "AVERAGE_POOL_2D": [
            types(FLOAT + QUANTIZED),
            when(lambda node: node.input().dtype in QUANTIZED and not api.targets_accelerators, small_window),
        ],
        "MAX_POOL_2D": [types(FLOAT + QUANTIZED)],
        "L2_POOL_2D": [types(FLOAT), api.below(29, lambda node: node.activation == "NONE", "a fused activation")],
        "SOFTMAX": [
            types(FLOAT + QUANTIZED, 0, OUTPUT),
            rank(0, 4),
            api.below(29, lambda node: node.input().rank in (2, 4), "a rank other than 2 or 4"),
        ],
        "L2_NORMALIZATION": [
            api.below(
                29, lambda node: node.input().dtype in FLOAT and node.input().rank == 4, "anything but 4-D float"
            ),
            checks.NO_ACTIVATION,
        ],
        "MEAN": [api.since(28), api.types(FLOAT, {29: QUANTIZED}), rank(0, 4), _NOT_TO_SCALAR],
        "SUM REDUCE_PROD": [api.since(29), types(FLOAT), _NOT_TO_SCALAR],
        "REDUCE_MAX REDUCE_MIN": [
            api.since(29),
            types(FLOAT + QUANTIZED),
            require(lambda node: node.input().rank, "reduces a scalar"),
        ],
        "REDUCE_ANY": [api.since(29), _NOT_TO_SCALAR],
        "ARG_MAX ARG_MIN": [
            api.since(29),
            types(NUMERIC + HALF),
            require(lambda node: node.output.dtype in INT, "gives int64 indices", "Ask for int32 indices."),
            when(lambda node: not node.input(1).is_constant, types(INT, 1)),
        ],
        "TOPK_V2": [api.since(29), types(NUMERIC), constant("k", 1), types(INT, 1)],
    }


def _layout_ops(api: Level) -> OpTable:
    resize = [constant("its size", 1), api.below(30, _uses_default_sampling, "align_corners or half_pixel_centers")]
    return {
        "RESHAPE": [
            api.types(FLOAT + QUANTIZED, {ANDROID_13: INT}),
            rank(0, 4, 0, OUTPUT),
            when(lambda node: len(node.inputs) > 1, constant("its shape", 1)),
            require(lambda node: len(node.inputs) > 1 or node.options["new_shape"] not in ((), (0,)), "makes a scalar"),
        ],
        "SQUEEZE": [api.since(28), api.below(29, lambda node: node.options["squeeze_dims"], "leaving the axes out")],
        "EXPAND_DIMS": [api.since(29), types(NUMERIC + HALF), constant("its axis", 1), types(INT, 1)],
        "TRANSPOSE": [api.since(28), constant("its permutation", 1)],
        "CONCATENATION": [
            types(FLOAT + HALF + QUANTIZED),
            rank(0, 4),
            checks.NO_ACTIVATION,
            when(
                lambda node: node.input().dtype in UINT8,
                api.below(29, lambda node: checks.same_quantization(node.inputs), "mixing scales"),
            ),
        ],
        "SPLIT": [api.since(29), api.types(FLOAT + UINT8 + INT, {30: INT8}, 1), constant("its axis", 0), types(INT, 0)],
        "SPLIT_V": [
            api.since(30),
            types(NUMERIC),
            constant("its sizes and axis", 1, 2),
            types(INT, 1, 2),
            require(_has_no_empty_split, "makes an empty tensor"),
        ],
        "PACK": [
            api.since(30),
            api.types(FLOAT + INT8, {ANDROID_13: UINT8 + INT}),
            api.below(ANDROID_13, lambda node: node.options["axis"] not in (-1, node.input().rank), "the last axis"),
        ],
        "UNPACK": [
            api.since(30),
            types(FLOAT + QUANTIZED),
            rank(2, 4),
            require(
                lambda node: node.options["axis"] not in (-1, node.input().rank - 1),
                "is on the last axis",
                "Use a split.",
            ),
        ],
        "SLICE": [api.since(29), types(NUMERIC), types(INT, 1, 2)],
        "STRIDED_SLICE": [api.since(28), types(FLOAT + QUANTIZED)],
        "GATHER": [
            api.since(29),
            types(NUMERIC + HALF),
            types(INT, 1),
            require(lambda node: node.input(1).rank, "its index is a scalar", "Give the index the shape [1]."),
        ],
        "TILE": [api.since(29), types(NUMERIC), types(INT, 1)],
        "PAD PADV2": [
            api.since(28),
            api.types(FLOAT, {29: QUANTIZED}),
            api.below(29, lambda node: len(node.inputs) < 3, "a pad value"),
            checks.NOT_EMPTY,
        ],
        "MIRROR_PAD": [api.since(ANDROID_13), types(NUMERIC), checks.NOT_EMPTY],
        "REVERSE_V2": [api.since(ANDROID_13), types(NUMERIC)],
        "FILL": [
            api.since(30),
            constant("its shape", 0),
            checks.NOT_EMPTY,
            types((*FLOAT, *INT, "int64"), 1),
            require(
                lambda node: all(-(2**31) <= value < 2**31 for value in node.input(1).ints()), "its value passes int32"
            ),
        ],
        "RESIZE_BILINEAR": [
            api.types(FLOAT, {29: QUANTIZED}),
            rank(4, 4),
            api.below(29, lambda node: len(set(node.output.shape[1:3])) == 1, "an output that is not square"),
            *resize,
        ],
        "RESIZE_NEAREST_NEIGHBOR": [api.since(29), types(FLOAT + QUANTIZED), *resize],
        "SPACE_TO_DEPTH DEPTH_TO_SPACE": [types(FLOAT + QUANTIZED)],
        "SPACE_TO_BATCH_ND": [api.since(28)],
        "BATCH_TO_SPACE_ND": [
            api.since(28),
            require(lambda node: node.input(2).ints() == (0, 0, 0, 0), "crops, or is not 4-D"),
        ],
    }
