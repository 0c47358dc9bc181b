"""What a .tflite file, or its source's card, says about the values that its inputs take."""

import math
from collections.abc import Collection
from pathlib import Path

import numpy as np

from litepick.core.errors import ModelError
from litepick.records.card import PictureCard
from litepick.records.source import TensorSpec
from litepick.tflite.compute import work_per_node
from litepick.tflite.graph import Graph, Node, Signature
from litepick.tflite.metadata import Pixels, stated_pixels
from litepick.tflite.reader import read_graph
from litepick.tflite.state import is_stateful
from litepick.tflite.tensor import Tensor

_VALUE_PRESERVING_OPS = {
    "CAST",
    "RESHAPE",
    "SQUEEZE",
    "EXPAND_DIMS",
    "TRANSPOSE",
    "SLICE",
    "STRIDED_SLICE",
    "SPLIT",
    "UNPACK",
}
# After one of these, an id may be a valid index even though it was larger than the table, as when it is hashed.
_LIMITING_OPS = {"FLOOR_MOD", "FLOOR_DIV", "DIV", "RIGHT_SHIFT"}
_WHITE = 255


def rescales_pixels(factor: float, *, divides: bool) -> bool:
    """Returns whether multiplying or dividing by `factor` brings 0 to 255 into a range that is 1 or 2 wide."""
    wanted = (_WHITE, _WHITE / 2) if divides else (1 / _WHITE, 2 / _WHITE)
    return any(math.isclose(factor, expected, rel_tol=0.005) for expected in wanted)


class ModelHints:
    def __init__(
        self, model: Path, inputs: list[TensorSpec], rescaled: Collection[str] = (), picture: PictureCard | None = None
    ) -> None:
        """`rescaled` names the inputs that the source divides by 255 first, which the file may no longer show.

        `picture` is from the card of a source whose only input is a picture.
        """
        self.picture = picture
        self._rescaled = rescaled
        self._graph = read_graph(model)
        signature = _signature_of(self._graph, inputs)
        self._subgraph = self._graph.subgraph(signature.key if signature else None)
        self.is_stateful = signature is not None and is_stateful(self._graph, signature.key)
        if signature:
            self._inputs = signature.inputs
        elif len(inputs) == len(self._subgraph.inputs):
            self._inputs = {spec.name: self._subgraph.inputs[spec.index] for spec in inputs}
        else:
            raise ModelError(f"{model} does not take the inputs {', '.join(spec.name for spec in inputs)}.")

    @property
    def output_bytes(self) -> int:
        """The size of one inference's outputs, when they are stored as floats."""
        return 4 * sum(tensor.size for tensor in self._subgraph.outputs)

    @property
    def work(self) -> int:
        """The number of multiply-adds in one inference."""
        return sum(work_per_node(self._graph, self._subgraph))

    @property
    def class_counts(self) -> set[int]:
        """How many classes each output would have, if it were a classifier's. A single sigmoid has two."""
        return {max(math.prod(tensor.shape[1:] or tensor.shape), 2) for tensor in self._subgraph.outputs}

    def table_rows(self, name: str) -> int | None:
        """Returns the size of the smallest table that this input indexes, or None if it indexes no table."""
        sizes = []
        reached = [self._inputs[name]]
        seen = set(reached)
        for tensor in reached:
            for node in self._subgraph.consumers[tensor]:
                if (size := _indexed_size(node, tensor)) is not None:
                    sizes.append(size)
                elif _passes_indices_on(node, tensor):
                    reached.extend(output for output in node.outputs if output not in seen)
                    seen.update(node.outputs)
        return min(sizes, default=None)

    def pixels(self, name: str) -> Pixels | None:
        """Returns how pixels of 0 to 255 must be normalised for this input, or None if the model does not show it."""
        is_rescaled = name in self._rescaled or self._rescales(self._inputs[name])
        return self.stated_pixels(name) or (Pixels([0.0], [1.0]) if is_rescaled else None)

    def stated_pixels(self, name: str) -> Pixels | None:
        """Returns the normalisation that the card or the file's metadata states for this input, if any."""
        if self.picture:
            black, white = self.picture.range
            step = (white - black) / _WHITE
            means = [(mean - black) / step for mean in self.picture.mean or [0]]
            return Pixels(means, [deviation / step for deviation in self.picture.std or [1]])
        return stated_pixels(self._graph, self._subgraph.index, self._subgraph.inputs.index(self._inputs[name]))

    def value_range(self, name: str) -> tuple[float, float] | None:
        """Returns the lowest and highest value of normalised pixels, or None if the normalisation is unknown."""
        if (pixels := self.pixels(name)) is None:
            return None
        mean, deviation = np.array(pixels.mean), np.array(pixels.std)
        return float(np.min(-mean / deviation)), float(np.max((_WHITE - mean) / deviation))

    def _rescales(self, tensor: Tensor) -> bool:
        """Returns whether the model first divides this input by 255 or 127.5, as a Rescaling layer does."""
        readers = self._subgraph.consumers[tensor]
        if len(readers) != 1 or readers[0].op not in ("MUL", "DIV"):
            return False
        factor = next((operand for operand in readers[0].inputs if operand.is_dense_constant), None)
        if factor is None or factor.dtype != "float32" or factor.size != 1:
            return False
        return rescales_pixels(factor.numbers()[0], divides=readers[0].op == "DIV")


def _signature_of(graph: Graph, inputs: list[TensorSpec]) -> Signature | None:
    names = {spec.name for spec in inputs}
    return next((signature for signature in graph.signatures.values() if set(signature.inputs) == names), None)


def _indexed_size(node: Node, indices: Tensor) -> int | None:
    """Returns how many entries the node can look up with these indices, or None if it is no lookup."""
    if node.op == "GATHER" and node.input(1) is indices and node.input(0).shape:
        return node.input(0).shape[int(node.options["axis"])]
    if node.op == "GATHER_ND" and node.input(1) is indices and indices.shape:
        return min(node.input(0).shape[: indices.shape[-1]], default=None)
    if node.op == "EMBEDDING_LOOKUP" and node.input(0) is indices:
        return node.input(1).shape[0]
    if node.op == "ONE_HOT" and node.input(0) is indices:
        return next(iter(node.input(1).ints()), None)
    return None


def _passes_indices_on(node: Node, tensor: Tensor) -> bool:
    """Returns whether the node's outputs are still indices if the tensor holds indices.

    Keras takes indices as floats, casts them, and wraps the negative ones before it looks them up.
    """
    if node.op in _VALUE_PRESERVING_OPS:
        return True
    if node.op in _LIMITING_OPS or node.op == "SHAPE" or node.is_custom:
        return False
    return tensor.dtype in ("int32", "int64") and node.output.dtype in ("int32", "int64")
