"""Keeps an integer model from capping its outputs at the largest values that calibration saw."""

from litepick.tflite.compute import share_of, work_per_node
from litepick.tflite.forms import WEIGHTS_POSITION
from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.tensor import Tensor
from litepick.variants.quantize.composition import CONVOLUTIONS
from litepick.variants.quantize.float_model import FloatModel
from litepick.variants.quantize.ranges import Ranges

_LAYERS = CONVOLUTIONS | {"FULLY_CONNECTED"}
_MAX_WORK_SHARE, _MAX_WEIGHT_SHARE = 0.05, 0.05
_NEGLIGIBLE_WEIGHT_COUNT = 256
_HEADROOM = 1.25
_CERTAIN_LOGIT = 6  # a probability of 0.9975


def last_nodes_to_keep_in_float(model: FloatModel) -> set[int]:
    """Returns the last layers and all that follows them if they are cheap in float, and otherwise the last sigmoids."""
    last = _last_nodes(model.main)
    weight_count = sum(node.input(1).size for node in last if node.op in _LAYERS)
    max_weights = max(_MAX_WEIGHT_SHARE * model.composition.weight_count, _NEGLIGIBLE_WEIGHT_COUNT)
    work_share = share_of(work_per_node(model.graph, model.main), (node.index for node in last))
    if work_share <= _MAX_WORK_SHARE and weight_count <= max_weights:
        return {node.index for node in last}
    # An int8 sigmoid gives its probabilities in steps of 1/256, and never reaches 1.
    return {node.index for node in last if node.op == "LOGISTIC"}


def box_decoding_nodes(main: Subgraph) -> set[int]:
    """Returns the nodes after the last layers of a model that ranks and gathers candidates, as a detector does.

    They must stay in float. They join boxes and scores, which cannot share a scale, and rounded scores would tie.
    """
    layers = frozenset(WEIGHTS_POSITION)  # a model may do most of its work in matrix products or recurrent layers
    last = [node for node in _last_nodes(main, layers) if node.op not in layers]
    ranked: set[Tensor] = set()
    for node in reversed(last):
        if node.op == "GATHER" and node.input(1) in ranked:
            return {node.index for node in last}
        if node.op == "TOPK_V2" or ranked.intersection(node.inputs):
            ranked.update(node.outputs)
    return set()


def widen_last_ranges(ranges: Ranges, main: Subgraph) -> Ranges:
    """Gives the outputs of the last layers more range, which matters where those layers compute in integers."""
    wider = {}
    for tensor in (tensor for node in _last_nodes(main) for tensor in node.outputs if tensor.index in ranges.tensors):
        low, high = ranges.tensors[tensor.index]
        readers = {node.op for node in main.consumers[tensor]}
        # Logits with such a range can already make any class certain.
        has_room_for_softmax = readers == {"SOFTMAX"} and high - low >= 2 * _CERTAIN_LOGIT
        if "LOGISTIC" in readers:
            wider[tensor.index] = min(low, -_CERTAIN_LOGIT), max(high, _CERTAIN_LOGIT)
        elif not has_room_for_softmax:
            wider[tensor.index] = low * _HEADROOM, high * _HEADROOM
    return ranges.model_copy(update={"tensors": ranges.tensors | wider})


def _last_nodes(main: Subgraph, layers: frozenset[str] = _LAYERS) -> list[Node]:
    """Returns the nodes whose results go through no further node with one of the ops in `layers`."""
    feeds_a_layer: set[Tensor] = set()
    last = []
    for node in reversed(main.counted):
        is_last = feeds_a_layer.isdisjoint(node.outputs)
        if is_last:
            last.append(node)
        if not is_last or node.op in layers:
            feeds_a_layer.update(node.inputs)
    return last
