"""Runs a library in the Python that `model.python` names, which need not have litepick. See child_main.py."""

import subprocess
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from litepick.core.errors import ConfigError
from litepick.core.lifetime import signal_when_parent_dies
from litepick.core.worker import WorkerFailed, describe_exit
from litepick.records.rows import Array
from litepick.sources.environment import child_environment, python_for

ALSO_DEPENDS_ON = ("child_main.py",)  # for the stages' fingerprints


PackedArray = tuple[str, list[int], bytes]  # dtype, shape and values, since only built-in types are sent


def to_packed(array: Array) -> PackedArray:
    return array.dtype.name, list(array.shape), array.tobytes()


def from_packed(packed: PackedArray) -> Array:
    dtype, shape, values = packed
    return np.frombuffer(values, dtype).reshape(shape)


class ChildError(Exception):
    """The library raised an error. The text is its type and its whole message."""


class ChildProgram(NamedTuple):
    package: Path  # the folder that defines `Host`
    library: str  # what messages call the library, such as PyTorch
    requirement: str  # what to give `pip install` in an environment of the user's
    # The message for litepick's own Python, if that lacks the library. `{cause}` stands for the error.
    not_installed: str


class ChildProcess:
    """A process that is started inside a `Worker`. It shares the worker's time limit and log, and ends with it."""

    def __init__(self, program: ChildProgram, python: str | None) -> None:
        self._program, self._python = program, python
        self._pipe, theirs = Pipe()
        main = Path(__file__).with_name("child_main.py")
        with theirs:
            try:
                self._process = subprocess.Popen(
                    [python_for(python), "-u", main, program.package, str(theirs.fileno())],
                    env=child_environment(),
                    pass_fds=[theirs.fileno()],
                    preexec_fn=signal_when_parent_dies,
                )
            except OSError as error:
                raise ConfigError(
                    f"model.python: cannot run {python}: {error.strerror}. Give the Python of an environment that "
                    f"has {program.requirement}, such as ../training/.venv/bin/python."
                ) from error

    def __del__(self) -> None:
        if process := getattr(self, "_process", None):
            process.kill()
            process.wait()

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            self._pipe.send((method, arguments))
            status, result = self._pipe.recv()
        except (EOFError, ConnectionError):
            ending = describe_exit(self._process.wait())
            raise WorkerFailed("crashed", f"in {self._program.library}, {ending}") from None
        if status == "not_installed":
            raise self._not_installed(result.partition("\n")[0].rstrip("."))
        if status == "failed":
            raise ChildError(result)
        return result

    def _not_installed(self, cause: str) -> ConfigError:
        if self._python:
            requirement = self._program.requirement
            return ConfigError(
                f"model.python: {self._python} cannot import {requirement} ({cause}). "
                f"Run `pip install {requirement}` in that environment."
            )
        return ConfigError(self._program.not_installed.format(cause=cause))
