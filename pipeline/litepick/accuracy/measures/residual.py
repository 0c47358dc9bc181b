"""Measures an output that is close to an input. The app reads the difference between the two."""

import statistics
from collections.abc import Iterator

from litepick.accuracy.differences import Differences
from litepick.accuracy.measures.measure import Pair, over_limit
from litepick.accuracy.measures.numbers import NumbersMeasure
from litepick.accuracy.roles.residual import residual_size
from litepick.config.accuracy import AccuracySettings
from litepick.records.roles import Residual
from litepick.records.rows import Array


class ResidualMeasure(NumbersMeasure):
    role: Residual

    def __init__(self, name: str, role: Residual, differences: Differences, examples: list[Array]) -> None:
        super().__init__(name, role, differences, examples)
        self._sizes: list[float] = []

    def add(self, pair: Pair) -> None:
        super().add(pair)
        self._sizes.append(residual_size(self.role, pair.reference[self.name], pair.inputs))

    @property
    def error(self) -> float:
        """The median row's error, as a share of the median residual.

        The app sets its threshold by the normal rows, and anomalies would dominate a mean.
        """
        size = statistics.median(self._sizes)
        return statistics.median(self.row_errors) / size if size else 0

    def figures(self) -> dict[str, float]:
        return super().figures() | {"error": max(self.differences.error, self.error)}

    def problems(self, limits: AccuracySettings) -> Iterator[str]:
        yield from super().problems(limits)
        before = f"the difference of {self.name!r} from the input {self.role.input!r} is off by"
        yield from over_limit(self.error, limits, "max_error", before)
