"""Decides what a program's answer proves, by the same rules that apply to `benchmark_model` itself."""

from litepick.backends import PLAIN_CPU
from litepick.records.coverage import Coverage
from litepick.records.measurement import Round
from litepick.targets.bench import BenchJob, CandidateFailed
from litepick.targets.benchmark_model.coverage import read_coverage
from litepick.targets.benchmark_model.log import Log
from litepick.targets.benchmark_model.verdict import proven_round
from litepick.targets.command.protocol import CommandResult, Timing
from litepick.targets.rounds import round_of
from litepick.tflite.graph import Graph


def coverage_in(result: CommandResult, job: BenchJob, graph: Graph | None) -> Coverage | None:
    delegate, nodes = job.candidate.delegate, result.nodes
    if result.log is not None and graph:
        log = Log(result.log)
        proven_round(log, delegate, gpu_backend=job.gpu_backend)
        return read_coverage(log, graph, job.signature, delegate)
    if nodes is None:
        if delegate != PLAIN_CPU and not result.evidence:
            raise CandidateFailed("unproven", "the command gave no `log`, `nodes` or `evidence`")
        return None
    if nodes.delegated > nodes.total:
        raise CandidateFailed("unproven", f"the command counted {nodes.delegated} of {nodes.total} nodes")
    if delegate == PLAIN_CPU:
        return Coverage("measured", nodes.total, nodes.total)
    if not nodes.delegated:
        raise CandidateFailed("refused", "the delegate took no node, so the run was on the CPU")
    return Coverage("measured", nodes.delegated, nodes.total, nodes.partitions)


def round_in(result: CommandResult, job: BenchJob) -> Round | None:
    if result.log is not None and job.artifact.format == "tflite":
        return proven_round(Log(result.log), job.candidate.delegate, gpu_backend=job.gpu_backend)
    return _round_of_timing(result.timing) if result.timing else None


def _round_of_timing(timing: Timing) -> Round:
    if timing.samples_ms:
        others = timing.model_dump(include={"load_ms", "first_ms", "peak_memory_mb"})
        return round_of(timing.samples_ms).model_copy(update=others)
    if timing.typical_ms is None or not timing.runs:
        raise CandidateFailed("failed", "the command's `timing` needs `samples_ms`, or `typical_ms` and `runs`")
    return Round(**timing.model_dump())
