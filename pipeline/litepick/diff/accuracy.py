"""Compares the accuracy of two shipped files. Each was measured against its own source model and labels."""

import math
from collections.abc import Iterator
from dataclasses import replace
from statistics import NormalDist

from litepick.core.wording import number, percent
from litepick.diff.report import Finding, Status, status_of
from litepick.records.accuracy import Z_95, Accuracy, ClassFigures

_MAX_Z_BY_CHANCE = 3  # a change of more standard errors than this is not put down to chance
_ERROR_FACTOR = 10  # If accuracy may fall by one point, a regression model's error may grow by a tenth.
_LABELLED_FIGURES = ("top1", "metric", "map", "word_error")


def accuracy_findings(
    where: str, old: Accuracy, new: Accuracy, max_drop: float, *, same_source: bool
) -> Iterator[Finding]:
    """Compares the figures that say whether a file is right, which come from labels or the user's metric.

    Closeness to the source model is compared only if the two sides share no such figure.
    """
    if _thoroughness(old) != _thoroughness(new):
        status: Status = "regression" if _thoroughness(new) < _thoroughness(old) else "improvement"
        yield Finding(status, where, "accuracy check", _thoroughness(old)[1], _thoroughness(new)[1])
        return
    labelled = list(_against_labels(where, old, new, max_drop, same_source))
    if any(getattr(old, name) is not None and getattr(new, name) is None for name in _LABELLED_FIGURES):
        yield Finding("regression", where, "accuracy check", "with labels or a metric", "without")
    if old.same_texts is not None and new.same_texts is not None:
        yield from labelled
        yield from _text_findings(where, old, new, max_drop, labels_decide=bool(labelled))
    elif labelled:
        yield from labelled
    elif old.map_against_source is not None and new.map_against_source is not None:
        maps = old.map_against_source, new.map_against_source
        yield _share_finding(where, "mAP on the source's boxes", *maps, (old.rows, new.rows), max_drop)
    elif old.agreement is not None and new.agreement is not None:
        yield _share_finding(
            where, "agreement with the source", old.agreement, new.agreement, (old.rows, new.rows), max_drop
        )
    elif old.error is not None and new.error is not None:
        status = status_of(new.error - old.error, max_drop)
        yield Finding(status, where, "error against the source", percent(old.error), percent(new.error))
    else:
        yield Finding(
            "not_compared", where, "accuracy", _thoroughness(old)[1], _thoroughness(new)[1], "they share no figure"
        )
    if old.classes and new.classes:
        yield from _class_findings(where, old, new, max_drop, same_source)
    elif old.worst_class and new.worst_class:
        # A platform's own manifest, or any from before 0.3.0, records only its worst class. That may be a different
        # class on each side.
        yield _class_finding(where, "worst class", old.worst_class, new.worst_class, max_drop, same_source, Z_95)
    elif old.worst_class or new.worst_class:
        sides = _recall(old.worst_class), _recall(new.worst_class)
        yield Finding("not_compared", where, "worst class", *sides, "it must be recorded on both sides")


def _thoroughness(accuracy: Accuracy) -> tuple[int, str]:
    """Returns how thoroughly a file was checked, as a rank in which higher is better and as a phrase."""
    if accuracy.status != "passed":
        return 0, accuracy.status.replace("_", " ")
    return 2 if accuracy.samples == "real" else 1, f"passed on {accuracy.samples} samples"


def _against_labels(where: str, old: Accuracy, new: Accuracy, max_drop: float, same_source: bool) -> Iterator[Finding]:
    if old.top1 is not None and new.top1 is not None:
        finding = _share_finding(where, "top-1 accuracy", old.top1, new.top1, (old.rows, new.rows), max_drop)
        if same_source and (shift := _sampling_shift(old, new)):
            note = f"on other samples: the unchanged source model's moved by {100 * shift:+.1f} points"
            file_is_worse = status_of(old.top1 + shift - new.top1, max_drop) == "regression"
            finding = replace(finding, status=finding.status if file_is_worse else "change", note=note)
        yield finding
    if old.map is not None and new.map is not None:
        yield _share_finding(where, "mAP", old.map, new.map, (old.rows, new.rows), max_drop)
    if old.word_error is not None and new.word_error is not None:
        yield _word_error_finding(where, old, new, max_drop, same_source)
    if old.label_error is not None and new.label_error is not None:
        # Compare the error and not R², which hardly moves when an accurate model's error doubles. If the number of
        # samples changed, allow for the chance difference between two sets of samples.
        chance = 0 if old.rows == new.rows else Z_95 * math.sqrt(1 / max(old.rows, 1) + 1 / max(new.rows, 1))
        status = status_of(new.label_error - old.label_error, max(_ERROR_FACTOR * max_drop, chance) * old.label_error)
        yield Finding(status, where, "mean error on the labels", number(old.label_error), number(new.label_error))
    elif old.metric is not None and new.metric is not None:
        drop = old.metric - new.metric if new.higher_is_better else new.metric - old.metric
        status = status_of(drop, max_drop * abs(old.metric))
        yield Finding(status, where, "evaluation metric", number(old.metric), number(new.metric))


