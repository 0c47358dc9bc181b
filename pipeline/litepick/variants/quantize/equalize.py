"""Stretches a tensor's narrow channels, so that one int8 scale fits them all better.

The layers that write the tensor multiply a channel by a factor, and those that read it divide by the same, so the
float model computes what it did before. This is cross-layer equalization (Nagel et al., 2019), with factors from the
calibrated activations, as in SmoothQuant (Xiao et al., 2023), which moves an outlier channel into the weights.
"""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from litepick.records.rows import Array
from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.tensor import Tensor
from litepick.tflite.tree import add_buffer, editable, values
from litepick.variants.quantize.ranges import Ranges

_LAYERS = frozenset({"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"})
# f(s x) = s f(x) for each channel. That is not so for a ReLU6, whose ceiling would come down as the channel grows.
_PASSING = frozenset(
    {"ADD", "SUB", "RELU", "LEAKY_RELU", "MAX_POOL_2D", "AVERAGE_POOL_2D", "MEAN", "PAD", "RESHAPE"}
    | {"RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"}
)
# Calibration sees less of a channel than of its tensor, and least of one with few values in a row.
_HEADROOM_FOR_ONE_VALUE = 1.5
# A channel that the samples hardly stir may still matter, so its reach counts as at least this share of the median one.
_MIN_REACH, _MIN_REACH_FOR_FEW_VALUES = 0.25, 1
_MANY_VALUES = 16
_STRENGTHS = (0, 0.25, 0.5, 0.75, 1)
_DEVIATIONS_IN_A_RANGE = 8


class _Group(NamedTuple):
    """Tensors whose channels must share their factors, such as all the sums along a ResNet's shortcuts."""

    tensors: list[Tensor]
    writers: list[Node]
    readers: list[Node]


def equalize(
    source: Any, main: Subgraph, ranges: Ranges, layers: Collection[int], dense_per_channel: bool
) -> tuple[Any, Ranges]:
    """A tree with the same nodes and tensors, whose ranges still hold. Only the weights of `layers` change."""
    tree, means = editable(source), dict(ranges.input_means)
    tensors = tree.subgraphs[main.index].tensors

    def weights(node: Node) -> Array:
        found: Array = values(tree, tensors[node.input(1).index])
        return found

    def multiply(tensor: Tensor, factors: Array, axis: int) -> None:
        stored = tensors[tensor.index]
        along = factors.reshape([-1 if place == axis % tensor.rank else 1 for place in range(tensor.rank)])
        stored.buffer = add_buffer(tree, values(tree, stored) * along.astype(np.float32))

    for group in _groups(main, ranges, layers):
        reach = _reach(group, ranges)
        most = 1 / reach
        for node in group.writers:
            if node.op == "FULLY_CONNECTED" and not dense_per_channel:  # its rows share one scale, which must not grow
                rows = np.abs(weights(node)).max(axis=1)
                most = np.minimum(most, rows.max() / np.maximum(rows, 1e-30))
        most = np.maximum(most, 1)
        readers = [_Reader.of(node, weights(node), dense_per_channel) for node in group.readers]
        factors = min((most**power for power in _STRENGTHS), key=lambda f: sum(r.noise(f, reach) for r in readers))
        if factors.max() == 1:
            continue
        for node in group.writers:
            multiply(node.input(1), factors, -1 if node.op == "DEPTHWISE_CONV_2D" else 0)
            if node.input(2):
                multiply(node.input(2), factors, -1)
        for node in group.readers:
            multiply(node.input(1), 1 / factors, -1)
            if node.index in means:
                means[node.index] = (factors * means[node.index]).tolist()
    return tree, ranges.model_copy(update={"input_means": means})


