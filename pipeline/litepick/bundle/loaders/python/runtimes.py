"""LiteRT's two APIs: the Interpreter for the CPU, and CompiledModel for the GPU and for XNNPACK's weight cache.

Each class here imports its own API, so that a missing library fails only the steps that need it.
"""

import math
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from litepick.bundle.loaders.python import Json, Tensors


class _Runtime(Protocol):
    """A runtime that has one file open."""

    def run(self, signature: str, inputs: Tensors) -> Tensors:
        """Takes every input, and returns a copy of every output."""

    def run_in_place(self, signature: str, inputs: Tensors, outputs: list[str]) -> Tensors:
        """Runs with as little copying as it can.

        Inputs that are left out keep their values. Only `outputs` are read, and they are valid until the signature is
        run again.
        """


class _CpuRuntime:
    def __init__(self, file: Path, signatures: list[str], step: Json) -> None:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        without_xnnpack, threads = step["delegate"] == "cpu", step["options"]["threads"]
        resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES if without_xnnpack else OpResolverType.AUTO
        self._interpreter = Interpreter(str(file), num_threads=threads, experimental_op_resolver_type=resolver)
        self._interpreter.allocate_tensors()
        self._runners = {signature: self._interpreter.get_signature_runner(signature) for signature in signatures}
        self._allocated: set[str] = set()

    def run(self, signature: str, inputs: Tensors) -> Tensors:
        return dict(self._runners[signature](**inputs))

    def run_in_place(self, signature: str, inputs: Tensors, outputs: list[str]) -> Tensors:
        # The public runner insists on copying every input and output, so this makes the calls that lie beneath it.
        native, runner = self._interpreter._interpreter, self._runners[signature]
        subgraph, output_indices = runner._subgraph_index, dict(runner._outputs)
        if signature not in self._allocated:
            native.AllocateTensors(subgraph)
            self._allocated.add(signature)
        for name, values in inputs.items():
            native.SetTensor(runner._inputs[name], values, subgraph)
        native.Invoke(subgraph)
        return {name: native.tensor(native, output_indices[name], subgraph) for name in outputs}


class _CompiledRuntime:
    def __init__(self, file: Path, signatures: list[str], step: Json, weight_cache: Path | None) -> None:
        from ai_edge_litert.compiled_model import CompiledModel, CpuOptions, GpuOptions, HardwareAccelerator, Options

        on_cpu = CpuOptions(num_threads=step["options"]["threads"], xnnpack_weight_cache_path=str(weight_cache or ""))
        options = Options(HardwareAccelerator.CPU, cpu_options=on_cpu)
        if step["delegate"] == "gpu":
            on_gpu = GpuOptions(enforce_f32=not step["options"]["allow_fp16"])
            options = Options(HardwareAccelerator.GPU | HardwareAccelerator.CPU, cpu_options=on_cpu, gpu_options=on_gpu)
        model = CompiledModel.from_file(str(file), options=options)
        self._signatures = {signature: _CompiledSignature(model, signature) for signature in signatures}

    def run(self, signature: str, inputs: Tensors) -> Tensors:
        return self.run_in_place(signature, inputs, list(self._signatures[signature].outputs))

    def run_in_place(self, signature: str, inputs: Tensors, outputs: list[str]) -> Tensors:
        return self._signatures[signature].run(inputs, outputs)


class _CompiledSignature:
    """One signature of a CompiledModel, with its buffers."""

    def __init__(self, model: Any, signature: str) -> None:
        self._model, self._signature = model, signature
        inputs, self.outputs = model.get_input_tensor_details(signature), model.get_output_tensor_details(signature)
        self._input_buffers = {name: model.create_input_buffer_by_name(signature, name) for name in inputs}
        self._output_buffers = {name: model.create_output_buffer_by_name(signature, name) for name in self.outputs}

    def run(self, inputs: Tensors, outputs: list[str]) -> Tensors:
        # Values go in and out as bytes, because a buffer refuses several types, such as int64 and int16.
        for name, values in inputs.items():
            self._input_buffers[name].write(values.ravel().view(np.int8))
        self._model.run_by_name(self._signature, self._input_buffers, self._output_buffers)
        results = {}
        for name in outputs:
            shape, dtype = self.outputs[name]["shape"], np.dtype(self.outputs[name]["dtype"])
            content = self._output_buffers[name].read(math.prod(shape) * dtype.itemsize, np.int8)
            results[name] = content.view(dtype).reshape(shape)
        return results
