"""Checks each of a candidate's outputs against the limits that conf/accuracy.yaml sets for its role."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from litepick.accuracy.comparison import Comparison, Mismatch
from litepick.accuracy.loosening import loosened_limits
from litepick.accuracy.measures.classes import AnswersMeasure
from litepick.accuracy.measures.embedding import NEIGHBOURS
from litepick.accuracy.measures.measure import Measure, over_limit
from litepick.accuracy.metric import below_min_score
from litepick.accuracy.per_class import class_findings
from litepick.accuracy.stress import Stress, add_stress, clipping
from litepick.config.accuracy import AccuracySettings
from litepick.core.wording import number, percent
from litepick.records.accuracy import Accuracy, WorstRows
from litepick.records.artifact import Precision, has_float_weights, has_integer_activations
from litepick.records.roles import Roles
from litepick.records.rows import Array, Row

_WORST_ROWS_LISTED = 5
_HIGHER_IS_BETTER = ("agreement", "cosine", "neighbour_recall", "map_against_source")


def judge(
    outputs: Iterable[Row],
    expected: Sequence[Row],
    roles: Roles,
    settings: AccuracySettings,
    labels: Array | None = None,
    *,
    inputs: Sequence[Row] = (),
    class_names: list[str] | None = None,
    precision: Precision | None = None,
    stress: Stress | None = None,
    finds_looser_limits: bool = False,
) -> Accuracy:
    """Returns the verdict of the built-in checks, without the user's metric. `outputs` may end before `expected`."""
    if not expected:
        return Accuracy(status="not_checked", detail="there are no samples")
    comparison = Comparison(roles, expected, labels, inputs)
    try:
        for pair in zip(outputs, expected, strict=False):
            comparison.add(*pair)
        if not comparison.rows:
            return Accuracy(status="not_checked", detail="there are no outputs to compare")
        pushed_errors = add_stress(comparison, stress or Stress())
    except Mismatch as mismatch:
        return Accuracy(status="failed", detail=str(mismatch))

    measures = comparison.finite_measures
    verdict = Accuracy(
        status="passed",
        detail="",
        rows=comparison.rows,
        pushed_rows=max(map(len, pushed_errors.values()), default=0),
        non_finite=sum(comparison.non_finite.values()),
        worst_rows=[_worst_rows(measure) for measure in measures if any(measure.row_errors)],
    ).model_copy(update=_figures(comparison))
    verdict, lost_classes = _with_classes(verdict, comparison, class_names, settings)
    if not (problems := [*_problems(comparison, pushed_errors, settings, precision), *lost_classes]):
        return verdict.model_copy(update={"detail": _summary(verdict)})

    def problems_under(limits: AccuracySettings) -> list[str]:
        found = _problems(comparison, pushed_errors, limits, precision)
        return found or _with_classes(verdict, comparison, class_names, limits)[1]

    looser = loosened_limits(problems_under, settings) if finds_looser_limits else {}
    return verdict.model_copy(update={"status": "failed", "detail": "; ".join(problems), "passes_with": looser})


def _problems(
    comparison: Comparison,
    pushed_errors: dict[Measure, list[float]],
    settings: AccuracySettings,
    precision: Precision | None,
) -> list[str]:
    measures = comparison.finite_measures
    problems = [*comparison.hard_failures(), *_low_score(comparison, settings)]
    for name in dict.fromkeys(measure.name for measure in measures):
        own_measures = [measure for measure in measures if measure.name == name]
        # One reason is enough for each output.
        reasons = chain(
            *(measure.problems(settings) for measure in own_measures),
            _more_than_rounding(name, comparison, settings, precision),
            *(clipping(measure, pushed_errors[measure], settings) for measure in own_measures),
            _unproven_answer(own_measures, settings, precision),
        )
        problems += islice(reasons, 1)
    return problems


def _figures(comparison: Comparison) -> dict[str, float]:
    """Returns each figure by its name in `Accuracy`, taken from the output that does worst by that figure."""
    figures: dict[str, float] = {}
    for name, value in (item for measure in comparison.finite_measures for item in measure.figures().items()):
        worse = min if name in _HIGHER_IS_BETTER else max
        figures[name] = float(worse(value, figures.get(name, value)))
    if score := comparison.score:
        figures |= {score.figure: score.value, f"source_{score.figure}": score.source_value}
    return figures


def _worst_rows(measure: Measure) -> WorstRows:
    errors = np.array(measure.row_errors) / measure.row_scale
    rows = [row for row in np.argsort(-errors, kind="stable")[:_WORST_ROWS_LISTED].tolist() if errors[row]]
    rounded = [float(f"{errors[row]:.3g}") for row in rows]
    return WorstRows(output=measure.name, role=measure.role.name, rows=rows, errors=rounded)


