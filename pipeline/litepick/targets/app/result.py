"""Reads the test's records: a `Hello`, then `begin` and an `Answer` for each task in order, then `end`.

A record is one line of JSON. An answer's raw outputs follow that line.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from litepick.core.errors import ManifestError, TargetError
from litepick.core.wording import printable
from litepick.records.base import Record
from litepick.records.measurement import Device, ThermalState
from litepick.targets.app.job import VERSION
from litepick.targets.app.lines import Run, find_runs

R = TypeVar("R", bound=Record)
Milliseconds = Annotated[float, Field(ge=0, le=1e9)]

_REINSTALL = "Put this release's test in the app with `litepick app --test-only`."


class Hello(Record):
    event: Literal["hello"]
    device: Device


class Stretch(Record):
    samples_ms: Annotated[list[Milliseconds], Field(min_length=1)]  # evenly thinned when there are many
    runs: Annotated[int, Field(ge=1, le=10**12)]
    seconds: Annotated[float, Field(ge=0, le=1e6)]  # from the start of the first stretch to the end of this one
    thermal_state: ThermalState | None = None
    temperature_c: float | None = None
    saving_power: bool = False


class Answer(Record):
    event: Literal["answer"]
    status: Literal["ok", "not_started", "failed", "timed_out"]
    error: str = ""
    log: str = ""  # what the runtime printed
    load_ms: Milliseconds | None = None
    memory_mb: float | None = None
    warmup_ms: list[Milliseconds] = []
    stretches: list[Stretch] = []
    sizes: list[Annotated[int, Field(ge=0)]] = []  # the size of each output, in bytes
    same_outputs: bool = False  # the outputs equal the last ones that were sent, so they are left out


class _Mark(Record):
    event: Literal["begin", "end"]


@dataclass(frozen=True)
class Result:
    device: Device
    answers: list[tuple[Answer, list[bytes]]]  # for the job's first tasks, each with its outputs
    in_task: bool  # the next task had begun
    ended: bool
    has_gap: bool  # later records came back, so the process did not stop here


class Missing(Exception):
    """The files hold no line of this job or of any other."""


def read_result(files: Iterable[Path], job_id: str, tasks: int) -> Result:
    """Returns the result of this job.

    Raises `Missing`, or `TargetError` if the result is of another job or cannot be read.
    """
    scanned = find_runs(files, job_id)
    if not scanned.runs:
        if not scanned.other_jobs:
            raise Missing
        raise TargetError(
            f"The result is of another job ({min(scanned.other_jobs)}, not {job_id}). The command must build the "
            "tests again on each launch, from the sources in `folder`, and fetch the result of that launch."
        )
    results = [_read_run(run, tasks) for run in scanned.runs]
    if len({result.device.model_dump_json() for result in results}) > 1:
        models = ", ".join(sorted(result.device.model or "unnamed" for result in results))
        raise TargetError(f"Several devices answered: {models}. Make the command name one, and add a target for each.")
    # A device farm may run a failed test again, so the run that answered the most tasks is used.
    return max(results, key=lambda result: len(result.answers))


def _read_run(run: Run, tasks: int) -> Result:
    records = run.records()
    if not records:
        raise TargetError("The result is cut: its first line is missing. Pass on the command's output unfiltered.")
    if (version := _version_in(records[0])) != VERSION:
        raise TargetError(f"The app's test is of version {version!r:.20}, and litepick reads {VERSION}. {_REINSTALL}")
    device = _parse(Hello, records[0]).device
    answers: list[tuple[Answer, list[bytes]]] = []
    outputs: list[bytes] = []
    has_gap = run.last_record > len(records)
    for position in range(1, len(records), 2):
        if _parse(_Mark, records[position]).event == "end":
            return Result(device, answers, in_task=False, ended=True, has_gap=False)
        if len(answers) == tasks:
            raise TargetError(f"The result answers more than the job's {tasks} tasks. {_REINSTALL}")
        if position + 1 == len(records):
            return Result(device, answers, in_task=True, ended=False, has_gap=has_gap)
        answer = _parse(Answer, records[position + 1])
        if answer.sizes and not answer.same_outputs:
            outputs = _split(records[position + 1].partition(b"\n")[2], answer.sizes)
        answers.append((answer, outputs if answer.sizes else []))
    return Result(device, answers, in_task=False, ended=False, has_gap=has_gap)


def _version_in(record: bytes) -> object:
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        return json.loads(record.partition(b"\n")[0])["version"]
    return "unknown"


def _parse(kind: type[R], record: bytes) -> R:
    try:
        return kind.parse(record.partition(b"\n")[0].decode(errors="replace"), "The test's result")
    except ManifestError as error:
        raise TargetError(f"{printable(str(error))} {_REINSTALL}") from error


def _split(data: bytes, sizes: list[int]) -> list[bytes]:
    if sum(sizes) != len(data):
        raise TargetError(f"The result announces {sum(sizes)} bytes of outputs, and has {len(data)}. {_REINSTALL}")
    return [data[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]
