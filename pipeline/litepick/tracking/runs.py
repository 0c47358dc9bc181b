"""Builds what is logged: the experiment's name, the parent run, and a child run for each candidate."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import litepick
from litepick.core.markdown import escape
from litepick.records.selection import Verdict
from litepick.report.dvc_files import shipped_figures, speed_labels
from litepick.report.generator import typical_text
from litepick.report.summary import Summary, accuracy_figures, verdict_name
from litepick.report.text import as_description
from litepick.tracking.entry import Entry

KEY_TAG, PARENT_TAG = "litepick_key", "mlflow.parentRunId"
# Without this tag, older releases of the UI ask what kind of experiment this is.
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}

_MAX_KEY_LENGTH, _MAX_VALUE_LENGTH = 250, 5000
_MARKS = {"chosen": "★ ", "fallback": "☆ "}


@dataclass(frozen=True)
class RunContent:
    name: str
    tags: dict[str, str]  # with a `KEY_TAG` that no other run has
    params: dict[str, str]
    metrics: dict[str, float]
    # These metrics have many points. MLflow's step is the number of seconds into the sustained run.
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)

    def points(self) -> list[tuple[str, int, float]]:
        """Returns the name, the step and the value of every metric, and of every point of the curves."""
        single = [(name, 0, value) for name, value in self.metrics.items()]
        return single + [(name, step, value) for name, curve in self.curves.items() for step, value in curve]


def is_databricks(uri: str) -> bool:
    return uri.partition("://")[0] == "databricks"


def experiment_name(uri: str, chosen: str | None, model: str) -> str:
    name = chosen or f"litepick/{model}"
    # On Databricks, an experiment's name is a path in the workspace, and its folder must exist.
    return f"/Shared/{name.replace('/', '-')}" if is_databricks(uri) and not name.startswith("/") else name


def parent_run(entry: Entry, summary: Summary) -> RunContent:
    commit = entry.git.get("commit")
    content = RunContent(
        name=f"{summary.source.name} @ {commit[:7]}" if commit else summary.source.name,
        tags={
            **_shared_tags(entry, summary),
            KEY_TAG: entry.key,
            "kind": "decision",
            "outcome": "not_published" if summary.problems else "published",
            "mlflow.note.content": as_description(summary),
            **{f"{platform}_delegate": plan.delegate for platform, plan in summary.plans.items()},
            **{f"{platform}_variant": plan.chain[0].artifact for platform, plan in summary.plans.items()},
            **{f"{platform}_trials": str(len(plan.trials)) for platform, plan in summary.plans.items()},
            **{
                f"{platform}_{name}": label
                for platform, plan in summary.plans.items()
                for name, label in speed_labels(summary, plan).items()
            },
            "rewritten": str(bool(summary.rewritings)).lower(),
        },
        params=dict(_flattened(entry.settings)),
        metrics={
            f"{platform}/{name}": value
            for platform, figures in shipped_figures(summary).items()
            for name, value in figures.items()
        },
    )
    return _within_limits(content)


def child_runs(entry: Entry, summary: Summary, parent_id: str) -> list[RunContent]:
    tags = {**_shared_tags(entry, summary), PARENT_TAG: parent_id}
    runs = (_child_run(f"{entry.key}-{number}", verdict, tags) for number, verdict in enumerate(summary.verdicts))
    return list(map(_within_limits, runs))


def _within_limits(content: RunContent) -> RunContent:
    """Cuts the texts that are longer than MLflow allows."""
    return replace(
        content,
        name=content.name[:_MAX_KEY_LENGTH],
        tags={key: value[:_MAX_VALUE_LENGTH] for key, value in content.tags.items()},
        params={key[:_MAX_KEY_LENGTH]: value[:_MAX_VALUE_LENGTH] for key, value in content.params.items()},
    )


def _child_run(key: str, verdict: Verdict, shared_tags: dict[str, str]) -> RunContent:
    candidate, coverage, latency = verdict.candidate, verdict.coverage, verdict.latency_ms
    figures = {
        "latency_ms": latency and latency.typical,
        "latency_p95_ms": latency and latency.p95,
        "latency_cold_ms": latency and (latency.cold or latency.typical),
        "load_ms": verdict.load_ms,
        "first_inference_ms": verdict.first_ms,
        "peak_memory_mb": verdict.peak_memory_mb,
        "coverage": coverage and coverage.share,
        "coverage_predicted": verdict.predicted_coverage and verdict.predicted_coverage.share,
        "compute_share": coverage and coverage.compute_share,
        "partitions": coverage and coverage.partitions,
        "size_bytes": verdict.bytes,
        **{f"accuracy_{name}": value for name, value in accuracy_figures(verdict.accuracy).items()},
        "delegate_error": verdict.delegate_accuracy and verdict.delegate_accuracy.error,
    }
    curves = {
        f"sustained_{name}": [
            (round(point.seconds), value) for point in verdict.curve if (value := getattr(point, name)) is not None
        ]
        for name in ("latency_ms", "temperature_c", "battery_percent")
    }
    return RunContent(
        name=_MARKS.get(verdict.outcome, "") + verdict_name(verdict),
        tags={
            **shared_tags,
            KEY_TAG: key,
            "kind": "candidate",
            "platform": verdict.platform,
            "target": verdict.target or "none",
            "variant": candidate.variant,
            "delegate": candidate.delegate,
            "outcome": verdict.outcome,
            "latency_evidence": verdict.latency_evidence or "none",
            "coverage_evidence": coverage.evidence if coverage else "none",
            "mlflow.note.content": escape(verdict.detail),
        },
        params=dict(_flattened({"variant": candidate.variant, "delegate": candidate.delegate, **candidate.options})),
        metrics={name: round(value, 6) for name, value in figures.items() if isinstance(value, int | float)},
        curves=curves,
    )


def _shared_tags(entry: Entry, summary: Summary) -> dict[str, str]:
    generation, first = summary.source.generation, summary.source.main_entry_point
    return {
        **({"latency_of": typical_text(generation), "coverage_of": first.signature} if generation else {}),
        "mlflow.source.name": "litepick",
        **{f"mlflow.source.git.{name}": value for name, value in entry.git.items()},
        "model_sha256": summary.source.source_sha256,
        "litepick_version": litepick.__version__,
    }


def _flattened(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        # A key can be a name from the user's model, such as an input's, and MLflow allows few characters in a key.
        name = prefix + re.sub(r"[^\w -]", "_", key)
        if isinstance(value, dict):
            yield from _flattened(value, f"{name}.")
        else:
            yield name, value if isinstance(value, str) else json.dumps(value)
