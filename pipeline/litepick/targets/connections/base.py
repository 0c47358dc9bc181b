"""Runs a program on a machine, and kills it when its time is up, when the link drops, or when litepick dies."""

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

COMMAND_S = 60.0  # the time limit for everything except running a model or copying a file
TRANSFER_S = 1800.0
KILLED = 128  # a shell adds to this the number of the signal that killed a program
_GRACE_S = 5.0
_MAX_DETAIL_CHARS = 400

# The supervisor is a shell script that runs the program beside a watcher. The watcher reads the supervisor's input, to
# which nothing is ever written. That input closes when the time is up, when the link drops, or when litepick dies in
# any way, and the watcher then kills the program and its process group. It first stops the supervisor, which would
# otherwise wake up and kill the watcher halfway through. A random mark, passed in $0, is printed before and after the
# program's output. That separates the output from what a login script prints, and the program's exit code from that of
# adb or ssh. The script is one line, because login shells such as csh need that.
_SUPERVISOR = (
    'exec 3<&0; echo "$0"; "$@" </dev/null 3<&- & program=$!; '
    "{ read -r _ <&3; kill -s STOP $$; kill -9 $program; kill -9 -$$; kill -9 $$; } >/dev/null 2>&1 & watcher=$!; "
    'wait $program; code=$?; kill -9 $watcher; echo "$0 $code"'
)


class TimedOut(LinkDropped):
    """The program was killed at its time limit. That is the machine's fault, unless the program was running a model."""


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
        return plain_line(redact(last)).strip()[:_MAX_DETAIL_CHARS] or f"exit code {self.exit_code}"


class Connection(ABC):
    """A way to run programs on one machine. Every call except `connect` may raise `LinkDropped`."""

    @abstractmethod
    def connect(self) -> str:
        """Connects, or connects again, and returns a name for the physical machine. Raises `TargetAbsent`."""

    @abstractmethod
    def push(self, source: Path, destination: str) -> None: ...

    @abstractmethod
    def _client(self, words: Sequence[str]) -> list[str]:
        """Returns the local command that makes the machine run `words`."""

    def pull(self, source: str) -> bytes:
        return self._run_checked(["cat", source], TRANSFER_S, limit=None).stdout

    def run(self, words: Sequence[str], timeout_s: float = COMMAND_S, limit: int | None = MAX_OUTPUT_BYTES) -> Finished:
        mark = secrets.token_hex(8)
        try:
            client = run_client(self._client(["sh", "-c", _SUPERVISOR, mark, *words]), timeout_s, limit=limit)
        except TimedOut:
            if words != ["true"]:
                self.run(["true"])  # raises if the link is dead, which must not be taken for a hung program
            raise
        # Android before 7 ends lines with CRLF.
        marked = re.search(rf"{mark}\r?\n(.*){mark} (\d+)\r?\n".encode(), client.stdout, re.DOTALL)
        if marked is None:
            raise LinkDropped(f"The link failed: {Finished(client.exit_code, b'', client.stderr).last_line}")
        return Finished(int(marked[2]), marked[1], client.stderr)

    def shell(self, script: str, *arguments: str) -> str:
        """Runs a script that must succeed, and returns what it prints.

        Pass values in `arguments`, where the shell does not interpret them.
        """
        printed = self._run_checked(["sh", "-c", script, "sh", *arguments], COMMAND_S).stdout
        return printed.decode(errors="replace").replace("\r", "").strip()

    def absolute(self, path: str) -> str:
        if path.startswith("/"):
            return path
        return self.shell('echo "$HOME"') + path[1:] if path.startswith("~/") else f"{self.shell('pwd')}/{path}"

    def _run_checked(self, words: Sequence[str], timeout_s: float, limit: int | None = MAX_OUTPUT_BYTES) -> Finished:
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
