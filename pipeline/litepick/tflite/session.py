"""Runs a .tflite on this machine's CPU, by input and output name. Native code: call it in a `Worker`."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from litepick.records.rows import Array, Row
from litepick.tflite.graph import read_graph
from litepick.tflite.state import is_stateful


class Session:
    def __init__(
        self, model: Path | bytes, signature: str, *, xnnpack: bool = True, threads: int = 1, keep_tensors: bool = False
    ) -> None:
        """With `keep_tensors`, `interpreter.get_tensor` can read every tensor after a run."""
        self._signature = signature
        self._arguments = {
            **({"model_content": model} if isinstance(model, bytes) else {"model_path": str(model)}),
            "num_threads": threads,
            "experimental_preserve_all_tensors": keep_tensors,
            "experimental_op_resolver_type": (
                OpResolverType.AUTO if xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
            ),
        }
        self._load()
        # `reset_all_variables` reaches neither resource variables nor any subgraph but the first.
        self._resets_by_loading = (
            is_stateful(read_graph(model), signature)
            if self.interpreter.num_subgraphs() > 1
            else any(op["op_name"] == "VAR_HANDLE" for op in self.interpreter._get_ops_details())
        )
        self._inputs = self._runner.get_input_details()
        self._outputs = self._runner.get_output_details()
        self._used = False

    def _load(self) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*experimental_preserve_all_tensors")
            self.interpreter = Interpreter(**self._arguments)
        self.interpreter.allocate_tensors()
        self._runner = self.interpreter.get_signature_runner(self._signature)

    def run(self, inputs: Mapping[str, Array], *, keep_state: bool = False) -> Row:
        """One inference, from a fresh state unless it is kept. Quantized outputs come back dequantized."""
        if not keep_state:
            if self._used and self._resets_by_loading:
                self._load()
            self.interpreter.reset_all_variables()
        self._used = True
        feed = {
            name: quantize(inputs[name], spec["dtype"], *spec["quantization"]) for name, spec in self._inputs.items()
        }
        outputs = self._runner(**feed)
        return {name: dequantize(outputs[name], *spec["quantization"]) for name, spec in self._outputs.items()}


def quantize(values: Array, dtype: Any, scale: float, zero_point: int) -> Array:
    """Values as a tensor of this type holds them. Integers count as quantized already; scale 0 means none."""
    if scale and values.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        values = np.clip(np.round(values / scale) + zero_point, limits.min, limits.max)
    elif scale and values.dtype == np.int8 and np.dtype(dtype) == np.uint8:
        values = values.astype(np.int16) + 128  # a sample of an int8 source, for its twin with uint8 inputs
    return np.asarray(values, dtype)


def dequantize(values: Array, scale: float, zero_point: int) -> Array:
    """The inverse of `quantize`."""
    if scale and values.dtype.kind in "iu":
        return np.asarray((values.astype(np.float32) - zero_point) * scale, np.float32)
    return values
