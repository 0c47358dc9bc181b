"""Lists the arrays of weights whose storage the search may choose, with the forms that all their readers can take."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from litepick.records.rows import Array
from litepick.tflite.graph import Graph, Node
from litepick.tflite.tensor import Shape
from litepick.variants.quantize.composition import LOOKUPS, weights_of
from litepick.variants.quantize.plan import Place, Plan

_MIN_CALIBRATED_WEIGHTS = 1024  # a smaller layer has too little to save


@dataclass(frozen=True, eq=False)
class WeightArray:
    """One array, however many nodes read it."""

    readers: dict[Place, Node]  # the nodes of the float graph
    per_channel: bool  # whether its int8 form has a scale for each index of the first axis
    allows_int4: bool
    # Where activations are integers, these are its scales in the int8 file. With finer ones, a bias could overflow.
    calibrated_scales: Array | None = None

    @property
    def values(self) -> Array:
        return weights_of(next(iter(self.readers.values()))).values()

    @cached_property
    def largest(self) -> float:
        return float(max(-self.values.min(), self.values.max()))

    @property
    def has_lookups(self) -> bool:
        return any(node.op in LOOKUPS for node in self.readers.values())

    @property
    def is_table(self) -> bool:
        """Whether it is only read row by row."""
        return all(map(_picks_rows, self.readers.values()))

    @property
    def int4_per_channel(self) -> bool:
        """TensorFlow Lite 2.17 needs a scale per channel in dynamic range, and one scale for an int8 dense layer."""
        return self.calibrated_scales is None or all(node.op == "CONV_2D" for node in self.readers.values())


def dynamic_range_arrays(graph: Graph, plan: Plan) -> list[WeightArray]:
    """Returns every array that a dynamic-range plan quantizes."""
    arrays = []
    for readers in _by_array(graph, [*plan.treatments, *plan.tied_lookups]):
        per_channel = all(plan.treatments[place].weights.per_channel for place in readers if place in plan.treatments)
        nodes = readers.values()
        has_one_shape = len({weights_of(node).shape for node in nodes}) == 1
        has_layer = any(node.op not in LOOKUPS for node in nodes)
        allows_int4 = has_layer and all(_can_be_int4_dense(node) or _picks_rows(node) for node in nodes)
        arrays.append(WeightArray(readers, per_channel, allows_int4 and has_one_shape))
    return arrays


def calibrated_arrays(graph: Graph, quantized: Graph, plan: Plan) -> list[WeightArray]:
    """Returns the weights of the convolutions and dense layers that have int8 activations in `quantized`."""
    arrays = []
    for readers in _by_array(graph, [*plan.treatments, *plan.tied_lookups]):
        is_calibrated = all(
            node.op in ("CONV_2D", "FULLY_CONNECTED") and plan.treatments[place].activation_bits
            for place, node in readers.items()
        )
        place, node = next(iter(readers.items()))
        weights = quantized.subgraphs[place[0]].tensors[weights_of(node).index]
        if is_calibrated and weights.quantization and weights.size >= _MIN_CALIBRATED_WEIGHTS:
            scales = np.array(weights.quantization.scales, np.float32)
            allows_int4 = _has_int4_shape(weights.shape)
            arrays.append(WeightArray(readers, weights.quantization.per_channel, allows_int4, scales))
    return arrays


def _by_array(graph: Graph, places: list[Place]) -> list[dict[Place, Node]]:
    readers: dict[bytes, dict[Place, Node]] = defaultdict(dict)
    for place in sorted(places):
        node = graph.subgraphs[place[0]].nodes[place[1]]
        if (data := weights_of(node).data) is not None:
            readers[hashlib.sha256(data).digest()][place] = node
    return list(readers.values())


def _picks_rows(node: Node) -> bool:
    """Whether this looks up the rows of a matrix, and its result has a shape that a RESHAPE can name."""
    is_plain = node.op in LOOKUPS and not node.options.get("axis") and not node.options.get("batch_dims")
    return is_plain and weights_of(node).rank == 2 and node.output.shape_signature.count(-1) <= 1


def _can_be_int4_dense(node: Node) -> bool:
    """A 1 x 1 convolution counts, since it can become a dense layer. TensorFlow Lite 2.17 has no int4 form of it."""
    shape = weights_of(node).shape
    is_pointwise = (
        node.op == "CONV_2D"
        and shape[1:] == (1, 1, node.input().shape[-1])
        and node.options["stride_h"] == node.options["stride_w"] == 1
    )
    return (is_pointwise or node.op == "FULLY_CONNECTED") and _has_int4_shape(shape)


def _has_int4_shape(shape: Shape) -> bool:
    """XNNPACK takes int4 only in whole bytes per row, and older releases of it fail on a layer with one unit."""
    return shape[-1] % 2 == 0 and shape[0] > 1
