"""Runs a .tflite through LiteRT's CompiledModel, which has options that the Interpreter lacks.

This runs native code, which can crash, so call it in a `Worker`.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel

from litepick.records.rows import Row
from litepick.tflite.graph import Signature
from litepick.tflite.reader import read_graph
from litepick.tflite.session import dequantize, quantize

_BUFFER_TYPES = {"float32", "float16", "int32", "int8", "uint8", "bool"}


def unpassable_tensor(signature: Signature) -> str | None:
    """Describes the first input or output whose type the Python API has no buffer for, if there is one."""
    for name, tensor in (*signature.inputs.items(), *signature.outputs.items()):
        if tensor.dtype not in _BUFFER_TYPES:
            return f"{name!r} ({tensor.dtype})"
    return None


class CompiledSession:
    def __init__(self, model: Path, signature: str, options: Any) -> None:
        """Raises `RuntimeError` if the options cannot be applied. The cause appears only in the runtime's log."""
        self._key = signature
        self._signature = read_graph(model).signatures[signature]
        self._model = CompiledModel.from_file(str(model), options=options)
        self._inputs = {
            name: self._model.create_input_buffer_by_name(self._key, name) for name in self._signature.inputs
        }
        self._outputs = {
            name: self._model.create_output_buffer_by_name(self._key, name) for name in self._signature.outputs
        }
        self._shapes = {name: buffer.get_tensor_details()["shape"] for name, buffer in self._outputs.items()}

    def feed(self, sample: Row) -> None:
        for name, tensor in self._signature.inputs.items():
            self._inputs[name].write(quantize(sample[name], tensor.dtype, tensor.scale, tensor.zero_point))

    def invoke(self) -> Row:
        """Runs the model on the sample that was last fed, and returns each output flat and still quantized."""
        self._model.run_by_name(self._key, self._inputs, self._outputs)
        # The run returns before a GPU has finished. Reading the outputs waits for it.
        return {
            name: self._outputs[name].read(math.prod(shape), np.dtype(self._signature.outputs[name].dtype))
            for name, shape in self._shapes.items()
        }

    def run(self, sample: Row, /, *, keep_state: bool = False) -> Row:
        """Runs one sample. It ignores `keep_state`, because CompiledModel cannot reset a model's variables."""
        self.feed(sample)
        flat = self.invoke()
        return {
            name: dequantize(flat[name].reshape(self._shapes[name]), tensor.scale, tensor.zero_point)
            for name, tensor in self._signature.outputs.items()
        }
