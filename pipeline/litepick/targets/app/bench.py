"""The bench that runs litepick's test in the team's app.

To prove a job is to show that its delegate really ran. That may need a control, which is the same file run as it would
be if the delegate took nothing (see evidence.py). A stretch is one unbroken period of timing.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from litepick.backends import CPU_PATHS, DEFAULT_CPU, PLAIN_CPU, backend_for, delegates_on
from litepick.config.measure import MeasureSettings
from litepick.config.target import TargetSettings
from litepick.core.errors import TargetError
from litepick.core.redact import scrub
from litepick.core.terminal import say
from litepick.core.wording import plain_line
from litepick.records.measurement import CurvePoint, Device, Round
from litepick.records.names import Delegate, Options
from litepick.targets.app.evidence import Evidence, NoControl
from litepick.targets.app.job import Task
from litepick.targets.app.launch import Launch, launch
from litepick.targets.app.place import place_in
from litepick.targets.app.result import Answer, Stretch
from litepick.targets.app.session import Reply, run_tasks
from litepick.targets.app.tensors import interface_of
from litepick.targets.batch import Findings
from litepick.targets.bench import BenchJob, CandidateFailed, Conditions, Proof
from litepick.targets.connections.adb import AdbConnection
from litepick.targets.rounds import round_of

T = TypeVar("T")

_STRETCH_S = 10
_MIN_STRETCHES = 8
_MAX_WARM_UP_S = 0.5  # the frequency governor takes tenths of a second to raise the processor's clock
_MIN_MS = 1e-6
_MAX_DETAIL_CHARS = 400
# The loaders use these phrases when the app lacks something, as opposed to the delegate refusing the model.
_UNAVAILABLE_PHRASES = ("this loader", "a library is missing", "it requires", "has no int8")


class AppBench:
    def __init__(self, name: str, settings: TargetSettings, *, compiled_model: bool, may_launch: bool = True) -> None:
        self._name = name
        self._settings = settings
        self._compiled_model = compiled_model
        self._may_launch = may_launch
        self._folder = Path(settings.folder or "").expanduser()
        self._launches = 0
        self._pending_rest_s = 0.0  # the pause that lets the device cool after the last sustained run

    def identify(self) -> str:
        self._place = place_in(self._folder)
        if self._settings.serial:
            # An `adb` target on the same phone has this identity too, so the two share a lock and take turns.
            return AdbConnection(self._settings.serial).connect()
        return f"app {self._folder.resolve()} {self._settings.command}"

    def open(self) -> Device:
        """Launches the test with no model to learn what the device is, which also shows a faulty set-up at once."""
        self._place = place_in(self._folder)
        platform = self._place.platform
        if not self._may_launch:
            return Device(platform=platform)
        self._device, self._evidence = self._launch([]).result.device, Evidence(platform)
        if self._device.platform != platform:
            raise TargetError(f"The result is from {self._device.platform}, and {self._folder} is for {platform}.")
        missing = {name: why for name in delegates_on(platform) if (why := self._why_unavailable(name))}
        delegates = [name for name in delegates_on(platform) if name not in missing]
        # The test cannot vary these options. Kotlin and Swift cannot set XNNPACK's `allow_fp16`.
        fixed: dict[Delegate, Options] = {DEFAULT_CPU: {"allow_fp16": False}}
        if self._compiled_model and platform == "android":
            fixed |= {name: dict.fromkeys(backend_for(name).compiled_model_lacks, False) for name in delegates}
        fields = {"delegates": delegates, "missing": missing, "fixed_options": fixed}
        return self._device.model_copy(update=fields | {"in_app": True, "runtime": "the app's own"})

    def prove_all(self, jobs: Sequence[BenchJob]) -> Findings[Proof]:
        """Proves the jobs, and tries those whose control gave no outputs once more at the end.

        Otherwise one killed control would fail every candidate that is compared with it.
        """
        to_retry = []
        for position, finding in self._prove_with_controls(jobs):
            if isinstance(finding, NoControl):
                to_retry.append(position)
            else:
                yield position, finding
        for retry, finding in self._prove_with_controls([jobs[position] for position in to_retry]):
            yield to_retry[retry], finding

    def _prove_with_controls(self, jobs: Sequence[BenchJob]) -> Findings[Proof]:
        positions = {}
        for position, job in enumerate(jobs):
            if refusal := interface_of(job).refusal:
                yield position, CandidateFailed("unavailable", refusal)
            else:
                positions[job.candidate] = position
        asked = [jobs[position] for position in positions.values()]
        controls = [
            control
            for control in map(self._evidence.control_of, asked)
            if control and not self._evidence.knows(control)
        ]
        # Controls run before the candidates that need them, and the plain CPU runs before anything has used XNNPACK.
        ordered = sorted(
            {job.candidate: job for job in (*controls, *asked)}.values(),
            key=lambda job: (
                job.candidate.delegate != PLAIN_CPU,
                job.candidate.delegate != DEFAULT_CPU,
                self._evidence.control_of(job) is not None,
            ),
        )
        for task_number, finding in self._run([Task(job) for job in ordered], self._proof):
            candidate = ordered[task_number].candidate
            if candidate in positions:
                yield positions[candidate], finding

    def time_all(self, jobs: Sequence[BenchJob], seconds: float, settings: MeasureSettings) -> Findings[Round]:
        tasks = [replace(_timing_task(job, 1, seconds, settings), min_runs=settings.min_runs) for job in jobs]
        return self._run(tasks, self._round)

    def sustain_all(
        self, jobs: Sequence[BenchJob], seconds: float, settings: MeasureSettings
    ) -> Findings[list[CurvePoint]]:
        stretches, tasks = max(math.ceil(seconds / _STRETCH_S), _MIN_STRETCHES), []
        for job in jobs:
            task = _timing_task(job, stretches, seconds / stretches, settings)
            tasks.append(replace(task, rest_s=self._pending_rest_s))
            self._pending_rest_s = min(seconds, settings.max_cool_s)
        return self._run(tasks, self._curve)

    def prove(self, job: BenchJob) -> Proof:
        return _single_finding(self.prove_all([job]))

    def time(self, job: BenchJob, seconds: float, min_runs: int) -> Round:
        return _single_finding(self.time_all([job], seconds, MeasureSettings(min_runs=min_runs)))

    def conditions(self) -> Conditions:
        """Returns no readings, because the test reads the sensors and waits for the device to cool by itself."""
        return Conditions()

    def close(self) -> None:
        """Does nothing, since no process or file lasts from one launch to the next."""

    def _why_unavailable(self, delegate: Delegate) -> str | None:
        backend, device = backend_for(delegate), self._device
        return backend.runtime_refusal(device.platform, self._compiled_model) or backend.tool_cannot_try(device)

    def _launch(self, tasks: Sequence[Task]) -> Launch:
        self._launches += 1
        count = len({task.job.candidate for task in tasks})
        work = f"with {count} of the candidates" if count else "to see what device it is"
        say(f"{self._name}: launch {self._launches} of the app's test, {work}")
        return launch(self._name, self._settings, self._place, tasks)

    def _run(self, tasks: Sequence[Task], read: Callable[[BenchJob, Answer, list[bytes]], T]) -> Findings[T]:
        failed = set()
        for position, reply in run_tasks(tasks, self._device, self._launch):
            job = tasks[position].job
            if job.candidate not in failed:
                try:
                    finding: T | CandidateFailed = read(job, *self._require_success(job, reply))
                except CandidateFailed as failure:
                    failed.add(job.candidate)
                    finding = failure
                yield position, finding

    def _require_success(self, job: BenchJob, reply: Reply) -> tuple[Answer, list[bytes]]:
        if isinstance(reply, CandidateFailed):
            raise reply
        answer = reply[0]
        if answer.status == "ok":
            return reply
        if answer.status == "timed_out":
            raise CandidateFailed("timed_out", f"it ran for longer than measure.timeout_s={job.timeout_s:g}")
        causes = " ".join(dict.fromkeys([answer.error, *_errors_in(answer.log)]))
        detail = " ".join(plain_line(scrub(causes)).split())[:_MAX_DETAIL_CHARS].rstrip(".")
        if answer.status == "not_started" and any(words in answer.error for words in _UNAVAILABLE_PHRASES):
            raise CandidateFailed("unavailable", detail)
        if answer.status == "not_started" and job.candidate.delegate not in CPU_PATHS:
            raise CandidateFailed("refused", f"the delegate could not be applied: {detail}")
        raise CandidateFailed("failed", detail)

    def _proof(self, job: BenchJob, answer: Answer, outputs: list[bytes]) -> Proof:
        rows = interface_of(job).decode(outputs, len(job.samples))
        self._evidence.note(job, outputs)
        return Proof(self._evidence.coverage(job, answer.log), rows)

    def _round(self, job: BenchJob, answer: Answer, _: list[bytes]) -> Round:
        stretch = self._stretches(job, answer)[0]
        return _round_of(stretch).model_copy(
            update={
                "runs": stretch.runs,
                "warmup_ms": answer.warmup_ms,
                "first_ms": next(iter(answer.warmup_ms), None),
                "load_ms": answer.load_ms,
                # The growth can be negative, because other memory may have been freed meanwhile.
                "peak_memory_mb": None if answer.memory_mb is None else max(answer.memory_mb, 0),
                "thermal_state": stretch.thermal_state,
                "saving_power": stretch.saving_power,
            }
        )

    def _curve(self, job: BenchJob, answer: Answer, _: list[bytes]) -> list[CurvePoint]:
        return [
            CurvePoint(
                seconds=round(stretch.seconds, 2),
                latency_ms=(figures := _round_of(stretch)).typical_ms,
                p95_ms=figures.p95_ms,
                temperature_c=Conditions.plausible([stretch.temperature_c], None).temperature_c,
                thermal_state=stretch.thermal_state,
            )
            for stretch in self._stretches(job, answer)
        ]

    def _stretches(self, job: BenchJob, answer: Answer) -> list[Stretch]:
        self._evidence.refuse_fallback(job, answer.log)
        if not answer.stretches:
            raise CandidateFailed("failed", "the test returned no timings")
        return answer.stretches


def _timing_task(job: BenchJob, stretches: int, seconds: float, settings: MeasureSettings) -> Task:
    return Task(
        job,
        stretches,
        seconds,
        warm_up_s=min(seconds, _MAX_WARM_UP_S),
        cool_within_c=settings.cool_within_c,
        max_cool_s=settings.max_cool_s,
    )


def _round_of(stretch: Stretch) -> Round:
    return round_of([max(sample, _MIN_MS) for sample in stretch.samples_ms])


def _errors_in(log: str) -> list[str]:
    """Returns the errors in the runtime's log.

    Swift's exception says only that no interpreter could be created, and the cause is printed.
    """
    return [line.partition(": ")[2] for line in log.splitlines() if line.startswith(("TensorFlow Lite Error", "ERROR"))]


def _single_finding(findings: Findings[T]) -> T:
    ((_, finding),) = findings
    if isinstance(finding, CandidateFailed):
        raise finding
    return finding
