"""Orders the work on an open device.

First each candidate is proved, which means showing that its delegate runs and that its outputs are right. Then the
candidates are timed in passes, with one round each per pass. After the minimum number of passes, only those that are
too close to call get more. Last, the finalists run under sustained load.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from litepick.config.measure import MeasureSettings
from litepick.core.redact import redact
from litepick.core.terminal import progress, say
from litepick.core.wording import in_words, plain_line
from litepick.measure.candidates import on_software
from litepick.measure.clock import Clock
from litepick.measure.heat import Heat
from litepick.measure.journal import Journal
from litepick.measure.pace import Pace
from litepick.measure.retrying import RetryingBench
from litepick.measure.shortlist import can_wait, close_calls, far_behind, next_finalist
from litepick.records.accuracy import Accuracy
from litepick.records.candidate import Candidate
from litepick.records.measurement import Device, Measurement, TimingStop
from litepick.records.rows import Row
from litepick.targets.bench import BenchJob, CandidateFailed, Proof

Judge = Callable[[str, Sequence[Row] | None], Accuracy]  # takes a variant's name and a device's outputs

_MIN_REFORECAST_S = 60
_STOP_DETAILS = {
    None: "",
    TimingStop.EMULATOR: "not timed: an emulator's timings are not a phone's",
    TimingStop.SOFTWARE_GPU: "not timed: the GPU is a software adapter",
    TimingStop.NO_TIMING: "not timed: the runner gives no timing",
    TimingStop.NO_MORE_TIMINGS: "the runner has no further timing to give",
    TimingStop.FAR_BEHIND: "timed only once, since XNNPACK runs the same file many times as fast",
}


class Schedule:
    """Writes every step to the journal at once, and skips the steps that the journal already holds."""

    def __init__(
        self,
        name: str,
        bench: RetryingBench,
        device: Device,
        jobs: Mapping[Candidate, BenchJob],
        journal: Journal,
        settings: MeasureSettings,
        clock: Clock,
    ) -> None:
        self._name = name
        self._bench = bench
        self._device = device
        self._jobs = jobs
        self._journal = journal
        self._settings = settings
        self._clock = clock
        self._pace = Pace(device, settings)
        self._heat = Heat(name, bench, device, settings, clock)

    def run(self, judge: Judge) -> None:
        unproved = [candidate for candidate in self._jobs if candidate not in self._journal]
        self._announce(unproved)
        self._heat.cool_down()  # notes the temperature at rest
        for candidate in progress(unproved, len(unproved), f"{self._name}: checking outputs"):
            self._prove(candidate, judge)
        self._time_minimum_rounds()
        self._settle_close_calls()
        for candidate in self._can_wait():
            if len(self._journal[candidate].rounds) == 1:
                self._stop_timing(candidate, TimingStop.FAR_BEHIND)
        if self._pace.sustained_s:
            self._sustain_finalists()

    def _prove(self, candidate: Candidate, judge: Judge) -> None:
        with self._recording_failure(candidate):
            self._record_proof(candidate, self._bench.prove(self._jobs[candidate]), judge)

    def _record_proof(self, candidate: Candidate, proof: Proof, judge: Judge) -> None:
        accuracy = judge(candidate.variant, proof.outputs)
        wrong, stop = accuracy.status == "failed", self._why_untimed(candidate)
        if not (wrong or stop):
            self._drop_earlier_rounds()
        self._journal.record(
            Measurement(
                candidate=candidate,
                outcome="inaccurate" if wrong else "ok",
                detail=accuracy.detail if wrong else _STOP_DETAILS[stop],
                timing_stop=stop,
                coverage=proof.coverage,
                accuracy=accuracy,
            )
        )

    def _drop_earlier_rounds(self) -> None:
        """Discards every candidate's rounds, because a candidate that was proved later is about to join them.

        Candidates are compared pass by pass, so all must be timed in the same passes.
        """
        for candidate in self._jobs:
            if (earlier := self._journal.get(candidate)) and earlier.rounds:
                self._update(candidate, rounds=[], timing_stop=None, detail="")

    def _timing_job(self, candidate: Candidate) -> BenchJob:
        """Returns the candidate's job, forced to the GPU back end that its proof ran on, as the loader will do too."""
        job, coverage = self._jobs[candidate], self._journal[candidate].coverage
        return replace(job, gpu_backend=coverage.gpu_backend) if coverage and coverage.gpu_backend else job

    def _why_untimed(self, candidate: Candidate) -> TimingStop | None:
        if self._device.emulator:
            return TimingStop.EMULATOR
        return TimingStop.SOFTWARE_GPU if on_software(candidate, self._device) else None

    def _time_minimum_rounds(self) -> None:
        for turn in range(self._settings.min_rounds):
            waiting = self._can_wait()
            due = [
                measurement.candidate
                for measurement in self._timeable()
                if all(round_.turn != turn for round_ in measurement.rounds) and measurement.candidate not in waiting
            ]
            start = self._clock.monotonic()
            self._make_pass(due, turn)
            if turn == 0 and due:
                for candidate in far_behind(self._timed()):
                    self._stop_timing(candidate, TimingStop.FAR_BEHIND)
                self._forecast_again((self._clock.monotonic() - start) / len(due))

    def _can_wait(self) -> set[Candidate]:
        """A phone's timings are what its apps will get, so only the host leaves candidates out of the first passes."""
        return can_wait(self._timed()) if self._device.in_process else set()

    def _settle_close_calls(self) -> None:
        turns = range(self._next_turn(), self._settings.max_rounds)
        for turn in progress(turns, len(turns), f"{self._name}: settling close calls"):
            due = close_calls(self._timed())
            if not due:
                return
            self._make_pass([candidate for candidate in self._jobs if candidate in due], turn)

    def _next_turn(self) -> int:
        taken = [round_.turn or 0 for measurement in self._timed() for round_ in measurement.rounds]
        return max(taken, default=0) + 1

    def _make_pass(self, due: Sequence[Candidate], turn: int) -> None:
        # Every other pass is reversed, so that a steady drift in speed favours no candidate, while neighbours in the
        # list are still timed close together.
        ordered = due[::-1] if turn % 2 else due
        for candidate in progress(ordered, len(due), f"{self._name}: timing, pass {turn + 1}"):
            self._heat.cool_down()
            with self._recording_failure(candidate):
                round_ = self._bench.time(self._timing_job(candidate), self._pace.round_s, self._settings.min_runs)
                rounds = self._journal[candidate].rounds
                if round_:
                    self._update(candidate, rounds=[*rounds, round_.model_copy(update={"turn": turn})])
                else:
                    self._stop_timing(candidate, TimingStop.NO_MORE_TIMINGS if rounds else TimingStop.NO_TIMING)

    def _stop_timing(self, candidate: Candidate, stop: TimingStop) -> None:
        self._update(candidate, timing_stop=stop, detail=_STOP_DETAILS[stop])

    def _sustain_finalists(self) -> None:
        while candidate := next_finalist(self._timed(), self._settings.challengers):
            say(f"{self._name}: {in_words(self._pace.sustained_s)} of sustained load for {candidate.label}")
            with self._recording_failure(candidate):
                curve = self._heat.sustain(self._timing_job(candidate), self._pace.sustained_s)
                if not curve:
                    return
                self._update(candidate, curve=curve)

    def _timeable(self) -> list[Measurement]:
        measurements = (self._journal[candidate] for candidate in self._jobs if candidate in self._journal)
        return [
            measurement for measurement in measurements if measurement.outcome == "ok" and not measurement.timing_stop
        ]

    def _timed(self) -> list[Measurement]:
        return [measurement for measurement in self._timeable() if measurement.rounds]

    def _update(self, candidate: Candidate, **changes: Any) -> None:
        self._journal.record(self._journal[candidate].model_copy(update=changes))

    @contextmanager
    def _recording_failure(self, candidate: Candidate) -> Iterator[None]:
        """Records a `CandidateFailed` as the candidate's outcome, and discards the timings that it had so far."""
        try:
            yield
        except CandidateFailed as failure:
            earlier = self._journal.get(candidate)
            self._journal.record(
                Measurement(
                    candidate=candidate,
                    outcome=failure.outcome,
                    detail=plain_line(redact(failure.detail)),
                    accident=failure.accident,
                    coverage=earlier.coverage if earlier else None,
                    accuracy=earlier.accuracy if earlier else None,
                )
            )

    def _announce(self, unproved: Sequence[Candidate]) -> None:
        begun = len(self._jobs) - len(unproved)
        resuming = f", resuming with {begun} already started" if begun else ""
        to_time = [
            Measurement(candidate=candidate, outcome="ok") for candidate in unproved if not self._why_untimed(candidate)
        ]
        forecast = self._pace.forecast(len(unproved), [*to_time, *self._timeable()])
        say(f"{self._name}: {len(self._jobs)} candidates{resuming}; this should take {forecast}")

    def _forecast_again(self, round_cost_s: float) -> None:
        if round_cost_s * len(self._jobs) * self._settings.min_rounds > _MIN_REFORECAST_S:
            say(f"{self._name}: the rest should take {self._pace.forecast(0, self._timeable(), round_cost_s)}")
