"""Running a program on a machine so that it outlives neither its time limit, the link, nor litepick."""

import contextlib
import os
import re
import secrets
import signal
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from litepick.core.errors import TargetError
from litepick.core.redact import redact
from litepick.core.wording import plain_line
from litepick.targets.bench import LinkDropped
from litepick.targets.connections.output import MAX_OUTPUT_BYTES, read_until_exit

COMMAND_S = 60.0  # for anything but a model or a transfer
TRANSFER_S = 1800.0
KILLED = 128  # a shell adds to this the number of the signal that killed a program
_GRACE_S = 5.0
_MAX_DETAIL = 400

# Nothing is written to the supervisor's input. It ends when the time is up, when the link drops and when litepick
# dies, however that happens, and then the watcher kills the program and its process group. The marks, in $0, cut
# off what a login script prints, and tell the program's exit code from adb's or ssh's own.
# The watcher first stops the supervisor, which would otherwise wake and kill it between two of its steps.
# One line, for the sake of login shells such as csh.
_SUPERVISOR = (
    'exec 3<&0; echo "$0"; "$@" </dev/null 3<&- & program=$!; '
    "{ read -r _ <&3; kill -s STOP $$; kill -9 $program; kill -9 -$$; kill -9 $$; } >/dev/null 2>&1 & watcher=$!; "
    'wait $program; code=$?; kill -9 $watcher; echo "$0 $code"'
)


class TimedOut(LinkDropped):
    """The program was killed at its time limit. Unless it ran a model, the machine is to blame."""


@dataclass(frozen=True)
class Finished:
    exit_code: int
    stdout: bytes
    stderr: bytes

    @property
    def text(self) -> str:
        return (self.stdout + b"\n" + self.stderr).decode(errors="replace").replace("\r", "").strip()

    @property
    def last_line(self) -> str:
        last = (self.stderr.strip() or self.stdout.strip()).rpartition(b"\n")[2].decode(errors="replace")
        return plain_line(redact(last)).strip()[:_MAX_DETAIL] or f"exit code {self.exit_code}"


class Connection(ABC):
    """Every call but `connect` may raise `LinkDropped`."""

    @abstractmethod
    def connect(self) -> str:
        """Connects, or connects again, and names the physical machine. Raises `TargetAbsent`."""

    @abstractmethod
    def push(self, source: Path, destination: str) -> None: ...

    @abstractmethod
    def _client(self, words: Sequence[str]) -> list[str]:
        """The command that makes the machine run `words`."""

    def pull(self, source: str) -> bytes:
        return self._succeed(["cat", source], TRANSFER_S, limit=None).stdout

    def run(self, words: Sequence[str], timeout_s: float = COMMAND_S, limit: int | None = MAX_OUTPUT_BYTES) -> Finished:
        mark = secrets.token_hex(8)
        try:
            client = run_client(self._client(["sh", "-c", _SUPERVISOR, mark, *words]), timeout_s, limit=limit)
        except TimedOut:
            if words != ["true"]:
                self.run(["true"])  # a dead link must not pass for a hung program
            raise
        # Android before 7 ends lines with CRLF.
        marked = re.search(rf"{mark}\r?\n(.*){mark} (\d+)\r?\n".encode(), client.stdout, re.DOTALL)
        if marked is None:
            raise LinkDropped(f"The link failed: {Finished(client.exit_code, b'', client.stderr).last_line}")
        return Finished(int(marked[2]), marked[1], client.stderr)

    def shell(self, script: str, *arguments: str) -> str:
        """What a script that must succeed prints. Values belong in `arguments`, where they stay text."""
        printed = self._succeed(["sh", "-c", script, "sh", *arguments], COMMAND_S).stdout
        return printed.decode(errors="replace").replace("\r", "").strip()

    def absolute(self, path: str) -> str:
        if path.startswith("/"):
            return path
        return self.shell('echo "$HOME"') + path[1:] if path.startswith("~/") else f"{self.shell('pwd')}/{path}"

    def _succeed(self, words: Sequence[str], timeout_s: float, limit: int | None = MAX_OUTPUT_BYTES) -> Finished:
        finished = self.run(words, timeout_s, limit)
        if finished.exit_code:
            raise TargetError(f"A command failed on the target: {finished.last_line}")
        return finished


def run_client(
    words: Sequence[str], timeout_s: float, stdin: IO[bytes] | None = None, limit: int | None = MAX_OUTPUT_BYTES
) -> Finished:
    """Runs a program on this machine. Unless `stdin` is given, its input stays open until the time is up."""
    pipe = subprocess.PIPE
    with subprocess.Popen(words, stdin=stdin or pipe, stdout=pipe, stderr=pipe, start_new_session=True) as process:
        try:
            stdout, stderr = read_until_exit(process, timeout_s, limit)
        except subprocess.TimeoutExpired:
            raise TimedOut(f"no answer within {timeout_s:g} s") from None
        finally:
            _end(process)
    return Finished(process.returncode, stdout, stderr)


def _end(process: subprocess.Popen[bytes]) -> None:
    if process.stdin:
        process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_S)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
