"""Runs a model on the plain CPU or XNNPACK, through the Interpreter that apps use.

This is native code, so call it in the `Sandbox`.
"""

from functools import partial
from pathlib import Path

from litepick.backends import DEFAULT_CPU, PLAIN_CPU
from litepick.records.measurement import Round
from litepick.targets.bench import BenchJob, CandidateFailed, Proof
from litepick.targets.litert.stopwatch import Invoke, time_round
from litepick.tflite.placement import coverage_of, xnnpack_coverage
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session, bare_inference


def prove(job: BenchJob) -> Proof:
    model, xnnpack = Path(job.artifact.path), job.candidate.delegate == DEFAULT_CPU
    session = Session(model, job.signature, xnnpack=xnnpack, threads=threads_of(job))
    graph = read_graph(model)
    if xnnpack:
        coverage = xnnpack_coverage(session.interpreter, graph, job.signature)
        if coverage.delegated == 0:
            raise CandidateFailed("refused", f"XNNPACK took none of the {coverage.total} nodes")
    else:
        every_node = range(len(graph.subgraph(job.signature).nodes))
        coverage = coverage_of(graph, job.signature, every_node, "measured")
    return Proof(coverage, [session.run(sample) for sample in job.samples])


def time(job: BenchJob, seconds: float, min_runs: int) -> Round:
    return time_round(partial(_load, job), seconds, min_runs)


def threads_of(job: BenchJob) -> int:
    return int(job.candidate.options.get("threads") or 1)


def _load(job: BenchJob) -> Invoke:
    model, xnnpack = Path(job.artifact.path), job.candidate.delegate != PLAIN_CPU
    return bare_inference(model, job.signature, job.samples[0], xnnpack=xnnpack, threads=threads_of(job))
