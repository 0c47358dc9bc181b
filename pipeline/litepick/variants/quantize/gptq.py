"""Rounds weights so that their errors cancel on typical inputs. The library rounds each to the nearest step instead.

This is GPTQ (Frantar et al., 2023): one weight's error is passed on to the weights not yet rounded, as far as their
inputs correlate with its input. The library's own GPTQ handles only dense layers. Convolutions gain the most, since
neighbouring pixels are nearly equal.
"""

from collections.abc import Collection, Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from litepick.records.rows import Array
from litepick.tflite.graph import Graph, Node, Subgraph

# Errors cancel within blocks of this many weights, which keeps the time linear in the model's size.
_MAX_BLOCK_SIZE = 72
_MAX_LAYER_WEIGHTS = 2**22
_DAMPING = 0.001  # added to the diagonal of the normalized moments, so that they can be inverted
_COLUMNS_PER_BATCH = 128  # earlier batches pass their errors on in one matrix product, which is far faster


class Gptq:
    """Remembers its results, so that a search rounds each layer only once, however many models it builds."""

    def __init__(self, float_subgraph: Subgraph, moments: Mapping[Node, Array]) -> None:
        """`moments` holds, for each layer to round, the summed outer products of its input patches."""
        self._float_subgraph = float_subgraph
        self._moments = {node: sums for node, sums in moments.items() if np.isfinite(sums).all()}
        self._rounded: dict[tuple[Node, bytes], Array] = {}

    def apply(self, quantized: Graph, nodes: Collection[int]) -> None:
        """Replaces the int8 weights of these nodes in `quantized`, at the scales that they have there."""
        subgraph = quantized.subgraphs[self._float_subgraph.index]
        for node in (node for node in self._moments if node.index in nodes):
            stored = subgraph.tensors[node.input(1).index]
            assert stored.quantization is not None
            scales = np.array(stored.quantization.scales, np.float32)
            if (key := (node, scales.tobytes())) not in self._rounded:
                weights = self._float_subgraph.tensors[stored.index].values()
                if node.op != "DEPTHWISE_CONV_2D":  # only a depthwise layer has its channels along the last axis
                    scales = scales.reshape(-1, *[1] * (weights.ndim - 1))
                self._rounded[key] = Rounder(self._moments[node]).round(weights / scales)
            stored.set_values(self._rounded[key])


def can_round(node: Node, main: Subgraph) -> bool:
    weights = node.input(1)
    return has_patches(node) and weights.size <= _MAX_LAYER_WEIGHTS and len(main.consumers[weights]) == 1


def has_patches(node: Node, block_size: int = _MAX_BLOCK_SIZE) -> bool:
    """Whether `patches_of` can cut up this layer's input. It cannot for a grouped convolution, or a huge kernel."""
    data, weights = node.input(), node.input(1)
    return node.op == "FULLY_CONNECTED" or (weights.shape[-1] == data.shape[-1] and _taps(node) <= block_size)


def _taps(node: Node) -> int:
    """Returns the number of positions in the layer's kernel."""
    return 1 if node.op == "FULLY_CONNECTED" else node.input(1).shape[1] * node.input(1).shape[2]


def _block_count(node: Node, block_size: int) -> int:
    channels = node.input(1).shape[-1]
    max_width = 1 if node.op == "DEPTHWISE_CONV_2D" else block_size // _taps(node)
    return channels // max(width for width in range(1, max_width + 1) if channels % width == 0)


def patches_of(
    node: Node, data: Array, count: int, random: np.random.Generator, block_size: int = _MAX_BLOCK_SIZE
) -> Array:
    """Returns up to `count` random patches of the input, each holding the values that one output is computed from.

    The axes of the result are the block of weights, the patch, and the position in the block.
    """
    if node.op == "FULLY_CONNECTED":
        data = data.reshape(1, -1, 1, node.input(1).shape[1])
        window, dilation = (1, 1), (1, 1)
    else:
        dilation = (node.options["dilation_h_factor"] or 1, node.options["dilation_w_factor"] or 1)
        window = ((node.input(1).shape[1] - 1) * dilation[0] + 1, (node.input(1).shape[2] - 1) * dilation[1] + 1)
        if node.options["padding"] == "SAME" and max(window) > 1:
            data = np.pad(data, [(0, 0), *(((side - 1) // 2, side // 2) for side in window), (0, 0)])
    windows = sliding_window_view(data, window, (1, 2))[..., :: dilation[0], :: dilation[1]]
    places = int(np.prod(windows.shape[:3]))
    chosen = windows[np.unravel_index(random.choice(places, min(count, places), replace=False), windows.shape[:3])]
    return np.ascontiguousarray(chosen.reshape(len(chosen), _block_count(node, block_size), -1).transpose(1, 0, 2))


class Rounder:
    """Rounds one layer's weights, at any scale."""

    def __init__(self, moments: Array, *, largest_first: bool = False) -> None:
        """With `largest_first`, the weights of the largest inputs are rounded while most others can still make up."""
        blocks, width = moments.shape[:2]
        diagonal = np.einsum("bii->bi", moments)
        self._order = np.argsort(-diagonal, kind="stable") if largest_first else np.tile(np.arange(width), (blocks, 1))
        moments = np.stack([block[np.ix_(order, order)] for block, order in zip(moments, self._order, strict=True)])
        mean_diagonal = np.einsum("bii->b", moments, dtype=np.float64)[:, None, None] / width
        damped = moments / np.maximum(mean_diagonal, 1e-30) + _DAMPING * np.eye(width)
        feedback = np.linalg.cholesky(np.linalg.inv(damped))
        self._feedback = (feedback / np.einsum("bii->bi", feedback)[:, None, :]).astype(np.float32)

    def round(self, steps: Array, limit: int = 127) -> Array:
        """Rounds `steps`, which are the weights divided by their scales, to int8 values of at most `limit` in size."""
        blocks, width = self._order.shape
        by_channel = np.moveaxis(steps, (0, -1), (-1, 0))  # the order of `patches_of`, with the output channels last
        ordered = np.arange(blocks)[:, None], self._order
        work = np.array(by_channel.reshape(blocks, width, -1)[ordered], np.float32, order="C")
        errors = np.zeros_like(work)
        for start in range(0, width, _COLUMNS_PER_BATCH):
            end = min(start + _COLUMNS_PER_BATCH, width)
            work[:, start:end] -= np.matmul(self._feedback[:, start:end, :start], errors[:, :start])
            for index in range(start, end):
                passed_on = np.matmul(self._feedback[:, index, None, start:index], errors[:, start:index])[:, 0]
                wanted = work[:, index] - passed_on
                work[:, index] = np.clip(np.rint(wanted), -limit, limit)
                errors[:, index] = wanted - work[:, index]
        rounded = np.empty(work.shape, np.int8)
        rounded[ordered] = work
        return np.ascontiguousarray(np.moveaxis(rounded.reshape(by_channel.shape), (-1, 0), (0, -1)))
