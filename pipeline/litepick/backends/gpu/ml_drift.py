"""The rules of ML Drift, LiteRT 2's GPU accelerator. It selects the same nodes on OpenCL, WebGPU, Metal and Vulkan.

The rules follow ml_drift_delegate/tflite/model_builder.cc. Where the accelerator in LiteRT 2.3 behaves differently from
that source, they follow the accelerator.
"""

from collections.abc import Iterator, Set
from functools import cache

from litepick.backends import checks
from litepick.backends.checks import BOOL, INT, QUANTIZED, OpTable, Refusal, by_op
from litepick.backends.dynamic import known_before_inference
from litepick.backends.gpu.ml_drift_faults import FAULTS
from litepick.backends.gpu.ml_drift_ops import ML_DRIFT_OPS
from litepick.backends.gpu.ops import ANY_FLOAT, COMPARISONS
from litepick.backends.rules import COMPILED_MODEL_RUNTIME, Hazard, Rules, describe
from litepick.records.names import Options
from litepick.tflite.graph import Node, Subgraph

_MAX_RANK = 4
_OUTPUT_TYPES = ANY_FLOAT + QUANTIZED
_INPUT_TYPES = _OUTPUT_TYPES + BOOL + ("int4", "int2")
_SIGNED = ("int8", "int16", "int32")
_INTEGERS = (*_SIGNED, "uint8", "uint16", "uint32")
# The input types and output types of the ops that differ from the two defaults above.
_TYPES_BY_OP = by_op(
    {
        "ARG_MAX": (_INPUT_TYPES, INT),
        "TOPK_V2": (_INPUT_TYPES, _OUTPUT_TYPES + INT),
        "REDUCE_ALL REDUCE_ANY": (BOOL, BOOL),
        "EMBEDDING_LOOKUP ONE_HOT STABLEHLO_COMPOSITE": (_INPUT_TYPES + INT, _OUTPUT_TYPES),
        COMPARISONS: (_INPUT_TYPES + _INTEGERS, _OUTPUT_TYPES + BOOL),
        "LOGICAL_AND LOGICAL_OR LOGICAL_NOT": (BOOL + _SIGNED, BOOL + _SIGNED),
        "ABS ADD ATAN2 COS DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM MUL NEG REDUCE_MAX REDUCE_MIN REDUCE_PROD "
        "RIGHT_SHIFT SIGN SIN SUB SUM TILE STABLEHLO_CLAMP STABLEHLO_REMAINDER STABLEHLO_SHIFT_LEFT": (
            _INPUT_TYPES + _SIGNED,
            _OUTPUT_TYPES + _SIGNED,
        ),
        "BITCAST CAST CONCATENATION DYNAMIC_UPDATE_SLICE GATHER PACK PAD PADV2 RESHAPE REVERSE_V2 SELECT SELECT_V2 "
        "SLICE STRIDED_SLICE TRANSPOSE STABLEHLO_BROADCAST_IN_DIM": (
            _INPUT_TYPES + _INTEGERS,
            _OUTPUT_TYPES + _INTEGERS + BOOL,
        ),
    }
)


class MlDrift(Rules):
    title = "GPU"
    runtime = COMPILED_MODEL_RUNTIME
    position = 20
    max_partitions = 1

    def __init__(self, options: Options, api_level: int) -> None:
        super().__init__(options, api_level)
        self._known_before_inference = cache(known_before_inference)

    def op_table(self) -> OpTable:
        return ML_DRIFT_OPS

    def refusal(self, node: Node, subgraph: Subgraph) -> Refusal | None:
        if node.op not in self.ops:
            return super().refusal(node, subgraph)
        input_types, output_types = _TYPES_BY_OP.get(node.op, (_INPUT_TYPES, _OUTPUT_TYPES))
        for tensors, allowed in ((node.inputs, input_types), (node.outputs, output_types)):
            for tensor in filter(None, tensors):
                if tensor.rank > _MAX_RANK:
                    return checks.wrong_rank(tensor, 0, _MAX_RANK)
                # Only tensors that are computed during inference have their type checked.
                if tensor.dtype not in allowed and not (
                    tensor.is_constant or tensor.is_variable or tensor in self._known_before_inference(subgraph)
                ):
                    return checks.wrong_type(tensor)
        return super().refusal(node, subgraph)

    def hazards(self, subgraph: Subgraph, taken: Set[int], refused: Set[int]) -> Iterator[Hazard]:
        nodes = [node for node in self.nodes_as_seen(subgraph) if node.index in taken]
        for test, problem in FAULTS:
            if node := next((node for node in nodes if test(node, subgraph)), None):
                yield Hazard(f"it selects {describe(node)}, and {problem}")
        if any(tensor.is_variable for node in subgraph.nodes for tensor in node.inputs):
            yield Hazard("CompiledModel loads no model with variable tensors. Unroll the recurrent layer")
