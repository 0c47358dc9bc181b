"""Axes for the report's charts, which are plain SVG so that they need no script and no network."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from litepick.core.wording import number

_MARGIN = 0.07  # the free space at each end of an axis, as a share of the values' span
_MAX_TICKS = 6


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    logarithmic: bool
    label: Callable[[float], str]

    @classmethod
    def around(
        cls, title: str, values: Sequence[float], *, log: bool = False, label: Callable[[float], str] = number
    ) -> "Axis":
        """Returns an axis that covers `values`.

        With `log`, it is logarithmic if they span more than a factor of five.
        """
        low, high = min(values), max(values)
        if log and 0 < 5 * low < high:
            margin = (high / low) ** _MARGIN
            return cls(title, low / margin, high * margin, True, label)
        margin = (high - low) * _MARGIN or abs(high) * 0.01 or 1
        return cls(title, low - margin if low else 0, high + margin, False, label)

    def fraction(self, value: float) -> float:
        """Returns a value's position along the axis, from 0 to 1."""
        if self.logarithmic:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """The round values to mark, each as its position along the axis and its label."""
        if self.logarithmic:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            steps = (1, 2, 5) if self.high / self.low < 300 else (1,)
            values = [step * 10.0**power for power in powers for step in steps]
        else:
            least = (self.high - self.low) / _MAX_TICKS
            unit = 10.0 ** math.floor(math.log10(least))
            step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= least)
            values = [count * step for count in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]
        return [(self.fraction(value), self.label(value)) for value in values if self.low <= value <= self.high]
