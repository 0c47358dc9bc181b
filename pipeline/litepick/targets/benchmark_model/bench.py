"""The bench for any machine that can run `benchmark_model`. Each sample and each round is a process of its own."""

from dataclasses import replace
from pathlib import Path

from litepick.backends import DEFAULT_CPU, backend_for, delegates_on
from litepick.backends.backend import Flags
from litepick.config.target import TargetSettings
from litepick.core.errors import TargetError
from litepick.records.coverage import Coverage
from litepick.records.measurement import Device, Round
from litepick.targets.bench import BenchJob, CandidateFailed, Conditions, Proof
from litepick.targets.benchmark_model.coverage import read_coverage
from litepick.targets.benchmark_model.download import is_downloaded, official_binary
from litepick.targets.benchmark_model.flags import (
    USE_DEFAULT_CPU,
    cache_token,
    delegate_flags,
    one_run_flags,
    round_flags,
)
from litepick.targets.benchmark_model.inputs import input_flags
from litepick.targets.benchmark_model.log import Log
from litepick.targets.benchmark_model.outputs import OutputReader
from litepick.targets.benchmark_model.tool import Tool, install
from litepick.targets.benchmark_model.verdict import proven_round
from litepick.targets.machine import Machine
from litepick.tflite.graph import Graph
from litepick.tflite.reader import read_graph

_OUTPUTS = "outputs"
_NEEDS_A_MAC_BUILD = "it needs a benchmark_model built for Apple silicon: set `installed_benchmark_model`"


