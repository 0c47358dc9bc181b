"""Measures the error that each layer gets from adding in half precision, as XNNPACK does on ARM.

A sum in fp16 is rounded after every term, so a long sum gathers noise, and it stops growing once its terms are under
half of its last digit. No x86 kernel shows that. Repeating every addition of a model in NumPy would take too long, so
this module repeats a sample of each layer's sums, term by term, on the values that the layer really reads.

This runs native code, which can crash, so call it in a `Worker`.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator, default_rng

from litepick.records.rows import Array, Row
from litepick.tflite.graph import Graph, Node, Subgraph
from litepick.tflite.half_precision import constant_sources, value_reader
from litepick.tflite.running_sums import ValueReader
from litepick.tflite.session import Session
from litepick.tflite.state import run_stream
from litepick.tflite.tensor import Tensor

SMALLEST_NORMAL = 2.0**-14  # XNNPACK sets ARM's processor to treat every smaller fp16 value as zero

Place = tuple[int, int]  # the index of a node's subgraph, and the node's index in it

# Each layer is sampled as often as this number of products allows for the whole model, within the two limits.
_MAX_PRODUCTS = 10**8
_MIN_SAMPLES = 16
_MAX_SAMPLES = 256
_PRODUCTS_OF_ACTIVATIONS_PER_SAMPLE = 16  # one of these is a single sum, where other samples have one for each channel
# A kernel deals the terms out in turn to this many partial sums, depending on the core and on the layer's shape.
_PARTIAL_SUMS = (1, 2, 4)
_PARTIAL_SUMS_IN_SOFTMAX = 8


class SumError(NamedTuple):
    """The error of a result `y` is `gain * y + offset`, plus noise with the standard deviation `noise`.

    Each array has a value for every channel of the node's output, or one value for all of them.
    """

    gain: Array
    offset: Array
    noise: Array


@dataclass(frozen=True)
class SumErrors:
    by_place: dict[Place, SumError]
    overflows: dict[int, str]  # the rows on which a sum overflowed, each with the name of such a layer


class _Sums(NamedTuple):
    """Some results of a node. Each is `(start + the sum of values * weights over the terms) * scale`."""

    values: Array  # [sample, term, group]; each group feeds an equal number of consecutive output channels
    weights: Array  # [sample or 1, term, output channel]
    start: Array | float = 0.0
    scale: float = 1.0


def as_arm_rounds(values: Array | float) -> Array:
    """Returns the values rounded to fp16, with subnormal ones as zero, in float32."""
    with np.errstate(over="ignore"):
        rounded = np.asarray(values).astype(np.float16).astype(np.float32)
    return np.where(np.abs(rounded) < SMALLEST_NORMAL, np.float32(0), rounded)


def samples_per_layer(graph: Graph, signature: str) -> int:
    """Returns how many samples of each layer can be afforded. Every row gives at least one, so pass no more rows."""
    nodes = (node for subgraph in graph.reachable(graph.subgraph(signature)) for node in subgraph.nodes)
    products = sum(node.input(0 if node.op in _UNWEIGHTED else 1).size for node in nodes if _adds_in_half(node))
    return min(max(_MAX_PRODUCTS // max(products, 1), _MIN_SAMPLES), _MAX_SAMPLES)


def measure_sum_errors(
    graph: Graph, signature: str, rows: Sequence[Row], state: Mapping[str, str] | None = None
) -> SumErrors:
    """Runs the graph on the rows, and measures each node that adds. In a loop it sees only the last iteration.

    If `state` is given, even as an empty mapping, the rows run as one stream.
    """
    session, random = Session(graph, signature, keep_tensors=True), default_rng(0)
    subgraphs = graph.reachable(graph.subgraph(signature))
    samplers = [_Sampler(subgraph, value_reader(session, subgraph), random) for subgraph in subgraphs]
    samples_per_row = math.ceil(samples_per_layer(graph, signature) / len(rows))
    for number, _ in enumerate(map(session.run, rows) if state is None else run_stream(session, rows, state)):
        for sampler in samplers:
            sampler.add(number, samples_per_row)

    errors = SumErrors({}, {})
    for sampler in samplers:
        for node, by_row in sampler.sums.items():
            errors.by_place[sampler.subgraph.index, node.index] = _measure(node, by_row, errors.overflows)
    return errors


def _adds_in_half(node: Node) -> bool:
    """Whether the node adds floats. A node with integer weights adds in int32."""
    operands = (node.output,) if node.op in _UNWEIGHTED else (node.output, node.input(1))
    return node.op in _SAMPLE_BY_OP and all(tensor.dtype.startswith("float") for tensor in operands)


class _Sampler:
    """Collects some sums of each node of one subgraph, from run after run."""

    def __init__(self, subgraph: Subgraph, read: ValueReader, random: Generator) -> None:
        self.subgraph, self.random = subgraph, random
        self._read, self._read_once = read, cache(read)
        self.constants = constant_sources(subgraph)
        self.sums: dict[Node, dict[int, _Sums]] = defaultdict(dict)

    def add(self, row: int, count: int) -> None:
        for node in filter(_adds_in_half, self.subgraph.nodes):
            data = self.read(node.input(2 if node.op == "TRANSPOSE_CONV" else 0))
            if data is not None and (sums := _SAMPLE_BY_OP[node.op](self, node, data, count)):
                self.sums[node][row] = sums

    def read(self, tensor: Tensor) -> Array | None:
        return self._read_once(tensor) if tensor in self.constants else self._read(tensor)

    def bias(self, node: Node) -> Array | float:
        bias = node.input(3 if node.op == "TRANSPOSE_CONV" else 2)
        values = self.read(bias) if bias else None
        return 0.0 if values is None else values.ravel()

    def vectors(self, matrix: Array, count: int) -> Array:
        """Returns up to `count` different vectors along the first axis."""
        return matrix[self.random.permutation(len(matrix))[:count]]

    def windows(self, node: Node, data: Array, size: Sequence[int], count: int) -> Array:
        """Returns windows at random places, as [sample, row, column, channel]. Places outside the data are zero."""
        indices = []
        for length, taps, letter in zip(data.shape[1:3], size, "hw", strict=True):
            offsets = np.arange(taps) * node.options.get(f"dilation_{letter}_factor", 1)
            stride = 1 if node.op == "TRANSPOSE_CONV" else node.options.get(f"stride_{letter}", 1)
            room = length - 1 - offsets[-1]
            starts = self.random.integers(room // stride + 1, size=count) * stride if room >= 0 else [room // 2] * count
            indices.append(np.add.outer(starts, offsets))
        rows, columns = indices[0][:, :, np.newaxis], indices[1][:, np.newaxis, :]
        inside = (rows >= 0) & (rows < data.shape[1]) & (columns >= 0) & (columns < data.shape[2])
        batches = self.random.integers(len(data), size=(count, 1, 1))
        return np.asarray(data[batches, rows * inside, columns * inside] * inside[..., np.newaxis])


def _convolution(sampler: _Sampler, node: Node, data: Array, count: int) -> _Sums | None:
    if (kernel := sampler.read(node.input(1))) is None:
        return None
    if node.op == "TRANSPOSE_CONV":  # each result gets only every stride-th tap
        kernel = kernel[:, :: node.options["stride_h"], :: node.options["stride_w"]]
    windows = sampler.windows(node, data, kernel.shape[1:3], count)
    groups = data.shape[-1] // kernel.shape[-1]
    values = windows.reshape(count, -1, groups, kernel.shape[-1]).swapaxes(2, 3).reshape(count, -1, groups)
    return _Sums(values, kernel.reshape(len(kernel), -1).T[np.newaxis], sampler.bias(node))


def _depthwise_convolution(sampler: _Sampler, node: Node, data: Array, count: int) -> _Sums | None:
    if (kernel := sampler.read(node.input(1))) is None:
        return None
    windows = sampler.windows(node, data, kernel.shape[1:3], count)
    return _Sums(_column_by_column(windows), _column_by_column(kernel), sampler.bias(node))


def _average_pool(sampler: _Sampler, node: Node, data: Array, count: int) -> _Sums:
    size = min(node.options["filter_height"], data.shape[1]), min(node.options["filter_width"], data.shape[2])
    count = min(count, node.output.size // data.shape[-1])
    return _unweighted(_column_by_column(sampler.windows(node, data, size, count)), is_mean=True)


def _reduction(sampler: _Sampler, node: Node, data: Array, count: int) -> _Sums | None:
    """TensorFlow Lite 2.17 adds over a picture's rows and columns in fp16. Every other reduction adds in fp32."""
    axes = {axis % 4 for axis in node.input(1).ints()}
    if data.ndim != 4 or axes not in ({1, 2}, {2}):
        return None
    values = data.reshape(-1, math.prod(data.shape[axis] for axis in axes), data.shape[-1])
    return _unweighted(sampler.vectors(values, count), is_mean=node.op == "MEAN")


