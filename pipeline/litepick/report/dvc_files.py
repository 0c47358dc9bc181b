"""Writes the files that `dvc metrics` and `dvc plots` read."""

import json
from pathlib import Path
from typing import Any

from litepick.backends import PLAIN_CPU
from litepick.core.files import write_atomically
from litepick.report.gains import gains_of
from litepick.report.summary import Summary, accuracy_figures, verdict_name


def shipped_figures(summary: Summary) -> dict[str, dict[str, float]]:
    """Returns the figures of each platform's first step.

    Their names do not depend on what was chosen, so that runs can be compared.
    """
    shipped = {}
    for gain in gains_of(summary):
        platform, step = gain.platform, summary.plans[gain.platform].chain[0]
        variant = summary.variants[step.artifact]
        accuracy = accuracy_figures(variant.accuracy)
        figures = {
            "latency_ms": step.latency_ms.typical if step.latency_ms else None,
            "coverage": step.coverage,
            "size_bytes": variant.artifact.bytes,
            "times_smaller": gain.size_ratio,
            "times_faster": gain.speedup,
            **{name: accuracy.get(name) for name in ("top1", "agreement", "metric", "error", "worst_class_recall")},
            **{name: accuracy.get(name) for name in ("map", "map_against_source")},
        }
        shipped[str(platform)] = {name: value for name, value in figures.items() if value is not None}
    return shipped


def write_dvc_files(summary: Summary, folder: Path) -> None:
    timed = [(verdict_name(verdict), verdict.latency_ms.typical) for verdict in summary.verdicts if verdict.latency_ms]
    covered = {}
    for verdict in summary.verdicts:
        candidate = verdict.candidate
        if verdict.coverage and candidate.delegate != PLAIN_CPU:
            name = f"{verdict.target or verdict.platform}: {candidate.variant} on {candidate.delegate}"
            covered[name] = verdict.coverage.share
    files: dict[str, Any] = {
        "metrics": shipped_figures(summary),
        "latency": _bars("latency_ms", timed),
        "coverage": _bars("coverage", list(covered.items())),
    }
    for name, content in files.items():
        write_atomically(folder / f"{name}.json", json.dumps(content, indent=1) + "\n")


def _bars(figure: str, values: list[tuple[str, Any]]) -> list[dict[str, Any]]:
    # `dvc plots show` fails on a file with no rows.
    return [{"candidate": name, figure: value} for name, value in values or [("none", None)]]
