"""A step whose runtime is open."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from litepick.bundle.loaders.python import Json, Tensors
from litepick.bundle.loaders.python.entry_points import _DECODE, _entry_points, _EntryPoint
from litepick.bundle.loaders.python.lengths import _Lengths
from litepick.bundle.loaders.python.manifest import _Shipped
from litepick.bundle.loaders.python.runtimes import _CompiledRuntime, _CpuRuntime, _Runtime
from litepick.bundle.loaders.python.self_check import pattern_values, self_check_miss
from litepick.bundle.loaders.python.tensors import _dequantize, quantize

_MAX_TIMED_TOKENS = 4


class _Engine:
    """Opens the runtime of one step, and runs it. `artifact` is the manifest's entry for its file."""

    def __init__(
        self, shipped: _Shipped, step: Json, artifact: Json, decode_only: bool = False, weight_cache: Path | None = None
    ) -> None:
        self.step, self._generation = step, shipped.generation
        self.second: _Engine | None = None  # runs `decode` after an accelerator, and is closed with this engine
        self._entry_points = _entry_points(shipped.manifest["model"], step, artifact, decode_only)
        self.first = self._entry_points[0]
        lengths = shipped.manifest["model"].get("lengths")
        self._lengths = _Lengths(lengths, self._entry_points) if lengths else None
        self.typical = self._lengths.typical if self._lengths else self.first  # the entry point for a typical input
        file, signatures = shipped.folder / artifact["path"], [entry.signature for entry in self._entry_points]
        self._open: Callable[[], _Runtime] = partial(_CpuRuntime, file, signatures, step)
        if step["delegate"] == "gpu" or weight_cache:
            self._open = partial(_CompiledRuntime, file, signatures, step, weight_cache)
        self._runtime: _Runtime | None = self._open()

    @property
    def closed(self) -> bool:
        return self._runtime is None

    @property
    def needs_second(self) -> bool:
        return bool(self._generation) and self._entry_points[-1].signature != _DECODE

    @property
    def decoder(self) -> "_Engine":
        """The engine that runs a generator's `decode`."""
        return self.second or self

    def run(self, inputs: Mapping[str, ArrayLike]) -> Tensors:
        """Takes real values for the first entry point, and runs it or a shorter one that has room for them."""
        given = _quantized(self.first, inputs)
        return self._run_quantized(*(self._lengths.fit(given) if self._lengths else (self.first, given)))

    def first_token(self, inputs: Mapping[str, ArrayLike]) -> int:
        """Begins a generator's text: runs the first entry point, and then `decode` at position 0."""
        assert self._runtime is not None
        given, names = _quantized(self.first, inputs), self._generation["context"]
        outputs = [name for name in names if name in self.first.outputs]
        known = given | self._runtime.run_in_place(self.first.signature, given, outputs)
        return self.decoder._decode(0, 0, {name: known[name] for name in names})

    def next_token(self, token: int, position: int) -> int:
        """Continues the text. The context and the cache are still in the runtime."""
        return self.decoder._decode(token, position, {})

    def self_check(self) -> str | None:
        """Runs the self-check. Returns what was wrong with the outputs, or None if every case passes."""
        for entry in self._entry_points:
            for case in entry.cases:
                if failure := self_check_miss(case, list(entry.inputs.values()), partial(self._run, entry)):
                    return failure
                if entry.stateful:
                    # The case has changed the model's state, and only a new interpreter is sure to start clean.
                    self._runtime = None
                    self._runtime = self._open()
        return self.second.self_check() if self.second else None

    def sample_inputs(self, entry: _EntryPoint) -> Tensors:
        """Returns inputs for timing, in the file's own types: the self-check's first case, or zeros if it has none."""
        specs = entry.inputs
        if not entry.cases:
            return {name: np.zeros(spec["shape"], spec["dtype"]) for name, spec in specs.items()}
        patterns = entry.cases[0]["inputs"]
        return {name: quantize(pattern_values(patterns[name], spec["shape"]), spec) for name, spec in specs.items()}

    def time(
        self, entry: _EntryPoint, inputs: Tensors, seconds: float, max_runs: int, stop: Callable[[], bool]
    ) -> list[float]:
        """Runs an entry point repeatedly for `seconds`, and returns the time of each run in milliseconds.

        It makes between one and `max_runs` runs, unless `stop`, which is called before each run, returns true.
        """
        times_ms: list[float] = []
        end = time.perf_counter() + seconds
        while len(times_ms) < max_runs and (not times_ms or time.perf_counter() < end) and not stop():
            times_ms.append(1000 * (self._time_text(inputs) if self._generation else self._time_run(entry, inputs)))
        return times_ms

    def close(self) -> None:
        self._runtime = None  # LiteRT frees its objects when the last reference to them is dropped
        if self.second:
            self.second.close()

    def _run(self, entry: _EntryPoint, inputs: Mapping[str, ArrayLike]) -> Tensors:
        return self._run_quantized(entry, _quantized(entry, inputs))

    def _run_quantized(self, entry: _EntryPoint, inputs: Tensors) -> Tensors:
        assert self._runtime is not None
        outputs = self._runtime.run(entry.signature, inputs)
        return {name: _dequantize(outputs[name], spec) for name, spec in entry.outputs.items()}

    def _decode(self, token: int, position: int, context: Tensors) -> int:
        assert self._runtime is not None
        specs, changing = self._entry_points[-1].inputs, {"token": token, "position": position}
        inputs = {name: np.full(specs[name]["shape"], value, specs[name]["dtype"]) for name, value in changing.items()}
        return int(self._runtime.run_in_place(_DECODE, inputs | context, ["next_token"])["next_token"].item())

    def _time_run(self, entry: _EntryPoint, inputs: Tensors) -> float:
        assert self._runtime is not None
        began = time.perf_counter()
        self._runtime.run(entry.signature, inputs)
        return time.perf_counter() - began

    def _time_text(self, inputs: Tensors) -> float:
        """Returns the seconds that a typical text takes. A few of its tokens are timed, and stand for the others."""
        later_calls = max(self._generation["prefix_length"] + self._generation["typical_tokens"] - 1, 0)
        timed_calls = min(later_calls, _MAX_TIMED_TOKENS)
        began = time.perf_counter()
        token = self.first_token(inputs)
        first_done = time.perf_counter()
        for position in range(1, timed_calls + 1):
            token = self.next_token(token, position)
        return first_done - began + (time.perf_counter() - first_done) * later_calls / max(timed_calls, 1)


def _quantized(entry: _EntryPoint, inputs: Mapping[str, ArrayLike]) -> Tensors:
    if not isinstance(inputs, Mapping):
        raise TypeError(f"Pass a dict by input name. The model's inputs are {list(entry.inputs)}.")
    if inputs.keys() != entry.inputs.keys():
        raise ValueError(f"The model's inputs are {list(entry.inputs)}, not {list(inputs)}.")
    return {name: quantize(inputs[name], spec) for name, spec in entry.inputs.items()}
