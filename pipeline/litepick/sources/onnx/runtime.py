"""Runs an ONNX model with ONNX Runtime."""

import os
import re

import numpy as np
from onnx import ModelProto, helper

from litepick.core.wording import short_reason
from litepick.records.rows import Array, Row
from litepick.sources.onnx.parts import layer_name

# ONNX Runtime puts its error code, and often the place in its own source, before the reason.
_PREAMBLE = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : |\S+\.(?:cc|h):\d+ .*?\)(?: const)?(?: \[with .*?\])? ")


class RuntimeFailed(Exception):
    """The text is ONNX Runtime's reason, on one line."""


class Runtime:
    def __init__(self, model: ModelProto) -> None:
        # Without this, the Linux build reports to Microsoft. It is read on import, and the converter inherits it.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # The answers then come from the ops as the file has them, and not from what an optimizer made of them.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors have no other base class
            raise RuntimeFailed(_reason(error)) from error
        self._input_types = {
            value.name: helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type) for value in model.graph.input
        }
        self._output_names = [value.name for value in model.graph.output]

    def run(self, row: Row) -> Row:
        inputs = {name: np.asarray(row[name], dtype) for name, dtype in self._input_types.items()}
        try:
            return dict(zip(self._output_names, self._session.run(self._output_names, inputs), strict=True))
        except Exception as error:
            raise RuntimeFailed(_reason(error)) from error


def intermediates(model: ModelProto, row: Row) -> list[tuple[str, Array]]:
    """Returns each tensor that a node reads and that is not a weight, with the name of that node."""
    exposed = ModelProto()
    exposed.CopyFrom(model)
    graph = exposed.graph
    results = {name for node in graph.node for name in node.output if name} - {value.name for value in graph.output}
    graph.output.extend(map(helper.make_empty_tensor_value_info, sorted(results)))
    values = row | Runtime(exposed).run(row)
    # Shape and Size read only a tensor's shape, so they cannot be the layer that spoils its values.
    readers = (node for node in graph.node if node.op_type not in ("Shape", "Size"))
    read = ((layer_name(node), values.get(name)) for node in readers for name in node.input)
    return [(layer, array) for layer, array in read if isinstance(array, np.ndarray) and array.size]


def _reason(error: Exception) -> str:
    return short_reason(_PREAMBLE.sub("", str(error)))
