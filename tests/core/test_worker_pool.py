import os
import time
from pathlib import Path

import psutil
import pytest

from litepick.core.accidents import take_accidents
from litepick.core.cores import CORES_VARIABLE, usable_cores
from litepick.core.worker import Worker, WorkerFailed
from litepick.core.worker_pool import WorkerPool

TIMEOUT_S = 120


def meet(own: Path, other: Path) -> int:
    """Returns only if another process runs at the same time."""
    own.touch()
    while not other.exists():
        time.sleep(0.01)
    return usable_cores()


def test_tasks_run_at_the_same_time_and_share_the_cores(tmp_path, monkeypatch):
    monkeypatch.setenv(CORES_VARIABLE, "6")
    files = [tmp_path / "first", tmp_path / "second"]
    with WorkerPool(2, TIMEOUT_S) as pool:
        tasks = [pool.submit(Worker.call, meet, *pair) for pair in (files, files[::-1])]
        assert [task.result() for task in tasks] == [3, 3]


def test_a_crash_costs_only_its_own_task():
    with WorkerPool(2, TIMEOUT_S) as pool:
        crash, *others = [pool.submit(Worker.call, os.abort), *(pool.submit(Worker.call, abs, -n) for n in range(4))]
        assert [task.result() for task in others] == [0, 1, 2, 3]
        assert crash.exception().outcome == "crashed"


def test_leaving_early_ends_every_task_and_is_no_accident(tmp_path):
    def wait_for_ever(worker, started):
        while True:
            with pytest.raises(WorkerFailed):
                worker.call(meet, started, tmp_path / "never")

    take_accidents()
    before = psutil.Process().children()
    with pytest.raises(KeyboardInterrupt), WorkerPool(2, TIMEOUT_S) as pool:
        for name in "abc":
            pool.submit(wait_for_ever, tmp_path / name)
        for name in "ab":
            meet(tmp_path / "parent", tmp_path / name)
        raise KeyboardInterrupt
    assert set(psutil.Process().children()) <= set(before)
    assert not (tmp_path / "c").exists() and not take_accidents()


@pytest.mark.parametrize(("megabytes", "cores_each"), [(90, 2), (140, 4)])
def test_a_large_model_gets_one_worker_with_all_the_cores(tmp_path, monkeypatch, megabytes, cores_each):
    monkeypatch.setenv(CORES_VARIABLE, "4")
    with (model := tmp_path / "model.tflite").open("wb") as file:
        file.truncate(megabytes * 10**6)
    with WorkerPool.for_model(model, TIMEOUT_S) as pool:
        assert pool.submit(Worker.call, usable_cores).result() == cores_each
