"""The Core ML delegate's rules, which follow delegates/coreml/coreml_delegate.mm and its op builders."""

from collections.abc import Iterator, Set

from litepick.backends import checks, remedies
from litepick.backends.checks import (
    FLOAT,
    HALF,
    OpTable,
    Refusal,
    activation,
    by_op,
    constant,
    is_hybrid,
    option,
    rank,
    require,
    types,
    up_to_version,
    when,
)
from litepick.backends.rules import IOS_RUNTIME, Hazard, Rules, describe
from litepick.records.names import Options
from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.tensor import Tensor

_USE_NATIVE_CORE_ML = "Ship the converted Core ML model, which has no such limit."
_MAX_KERNEL_SIDE = 16384
_MAX_OP_VERSION = {"DEPTHWISE_CONV_2D": 2, "FULLY_CONNECTED": 6}  # every other op must have version 1


def _bhwc(tensor: Tensor) -> tuple[int, ...]:
    """Returns the shape as batch, height, width and channels, with sizes of 1 added in front as needed."""
    return (1, 1, 1, 1, *tensor.shape)[-4:]


def _has_supported_broadcast(node: Node) -> bool:
    first, second = _bhwc(node.input(0)), _bhwc(node.input(1))
    has_scalar = any(tensor.is_constant and tensor.size == 1 for tensor in node.inputs)
    return (
        (first[0] == second[0] or has_scalar)
        and (first[1:3] == second[1:3] or (1, 1) in (first[1:3], second[1:3]))
        and (first[3] == second[3] or 1 in (first[3], second[3]))
    )


def _pads_only_height_and_width(node: Node) -> bool:
    paddings = node.input(1).ints()
    return node.input(1).shape == (4, 2) and not any(paddings[:2] + paddings[6:])


def _has_shape_of_rank_3_or_4(node: Node) -> bool:
    return len(node.input(1).ints() if len(node.inputs) > 1 else node.options["new_shape"]) in (3, 4)


_ACTIVATION = activation("NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH")
_KERNEL = [
    constant("its weights", 1, remedy=remedies.PLAIN_WEIGHTS),
    require(lambda node: max(node.input(1).shape[1:3], default=0) <= _MAX_KERNEL_SIDE, "its kernel is too large"),
]
_PAD = [
    constant("its paddings", 1),
    require(
        _pads_only_height_and_width,
        "pads something other than the height and width of a 4-D tensor",
        "To pad channels, concatenate zeros or widen with a 1x1 convolution.",
    ),
]


