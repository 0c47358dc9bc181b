"""`measure_target` with real files and the host's real outputs, against a simulated phone."""

from pathlib import Path

import numpy as np
import pytest

from litepick.config.accuracy import AccuracySettings
from litepick.config.measure import MeasureSettings
from litepick.core.errors import ModelError
from litepick.core.files import sha256
from litepick.measure import reference
from litepick.records.coverage import Coverage
from litepick.records.measurement import TargetResult
from litepick.records.prepared import PreparedSource
from litepick.targets.bench import CandidateFailed, LinkDropped, Proof, TargetAbsent
from litepick.targets.lock import FOLDER_VARIABLE
from litepick.tflite.session import Session
from tests.support.graphs import classifier
from tests.support.measuring import entry, hand_over, index_of, killed
from tests.support.simulated_phone import PHONE, Behaviour, SimulatedPhone

QUICK = MeasureSettings(sustained_s=0, max_rounds=3)
SAMPLES = [{"x": row[None]} for row in np.random.default_rng(0).normal(0, 2, (12, 4)).astype("float32")]


class Phone(SimulatedPhone):
    """Its GPU gives one answer whatever the input, and its NNAPI gives no outputs."""

    def __init__(self, device=PHONE):
        super().__init__(lambda _: Behaviour(5), device=device)
        self.samples = None

    def outputs(self, job):
        self.samples = job.samples
        if job.candidate.delegate == "nnapi":
            return None
        session = Session(Path(job.artifact.path), job.signature)
        return [session.run(job.samples[0] if job.candidate.delegate == "gpu" else row) for row in job.samples]


class Unplugged(Phone):
    def identify(self):
        raise TargetAbsent("No phone is attached. Plug one in.")


@pytest.fixture
def handover(tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "locks"))
    return hand_over(tmp_path, {"fp32": classifier().write(tmp_path / "a $(model).tflite")}, SAMPLES)


def test_every_candidate_ends_in_a_named_outcome_and_wrong_ones_are_not_timed(handover, tmp_path):
    phone = Phone()
    index = index_of([handover.index.variants[0].model_copy(update={"excluded": ["cpu"]})])
    result = handover.measure(phone, index=index, settings=QUICK, clock=phone)
    found = {
        (one.candidate.delegate, one.outcome, one.accuracy and one.accuracy.status, len(one.rounds))
        for one in result.measurements
    }
    assert found == {
        ("xnnpack", "ok", "passed", 3),
        ("nnapi", "ok", "not_checked", 3),
        ("gpu", "inaccurate", "failed", 0),
        ("cpu", "not_tried", None, 0),
    }
    assert [row["x"].tolist() for row in phone.samples] == [row["x"].tolist() for row in SAMPLES[::3]]
    assert (result.accident, result.artifacts) == (False, {"fp32": index.variants[0].sha256})
    assert phone.closed and not list(handover.state.rglob("*.json"))
    result.write(tmp_path / "result.json")
    assert TargetResult.read(tmp_path / "result.json") == result


def test_a_core_ml_file_is_held_against_the_source_model(handover, tmp_path):
    class Mac(Phone):
        def outputs(self, job):
            sign = 1 if job.candidate.options["compute_units"] == "cpu_only" else -1
            return [{"y": sign * row["x"]} for row in job.samples]

    handover.set_reference([{"y": row["x"]} for row in SAMPLES])
    file = tmp_path / "model.mlmodel"
    file.write_bytes(b"only a Mac could read this")
    index = index_of([entry("mlmodel", format="mlmodel", path=str(file), sha256=sha256(file))])
    mac = Mac(PHONE.model_copy(update={"platform": "macos", "delegates": ["coreml_native"]}))
    result = handover.measure(mac, index=index, settings=QUICK, clock=mac)
    assert [one.outcome for one in result.measurements] == ["inaccurate", "inaccurate", "inaccurate", "ok"]


