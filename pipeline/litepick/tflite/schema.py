"""The names of the .tflite schema's ops, types and options.

They are repeated here because LiteRT's generated schema is too slow to import. A test checks that the two agree.
"""

from typing import Any, NamedTuple


def _numbered(names: str) -> dict[int, str]:
    return dict(enumerate(names.split()))


OPS = _numbered("""
    ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE EMBEDDING_LOOKUP FLOOR
    FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION LOGISTIC
    LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH
    SVDF TANH CONCAT_EMBEDDINGS SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER
    BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE
    BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM
    ARG_MAX MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE
    TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK
    LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL
    FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL
    REVERSE_V2 ADD_N GATHER_ND COS WHERE RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND
    HARD_SWISH IF WHILE NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM
    BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG REAL COMPLEX_ABS
    HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE
    ASSIGN_VARIABLE BROADCAST_ARGS RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU
    DYNAMIC_UPDATE_SLICE RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2
    UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD STABLEHLO_DIVIDE
    STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_RESHAPE STABLEHLO_CLAMP STABLEHLO_CONCATENATE
    STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION STABLEHLO_SLICE STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE
    STABLEHLO_ABS STABLEHLO_AND STABLEHLO_COSINE STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG
    STABLEHLO_MINIMUM STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT
    STABLEHLO_SELECT STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT
    STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA STABLEHLO_DOT_GENERAL
    STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE STABLEHLO_GATHER STABLEHLO_TRANSPOSE DILATE
    STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE
""")
DTYPES = _numbered("""
    float32 float16 int32 uint8 int64 string bool int16 complex64 int8 float64 complex128 uint64 resource variant
    uint32 uint16 int4 bfloat16 int2 uint4 float8_e4m3fn float8_e5m2
""")
CUSTOM_SUFFIX = " (custom)"  # added to the name of a custom op that has a builtin's name


class Option(NamedTuple):
    name: str
    code: str  # a `struct` code, the same with a star in front for a vector, or `text` for a string
    default: Any = 0
    choices: dict[int, str] | None = None  # the names of an enum's values


def _ints(names: str, default: int = 0) -> list[Option]:
    return [Option(name, "i", default) for name in names.split()]


def _flags(names: str) -> list[Option]:
    return [Option(name, "?", False) for name in names.split()]


_ACTIVATION = Option("fused_activation_function", "b", 0, _numbered("NONE RELU RELU_N1_TO_1 RELU6 TANH SIGN_BIT"))
_PADDING = Option("padding", "b", 0, _numbered("SAME VALID"))
_WINDOW = [_PADDING, *_ints("stride_w stride_h")]
_DILATION = _ints("dilation_w_factor dilation_h_factor", default=1)
_LSTM = [_ACTIVATION, Option("cell_clip", "f", 0.0), Option("proj_clip", "f", 0.0)]
_RESIZE = _flags("align_corners half_pixel_centers")

# The fields of each op's options, in the schema's order, up to the last field that litepick reads.
_FIELDS: dict[str, list[Option]] = {
    "ADD SUB MUL DIV L2_NORMALIZATION RNN": [_ACTIVATION],
    "CONV_2D": [*_WINDOW, _ACTIVATION, *_DILATION],
    "DEPTHWISE_CONV_2D": [*_WINDOW, *_ints("depth_multiplier"), _ACTIVATION, *_DILATION],
    "TRANSPOSE_CONV": [*_WINDOW, _ACTIVATION],
    "CONV_3D CONV_3D_TRANSPOSE": [
        _PADDING,
        *_ints("stride_d stride_w stride_h"),
        _ACTIVATION,
        *_ints("dilation_d_factor", default=1),
        *_DILATION,
    ],
    "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D": [*_WINDOW, *_ints("filter_width filter_height"), _ACTIVATION],
    "FULLY_CONNECTED": [
        _ACTIVATION,
        Option("weights_format", "b", 0, _numbered("DEFAULT SHUFFLED4x16INT8")),
        *_flags("keep_num_dims asymmetric_quantize_inputs"),
    ],
    "BATCH_MATMUL": _flags("adj_x adj_y"),
    "SOFTMAX": [Option("beta", "f", 0.0)],
    "LEAKY_RELU": [Option("alpha", "f", 0.0)],
    "GELU": _flags("approximate"),
    "CONCATENATION": [*_ints("axis"), _ACTIVATION],
    "LSTM": [*_LSTM, Option("kernel_type", "b", 0, _numbered("FULL BASIC"))],
    "UNIDIRECTIONAL_SEQUENCE_LSTM": [*_LSTM, *_flags("time_major")],
    "LSH_PROJECTION": [Option("type", "b", 0, _numbered("UNKNOWN SPARSE DENSE"))],
    "RESIZE_BILINEAR": [*_ints("new_height new_width"), *_RESIZE],
    "RESIZE_NEAREST_NEIGHBOR": _RESIZE,
    "RESHAPE": [Option("new_shape", "*i", ())],
    "SQUEEZE": [Option("squeeze_dims", "*i", ())],
    "SPACE_TO_DEPTH DEPTH_TO_SPACE": _ints("block_size"),
    "GATHER": _ints("axis batch_dims"),
    "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL": _flags("keep_dims"),
    "STRIDED_SLICE": [*_ints("begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask"), *_flags("offset")],
    "SPLIT SPLIT_V": _ints("num_splits"),
    "PACK": _ints("values_count axis"),
    "UNPACK": _ints("num axis"),
    "REVERSE_SEQUENCE": _ints("seq_dim batch_dim"),
    "BUCKETIZE": [Option("boundaries", "*f", ())],
    "FAKE_QUANT": [Option("min", "f", 0.0), Option("max", "f", 0.0), *_ints("num_bits")],
    "LOCAL_RESPONSE_NORMALIZATION": [*_ints("radius"), *(Option(name, "f", 0.0) for name in ("bias", "alpha", "beta"))],
    "STABLEHLO_PAD": [Option(name, "*q", ()) for name in ("edge_padding_low", "edge_padding_high", "interior_padding")],
    "CUMSUM": _flags("exclusive reverse"),
    "ARG_MAX": [Option("output_type", "b", 0, DTYPES)],
    "ONE_HOT": _ints("axis"),
    "MIRROR_PAD": [Option("mode", "b", 0, _numbered("REFLECT SYMMETRIC"))],
    "IF": _ints("then_subgraph_index else_subgraph_index"),
    "WHILE STABLEHLO_WHILE": _ints("cond_subgraph_index body_subgraph_index"),
    "CALL_ONCE": _ints("init_subgraph_index"),
    "VAR_HANDLE": [Option("container", "text", ""), Option("shared_name", "text", "")],
    "STABLEHLO_COMPOSITE": [Option("name", "text", ""), *_ints("decomposition_subgraph_index")],
}
OPTIONS = {op: fields for ops, fields in _FIELDS.items() for op in ops.split()}
# The schema names most tables of options after their op. These are the exceptions.
OPTIONS_TABLES = {
    "L2_NORMALIZATION": "L2Norm",
    "CONV_3D_TRANSPOSE": "Conv3D",
    **dict.fromkeys(["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"], "Pool2D"),
    **dict.fromkeys(["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "REDUCE_ANY", "REDUCE_ALL"], "Reducer"),
}


def default_options(op: str) -> dict[str, Any]:
    return {
        option.name: option.choices[option.default] if option.choices else option.default
        for option in OPTIONS.get(op, ())
    }
