"""A step whose runtime is open."""

import time
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from litepick.bundle.loaders.python import Json, Tensors
from litepick.bundle.loaders.python.manifest import _Shipped
from litepick.bundle.loaders.python.runtimes import _Invoke, _open_gpu, _open_interpreter
from litepick.bundle.loaders.python.self_check import pattern_values, self_check_miss
from litepick.bundle.loaders.python.tensors import _dequantize, quantize


class _Engine:
    """Opens the runtime of one step, and runs it on real values. `artifact` is the manifest's entry for its file."""

    def __init__(self, shipped: _Shipped, step: Json, artifact: Json) -> None:
        file, model = shipped.folder / artifact["path"], shipped.manifest["model"]
        self._cases, self._stateful = artifact.get("self_check", []), model.get("stateful")
        self._inputs = {spec["name"]: spec for spec in artifact["inputs"]}
        self._outputs = {spec["name"]: spec for spec in artifact["outputs"]}
        open_runtime = _open_gpu if step["delegate"] == "gpu" else _open_interpreter
        self._open: Callable[[], _Invoke] = lambda: open_runtime(file, model["signature"], step)
        self._invoke: _Invoke | None = self._open()

    @property
    def closed(self) -> bool:
        return self._invoke is None

    def run(self, inputs: Mapping[str, ArrayLike]) -> Tensors:
        assert self._invoke is not None
        if not isinstance(inputs, Mapping):
            raise TypeError(f"Pass a dict by input name. The model's inputs are {list(self._inputs)}.")
        if inputs.keys() != self._inputs.keys():
            raise ValueError(f"The model's inputs are {list(self._inputs)}, not {list(inputs)}.")
        outputs = self._invoke({name: quantize(inputs[name], spec) for name, spec in self._inputs.items()})
        return {name: _dequantize(outputs[name], spec) for name, spec in self._outputs.items()}

    def self_check(self) -> str | None:
        """Runs the self-check. Returns what was wrong with the outputs, or None if every case passes."""
        for case in self._cases:
            if failure := self_check_miss(case, list(self._inputs.values()), self.run):
                return failure
            if self._stateful:
                # The case has changed the model's state, and only a new interpreter is sure to start clean.
                self.close()
                self._invoke = self._open()
        return None

    def sample_inputs(self) -> Tensors:
        """Returns inputs for timing, in the file's own types: the self-check's first case, or zeros if it has none."""
        if not self._cases:
            return {name: np.zeros(spec["shape"], spec["dtype"]) for name, spec in self._inputs.items()}
        patterns = self._cases[0]["inputs"]
        return {
            name: quantize(pattern_values(patterns[name], spec["shape"]), spec) for name, spec in self._inputs.items()
        }

    def time(self, inputs: Tensors, seconds: float, max_runs: int, stop: Callable[[], bool]) -> list[float]:
        """Runs the model repeatedly for `seconds`, and returns the time of each run in milliseconds.

        It makes between one and `max_runs` runs, unless `stop`, which is called before each run, returns true.
        """
        assert self._invoke is not None
        times_ms: list[float] = []
        end = time.perf_counter() + seconds
        while len(times_ms) < max_runs and (not times_ms or time.perf_counter() < end) and not stop():
            began = time.perf_counter()
            self._invoke(inputs)
            times_ms.append(1000 * (time.perf_counter() - began))
        return times_ms

    def close(self) -> None:
        self._invoke = None  # LiteRT frees its objects when the last reference to them is dropped
