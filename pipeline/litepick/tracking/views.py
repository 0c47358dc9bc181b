"""Builds saved views for MLflow's UI, which by default shows no metric columns and collapses the child runs."""

import json

from litepick.report.summary import Summary

_VIEW_TAG = "mlflow.sharedViewState."


def saved_views(summary: Summary, parent_id: str, time_ms: int) -> dict[str, str]:
    """Returns the views as tags to set on the experiment."""
    entry_point = summary.source.main_entry_point
    figures = ("map", "map_against_source") if entry_point.detector else ("top1", "error")
    shipped = ["latency_ms"]
    if summary.source.generation:
        figures, shipped = ("word_error", "same_texts"), ["first_token_ms", "tokens_per_second", "peak_memory_mb"]
    accuracy = f"accuracy_{figures[0] if entry_point.samples.labelled else figures[1]}"
    candidates = {
        "searchFilter": f"tags.`mlflow.parentRunId` = '{parent_id}'",
        "orderByKey": "metrics.`latency_ms`",
        "orderByAsc": True,
        "selectedColumns": [
            *(f"metrics.`{name}`" for name in ("latency_ms", "coverage", accuracy, "size_bytes")),
            *(f"tags.`{name}`" for name in ("outcome", "platform")),
        ],
    }
    decisions = {
        "searchFilter": "tags.kind = 'decision'",
        "selectedColumns": [
            "attributes.`Description`",
            "tags.`outcome`",
            *(f"metrics.`{platform}/{name}`" for platform in summary.plans for name in shipped),
            *(f"tags.`{platform}_delegate`" for platform in summary.plans),
        ],
    }
    views = {"candidates": ("Newest run's candidates", candidates), "decisions": ("Decisions by commit", decisions)}
    return {
        _VIEW_TAG + key: json.dumps({"name": name, "createdAt": time_ms, "state": json.dumps(state)})
        for key, (name, state) in views.items()
    }


def candidates_page(experiment_id: str) -> str:
    """Returns the path of the view of the candidates, to append to the UI's address."""
    return f"/#/experiments/{experiment_id}/runs?workflowType=machine_learning&viewStateShareKey=candidates"
