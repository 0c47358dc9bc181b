"""What the preparation of samples needs to ask of the model."""

from typing import Protocol

from litepick.records.rows import Row, Rows
from litepick.records.source import TensorSpec
from litepick.samples.extremes import Extreme


class Probe(Protocol):
    """Runs the model. That takes native code, so an implementation does it in another process."""

    def run(self, rows: list[Row]) -> list[Row]:
        """Runs each row from a fresh state, and returns the outputs."""

    def survey(
        self, pool: Rows, keys: list[int], inputs: list[TensorSpec], state: dict[str, str] | None
    ) -> tuple[list[list[int]], list[Extreme]]:
        """Runs the pool. Returns the samples of each class that the model answers, and those with extreme outputs."""
