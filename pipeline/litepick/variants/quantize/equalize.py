"""Stretches a tensor's narrow channels, so that one int8 scale fits them all better.

The layers that write the tensor multiply a channel by a factor, and those that read it divide by that factor, so the
float model computes what it did before. This is cross-layer equalization (Nagel et al., 2019), with factors from the
calibrated activations, as in SmoothQuant (Xiao et al., 2023), which moves an outlier channel into the weights.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from litepick.records.rows import Array
from litepick.tflite.graph import Graph, Node, Subgraph
from litepick.tflite.tensor import Tensor
from litepick.variants.quantize.ranges import Ranges

_LAYERS = frozenset({"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"})
# These ops pass a channel's factor on, since f(s x) = s f(x). A ReLU6 does not, because its ceiling stays at 6.
_PASSING_OPS = frozenset(
    {"ADD", "SUB", "RELU", "LEAKY_RELU", "MAX_POOL_2D", "AVERAGE_POOL_2D", "MEAN", "PAD", "RESHAPE"}
    | {"RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"}
)
# Calibration sees fewer values of a channel than of its whole tensor, so a channel needs extra room. This much is added
# for a channel with one value in each row, and it falls with the square root of that number.
_HEADROOM_FOR_ONE_VALUE = 1.5
# A channel that stays near zero on the samples may still matter, so it is taken to need at least this share of what
# the median channel needs. The second share is for channels with fewer than `_MANY_VALUES` values in each row.
_MIN_SHARE_OF_MEDIAN, _MIN_SHARE_OF_MEDIAN_FOR_FEW_VALUES = 0.25, 1
_MANY_VALUES = 16
# The factors that are tried are the largest possible ones, raised to each of these powers.
_STRENGTHS = (0, 0.25, 0.5, 0.75, 1)
_STANDARD_DEVIATIONS_PER_RANGE = 8


class _Group(NamedTuple):
    """Tensors whose channels must share their factors, such as all the sums along a ResNet's shortcuts."""

    tensors: list[Tensor]
    writers: list[Node]
    readers: list[Node]


def equalize(
    graph: Graph, main: Subgraph, ranges: Ranges, layers: Collection[int], dense_per_channel: bool
) -> tuple[Graph, Ranges]:
    """Returns a copy of the graph in which only the weights and biases of `layers` differ, and the copy's ranges."""
    equalized, means = graph.copy(), dict(ranges.input_means)
    for group in _groups(equalized.subgraphs[main.index], ranges, layers):
        factors = _best_factors(group, ranges, dense_per_channel)
        if factors.max() == 1:
            continue
        for node in group.writers:
            _multiply(node.input(1), factors, -1 if node.op == "DEPTHWISE_CONV_2D" else 0)
            if node.input(2):
                _multiply(node.input(2), factors, -1)
        for node in group.readers:
            _multiply(node.input(1), 1 / factors, -1)
            if node.index in means:
                means[node.index] = (factors * means[node.index]).tolist()
    return equalized, ranges.model_copy(update={"input_means": means})


def _multiply(tensor: Tensor, factors: Array, axis: int) -> None:
    shape = [-1 if position == axis % tensor.rank else 1 for position in range(tensor.rank)]
    tensor.set_values(tensor.values() * factors.reshape(shape).astype(np.float32))


def _best_factors(group: _Group, ranges: Ranges, dense_per_channel: bool) -> Array:
    """Returns the factor for each channel, at the strength that leaves the least noise in the readers' outputs."""
    shares = _needed_shares(group, ranges)
    max_factors = 1 / shares
    for node in group.writers:
        if node.op == "FULLY_CONNECTED" and not dense_per_channel:  # its rows share one scale, which must not grow
            row_peaks = np.abs(node.input(1).values()).max(axis=1)
            max_factors = np.minimum(max_factors, row_peaks.max() / np.maximum(row_peaks, 1e-30))
    max_factors = np.maximum(max_factors, 1)
    readers = [_Reader.of(node, dense_per_channel) for node in group.readers]

    def total_noise(factors: Array) -> float:
        return sum(reader.noise(factors, shares) for reader in readers)

    return np.asarray(min((max_factors**strength for strength in _STRENGTHS), key=total_noise))


