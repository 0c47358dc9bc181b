"""Calls the user's own metric function."""

import math
from collections.abc import Sequence

from litepick.core.errors import ConfigError
from litepick.core.terminal import tell_and_log
from litepick.core.usercode import load_function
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