def _softmax(sampler: _Sampler, node: Node, data: Array, count: int) -> _Sums:
    logits = sampler.vectors(data.reshape(-1, data.shape[-1]), count) * node.options["beta"]
    return _unweighted(np.exp(logits - logits.max(axis=1, keepdims=True))[..., np.newaxis], is_mean=False)


def _matrix_product(sampler: _Sampler, node: Node, left: Array, count: int) -> _Sums | None:
    if (right := sampler.read(node.input(1))) is None:
        return None
    if node.op == "FULLY_CONNECTED":
        left, right = left.reshape(-1, right.shape[-1]), right.T
    left = left.swapaxes(-1, -2) if node.options.get("adj_x") else left
    right = right.swapaxes(-1, -2) if node.options.get("adj_y") else right
    terms, channels = right.shape[-2:]
    if node.input(1) in sampler.constants and right.size == terms * channels:
        values = sampler.vectors(left.reshape(-1, terms, 1), count)
        return _Sums(values, right.reshape(1, terms, channels), sampler.bias(node))
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    left, right = (np.broadcast_to(side, (*batch, *side.shape[-2:])) for side in (left, right.swapaxes(-1, -2)))
    count *= _PRODUCTS_OF_ACTIVATIONS_PER_SAMPLE
    *matrix, row, column = (sampler.random.integers(size, size=count) for size in (*left.shape[:-1], channels))
    return _Sums(left[(*matrix, row)][..., np.newaxis], right[(*matrix, column)][..., np.newaxis])


