"""The host's bench, on the real runtime."""

import os
import sys
import time

import numpy as np
import psutil
import pytest

from litepick.config.measure import MeasureSettings
from litepick.records.candidate import Candidate
from litepick.targets.bench import CandidateFailed
from litepick.targets.litert.bench import LiteRtBench
from litepick.targets.litert.sandbox import Sandbox
from litepick.targets.lock import FOLDER_VARIABLE
from tests.support.graphs import Net, build_model, classifier
from tests.support.measuring import hand_over

SAMPLES = [{"x": row[None]} for row in np.random.default_rng(0).normal(0, 2, (4, 4)).astype("float32")]


@pytest.fixture(scope="module")
def bench():
    bench = LiteRtBench("off")
    yield bench
    bench.close()


def job(folder, model, delegate="xnnpack", signature="serving_default", **options):
    (folder / "model.tflite").write_bytes(model)
    handover = hand_over(folder, {"fp32": folder / "model.tflite"}, SAMPLES, signature)
    return handover.job(Candidate(variant="fp32", delegate=delegate, options={"threads": 1, **options}))


def heavy(signature="serving_default"):
    """36 MB of weights."""
    net = Net(signature)
    return net.output("y", net.dense(net.dense(net.input("x", [1, 4]), 3000), 3000))


def test_the_host_is_measured_on_xnnpack_and_plain_cpu(tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "locks"))
    net = Net()
    net.output(
        "y", net.dense(net.op("CUMSUM", [net.dense(net.input("x", [1, 4]), 8), net.constant(1)], exclusive=False), 3)
    )
    handover = hand_over(tmp_path, {"fp32": net.write(tmp_path / "a $(model).tflite")}, SAMPLES)
    before = psutil.Process().children(recursive=True)
    result = handover.measure(LiteRtBench("off"), settings=MeasureSettings(max_rounds=3, round_s=0.005))
    assert psutil.Process().children(recursive=True) == before
    assert {(one.outcome, one.accuracy.status, len(one.rounds)) for one in result.measurements} == {("ok", "passed", 3)}
    assert {(one.candidate.delegate, one.coverage.delegated) for one in result.measurements} == {
        ("xnnpack", 2),
        ("cpu", 3),
    }
    assert all(one.candidate.options["threads"] <= result.device.cores for one in result.measurements)
    assert not any(one.candidate.options.get("allow_fp16") for one in result.measurements)
    first = result.measurements[0].rounds[0]
    assert first.load_ms > 0 and first.first_ms > 0 and first.samples_ms and 0 < first.typical_ms <= first.p95_ms
    assert "gpu: off" in result.device.missing["gpu"]


def test_a_cpu_time_never_stands_under_the_name_of_xnnpack(tmp_path, bench):
    net = Net()
    net.output("y", net.op("CUMSUM", [net.input("x", [1, 4]), net.constant(1)], exclusive=False))
    with pytest.raises(CandidateFailed) as failure:
        bench.prove(job(tmp_path, net.build()))
    assert (failure.value.outcome, failure.value.detail) == ("refused", "XNNPACK took none of the 1 nodes")


def test_an_option_that_cannot_be_set_is_unavailable(tmp_path, bench):
    with pytest.raises(CandidateFailed, match=r"unavailable.*allow_fp16"):
        bench.prove(job(tmp_path, classifier().build(), allow_fp16=True))


def test_a_model_that_does_not_load_fails_with_the_runtimes_reason(tmp_path, bench):
    net = Net()
    net.output("y", net.op("MyOwnOp", [net.input("x", [1, 4])]))
    with pytest.raises(CandidateFailed, match=r"failed.*MyOwnOp"):
        bench.prove(job(tmp_path, net.build(), "cpu"))


def test_a_finding_holds_no_path_of_this_machine(tmp_path, bench):
    lost = job(tmp_path, classifier().build())
    (tmp_path / "model.tflite").unlink()
    with pytest.raises(CandidateFailed) as failure:
        bench.time(lost, 0.001, 1)
    assert "model.tflite" in failure.value.detail and tmp_path.name not in failure.value.detail


def test_peak_memory_is_the_candidates_own(tmp_path, bench):
    large = bench.time(job(tmp_path, heavy().build()), 0.001, 1)
    small = bench.time(job(tmp_path, classifier().build()), 0.001, 1)
    assert large.peak_memory_mb > 34 > 20 > small.peak_memory_mb


def test_without_forks_only_a_candidates_first_round_gives_memory(tmp_path):
    bench, small = LiteRtBench("off"), job(tmp_path, classifier().build())
    bench._sandbox.forks = False
    first, second = (bench.time(small, 0.001, 1).peak_memory_mb for _ in range(2))
    bench.close()
    assert first is not None and second is None


def test_the_signature_that_is_asked_for_is_the_one_that_runs(tmp_path, bench):
    broken = Net("broken")
    broken.output("y", broken.op("GATHER", [broken.input("x", [1, 4]), broken.constant([7])], axis=0))
    model = build_model([broken, classifier()])
    assert bench.time(job(tmp_path, model, "cpu"), 0.001, 1).runs
    with pytest.raises(CandidateFailed, match="GATHER"):
        bench.time(job(tmp_path, model, "cpu", "broken"), 0.001, 1)


@pytest.mark.parametrize(
    ("timeout_s", "call", "outcome", "detail"),
    [
        (60, (os.abort,), "crashed", "Abort"),
        (60, (os._exit, 3), "crashed", "exit code 3"),
        (0.3, (time.sleep, 600), "timed_out", "0.3 s"),
    ],
)
def test_a_crash_or_hang_costs_one_call_and_leaves_no_process(timeout_s, call, outcome, detail):
    sandbox = Sandbox()
    group = sandbox.call(60, os.getpgrp)
    with pytest.raises(CandidateFailed) as failure:
        sandbox.call(timeout_s, *call)
    assert failure.value.outcome == outcome and detail in failure.value.detail
    assert sandbox.call(60, os.getpgrp) != group
    sandbox.close()
    wait_until_gone(group)


def test_a_killed_run_takes_its_candidate_with_it():
    script = "import time, litepick.targets.litert.sandbox as s; s.Sandbox().call(600, time.sleep, 600)"
    with psutil.Popen([sys.executable, "-c", script]) as run:
        while len(children := run.children(recursive=True)) < 1 + Sandbox().forks and run.poll() is None:
            time.sleep(0.05)
        group = children[0].pid
        run.kill()
    wait_until_gone(group)


def wait_until_gone(group):
    deadline = time.monotonic() + 60
    while any(lives_in(process, group) for process in psutil.process_iter()):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def lives_in(process, group):
    try:
        return os.getpgid(process.pid) == group and process.status() != psutil.STATUS_ZOMBIE
    except (ProcessLookupError, psutil.NoSuchProcess):
        return False
