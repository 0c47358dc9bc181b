"""Writes the job folder that the app's test reads.

It holds job.json with the tasks, a manifest whose chain lists the candidates, their model files, and the samples.
"""

import hashlib
import json
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from litepick.core.errors import TargetError
from litepick.core.files import entries_under, files_under, is_litter
from litepick.records.names import Platform
from litepick.targets.app.place import KEEPER, KEEPER_TEXT
from litepick.targets.app.tensors import interface_of
from litepick.targets.bench import BenchJob

# The version of job.json and of the result. The Android and iOS tests in examples/ state it too.
VERSION = 1
_JOB_FILE = re.compile(r"\.gitignore|job\.json|manifest\.json|[0-9a-f]{16}\..+")


@dataclass(frozen=True)
class Task:
    """One load of one candidate. A task with no stretches runs each sample and returns the outputs."""

    job: BenchJob
    stretches: int = 0  # how many periods of timing to run, back to back
    seconds: float = 0  # the length of each stretch
    min_runs: int = 1
    warm_up_s: float = 0
    cool_within_c: float = 0
    max_cool_s: float = 0
    rest_s: float = 0  # the pause before the task, on a device with no temperature sensor

    @property
    def limit_s(self) -> float:
        """The time after which the test gives up on the task, not counting cooling."""
        runs = self.min_runs if self.stretches else len(self.job.samples)
        return self.job.timeout_s * runs + self.warm_up_s + self.stretches * self.seconds

    @property
    def planned_s(self) -> float:
        """The longest that the task takes, with cooling, if the model itself is quick."""
        return self.rest_s + self.max_cool_s + self.warm_up_s + self.stretches * self.seconds


@contextmanager
def job_in(folder: Path, job_id: str, tasks: Sequence[Task], platform: Platform, launch_s: float) -> Iterator[None]:
    """Writes the job into `folder`, and empties it afterwards so that the team's own test runs skip litepick's test."""
    _empty(folder)
    try:
        _write(folder, job_id, tasks, platform, launch_s)
        yield
    finally:
        _empty(folder)


def _empty(folder: Path) -> None:
    if others := [name for name in entries_under(folder) if not _JOB_FILE.fullmatch(name) and not is_litter(name)]:
        raise TargetError(f"litepick did not write {folder / others[0]}, and must empty that folder. Move the file.")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / KEEPER).write_text(KEEPER_TEXT)


def _write(folder: Path, job_id: str, tasks: Sequence[Task], platform: Platform, launch_s: float) -> None:
    jobs = {task.job.candidate: task.job for task in tasks}
    by_file = {job.artifact.name: job for job in jobs.values()}
    if jobs:
        manifest = {
            "schema_version": 1,  # each entry point is run by itself
            "model": {"signature": tasks[0].job.signature, "inputs": []},
            "artifacts": {name: _add_file(job, folder) for name, job in by_file.items()},
            "platforms": {platform: {"chain": [_step(job) for job in jobs.values()]}},
        }
        (folder / "manifest.json").write_text(json.dumps(manifest))
    timed_only = all(task.stretches for task in tasks)
    samples = {name: _add_samples(job, 1 if timed_only else None, folder) for name, job in by_file.items()}
    positions = {candidate: position for position, candidate in enumerate(jobs)}
    task_records = [
        {key: value for key, value in vars(task).items() if key != "job"}
        | {
            "step": positions[task.job.candidate],
            "samples": samples[task.job.artifact.name],
            "stateful": interface_of(task.job).stateful,
            "limit_s": task.limit_s,
            "planned_s": task.planned_s,
        }
        for task in tasks
    ]
    files = [name for name in files_under(folder) if name != KEEPER]
    job_json = {"version": VERSION, "id": job_id, "launch_s": launch_s, "files": files, "tasks": task_records}
    (folder / "job.json").write_text(json.dumps(job_json))


def _step(job: BenchJob) -> dict[str, Any]:
    delegate, options = job.candidate.delegate, job.candidate.options
    return {"delegate": delegate, "artifact": job.artifact.name, "options": options, "gpu_backend": job.gpu_backend}


def _add_file(job: BenchJob, folder: Path) -> dict[str, Any]:
    entry, interface = job.artifact, interface_of(job)
    origin, name = Path(entry.path), f"{entry.sha256[:16]}.{entry.format}"
    # Only the contents are copied, because files in DVC's cache are read-only or are links.
    if origin.is_dir():
        shutil.copytree(origin, folder / name, copy_function=shutil.copyfile, dirs_exist_ok=True)
    else:
        shutil.copyfile(origin, folder / name)
    return {
        "path": name,
        "format": entry.format,
        "sha256": entry.sha256,
        "bytes": (folder / name).stat().st_size,
        "soc": entry.soc,
        "inputs": [binding.model_dump() for binding in interface.inputs],
        "outputs": [binding.model_dump() for binding in interface.outputs],
    }


def _add_samples(job: BenchJob, count: int | None, folder: Path) -> list[dict[str, str]]:
    """Writes the first `count` samples, and returns the file name of each input of each sample.

    Files are named by their hash, so variants share them.
    """

    def add(data: bytes) -> str:
        name = f"{hashlib.sha256(data).hexdigest()[:16]}.bin"
        (folder / name).write_bytes(data)
        return name

    encode = interface_of(job).encode
    return [{name: add(data) for name, data in encode(sample).items()} for sample in job.samples[:count]]