def _reach(group: _Group, ranges: Ranges) -> Array:
    """The share of their tensors' ranges that each channel needs, with room for what calibration did not see."""
    needs = []
    for tensor in group.tensors:
        seen, count = np.array(ranges.reach[tensor.index]), max(tensor.size // tensor.shape[-1], 1)
        least = np.median(seen[seen > 0]) * (_MIN_REACH if count >= _MANY_VALUES else _MIN_REACH_FOR_FEW_VALUES)
        needs.append(np.maximum(seen, least) * (1 + _HEADROOM_FOR_ONE_VALUE / count**0.5))
    return np.asarray(np.minimum(np.max(needs, axis=0), 1))


class _Reader(NamedTuple):
    energy: Array  # the sum of squared weights on each input channel
    peaks: Array | None  # the largest weight, by output and input channel; None where each input has its own scale
    taps: int
    per_channel: bool

    @classmethod
    def of(cls, node: Node, weights: Array, dense_per_channel: bool) -> "_Reader":
        kernel = weights.reshape(len(weights), -1, weights.shape[-1])
        peaks = None if node.op == "DEPTHWISE_CONV_2D" else np.abs(kernel).max(axis=1)
        per_channel = node.op != "FULLY_CONNECTED" or dense_per_channel
        return cls(np.einsum("okc,okc->c", kernel, kernel), peaks, kernel.shape[1], per_channel)

    def noise(self, factors: Array, reach: Array) -> float:
        """In its output, against the signal: stretching makes the input's steps finer and the weights' coarser."""
        variance = (reach / _DEVIATIONS_IN_A_RANGE) ** 2
        noise = np.sum(self.energy / factors**2) / 255**2
        if self.peaks is not None:
            steps = (self.peaks / factors.astype(np.float32)).max(axis=1) / 127
            squared_steps = np.sum(steps**2) if self.per_channel else len(steps) * steps.max() ** 2
            noise += squared_steps * self.taps * np.sum(variance * factors**2)
        return float(noise / max(np.sum(self.energy * variance), 1e-30))


def _groups(main: Subgraph, ranges: Ranges, layers: Collection[int]) -> Iterator[_Group]:
    seen: set[Tensor] = set()
    for start in (node.output for node in main.nodes if node.op in _LAYERS and node.output not in seen):
        tensors = [start]
        seen.add(start)
        for tensor in tensors:
            for node in filter(_passes_channels, filter(None, [main.producers.get(tensor), *main.consumers[tensor]])):
                linked = [each for each in dict.fromkeys([*_data_of(node), node.output]) if each not in seen]
                seen.update(linked)
                tensors += linked
        if not all(
            each.index in ranges.reach and each in main.producers and each not in main.outputs for each in tensors
        ):
            continue
        writers = [node for tensor in tensors if not _passes_channels(node := main.producers[tensor])]
        readers = [node for tensor in tensors for node in main.consumers[tensor] if not _passes_channels(node)]
        can_scale = all(node.index in layers and _has_own_weights(node, main) for node in (*writers, *readers))
        if can_scale and readers and all(map(_commutes, writers)) and all(map(_reads_channels, readers)):
            yield _Group(tensors, writers, readers)


def _data_of(node: Node) -> tuple[Tensor, ...]:
    return node.inputs if node.op in ("ADD", "SUB") else node.inputs[:1]


def _passes_channels(node: Node) -> bool:
    if node.op not in _PASSING or not _commutes(node) or not node.output.rank:
        return False
    if node.op == "MEAN":
        axes = {axis % node.input().rank for axis in node.input(1).ints()} if node.input().rank else set()
        if not axes or node.input().rank - 1 in axes:
            return False
    return all(tensor.shape[-1:] == node.output.shape[-1:] for tensor in _data_of(node))


def _commutes(node: Node) -> bool:
    return node.activation in ("NONE", "RELU")


def _has_own_weights(node: Node, main: Subgraph) -> bool:
    parameters = filter(None, node.inputs[1:])
    return node.op in _LAYERS and all(each.is_constant and len(main.consumers[each]) == 1 for each in parameters)


def _reads_channels(node: Node) -> bool:
    """Not so a grouped convolution, a depth multiplier, or a dense layer that flattens its input."""
    return node.input(1).shape[-1] == node.input().shape[-1]
