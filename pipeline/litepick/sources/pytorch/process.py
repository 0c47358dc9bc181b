"""Starts child.py, and calls its `Host`."""

import subprocess
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any

from litepick.core.errors import ConfigError
from litepick.core.lifetime import signal_when_parent_dies
from litepick.core.worker import WorkerFailed, describe_exit
from litepick.sources.pytorch.environment import child_environment, python_for

ALSO_DEPENDS_ON = ("child.py",)  # for the stages' fingerprints


class TorchError(Exception):
    """PyTorch or the converter raised an error. The text is their whole message."""


class TorchProcess:
    """A process that is started inside a `Worker`. It shares the worker's time limit and log, and ends with it."""

    def __init__(self, python: str | None) -> None:
        self._python = python
        self._pipe, theirs = Pipe()
        with theirs:
            try:
                self._process = subprocess.Popen(
                    [python_for(python), "-u", Path(__file__).with_name("child.py"), str(theirs.fileno())],
                    env=child_environment(),
                    pass_fds=[theirs.fileno()],
                    preexec_fn=signal_when_parent_dies,
                )
            except OSError as error:
                raise ConfigError(
                    f"model.python: cannot run {python}: {error.strerror}. Give the Python of an environment that "
                    "has litert-torch, such as ../training/.venv/bin/python."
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
            raise WorkerFailed("crashed", f"in PyTorch, {describe_exit(self._process.wait())}") from None
        if status == "not_installed":
            raise self._not_installed(result.partition("\n")[0].rstrip("."))
        if status == "failed":
            raise TorchError(result)
        return result

    def _not_installed(self, cause: str) -> ConfigError:
        if self._python:
            return ConfigError(
                f"model.python: {self._python} cannot import litert-torch ({cause}). "
                "Run `pip install litert-torch` in that environment."
            )
        return ConfigError(
            f"A .pt2 needs PyTorch and litert-torch ({cause}). Run `pip install 'litepick[torch]'`, "
            "or set model.python to the Python of an environment that has both."
        )
