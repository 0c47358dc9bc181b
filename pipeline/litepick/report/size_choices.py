"""Words what each size costs in accuracy, for a run in which no file met a size budget."""

from collections.abc import Iterator
from typing import NamedTuple

from litepick.core.wording import file_size
from litepick.records.selection import SizeChoice
from litepick.report.gains import accuracy_text
from litepick.report.summary import Summary, download_text

TITLE = "What each size costs"
HEADER = ("File", "Size", "Download", "Accuracy", "Gate", "Admitted by")


class SizeRow(NamedTuple):
    name: str
    size: str
    download: str
    accuracy: str
    gate: str
    settings: str  # as `litepick run` takes them
    obstacle: str  # why no settings are given

    @property
    def admitted_by(self) -> str:
        return self.settings or f"nothing: {self.obstacle}"


def size_rows(summary: Summary) -> list[SizeRow]:
    return [_row(summary, choice) for choice in summary.size_choices]


def search_sentences(summary: Summary) -> Iterator[str]:
    """Yields the reasons why the search made no file for a budget."""
    for name, variant in summary.variants.items():
        if variant.artifact.for_size_budget and not variant.path:
            yield f"The search made no {name}. {variant.artifact.reason}"


def size_lines(summary: Summary) -> Iterator[str]:
    """Yields the table as plain lines, for the message that ends a failed run."""
    if not summary.size_choices:
        return
    yield from search_sentences(summary)
    yield f"{TITLE}:"
    for row in size_rows(summary):
        remedy = f"Admit it with {row.settings}" if row.settings else f"It cannot ship: {row.obstacle.rstrip('.')}."
        yield f"  {row.name}: {row.size}, {row.download} to download; {row.accuracy}; {row.gate}. {remedy}"


def _row(summary: Summary, choice: SizeChoice) -> SizeRow:
    variant = summary.variants[choice.variant]
    return SizeRow(
        name=choice.variant,
        size=file_size(variant.artifact.bytes or 0),
        download=download_text(variant.artifact),
        accuracy=accuracy_text(variant.accuracy),
        gate=summary.variant_finding(variant)[0],
        settings=" ".join(choice.settings),
        obstacle=choice.detail,
    )
