"""The contract between the measuring logic and every way of running a model on a machine."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

from litepick.core.errors import TargetError
from litepick.records.candidate import Candidate
from litepick.records.check import IndexEntry
from litepick.records.coverage import Coverage, GpuBackend
from litepick.records.measurement import Device, Outcome, Round
from litepick.records.rows import Row


class TargetAbsent(TargetError):
    """Not attached, offline or unauthorized. The message gives the remedy; an optional target is skipped."""


class LinkDropped(TargetError):
    """The link failed during a call. That says nothing about the candidate, so it is worth a retry."""


class CandidateFailed(Exception):
    """Ends one candidate. The bench stays usable, and has left no process behind.

    With `accident`, such as an outage or a process killed for memory, the next run tries the candidate again.
    """

    def __init__(self, outcome: Outcome, detail: str, accident: bool = False) -> None:
        super().__init__(outcome, detail, accident)
        self.accident = accident
        self.outcome = outcome
        self.detail = detail


@dataclass(frozen=True)
class BenchJob:
    candidate: Candidate
    artifact: IndexEntry
    signature: str
    samples: Sequence[Row]  # at least one; timing uses the first
    timeout_s: float  # for loading and one inference, on top of the time asked for
    gpu_backend: GpuBackend | None = None  # to force, as the app will; None lets the delegate choose


@dataclass(frozen=True)
class Proof:
    """Positive evidence that the delegate ran."""

    coverage: Coverage | None  # None where there is proof but no count
    outputs: list[Row] | None  # real values by name, one row per sample; None where they cannot be had


@dataclass(frozen=True)
class Conditions:
    temperature_c: float | None = None
    battery_percent: float | None = None

    @classmethod
    def plausible(cls, temperatures_c: Iterable[float | None], battery_percent: float | None) -> Self:
        """With the first temperature that can be true. A sensor that is not fitted reads 0, -273 or NaN."""
        return cls(
            next((value for value in temperatures_c if value is not None and 1 < value < 120), None),
            battery_percent if battery_percent is not None and 0 <= battery_percent <= 100 else None,
        )


class Bench(Protocol):
    """`prove` and `time` raise `CandidateFailed`, and all calls may raise `LinkDropped`."""

    def identify(self) -> str:
        """Names the physical device, the same from every project on this machine, without loading it.

        The caller locks on it before `open`. Raises `TargetAbsent`.
        """

    def open(self) -> Device:
        """Connects, or connects again after a dropped link. Raises `TargetAbsent`."""

    def prove(self, job: BenchJob) -> Proof:
        """Runs each sample from a fresh state."""

    def time(self, job: BenchJob, seconds: float, min_runs: int) -> Round | None:
        """Warms up, then runs without pause until both minimums are met. None: there is no timing to be had."""

    def conditions(self) -> Conditions: ...

    def close(self) -> None: ...