def _with_classes(
    verdict: Accuracy, comparison: Comparison, names: list[str] | None, settings: AccuracySettings
) -> tuple[Accuracy, list[str]]:
    """Adds the figures of each class to the verdict. Also returns a problem, in a list, if a class is lost."""
    # A single class must not get a stricter limit than the whole set has, so the lower of the two settings applies.
    setting, limit = "min_agreement", settings.min_agreement
    if limit is not None and settings.min_relative_score is not None and settings.min_relative_score < limit:
        setting, limit = "min_relative_score", settings.min_relative_score
    findings = class_findings(comparison.class_counts, comparison.score.output if comparison.score else None, limit)
    if not findings:
        return verdict, []
    worst, *others = (
        figures.model_copy(update={"name": comparison.class_name(figures.output, figures.index, names)})
        for figures, _ in findings
    )
    classes = sorted([worst, *others], key=lambda figures: (figures.output, figures.index))
    verdict = verdict.model_copy(update={"worst_class": worst, "classes": classes})
    message = f"{worst.title} of {worst.output!r} {findings[0].words}"
    if worst.verdict == "unclear":
        advice = "It is too rare to judge whether that is chance: add samples of it."
        verdict = verdict.model_copy(update={"warnings": [f"{message[0].upper()}{message[1:]}. {advice}"]})
    return verdict, [f"{message} (accuracy.{setting} is {limit})"] if worst.verdict == "lost" else []


def _low_score(comparison: Comparison, settings: AccuracySettings) -> Iterator[str]:
    if (score := comparison.score) is None:
        return
    value, source_value = score.value, score.source_value
    if source_value > score.min_source_value and below_min_score(value, source_value, settings):
        problem = f"{score.name} {value:.3f} against the source's {source_value:.3f}"
        yield f"{problem} (accuracy.min_relative_score is {settings.min_relative_score})"


def _more_than_rounding(
    name: str, comparison: Comparison, settings: AccuracySettings, precision: Precision | None
) -> Iterator[str]:
    """Yields a problem if a float file is further from the source than rounding in its precision explains."""
    differences = comparison.differences.get(name)
    # Whole numbers have no small rounding errors: they either stay the same or jump.
    if has_float_weights(precision) and differences and differences.has_fractions:
        after = f"of its spread, which is more than {precision} rounding explains"
        yield from over_limit(
            differences.common_error, settings, f"max_{precision}_error", f"{name!r} is off by", after
        )


def _unproven_answer(measures: list[Measure], settings: AccuracySettings, precision: Precision | None) -> Iterator[str]:
    """Yields a problem if a file with integer activations may be unable to give an answer that no sample shows.

    Calibrated ranges end near the values of the samples, so an alarm that no sample raises may be out of reach.
    """
    if not has_integer_activations(precision) or settings.min_agreement is None:
        return
    for measure in measures:
        # If a logit is not the output's likeliest role, values that are always negative do not suggest an alarm.
        if not isinstance(measure, AnswersMeasure) or (measure.role.exclusive and measure is not measures[0]):
            continue
        if answer := measure.answer_never_given:
            yield (
                f"no sample makes the source's {measure.name!r} give {answer}, so nothing shows that a file with "
                "integer activations can. Add such samples"
            )


def _summary(verdict: Accuracy) -> str:
    parts = []
    if verdict.top1 is not None:
        parts.append(f"top-1 accuracy {verdict.top1:.3f} against the source's {verdict.source_top1:.3f}")
    elif verdict.map is not None:
        parts.append(f"mAP {verdict.map:.3f} against the source's {verdict.source_map:.3f}")
    elif verdict.label_error is not None and verdict.source_label_error is not None:
        error, source_error = number(verdict.label_error), number(verdict.source_label_error)
        parts.append(f"mean error on the labels {error} against the source's {source_error}")
    elif verdict.metric is not None:
        parts.append(f"R² {verdict.metric:.3f} against the source's {verdict.source_metric:.3f}")
    if verdict.map_against_source is not None:
        parts.append(f"mAP on the source's boxes {verdict.map_against_source:.3f}")
    if verdict.agreement is not None:
        parts.append(f"agreement {percent(verdict.agreement)}")
    if verdict.score_error is not None:
        parts.append(f"score error {verdict.score_error:.3f}")
    if verdict.error is not None:
        parts.append(f"error {percent(verdict.error)}")
    if verdict.cosine is not None:
        parts.append(f"cosine {verdict.cosine:.3f}")
    if verdict.neighbour_recall is not None:
        parts.append(f"{percent(verdict.neighbour_recall, 0)} of the {NEIGHBOURS} nearest neighbours kept")
    return ", ".join(parts) or "the outputs are empty"
