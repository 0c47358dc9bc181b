"""Makes copies of a model that have the errors of half-precision arithmetic, and run on any CPU.

XNNPACK can emulate fp16, but only on some processors and only in the nodes that it takes, and it adds in fp32. These
copies compute each node in float32 and then put the error into the result.
"""

import math
from collections.abc import Callable

import numpy as np

from litepick.records.rows import Array
from litepick.tflite.graph import FP16_METADATA, Graph, Node, Subgraph, new_node
from litepick.tflite.half_sums import SMALLEST_NORMAL, SumError, SumErrors, as_arm_rounds
from litepick.tflite.tensor import Tensor, constant

# A copy has errors of the size that a phone has, but not the very same ones. So it is run with twice their size, and
# with each sign, because an answer that is close to a tie changes only with one of the signs.
ARM_ERROR_FACTORS = (2, -2)

# These give the values that they were given, or unpack weights, which a delegate must see as constants.
_EXACT = frozenset({"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "DENSIFY"})
# XNNPACK computes these in several steps of fp16, so their error is about this many times that of one rounding.
_APPROXIMATED = frozenset(
    {"COS", "ELU", "EXP", "GELU", "HARD_SWISH", "LOGISTIC", "RSQRT", "SIN", "SOFTMAX", "TANH"}
    | {"RESIZE_BILINEAR", "SQUARED_DIFFERENCE"}
)
_ROUNDINGS_PER_APPROXIMATION = 3
_RELATIVE_ROUNDING_ERROR = 2.0**-11
_FLOAT16_CAST_VERSION = 7
_NOISE_PERIODS_PER_DEVIATION = 4
_NO_NOISE = 1e-12  # anything smaller is what the fit's own rounding leaves
_UNIFORM_WIDTH_PER_DEVIATION = math.sqrt(12)


def in_float32(source: Graph) -> Graph:
    """Returns a copy that does not ask XNNPACK for fp16, so that it computes in float32 on an ARM host too."""
    graph = source.copy()
    graph.metadata.pop(FP16_METADATA, None)
    return graph


def rounding_to_half(source: Graph) -> Graph:
    """Returns a copy whose constants, inputs and results of nodes are rounded to fp16."""
    return _rounded_copy(source, lambda values: values.astype(np.float16), _Rounder)


def with_arm_errors(source: Graph, errors: SumErrors, factor: float) -> Graph:
    """Returns a copy that rounds as ARM does, and in which each sum has `factor` times its measured error."""
    return _rounded_copy(source, as_arm_rounds, lambda subgraph: _ArmRounder(subgraph, errors, factor))


def _rounded_copy(
    source: Graph, round_constant: Callable[[Array], Array], rounder_for: Callable[[Subgraph], "_Rounder"]
) -> Graph:
    graph = in_float32(source)
    for tensor in graph.all_tensors():
        if tensor.dtype in ("float32", "float16") and tensor.is_dense_constant:
            with np.errstate(over="ignore"):
                tensor.set_values(round_constant(tensor.values()).astype(tensor.dtype))
    for subgraph in graph.subgraphs:
        rounded = rounder_for(subgraph).round_results()
        graph.replace_interface(subgraph, {old: new for old, new in rounded.items() if old not in subgraph.inputs})
    return graph


class _Rounder:
    """Inserts the nodes that round the inputs of a subgraph and the results of its nodes."""

    def __init__(self, subgraph: Subgraph) -> None:
        self._subgraph = subgraph
        self._nodes: list[Node] = []

    def round_results(self) -> dict[Tensor, Tensor]:
        """Returns the rounded tensor that takes the place of each input and result."""
        rounded = {tensor: self._round(tensor) for tensor in self._subgraph.inputs if _is_rounded(tensor)}
        for node in self._subgraph.nodes:
            reads_only_constants = all(tensor.is_constant for tensor in node.inputs if tensor)
            node.inputs = tuple(rounded.get(tensor, tensor) for tensor in node.inputs)
            if reads_only_constants or node.op in _EXACT:
                self._nodes.append(node)
                continue
            results = self._append(node)
            rounded |= {
                old: self._round(new) for old, new in zip(node.outputs, results, strict=True) if _is_rounded(old)
            }
        self._subgraph.set_nodes(self._nodes)
        return rounded

    def _append(self, node: Node) -> tuple[Tensor, ...]:
        """Appends one of the model's nodes, and returns its results before they are rounded."""
        self._nodes.append(node)
        return node.outputs

    def _round(self, tensor: Tensor) -> Tensor:
        return self._cast_to_half_and_back(tensor)

    def _cast_to_half_and_back(self, tensor: Tensor) -> Tensor:
        half, rounded = tensor.like(dtype="float16"), tensor.like()
        for cast in (new_node("CAST", [tensor], [half]), new_node("CAST", [half], [rounded])):
            cast.version = _FLOAT16_CAST_VERSION
            self._nodes.append(cast)
        return rounded


class _ArmRounder(_Rounder):
    def __init__(self, subgraph: Subgraph, errors: SumErrors, factor: float) -> None:
        super().__init__(subgraph)
        self._errors, self._factor = errors, factor

    def _round(self, tensor: Tensor) -> Tensor:
        rounded = self._cast_to_half_and_back(tensor)
        size = self._apply("MUL", self._apply("ABS", rounded), 1 / SMALLEST_NORMAL, activation="RELU_N1_TO_1")
        is_normal = self._apply("FLOOR", size)
        return self._apply("MUL", rounded, is_normal)

    def _append(self, node: Node) -> tuple[Tensor, ...]:
        if len(node.outputs) != 1 or not _is_rounded(node.output):
            return super()._append(node)
        if node.op == "EXP":  # it first multiplies its input by a constant, so its error grows with the input
            node.inputs = (self._apply("MUL", node.input(), 1 + self._factor * _RELATIVE_ROUNDING_ERROR),)
        (result,) = super()._append(node)
        if error := self._errors.by_place.get((self._subgraph.index, node.index)):
            activation = node.activation
            if activation != "NONE":  # the error arises before the activation, which therefore gets a node of its own
                node.options["fused_activation_function"] = "NONE"
            result = self._with_sum_error(result, error)
            result = result if activation == "NONE" else self._apply(activation, result)
        if node.op in _APPROXIMATED:
            one_rounding = self._apply("SUB", self._cast_to_half_and_back(result), result)
            scaled = self._apply("MUL", one_rounding, self._factor * _ROUNDINGS_PER_APPROXIMATION)
            result = self._apply("ADD", result, scaled)
        return (result,)

    def _with_sum_error(self, exact: Tensor, error: SumError) -> Tensor:
        """The noise is a fine sawtooth function of the result.

        Equal results therefore get equal noise, as they do on a phone. Independent noise would cancel out in a later
        mean over a plain region of a picture, and the real noise does not.
        """
        periods = np.divide(
            _NOISE_PERIODS_PER_DEVIATION, error.noise, out=np.zeros_like(error.noise), where=error.noise > _NO_NOISE
        )
        phase = self._apply("MUL", exact, periods)
        sawtooth = self._apply("SUB", phase, self._apply("ROUND", phase))
        noise = self._apply("MUL", sawtooth, self._factor * _UNIFORM_WIDTH_PER_DEVIATION * error.noise)
        scaled = self._apply("MUL", exact, 1 + self._factor * error.gain)
        return self._apply("ADD", self._apply("ADD", scaled, self._factor * error.offset), noise)

    def _apply(self, op: str, tensor: Tensor, *operands: Tensor | Array | float, activation: str = "NONE") -> Tensor:
        """Appends an element-wise node, and returns its result, which has the shape of `tensor`."""
        others = [other if isinstance(other, Tensor) else constant(np.array(other, np.float32)) for other in operands]
        node = new_node(op, [tensor, *others], [tensor.like()])
        if activation != "NONE":
            node.options["fused_activation_function"] = activation
        self._nodes.append(node)
        return node.output


def _is_rounded(tensor: Tensor) -> bool:
    return tensor.dtype == "float32" and not tensor.is_variable
