"""The real LiteRT behind a phone. Each opener gives a function from raw inputs and a signature to arrays."""

import math

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from tests.support.graphs import SIGNATURE


def on_interpreter(model):
    interpreter = Interpreter(model_content=model)
    interpreter.allocate_tensors()

    def run(inputs, signature):
        runner = interpreter.get_signature_runner(signature or SIGNATURE)
        return runner(**_arrays(inputs, runner.get_input_details()))

    return run


def on_compiled_model(model, accelerators, weight_cache=""):
    from ai_edge_litert.compiled_model import CompiledModel, CpuOptions, HardwareAccelerator, Options

    allowed = sum(getattr(HardwareAccelerator, name) for name in accelerators if name != "NONE")
    options = Options(HardwareAccelerator(allowed), cpu_options=CpuOptions(xnnpack_weight_cache_path=weight_cache))
    compiled = CompiledModel.from_buffer(model, options=options)

    def run(inputs, signature):
        outputs = compiled.get_output_tensor_details(signature)
        sources = {name: compiled.create_input_buffer_by_name(signature, name) for name in inputs}
        sinks = {name: compiled.create_output_buffer_by_name(signature, name) for name in outputs}
        for name, values in _arrays(inputs, compiled.get_input_tensor_details(signature)).items():
            sources[name].write(values.ravel().view(np.int8))  # as bytes, since Python's binding has few types
        compiled.run_by_name(signature, sources, sinks)
        return {name: _read(sinks[name], one) for name, one in outputs.items()}

    return run


def _read(buffer, details):
    dtype = np.dtype(details["dtype"])
    return buffer.read(math.prod(details["shape"]) * dtype.itemsize, np.int8).view(dtype)


def _arrays(inputs, details):
    return {name: np.frombuffer(inputs[name], one["dtype"]).reshape(one["shape"]) for name, one in details.items()}


# For a CompiledModel that lives in another process.
_KEPT = []


def keep_compiled_model(model, accelerators):
    _KEPT.append(on_compiled_model(model, accelerators))
    return len(_KEPT) - 1


def run_kept(number, inputs, signature):
    return _KEPT[number](inputs, signature)
