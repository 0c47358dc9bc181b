"""Whether a delegate ran inside the app. No API there says so, and one that takes no node throws nothing.

The proof is the runtime's own count of nodes, where it logs one. Otherwise it is outputs that differ from those of a
control: the same file on the same device, run as it would be if the delegate took nothing.
"""

import hashlib
import re
from dataclasses import replace
from pathlib import Path

from litepick.backends import DEFAULT_CPU, PLAIN_CPU, backend_for, describe
from litepick.records.candidate import Candidate
from litepick.records.coverage import Coverage, GpuBackend
from litepick.records.names import Options, Platform
from litepick.targets.bench import BenchJob, CandidateFailed
from litepick.targets.benchmark_model.coverage import read_coverage
from litepick.targets.benchmark_model.log import Log
from litepick.tflite.reader import read_graph

_SWIFT_PREFIX = re.compile(r"^TensorFlow Lite Error: ", re.MULTILINE)
_FLEX = "TfLiteFlexDelegate"
_CPU_ONLY: Options = {"compute_units": "cpu_only", "allow_fp16": False}


class NoControl(CandidateFailed):
    """Its control gave no outputs to compare with."""


class Evidence:
    """It remembers what the runtime logs only once in a process, and the outputs of the controls."""

    def __init__(self, platform: Platform) -> None:
        self._platform = platform
        self._outputs: dict[Candidate, bytes] = {}
        self._gpu_backend: GpuBackend | None = None
        self._xnnpack_stays_on = False

    def control_of(self, job: BenchJob) -> BenchJob | None:
        """None where running at all is proof."""
        candidate, backend = job.candidate, backend_for(job.candidate.delegate)
        threads = {"threads": candidate.options.get("threads")}
        if backend.runs_converted_model:
            delegate, options = candidate.delegate, _CPU_ONLY
        elif not backend.on_cpu and not backend.needs_compiled_file:
            delegate, options = DEFAULT_CPU, threads | {"allow_fp16": False}
        # On iOS nothing logs XNNPACK's nodes, and the plain CPU may be XNNPACK too. But there the loader adds it as a
        # delegate of its own, which throws if it cannot be applied.
        elif candidate.delegate == DEFAULT_CPU and self._platform != "ios":
            delegate, options = PLAIN_CPU, threads
        else:
            return None
        control = Candidate(variant=candidate.variant, delegate=delegate, options=options)
        return None if control == candidate else replace(job, candidate=control, gpu_backend=None)

    def note(self, job: BenchJob, outputs: list[bytes]) -> None:
        self._outputs[job.candidate] = hashlib.sha256(b"".join(outputs)).digest()

    def knows(self, job: BenchJob) -> bool:
        return job.candidate in self._outputs

    def coverage(self, job: BenchJob, printed: str) -> Coverage | None:
        """After `note`. None is proof with no count. Raises `CandidateFailed` where there is none."""
        self.refuse_fallback(job, printed)
        backend, log = backend_for(job.candidate.delegate), _read(job, printed)
        named = (used for kernel, used in backend.compiled_model_kernels.items() if f"({kernel})" in printed)
        self._gpu_backend = next(named, None) or backend.gpu_backend_in(log) or self._gpu_backend
        if backend.name == PLAIN_CPU or _counts(job, log):
            found = read_coverage(log, read_graph(Path(job.artifact.path)), job.signature, backend.name)
            if found:
                return replace(found, gpu_backend=self._gpu_backend) if backend.on_gpu else found
        if not _counts(job, log) and (control := self.control_of(job)):
            self._require_difference(job, control)
        return None

    def refuse_fallback(self, job: BenchJob, printed: str) -> None:
        """For every load, since a driver can refuse later what it took at first."""
        backend, log = backend_for(job.candidate.delegate), _read(job, printed)
        counts = _counts(job, log)
        others = [one for one in log.replacements if one.delegate not in (backend.tool_name, _FLEX)]
        if backend.name == PLAIN_CPU:
            self._xnnpack_stays_on |= bool(log.find("Created TensorFlow Lite XNNPACK delegate"))
            if others or self._xnnpack_stays_on:
                raise CandidateFailed("unproven", "the runtime applied XNNPACK unasked, so this is not the plain CPU")
        elif log.find("Restored original execution plan|Failed to create a dispatch delegate kernel"):
            raise CandidateFailed("refused", "the delegate could not be applied, so the run was on the CPU")
        elif (counts or others) and not any(counts) and not backend.needs_compiled_file:
            raise CandidateFailed("refused", "the delegate took no node, so the run was on the CPU")

    def _require_difference(self, job: BenchJob, control: BenchJob) -> None:
        theirs, other = self._outputs.get(control.candidate), describe(**dict(control.candidate))
        if theirs is None:
            raise NoControl("unproven", f"the runtime logged no count of nodes, and {other} gave no outputs")
        if theirs == self._outputs[job.candidate]:
            raise CandidateFailed(
                "unproven", f"the runtime logged no count of nodes, and the outputs are bit for bit those of {other}"
            )


def _read(job: BenchJob, printed: str) -> Log:
    """LiteRT 2's names for a delegate's nodes become the earlier one, which `Log` knows."""
    backend = backend_for(job.candidate.delegate)
    for kernel in backend.compiled_model_kernels if backend.tool_kernel else ():
        printed = printed.replace(f"({kernel})", f"({backend.tool_kernel})")
    return Log(_SWIFT_PREFIX.sub("", printed))


def _counts(job: BenchJob, log: Log) -> list[int]:
    name = backend_for(job.candidate.delegate).tool_name
    return [one.nodes for one in log.replacements if one.delegate == name]
