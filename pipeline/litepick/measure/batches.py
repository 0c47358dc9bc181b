"""Does the same work as `Schedule`, gathered into a few batches for a runner that is slow to start."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from litepick.measure.schedule import Judge, Schedule
from litepick.measure.shortlist import MIN_RELIABLE_ROUNDS, close_calls, next_finalist
from litepick.measure.statistics import estimate
from litepick.records.candidate import Candidate
from litepick.records.measurement import CurvePoint
from litepick.targets.batch import BatchBench, Findings
from litepick.targets.bench import CandidateFailed

T = TypeVar("T")


class BatchSchedule(Schedule):
    def __init__(self, batches: BatchBench, *schedule: Any) -> None:
        super().__init__(*schedule)
        self._batches = batches

    def run(self, judge: Judge) -> None:
        unproved = [candidate for candidate in self._jobs if candidate not in self._journal]
        for position, proof in self._successes(
            unproved, self._batches.prove_all([self._jobs[candidate] for candidate in unproved])
        ):
            self._record_proof(unproved[position], proof, judge)
        self._make_passes([measurement.candidate for measurement in self._timeable()], range(self._settings.min_rounds))
        # Close calls can be looked for only between batches. There are two more batches: one gives the close candidates
        # enough rounds for a reliable estimate, and one uses up the rounds that remain.
        for last in (min(MIN_RELIABLE_ROUNDS, self._settings.max_rounds), self._settings.max_rounds):
            first = self._next_turn()
            due = close_calls(self._timed())
            self._make_passes([candidate for candidate in self._jobs if candidate in due], range(first, last))
        if not self._pace.sustained_s:
            return
        # The best candidate of each delegate goes first, since those results decide who else could win.
        for challengers in (0, self._settings.challengers):
            while finalists := self._finalists(challengers):
                self._sustain(finalists)

    def _make_passes(self, due: Sequence[Candidate], turns: range) -> None:
        """Times the candidates once per turn, in one batch. Every other pass is reversed, as in `_make_pass`."""
        plan = [
            (candidate, turn)
            for turn in turns
            for candidate in (due[::-1] if turn % 2 else due)
            if all(round_.turn != turn for round_ in self._journal[candidate].rounds)
        ]
        candidates = [candidate for candidate, _ in plan]
        findings = self._batches.time_all(list(map(self._timing_job, candidates)), self._pace.round_s, self._settings)
        for position, round_ in self._successes(candidates, findings):
            candidate, turn = plan[position]
            self._update(candidate, rounds=[*self._journal[candidate].rounds, round_.model_copy(update={"turn": turn})])

    def _finalists(self, challengers: int) -> list[Candidate]:
        """Returns the candidates that `next_finalist` would name in turn, if heat slowed none of them."""
        timed, chosen = {measurement.candidate: measurement for measurement in self._timed()}, []
        while candidate := next_finalist(list(timed.values()), challengers):
            steady = CurvePoint(seconds=0, latency_ms=estimate(timed[candidate].rounds).typical)
            timed[candidate] = timed[candidate].model_copy(update={"curve": [steady]})
            chosen.append(candidate)
        return chosen

    def _sustain(self, finalists: Sequence[Candidate]) -> None:
        findings = self._batches.sustain_all(
            list(map(self._timing_job, finalists)), self._pace.sustained_s, self._settings
        )
        for position, curve in self._successes(finalists, findings):
            self._update(finalists[position], curve=curve)

    def _successes(self, candidates: Sequence[Candidate], findings: Findings[T]) -> Iterator[tuple[int, T]]:
        """Yields the findings that are not failures, with their positions, and records the failures."""
        for position, finding in findings:
            if isinstance(finding, CandidateFailed):
                with self._recording_failure(candidates[position]):
                    raise finding
            else:
                yield position, finding
