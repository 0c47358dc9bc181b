"""Runs independent tasks side by side, each with a `Worker` to itself."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from queue import LifoQueue
from typing import Concatenate, Self

from litepick.core.cores import CORES_VARIABLE, usable_cores
from litepick.core.worker import P, R, Worker

_MAX_WORKERS = 2
# A worker holds a model several times over. Up to this size, two of them need about as much memory as converting does.
_MAX_MODEL_BYTES = 100 * 10**6


class WorkerPool:
    """Starts tasks in the order in which they were submitted. Leaving the `with` block ends those that are not done."""

    def __init__(self, size: int, timeout_s: float, env: Mapping[str, str] | None = None) -> None:
        # The runtimes' threads spin while they wait, so more threads than cores would be slower than one worker.
        cores = str(max(usable_cores() // size, 1))
        env = {CORES_VARIABLE: cores, "OPENBLAS_NUM_THREADS": cores, **(env or {})} if size > 1 else env
        self._timeout_s = timeout_s
        self._workers = [Worker(timeout_s, env) for _ in range(size)]
        self._idle: LifoQueue[Worker] = LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        # On Linux a worker dies with the thread that started it. These threads live as long as the pool.
        self._threads = ThreadPoolExecutor(size)

    @classmethod
    def for_model(cls, model: Path, timeout_s: float, env: Mapping[str, str] | None = None) -> Self:
        """Returns a pool for work on this float graph, with as many workers as the cores and its size allow."""
        is_large = model.stat().st_size > _MAX_MODEL_BYTES
        return cls(1 if is_large else min(usable_cores(), _MAX_WORKERS), timeout_s, env)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.cancel()
        self._threads.shutdown()
        for worker in self._workers:
            worker.close()

    def submit(self, task: Callable[Concatenate[Worker, P], R], *args: P.args, **kwargs: P.kwargs) -> Future[R]:
        """Runs `task` in a thread of this process, with a worker as its first argument."""

        def run() -> R:
            worker = self._idle.get()
            worker.timeout_s = self._timeout_s
            try:
                return task(worker, *args, **kwargs)
            finally:
                self._idle.put(worker)

        return self._threads.submit(run)
