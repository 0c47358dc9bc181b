"""The bench of the machine that litepick runs on."""

import ctypes
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from litepick.backends import CPU_PATHS, delegates_on
from litepick.core.redact import scrub
from litepick.records.candidate import Candidate
from litepick.records.measurement import Device, Round
from litepick.records.names import Delegate, Options
from litepick.targets.bench import BenchJob, CandidateFailed, Conditions, LinkDropped, Proof
from litepick.targets.litert import cpu, gpu, gpu_log
from litepick.targets.litert.machine import describe_machine
from litepick.targets.litert.sandbox import Sandbox
from litepick.tflite.reader import read_graph

R = TypeVar("R")

# LiteRT's Python API has no switch for these.
_FIXED_OPTIONS: dict[Delegate, Options] = {"xnnpack": {"allow_fp16": False}, "gpu": {"sustained_speed": False}}
_ADAPTER_TIMEOUT_S = 30


class LiteRtBench:
    """The bench that runs models with LiteRT on this machine.

    With `gpu="auto"` it uses only a real GPU. `software` also allows one like lavapipe, which is never timed.
    """

    def __init__(self, gpu: Literal["auto", "software", "off"] = "auto") -> None:
        self._gpu = gpu
        self._software_gpu = False
        self._sandbox = Sandbox()
        self._memory_measured: set[Candidate] = set()

    def identify(self) -> str:
        return "local"

    def open(self) -> Device:
        machine = describe_machine()
        adapter = self._find_adapter()
        offered = list(CPU_PATHS)
        missing = {
            delegate: "it needs a benchmark_model built for Apple silicon: set `benchmark_model` in the target's file"
            for delegate in delegates_on(machine.platform)
            if delegate not in (*offered, "gpu")
        }
        if isinstance(adapter, str):
            missing["gpu"] = adapter
        else:
            offered.append("gpu")
            self._software_gpu = adapter.software
            machine = machine.model_copy(update={"gpu": adapter.name, "software_gpu": adapter.software})
        fixed = {delegate: options for delegate, options in _FIXED_OPTIONS.items() if delegate in offered}
        return machine.model_copy(update={"delegates": offered, "missing": missing, "fixed_options": fixed})

    def prove(self, job: BenchJob) -> Proof:
        _refuse_unsettable_options(job.candidate)
        timeout_s = job.timeout_s * (1 + len(job.samples) / 10)  # loading takes far longer than a sample
        if job.candidate.delegate != "gpu":
            return self._call(timeout_s, cpu.prove, job)
        outputs = self._call(timeout_s, gpu.run, job)
        graph = read_graph(Path(job.artifact.path))
        return Proof(gpu_log.read_coverage(self._sandbox.output, graph, job.signature), outputs)

    def time(self, job: BenchJob, seconds: float, min_runs: int) -> Round | None:
        _refuse_unsettable_options(job.candidate)
        on_gpu = job.candidate.delegate == "gpu"
        if on_gpu and self._software_gpu:
            return None
        # Peak memory never falls, so only a fresh process shows what a candidate itself uses. Where the sandbox cannot
        # fork, a fresh process is slow to start, so only a candidate's first round gets one.
        fresh = self._sandbox.forks or job.candidate not in self._memory_measured
        if fresh and not self._sandbox.forks:
            self._sandbox.close()
        self._memory_measured.add(job.candidate)
        job = replace(job, samples=job.samples[:1])
        round_ = self._call(job.timeout_s + seconds, gpu.time if on_gpu else cpu.time, job, seconds, min_runs)
        return round_ if fresh else round_.model_copy(update={"peak_memory_mb": None})

    def conditions(self) -> Conditions:
        # A processor's own sensor swings by tens of degrees in a moment, and says nothing of stored heat.
        return Conditions()

    def close(self) -> None:
        self._sandbox.close()

    def _call(self, timeout_s: float, function: Callable[..., R], job: BenchJob, *args: Any) -> R:
        try:
            return self._sandbox.call(timeout_s, function, job, *args)
        except CandidateFailed as failure:
            cause = gpu_log.first_error(self._sandbox.output)
            detail = f"{failure.detail}: {cause}" if job.candidate.delegate == "gpu" and cause else failure.detail
            raise CandidateFailed(failure.outcome, scrub(detail), failure.accident) from None

    def _find_adapter(self) -> gpu_log.Adapter | str:
        """Returns the GPU adapter to use, or a message that says why there is none."""
        if self._gpu == "off":
            return "the target's file has `gpu: off`"
        if sys.platform == "linux" and not _has_vulkan_loader():
            return "there is no Vulkan loader: install libvulkan1 and the GPU's Vulkan driver"
        try:
            self._sandbox.call(_ADAPTER_TIMEOUT_S, gpu.choose_adapter)
        except CandidateFailed as failure:
            if failure.accident and failure.outcome == "crashed":
                raise LinkDropped(failure.detail) from failure  # makes the caller try again
            if failure.outcome != "failed":
                return f"its driver does not start: {scrub(failure.detail)}"
        adapter = gpu_log.read_adapter(self._sandbox.output)
        if adapter is None:
            return "LiteRT finds no GPU: install its Vulkan driver, or a recent lavapipe with `gpu: software`"
        if adapter.software and self._gpu != "software":
            return f"{adapter.name} is a software adapter: set `gpu: software` to check coverage and accuracy on it"
        return adapter


def _refuse_unsettable_options(candidate: Candidate) -> None:
    for name, value in _FIXED_OPTIONS.get(candidate.delegate, {}).items():
        if candidate.options.get(name, value) != value:
            raise CandidateFailed("unavailable", f"LiteRT's Python API cannot set {name}")


def _has_vulkan_loader() -> bool:
    try:
        ctypes.CDLL("libvulkan.so.1")
    except OSError:
        return False
    return True
