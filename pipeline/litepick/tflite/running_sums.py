"""Estimates how large the intermediate sums inside a node can grow, which no tensor shows.

A kernel may add its terms in any order. A sum is therefore assumed to reach the total of its positive terms, or the
total of its negative terms, whichever is larger in magnitude.
"""

from collections.abc import Callable, Mapping

import numpy as np

from litepick.records.rows import Array
from litepick.tflite.graph import Node
from litepick.tflite.tensor import ABSENT, Tensor

# Returns a tensor's dequantized values, or None if they cannot be read.
ValueReader = Callable[[Tensor], Array | None]

# Each row gives the position of the op's data among its inputs, and the axes of its weights that hold the output
# channels and the input channels. Depthwise weights have no axis for input channels.
_WEIGHTED_OPS = {
    "CONV_2D": (0, 0, -1),
    "DEPTHWISE_CONV_2D": (0, -1, None),
    "TRANSPOSE_CONV": (2, 0, -1),
    "CONV_3D": (0, -1, -2),
    "FULLY_CONNECTED": (0, 0, -1),
}
_MAX_WEIGHTS_PER_CHUNK = 2**20  # bounds the memory that the temporary arrays take


def is_float_or_quantized(tensor: Tensor) -> bool:
    """Whether the tensor holds real numbers. Counts and indices do not, and stay integers on every delegate."""
    return tensor.dtype.startswith("float") or tensor.quantization is not None


def weights_of(node: Node) -> Tensor:
    return node.input(1) if node.op in _WEIGHTED_OPS else ABSENT


def largest_sum(node: Node, read: ValueReader) -> float:
    """Returns the largest running sum in the node for the row that has just run, or 0 if the node sums nothing."""
    if (
        node.op not in _LARGEST_SUM_BY_OP
        or not is_float_or_quantized(node.input())
        or (values := read(node.input())) is None
    ):
        return 0
    return _LARGEST_SUM_BY_OP[node.op](node, values, read)


def weighted_sum_bound(node: Node, extremes: Mapping[Tensor, tuple[Array, Array]], read: ValueReader) -> float:
    """Returns an upper bound on the running sum in a convolution or dense layer.

    `extremes` holds the lowest and highest value seen in each channel of a tensor. The bound assumes that every value
    that the layer reads is at whichever extreme of its channel makes the sum larger.
    """
    data_position, output_axis, input_axis = _WEIGHTED_OPS[node.op]
    weights = read(weights_of(node))
    if weights is None or node.input(data_position) not in extremes:
        return 0
    low, high = extremes[node.input(data_position)]
    output_channels = weights.shape[output_axis]
    if input_axis is None:
        kernel = weights.reshape(-1, output_channels).T[..., np.newaxis]
        low, high = (np.repeat(extreme, output_channels // len(extreme))[:, np.newaxis] for extreme in (low, high))
    else:
        input_channels = weights.shape[input_axis]
        kernel = np.moveaxis(weights, (output_axis, input_axis), (0, -1)).reshape(output_channels, -1, input_channels)
        if len(low) != input_channels:  # The convolution is grouped, or the layer flattens its input.
            low, high = np.full(input_channels, low.min()), np.full(input_channels, high.max())
    low, high = (np.broadcast_to(extreme, (output_channels, kernel.shape[-1])) for extreme in (low, high))
    channels_per_chunk = max(_MAX_WEIGHTS_PER_CHUNK // kernel[0].size, 1)
    chunks = (slice(start, start + channels_per_chunk) for start in range(0, output_channels, channels_per_chunk))
    return max(_chunk_bound(kernel[chunk], low[chunk], high[chunk]) for chunk in chunks)


def _chunk_bound(kernel: Array, low: Array, high: Array) -> float:
    """Returns the bound for some of the output channels.

    `kernel` has the shape [output channels, window positions, input channels]. `low` is at most 0, and `high` is at
    least 0.
    """
    positive_weights, negative_weights = np.maximum(kernel, 0).sum(axis=1), np.minimum(kernel, 0).sum(axis=1)
    positive = (positive_weights * high + negative_weights * low).sum(axis=1, dtype=np.float64)
    negative = (positive_weights * low + negative_weights * high).sum(axis=1, dtype=np.float64)
    return float(max(positive.max(), -negative.min()))


def _largest_same_sign_total(values: Array, axes: tuple[int, ...]) -> float:
    """Sums the positive and the negative values apart along `axes`, and returns the largest magnitude.

    With P and N as the magnitudes of the two totals, max(P, N) = ((P + N) + |P - N|) / 2.
    """
    return float((np.abs(values).sum(axis=axes) + np.abs(values.sum(axis=axes))).max() / 2)


def _reduction_sum(node: Node, values: Array, _: ValueReader) -> float:
    axes = {axis % values.ndim for axis in node.input(1).ints()} if values.ndim else set()
    return _largest_same_sign_total(values, tuple(axes or range(values.ndim)))


def _pooling_sum(node: Node, values: Array, _: ValueReader) -> float:
    terms = np.square(values) if node.op == "L2_POOL_2D" else values
    window = node.options["filter_width"] * node.options["filter_height"]
    return min(window * float(np.abs(terms).max()), _largest_same_sign_total(terms, (1, 2)))


def _sum_of_squares(_node: Node, values: Array, _: ValueReader) -> float:
    return float(np.square(values).sum(axis=-1).max())


def _matrix_product_sum(node: Node, left: Array, read: ValueReader) -> float:
    if (right := read(node.input(1))) is None:
        return 0
    if node.op == "FULLY_CONNECTED":
        left, right = left.reshape(-1, right.shape[-1]), right.T
    left = left.swapaxes(-1, -2) if node.options.get("adj_x") else left
    right = right.swapaxes(-1, -2) if node.options.get("adj_y") else right
    # This is the formula of `_largest_same_sign_total`, applied to the terms of each dot product.
    return float((np.abs(left) @ np.abs(right) + np.abs(left @ right)).max() / 2)


_LARGEST_SUM_BY_OP: dict[str, Callable[[Node, Array, ValueReader], float]] = {
    "MEAN": _reduction_sum,
    "SUM": _reduction_sum,
    "AVERAGE_POOL_2D": _pooling_sum,
    "L2_POOL_2D": _pooling_sum,
    "L2_NORMALIZATION": _sum_of_squares,
    "BATCH_MATMUL": _matrix_product_sum,
    "FULLY_CONNECTED": _matrix_product_sum,
}
