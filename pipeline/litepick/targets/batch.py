"""The contract for a runner that is slow to start, and so takes many jobs at once and cools the device by itself."""

from collections.abc import Iterator, Sequence
from typing import Protocol, TypeVar, runtime_checkable

from litepick.config.measure import MeasureSettings
from litepick.records.measurement import CurvePoint, Round
from litepick.targets.bench import BenchJob, CandidateFailed, Proof

T = TypeVar("T")
Findings = Iterator[tuple[int, T | CandidateFailed]]  # each with its job's position


@runtime_checkable
class BatchBench(Protocol):
    """Findings come as soon as they are known, so that those before an error can be kept.

    Once a candidate has failed, its other jobs of that call get none.
    """

    def prove_all(self, jobs: Sequence[BenchJob]) -> Findings[Proof]: ...

    def time_all(self, jobs: Sequence[BenchJob], seconds: float, settings: MeasureSettings) -> Findings[Round]:
        """One round for each job, in this order."""

    def sustain_all(
        self, jobs: Sequence[BenchJob], seconds: float, settings: MeasureSettings
    ) -> Findings[list[CurvePoint]]:
        """Each from cold, and with no pause."""