@pytest.mark.parametrize(("kind", "status"), [("real", "failed"), ("generated", "passed")])
def test_on_generated_inputs_either_of_the_hosts_answers_is_right(handover, monkeypatch, kind, status):
    with_xnnpack, without = ([{"y": sign * row["x"]} for row in SAMPLES[::3]] for sign in (1, -1))
    monkeypatch.setattr(reference, "_on_the_host", lambda *_: iter([with_xnnpack, without]))
    handover.set_reference(with_xnnpack)
    record = handover.source.record
    record.write_text(record.read_text().replace('"real"', f'"{kind}"'))
    judge = reference.Reference(handover.index, PreparedSource.read(handover.source), QUICK, AccuracySettings()).judge
    assert (judge("fp32", without).status, judge("fp32", without).samples) == (status, kind)
    assert judge("fp32", [without[0]] * 4).status == "failed"


def test_an_absent_target_fails_unless_it_is_optional(handover):
    with pytest.raises(TargetAbsent, match="Plug one in"):
        handover.measure(Unplugged())
    result = handover.measure(Unplugged(), optional=True)
    assert (result.status, result.reason) == ("skipped", "No phone is attached. Plug one in.")


def test_an_optional_target_that_is_lost_half_way_is_skipped_and_resumes_next_time(handover):
    class Lost(Phone):
        def time(self, job, seconds, min_runs):
            raise LinkDropped("device offline")

    lost, back = Lost(), Phone()
    assert handover.measure(lost, optional=True, settings=QUICK, clock=lost).status == "skipped"
    assert handover.measure(back, optional=True, settings=QUICK, clock=back).status == "measured"
    # A link that keeps dropping is an accelerator's accident, and ends the run at the first CPU path.
    assert lost.closed and {call[1].delegate for call in back.calls if call[0] == "prove"} == {"nnapi"}


def test_a_file_that_is_not_the_checked_one_is_refused(handover):
    classifier(seed=1).write(Path(handover.index.variants[0].path))
    with pytest.raises(ModelError, match="is not the file that was checked"):
        handover.measure(Phone())


@pytest.mark.parametrize("step", ["prove", "time"])
def test_an_accident_is_warned_about_and_tried_on_the_next_run(handover, step):
    def outage(job, *arguments):
        if job.candidate.delegate == "xnnpack":
            raise CandidateFailed("failed", "HTTP 503", accident=True)
        return getattr(Phone, step)(unlucky, job, *arguments)

    unlucky, back = Phone(), Phone()
    setattr(unlucky, step, outage)
    first = handover.measure(unlucky, settings=QUICK, clock=unlucky)
    assert first.accident and {one.candidate.delegate for one in first.measurements if one.accident} == {"xnnpack"}
    assert "HTTP 503" in first.warnings[0] and "The next run tries again" in first.warnings[0]

    second = handover.measure(back, settings=QUICK, clock=back)
    assert not second.accident and not second.warnings
    assert {call[1].delegate for call in back.calls if call[0] == "prove"} == {"xnnpack"}
    # Its rivals are timed again beside it.
    timed = [call[1] for call in back.calls if call[0] == "time"]
    assert all(timed.count(one.candidate) == len(one.rounds) == 3 for one in second.measurements if one.outcome == "ok")
    assert not list(handover.state.rglob("*.json"))


@pytest.mark.parametrize(("opencl", "in_proof", "in_rounds"), [(False, "opengl", "opengl"), (True, None, "opencl")])
def test_the_gpu_is_measured_on_the_back_end_that_an_app_gets(handover, opencl, in_proof, in_rounds):
    forced = set()

    class Recording(Phone):
        def prove(self, job):
            forced.add(("prove", job.gpu_backend))
            return Proof(Coverage("measured", 3, 3, gpu_backend=job.gpu_backend or "opencl"), None)

        def time(self, job, seconds, min_runs):
            forced.add(("time", job.gpu_backend))
            return super().time(job, seconds, min_runs)

    phone = Recording(PHONE.model_copy(update={"delegates": ["gpu"], "opencl_for_apps": opencl}))
    handover.measure(phone, settings=MeasureSettings(sustained_s=8, max_rounds=3), clock=phone)
    assert forced == {("prove", in_proof), ("time", in_rounds)}


def test_a_reference_that_is_killed_stops_the_run_and_passes_nothing_unchecked(handover, monkeypatch):
    monkeypatch.setattr(reference, "_run", killed)
    with pytest.raises(ModelError, match=r"cut short.*Run again"):
        handover.measure(Phone())
