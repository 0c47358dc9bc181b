"""The interface through which the gate measures an output in any role."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from litepick.accuracy.arithmetic import rms
from litepick.accuracy.differences import Differences
from litepick.accuracy.per_class import ClassCounts
from litepick.config.accuracy import AccuracySettings
from litepick.core.wording import percent
from litepick.records.roles import Role
from litepick.records.rows import Array, Row


class Pair(NamedTuple):
    """All the outputs of one row, from the candidate and from the reference."""

    output: Row
    reference: Row
    inputs: Row  # empty unless a role needs them
    labels: Array | None = None


@dataclass
class Agreement:
    """Counts answers: classes, whole numbers, or detected objects."""

    what: str
    total: int = 0
    same: int = 0
    same_or_tied: int = 0

    def add(self, same: Array, tied: Array | bool = False) -> None:
        self.total += same.size
        self.same += int(same.sum())
        self.same_or_tied += int((same | tied).sum())

    @property
    def rate(self) -> float:
        return self.same / self.total

    @property
    def rate_with_ties(self) -> float:
        return self.same_or_tied / self.total

    def __str__(self) -> str:
        ties = f", or {percent(self.rate_with_ties)} with near-ties" if self.same_or_tied > self.same else ""
        return f"only {percent(self.rate)} of the {self.what} agree{ties}"


class Measure(ABC):
    """Gathers the figures of one output in one role, row by row, and checks them against the limits."""

    row_error_is: ClassVar[str]  # what `row_error` measures, for messages

    def __init__(self, name: str, role: Role, differences: Differences) -> None:
        """The comparison adds each row to `differences`, which all the roles of an output share."""
        self.name = name
        self.role = role
        self.differences = differences
        self.agreement: Agreement | None = None
        self.counts: ClassCounts | None = None
        self.row_errors: list[float] = []

    def add(self, pair: Pair) -> None:
        self.row_errors.append(self.row_error(pair))

    def add_borderline(self, pair: Pair) -> None:  # noqa: B027 - only classes have a border
        """Adds a made-up row that lies between two classes."""

    def row_error(self, pair: Pair) -> float:
        """Returns the error of one row. Dividing it by `row_scale` gives a share, where 1 is 100%."""
        return rms(pair.output[self.name].astype(float) - pair.reference[self.name])

    def pushed_error(self, pair: Pair) -> float:
        """Returns the error of a made-up row beyond the samples' range, in the units of `row_error`."""
        return self.row_error(pair)

    @property
    def row_scale(self) -> float:
        return self.differences.spread

    def tolerance(self, limits: AccuracySettings) -> float | None:
        """Returns the largest error of one row, as a share, that is acceptable. Returns None if the limit is off."""
        return limits.max_error

    @abstractmethod
    def figures(self) -> dict[str, float]:
        """Returns the measured figures, by their names in `Accuracy`."""

    @abstractmethod
    def problems(self, limits: AccuracySettings) -> Iterator[str]:
        """Yields a message for each limit that is exceeded, the most general first. Each names its setting."""


def over_limit(error: float, limits: AccuracySettings, setting: str, before: str, after: str = "") -> Iterator[str]:
    """Yields a problem if `error` is over the setting's limit.

    The error stands between `before` and `after`, in percent.
    """
    if (limit := getattr(limits, setting)) and error > limit:
        words = " ".join(filter(None, [before, percent(error, 2 if error < 0.01 else 1), after]))
        yield f"{words} (accuracy.{setting} is {limit})"


def disagreement(agreement: Agreement | None, limits: AccuracySettings) -> Iterator[str]:
    limit = limits.min_agreement
    if agreement and agreement.total and limit is not None and agreement.rate_with_ties < limit:
        yield f"{agreement} (accuracy.min_agreement is {limit})"
