"""Runs a model on LiteRT's GPU accelerator, on Vulkan or Metal.

This is native code, so call it in the `Sandbox`. The `gpu_log` module reads what it prints.
"""

from functools import partial
from pathlib import Path

from ai_edge_litert.compiled_model import CompiledModel, CpuOptions, GpuOptions, HardwareAccelerator, Options

from litepick.backends import backend_for
from litepick.records.measurement import Round
from litepick.records.rows import Row
from litepick.targets.bench import BenchJob, CandidateFailed
from litepick.targets.litert.cpu import threads_of
from litepick.targets.litert.stopwatch import Invoke, time_round
from litepick.tflite.compiled_session import CompiledSession, unpassable_tensor
from litepick.tflite.graph import Graph, Subgraph, new_node
from litepick.tflite.reader import read_graph
from litepick.tflite.tensor import NEW, Tensor

_GPU_THEN_CPU = HardwareAccelerator.GPU | HardwareAccelerator.CPU


def _compiled(job: BenchJob) -> CompiledSession:
    path = Path(job.artifact.path)
    if tensor := unpassable_tensor(read_graph(path).signatures[job.signature]):
        raise CandidateFailed("unavailable", f"LiteRT's Python API cannot pass {tensor}")
    options = Options(
        _GPU_THEN_CPU,
        cpu_options=CpuOptions(num_threads=threads_of(job)),
        gpu_options=GpuOptions(enforce_f32=not backend_for(job.candidate.delegate).uses_fp16(job.candidate.options)),
    )
    try:
        return CompiledSession(path, job.signature, options)
    except RuntimeError:
        raise CandidateFailed("refused", "the GPU accelerator could not be applied") from None


def run(job: BenchJob) -> list[Row]:
    """Runs each sample from a fresh state, which for a model with variables means compiling it again."""
    graph = read_graph(Path(job.artifact.path))
    if any(node.op == "VAR_HANDLE" for node in graph.all_nodes()):
        return [_compiled(job).run(sample) for sample in job.samples]
    model = _compiled(job)
    return [model.run(sample) for sample in job.samples]


def time(job: BenchJob, seconds: float, min_runs: int) -> Round:
    return time_round(partial(_load, job), seconds, min_runs)


def choose_adapter() -> None:
    """Compiles a tiny model, because the runtime logs the name of its adapter only when it compiles something."""
    CompiledModel.from_buffer(_smallest_model(), options=Options(_GPU_THEN_CPU))


def _load(job: BenchJob) -> Invoke:
    model = _compiled(job)
    model.feed(job.samples[0])
    return model.invoke


def _smallest_model() -> bytes:
    from litepick.tflite.writer import graph_bytes

    x, y = (Tensor(NEW, name, "float32", (1, 4)) for name in "xy")
    return graph_bytes(Graph((Subgraph.of([new_node("RELU", [x], [y])], [x], [y]),)))
