"""The bench for a phone whose app is on LiteRT 2. Each round is a process of its own, and is proven anew."""

from pathlib import Path

from litepick.backends import backend_for, delegates_on
from litepick.backends.backend import Backend, Flags
from litepick.config.delegate import DelegateSettings
from litepick.config.target import TargetSettings
from litepick.core.errors import TargetError
from litepick.records.measurement import Device, Round
from litepick.records.names import Delegate
from litepick.targets.bench import BenchJob, CandidateFailed, Conditions, Proof
from litepick.targets.benchmark_model.flags import cache_token, one_run_flags, round_flags
from litepick.targets.benchmark_model.tool import Tool, install
from litepick.targets.litert_benchmark.files import TOOL, Files
from litepick.targets.litert_benchmark.inputs import input_flags
from litepick.targets.litert_benchmark.result import read_round
from litepick.targets.litert_benchmark.verdict import proven_coverage, require_clean_end
from litepick.targets.machine import Machine
from litepick.tflite.reader import read_graph

# The Kotlin loader asks for the same mode. Without it, the NPU's clock is left to the phone.
QUALCOMM_PERFORMANCE_MODE = "high_performance"
_RESULT = "result"
_NEEDED_FLAGS = ("use_npu", "result_file_path", "model_runtime_info_output_file")


class LiteRtBenchmarkBench:
    # These are set by `open`.
    _tool: Tool
    _files: Files

    def __init__(self, machine: Machine, settings: TargetSettings, runtime: str, *, download: bool = True) -> None:
        self._machine = machine
        self._settings = settings
        self._runtime = runtime
        self._download = download
        self._folders: dict[Delegate, str] = {}

    def identify(self) -> str:
        return self._machine.connection.connect()

    def open(self) -> Device:
        device, official = self._machine.open(), not self._settings.names_a_benchmark_model
        self._files, self._folders = Files(self._settings, self._runtime, device), {}
        if official and not self._download and not self._files.has_official_tool:
            return device.model_copy(update={"runtime": "LiteRT's benchmark_model, which the first run downloads"})
        self._tool, digest = install(self._machine, self._settings, lambda: self._files.official(TOOL))
        if lacking := self._tool.lacking(dict.fromkeys(_NEEDED_FLAGS)):
            raise TargetError(
                f"runtime.android is {self._runtime}, and {lacking}. Use LiteRT's own tool of that release, from "
                "litert/tools, or leave `benchmark_model` unset to download it."
            )
        backends = [backend_for(delegate) for delegate in delegates_on(device.platform)]
        reasons = {backend.name: self._why_unavailable(backend) for backend in backends}
        fields = {
            "runtime": f"LiteRT's benchmark_model sha256:{digest}" if digest else "LiteRT's benchmark_model",
            "runtime_release": self._runtime if official else self._settings.runtime,
            "delegates": [delegate for delegate, why in reasons.items() if not why],
            "missing": {delegate: why for delegate, why in reasons.items() if why},
            "fixed_options": {backend.name: dict.fromkeys(backend.compiled_model_lacks, False) for backend in backends},
        }
        return device.model_copy(update=fields)

    def prove(self, job: BenchJob) -> Proof:
        """Proves only the coverage, since the tool takes no samples and saves no outputs."""
        return self._run(job, one_run_flags(job.timeout_s), job.timeout_s)

    def time(self, job: BenchJob, seconds: float, min_runs: int) -> Round:
        store = self._machine.store
        runs, timeout_s = round_flags(seconds, min_runs, job.timeout_s)
        self._run(job, {**runs, "result_file_path": store.scratch(_RESULT)}, timeout_s)
        return read_round(store.get_if_there(store.scratch(_RESULT)))

    def conditions(self) -> Conditions:
        return self._machine.conditions()

    def close(self) -> None:
        self._machine.close()

    def _why_unavailable(self, backend: Backend) -> str | None:
        if refusal := backend.runtime_refusal("android", True):
            return refusal
        if not backend.compiled_model_kernels:
            return "LiteRT 2's benchmark_model cannot leave XNNPACK out"
        lacking = self._tool.lacking(backend.compiled_model_flags(DelegateSettings().combinations(backend.name)[0]))
        return lacking or (self._files.lacking_for_npu() if backend.needs_compiled_file else None)

    def _run(self, job: BenchJob, runs: Flags, timeout_s: float) -> Proof:
        store, path = self._machine.store, Path(job.artifact.path)
        graph, libraries = read_graph(path), self._libraries(backend_for(job.candidate.delegate))
        info = store.scratch("runtime-info")
        flags = {
            "graph": store.put(path, job.artifact.sha256),
            "signature_to_run_for": job.signature,
            "num_threads": job.candidate.options["threads"],
            **self._accelerator_flags(job, libraries),
            **self._if_supported(input_flags(job, graph)),
            **runs,
            "model_runtime_info_output_file": info,
        }
        log, exit_code = self._tool.run(flags, timeout_s, libraries)
        require_clean_end(log, exit_code)
        return Proof(proven_coverage(job, graph, log, store.get_if_there(info)), None)

    def _accelerator_flags(self, job: BenchJob, libraries: str) -> Flags:
        """Returns the flags that choose the accelerator. As in the app, the CPU runs the nodes that it leaves."""
        backend = backend_for(job.candidate.delegate)
        flags = dict(backend.compiled_model_flags(job.candidate.options, job.gpu_backend))
        if backend.needs_compiled_file:
            flags["dispatch_library_path"] = libraries
            flags |= self._if_supported({"qualcomm_htp_performance_mode": QUALCOMM_PERFORMANCE_MODE})
        # The proof fills the GPU's cache, so that timed rounds load as an app does after its first launch.
        if backend.on_gpu:
            cache = {"gpu_serialization_dir": self._machine.store.cache(), "gpu_model_cache_key": cache_token(job)}
            flags |= self._if_supported(cache)
        return flags

    def _if_supported(self, flags: Flags) -> Flags:
        return {} if self._tool.lacking(flags) else flags

    def _libraries(self, backend: Backend) -> str:
        """Returns the folder of the backend's libraries on the phone.

        They are sent when first needed, since most projects never use the NPU.
        """
        if backend.name not in self._folders:
            try:
                files = self._files.for_npu() if backend.needs_compiled_file else self._files.for_cpu_or_gpu()
            except TargetError as error:  # a download failed, and the next run tries it again
                raise CandidateFailed("unavailable", str(error), accident=True) from error
            self._folders[backend.name] = self._machine.store.put_named(backend.name, files)
        return self._folders[backend.name]
