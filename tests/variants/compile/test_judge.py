"""The gate on simulated outputs. The plain file stands in for the simulator, with faults added."""

import numpy as np
import pytest

from litepick.records.rows import Rows
from litepick.tflite.session import Session
from litepick.variants.compile.judge import judge_simulated, rows_within
from tests.support.entry_points import change_entry_point, entry_folder, entry_point_of, gate_of
from tests.support.graphs import SIGNATURE


class Slow:
    """Each row takes one second on its own clock."""

    def __init__(self, model, spoil=lambda scores, row: scores):
        self.session, self.spoil, self.seen = Session(model, SIGNATURE), spoil, []

    def run(self, row, keep_state=False):
        self.seen.append(row["x"].tobytes())
        return {"scores": self.spoil(self.session.run(row)["scores"], row)}

    def judge(self, source, seconds):
        return judge_simulated(self, source.model, "fp32", gate_of(source), seconds, lambda: len(self.seen))


@pytest.mark.parametrize(("affordable", "available", "rows"), [(0.1, 99, 4), (0.1, 3, 3), (31.9, 99, 16), (99, 99, 99)])
def test_the_time_decides_the_number_of_rows(affordable, available, rows):
    assert rows_within(affordable, available) == rows


def test_the_rows_are_spread_over_the_set_and_none_is_run_twice(source):
    simulator = Slow(source.model)
    verdict = simulator.judge(source, seconds=20)
    assert sorted(simulator.seen) == sorted(row["x"].tobytes() for row in Rows(entry_folder(source).evaluation)[::4])
    assert (verdict.status, verdict.rows) == ("passed", 16)
    assert "simulated on 16 of 64 samples" in verdict.detail and "runtime.simulate_s" in verdict.warnings[-1]


def test_labels_follow_their_rows(source):
    np.save(
        entry_folder(source).labels,
        np.array([row["scores"].argmax() for row in Rows(entry_folder(source).reference)])[:, None],
    )
    change_entry_point(source, roles=entry_point_of(source).roles.model_copy(update={"labelled": "scores"}))
    verdict = Slow(source.model).judge(source, seconds=20)
    assert (verdict.status, verdict.top1) == ("passed", 1)


def test_half_precision_passes(source):
    verdict = Slow(source.model, lambda scores, _: np.float32(np.float16(scores))).judge(source, seconds=100)
    assert (verdict.status, verdict.rows) == ("passed", 64)
    assert not any("simulated on only" in warning for warning in verdict.warnings)


def test_a_broken_file_fails_on_the_first_rows(source):
    simulator = Slow(source.model, lambda scores, _: np.roll(scores, 1))
    assert simulator.judge(source, seconds=100).status == "failed"
    assert len(simulator.seen) == 4


def test_a_fault_that_the_first_rows_miss_fails_on_the_rest(source):
    first = [row["x"].tobytes() for row in Rows(entry_folder(source).evaluation)[::16]]
    simulator = Slow(source.model, lambda scores, row: scores if row["x"].tobytes() in first else np.roll(scores, 1))
    verdict = simulator.judge(source, seconds=100)
    assert (verdict.status, verdict.rows) == ("failed", 64)


def test_rows_on_which_the_plain_file_fails_too_prove_nothing(source):
    spoiled = [
        {"scores": np.roll(row["scores"], number == 16)}
        for number, row in enumerate(Rows(entry_folder(source).reference))
    ]
    Rows.write(entry_folder(source).reference, spoiled)
    verdict = Slow(source.model).judge(source, seconds=1)
    assert verdict.status == "not_checked" and "Raise runtime.simulate_s" in verdict.detail
