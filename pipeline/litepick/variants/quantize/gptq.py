"""Rounds weights so that their errors cancel on typical inputs, where the library rounds each to the nearest step.

This is GPTQ (Frantar et al., 2023): one weight's error is passed on to the weights not yet rounded, as far as their
inputs go with its own. The library's GPTQ is for dense layers alone. Convolutions gain the most, since neighbouring
pixels are nearly equal.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from litepick.records.rows import Array
from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.tree import add_buffer, values

# Errors cancel within blocks of this many weights, which keeps the time linear in the model's size.
_BLOCK = 72
_MAX_LAYER = 2**22
_DAMPING = 0.001


class Rounding:
    """Rounds each layer once, for any choice of integer nodes."""

    def __init__(self, tree: Any, main: Subgraph, moments: Mapping[Node, Array]) -> None:
        """`moments` are sums of the products of `patches_of` a layer."""
        self._tree, self._main = tree, main
        self._moments = {node: each for node, each in moments.items() if np.isfinite(each).all()}
        self._rounded: dict[tuple[Node, bytes], Array] = {}

    def apply(self, quantized: Any, nodes: Collection[int]) -> None:
        """Replaces the int8 weights of these nodes in `quantized`, at the scales that they have there."""
        exact, after = self._tree.subgraphs[self._main.index], quantized.subgraphs[self._main.index]
        for node in (node for node in self._moments if node.index in nodes):
            stored = after.tensors[node.input(1).index]
            scales = np.asarray(stored.quantization.scale, np.float32)
            if (key := (node, scales.tobytes())) not in self._rounded:
                weights = values(self._tree, exact.tensors[node.input(1).index])
                along = scales if node.op == "DEPTHWISE_CONV_2D" else scales.reshape(-1, *[1] * (weights.ndim - 1))
                self._rounded[key] = _round(node, weights / along, self._moments[node])
            stored.buffer = add_buffer(quantized, self._rounded[key])


def can_round(node: Node, main: Subgraph) -> bool:
    data, weights = node.input(), node.input(1)
    is_plain = node.op == "FULLY_CONNECTED" or (weights.shape[-1] == data.shape[-1] and _taps(node) <= _BLOCK)
    return is_plain and weights.size <= _MAX_LAYER and len(main.consumers[weights]) == 1


def _taps(node: Node) -> int:
    return 1 if node.op == "FULLY_CONNECTED" else node.input(1).shape[1] * node.input(1).shape[2]


def _blocks(node: Node) -> int:
    channels = node.input(1).shape[-1]
    most = 1 if node.op == "DEPTHWISE_CONV_2D" else _BLOCK // _taps(node)
    return channels // max(width for width in range(1, most + 1) if channels % width == 0)


def patches_of(node: Node, data: Array, count: int, random: np.random.Generator) -> Array:
    """Some of what the layer multiplies by its weights, as [block, patch, weight in the block]."""
    if node.op == "FULLY_CONNECTED":
        data = data.reshape(1, -1, 1, node.input(1).shape[1])
        window, gaps = (1, 1), (1, 1)
    else:
        gaps = (node.options["dilation_h_factor"] or 1, node.options["dilation_w_factor"] or 1)
        window = ((node.input(1).shape[1] - 1) * gaps[0] + 1, (node.input(1).shape[2] - 1) * gaps[1] + 1)
        if node.options["padding"] == "SAME" and max(window) > 1:
            data = np.pad(data, [(0, 0), *(((side - 1) // 2, side // 2) for side in window), (0, 0)])
    windows = sliding_window_view(data, window, (1, 2))[..., :: gaps[0], :: gaps[1]]
    places = int(np.prod(windows.shape[:3]))
    chosen = windows[np.unravel_index(random.choice(places, min(count, places), replace=False), windows.shape[:3])]
    return np.ascontiguousarray(chosen.reshape(len(chosen), _blocks(node), -1).transpose(1, 0, 2))


def _round(node: Node, steps: Array, moments: Array) -> Array:
    """`steps` are the weights over their scales."""
    blocks, width = moments.shape[:2]
    by_channel = np.moveaxis(steps, (0, -1), (-1, 0))  # the order of `patches_of`, with the output channels last
    work = np.array(by_channel.reshape(blocks, width, -1), np.float32, order="C")
    size = np.einsum("bii->b", moments, dtype=np.float64)[:, None, None] / width
    damped = moments / np.maximum(size, 1e-30) + _DAMPING * np.eye(width)
    spread = np.linalg.cholesky(np.linalg.inv(damped))
    spread = (spread / np.einsum("bii->bi", spread)[:, None, :]).astype(np.float32)
    errors = np.zeros_like(work)
    for place in range(width):
        wanted = work[:, place] - np.matmul(spread[:, place, None, :place], errors[:, :place])[:, 0]
        work[:, place] = np.clip(np.rint(wanted), -127, 127)
        errors[:, place] = wanted - work[:, place]
    return np.ascontiguousarray(np.moveaxis(work.reshape(by_channel.shape), (-1, 0), (0, -1)), np.int8)
