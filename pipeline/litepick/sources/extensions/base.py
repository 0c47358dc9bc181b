"""A source with steps added before or after it, which the rest of litepick takes for the source itself."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

from litepick.records.card import ModelCard
from litepick.records.rows import Row
from litepick.records.source import TensorSpec
from litepick.sources.base import GeneratorModel, SourceModel


class Extension:
    """Passes everything on to `inner`.

    A subclass adds its nodes in `write_float`, and computes the same steps with NumPy in `run`. The two are written
    independently, so the gate checks the nodes as it checks the rest of the graph.
    """

    def __init__(self, inner: SourceModel) -> None:
        self.inner = inner
        self.signature, self.inputs, self.runs_flex_ops = inner.signature, inner.inputs, inner.runs_flex_ops
        self.warnings: list[str] = inner.warnings
        self.rescaled_inputs: Sequence[str] = inner.rescaled_inputs
        self.card: ModelCard = inner.card

    def write_float(self, inputs: list[TensorSpec], scratch: Path, path: Path) -> None:
        """Writes the inner model's graph. The inner model may learn more about itself while it does that."""
        before = self.inner.card
        self.inner.write_float(inputs, scratch, path)
        self.warnings = list(dict.fromkeys([*self.inner.warnings, *self.warnings]))
        self.rescaled_inputs = self.inner.rescaled_inputs
        learned = {name: value for name, value in self.inner.card if value != getattr(before, name)}
        self.card = self.card.model_copy(update=learned)

    def run(self, row: Row, *, keep_state: bool = False) -> Row:
        return self.inner.run(self.inner_row(row), keep_state=keep_state)

    def generate(self, row: Row, max_tokens: int) -> Row:
        return cast(GeneratorModel, self.inner).generate(self.inner_row(row), max_tokens)

    def inner_row(self, row: Row) -> Row:
        """Returns what the inner model takes for this row."""
        return row
