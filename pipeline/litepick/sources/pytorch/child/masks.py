"""Gives attention masks a value that fits in fp16, in place of -inf or -1e9.

A softmax gives exactly zero for a score that is about 104 below the largest one, so the results stay the same. A
constant is changed only if everything that is computed from it ends in a softmax. Scores that grow with the model's
float inputs could pass any fixed value, so there the hidden scores are also moved below the lowest of the others.
"""

import enum
import math
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from .graphs import all_arguments, call_before, dtype_of, op_name, store, stored_value, value_readers

# The sum of all the masks on one score. It leaves room for the score within half of fp16's range.
HIDDEN_SCORE = -24000.0
_LOWEST_SAFE_VALUE = -65504 / 2
# A score that is added to this value, or to a lower one, is lost in the rounding of float32.
_ABSORBING_VALUE = -1e9
# A mask that is scaled by less than this might come near the scores.
_MIN_SCALE = 1 / 32
# How far a hidden score is put below the lowest score of its row.
_GAP_BELOW_SCORES = 1024.0

_TAKES_A_VALUE = {"masked_fill", "where", "full", "full_like", "new_full", "scalar_tensor", "fill", "mul", "clamp"}
_MOVES_VALUES = {
    *("view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "permute", "transpose", "t", "contiguous"),
    *("expand", "expand_as", "repeat", "repeat_interleave", "slice", "select", "narrow", "index", "triu", "tril"),
    *("clone", "alias", "detach", "lift_fresh_copy", "to", "_to_copy", "type_as"),
}
_CHOOSES_VALUES = {"where", "masked_fill", "cat", "stack"}
# However large their operands are, the results of these ops stay within a range that the weights decide.
_BOUNDED_OPS = {
    *("layer_norm", "native_layer_norm", "rms_norm", "group_norm", "native_group_norm", "instance_norm"),
    *("softmax", "_softmax", "sigmoid", "tanh", "sin", "cos"),
}


class Hiding(enum.Enum):
    """What the source's mask does to a query that may see no key."""

    INFINITE = enum.auto()  # `scaled_dot_product_attention` gives zeros
    ABSORBING = enum.auto()  # the scores are lost in rounding, so every key gets the same weight


@dataclass
class AttentionMask:
    hiding: Hiding
    value: float  # what the mask holds in the converted graph where it hides a key


@dataclass
class _MaskGroup:
    """Constants that meet in a softmax, with the nodes that are computed from them."""

    values: set[float] = field(default_factory=set)
    # The largest number of masks that are added up in each node's result.
    depths: dict[Node, int] = field(default_factory=dict)
    ends: list[Node] = field(default_factory=list)
    is_added: bool = False  # whether a mask is added to the scores, as opposed to replacing some of them
    is_multiplied: bool = False  # whether a mask is made by multiplying with the low value
    scale: float = 1.0  # the smallest factor that a mask has been multiplied by
    has_other_uses: bool = False


def shrink_masks(module: GraphModule) -> None:
    """Also describes the mask of each attention op in its `meta["mask"]`, for the op's substitute."""
    low_values = {node: values for node in module.graph.nodes if (values := _low_values(module, node))}
    unbounded = _unbounded_nodes(module)
    for attention in module.graph.nodes:
        if op_name(attention) != "scaled_dot_product_attention":
            continue
        attention.meta["has_unbounded_scores"] = bool(unbounded.intersection(attention.args[:2]))
        if any(-math.inf in values for values in low_values.values()):
            # The converter replaces each -inf that is left with the lowest float.
            attention.meta["mask"] = AttentionMask(Hiding.INFINITE, torch.finfo(torch.float32).min)
    for group in _groups(module, low_values):
        if not _can_shrink(group):
            continue
        value = HIDDEN_SCORE / max(group.depths.values())
        hiding = Hiding.INFINITE if group.values == {-math.inf} else Hiding.ABSORBING
        softmaxes = [end for end in group.ends if op_name(end) != "scaled_dot_product_attention"]
        reads_nan = [end for end in softmaxes if hiding is Hiding.INFINITE and _is_searched_for_nan(end)]
        exact = [end for end in softmaxes if end.args[0] in unbounded or end in reads_nan]
        for softmax in exact:
            hidden = _mark_hidden_scores(module, softmax, group, low_values, value)
            softmax.update_arg(0, call_before(softmax, _below_the_others, softmax.args[0], hidden, softmax.args[1]))
            if softmax in reads_nan:
                restored = call_before(softmax.next, _nan_if_all_hidden, softmax, hidden, softmax.args[1])
                softmax.replace_all_uses_with(restored)
                restored.update_arg(0, softmax)
        for source in [node for node in group.depths if node in low_values]:
            _replace_low_values(module, source, value)
        for end in group.ends:
            if op_name(end) == "scaled_dot_product_attention":
                end.meta["mask"] = AttentionMask(hiding, value * group.scale)
            elif hiding is Hiding.ABSORBING and group.is_added and end not in exact:
                end.update_arg(0, call_before(end, torch.ops.aten.clamp_min.default, end.args[0], value / 2))


def _unbounded_nodes(module: GraphModule) -> set[Node]:
    """Returns the float inputs, and the nodes whose values can grow with them."""
    unbounded: set[Node] = set()
    for node in module.graph.nodes:
        dtype = dtype_of(node)
        grows = op_name(node) not in _BOUNDED_OPS and unbounded.intersection(node.all_input_nodes)
        if (node.op == "placeholder" or grows) and (dtype is None or dtype.is_floating_point or dtype.is_complex):
            unbounded.add(node)
    return unbounded


def _is_searched_for_nan(softmax: Node) -> bool:
    """Whether the model replaces the NaN that a softmax gives for a row in which every score is -inf."""
    return any(op_name(reader) in ("nan_to_num", "nan_to_num_", "isnan") for reader in softmax.users)


def _mark_hidden_scores(
    module: GraphModule, softmax: Node, group: _MaskGroup, low_values: dict[Node, set[float]], value: float
) -> Node:
    """Adds nodes that give 1 for each hidden score and 0 for the others.

    They compute the masked scores once more with half of the mask's `value`. The hidden scores are those that change.
    """
    scores = softmax.args[0]
    needed = {scores}
    for node in reversed(group.depths):
        if node in needed:
            needed.update(node.all_input_nodes)
    copies: dict[Node, Node] = {}
    with module.graph.inserting_before(softmax):
        for node in filter(needed.__contains__, group.depths):
            copies[node] = module.graph.node_copy(node, lambda operand: copies.get(operand, operand))
    hidden = call_before(softmax, _has_changed, scores, copies[scores], -value / 2 * group.scale)
    for source in [node for node in copies if node in low_values]:
        _replace_low_values(module, copies[source], value / 2)
    return hidden


def _has_changed(before: Tensor, after: Tensor, smallest_change: float) -> Tensor:
    """Returns 1 where a value rose by `smallest_change` or more, and 0 where it changed only by rounding."""
    return ((after - before) * (4 / smallest_change) - 1).clamp(0, 1)


def _below_the_others(scores: Tensor, hidden: Tensor, axis: int) -> Tensor:
    return scores * (1 - hidden) + hidden * (scores.amin(axis, keepdim=True) - _GAP_BELOW_SCORES)


def _nan_if_all_hidden(weights: Tensor, hidden: Tensor, axis: int) -> Tensor:
    return weights.masked_fill(hidden.amin(axis, keepdim=True) > 0.5, math.nan)


def _is_low(value: Any) -> bool:
    return isinstance(value, int | float) and value < _LOWEST_SAFE_VALUE


def _low_values(module: GraphModule, node: Node) -> set[float]:
    """Returns the values too low for fp16 that a node stores, or takes as plain numbers."""
    if node.op != "get_attr":
        return set(filter(_is_low, (*node.args, *node.kwargs.values())))
    stored = stored_value(module, node)
    if not (torch.is_tensor(stored) and stored.is_floating_point() and stored.numel() and _is_low(stored.min().item())):
        return set()
    return set(stored[stored < _LOWEST_SAFE_VALUE].unique().tolist())


def _replace_low_values(module: GraphModule, node: Node, value: float) -> None:
    if node.op == "get_attr":
        stored = stored_value(module, node)
        node.replace_all_uses_with(store(module, node, stored.masked_fill(stored < _LOWEST_SAFE_VALUE, value)))
    else:
        node.args, node.kwargs = torch.fx.node.map_aggregate(
            (node.args, node.kwargs), lambda argument: value if _is_low(argument) else argument
        )


def _can_shrink(group: _MaskGroup) -> bool:
    if group.has_other_uses or len(group.values) > 1 or group.scale < _MIN_SCALE:
        return False
    if group.is_multiplied and not group.is_added:
        return False
    (value,) = group.values
    if value == -math.inf or not group.is_added:
        return True
    # Where a finite mask hides a whole row, the result depends on rounding. Only the simplest case is imitated.
    return value <= _ABSORBING_VALUE and max(group.depths.values()) == 1 and group.scale == 1


def _groups(module: GraphModule, low_values: dict[Node, set[float]]) -> list[_MaskGroup]:
    masked: set[Node] = set()
    for node in module.graph.nodes:
        if node in low_values or any(_passes_on(node, mask) for mask in masked.intersection(node.all_input_nodes)):
            masked.add(node)
    groups = []
    while masked:
        connected = [masked.pop()]
        for node in connected:
            neighbours = masked.intersection([*node.all_input_nodes, *node.users])
            masked -= neighbours
            connected += neighbours
        groups.append(_describe(sorted(connected), low_values))
    return groups


def _describe(nodes: list[Node], low_values: dict[Node, set[float]]) -> _MaskGroup:
    """Describes connected nodes, which must be in the order in which they run."""
    group = _MaskGroup()
    for node in nodes:
        name = op_name(node)
        depths = [group.depths[operand] for operand in node.all_input_nodes if operand in group.depths]
        group.depths[node] = max(sum(depths) if name == "add" else max(depths, default=0), 1)
        group.is_added |= name in ("add", "baddbmm")
        if node in low_values:
            group.values |= low_values[node]
            # A product is a mask only if it is added to scores. In `softmax(x * -1e5)`, the number is a temperature.
            group.is_multiplied |= name == "mul"
            group.has_other_uses |= node.op != "get_attr" and name not in _TAKES_A_VALUE
        for reader in value_readers(node):
            if _is_end(reader, node):
                group.ends.append(reader)
                group.is_added |= op_name(reader) == "scaled_dot_product_attention"
            elif not _passes_on(reader, node):
                group.has_other_uses = True
    # Layers scale their scores independently, so the smallest product along any path is what counts.
    scales: dict[Node, float] = {}
    for node in nodes:
        scale = min((scales[operand] for operand in node.all_input_nodes if operand in scales), default=1.0)
        scales[node] = scale * (_factor(node) or 1.0)
    group.scale = min(scales.values())
    return group


def _factor(node: Node) -> float | None:
    """Returns the positive number that a node multiplies its first operand by, if that is all that it does."""
    if op_name(node) not in ("mul", "div") or node.kwargs or not isinstance(number := node.args[1], int | float):
        return None
    return None if number <= 0 else number if op_name(node) == "mul" else 1 / number


def _passes_on(node: Node, mask: Node) -> bool:
    """Whether each very low value of `mask` is either still very low in the node's result, or is dropped."""
    name = op_name(node)
    if dtype_of(node) != torch.float32:
        return False
    if name == "mul" and torch.bool in map(dtype_of, node.args):
        return True
    if name == "clamp":
        bounds, _ = all_arguments(node.target, node.args, node.kwargs)
        return _is_low(bounds["min"]) and bounds["max"] is None
    if name == "baddbmm":
        return mask is node.args[0] and "beta" not in node.kwargs
    if name == "add":
        return len(node.args) == 2 and not node.kwargs
    return name in _CHOOSES_VALUES or ((name in _MOVES_VALUES or bool(_factor(node))) and mask is node.args[0])


def _is_end(node: Node, mask: Node) -> bool:
    if op_name(node) == "scaled_dot_product_attention":
        return mask not in node.args[:3]
    return op_name(node) in ("softmax", "_softmax")
