"""Estimates in one pass over a few rows how much of an integer model's error each node causes.

Three models run side by side: the float one, the integer one, and its nodes cut apart and fed exact inputs.
The second gives the noise that has built up at each node, and the third the noise that the node adds. The blame for the
outputs' error is then passed back through the graph: each node keeps the share that it added.
"""

import copy
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from litepick.records.rows import Array, Row
from litepick.tflite.graph import Node, Subgraph
from litepick.tflite.model_file import ModelFile
from litepick.tflite.session import Session
from litepick.tflite.tensor import Tensor
from litepick.tflite.tree import editable
from litepick.variants.quantize.exposed import by_index, exposing
from litepick.variants.quantize.static import StaticQuantizer

_PLACES = 128  # of a tensor, in each row
# A channel's variance counts as at least that of this quantile, or those that are nearly dead would decide.
_QUIET_CHANNELS = 0.25
# Alone, a node rounds its input as well as its output, so every tensor's noise shows at two nodes.
_TIMES_COUNTED = 2


def estimate_harm(quantizer: StaticQuantizer, rows: Iterable[Row], scratch: Path) -> dict[int, float] | None:
    """Each node's share, from 0 to 1. None if the integer model does not run."""
    model = quantizer.model
    main, nodes = model.main, [model.main.nodes[index] for index in sorted(quantizer.nodes)]
    written = [node.output.index for node in nodes]
    read = [tensor.index for node in nodes for tensor in filter(None, node.inputs) if not tensor.is_constant]
    integer = model.finish(quantizer.quantize(quantizer.nodes)).tree
    apart, feeds = _cut_apart(integer, main, nodes)
    files = (exposing(quantizer.float_tree, main.index, read + written), exposing(integer, main.index, written), apart)
    for number, file in enumerate(files):
        file.write(scratch / f"harm{number}.tflite")
    noises = {node: _Noise() for node in nodes}
    try:
        floats, whole, alone = (Session(scratch / f"harm{number}.tflite", model.signature) for number in range(3))
        for row in rows:
            exact = floats.run(row)
            found = whole.run(row), alone.run({name: exact[str(index)] for name, index in feeds.items()})
            for node, noise in noises.items():
                noise.add(*(tensors[str(node.output.index)] for tensors in (exact, *found)))
    except (RuntimeError, ValueError):
        return None
    return _blame(main, {node: noise.ratios() for node, noise in noises.items()})


def _cut_apart(integer: Any, main: Subgraph, nodes: Collection[Node]) -> tuple[ModelFile, dict[str, int]]:
    """A model of these nodes, each with inputs of its own; and for each of those, its tensor in the float model."""
    tree, by_output, feeds = editable(integer), {node.output.index: node for node in nodes}, {}
    subgraph = tree.subgraphs[main.index]
    subgraph.operators = [operator for operator in subgraph.operators if by_output.keys() & operator.outputs[:1]]
    for operator in subgraph.operators:
        for position, tensor in enumerate(by_output[operator.outputs[0]].inputs):
            if tensor and not tensor.is_constant:
                subgraph.tensors.append(copy.copy(subgraph.tensors[operator.inputs[position]]))
                operator.inputs[position] = len(subgraph.tensors) - 1
                feeds[str(operator.inputs[position])] = tensor.index
    subgraph.inputs = [int(name) for name in feeds]
    subgraph.outputs = [index for operator in subgraph.operators for index in operator.outputs]
    for signature in tree.signatureDefs:
        if signature.subgraphIndex == main.index:
            signature.inputs, signature.outputs = by_index(subgraph.inputs), by_index(by_output)
    return ModelFile(tree), feeds


class _Noise:
    """At one node's output, channel by channel, so that a loud channel hides no faint one."""

    def __init__(self) -> None:
        self._sums: Any = 0
        self._count = 0

    def add(self, *tensors: Array) -> None:
        exact, whole, alone = (each.reshape(-1, each.shape[-1] if each.ndim else 1) for each in tensors)
        some = np.linspace(0, len(exact) - 1, min(len(exact), _PLACES), dtype=int)
        exact, whole, alone = (each[some].astype(np.float64) for each in (exact, whole, alone))
        self._sums = self._sums + np.sum([exact, exact**2, (whole - exact) ** 2, (alone - exact) ** 2], axis=1)
        self._count += len(some)

    def ratios(self) -> tuple[float, float]:
        """To the signal: of the noise that has built up, and of the node's own."""
        mean, square, built_up, own = self._sums / max(self._count, 1)
        variance = np.maximum(square - mean**2, 1e-6 * square)
        floor = np.quantile(variance[variance > 0], _QUIET_CHANNELS) if (variance > 0).any() else 1
        first, second = (float(np.nan_to_num(np.mean(each / np.maximum(variance, floor)))) for each in (built_up, own))
        return first, second / _TIMES_COUNTED


def _blame(main: Subgraph, ratios: Mapping[Node, tuple[float, float]]) -> dict[int, float]:
    built_up: dict[Tensor, float] = defaultdict(float)
    for node in main.nodes:
        noise = ratios[node][0] if node in ratios else max((built_up[each] for each in node.inputs), default=0)
        built_up.update(dict.fromkeys(node.outputs, noise))
    owed: dict[Tensor, float] = defaultdict(float)

    def pass_on(blame: float, tensors: Collection[Tensor]) -> None:
        total = sum(built_up[tensor] for tensor in tensors)
        for tensor in tensors if total else ():
            owed[tensor] += blame * built_up[tensor] / total

    pass_on(1, main.outputs)
    harm = {}
    for node in reversed(main.nodes):
        blame, share = sum(owed[tensor] for tensor in node.outputs), 0.0
        if node in ratios:
            total, own = ratios[node]
            is_first = not any(built_up[tensor] for tensor in node.inputs)
            share = 1 if is_first else min(own / max(total, 1e-30), 1 / _TIMES_COUNTED)
            harm[node.index] = blame * share
        pass_on(blame * (1 - share), node.inputs)
    return harm
