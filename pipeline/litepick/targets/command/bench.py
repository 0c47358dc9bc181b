"""The bench that asks a program: `COMMAND job.json result.json`, once for each call."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from litepick.backends import backend_for, delegates_on
from litepick.config.target import TargetSettings
from litepick.core.errors import ManifestError, TargetError
from litepick.core.files import decode_text
from litepick.core.redact import scrub
from litepick.core.wording import plain_line
from litepick.core.worker import is_accident
from litepick.records.candidate import Candidate
from litepick.records.measurement import Device, Round
from litepick.targets.bench import BenchJob, CandidateFailed, Conditions, LinkDropped, Proof, TargetAbsent
from litepick.targets.benchmark_model.flags import as_words, delegate_flags
from litepick.targets.command.answers import coverage_in, round_in
from litepick.targets.command.protocol import CommandJob, CommandResult, ModelFile
from litepick.targets.command.tensors import read_outputs, write_samples
from litepick.targets.connections.base import KILLED, TimedOut
from litepick.targets.connections.local import LocalConnection
from litepick.targets.coreml.features import features_of
from litepick.tflite.graph import Graph
from litepick.tflite.reader import read_graph

_MAX_DETAIL_CHARS = 600


class _NoAnswer(TargetError):
    pass


class CommandBench:
    def __init__(self, name: str, settings: TargetSettings) -> None:
        self._name = name
        self._settings = settings
        self._reads_conditions = False
        self._timings_seen: set[tuple[Candidate, int]] = set()

    def identify(self) -> str:
        identity = self._ask_about_device("describe").id or " ".join(self._settings.command)
        return f"command {hashlib.sha256(identity.encode(errors='replace')).hexdigest()}"

    def open(self) -> Device:
        result = self._ask_about_device("describe")
        if result.device is None:
            raise TargetError("The command's answer to `describe` has no `device`. Add at least its platform.")
        device, offered = result.device, delegates_on(result.device.platform)
        if not device.delegates or not set(device.delegates) <= set(offered):
            raise TargetError(f"The command's `device.delegates` must list some of: {', '.join(offered)}.")
        for delegate in (*device.missing, *device.fixed_options):
            backend_for(delegate)  # refuses a mistyped name
        self._reads_conditions = result.reads_conditions
        missing = {name: "the command does not offer it" for name in offered if name not in device.delegates}
        missing |= {name: self._detail(why) for name, why in device.missing.items()}
        return device.model_copy(update={"missing": missing, "runtime": device.runtime and self._scrub(device.runtime)})

    def prove(self, job: BenchJob) -> Proof:
        graph = _graph_of(job)
        with _scratch_folder() as folder:
            result = self._ask_about_candidate("prove", job, folder, job.timeout_s * len(job.samples))
            coverage = coverage_in(result, job, graph)
            if result.outputs is None:
                return Proof(coverage, None)
            if len(result.outputs) != len(job.samples):
                raise CandidateFailed("failed", f"{len(result.outputs)} rows of outputs for {len(job.samples)} samples")
            tensors = graph.signatures[job.signature].outputs if graph else {}
            rows = [read_outputs(files, tensors, folder) for files in result.outputs]
            for feature in [] if graph else features_of(job.artifact)[1]:
                name = feature.source.name
                rows = [row | {name: feature.from_core_ml(row[name])} if name in row else row for row in rows]
            return Proof(coverage, rows)

    def time(self, job: BenchJob, seconds: float, min_runs: int) -> Round | None:
        with _scratch_folder() as folder:
            limit_s = job.timeout_s + seconds
            result = self._ask_about_candidate("time", job, folder, limit_s, seconds=seconds, min_runs=min_runs)
        round_ = round_in(result, job)
        # A saved timing that is given again is no new evidence, and counting it would make the noise look like zero.
        answer = (job.candidate, hash(round_ and round_.model_dump_json()))
        if answer in self._timings_seen:
            return None
        self._timings_seen.add(answer)
        return round_

    def conditions(self) -> Conditions:
        if not self._reads_conditions:
            return Conditions()
        try:
            result = self._ask_about_device("conditions")
        except _NoAnswer:
            return Conditions()  # one missing reading is no reason to fail the run
        return Conditions.plausible([result.temperature_c], result.battery_percent)

    def close(self) -> None:
        """Does nothing, since no process or file lasts from one call to the next."""

    def _ask_about_device(self, action: Literal["describe", "conditions"]) -> CommandResult:
        try:
            with _scratch_folder() as folder:
                return self._ask(CommandJob(action=action, target=self._name), folder, 0)
        except CandidateFailed as failure:
            kind = TargetAbsent if failure.outcome == "timed_out" else _NoAnswer
            raise kind(f"The command did not answer `{action}`: {failure.detail}. Check `command`.") from failure

    def _ask_about_candidate(
        self, action: Literal["prove", "time"], job: BenchJob, folder: Path, limit_s: float, **minimums: Any
    ) -> CommandResult:
        graph, candidate = _graph_of(job), job.candidate
        samples = job.samples if action == "prove" else job.samples[:1]
        question = CommandJob(
            action=action,
            target=self._name,
            candidate=candidate,
            model=_model_file(job),
            flags=_flags(job, graph) if graph else [],
            samples=write_samples(samples, graph.signatures[job.signature].inputs if graph else {}, folder),
            timeout_s=job.timeout_s,
            **minimums,
        )
        try:
            return self._ask(question, folder, limit_s)
        except TargetAbsent as error:
            raise LinkDropped(str(error)) from error  # the device answered earlier, so it is worth a retry

    def _ask(self, question: CommandJob, folder: Path, limit_s: float) -> CommandResult:
        job_file, result_file = folder / "job.json", folder / "result.json"
        question.write(job_file)
        words = [*self._settings.command, str(job_file), str(result_file)]
        try:
            finished = LocalConnection().run(words, limit_s + self._settings.wait_s)
        except TimedOut as error:
            # The program itself reports a model that times out, so this must be a queue or a service that stalled.
            raise CandidateFailed("timed_out", str(error), accident=True) from error
        if not result_file.is_file():
            died, code = finished.exit_code > KILLED, finished.exit_code
            detail = f"the command wrote no result: {self._scrub(finished.last_line)}"
            # A harness that runs the model itself can crash with it. Any other exit says nothing of the model.
            raise CandidateFailed("crashed" if died else "failed", detail, accident=not died or is_accident(code))
        try:
            result = CommandResult.read(result_file, decode_text)
        except ManifestError as error:
            raise CandidateFailed("failed", self._detail(str(error)), accident=True) from error
        return self._require_success(result)

    def _require_success(self, result: CommandResult) -> CommandResult:
        detail = self._detail(result.detail) or f"the command answered {result.status!r}"
        if result.status == "absent":
            raise TargetAbsent(detail)
        if result.status == "link_dropped":
            raise LinkDropped(detail)
        if result.status != "ok":
            raise CandidateFailed(result.status, detail)
        return result.model_copy(update={"log": result.log and self._scrub(result.log)})

    def _detail(self, text: str) -> str:
        return " ".join(plain_line(self._scrub(text)).split())[:_MAX_DETAIL_CHARS].rstrip(".")

    def _scrub(self, text: str) -> str:
        return scrub(text, self._settings.command)


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="litepick-") as folder:
        yield Path(folder)


def _graph_of(job: BenchJob) -> Graph | None:
    return read_graph(Path(job.artifact.path)) if job.artifact.format == "tflite" else None


def _flags(job: BenchJob, graph: Graph) -> list[str]:
    flags = delegate_flags(job.candidate.delegate, job.candidate.options, job.gpu_backend)
    return as_words({**flags, "signature_to_run_for": job.signature} if len(graph.signatures) > 1 else flags)


def _model_file(job: BenchJob) -> ModelFile:
    entry = job.artifact
    inputs, outputs = ([], []) if entry.format == "tflite" else features_of(entry)
    return ModelFile(
        path=str(Path(entry.path).absolute()),
        sha256=entry.sha256,
        format=entry.format,
        signature=job.signature,
        is_later_entry_point=job.is_later_entry_point,
        features={feature.source.name: feature.converted.name for feature in (*inputs, *outputs)},
    )
