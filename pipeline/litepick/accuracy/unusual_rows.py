"""Finds the rows on which an output lies far from its usual values, as an anomaly score does on an anomaly."""

import numpy as np

from litepick.accuracy.arithmetic import MIN_SPREAD, rms
from litepick.records.rows import Array

# A row is unusual if it is this many times as far from the usual values as the median row is.
_UNUSUAL_FACTOR = 4


class UnusualRows:
    def __init__(self, examples: list[Array]) -> None:
        """The usual values are the medians of the `examples`."""
        self._usual = np.median(examples, axis=0).astype(np.float64)
        self.distances: list[float] = []

    def add(self, values: Array) -> None:
        self.distances.append(rms(values - self._usual))

    @property
    def numbers(self) -> Array:
        """The numbers of the unusual rows, counted in the order in which the rows were added."""
        typical = max(float(np.median(self.distances)), MIN_SPREAD * rms(np.asarray(self._usual)))
        return np.flatnonzero(np.array(self.distances) > _UNUSUAL_FACTOR * typical)
