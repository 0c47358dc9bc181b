"""Estimates, in one pass over a few rows, how much of an integer model's error each node causes.

Three models run side by side: the float model, the integer model, and the integer nodes in isolation, each fed with the
float model's values. The second gives the noise that has accumulated at each node, and the third the noise that the
node itself adds. The outputs' error is then attributed backwards through the graph, and each node keeps the share that
it added.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from litepick.records.rows import Array, Row
from litepick.tflite.extract import PART, by_index, extract
from litepick.tflite.graph import Graph, Node, Subgraph
from litepick.tflite.session import RUNTIME_ERRORS, Session
from litepick.tflite.tensor import Tensor
from litepick.variants.quantize.static import StaticQuantizer

_MAX_POSITIONS_PER_ROW = 128
# A channel's variance counts as at least this quantile of all channels' variances. Otherwise the channels that are
# nearly constant would decide the result.
_VARIANCE_FLOOR_QUANTILE = 0.25
# In isolation a node rounds its input as well as its output, so every tensor's noise shows at two nodes.
_TIMES_COUNTED = 2


class _NoiseRatios(NamedTuple):
    """The ratios of noise to signal at a node's output."""

    accumulated: float
    own: float


def estimate_sensitivity(quantizer: StaticQuantizer, rows: Iterable[Row]) -> dict[int, float] | None:
    """Returns each node's share of the error, from 0 to 1, or None if the integer model does not run."""
    model = quantizer.model
    nodes = [model.main.nodes[index] for index in sorted(quantizer.nodes)]
    written = [node.output for node in nodes]
    read = [tensor for node in nodes for tensor in filter(None, node.inputs) if not tensor.is_constant]
    # The graph is not finished, because that would move some strides to other nodes, and so change their inputs.
    integer_graph = quantizer.quantize(quantizer.nodes)
    isolated_graph, feeds = _isolate(integer_graph, integer_graph.subgraphs[model.main.index], nodes)
    meters = {node: _NoiseMeter() for node in nodes}
    try:
        float_session = Session(model.with_outputs(quantizer.float_graph, read + written), PART)
        integer_session = Session(model.with_outputs(integer_graph, written), PART)
        isolated_session = Session(isolated_graph, PART)
        for row in rows:
            exact, integer = float_session.run(row), integer_session.run(row)
            isolated = isolated_session.run({name: exact[str(tensor.index)] for name, tensor in feeds.items()})
            for node, meter in meters.items():
                name = str(node.output.index)
                meter.add(exact[name], integer[name], isolated[name])
    except RUNTIME_ERRORS:
        return None
    return _attribute_error(model.main, {node: meter.ratios() for node, meter in meters.items()})


def _isolate(graph: Graph, subgraph: Subgraph, float_nodes: Collection[Node]) -> tuple[Graph, dict[str, Tensor]]:
    """Returns a model of these nodes' integer forms, in which each node has inputs of its own.

    It also returns, for the name of each of those inputs, the tensor of the float model to feed it with.
    """
    nodes, inputs, feeds = [], {}, {}
    for float_node in float_nodes:
        node = subgraph.producers[subgraph.tensors[float_node.output.index]]
        operands = list(node.inputs)
        for position, tensor in enumerate(float_node.inputs):
            if tensor and not tensor.is_constant:
                name = f"{float_node.index}:{position}"
                operands[position] = inputs[name] = operands[position].like()
                feeds[name] = tensor
        nodes.append(replace(node, inputs=tuple(operands)))
    outputs = by_index(tensor for node in nodes for tensor in node.outputs)
    return extract(graph, subgraph, nodes, inputs, outputs), feeds


class _NoiseMeter:
    """Measures the noise at one node's output channel by channel, so that large channels do not hide small ones."""

    def __init__(self) -> None:
        self._sums: Any = 0
        self._count = 0

    def add(self, exact: Array, integer: Array, isolated: Array) -> None:
        tables = [values.reshape(-1, values.shape[-1] if values.ndim else 1) for values in (exact, integer, isolated)]
        position_count = len(tables[0])
        positions = np.linspace(0, position_count - 1, min(position_count, _MAX_POSITIONS_PER_ROW), dtype=int)
        exact, integer, isolated = (table[positions].astype(np.float64) for table in tables)
        self._sums = self._sums + np.sum([exact, exact**2, (integer - exact) ** 2, (isolated - exact) ** 2], axis=1)
        self._count += len(positions)

    def ratios(self) -> _NoiseRatios:
        mean, mean_square, accumulated, own = self._sums / max(self._count, 1)
        variance = np.maximum(mean_square - mean**2, 1e-6 * mean_square)
        floor = np.quantile(variance[variance > 0], _VARIANCE_FLOOR_QUANTILE) if (variance > 0).any() else 1

        def ratio(noise: Array) -> float:
            return float(np.nan_to_num(np.mean(noise / np.maximum(variance, floor))))

        return _NoiseRatios(ratio(accumulated), ratio(own) / _TIMES_COUNTED)


def _attribute_error(main: Subgraph, ratios: Mapping[Node, _NoiseRatios]) -> dict[int, float]:
    noise: dict[Tensor, float] = defaultdict(float)
    for node in main.nodes:
        # A float node passes on the noise of its noisiest input.
        inherited = max((noise[tensor] for tensor in node.inputs), default=0)
        noise.update(dict.fromkeys(node.outputs, ratios[node].accumulated if node in ratios else inherited))
    error_through: dict[Tensor, float] = defaultdict(float)  # the share of the outputs' error that a tensor carries

    def distribute(error: float, tensors: Collection[Tensor]) -> None:
        total = sum(noise[tensor] for tensor in tensors)
        for tensor in tensors if total else ():
            error_through[tensor] += error * noise[tensor] / total

    distribute(1, main.outputs)
    sensitivity = {}
    for node in reversed(main.nodes):
        error, own_share = sum(error_through[tensor] for tensor in node.outputs), 0.0
        if node in ratios:
            accumulated, own = ratios[node]
            has_exact_inputs = not any(noise[tensor] for tensor in node.inputs)
            own_share = 1 if has_exact_inputs else min(own / max(accumulated, 1e-30), 1 / _TIMES_COUNTED)
            sensitivity[node.index] = error * own_share
        distribute(error * (1 - own_share), node.inputs)
    return sensitivity
