"""What the search hands back from its worker. With this here, `build` imports no heavy library."""

from dataclasses import dataclass, field
from pathlib import Path

from litepick.core.errors import LitepickError
from litepick.records.artifact import Precision
from litepick.variants.quantize.request import BuildNotes


@dataclass(frozen=True)
class Found:
    name: str
    outcome: Path | LitepickError  # the file, or the reason that there is none
    precision: Precision | None = None  # a table of codes does not show in the types of a file's tensors
    notes: BuildNotes = field(default_factory=BuildNotes)


def name_in_budget(precision: Precision, platform: str) -> str:
    """`platform` is empty for the budget that is common to all."""
    return "_".join(filter(None, [precision, "in", platform, "budget"]))
