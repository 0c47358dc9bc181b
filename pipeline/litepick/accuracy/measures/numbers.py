"""Checks an output of plain numbers as a whole, channel by channel, and on its unusual rows."""

from collections.abc import Iterator

import numpy as np

from litepick.accuracy.arithmetic import rms
from litepick.accuracy.differences import Differences
from litepick.accuracy.measures.measure import Measure, Pair, over_limit
from litepick.accuracy.unusual_rows import UnusualRows
from litepick.config.accuracy import AccuracySettings
from litepick.records.roles import Role
from litepick.records.rows import Array

_MIN_UNUSUAL_ROWS = 3


class NumbersMeasure(Measure):
    row_error_is = "of its spread"

    def __init__(self, name: str, role: Role, differences: Differences, examples: list[Array]) -> None:
        super().__init__(name, role, differences)
        self._unusual = UnusualRows(examples)

    def add(self, pair: Pair) -> None:
        super().add(pair)
        self._unusual.add(pair.reference[self.name])

    def figures(self) -> dict[str, float]:
        worst = self.differences.worst_channel
        return {"error": self.differences.error} | ({"channel_error": worst.error} if worst else {})

    def problems(self, limits: AccuracySettings) -> Iterator[str]:
        name = repr(self.name)
        yield from over_limit(self.differences.error, limits, "max_error", f"{name} is off by", "of its spread")
        if worst := self.differences.worst_channel:
            before = f"{worst.place} of {name} is off by"
            yield from over_limit(worst.error, limits, "max_channel_error", before, "of its own spread")
        if len(rows := self._unusual.numbers) >= _MIN_UNUSUAL_ROWS:
            error = rms(np.take(self.differences.by_row, rows)) / rms(np.take(self._unusual.distances, rows))
            after = f"on its {len(rows)} most unusual rows"
            yield from over_limit(error, limits, "max_error", f"{name} is off by", after)
