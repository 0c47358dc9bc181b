"""LiteRT's two APIs: the Interpreter for the CPU, and CompiledModel for the GPU.

Each function here opens a file and returns a function that runs it. Each imports its own API, so that a missing
library fails only the steps that need it.
"""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from litepick.bundle.loaders.python import Json, Tensors

_Invoke = Callable[[Tensors], Tensors]


def _open_interpreter(file: Path, signature: str, step: Json) -> _Invoke:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    without_xnnpack = step["delegate"] == "cpu"
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES if without_xnnpack else OpResolverType.AUTO
    interpreter = Interpreter(str(file), num_threads=step["options"]["threads"], experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    runner = interpreter.get_signature_runner(signature)
    return lambda inputs: dict(runner(**inputs))


def _open_gpu(file: Path, signature: str, step: Json) -> _Invoke:
    from ai_edge_litert.compiled_model import CompiledModel, CpuOptions, GpuOptions, HardwareAccelerator, Options

    options = Options(
        HardwareAccelerator.GPU | HardwareAccelerator.CPU,
        cpu_options=CpuOptions(num_threads=step["options"]["threads"]),
        gpu_options=GpuOptions(enforce_f32=not step["options"]["allow_fp16"]),
    )
    model = CompiledModel.from_file(str(file), options=options)
    outputs = model.get_output_tensor_details(signature)
    input_buffers = {
        name: model.create_input_buffer_by_name(signature, name) for name in model.get_input_tensor_details(signature)
    }
    output_buffers = {name: model.create_output_buffer_by_name(signature, name) for name in outputs}

    def invoke(inputs: Tensors) -> Tensors:
        for name, values in inputs.items():
            input_buffers[name].write(values)
        model.run_by_name(signature, input_buffers, output_buffers)
        return {
            name: output_buffers[name].read(math.prod(spec["shape"]), np.dtype(spec["dtype"])).reshape(spec["shape"])
            for name, spec in outputs.items()
        }

    return invoke
