"""Gives each call a clean process, without starting Python and importing LiteRT every time."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

from litepick.core.errors import LitepickError
from litepick.core.worker import Worker, WorkerFailed
from litepick.targets.bench import CandidateFailed

R = TypeVar("R")

_ENVIRONMENT = {
    # A process with threads cannot fork safely, and NumPy's threads would compete with the model's.
    "OPENBLAS_NUM_THREADS": "1",
    # The GPU accelerator's evidence is in its informational lines.
    "TF_CPP_MIN_LOG_LEVEL": "0",
}


class Sandbox:
    """Keeps one worker that has done the imports, and forks it for each call.

    Apple's frameworks do not allow forking, so on a Mac the worker runs the calls itself.
    """

    def __init__(self) -> None:
        self.forks = sys.platform == "linux"
        self._worker = Worker(timeout_s=0, env=_ENVIRONMENT, fork=self.forks)

    @property
    def output(self) -> str:
        """All that the last call printed."""
        return self._worker.output

    def call(self, timeout_s: float, function: Callable[..., R], *args: Any) -> R:
        """Runs the function in a child process, and turns any failure into `CandidateFailed`."""
        self._worker.timeout_s = timeout_s
        try:
            answer = self._worker.call(_result_or_failure, function, args)
        except WorkerFailed as error:
            raise CandidateFailed(error.outcome, error.detail, error.accident) from None
        except LitepickError as error:
            raise CandidateFailed("failed", str(error)) from None
        if isinstance(answer, CandidateFailed):
            raise answer
        return answer

    def close(self) -> None:
        """Ends the worker. The next call, if there is one, starts a new worker."""
        self._worker.close()


def _result_or_failure(function: Callable[..., R], args: tuple[Any, ...]) -> R | CandidateFailed:
    try:
        return function(*args)
    except CandidateFailed as failure:
        return failure
