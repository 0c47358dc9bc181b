"""The contract for a runner that is slow to start, and so takes many jobs at once and cools the device by itself."""

from collections.abc import Iterator, Sequence
from typing import Protocol, TypeVar, runtime_checkable

from litepick.config.measure import MeasureSettings
from litepick.records.measurement import CurvePoint, Round
from litepick.targets.bench import BenchJob, CandidateFailed, Proof

T = TypeVar("T")
Findings = Iterator[tuple[int, T | CandidateFailed]]  # each finding comes with its job's position


@runtime_checkable
class BatchBench(Protocol):
    """Yields each finding as soon as it is known, so that the caller can keep those that came before an error.

    Once a candidate has failed, its other jobs in the same call get no finding.
    """

    def prove_all(self, jobs: Sequence[BenchJob]) -> Findings[Proof]: ...

    def time_all(self, jobs: Sequence[BenchJob], seconds: float, settings: MeasureSettings) -> Findings[Round]:
        """Times one round of each job, in the given order."""

    def sustain_all(
        self, jobs: Sequence[BenchJob], seconds: float, settings: MeasureSettings
    ) -> Findings[list[CurvePoint]]:
        """Cools the device before each job, and then runs the job for `seconds` without a pause."""
