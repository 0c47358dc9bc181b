"""Runs native code in a child process with a time limit: converters and drivers abort and hang."""

import contextlib
import errno
import os
import re
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection, Pipe
from typing import IO, Any, Literal, ParamSpec, Self, TypeVar, cast

from litepick.core.accidents import note_accident, take_accidents
from litepick.core.errors import LitepickError
from litepick.core.lifetime import die_with_parent
from litepick.core.redact import redact
from litepick.core.terminal import terminal_descriptor

P = ParamSpec("P")
R = TypeVar("R")

_MAX_DETAIL = 600
# As C++, the C library, TensorFlow and PyTorch report it.
_OUT_OF_MEMORY = re.compile(r"std::bad_alloc|[Cc]an(?:not|'t) allocate memory|MemoryError|OOM when allocating")
_KILLED = 128  # a shell adds this to the number of the signal
_ANSWERED = 99  # a fork's exit code; with 0, a library's own `exit` would pass for an answer


class WorkerFailed(LitepickError):
    """The call raised something unforeseen, killed its process, or ran out of time.

    An `accident` depends on the machine's memory or load, or on someone's signal, and not on what was asked.
    """

    def __init__(self, outcome: Literal["failed", "crashed", "timed_out"], detail: str, accident: bool = False) -> None:
        super().__init__(outcome, detail, accident)
        self.outcome = outcome
        self.detail = detail
        self.accident = accident

    def __str__(self) -> str:
        return self.detail


class Worker:
    """A child process that serves calls until it is closed, and starts afresh after a crash or a hang.

    Functions must be importable by name, and arguments and results picklable. A `LitepickError` or a full
    disk is raised here as it was there. `output` holds all that the last call printed. With `fork`, each call
    runs in a fresh fork of the child, which holds only the imports.
    """

    def __init__(self, timeout_s: float, env: Mapping[str, str] | None = None, *, fork: bool = False) -> None:
        self._fork = fork
        self.timeout_s = timeout_s
        self.output = ""
        self._env = dict(env or {})
        self._child: tuple[subprocess.Popen[bytes], Connection, IO[bytes]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return cast(R, self._call(function, args, kwargs))
        except WorkerFailed as failure:
            if failure.accident:
                note_accident(failure.detail)
            raise

    def _call(self, *call: Any) -> Any:
        process, pipe, printed = self._child or self._start()
        try:
            pipe.send(call)
            answer = pipe.recv() if pipe.poll(self.timeout_s) else None
        except (EOFError, ConnectionError):
            process.wait()
            self._collect(printed)
            self.close()
            last_words = self.output.strip().rpartition("\n")[2][:_MAX_DETAIL]
            detail = describe_exit(process.returncode) + (last_words and f": {last_words}")
            accident = is_accident(process.returncode) or bool(_OUT_OF_MEMORY.search(self.output[-2000:]))
            raise WorkerFailed("crashed", detail, accident) from None
        self._collect(printed)
        if answer is None:
            self.close()
            raise WorkerFailed("timed_out", f"no answer within {self.timeout_s:g} s", accident=True)
        result, error, accidents = answer
        for accident_there in accidents:
            note_accident(accident_there)
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        if self._child is None:
            return
        process, pipe, printed = self._child
        self._child = None
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        pipe.close()
        printed.close()

    def _start(self) -> tuple[subprocess.Popen[bytes], Connection, IO[bytes]]:
        ours, theirs = Pipe()
        printed = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115 - `close` closes it
        terminal = terminal_descriptor()
        process = subprocess.Popen(
            # -P: a user's numpy.py or select.py in the project folder must not shadow a library.
            [
                sys.executable,
                "-P",
                "-u",
                "-c",
                f"import {__name__} as w; w.serve({theirs.fileno()}, {os.getpid()}, {self._fork})",
            ],
            env={**os.environ, **self._env},
            stdin=subprocess.DEVNULL,
            stdout=printed,
            stderr=printed,
            pass_fds=[theirs.fileno(), *([] if terminal is None else [terminal])],
            process_group=0,
        )
        theirs.close()
        ours.send(sys.path)
        self._child = (process, ours, printed)
        return self._child

    def _collect(self, printed: IO[bytes]) -> None:
        printed.seek(0)
        self.output = printed.read().decode(errors="replace")
        printed.truncate(0)
        if terminal_descriptor() is not None:
            sys.stderr.write(redact(self.output))


def describe_exit(code: int) -> str:
    number = _signal_of(code)
    cause = signal.strsignal(number) if number in signal.valid_signals() else f"exit code {code}"
    return f"the process died ({cause}{', as when memory runs out' if number == signal.SIGKILL else ''})"


def is_accident(code: int) -> bool:
    """Whether the process was ended from outside."""
    return _signal_of(code) in (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGXCPU)


def _signal_of(code: int) -> int:
    """From an exit code as `subprocess` reports it, or as a shell does."""
    return -code if code < 0 else code - _KILLED


def serve(descriptor: int, parent: int, fork: bool = False) -> None:
    """The child's side."""
    die_with_parent(parent)
    pipe, server = Connection(descriptor), os.getpid()
    sys.path[:] = pipe.recv()
    while True:
        call = pipe.recv()
        if not fork:
            pipe.send((*_attempt(*call), take_accidents()))
        elif os.fork() == 0:
            try:
                die_with_parent(server)
                pipe.send((*_attempt(*call), take_accidents()))
                os._exit(_ANSWERED)
            finally:
                os._exit(1)
        elif (code := os.waitstatus_to_exitcode(os.wait()[1])) != _ANSWERED:
            os._exit(code if code >= 0 else _KILLED - code)


def _attempt(function: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Any, Exception | None]:
    try:
        return function(*args, **kwargs), None
    except LitepickError as error:
        traceback.print_exc()
        if _ran_out_of_memory(error):
            note_accident("memory ran out")
        return None, error
    except Exception as error:  # noqa: BLE001 - whatever a library raises becomes a finding
        # A full disk says nothing about the model, so it must never be stored as a finding.
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return None, error
        traceback.print_exc()
        detail = " ".join(f"{type(error).__name__}: {error}".split())
        return None, WorkerFailed("failed", detail[:_MAX_DETAIL], _ran_out_of_memory(error))


def _ran_out_of_memory(error: BaseException | None) -> bool:
    return error is not None and (
        isinstance(error, MemoryError)
        or bool(_OUT_OF_MEMORY.search(f"{type(error).__name__}: {error}"))
        or _ran_out_of_memory(error.__cause__)
    )
