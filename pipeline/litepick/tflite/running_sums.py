"""How large a sum can grow inside a node, where no tensor shows it.

A kernel may add in any order, so a sum is taken to reach the total of its positive terms, or of its negative ones.
"""

from collections.abc import Callable, Mapping

import numpy as np

from litepick.records.rows import Array
from litepick.tflite.graph import Node
from litepick.tflite.tensor import ABSENT, Tensor

Values = Callable[[Tensor], Array | None]  # a tensor's dequantized values, if they can be read

# For each op: the place of its input among its operands, and its kernel's axes for output and input channels.
_WEIGHTED = {
    "CONV_2D": (0, 0, -1),
    "DEPTHWISE_CONV_2D": (0, -1, None),
    "TRANSPOSE_CONV": (2, 0, -1),
    "CONV_3D": (0, -1, -2),
    "FULLY_CONNECTED": (0, 0, -1),
}
_WEIGHTS_AT_ONCE = 2**20


def is_float_or_quantized(tensor: Tensor) -> bool:
    """As against counts and indices, which stay integers on every delegate."""
    return tensor.dtype.startswith("float") or tensor.quantization is not None


def weights_of(node: Node) -> Tensor:
    return node.input(1) if node.op in _WEIGHTED else ABSENT


def largest_sum(node: Node, read: Values) -> float:
    """For the row that has just run. 0 for a node that adds nothing up."""
    if node.op not in _SUMMING or not is_float_or_quantized(node.input()) or (values := read(node.input())) is None:
        return 0
    return _SUMMING[node.op](node, values, read)


def weighted_sum_bound(node: Node, extremes: Mapping[Tensor, tuple[Array, Array]], read: Values) -> float:
    """For a convolution or dense layer: as if each input channel were at its lowest or highest everywhere."""
    operand, output_axis, input_axis = _WEIGHTED[node.op]
    weights = read(weights_of(node))
    if weights is None or node.input(operand) not in extremes:
        return 0
    low, high = extremes[node.input(operand)]
    outputs = weights.shape[output_axis]
    if input_axis is None:
        kernel = weights.reshape(-1, outputs).T[..., np.newaxis]
        low, high = (np.repeat(each, outputs // len(each))[:, np.newaxis] for each in (low, high))
    else:
        inputs = weights.shape[input_axis]
        kernel = np.moveaxis(weights, (output_axis, input_axis), (0, -1)).reshape(outputs, -1, inputs)
        if len(low) != inputs:  # grouped, or flattened on the way in
            low, high = np.full(inputs, low.min()), np.full(inputs, high.max())
    low, high = (np.broadcast_to(each, (outputs, kernel.shape[-1])) for each in (low, high))
    step = max(_WEIGHTS_AT_ONCE // kernel[0].size, 1)
    parts = (slice(start, start + step) for start in range(0, outputs, step))
    return max(_bound(kernel[part], low[part], high[part]) for part in parts)


def _bound(kernel: Array, low: Array, high: Array) -> float:
    """`kernel` is [outputs, taps, inputs]. `low` is at most 0, and `high` at least 0."""
    rising, falling = np.maximum(kernel, 0).sum(axis=1), np.minimum(kernel, 0).sum(axis=1)
    positive = (rising * high + falling * low).sum(axis=1, dtype=np.float64)
    negative = (rising * low + falling * high).sum(axis=1, dtype=np.float64)
    return float(max(positive.max(), -negative.min()))


def _one_sided(values: Array, axes: tuple[int, ...]) -> float:
    return float((np.abs(values).sum(axis=axes) + np.abs(values.sum(axis=axes))).max() / 2)


def _reduction(node: Node, values: Array, _: Values) -> float:
    axes = {axis % values.ndim for axis in node.input(1).ints()} if values.ndim else set()
    return _one_sided(values, tuple(axes or range(values.ndim)))


def _pooling(node: Node, values: Array, _: Values) -> float:
    terms = np.square(values) if node.op == "L2_POOL_2D" else values
    window = node.options["filter_width"] * node.options["filter_height"]
    return min(window * float(np.abs(terms).max()), _one_sided(terms, (1, 2)))


def _sum_of_squares(_node: Node, values: Array, _: Values) -> float:
    return float(np.square(values).sum(axis=-1).max())


def _product(node: Node, left: Array, read: Values) -> float:
    if (right := read(node.input(1))) is None:
        return 0
    if node.op == "FULLY_CONNECTED":
        left, right = left.reshape(-1, right.shape[-1]), right.T
    left = left.swapaxes(-1, -2) if node.options.get("adj_x") else left
    right = right.swapaxes(-1, -2) if node.options.get("adj_y") else right
    return float((np.abs(left) @ np.abs(right) + np.abs(left @ right)).max() / 2)


_SUMMING: dict[str, Callable[[Node, Array, Values], float]] = {
    "MEAN": _reduction,
    "SUM": _reduction,
    "AVERAGE_POOL_2D": _pooling,
    "L2_POOL_2D": _pooling,
    "L2_NORMALIZATION": _sum_of_squares,
    "BATCH_MATMUL": _product,
    "FULLY_CONNECTED": _product,
}
