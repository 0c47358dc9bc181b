"""Runs a compiled file: its partitions on Qualcomm's simulator, and the nodes between them on this machine's CPU.

LiteRT's wheel has no dispatch library for Qualcomm, so ONNX Runtime hands the compiled bytes to the simulator.
Native code: call it in a `Worker`.
"""

import functools
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from flatbuffers import flexbuffers

from litepick.records.rows import Array, Row
from litepick.tflite.extract import PART, by_index, extract, inputs_of
from litepick.tflite.graph import Graph, Node, Subgraph
from litepick.tflite.reader import read_graph
from litepick.tflite.session import dequantize, open_session, quantize
from litepick.tflite.tensor import Tensor
from litepick.variants.compile.coverage import DISPATCH_OP

_ONNX_IR_VERSION = 10
_ONNX_OPSET = 21


class _Segment(NamedTuple):
    """One NPU partition, or the CPU nodes between two partitions."""

    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    run: Callable[[list[Array]], Sequence[Array]]


class Simulator:
    """Runs a compiled file as a `Session` would. It keeps no state, since the compiler takes no model that has any."""

    def __init__(self, model: Path, signature: str) -> None:
        graph = read_graph(model)
        self._signature, subgraph = graph.signatures[signature], graph.subgraph(signature)
        self._segments: list[_Segment] = []
        for on_npu, nodes in itertools.groupby(subgraph.nodes, lambda node: node.op == DISPATCH_OP):
            if on_npu:
                self._segments += [_on_simulator(graph, node) for node in nodes]
            else:
                self._segments.append(_on_cpu(graph, subgraph, list(nodes)))

    def run(self, inputs: Mapping[str, Array], *, keep_state: bool = False) -> Row:
        values = {
            tensor: quantize(inputs[name], tensor.dtype, tensor.scale, tensor.zero_point)
            for name, tensor in self._signature.inputs.items()
        }

        def value_of(tensor: Tensor) -> Array:
            return tensor.values() if tensor.is_constant else values[tensor]

        for segment in self._segments:
            values |= zip(segment.outputs, segment.run(list(map(value_of, segment.inputs))), strict=True)
        outputs = self._signature.outputs
        return {name: dequantize(value_of(tensor), tensor.scale, tensor.zero_point) for name, tensor in outputs.items()}


@functools.cache
def _onnx_runtime() -> tuple[Any, Any]:
    """Returns the onnxruntime module, and the session options that select the simulator."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import; without it the Linux build reports to Microsoft
    import onnxruntime
    import onnxruntime_qnn as qnn

    onnxruntime.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == qnn.EP_NAME]
    options = onnxruntime.SessionOptions()
    options.add_provider_for_devices(devices, {"backend_path": qnn.get_qnn_htp_path()})
    return onnxruntime, options


def _on_simulator(graph: Graph, node: Node) -> _Segment:
    from onnx import helper

    def declared(prefix: str, tensors: Sequence[Tensor]) -> list[Any]:
        return [
            helper.make_tensor_value_info(
                f"{prefix}{index}", helper.np_dtype_to_tensor_dtype(np.dtype(tensor.dtype)), tensor.shape or (1,)
            )
            for index, tensor in enumerate(tensors)
        ]

    partition = flexbuffers.Loads(bytes(node.custom_options or b""))
    start, name = partition["bytecode_offset"], partition["name"]
    inputs, outputs = declared("input", node.inputs), declared("output", node.outputs)
    context = helper.make_node(
        "EPContext",
        [info.name for info in inputs],
        [info.name for info in outputs],
        name=name,
        domain="com.microsoft",
        embed_mode=1,
        main_context=1,
        source="Qnn",
        partition_name=name,
        ep_cache_context=bytes(graph.data[start : start + partition["bytecode_size"]]),
    )
    wrapped = helper.make_model(
        helper.make_graph([context], name, inputs, outputs),
        ir_version=_ONNX_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _ONNX_OPSET), helper.make_opsetid("com.microsoft", 1)],
    )
    onnxruntime, options = _onnx_runtime()
    session = onnxruntime.InferenceSession(wrapped.SerializeToString(), options)

    def run(values: list[Array]) -> list[Array]:
        # QNN has no scalars.
        results = session.run(
            None, {info.name: np.atleast_1d(value) for info, value in zip(inputs, values, strict=True)}
        )
        return [value.reshape(tensor.shape) for value, tensor in zip(results, node.outputs, strict=True)]

    return _Segment(node.inputs, node.outputs, run)


def _on_cpu(graph: Graph, subgraph: Subgraph, nodes: list[Node]) -> _Segment:
    inputs, outputs = (
        by_index(inputs_of(nodes)),
        by_index(tensor for node in nodes for tensor in node.outputs if tensor),
    )
    session = open_session(extract(graph, subgraph, nodes, inputs, outputs), PART)

    def run(values: list[Array]) -> list[Array]:
        results = session.run_raw(dict(zip(inputs, values, strict=True)), keep_state=True)
        return [results[name] for name in outputs]

    return _Segment(list(inputs.values()), list(outputs.values()), run)