def _column_by_column(windows: Array) -> Array:
    """Lists the taps of each window in the order in which depthwise and pooling kernels add them."""
    return windows.swapaxes(1, 2).reshape(len(windows), -1, windows.shape[-1])


def _unweighted(values: Array, *, is_mean: bool) -> _Sums:
    ones = np.broadcast_to(np.float32(1), (1, *values.shape[1:]))
    return _Sums(values, ones, scale=1 / values.shape[1] if is_mean else 1)


_UNWEIGHTED = frozenset({"AVERAGE_POOL_2D", "MEAN", "SUM", "SOFTMAX"})
# XNNPACK has no other op that adds many terms. The nodes that it leaves to the plain kernels compute in fp32.
_SAMPLE_BY_OP: dict[str, Callable[[_Sampler, Node, Array, int], _Sums | None]] = {
    "CONV_2D": _convolution,
    "TRANSPOSE_CONV": _convolution,
    "Convolution2DTransposeBias": _convolution,
    "DEPTHWISE_CONV_2D": _depthwise_convolution,
    "AVERAGE_POOL_2D": _average_pool,
    "MEAN": _reduction,
    "SUM": _reduction,
    "SOFTMAX": _softmax,
    "FULLY_CONNECTED": _matrix_product,
    "BATCH_MATMUL": _matrix_product,
}


