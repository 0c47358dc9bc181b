"""Launches the app's test once: writes the job, runs the team's test command, and reads what came back."""

import os
import re
import secrets
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from litepick.config.target import TargetSettings
from litepick.core.errors import TargetError
from litepick.core.redact import scrub
from litepick.core.wording import plain_line
from litepick.core.worker import is_accident
from litepick.targets.app.job import Task, job_in
from litepick.targets.app.place import Place
from litepick.targets.app.result import Missing, Result, read_result
from litepick.targets.bench import LinkDropped, TargetAbsent
from litepick.targets.connections.local import LocalConnection
from litepick.targets.lock import exclusive_use

_RESULT_FILES = "litepick-result*"
# The command's output goes to a file, since it may hold megabytes of tensors and must survive if the command is killed.
_WITH_OUTPUT_TO = 'file=$1; shift; exec env "$@" >"$file" 2>&1'
_TAIL_BYTES = 50_000
_MAX_DETAIL_CHARS = 400
# This matches how xcodebuild, the compilers, gcloud and Gradle mark the cause of a failure. Their last lines say only
# that they failed.
_CAUSE = re.compile(
    r"^(?:.*\b(?:error|ERROR):|e: |\* What went wrong:\n|Testing failed:\n).+(?:\n *> .+)*", re.MULTILINE
)


@dataclass(frozen=True)
class Launch:
    result: Result
    failed: bool  # the command did not exit with 0, which is how it must report that the app died
    interrupted: bool  # the command was ended from outside, or at its time limit


def launch(name: str, settings: TargetSettings, place: Place, tasks: Sequence[Task]) -> Launch:
    job_id, folder = secrets.token_hex(8), Path(settings.folder or "").expanduser()
    # Targets that share an app share its job folder and its build.
    with (
        exclusive_use(name, f"app sources {folder.resolve()}"),
        job_in(folder / place.job, job_id, tasks, place.platform, settings.launch_s),
        tempfile.TemporaryDirectory(prefix="litepick-") as scratch,
    ):
        output, downloads = Path(scratch, "output.txt"), Path(scratch, "results")
        downloads.mkdir()
        output.touch()
        folders = [downloads, *([Path(settings.results).expanduser()] if settings.results else [])]
        earlier = _result_files(folders)
        code = _run(settings, tasks, output, {"LITEPICK_LAUNCH": job_id, "LITEPICK_RESULTS": str(downloads)})
        printed = scrub(_tail(output), settings.command)
        print(printed, file=sys.stderr)  # to the stage's log
        fresh = sorted(file for file, _ in _result_files(folders) - earlier)
        try:
            result = read_result([output, *fresh], job_id, len(tasks))
        except Missing:
            raise _why_missing(code, printed, place) from None
    return Launch(result, failed=code != 0, interrupted=code is None or is_accident(code))


def _run(settings: TargetSettings, tasks: Sequence[Task], output: Path, variables: dict[str, str]) -> int | None:
    """Runs the command and returns its exit code, or None if the time ran out or its supervisor was killed."""
    if settings.serial:
        variables = variables | {"ANDROID_SERIAL": settings.serial}
    longest = [task.planned_s + task.limit_s for task in tasks]
    limit_s = settings.wait_s + min(sum(longest), settings.launch_s + max(longest, default=0))
    assignments = [f"{key}={value}" for key, value in variables.items()]
    words = ["sh", "-c", _WITH_OUTPUT_TO, "sh", str(output), *assignments, *settings.command]
    try:
        return LocalConnection().run(words, limit_s).exit_code
    except LinkDropped:
        return None


def _result_files(folders: Sequence[Path]) -> set[tuple[Path, int]]:
    """Returns each result file with its ctime. Unlike the modification time, a download cannot set that back."""
    files = (file for folder in folders for file in folder.rglob(_RESULT_FILES))
    return {(file, file.stat().st_ctime_ns) for file in files if file.is_file()}


def _tail(output: Path) -> str:
    with output.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        lines = file.read().decode(errors="replace").splitlines()
    return "\n".join(line for line in lines if line.strip() and "<litepick " not in line)


def _why_missing(code: int | None, printed: str, place: Place) -> TargetError:
    """Returns the error for a launch that gave no result.

    An absent phone and a failed build look alike from here, so an optional target is skipped for either.
    """
    if code == 0:
        return TargetError(
            f"The command succeeded, but no result came back. Check that it runs LitepickMeasureTest, that the tests "
            f"are built with {place.job}, and that it prints the result or fetches it into `results`."
        )
    if code is None:
        return TargetAbsent("The command gave no result in time. If its build or its queue is slow, raise `wait_s`.")
    cause = _CAUSE.search(printed)
    detail = " ".join(plain_line(cause[0] if cause else printed.rpartition("\n")[2]).split())[:_MAX_DETAIL_CHARS]
    return TargetAbsent(
        f"The command failed with exit code {code}, and no result came back: {detail.rstrip('.') or 'no output'}. "
        "Check that the app builds, and that the device is attached and unlocked."
    )
