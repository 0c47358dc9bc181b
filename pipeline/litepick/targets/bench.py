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
    """The device is not attached, is offline or is unauthorized.

    The message gives the remedy. An optional target is skipped.
    """


class LinkDropped(TargetError):
    """The link failed during a call. That says nothing about the candidate, so it is worth a retry."""


class CandidateFailed(Exception):
    """One candidate failed. The bench stays usable, and has left no process behind.

    `accident` marks a cause outside the model, such as an outage or a process killed for lack of memory. The next run
    tries such a candidate again.
    """

    def __init__(self, outcome: Outcome, detail: str, accident: bool = False) -> None:
        super().__init__(outcome, detail, accident)
        self.accident = accident
        self.outcome = outcome
        self.detail = detail


@dataclass(frozen=True)
class BenchJob:
    """Everything that a bench needs to run one candidate."""

    candidate: Candidate
    artifact: IndexEntry
    signature: str
    samples: Sequence[Row]  # at least one; timing uses the first
    timeout_s: float  # for loading and one inference, on top of the time asked for
    gpu_backend: GpuBackend | None = None  # forced, as in the app; None lets the delegate choose
    is_later_entry_point: bool = False  # the same candidate has been run for another signature of the file


@dataclass(frozen=True)
class Proof:
    """Positive evidence that the delegate ran."""

    coverage: Coverage | None  # None where there is proof but no count
    outputs: list[Row] | None  # a row of dequantized values per sample; None if the runner cannot give them


@dataclass(frozen=True)
class Conditions:
    temperature_c: float | None = None
    battery_percent: float | None = None

    @classmethod
    def plausible(cls, temperatures_c: Iterable[float | None], battery_percent: float | None) -> Self:
        """Takes the first plausible temperature. A sensor that is not fitted reads 0, -273 or NaN."""
        return cls(
            next((value for value in temperatures_c if value is not None and 1 < value < 120), None),
            battery_percent if battery_percent is not None and 0 <= battery_percent <= 100 else None,
        )


class Bench(Protocol):
    """Runs models on one target. `prove` and `time` raise `CandidateFailed`, and any call may raise `LinkDropped`."""

    def identify(self) -> str:
        """Returns a name for the physical device that is the same in every project on this machine.

        It puts no load on the device, because the caller takes the device's lock only afterwards, before `open`. Raises
        `TargetAbsent`.
        """

    def open(self) -> Device:
        """Connects, or connects again after a dropped link. Raises `TargetAbsent`."""

    def prove(self, job: BenchJob) -> Proof:
        """Runs each sample from a fresh state, and returns the evidence that the delegate ran."""

    def time(self, job: BenchJob, seconds: float, min_runs: int) -> Round | None:
        """Warms up, then runs without a pause until both minimums are met. Returns None if it cannot time the job."""

    def conditions(self) -> Conditions: ...

    def close(self) -> None: ...
