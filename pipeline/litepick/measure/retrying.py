"""Wraps a bench so that a call is tried again when the link to the device drops."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from litepick.backends import CPU_PATHS
from litepick.core.terminal import say
from litepick.measure.clock import Clock
from litepick.records.measurement import Device, Round
from litepick.targets.bench import Bench, BenchJob, CandidateFailed, Conditions, LinkDropped, Proof, TargetAbsent

T = TypeVar("T")

_MAX_PAUSE_S = 30
_MAX_DROPS_IN_A_ROW = 3


class RetryingBench:
    """A bench that repeats a call when the link to the device drops.

    Each call raises `TargetAbsent` if the device stays away. `drops` counts the interruptions so far.
    """

    def __init__(self, name: str, bench: Bench, retries: int, clock: Clock) -> None:
        self.drops = 0
        self._name = name
        self._bench = bench
        self._retries = retries
        self._clock = clock
        self._identity: str | None = None

    def identify(self) -> str:
        self._identity = self._retry(self._bench.identify, "connecting")
        return self._identity

    def open(self) -> Device:
        return self._retry(self._bench.open, "connecting")

    def prove(self, job: BenchJob) -> Proof:
        return self._retry(lambda: self._bench.prove(job), f"running {job.candidate.label}", job)

    def time(self, job: BenchJob, seconds: float, min_runs: int) -> Round | None:
        return self._retry(lambda: self._bench.time(job, seconds, min_runs), f"timing {job.candidate.label}", job)

    def conditions(self) -> Conditions:
        return self._retry(self._bench.conditions, "reading its temperature")

    def close(self) -> None:
        # The measurements are complete by now, so failing to tidy the device must not lose them.
        with suppress(LinkDropped):
            self._bench.close()

    def _retry(self, call: Callable[[], T], doing: str, job: BenchJob | None = None) -> T:
        for _ in range(_MAX_DROPS_IN_A_ROW):
            try:
                return call()
            except LinkDropped as error:
                cause = str(error).rstrip(".")
            self.drops += 1
            say(f"{self._name}: the link dropped while {doing}; connecting again")
            self._await_device(doing, cause)
        finding = f"the link dropped {_MAX_DROPS_IN_A_ROW} times in a row, and the device came back each time: {cause}"
        # An accelerator's driver can restart a phone, so only this candidate fails and the others go on. On the CPU a
        # bad cable is far likelier, so the target counts as lost.
        if job and job.candidate.delegate not in CPU_PATHS:
            raise CandidateFailed("crashed", finding, accident=True)
        raise self._lost(doing, finding)

    def _await_device(self, doing: str, cause: str) -> None:
        for retry in range(self._retries):
            self._clock.sleep(min(2**retry, _MAX_PAUSE_S))
            try:
                return self._reconnect()
            except (LinkDropped, TargetAbsent) as error:
                cause = str(error).rstrip(".")
        raise self._lost(doing, f"{self._retries} retries failed: {cause}")

    def _lost(self, doing: str, why: str) -> TargetAbsent:
        return TargetAbsent(
            f"Target {self._name!r} was lost while {doing}; {why}. Finished work is kept: reconnect it and run again."
        )

    def _reconnect(self) -> None:
        if self._identity is None:
            self._bench.identify()  # the device is not locked yet, so it must not be opened
            return
        self._bench.open()
        # A target with no serial means the only attached phone, which may be a different one after a cable was pulled.
        if self._bench.identify() != self._identity:
            raise TargetAbsent("another device has taken its place")