def _measure(node: Node, by_row: dict[int, _Sums], overflows: dict[int, str]) -> SumError:
    """Returns the node's error, and adds the rows on which it overflows to `overflows`."""
    # Where the number of terms depends on the data, the longest sums are measured.
    longest = max((sums.weights.shape[1:] for sums in by_row.values()), key=math.prod)
    by_row = {row: sums for row, sums in by_row.items() if sums.weights.shape[1:] == longest}
    row_of_sample = np.array([row for row, sums in by_row.items() for _ in sums.values])
    sums = _joined(list(by_row.values()))

    exact = _exact_results(sums)
    ways = (_PARTIAL_SUMS_IN_SOFTMAX,) if node.op == "SOFTMAX" else _PARTIAL_SUMS
    errors = np.stack([_half_results(sums, partial_sums) - exact for partial_sums in ways])
    overflowed = ~np.isfinite(errors).all(axis=(0, 2))
    overflows.update(dict.fromkeys(row_of_sample[overflowed].tolist(), node.layer or node.op))
    errors[:, overflowed] = 0
    if node.op == "SOFTMAX":  # every result is divided by the sum, and so gets its relative error
        return SumError(np.abs(errors / exact).max(axis=(0, 1)), np.zeros(1), np.zeros(1))
    worst_way = np.square(errors).sum(axis=1).argmax(axis=0)
    return _fit(exact, errors[worst_way, :, np.arange(exact.shape[1])].T)


def _joined(parts: list[_Sums]) -> _Sums:
    """Joins the samples of several rows, and rounds their operands to fp16."""
    first = parts[0]
    weights = first.weights if len(first.weights) == 1 else np.concatenate([part.weights for part in parts])
    values = np.concatenate([part.values for part in parts])
    return _Sums(as_arm_rounds(values), as_arm_rounds(weights), as_arm_rounds(first.start), first.scale)


def _by_group(sums: _Sums) -> tuple[Array, Array]:
    """Returns the values and the weights in shapes that broadcast to [sample, term, group, channel of the group]."""
    return sums.values[..., np.newaxis], sums.weights.reshape(*sums.weights.shape[:2], sums.values.shape[2], -1)


def _exact_results(sums: _Sums) -> Array:
    totals = np.einsum("stgc,stgc->sgc", *_by_group(sums), dtype=np.float64)
    return np.asarray((totals.reshape(len(totals), -1) + sums.start) * sums.scale)


def _half_results(sums: _Sums, partial_sums: int) -> Array:
    """Adds as an ARM kernel does, with one rounding for each multiplication and addition together."""
    values, weights = _by_group(sums)
    partial = np.zeros((len(values), partial_sums, *weights.shape[2:]), np.float32)
    partial.reshape(len(values), partial_sums, -1)[:, 0] = sums.start
    with np.errstate(invalid="ignore"):
        for first in range(0, values.shape[1], partial_sums):
            products = values[:, first : first + partial_sums] * weights[:, first : first + partial_sums]
            used = partial[:, : products.shape[1]]
            used[...] = as_arm_rounds(used + products)
        total = partial[:, 0]
        for index in range(1, partial_sums):
            total = as_arm_rounds(total + partial[:, index])
        return as_arm_rounds(total.reshape(len(total), -1) * as_arm_rounds(sums.scale))


def _fit(exact: Array, errors: Array) -> SumError:
    """Fits a line to the errors of each channel. Both arrays have the shape [sample, channel]."""
    centred = exact - exact.mean(axis=0)
    variance = np.square(centred).mean(axis=0)
    gain = np.divide((centred * errors).mean(axis=0), variance, out=np.zeros_like(variance), where=variance > 0)
    offset = (errors - gain * exact).mean(axis=0)
    return SumError(gain, offset, (errors - gain * exact - offset).std(axis=0))
