"""Calls the user's own metric function, and holds a file's score to the source's."""

import math
from collections.abc import Sequence

from litepick.accuracy.loosening import loosened_limits
from litepick.config.accuracy import AccuracySettings
from litepick.core.errors import ConfigError
from litepick.core.terminal import tell_and_log
from litepick.core.usercode import load_function
from litepick.records.accuracy import Accuracy
from litepick.records.rows import Array, Row


def metric_scores(
    function: str, outputs: Sequence[Row], reference: Sequence[Row], labels: Array | None
) -> tuple[float | None, float]:
    """Returns the candidate's score and the source's. The candidate's is None if it is not finite."""
    metric = load_function(function)
    try:
        source_score, score = (float(metric(rows, reference, labels)) for rows in (reference, outputs))
    except Exception as error:
        # The error below can become a variant's reason in the report, and the exception's text may quote a sample.
        tell_and_log(f"accuracy.metric raised {type(error).__name__}: {error}")
        raise ConfigError(
            f"accuracy.metric {function} failed with {type(error).__name__}. "
            "It is called as metric(outputs, reference, labels), and must return one number."
        ) from error
    if not math.isfinite(source_score):
        raise ConfigError(
            f"accuracy.metric {function} gives {source_score} for the source model. Return a finite number."
        )
    return (score if math.isfinite(score) else None), source_score


def with_metric(verdict: Accuracy, score: float | None, source_score: float, settings: AccuracySettings) -> Accuracy:
    """Adds the user's own metric to the verdict of a file that passed the built-in checks. The metric may fail it."""
    score_text = "is not finite" if score is None else f"{score:.4g}"
    message = f"{str(settings.metric).rpartition(':')[2]} {score_text} against the source's {source_score:.4g}"
    scores = {"metric": score, "source_metric": source_score, "higher_is_better": settings.higher_is_better}
    verdict = verdict.model_copy(update={**scores, "label_error": None, "source_label_error": None, "detail": message})
    sign = 1 if settings.higher_is_better else -1

    def problems_under(limits: AccuracySettings) -> list[str]:
        is_low = score is None or below_min_score(sign * score, sign * source_score, limits)
        return [f"{message} (accuracy.min_relative_score is {limits.min_relative_score})"] if is_low else []

    if problems := problems_under(settings):
        looser = loosened_limits(problems_under, settings)
        return verdict.model_copy(update={"status": "failed", "detail": problems[0], "passes_with": looser})
    return verdict


def below_min_score(score: float, source_score: float, settings: AccuracySettings) -> bool:
    if settings.min_relative_score is None:
        return False
    # The last term keeps 49 of 50 from missing 98% by a rounding error.
    return source_score - score > (1 - settings.min_relative_score + 1e-9) * abs(source_score)
