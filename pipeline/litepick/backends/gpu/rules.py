"""The rules of the Android GPU delegate, assuming that quantized models are allowed and that OpenCL is present.

They follow delegates/gpu/common/model_builder.cc and tools/versioning/gpu_compatibility.cc.
"""

from collections.abc import Iterator, Set
from functools import cache

from litepick.backends import checks
from litepick.backends.checks import BOOL, INT, QUANTIZED, OpTable, Refusal
from litepick.backends.dynamic import known_before_inference
from litepick.backends.gpu.ml_drift import MlDrift
from litepick.backends.gpu.ml_drift_faults import MISPLACED_CONSTANT
from litepick.backends.gpu.ops import ANY_FLOAT, ARITHMETIC, COMPARISONS, OPS, flattens_its_input
from litepick.backends.rules import ANDROID_RUNTIME, Hazard, Rules, describe
from litepick.records.names import Options
from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.tensor import Tensor

_COMPARISON_OPS = frozenset(COMPARISONS.split())
_NEEDS_DISTINCT_INPUTS = frozenset(ARITHMETIC.split()) | _COMPARISON_OPS
_BINARY_OPS = _NEEDS_DISTINCT_INPUTS | {"ADD", "MUL"}
_USUAL_TYPES = ANY_FLOAT + QUANTIZED
_EXTRA_INPUT_TYPES = {
    "CAST": BOOL + INT,
    "GATHER": INT,
    "ONE_HOT": INT,
    "SELECT": BOOL,
    "SELECT_V2": BOOL,
    "LOGICAL_AND": BOOL,
}
_EXTRA_OUTPUT_TYPES = {"CAST": BOOL + INT, "LOGICAL_AND": BOOL, **dict.fromkeys(_COMPARISON_OPS, BOOL)}
_MAX_RANK = 4


class Gpu(Rules):
    title = "GPU"
    runtime = ANDROID_RUNTIME
    position = 20  # its place among the delegates when they are listed
    max_partitions = 1

    def __init__(self, options: Options, api_level: int) -> None:
        super().__init__(options, api_level)
        self._known_before_inference = cache(known_before_inference)

    def op_table(self) -> OpTable:
        return OPS

    def refusal(self, node: Node, subgraph: Subgraph) -> Refusal | None:
        if node.op not in self.ops:
            return super().refusal(node, subgraph)
        return self._tensor_refusal(node, subgraph) or super().refusal(node, subgraph) or _mask_refusal(node, subgraph)

    def _tensor_refusal(self, node: Node, subgraph: Subgraph) -> Refusal | None:
        for tensors, extra_types in ((node.inputs, _EXTRA_INPUT_TYPES), (node.outputs, _EXTRA_OUTPUT_TYPES)):
            for tensor in tensors:
                if tensor.rank > _MAX_RANK:
                    return checks.wrong_rank(tensor, 0, _MAX_RANK)
                allowed = _USUAL_TYPES + extra_types.get(node.op, ())
                if tensor.dtype not in allowed and self._checks_type_of(tensor, subgraph):
                    return checks.wrong_type(tensor)
        return None

    def _checks_type_of(self, tensor: Tensor, subgraph: Subgraph) -> bool:
        """Whether the delegate checks this tensor's type, as it does only for those computed during inference."""
        return bool(tensor) and not (
            tensor.is_constant or tensor.is_variable or tensor in self._known_before_inference(subgraph)
        )

    def hazards(self, subgraph: Subgraph, taken: Set[int], refused: Set[int]) -> Iterator[Hazard]:
        nodes = [node for node in self.nodes_as_seen(subgraph) if node.index in taken]
        for test, problem in _UNBUILDABLE:
            if node := next(filter(test, nodes), None):
                yield Hazard(f"it selects {describe(node)}, and cannot build it: {problem}")
        if node := next(filter(_has_a_constant_along_the_batch, nodes), None):
            yield Hazard(f"it selects {describe(node)}, and {MISPLACED_CONSTANT}", only_when_run=True)
        yield from self.opengl_hazards(nodes)

    def opengl_hazards(self, nodes: list[Node]) -> Iterator[Hazard]:
        """Yields the problems that occur only on a phone without OpenCL, where the delegate uses OpenGL."""
        if split := next((node for node in nodes if node.op in ("SPLIT", "SPLIT_V")), None):
            yield Hazard(f"on a phone without OpenCL it refuses {describe(split)}, and so takes less", certain=False)
        batches = {tensor.shape[:1] for node in nodes for tensor in _computed_tensors(node)}
        if len(batches - {()}) > 1:
            yield Hazard(
                "on a phone without OpenCL it may fail with `Batch size mismatch`, as tensors differ in their first "
                "dimension",
                certain=False,
            )


