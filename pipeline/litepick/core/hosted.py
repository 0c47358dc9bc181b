"""An object that lives in a `Worker`, so that several calls can use it without pickling it."""

from collections.abc import Callable
from typing import Any, Concatenate, Generic, TypeVar

from litepick.core.worker import P, R, Worker

T = TypeVar("T")

_hosted: Any = None  # set in the worker's process, which keeps one object at a time


class Hosted(Generic[T]):
    def __init__(self, worker: Worker, make: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> None:
        self._worker = worker
        worker.call(_make, make, args, kwargs)

    def call(self, function: Callable[Concatenate[T, P], R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Calls `function` in the worker, with the hosted object as its first argument."""
        result: R = self._worker.call(_call, function, args, kwargs)
        return result


def _make(make: Callable[..., Any], args: Any, kwargs: Any) -> None:
    global _hosted
    _hosted = make(*args, **kwargs)


def _call(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return function(_hosted, *args, **kwargs)
