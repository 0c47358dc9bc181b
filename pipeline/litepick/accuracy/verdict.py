"""Holds a candidate's outputs to the limits of conf/accuracy.yaml, in the role of each."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from litepick.accuracy.comparison import Comparison, Mismatch
from litepick.accuracy.measures.classes import AnswersMeasure
from litepick.accuracy.measures.embedding import NEIGHBOURS
from litepick.accuracy.measures.measure import Measure, over_limit
from litepick.accuracy.per_class import class_findings
from litepick.accuracy.scores import Top1
from litepick.accuracy.stress import Stress, add_stress, clipping
from litepick.config.accuracy import AccuracySettings
from litepick.core.wording import number, percent
from litepick.records.accuracy import Accuracy, WorstRows
from litepick.records.artifact import Precision
from litepick.records.roles import Roles
from litepick.records.rows import Array, Row

_WORST_ROWS = 5
_HIGHER_IS_BETTER = ("agreement", "cosine", "neighbour_recall")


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
) -> Accuracy:
    """By the built-in checks alone. `outputs` may stop short of the end of `expected`."""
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
    found = Accuracy(
        status="passed",
        detail="",
        rows=comparison.rows,
        pushed_rows=max(map(len, pushed_errors.values()), default=0),
        non_finite=sum(comparison.non_finite.values()),
        worst_rows=[_worst_rows(measure) for measure in measures if any(measure.row_errors)],
    ).model_copy(update=_figures(comparison))
    found, lost_classes = _with_classes(found, comparison, class_names, settings)
    problems = [*comparison.hard_failures(), *_low_score(comparison, settings)]
    for name in dict.fromkeys(measure.name for measure in measures):
        own = [measure for measure in measures if measure.name == name]
        # One reason is enough for each output.
        reasons = chain(
            *(measure.problems(settings) for measure in own),
            _more_than_rounding(name, comparison, settings, precision),
            *(clipping(measure, pushed_errors[measure], settings) for measure in own),
            _unproven_answer(own, settings, precision),
        )
        problems += islice(reasons, 1)
    if problems := [*problems, *lost_classes]:
        return found.model_copy(update={"status": "failed", "detail": "; ".join(problems)})
    return found.model_copy(update={"detail": _summary(found)})


def with_metric(found: Accuracy, score: float | None, source_score: float, settings: AccuracySettings) -> Accuracy:
    """The verdict of a file that passed the built-in checks, once the user's own metric is known."""
    shown = "is not finite" if score is None else f"{score:.4g}"
    message = f"{str(settings.metric).rpartition(':')[2]} {shown} against the source's {source_score:.4g}"
    scores = {"metric": score, "source_metric": source_score, "higher_is_better": settings.higher_is_better}
    found = found.model_copy(update={**scores, "label_error": None, "source_label_error": None, "detail": message})
    sign = 1 if settings.higher_is_better else -1
    if score is None or _below_min_score(sign * score, sign * source_score, settings):
        detail = f"{message} (accuracy.min_relative_score is {settings.min_relative_score})"
        return found.model_copy(update={"status": "failed", "detail": detail})
    return found


def _figures(comparison: Comparison) -> dict[str, float]:
    """Each is that of the output that does worst by it."""
    figures: dict[str, float] = {}
    for name, value in (item for measure in comparison.finite_measures for item in measure.figures().items()):
        worse = min if name in _HIGHER_IS_BETTER else max
        figures[name] = float(worse(value, figures.get(name, value)))
    if score := comparison.score:
        key = "top1" if isinstance(score, Top1) else "metric"
        figures |= {key: score.value, f"source_{key}": score.source_value}
    return figures


def _worst_rows(measure: Measure) -> WorstRows:
    errors = np.array(measure.row_errors) / measure.row_scale
    rows = [row for row in np.argsort(-errors, kind="stable")[:_WORST_ROWS].tolist() if errors[row]]
    rounded = [float(f"{errors[row]:.3g}") for row in rows]
    return WorstRows(output=measure.name, role=measure.role.name, rows=rows, errors=rounded)


