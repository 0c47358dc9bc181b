"""The accuracy of two shipped files, each against its own source model and labels."""

import math
from collections.abc import Iterator
from dataclasses import replace
from statistics import NormalDist

from litepick.core.wording import number, percent
from litepick.diff.report import Finding, Status, status_of
from litepick.records.accuracy import Z_95, Accuracy, ClassFigures

_Z_RARELY_EXCEEDED = 3
_ERROR_FACTOR = 10  # where accuracy may fall by one point, an error may grow by a tenth


def accuracy_findings(
    where: str, old: Accuracy, new: Accuracy, max_drop: float, *, same_source: bool
) -> Iterator[Finding]:
    """Labels and the user's metric say whether a file is right. Only without them does nearness to the source count."""
    if _basis(old) != _basis(new):
        status: Status = "regression" if _basis(new) < _basis(old) else "improvement"
        yield Finding(status, where, "accuracy check", _basis(old)[1], _basis(new)[1])
        return
    labelled = list(_against_labels(where, old, new, max_drop, same_source))
    if (old.top1 is not None and new.top1 is None) or (old.metric is not None and new.metric is None):
        yield Finding("regression", where, "accuracy check", "with labels or a metric", "without")
    if labelled:
        yield from labelled
    elif old.agreement is not None and new.agreement is not None:
        yield _share(where, "agreement with the source", old.agreement, new.agreement, (old.rows, new.rows), max_drop)
    elif old.error is not None and new.error is not None:
        status = status_of(new.error - old.error, max_drop)
        yield Finding(status, where, "error against the source", percent(old.error), percent(new.error))
    else:
        yield Finding("not_compared", where, "accuracy", _basis(old)[1], _basis(new)[1], "they share no figure")
    if old.classes and new.classes:
        yield from _classes(where, old, new, max_drop, same_source)
    elif old.worst_class and new.worst_class:
        # A manifest from before 0.3.0, or a platform's own, has only this class, which may differ between the two.
        yield _class(where, "worst class", old.worst_class, new.worst_class, max_drop, same_source, Z_95)
    elif old.worst_class or new.worst_class:
        sides = _recall(old.worst_class), _recall(new.worst_class)
        yield Finding("not_compared", where, "worst class", *sides, "it must be recorded on both sides")


def _basis(accuracy: Accuracy) -> tuple[int, str]:
    if accuracy.status != "passed":
        return 0, accuracy.status.replace("_", " ")
    return 2 if accuracy.samples == "real" else 1, f"passed on {accuracy.samples} samples"


def _against_labels(where: str, old: Accuracy, new: Accuracy, max_drop: float, same_source: bool) -> Iterator[Finding]:
    if old.top1 is not None and new.top1 is not None:
        finding = _share(where, "top-1 accuracy", old.top1, new.top1, (old.rows, new.rows), max_drop)
        if same_source and (luck := _luck_of_the_draw(old, new)):
            note = f"on other samples: the unchanged source model's moved by {100 * luck:+.1f} points"
            file_is_worse = status_of(old.top1 + luck - new.top1, max_drop) == "regression"
            finding = replace(finding, status=finding.status if file_is_worse else "change", note=note)
        yield finding
    if old.label_error is not None and new.label_error is not None:
        # R² hardly moves while an accurate model's error doubles. Other samples move a mean error by chance.
        chance = 0 if old.rows == new.rows else Z_95 * math.sqrt(1 / max(old.rows, 1) + 1 / max(new.rows, 1))
        status = status_of(new.label_error - old.label_error, max(_ERROR_FACTOR * max_drop, chance) * old.label_error)
        yield Finding(status, where, "mean error on the labels", number(old.label_error), number(new.label_error))
    elif old.metric is not None and new.metric is not None:
        drop = old.metric - new.metric if new.higher_is_better else new.metric - old.metric
        status = status_of(drop, max_drop * abs(old.metric))
        yield Finding(status, where, "score on the labels", number(old.metric), number(new.metric))


def _share(where: str, what: str, old: float, new: float, rows: tuple[int, int], max_drop: float) -> Finding:
    if rows[0] == rows[1]:
        return Finding(status_of(old - new, max_drop), where, what, percent(old), percent(new))
    # Other samples give another figure by chance alone.
    status = status_of(old - new, max(max_drop, Z_95 * _standard_error(old, new, rows)))
    return Finding(status, where, what, percent(old), percent(new), f"on {rows[0]} samples before, {rows[1]} after")


def _classes(where: str, old: Accuracy, new: Accuracy, max_drop: float, same_source: bool) -> Iterator[Finding]:
    """A finding for each class that moved, or one that says that none did."""
    now = {(each.output, each.index): each for each in new.classes}
    pairs = [(each, now[each.output, each.index]) for each in old.classes if (each.output, each.index) in now]
    # On other samples, some of many classes will move by the luck of the draw alone.
    z = Z_95 if old.rows == new.rows else max(NormalDist().inv_cdf(1 - 0.025 / max(len(pairs), 1)) / 2**0.5, Z_95)
    found = [
        _class(where, f"recall of {after.title}", before, after, max_drop, same_source, z) for before, after in pairs
    ]
    moved = [finding for finding in found if finding.status != "same"]
    if moved and all(finding.status == "not_compared" for finding in moved):
        yield replace(moved[0], what="recall of each class")
    else:
        yield from moved or [Finding("same", where, "recall of each class", *[f"{len(pairs):,} classes"] * 2)]


def _class(
    where: str, what: str, old: ClassFigures, new: ClassFigures, max_drop: float, same_source: bool, z: float
) -> Finding:
    """A class has few rows, so the two intervals must not even overlap."""
    (old_low, old_high), (new_low, new_high) = old.recall_interval(z), new.recall_interval(z)
    status = status_of(old.recall - new.recall, max_drop) if new_high < old_low or new_low > old_high else "same"
    note = ""
    if (old.source_recall is None) != (new.source_recall is None):
        status, note = "not_compared", "only one side has labels"
    elif status == "regression" and same_source and new.source_recall is not None and new_high >= new.source_recall:
        status, note = "change", "on other samples: the unchanged source model does no better"
    return Finding(status, where, what, _recall(old), _recall(new), note)


def _recall(worst: ClassFigures | None) -> str:
    return worst.summary if worst else "not recorded"


def _luck_of_the_draw(old: Accuracy, new: Accuracy) -> float:
    """How far one source model's top-1 moved, if another draw of the samples can explain that; else 0."""
    if old.source_top1 is None or new.source_top1 is None:
        return 0
    moved = new.source_top1 - old.source_top1
    chance = _Z_RARELY_EXCEEDED * _standard_error(old.source_top1, new.source_top1, (old.rows, new.rows))
    return moved if abs(moved) <= chance else 0


def _standard_error(old: float, new: float, rows: tuple[int, int]) -> float:
    """Of the difference between two shares."""
    return math.sqrt(
        sum(abs(share * (1 - share)) / max(count, 1) for share, count in zip((old, new), rows, strict=True))
    )
