"""Decides whether a run proves its accelerator. The tool exits with 0 even if the CPU did a GPU's or an NPU's work.

Only the runtime's list of delegate nodes counts. `NPU accelerator registered` and `Fully accelerated` prove nothing.
"""

from dataclasses import replace

from litepick.backends import all_backends, backend_for
from litepick.core.worker import describe_exit, is_accident
from litepick.records.coverage import Coverage
from litepick.targets.bench import BenchJob, CandidateFailed
from litepick.targets.benchmark_model.coverage import coverage_of_nodes
from litepick.targets.benchmark_model.log import Log
from litepick.targets.benchmark_model.runtime_info import kernels_in
from litepick.targets.benchmark_model.verdict import reason_in
from litepick.targets.connections.base import KILLED
from litepick.tflite.graph import Graph

_BACKEND_OF = {kernel: backend for backend in all_backends().values() for kernel in backend.compiled_model_kernels}


def require_clean_end(log: Log, exit_code: int) -> None:
    if exit_code > KILLED:
        raise CandidateFailed("crashed", describe_exit(exit_code) + reason_in(log), is_accident(exit_code))
    if log.find(r".*Failed to create a dispatch delegate kernel"):
        raise CandidateFailed("refused", f"the NPU did not accept the file{reason_in(log)}")
    if exit_code and log.find(r".*Failed to compile model"):
        raise CandidateFailed("refused", f"the accelerator could not be applied{reason_in(log)}")
    if exit_code or log.find(r"Benchmarking failed|Run failed"):
        raise CandidateFailed("failed", f"benchmark_model failed{reason_in(log)}")


def proven_coverage(job: BenchJob, graph: Graph, log: Log, runtime_info: bytes) -> Coverage | None:
    """Returns the coverage, or raises `CandidateFailed` if the accelerator did not run.

    For the NPU it returns None, because each node there is a whole partition, and only the compiler can count the ops.
    """
    backend = backend_for(job.candidate.delegate)
    kernels = kernels_in(runtime_info, graph.subgraph(job.signature).index)
    if kernels is None:
        raise CandidateFailed("unproven", "the tool left no account of which accelerator ran which node")
    took_part = {_BACKEND_OF[kernel.name] for kernel in kernels if kernel.name in _BACKEND_OF}
    if others := sorted(other.title for other in took_part if other is not backend and not other.on_cpu):
        raise CandidateFailed("unproven", f"another accelerator took part: {', '.join(others)}")
    own = [kernel for kernel in kernels if kernel.name in backend.compiled_model_kernels and kernel.nodes]
    if not own and (backend.on_cpu or log.find("No operations will run on the GPU")):
        raise CandidateFailed("refused", "the delegate took no node, so the run was on the CPU")
    if not own:
        raise CandidateFailed("unproven", f"every node ran on the CPU, and none on {backend.title}{reason_in(log)}")
    if backend.needs_compiled_file:
        return None
    used = backend.compiled_model_kernels[own[0].name]
    if backend.on_gpu and job.gpu_backend and used != job.gpu_backend:
        raise CandidateFailed("unproven", f"it ran on {used or own[0].name}, and the app would use {job.gpu_backend}")
    nodes = [node for kernel in own for node in kernel.nodes]
    return replace(coverage_of_nodes(log, graph, job.signature, nodes, len(own)), gpu_backend=used)
