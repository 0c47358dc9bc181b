"""Measures how far the outputs move when one array of weights is rounded and all else stays in float."""

from collections.abc import Sequence

import numpy as np

from litepick.records.rows import Array, Row
from litepick.tflite.extract import PART
from litepick.tflite.graph import Graph, Subgraph
from litepick.tflite.session import open_session
from litepick.tflite.tensor import Tensor
from litepick.tflite.writer import graph_bytes
from litepick.variants.quantize.float_model import FloatModel
from litepick.variants.quantize.last_layers import box_decoding_nodes

# After these, a small error shows only on the few rows that lie near a border between classes.
_SATURATING_OPS = frozenset({"SOFTMAX", "LOGISTIC"})
_RESHAPING_OPS = frozenset({"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE"})


class OutputMeter:
    def __init__(self, model: FloatModel, graph: Graph, rows: Sequence[Row]) -> None:
        """`graph` is the model's own, or an equalized copy."""
        self._rows = rows
        self._file = graph_bytes(model.with_outputs(graph, _smooth_outputs(model.main)))
        self._exact = self._run(self._file)

    def error_with(self, exact: Array, rounded: Array) -> float | None:
        """Returns the outputs' squared error as a share of their variance, or None if they do not show its effect."""
        # A file holds equal constants once, so this reaches every reader. It is also much faster than saving a graph.
        start = self._file.find(exact.tobytes())
        if start < 0:
            return None
        file = memoryview(self._file)
        outputs = self._run(
            b"".join([file[:start], rounded.astype(np.float32).tobytes(), file[start + exact.nbytes :]])
        )
        error = 0.0
        for name, expected in self._exact.items():
            finite = np.isfinite(expected)
            if finite.any() and (variance := expected[finite].var(dtype=np.float64)):
                error += np.square(outputs[name][finite] - expected[finite], dtype=np.float64).mean() / variance
        return float(error) if 0 < error < np.inf else None

    def _run(self, file: bytes) -> Row:
        outputs = list(map(open_session(file, PART).run, self._rows))
        return {name: np.concatenate([row[name].ravel() for row in outputs]) for name in outputs[0]}


def _smooth_outputs(main: Subgraph) -> list[Tensor]:
    """Returns the last float tensors that change gradually with the weights: logits, say, in place of a class."""
    decoding = box_decoding_nodes(main)
    queue = list(main.outputs)
    smooth = []
    for tensor in queue:
        if (node := main.producers.get(tensor)) is None:
            continue
        is_abrupt = node.op in _SATURATING_OPS or node.is_custom or node.index in decoding
        if is_abrupt or node.op in _RESHAPING_OPS or tensor.dtype != "float32":
            queue += [earlier for earlier in dict.fromkeys(node.inputs) if earlier not in queue]
        else:
            smooth.append(tensor)
    return smooth