def _with_classes(
    found: Accuracy, comparison: Comparison, names: list[str] | None, settings: AccuracySettings
) -> tuple[Accuracy, list[str]]:
    """Adds the figures of each class, and returns the problem if one is lost."""
    # No class is held to more than the whole set is.
    setting, limit = "min_agreement", settings.min_agreement
    if limit is not None and settings.min_relative_score is not None and settings.min_relative_score < limit:
        setting, limit = "min_relative_score", settings.min_relative_score
    findings = class_findings(comparison.class_counts, comparison.score.output if comparison.score else None, limit)
    if not findings:
        return found, []
    worst, *others = (
        each.model_copy(update={"name": comparison.class_name(each.output, each.index, names)}) for each, _ in findings
    )
    classes = sorted([worst, *others], key=lambda each: (each.output, each.index))
    found = found.model_copy(update={"worst_class": worst, "classes": classes})
    message = f"{worst.title} of {worst.output!r} {findings[0].words}"
    if worst.verdict == "unclear":
        advice = "It is too rare to judge whether that is chance: add samples of it."
        found = found.model_copy(update={"warnings": [f"{message[0].upper()}{message[1:]}. {advice}"]})
    return found, [f"{message} (accuracy.{setting} is {limit})"] if worst.verdict == "lost" else []


def _low_score(comparison: Comparison, settings: AccuracySettings) -> Iterator[str]:
    # A relative limit means nothing when the source's own score is 0 or negative.
    score = comparison.score
    if score and score.source_value > 0 and _below_min_score(score.value, score.source_value, settings):
        found = f"{score.name} {score.value:.3f} against the source's {score.source_value:.3f}"
        yield f"{found} (accuracy.min_relative_score is {settings.min_relative_score})"


def _below_min_score(score: float, source_score: float, settings: AccuracySettings) -> bool:
    if settings.min_relative_score is None:
        return False
    # The last term keeps 49 of 50 from missing 98% by a rounding error.
    return source_score - score > (1 - settings.min_relative_score + 1e-9) * abs(source_score)


def _more_than_rounding(
    name: str, comparison: Comparison, settings: AccuracySettings, precision: Precision | None
) -> Iterator[str]:
    differences = comparison.differences.get(name)
    # Whole numbers do not round. They stay the same, or they jump.
    if precision in ("fp32", "fp16") and differences and differences.has_fractions:
        after = f"of its spread, which is more than {precision} rounding explains"
        yield from over_limit(
            differences.common_error, settings, f"max_{precision}_error", f"{name!r} is off by", after
        )


def _unproven_answer(measures: list[Measure], settings: AccuracySettings, precision: Precision | None) -> Iterator[str]:
    """Calibrated ranges end near what the samples showed, so an alarm that none of them raises may be out of reach."""
    if precision not in ("int8", "int16") or settings.min_agreement is None:
        return
    for measure in measures:
        # A number that merely could be a logit is no alarm just because it is always negative.
        if not isinstance(measure, AnswersMeasure) or (measure.role.exclusive and measure is not measures[0]):
            continue
        if answer := measure.answer_never_given:
            yield (
                f"no sample makes the source's {measure.name!r} give {answer}, so nothing shows that a file with "
                "integer activations can. Add such samples"
            )


def _summary(found: Accuracy) -> str:
    parts = []
    if found.top1 is not None:
        parts.append(f"top-1 accuracy {found.top1:.3f} against the source's {found.source_top1:.3f}")
    elif found.label_error is not None and found.source_label_error is not None:
        ours, theirs = number(found.label_error), number(found.source_label_error)
        parts.append(f"mean error on the labels {ours} against the source's {theirs}")
    elif found.metric is not None:
        parts.append(f"R² {found.metric:.3f} against the source's {found.source_metric:.3f}")
    if found.agreement is not None:
        parts.append(f"agreement {percent(found.agreement)}")
    if found.score_error is not None:
        parts.append(f"score error {found.score_error:.3f}")
    if found.error is not None:
        parts.append(f"error {percent(found.error)}")
    if found.cosine is not None:
        parts.append(f"cosine {found.cosine:.3f}")
    if found.neighbour_recall is not None:
        parts.append(f"{percent(found.neighbour_recall, 0)} of the {NEIGHBOURS} nearest neighbours kept")
    return ", ".join(parts) or "the outputs are empty"
