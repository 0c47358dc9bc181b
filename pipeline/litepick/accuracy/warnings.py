"""Warns when the samples cannot tell a good variant from a bad one."""

from collections.abc import Iterator

import numpy as np

from litepick.accuracy.answers import class_count
from litepick.accuracy.comparison import Comparison
from litepick.accuracy.measures.classes import AnswersMeasure
from litepick.accuracy.measures.detections import DetectionsMeasure
from litepick.accuracy.per_class import ClassCounts
from litepick.accuracy.scores import BoxScore, Score, Top1, read_labels
from litepick.core.layout import EntryPointFolder
from litepick.core.wording import listed, percent
from litepick.records.accuracy import class_title
from litepick.records.roles import Roles
from litepick.records.rows import Array, Rows
from litepick.records.source import SampleInfo

# With fewer rows, one changed answer uses up the whole of the default 2% allowance.
_MIN_ROWS = 50
# A class is too rare if it has fewer rows than the first number. It is also too rare if it has fewer than the second,
# and another class is `_RARE_FACTOR` times as common.
_MIN_ROWS_PER_CLASS, _ENOUGH_ROWS_PER_CLASS = 10, 100
_RARE_FACTOR = 4
_LOW_MAP = 0.05
_CHECK_PREPARATION = "Check that they are prepared as in training (samples.range for pictures, or samples.sound)."


def sample_warnings(
    folder: EntryPointFolder, info: SampleInfo, roles: Roles, class_names: list[str] | None = None
) -> list[str]:
    """Returns warnings from the source's outputs and the labels. Generated inputs have a warning of their own."""
    if info.kind == "generated" or not Rows(folder.reference):
        return []
    has_few_rows = info.evaluation_rows < _MIN_ROWS
    labels, inputs = read_labels(folder.labels), Rows(folder.evaluation).without(info.state)
    # A model with state may be meant for a stream or be reset for each sample, so the way with fewer warnings counts.
    references = [Rows(path) for path in (folder.reference, folder.stream_reference) if path.exists()]
    warnings = min(
        (
            _reference_warnings(reference, roles, labels, inputs, class_names, has_few_rows=has_few_rows)
            for reference in references
        ),
        key=len,
    )
    too_few = (
        f"Accuracy rests on only {info.evaluation_rows} of the samples, too few to tell a good variant from a "
        "slightly worse one. Give a few hundred, and if they are large, raise samples.max_megabytes."
    )
    return [too_few, *warnings] if has_few_rows else warnings


def _reference_warnings(
    reference: Rows, roles: Roles, labels: Array | None, inputs: Rows, names: list[str] | None, *, has_few_rows: bool
) -> list[str]:
    comparison = Comparison(roles, reference, labels, inputs)
    undefined = set()
    for row in reference:
        undefined |= {name for name, values in row.items() if np.isnan(values).any()}
        comparison.add(row, row)
    warnings = [
        f"The source model's {name!r} is NaN on some samples. {_CHECK_PREPARATION}" for name in sorted(undefined)
    ]
    if not warnings and comparison.rows > 1:
        warnings += _output_warnings(comparison)
    if labels is not None:
        warnings += _label_warnings(comparison.score, labels)
    return warnings if warnings or has_few_rows else list(_rare_class_warnings(comparison, names))


def _output_warnings(comparison: Comparison) -> Iterator[str]:
    if any(isinstance(m, DetectionsMeasure) and not m.source_finds_objects for m in comparison.measures):
        yield f"The source model is confident of no object in the samples, so they prove little. {_CHECK_PREPARATION}"
        return
    has_indices = any(measure.name not in comparison.differences for measure in comparison.measures)
    if not has_indices and not any(differences.reference_varies for differences in comparison.differences.values()):
        yield f"The source model's outputs hardly vary between samples, so they prove little. {_CHECK_PREPARATION}"
        return
    for name, (count, counts) in _classes_by_output(comparison).items():
        answers = [index for index, rows in counts.rows(labelled=False).items() if rows]
        # A single score that stays low is an alarm that no sample raises, which the gate takes care of.
        if count and len(answers) == 1 and (role := comparison.roles.classes(name)) and role.width > 1:
            yield (
                f"The source model's {name!r} gives class {answers[0]} for every sample, so a broken "
                f"variant could agree with it. {_CHECK_PREPARATION}"
            )


def _classes_by_output(comparison: Comparison) -> dict[str, tuple[int, ClassCounts]]:
    """Returns the number of classes and their counts, for each output whose likeliest role has classes.

    The number is 0 if the classes do not exclude each other, or if it is unknown.
    """
    by_output = {}
    for measure in comparison.measures:
        if measure.counts and measure.role is comparison.roles.by_output[measure.name][0]:
            role = measure.role if isinstance(measure, AnswersMeasure) else None
            is_known = role and role.exclusive and role.scores != "indices"
            by_output[measure.name] = class_count(role) if role and is_known else 0, measure.counts
    return by_output


def _label_warnings(score: Score | None, labels: Array) -> Iterator[str]:
    advice = f"{_CHECK_PREPARATION} If they are, the labels may be in another order than the classes (model.labels)."
    if isinstance(score, Top1):
        commonest = np.unique(labels, return_counts=True)[1].max() / labels.size
        if score.source_value < 0.5 or score.source_value <= commonest < 1:
            yield f"The source model gets only {percent(score.source_value, 0)} of the samples right. {advice}"
    elif isinstance(score, BoxScore):
        if score.source_value < _LOW_MAP:
            yield (
                f"The source model's mAP on the annotations is only {score.source_value:.3f}. {_CHECK_PREPARATION} "
                "If they are, the annotations may be for other pictures."
            )
    elif score is None:
        yield (
            f"The labels (shape {list(labels.shape[1:])}, {labels.min():g} to {labels.max():g}) fit none of the "
            "model's outputs, so only accuracy.metric can use them. Classes count from 0."
        )
    elif score.source_value <= 0:
        yield f"The source model is further from the samples' labels than their mean is. {_CHECK_PREPARATION}"


def _rare_class_warnings(comparison: Comparison, names: list[str] | None) -> Iterator[str]:
    for name, (count, counts) in _classes_by_output(comparison).items():
        rows = counts.rows(labelled=name == comparison.roles.labelled)
        if not rows or (len(rows) == 1 and count == 2):
            continue
        rows = dict.fromkeys(range(count), 0) | rows
        # Where classes do not exclude each other, the rows that show none may be the commonest.
        commonest = max(comparison.rows - sum(rows.values()), *rows.values())
        enough = min(max(commonest // _RARE_FACTOR, _MIN_ROWS_PER_CLASS), _ENOUGH_ROWS_PER_CLASS)
        rare = [
            f"{class_title(index, comparison.class_name(counts.output, index, names))} (in {count})"
            for index, count in sorted(rows.items(), key=lambda item: (not item[1], item[1], item[0]))
            if count < enough
        ]
        if rare:
            yield (
                f"Too rare to judge in the {comparison.rows:,} rows of {counts.output!r}: {listed(rare, 6)}. "
                "A variant could do worse there unseen, so add samples of each."
            )