def _needed_shares(group: _Group, ranges: Ranges) -> Array:
    """Returns the share of the tensors' ranges that each channel needs, with room for what calibration did not see."""
    needed = []
    for tensor in group.tensors:
        used, value_count = np.array(ranges.reach[tensor.index]), max(tensor.size // tensor.shape[-1], 1)
        share_of_median = _MIN_SHARE_OF_MEDIAN if value_count >= _MANY_VALUES else _MIN_SHARE_OF_MEDIAN_FOR_FEW_VALUES
        floor = np.median(used[used > 0]) * share_of_median
        needed.append(np.maximum(used, floor) * (1 + _HEADROOM_FOR_ONE_VALUE / value_count**0.5))
    return np.asarray(np.minimum(np.max(needed, axis=0), 1))


class _Reader(NamedTuple):
    """What the noise in the output of a layer that reads the stretched tensor depends on."""

    energy: Array  # the sum of squared weights on each input channel
    peaks: Array | None  # the largest weight, by output and input channel; None where each input has its own scale
    taps: int  # the number of positions in the kernel
    per_channel: bool

    @classmethod
    def of(cls, node: Node, dense_per_channel: bool) -> "_Reader":
        weights = node.input(1).values()
        kernel = weights.reshape(len(weights), -1, weights.shape[-1])
        peaks = None if node.op == "DEPTHWISE_CONV_2D" else np.abs(kernel).max(axis=1)
        per_channel = node.op != "FULLY_CONNECTED" or dense_per_channel
        return cls(np.einsum("okc,okc->c", kernel, kernel), peaks, kernel.shape[1], per_channel)

    def noise(self, factors: Array, shares: Array) -> float:
        """Estimates the ratio of noise to signal in the layer's output.

        Stretching makes the input's steps finer, and the weights' steps coarser.
        """
        variance = (shares / _STANDARD_DEVIATIONS_PER_RANGE) ** 2
        noise = np.sum(self.energy / factors**2) / 255**2
        if self.peaks is not None:
            steps = (self.peaks / factors.astype(np.float32)).max(axis=1) / 127
            squared_steps = np.sum(steps**2) if self.per_channel else len(steps) * steps.max() ** 2
            noise += squared_steps * self.taps * np.sum(variance * factors**2)
        return float(noise / max(np.sum(self.energy * variance), 1e-30))


def _groups(main: Subgraph, ranges: Ranges, layers: Collection[int]) -> Iterator[_Group]:
    visited: set[Tensor] = set()
    for start in (node.output for node in main.nodes if node.op in _LAYERS and node.output not in visited):
        tensors = [start]
        visited.add(start)
        for tensor in tensors:
            for node in filter(_passes_channels, filter(None, [main.producers.get(tensor), *main.consumers[tensor]])):
                linked = [other for other in dict.fromkeys([*_data_of(node), node.output]) if other not in visited]
                visited.update(linked)
                tensors += linked
        are_inner = all(tensor in main.producers and tensor not in main.outputs for tensor in tensors)
        if not are_inner or not all(tensor.index in ranges.reach for tensor in tensors):
            continue
        writers = [node for tensor in tensors if not _passes_channels(node := main.producers[tensor])]
        readers = [node for tensor in tensors for node in main.consumers[tensor] if not _passes_channels(node)]
        can_scale = all(node.index in layers and _has_own_weights(node, main) for node in (*writers, *readers))
        if (
            can_scale
            and readers
            and all(map(_activation_passes_factors, writers))
            and all(map(_reads_channels, readers))
        ):
            yield _Group(tensors, writers, readers)


def _data_of(node: Node) -> tuple[Tensor, ...]:
    return node.inputs if node.op in ("ADD", "SUB") else node.inputs[:1]


def _passes_channels(node: Node) -> bool:
    if node.op not in _PASSING_OPS or not _activation_passes_factors(node) or not node.output.rank:
        return False
    if node.op == "MEAN":
        axes = {axis % node.input().rank for axis in node.input(1).ints()} if node.input().rank else set()
        if not axes or node.input().rank - 1 in axes:
            return False
    return all(tensor.shape[-1:] == node.output.shape[-1:] for tensor in _data_of(node))


def _activation_passes_factors(node: Node) -> bool:
    return node.activation in ("NONE", "RELU")


def _has_own_weights(node: Node, main: Subgraph) -> bool:
    parameters = filter(None, node.inputs[1:])
    return node.op in _LAYERS and all(tensor.is_constant and len(main.consumers[tensor]) == 1 for tensor in parameters)


def _reads_channels(node: Node) -> bool:
    """Whether the weights' last axis runs over the input's channels.

    It does not in a grouped convolution, with a depth multiplier, or in a dense layer that flattens its input.
    """
    return node.input(1).shape[-1] == node.input().shape[-1]
