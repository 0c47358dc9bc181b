"""Runs native code in a child process with a time limit, because converters and drivers can abort or hang."""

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
from litepick.core.importing import quick_imports
from litepick.core.lifetime import die_with_parent
from litepick.core.redact import redact
from litepick.core.terminal import terminal_descriptor

P = ParamSpec("P")
R = TypeVar("R")

_MAX_DETAIL_LENGTH = 600
# These are the words in which C++, the C library, TensorFlow and PyTorch report that memory ran out.
_OUT_OF_MEMORY = re.compile(r"std::bad_alloc|[Cc]an(?:not|'t) allocate memory|MemoryError|OOM when allocating")
_SIGNAL_EXIT_OFFSET = 128  # a shell reports a killed process as this plus the number of the signal
# A fork exits with this after it has sent its answer. It is not 0, because a library may call `exit(0)` on its own.
_ANSWERED_EXIT_CODE = 99
_CRASH_OUTPUT_TAIL = 2000  # how many characters at the end of a crashed process's output are searched for the cause


class WorkerFailed(LitepickError):
    """The call raised an unexpected exception, crashed its process, or ran out of time.

    `accident` is true if the cause was the machine's memory or load, or a signal from outside, and not the call itself.
    """

    def __init__(self, outcome: Literal["failed", "crashed", "timed_out"], detail: str, accident: bool = False) -> None:
        super().__init__(outcome, detail, accident)
        self.outcome = outcome
        self.detail = detail
        self.accident = accident

    def __str__(self) -> str:
        return self.detail


class Cancelled(BaseException):
    """The worker was cancelled by another thread. No handler of a failed call should catch this."""


