"""The rules of XNNPACK as it is built for Android, which follow delegates/xnnpack/xnnpack_delegate.cc."""

from collections.abc import Set
from dataclasses import replace

from litepick.backends import remedies
from litepick.backends.checks import FLOAT, HALF, OpTable, Refusal
from litepick.backends.rules import ANDROID_RUNTIME, COMPILED_MODEL_RUNTIME, Rules
from litepick.backends.xnnpack.ops import LITERT_2_OPS, OPS
from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.tensor import Tensor

_CONVOLUTIONS_AND_DENSE = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")


class Xnnpack(Rules):
    title = "XNNPACK"
    runtime = ANDROID_RUNTIME
    position = 10
    takes_dynamic_tensors = True
    op_remedies = {
        "PADV2": "Pad with zeros.",
        "MIRROR_PAD": "Pad with zeros.",
        "PACK": "Reshape each input and concatenate.",
        "SPLIT_V": "Split into equal parts, or slice.",
        "POW": "Multiply, for a small whole exponent.",
    }

    def op_table(self) -> OpTable:
        return OPS

    def refusal(self, node: Node, subgraph: Subgraph) -> Refusal | None:
        if node.op == "VAR_HANDLE" and all(
            self.refusal(access, subgraph) for access in _reads_and_writes(node, subgraph)
        ):
            return Refusal("no read or write of its variable is supported", remedies.FOR_OP[node.op])
        return super().refusal(node, subgraph)

    def weights_as_seen(self, subgraph: Subgraph) -> dict[Tensor, Tensor]:
        """Maps each tensor of unpacked weights to the constant that XNNPACK reads in its place.

        XNNPACK unpacks fp16, int8 and sparse constants once, while the model loads. An fp16 constant stays fp16 if it
        is used only as the weights or bias of convolutions and dense layers.
        """
        constants: dict[Tensor, Tensor] = {}
        for node in subgraph.nodes:
            packed = constants.get(node.input(), node.input())
            if node.output and packed.is_constant and _unpacks_at_load(node, packed):
                stays_fp16 = (
                    node.op == "DEQUANTIZE" and packed.dtype in HALF and _is_used_only_as_weights(node.output, subgraph)
                )
                constants[node.output] = replace(
                    node.output, data=packed.data, dtype=packed.dtype if stays_fp16 else node.output.dtype
                )
        return constants

    def select(self, subgraph: Subgraph, refused: Set[int]) -> set[int]:
        """Returns the nodes that XNNPACK takes, which are those of every partition, however small.

        A node that unpacks weights stays on the CPU only if a refused node reads its result.
        """
        unpacked = self.weights_as_seen(subgraph)
        needed = (tensor for index in refused for tensor in subgraph.nodes[index].inputs if tensor in unpacked)
        return set(range(len(subgraph.nodes))) - refused - {subgraph.producers[tensor].index for tensor in needed}

    def drop_reason(self) -> str:
        return "unpacks weights for a node that stays on the CPU"


class LiteRt2Xnnpack(Xnnpack):
    runtime = COMPILED_MODEL_RUNTIME

    def op_table(self) -> OpTable:
        return LITERT_2_OPS


def _reads_and_writes(handle: Node, subgraph: Subgraph) -> list[Node]:
    return [node for node in subgraph.consumers[handle.output] if node.op in ("READ_VARIABLE", "ASSIGN_VARIABLE")]


def _unpacks_at_load(node: Node, packed: Tensor) -> bool:
    if node.op == "DENSIFY":
        return packed.dtype in (*FLOAT, *HALF, "int8")
    return node.op == "DEQUANTIZE" and not packed.is_sparse and packed.dtype in (*HALF, "int8")


def _is_used_only_as_weights(tensor: Tensor, subgraph: Subgraph) -> bool:
    return all(node.op in _CONVOLUTIONS_AND_DENSE and node.input() is not tensor for node in subgraph.consumers[tensor])


RULES = Xnnpack
COMPILED_MODEL_RULES = LiteRt2Xnnpack
