"""Measures features that feed another model. That model reads all the channels together, so no single one decides."""

from collections.abc import Iterator

from litepick.accuracy.measures.measure import Measure, over_limit
from litepick.config.accuracy import AccuracySettings


class FeaturesMeasure(Measure):
    row_error_is = "of its spread"

    def figures(self) -> dict[str, float]:
        return {"error": self.differences.error}

    def problems(self, limits: AccuracySettings) -> Iterator[str]:
        name = repr(self.name)
        yield from over_limit(self.differences.error, limits, "max_error", f"{name} is off by", "of its spread")
        # A few large channels set the spread of the whole output, and would hide the loss of all the others.
        before, error = f"the median channel of {name} is off by", self.differences.median_channel_error
        yield from over_limit(error, limits, "max_channel_error", before, "of its own spread")
