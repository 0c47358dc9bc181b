"""Converts and runs a PyTorch model in a `ChildProcess`, so no module here may import litepick."""

import gc
import sys
from functools import cached_property
from typing import Any

Array = tuple[str, list[int], bytes]  # dtype, shape, values


class Host:
    def __init__(self) -> None:
        # Libraries that litert-torch uses would import TensorFlow wherever it is installed.
        sys.modules["tensorflow"] = None  # type: ignore[assignment]
        gc.disable()
        from . import converting, running

        gc.freeze()
        gc.enable()
        self._converting, self._running = converting, running

    def load(self, archive: str) -> None:
        self._archive = archive
        self._module = self._read()

    def convert(self, inputs: list[tuple[str, list[int]]], path: str) -> None:
        """Converts the module to a .tflite at `path`.

        Converting changes the module's graph and tensors, so the module is read again if it is to run.
        """
        module = self._module
        del self._module
        self._written_from_inputs = self._converting.convert(module, inputs, path)
        del module
        gc.collect()

    def run(self, inputs: list[Array]) -> tuple[list[Array], list[str]]:
        """Returns the outputs, and the names of the model's own tensors that carry state to the next run."""
        return self._running.run(self._module, inputs, self._written_from_inputs)

    def intermediates(self, inputs: list[Array]) -> list[tuple[list[str], Array]]:
        return self._running.intermediates(self._module, inputs)

    @cached_property
    def _module(self) -> Any:
        return self._read()

    def _read(self) -> Any:
        # `torch.export.load` would only log the cause of a failure.
        from torch.export.pt2_archive._package import load_pt2

        module = load_pt2(self._archive).exported_programs["model"].module()
        module.training = False  # the mode is fixed in the graph, and `eval` is refused
        return module
