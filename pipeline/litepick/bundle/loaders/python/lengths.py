"""A text model's shorter signatures, which spare a short text the cost of its padding."""

import numpy as np

from litepick.bundle.loaders.python import Json, Tensors
from litepick.bundle.loaders.python.entry_points import _EntryPoint
from litepick.bundle.loaders.python.tensors import quantize


class _Lengths:
    """`lengths` is the manifest's field. The entry points are the main one and then the shorter ones of its file."""

    def __init__(self, lengths: Json, entry_points: list[_EntryPoint]) -> None:
        self._input, (self._main, *self._shorter) = lengths["input"], entry_points
        self._padding = quantize([float(lengths["padding"])], self._main.inputs[self._input] | {"shape": [1]})
        self.typical = self._shortest_for(lengths["typical_tokens"])

    def fit(self, inputs: Tensors) -> tuple[_EntryPoint, Tensors]:
        """Takes the main entry point's inputs. Returns the shortest entry point with room, and its inputs."""
        (used,) = np.nonzero(inputs[self._input].ravel() != self._padding)
        entry = self._shortest_for(int(used[-1]) + 1) if used.size else self._main
        return entry, {name: values[..., : self._tokens(entry)] for name, values in inputs.items()}

    def _shortest_for(self, tokens: int) -> _EntryPoint:
        return next((entry for entry in self._shorter if tokens <= self._tokens(entry)), self._main)

    def _tokens(self, entry: _EntryPoint) -> int:
        return int(entry.inputs[self._input]["shape"][-1])
