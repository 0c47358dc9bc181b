"""Writes the files that `dvc metrics` and `dvc plots` read."""

import json
from pathlib import Path
from typing import Any

from litepick.backends import PLAIN_CPU
from litepick.core.files import write_atomically
from litepick.records.plan import Plan
from litepick.report.gains import gains_of
from litepick.report.summary import TEXT_FIGURES, Summary, accuracy_figures, verdict_name


def shipped_figures(summary: Summary) -> dict[str, dict[str, float]]:
    """Returns the figures of each platform's first step.

    Their names do not depend on what was chosen, so that runs can be compared.
    """
    shipped = {}
    for gain in gains_of(summary):
        platform, plan = gain.platform, summary.plans[gain.platform]
        step, accuracy = plan.chain[0], accuracy_figures(summary.files_in_use(plan)[-1].accuracy)
        figures = {
            "latency_ms": step.latency_ms.typical if step.latency_ms else None,
            "coverage": step.coverage,
            "size_bytes": gain.size_bytes,
            "download_bytes": gain.download_bytes,
            "times_smaller": gain.size_ratio,
            "times_faster": gain.speedup,
            **{name: accuracy.get(name) for name in ("top1", "agreement", "metric", "error", "worst_class_recall")},
            **{name: accuracy.get(name) for name in ("map", "map_against_source", *TEXT_FIGURES)},
        }
        if generation := summary.source.generation:
            figures["typical_tokens"] = generation.typical_tokens
        if speed := plan.speed:
            figures |= speed.model_dump(include={"first_token_ms", "tokens_per_second", "peak_memory_mb"})
        shipped[str(platform)] = {name: value for name, value in figures.items() if value is not None}
    return shipped


def speed_labels(summary: Summary, plan: Plan) -> dict[str, str]:
    """Says how a generator's figures of speed are known. It is empty for any other model."""
    if not summary.source.generation:
        return {}
    if not plan.speed:
        return {"speed_evidence": "not timed"}
    return {"speed_evidence": plan.speed.evidence, "speed_targets": ", ".join(plan.speed.measured_on)}


def write_dvc_files(summary: Summary, folder: Path) -> None:
    generation, shipped = summary.source.generation, shipped_figures(summary)
    timed_part = ", whole text" if generation else ""
    covered_part = f", {summary.source.main_entry_point.signature}" if generation else ""
    timed = [
        (verdict_name(verdict) + timed_part, verdict.latency_ms.typical)
        for verdict in summary.verdicts
        if verdict.latency_ms
    ]
    covered = {}
    for verdict in summary.verdicts:
        candidate = verdict.candidate
        if verdict.coverage and candidate.delegate != PLAIN_CPU:
            name = f"{verdict.target or verdict.platform}: {candidate.variant} on {candidate.delegate}{covered_part}"
            covered[name] = verdict.coverage.share
    files: dict[str, Any] = {
        "metrics": {name: {**shipped[name], **speed_labels(summary, plan)} for name, plan in summary.plans.items()},
        "latency": _bars("latency_ms", timed),
        "coverage": _bars("coverage", list(covered.items())),
    }
    for name, content in files.items():
        write_atomically(folder / f"{name}.json", json.dumps(content, indent=1) + "\n")


def _bars(figure: str, values: list[tuple[str, Any]]) -> list[dict[str, Any]]:
    # `dvc plots show` fails on a file with no rows.
    return [{"candidate": name, figure: value} for name, value in values or [("none", None)]]
