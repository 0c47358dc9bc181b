"""Decides whether a delegate ran inside the app.

No API there says so, and a delegate that takes no node throws no error. The proof is the runtime's own count of nodes,
if it logs one. Otherwise the outputs must differ from those of a control, which is the same file on the same device,
run as it would be if the delegate took nothing.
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
    """A candidate cannot be proved, because its control gave no outputs to compare with."""


class Evidence:
    """Remembers a hash of each candidate's outputs, and the facts that the runtime logs only once per process."""

    def __init__(self, platform: Platform) -> None:
        self._platform = platform
        self._outputs: dict[Candidate, bytes] = {}
        self._gpu_backend: GpuBackend | None = None
        self._xnnpack_stays_on = False

    def control_of(self, job: BenchJob) -> BenchJob | None:
        """Returns the job to compare this one's outputs with, or None if running without an error is proof enough."""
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
        """Returns the coverage, or None if the delegate is proved to have run but its nodes were not counted.

        Raises `CandidateFailed` if there is no proof. Call `note` for the job first.
        """
        self.refuse_fallback(job, printed)
        backend, log = backend_for(job.candidate.delegate), _parse_log(job, printed)
        named = (used for kernel, used in backend.compiled_model_kernels.items() if f"({kernel})" in printed)
        self._gpu_backend = next(named, None) or backend.gpu_backend_in(log) or self._gpu_backend
        if backend.name == PLAIN_CPU or _node_counts(job, log):
            coverage = read_coverage(log, read_graph(Path(job.artifact.path)), job.signature, backend.name)
            if coverage:
                return replace(coverage, gpu_backend=self._gpu_backend) if backend.on_gpu else coverage
        if not _node_counts(job, log) and (control := self.control_of(job)):
            self._require_difference(job, control)
        return None

    def refuse_fallback(self, job: BenchJob, printed: str) -> None:
        """Raises `CandidateFailed` if the log shows that the run was not on the delegate that was asked for.

        It is called for every load, since a driver can refuse a model that it took earlier.
        """
        backend, log = backend_for(job.candidate.delegate), _parse_log(job, printed)
        counts = _node_counts(job, log)
        others = [
            replacement for replacement in log.replacements if replacement.delegate not in (backend.tool_name, _FLEX)
        ]
        if backend.name == PLAIN_CPU:
            self._xnnpack_stays_on |= bool(log.find("Created TensorFlow Lite XNNPACK delegate"))
            if others or self._xnnpack_stays_on:
                raise CandidateFailed("unproven", "the runtime applied XNNPACK unasked, so this is not the plain CPU")
        elif log.find("Restored original execution plan|Failed to create a dispatch delegate kernel"):
            raise CandidateFailed("refused", "the delegate could not be applied, so the run was on the CPU")
        elif (counts or others) and not any(counts) and not backend.needs_compiled_file:
            raise CandidateFailed("refused", "the delegate took no node, so the run was on the CPU")

    def _require_difference(self, job: BenchJob, control: BenchJob) -> None:
        control_hash, control_name = self._outputs.get(control.candidate), describe(**dict(control.candidate))
        if control_hash is None:
            raise NoControl("unproven", f"the runtime logged no count of nodes, and {control_name} gave no outputs")
        if control_hash == self._outputs[job.candidate]:
            raise CandidateFailed(
                "unproven",
                f"the runtime logged no count of nodes, and the outputs are bit for bit those of {control_name}",
            )


def _parse_log(job: BenchJob, printed: str) -> Log:
    """Parses the log, after replacing LiteRT 2's names for a delegate's kernels with the name that `Log` knows."""
    backend = backend_for(job.candidate.delegate)
    for kernel in backend.compiled_model_kernels if backend.tool_kernel else ():
        printed = printed.replace(f"({kernel})", f"({backend.tool_kernel})")
    return Log(_SWIFT_PREFIX.sub("", printed))


def _node_counts(job: BenchJob, log: Log) -> list[int]:
    name = backend_for(job.candidate.delegate).tool_name
    return [replacement.nodes for replacement in log.replacements if replacement.delegate == name]
