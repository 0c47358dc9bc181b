"""Measuring both entry points of a generator."""

from pathlib import Path

import pytest

from litepick.check.index import index_of
from litepick.config.accuracy import AccuracySettings
from litepick.config.delegate import DelegateSettings
from litepick.config.measure import MeasureSettings
from litepick.measure.campaign import measure_entry_points
from litepick.records.generation import DECODE
from litepick.targets.command.saved import file_name
from litepick.targets.litert.bench import LiteRtBench
from litepick.targets.lock import FOLDER_VARIABLE
from litepick.tflite.session import Session
from tests.support.generators import CONTEXT, TinyGenerator, check_generator, prepare_generator
from tests.support.measuring import Handover, jobs_without_files, run_schedule
from tests.support.results import a_selection
from tests.support.simulated_phone import PHONE, Behaviour, SimulatedPhone

BRIEF = {
    "settings": MeasureSettings(min_rounds=2, max_rounds=2, round_s=0.001, sustained_s=0),
    "delegates": DelegateSettings(cpu={"threads": 1}, xnnpack={"threads": 1}),
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("speech")
    prepared = prepare_generator(root, TinyGenerator("speech"))
    return prepared, check_generator(root, prepared)


@pytest.fixture
def measure(built, tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "locks"))
    prepared, check = built

    def on(new_bench, **limits):
        def one(index, state):
            return Handover(index, prepared.folder, state).measure(new_bench(), **BRIEF)

        return measure_entry_points(
            one, index_of(check, prepared.folder, AccuracySettings(**limits)), tmp_path / "state"
        )

    return on


def test_the_host_times_both_and_the_plan_gets_their_speed(built, measure):
    result = measure(lambda: LiteRtBench("off"))
    for measurements in (result.measurements, result.entry_points[DECODE]):
        assert [(one.outcome, one.accuracy.status, len(one.rounds)) for one in measurements] == [
            ("ok", "passed", 2)
        ] * 2
    speed = a_selection(built[1], [result], platforms=[]).plans[result.device.platform].speed
    assert speed.first_token_ms > 1000 / speed.tokens_per_second > 0


class DriftingPhone(SimulatedPhone):
    """Its GPU's context is off by a quarter, which the limit for a delegate's tensors allows."""

    def __init__(self):
        super().__init__(lambda _: Behaviour(5), device=PHONE)

    def outputs(self, job):
        rows = list(map(Session(Path(job.artifact.path), job.signature).run, job.samples))
        if job.candidate.delegate != "gpu":
            return rows
        return [{CONTEXT: row[CONTEXT] + 0.25 * other[CONTEXT]} for row, other in zip(rows, rows[::-1], strict=True)]


def test_an_accelerators_context_is_judged_by_the_texts_that_it_leads_to(measure):
    result = measure(DriftingPhone, max_score_error=0.001)
    by_delegate = {one.candidate.delegate: one for one in result.measurements if one.outcome != "not_tried"}
    assert (by_delegate["xnnpack"].outcome, by_delegate["gpu"].outcome) == ("ok", "inaccurate")
    assert by_delegate["gpu"].detail.startswith("with its outputs, ")
    assert {one.candidate.delegate for one in result.entry_points[DECODE]} == {"xnnpack", "cpu"}


def test_a_saved_log_is_never_used_for_the_other_entry_point():
    def name(signature, is_later):
        model = {"sha256": "0" * 64, "signature": signature, "is_later_entry_point": is_later}
        return file_name(
            {"candidate": {"variant": "fp32", "delegate": "cpu", "options": {"threads": 1}}, "model": model}
        )

    assert name("encode", False) == "fp32-00000000.cpu.threads=1.txt"
    assert name(DECODE, True) == "fp32-00000000.decode.cpu.threads=1.txt"


@pytest.mark.parametrize(("plain_ms", "rounds"), [(3000, 1), (300, 3)])
def test_plain_kernels_that_are_far_behind_are_timed_once(tmp_path, plain_ms, rounds):
    phone = SimulatedPhone(lambda candidate: Behaviour(plain_ms if candidate.delegate == "cpu" else 100), device=PHONE)
    jobs = jobs_without_files(PHONE, ["fp32"], BRIEF["delegates"])
    measurements = run_schedule(phone, jobs, MeasureSettings(max_rounds=3, sustained_s=0), tmp_path)
    assert [len(one.rounds) for one in measurements if one.candidate.delegate == "cpu"] == [rounds]


@pytest.mark.parametrize(("in_process", "fp32_ms", "once"), [(True, 10, True), (True, 5, False), (False, 10, False)])
def test_the_host_times_the_slow_fallback_of_a_file_that_is_behind_once(tmp_path, in_process, fp32_ms, once):
    def behaviour(candidate):
        return Behaviour({"fp32": fp32_ms, "int8": 5}[candidate.variant] * (4 if candidate.delegate == "cpu" else 1))

    device = PHONE.model_copy(update={"in_process": in_process})
    jobs = jobs_without_files(device, ["fp32", "int8"], BRIEF["delegates"])
    measurements = run_schedule(
        SimulatedPhone(behaviour, device=device), jobs, MeasureSettings(sustained_s=0), tmp_path
    )
    few = [one for one in measurements if len(one.rounds) < 3]
    assert [(one.candidate.variant, one.candidate.delegate) for one in few] == [("fp32", "cpu")] * once
    assert all("timed only once" in one.detail for one in few)