def _mask_refusal(node: Node, subgraph: Subgraph) -> Refusal | None:
    """Refuses a bool tensor unless it goes straight from a comparison to the one op that turns it into floats."""
    consumers = subgraph.consumers
    if node.op in _COMPARISON_OPS:
        readers = consumers[node.output]
        if not (len(readers) == 1 and _turns_mask_into_floats(readers[0])):
            return Refusal("its result does not go to just one float CAST or SELECT", "Cast the mask to float at once.")
    if node.op == "CAST" and node.input().dtype in BOOL:
        mask = node.input()
        if mask not in subgraph.producers or len(consumers[mask]) != 1 or len(consumers[node.output]) != 1:
            return Refusal("casts a mask that is an input or an output, or is shared", "Compare anew for each use.")
    return None


def _turns_mask_into_floats(node: Node) -> bool:
    return node.op in ("CAST", "SELECT", "SELECT_V2") and node.output.dtype in ANY_FLOAT


def _computed_tensors(node: Node) -> list[Tensor]:
    return [tensor for tensor in (*node.inputs, *node.outputs) if tensor and not tensor.is_constant]


def _has_computed_scalar(node: Node) -> bool:
    return any(tensor.rank == 0 for tensor in _computed_tensors(node))


def _slices_backwards(node: Node) -> bool:
    return node.op == "STRIDED_SLICE" and any(stride < 0 for stride in node.input(3).ints())


def _leaves_out_bounds(node: Node) -> bool:
    return node.op == "STRIDED_SLICE" and node.input(1).size != node.input().rank


def _repeats_an_input(node: Node) -> bool:
    return node.op in _NEEDS_DISTINCT_INPUTS and node.input(0) is node.input(1)


def _has_unsupported_matmul_constant(node: Node) -> bool:
    first, second = node.input(0), node.input(1)
    return node.op == "BATCH_MATMUL" and (first.is_constant or (second.is_constant and second.rank != 2))


def _multiplies_transposed(node: Node) -> bool:
    return node.op == "BATCH_MATMUL" and bool(node.options["adj_x"] or node.options["adj_y"])


def _gathers_from_a_constant(node: Node) -> bool:
    return node.op == "GATHER" and node.input().is_constant


def _has_a_batched_constant(node: Node) -> bool:
    return node.op in _BINARY_OPS and any(
        tensor.is_constant and tensor.rank == 4 and tensor.shape[0] != 1 for tensor in node.inputs
    )


def _has_a_constant_along_the_batch(node: Node) -> bool:
    """Whether a binary op of 2 or 3 axes has a constant that varies along the first, as a table of positions does.

    The delegate takes a computed tensor's first axis as the batch, but never a constant's, so the answer is wrong.
    """
    constants = (tensor for tensor in node.inputs if tensor.is_constant and tensor.rank == node.output.rank)
    return node.op in _BINARY_OPS and node.output.rank in (2, 3) and any(tensor.shape[0] != 1 for tensor in constants)


def _combines_vector_with_constant(node: Node) -> bool:
    """Whether a binary op has a computed vector as one input, and a constant of several values as the other.

    The delegate lays a computed vector along the batch axis, but a constant vector along the channels.
    """
    has_vector = any(tensor.rank == 1 and not tensor.is_constant for tensor in node.inputs)
    has_constant = any(tensor.is_constant and tensor.size > 1 for tensor in node.inputs)
    return node.op in _BINARY_OPS and has_vector and has_constant


def _is_exclusive_or_reverse_cumsum(node: Node) -> bool:
    return node.op == "CUMSUM" and bool(node.options["exclusive"] or node.options["reverse"])


# The delegate selects a node that matches one of these tests, and then fails to build it.
_UNBUILDABLE = (
    (_has_computed_scalar, "it has a rank-0 tensor that is not a constant. Give that tensor the shape [1]"),
    (_slices_backwards, "it has a negative stride. Reverse the data in the app"),
    (_leaves_out_bounds, "it does not give bounds for every axis. Slice with a range on each"),
    (_repeats_an_input, "both of its inputs are one tensor. Simplify the expression"),
    (_has_unsupported_matmul_constant, "a constant must be its second input, and 2-D. Use a dense layer"),
    (_multiplies_transposed, "it ignores adj_x and adj_y. Transpose the input first"),
    (_gathers_from_a_constant, "its table is a constant. Look the values up in the app"),
    (flattens_its_input, "its input's last dimension is not the weights' width. Reshape the input first"),
    (_has_a_batched_constant, "a 4-D constant's first dimension is not 1. Merge that axis into the next"),
    (_combines_vector_with_constant, "it gives a 1-D tensor and a constant different axes. Add a batch axis"),
    (_is_exclusive_or_reverse_cumsum, "it ignores exclusive and reverse. Shift or reverse the input first"),
)

RULES = Gpu
COMPILED_MODEL_RULES = MlDrift