class CoreMl(Rules):
    title = "Core ML"
    runtime = IOS_RUNTIME
    position = 40
    op_remedies = {
        "SUB": "Multiply by -1 and add.",
        "DIV": "Multiply by the reciprocal, if the divisor is a constant.",
        "PRELU": f"Use a ReLU. {_USE_NATIVE_CORE_ML}",
        "LEAKY_RELU": f"Use a ReLU. {_USE_NATIVE_CORE_ML}",
        **dict.fromkeys(
            ("SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "BATCH_MATMUL", "SLICE", "STRIDED_SLICE"), _USE_NATIVE_CORE_ML
        ),
    }

    def __init__(self, options: Options, api_level: int) -> None:
        super().__init__(options, api_level)
        self.max_partitions = self.int_option("max_partitions", 0)
        self.min_nodes_per_partition = self.int_option("min_nodes_per_partition", 2)

    def op_table(self) -> OpTable:
        version = self.int_option("coreml_version", 3)
        return by_op(
            {
                "RELU RELU6 RELU_N1_TO_1 LOGISTIC TANH HARD_SWISH": [],
                "SOFTMAX": [checks.UNIT_BETA],
                "ADD MUL": [
                    when(lambda node: not node.input(1).is_constant, types(FLOAT, 1)),
                    types(FLOAT + HALF, 1),
                    rank(0, 4, 0, 1),
                    require(
                        _has_supported_broadcast,
                        "broadcasts over the batch, or over just one of height and width",
                        _USE_NATIVE_CORE_ML,
                    ),
                ],
                "CONV_2D DEPTHWISE_CONV_2D": [_ACTIVATION, *_KERNEL, constant("its bias", 2)],
                "TRANSPOSE_CONV": [*_KERNEL, constant("its output shape", 0)],
                "FULLY_CONNECTED": [
                    checks.DEFAULT_WEIGHTS_FORMAT,
                    constant("its weights", 1, remedy=remedies.PLAIN_WEIGHTS),
                    types(FLOAT + HALF, 1),
                    when(lambda node: node.input(2), constant("its bias", 2), types(FLOAT + HALF, 2)),
                    require(
                        lambda node: node.input().shape[-1:] == (node.input().size,),
                        "its input has more than one row",
                        "Use a batch of 1, and a 1x1 convolution for a dense layer over positions.",
                    ),
                    _ACTIVATION,
                ],
                "AVERAGE_POOL_2D MAX_POOL_2D": [checks.NO_ACTIVATION],
                "MEAN": [
                    rank(4, 4),
                    option("keep_dims", True, remedy="Pool with keepdims=True, and follow with 1x1 convolutions."),
                    require(
                        lambda node: all(axis % 4 in (1, 2) for axis in node.input(1).ints()),
                        "averages over the batch or the channels",
                        _USE_NATIVE_CORE_ML,
                    ),
                ],
                "CONCATENATION": [
                    checks.NO_ACTIVATION,
                    require(lambda node: len(node.inputs) >= 2, "has one input"),
                    rank(3, 4),
                    require(
                        lambda node: node.options["axis"] in (-1, node.input().rank - 1),
                        "is not on the last axis",
                        _USE_NATIVE_CORE_ML,
                    ),
                ],
                "PAD PADV2": _PAD,
                "MIRROR_PAD": [checks.REFLECT_MODE, *_PAD],
                "RESIZE_BILINEAR": [constant("its size", 1)],
                "RESHAPE": [
                    require(
                        lambda _: version == 2,
                        "is supported only with Core ML version 2",
                        "Keep tensors 4-D to the end, or set coreml_version to 2 in conf/delegate/.",
                    ),
                    require(
                        _has_shape_of_rank_3_or_4, "its new shape is not a constant of rank 3 or 4", _USE_NATIVE_CORE_ML
                    ),
                ],
            }
        )

    def refusal(self, node: Node, subgraph: Subgraph) -> Refusal | None:
        data = node.input(2 if node.op == "TRANSPOSE_CONV" else 0)
        is_integer = any(tensor.quantization and tensor.dtype not in FLOAT for tensor in (data, node.output))
        # Quantization is not given as the reason for an op that the delegate would also refuse in a float model.
        if (is_integer or is_hybrid(node)) and (node.op in self.ops or node.op in ("QUANTIZE", "DEQUANTIZE")):
            return Refusal("is quantized, and the delegate takes only float", remedies.USE_FLOAT, spans_ops=True)
        if node.op not in self.ops:
            return super().refusal(node, subgraph)
        if data.dtype in HALF:
            return Refusal("its first input is an fp16 constant", "Swap the inputs, or use the fp32 variant.")
        if data.dtype not in FLOAT:
            return checks.wrong_type(data)
        return up_to_version(_MAX_OP_VERSION.get(node.op, 1))(node) or super().refusal(node, subgraph)

    def hazards(self, subgraph: Subgraph, taken: Set[int], refused: Set[int]) -> Iterator[Hazard]:
        # The delegate reads the first input of every node with op version 1, before it checks which op that is.
        if node := next((node for node in subgraph.nodes if node.version <= 1 and not node.input()), None):
            yield Hazard(f"its check reads the first input of {describe(node)}, which has none, and can crash the app")


RULES = CoreMl
