"""The families of ops that rules match, and the operands that a node of each must have.

A damaged or hand-made file can give any op any operands. Such a node is frozen when the graph is loaded, so a rule may
unpack a node's inputs and take its axes for integers without checking. Shapes are for each rule to check.
"""

from typing import NamedTuple

from litepick.backends.checks import by_op
from litepick.tflite.graph import Node

RESHAPES = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")
UNARY = """ABS CAST CEIL COS DEQUANTIZE ELU EXP FLOOR GELU HARD_SWISH LEAKY_RELU LOG LOGICAL_NOT LOGISTIC NEG QUANTIZE
    RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND RSQRT SIGN SIN SQRT SQUARE TANH"""
BINARY = """ADD SUB MUL DIV POW MAXIMUM MINIMUM SQUARED_DIFFERENCE FLOOR_DIV FLOOR_MOD PRELU LOGICAL_AND LOGICAL_OR
    EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL"""
REDUCTIONS = "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL"


class Operands(NamedTuple):
    required: int | None  # the number of inputs that must be present; None if the op takes any number
    optional: int = 0  # the number of inputs that may follow those
    integers: tuple[int, ...] = ()  # the positions of the inputs that hold axes, sizes or indices
    has_several_outputs: bool = False


OPERANDS = by_op(
    {
        f"{UNARY} SOFTMAX LOG_SOFTMAX L2_NORMALIZATION SQUEEZE SHAPE RANK ZEROS_LIKE": Operands(1),
        "AVERAGE_POOL_2D MAX_POOL_2D": Operands(1),
        "RESHAPE": Operands(1, optional=1),
        "UNPACK": Operands(1, has_several_outputs=True),
        f"{BINARY} BATCH_MATMUL": Operands(2),
        f"{REDUCTIONS} EXPAND_DIMS TRANSPOSE TILE PAD MIRROR_PAD CUMSUM REVERSE_V2": Operands(2, integers=(1,)),
        "GATHER GATHER_ND BROADCAST_TO RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": Operands(2, integers=(1,)),
        "FILL EMBEDDING_LOOKUP": Operands(2, integers=(0,)),
        "BROADCAST_ARGS": Operands(2, integers=(0, 1)),
        "SPLIT": Operands(2, integers=(0,), has_several_outputs=True),
        "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED": Operands(2, optional=1),
        "SELECT SELECT_V2 RANGE": Operands(3),
        "PADV2": Operands(3, integers=(1,)),
        "SLICE SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND": Operands(3, integers=(1, 2)),
        "SPLIT_V": Operands(3, integers=(1, 2), has_several_outputs=True),
        "TRANSPOSE_CONV": Operands(3, optional=1, integers=(0,)),
        "STRIDED_SLICE": Operands(4, integers=(1, 2, 3)),
        "CONCATENATION PACK ADD_N": Operands(None),
    }
)


def has_valid_operands(node: Node) -> bool:
    """Whether the node has the inputs and outputs that the rules expect of its op.

    If no rule matches the op, the node only has to read something and write something.
    """
    if not (node.input() and node.outputs and all(node.outputs)):
        return False
    if (expected := OPERANDS.get(node.op)) is None:
        return True
    required = expected.required or len(node.inputs)
    return (
        required <= len(node.inputs) <= required + expected.optional
        and all(node.inputs[:required])
        and all(node.inputs[position].dtype in ("int16", "int32", "int64") for position in expected.integers)
        and (expected.has_several_outputs or len(node.outputs) == 1)
    )