class Worker:
    """A child process that runs function calls until it is closed. After a crash or a hang, a new one is started.

    Functions must be importable by name, and arguments and results must be picklable. If the call raises a
    `LitepickError` or finds the disk full, the same exception is raised in the parent. `output` holds everything that
    the last call printed. With `fork`, each call runs in a new fork of the child, so calls share only their imports.
    """

    def __init__(self, timeout_s: float, env: Mapping[str, str] | None = None, *, fork: bool = False) -> None:
        self._fork = fork
        self.timeout_s = timeout_s
        self.output = ""
        self._env = dict(env or {})
        self._is_cancelled = False
        self._child: tuple[subprocess.Popen[bytes], Connection, IO[bytes]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return cast(R, self._call(function, args, kwargs))
        except WorkerFailed as failure:
            if self._is_cancelled:
                raise Cancelled from None
            if failure.accident:
                note_accident(failure.detail)
            raise

    def _call(self, *call: Any) -> Any:
        process, pipe, printed = self._child or self._start()
        if self._is_cancelled:
            raise Cancelled
        try:
            pipe.send(call)
            answer = pipe.recv() if pipe.poll(self.timeout_s) else None
        except (EOFError, ConnectionError):
            process.wait()
            self._collect(printed)
            self.close()
            last_line = self.output.strip().rpartition("\n")[2][:_MAX_DETAIL_LENGTH]
            detail = describe_exit(process.returncode) + (last_line and f": {last_line}")
            out_of_memory = bool(_OUT_OF_MEMORY.search(self.output[-_CRASH_OUTPUT_TAIL:]))
            accident = is_accident(process.returncode) or out_of_memory
            raise WorkerFailed("crashed", detail, accident) from None
        self._collect(printed)
        if answer is None:
            self.close()
            raise WorkerFailed("timed_out", f"no answer within {self.timeout_s:g} s", accident=True)
        result, error, accidents = answer
        for noted_in_child in accidents:
            note_accident(noted_in_child)
        if error is not None:
            raise error
        return result

    def cancel(self) -> None:
        """Makes the call that another thread is in, and every later one, raise `Cancelled`."""
        self._is_cancelled = True
        if child := self._child:
            _kill_group(child[0])

    def close(self) -> None:
        if self._child is None:
            return
        process, pipe, printed = self._child
        self._child = None
        _kill_group(process)
        process.wait()
        pipe.close()
        printed.close()

    def _start(self) -> tuple[subprocess.Popen[bytes], Connection, IO[bytes]]:
        parent_end, child_end = Pipe()
        printed = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115 - `close` closes it
        terminal = terminal_descriptor()
        process = subprocess.Popen(
            # With -P, a user's numpy.py or select.py in the project folder cannot shadow a library.
            [
                sys.executable,
                "-P",
                "-u",
                "-c",
                f"import {__name__} as w; w.serve({child_end.fileno()}, {os.getpid()}, {self._fork})",
            ],
            env={**os.environ, **self._env},
            stdin=subprocess.DEVNULL,
            stdout=printed,
            stderr=printed,
            pass_fds=[child_end.fileno(), *([] if terminal is None else [terminal])],
            process_group=0,
        )
        child_end.close()
        parent_end.send(sys.path)
        self._child = (process, parent_end, printed)
        return self._child

    def _collect(self, printed: IO[bytes]) -> None:
        printed.seek(0)
        self.output = printed.read().decode(errors="replace")
        printed.truncate(0)
        if terminal_descriptor() is not None:
            sys.stderr.write(redact(self.output))


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def describe_exit(code: int) -> str:
    number = _signal_of(code)
    cause = signal.strsignal(number) if number in signal.valid_signals() else f"exit code {code}"
    return f"the process died ({cause}{', as when memory runs out' if number == signal.SIGKILL else ''})"


def is_accident(code: int) -> bool:
    """Returns whether this exit code means that the process was ended from outside."""
    return _signal_of(code) in (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGXCPU)


def _signal_of(code: int) -> int:
    """Returns the signal's number, from an exit code as `subprocess` or a shell reports it."""
    return -code if code < 0 else code - _SIGNAL_EXIT_OFFSET


def serve(descriptor: int, parent: int, fork: bool = False) -> None:
    """Runs in the child process: receives calls through the pipe, runs them, and sends back the answers."""
    die_with_parent(parent)
    pipe, server = Connection(descriptor), os.getpid()
    sys.path[:] = pipe.recv()
    with quick_imports():
        call = pipe.recv()  # imports the function's module
    while True:
        if not fork:
            pipe.send((*_attempt(*call), take_accidents()))
        elif os.fork() == 0:
            try:
                die_with_parent(server)
                pipe.send((*_attempt(*call), take_accidents()))
                os._exit(_ANSWERED_EXIT_CODE)
            finally:
                os._exit(1)
        elif (code := os.waitstatus_to_exitcode(os.wait()[1])) != _ANSWERED_EXIT_CODE:
            os._exit(code if code >= 0 else _SIGNAL_EXIT_OFFSET - code)
        call = pipe.recv()


def _attempt(function: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Any, Exception | None]:
    """Returns the function's result and None, or else None and the exception that the parent should raise."""
    try:
        return function(*args, **kwargs), None
    except LitepickError as error:
        traceback.print_exc()
        if _ran_out_of_memory(error):
            note_accident("memory ran out")
        return None, error
    except Exception as error:  # noqa: BLE001 - any error of a library is reported as a `WorkerFailed`
        # A full disk says nothing about the model, so it must stop the stage and not be stored as a result.
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return None, error
        traceback.print_exc()
        detail = " ".join(f"{type(error).__name__}: {error}".split())
        return None, WorkerFailed("failed", detail[:_MAX_DETAIL_LENGTH], _ran_out_of_memory(error))


def _ran_out_of_memory(error: BaseException | None) -> bool:
    return error is not None and (
        isinstance(error, MemoryError)
        or bool(_OUT_OF_MEMORY.search(f"{type(error).__name__}: {error}"))
        or _ran_out_of_memory(error.__cause__)
    )
