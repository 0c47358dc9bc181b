"""Prepares the charts for one target. Every mark is labelled, since paper and touch screens have no tooltips."""

from collections import defaultdict
from dataclasses import dataclass

from litepick.records.plan import Latency
from litepick.records.selection import Verdict
from litepick.report.axes import Axis
from litepick.report.summary import delegate_text, options_text


@dataclass(frozen=True)
class DotPlot:
    """A row per timed candidate, the fastest first, so that no dot hides another."""

    axis: Axis
    rows: list[tuple[Verdict, Latency]]


@dataclass(frozen=True)
class Curves:
    """A numbered line for each candidate that had a sustained run, showing its latency over time."""

    x: Axis
    y: Axis
    verdicts: list[Verdict]


def names_of(verdicts: list[Verdict]) -> dict[str, str]:
    """Returns a display name for each candidate, keyed by label.

    A name has the variant, the delegate and its threads, and any other options that are needed to tell candidates
    apart.
    """
    alike = defaultdict(list)
    for verdict in verdicts:
        alike[f"{verdict.candidate.variant} on {delegate_text(verdict.candidate)}"].append(verdict.candidate)
    names = {}
    for name, candidates in alike.items():
        for candidate in candidates:
            distinct = {
                key: value
                for key, value in candidate.options.items()
                if any(other.options.get(key) != value for other in candidates)
            }
            names[candidate.label] = f"{name}, {options_text(distinct)}" if distinct else name
    return names


def dot_plot_of(verdicts: list[Verdict]) -> DotPlot | None:
    rows = sorted(
        ((verdict, verdict.latency_ms) for verdict in verdicts if verdict.latency_ms), key=lambda row: row[1].typical
    )
    return DotPlot(Axis.around("ms", [latency.typical for _, latency in rows], log=True), rows) if rows else None


def curves_of(verdicts: list[Verdict]) -> Curves | None:
    sustained = [verdict for verdict in verdicts if verdict.latency_ms and verdict.curve]
    points = [point for verdict in sustained for point in verdict.curve]
    if not points:
        return None
    seconds = Axis.around("seconds", [0, *(point.seconds for point in points)])
    return Curves(seconds, Axis.around("latency, ms", [0, *(point.latency_ms for point in points)]), sustained)
