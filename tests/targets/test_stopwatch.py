import itertools

import pytest

from litepick.core.cores import usable_cores
from litepick.targets.litert import stopwatch
from litepick.targets.litert.stopwatch import time_round


@pytest.fixture
def model(monkeypatch):
    """A model on a fake clock: it loads in 40 ms, and its runs take these milliseconds, the last for ever."""
    now = [0.0]
    monkeypatch.setattr(stopwatch, "perf_counter", lambda: now[0])
    monkeypatch.setattr(stopwatch, "_yardstick", lambda: now.append(now.pop() + 0.0005))

    def taking(*first, then):
        durations = itertools.chain(first, itertools.cycle(then))

        def invoke():
            now[0] += next(durations) / 1000

        def load():
            now[0] += 0.04
            return invoke

        return load

    return taking


def test_loading_the_first_run_and_the_warm_up_are_kept_apart_from_the_figure(model):
    found = time_round(model(20, 10, 7, 5, then=[4]), seconds=0.03, min_runs=3)
    assert (found.load_ms, found.first_ms, found.warmup_ms) == (40, 20, [10, 7, 5, 4, 4])
    assert (found.typical_ms, found.samples_ms, found.yardstick_ms) == (4, [4] * 8, 0.5)


def test_a_slow_model_gets_its_minimum_of_runs_and_no_more(model):
    found = time_round(model(then=[900]), seconds=0.03, min_runs=3)
    assert (found.runs, found.warmup_ms) == (3, [])


def test_figures_come_from_every_run_though_few_are_kept(model):
    found = time_round(model(then=[0.01] * 9 + [0.11]), seconds=0.1, min_runs=3)
    assert (found.typical_ms, found.p95_ms, found.mean_ms) == (0.01, 0.11, pytest.approx(0.02, rel=0.01))
    assert found.runs > 4900 and len(found.samples_ms) == 100


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
        ({}, 8),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == cores