class BenchmarkModelBench:
    _tool: Tool  # set by `open`

    def __init__(self, machine: Machine, settings: TargetSettings, *, download: bool = True) -> None:
        self._machine = machine
        self._settings = settings
        self._download = download
        self._outputs = OutputReader()

    def identify(self) -> str:
        return self._machine.connection.connect()

    def open(self) -> Device:
        device = self._machine.open()
        official = not self._settings.names_a_benchmark_model
        if official and device.platform == "macos":
            # There is no official build, and the converted Core ML model needs none.
            return device.model_copy(update={"missing": dict.fromkeys(delegates_on("macos"), _NEEDS_A_MAC_BUILD)})
        if official and not self._download and not is_downloaded(device, self._settings.download_from):
            return device.model_copy(update={"runtime": "benchmark_model, which the first run downloads"})
        site = self._settings.download_from
        self._tool, digest = install(self._machine, self._settings, lambda: official_binary(device, site))
        if not self._has_flag(USE_DEFAULT_CPU):
            raise TargetError(
                f"This benchmark_model has no --{USE_DEFAULT_CPU}, so it is LiteRT 2's tool of that name, or from "
                "before 2020. Use TensorFlow Lite's, from tflite/tools/benchmark. For an app on LiteRT 2, set "
                "runtime.android."
            )
        runtime = f"benchmark_model sha256:{digest}" if digest else "benchmark_model"
        release = "TensorFlow's nightly build" if self._settings.uses_the_nightly else self._settings.runtime
        return self._tool.survey(device.model_copy(update={"runtime": runtime, "runtime_release": release}))

    def prove(self, job: BenchJob) -> Proof:
        store, graph = self._machine.store, read_graph(Path(job.artifact.path))
        inputs = [input_flags(graph, job.signature, sample, store.put_bytes) for sample in job.samples]
        # Outputs are saved only if the tool can take the samples. On inputs that it made up, there is nothing to
        # compare its outputs with.
        saving = (
            {"output_filepath": store.scratch(_OUTPUTS)} if all(inputs) and self._has_flag("output_filepath") else {}
        )
        coverage = self._coverage(job, graph, {**inputs[0], **saving})
        if not saving:
            return Proof(coverage, None)
        files = [store.get(store.scratch(_OUTPUTS))]
        for flags in inputs[1:]:
            self._run_once(job, graph, {**flags, **saving})
            files.append(store.get(store.scratch(_OUTPUTS)))
        return Proof(coverage, self._outputs.read(job, graph, files))

    def time(self, job: BenchJob, seconds: float, min_runs: int) -> Round:
        graph = read_graph(Path(job.artifact.path))
        runs, timeout_s = round_flags(seconds, min_runs, job.timeout_s)
        inputs = input_flags(graph, job.signature, job.samples[0], self._machine.store.put_bytes)
        flags = {**self._model_flags(job, graph), **inputs, **runs}
        log, exit_code = self._tool.run(flags, timeout_s)
        return proven_round(log, job.candidate.delegate, exit_code, job.gpu_backend)

    def conditions(self) -> Conditions:
        return self._machine.conditions()

    def close(self) -> None:
        self._machine.close()

    def _run_once(self, job: BenchJob, graph: Graph, flags: Flags) -> Log:
        once = one_run_flags(job.timeout_s)
        log, exit_code = self._tool.run({**self._model_flags(job, graph), **once, **flags}, job.timeout_s)
        proven_round(log, job.candidate.delegate, exit_code, job.gpu_backend)
        return log

    def _coverage(self, job: BenchJob, graph: Graph, flags: Flags) -> Coverage | None:
        """Runs the job once with these flags, and returns its coverage."""
        store, delegate = self._machine.store, job.candidate.delegate
        file = store.scratch("runtime-info")
        export: Flags = {"export_model_runtime_info": True, "model_runtime_info_output_file": file}
        exporting = all(map(self._has_flag, export))
        log = self._run_once(job, graph, {**flags, **export} if exporting else flags)
        runtime_info = store.get(file) if exporting and not log.find("Failed to generate model runtime info") else b""
        coverage = read_coverage(log, graph, job.signature, delegate, runtime_info)
        if coverage and coverage.share < 1 and delegate != DEFAULT_CPU and self._must_name_signature(job, graph):
            remark = "With several signatures, the nodes left over were timed without XNNPACK; an app may be faster."
            return replace(coverage, warnings=(*coverage.warnings, remark))
        return coverage

    def _model_flags(self, job: BenchJob, graph: Graph) -> Flags:
        delegate, options = job.candidate.delegate, job.candidate.options
        model = self._machine.store.put(Path(job.artifact.path), job.artifact.sha256)
        flags = {"graph": model, **delegate_flags(delegate, options, job.gpu_backend), **self._cache_flags(job)}
        if not self._must_name_signature(job, graph):
            return flags
        # Given a signature and --use_xnnpack=true, LiteRT 1.4 applies a default XNNPACK before any other delegate.
        if delegate == DEFAULT_CPU and backend_for(delegate).uses_fp16(options):
            raise CandidateFailed("unavailable", "benchmark_model may ignore fp16 on a model with several signatures")
        return flags | {"signature_to_run_for": job.signature, USE_DEFAULT_CPU: delegate == DEFAULT_CPU}

    def _cache_flags(self, job: BenchJob) -> Flags:
        """Returns the flags that cache a delegate's compiled model.

        The proof fills the cache, so that timed rounds load as an app does after its first launch, and leave the chip
        idle for less time.
        """
        if not (backend_for(job.candidate.delegate).caches_compilation and self._has_flag("delegate_serialize_dir")):
            return {}
        return {"delegate_serialize_dir": self._machine.store.cache(), "delegate_serialize_token": cache_token(job)}

    def _must_name_signature(self, job: BenchJob, graph: Graph) -> bool:
        """Whether the tool needs --signature_to_run_for.

        A build that has the flag insists on it for a model with several signatures. Without the flag, the tool runs the
        first subgraph.
        """
        insists = len(graph.signatures) > 1 and self._has_flag("signature_to_run_for")
        return insists or graph.subgraph(job.signature).index != 0

    def _has_flag(self, flag: str) -> bool:
        return flag in self._tool.flags
