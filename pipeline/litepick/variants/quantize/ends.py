"""Keeps an integer model from capping its outputs at the largest values that calibration saw."""

from litepick.tflite.compute import share_of, work_per_node
from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.tensor import Tensor
from litepick.variants.quantize.extras import CONVOLUTIONS
from litepick.variants.quantize.float_model import FloatModel
from litepick.variants.quantize.ranges import Ranges

_LAYERS = CONVOLUTIONS | {"FULLY_CONNECTED"}
_MAX_WORK_SHARE, _MAX_WEIGHT_SHARE = 0.05, 0.05
_FEW_WEIGHTS = 256
_HEADROOM = 1.25
_CERTAIN_LOGIT = 6  # a probability of 0.9975


def ends_in_float(model: FloatModel) -> set[int]:
    """The last layers and all that follows them, if that costs next to nothing. Otherwise just the last sigmoids."""
    ends = _end_nodes(model.main)
    weights = sum(node.input(1).size for node in ends if node.op in _LAYERS)
    work = share_of(work_per_node(model.graph, model.main), (node.index for node in ends))
    if work <= _MAX_WORK_SHARE and weights <= max(_MAX_WEIGHT_SHARE * model.makeup.weights, _FEW_WEIGHTS):
        return {node.index for node in ends}
    # An int8 sigmoid gives its probabilities in steps of 1/256, and never reaches 1.
    return {node.index for node in ends if node.op == "LOGISTIC"}


def with_room_at_the_ends(ranges: Ranges, main: Subgraph) -> Ranges:
    """Wider ranges for the tensors of the last layers, for where those stay in integers."""
    wider = {}
    for tensor in (tensor for node in _end_nodes(main) for tensor in node.outputs if tensor.index in ranges.tensors):
        low, high = ranges.tensors[tensor.index]
        readers = {node.op for node in main.consumers[tensor]}
        if "LOGISTIC" in readers:
            wider[tensor.index] = min(low, -_CERTAIN_LOGIT), max(high, _CERTAIN_LOGIT)
        elif readers != {"SOFTMAX"} or high - low < 2 * _CERTAIN_LOGIT:  # else any class can be certain already
            wider[tensor.index] = low * _HEADROOM, high * _HEADROOM
    return ranges.model_copy(update={"tensors": ranges.tensors | wider})


def _end_nodes(main: Subgraph) -> list[Node]:
    """Those whose results go through no further convolution or dense layer."""
    feeds_a_layer: set[Tensor] = set()
    ends = []
    for node in reversed(main.counted):
        is_end = feeds_a_layer.isdisjoint(node.outputs)
        if is_end:
            ends.append(node)
        if not is_end or node.op in _LAYERS:
            feeds_a_layer.update(node.inputs)
    return ends