def _word_error_finding(where: str, old: Accuracy, new: Accuracy, max_drop: float, same_source: bool) -> Finding:
    was, now = old.word_error or 0, new.word_error or 0
    allowed, note = max(max_drop, _ERROR_FACTOR * max_drop * was), ""
    chance = 0.0
    if old.rows != new.rows:
        chance = Z_95 * _standard_error(was, now, (old.rows, new.rows))
        note = f"on {old.rows} samples before, {new.rows} after"
    status = status_of(now - was, max(allowed, chance))
    # The samples may have become harder, or the earlier file may have beaten its own source by luck.
    as_good_as_source = new.source_word_error is not None and now - new.source_word_error <= allowed
    if status == "regression" and same_source and as_good_as_source:
        status, note = "change", f"the unchanged source model's is {percent(new.source_word_error or 0)}"
    return Finding(status, where, "word error rate", percent(was), percent(now), note)


def _text_findings(
    where: str, old: Accuracy, new: Accuracy, max_drop: float, *, labels_decide: bool
) -> Iterator[Finding]:
    """Compares how close a generator's texts are to those of its source.

    One near-tie changes the rest of a text, so the figures that count texts or words move by chance even on the same
    samples. If labels decide, only a rise in clear mistakes is a regression here.
    """
    for name, what, sign in (
        ("agreement", "sentences with no clear mistake", -1),
        ("same_texts", "texts that are the source's", -1),
        ("word_error_against_source", "words that differ from the source's", 1),
        ("score_error", "score error", 1),
    ):
        was, now = getattr(old, name), getattr(new, name)
        if was is None or now is None:
            continue
        chance = 0 if name == "score_error" else Z_95 * _standard_error(was, now, (old.rows, new.rows))
        status, note = status_of(sign * (now - was), max(max_drop, chance)), ""
        if status == "regression" and labels_decide and name != "agreement":
            status, note = "change", "the word error rate decides"
        yield Finding(status, where, what, percent(was), percent(now), note)


def _share_finding(where: str, what: str, old: float, new: float, rows: tuple[int, int], max_drop: float) -> Finding:
    """Compares a figure that is a share of the samples, such as top-1 accuracy."""
    if rows[0] == rows[1]:
        return Finding(status_of(old - new, max_drop), where, what, percent(old), percent(new))
    # Other samples give another figure by chance alone.
    status = status_of(old - new, max(max_drop, Z_95 * _standard_error(old, new, rows)))
    return Finding(status, where, what, percent(old), percent(new), f"on {rows[0]} samples before, {rows[1]} after")


def _class_findings(where: str, old: Accuracy, new: Accuracy, max_drop: float, same_source: bool) -> Iterator[Finding]:
    """Yields a finding for each class whose recall changed, or a single finding if none did."""
    now = {(figures.output, figures.index): figures for figures in new.classes}
    pairs = [
        (figures, now[figures.output, figures.index])
        for figures in old.classes
        if (figures.output, figures.index) in now
    ]
    # With different samples, some of many classes change by chance, so the intervals widen with the number of classes.
    z = Z_95 if old.rows == new.rows else max(NormalDist().inv_cdf(1 - 0.025 / max(len(pairs), 1)) / 2**0.5, Z_95)
    findings = [
        _class_finding(where, f"recall of {after.title}", before, after, max_drop, same_source, z)
        for before, after in pairs
    ]
    moved = [finding for finding in findings if finding.status != "same"]
    if moved and all(finding.status == "not_compared" for finding in moved):
        yield replace(moved[0], what="recall of each class")
    else:
        yield from moved or [Finding("same", where, "recall of each class", *[f"{len(pairs):,} classes"] * 2)]


def _class_finding(
    where: str, what: str, old: ClassFigures, new: ClassFigures, max_drop: float, same_source: bool, z: float
) -> Finding:
    """Compares one class's recall.

    A class has few rows, so a change counts only if the two confidence intervals do not overlap.
    """
    (old_low, old_high), (new_low, new_high) = old.recall_interval(z), new.recall_interval(z)
    status = status_of(old.recall - new.recall, max_drop) if new_high < old_low or new_low > old_high else "same"
    note = ""
    if (old.source_recall is None) != (new.source_recall is None):
        status, note = "not_compared", "only one side has labels"
    elif status == "regression" and same_source and new.source_recall is not None and new_high >= new.source_recall:
        status, note = "change", "on other samples: the unchanged source model does no better"
    return Finding(status, where, what, _recall(old), _recall(new), note)


def _recall(figures: ClassFigures | None) -> str:
    return figures.summary if figures else "not recorded"


def _sampling_shift(old: Accuracy, new: Accuracy) -> float:
    """Returns how far the source model's top-1 moved if a different draw of samples can explain that, or else 0."""
    if old.source_top1 is None or new.source_top1 is None:
        return 0
    moved = new.source_top1 - old.source_top1
    chance = _MAX_Z_BY_CHANCE * _standard_error(old.source_top1, new.source_top1, (old.rows, new.rows))
    return moved if abs(moved) <= chance else 0


def _standard_error(old: float, new: float, rows: tuple[int, int]) -> float:
    """Returns the standard error of the difference between two shares."""
    return math.sqrt(
        sum(abs(share * (1 - share)) / max(count, 1) for share, count in zip((old, new), rows, strict=True))
    )
