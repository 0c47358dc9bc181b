"""The accuracy of two shipped files, each against its own source model and labels."""

import math
from collections.abc import Iterator
from dataclasses import replace

from litepick.core.wording import number, percent
from litepick.diff.report import Finding, Status, status_of
from litepick.records.accuracy import Z_95, Accuracy, ClassFigures

_Z_RARELY_EXCEEDED = 3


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
    if old.worst_class and new.worst_class:
        yield _worst_class(where, old.worst_class, new.worst_class, max_drop, same_source)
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
    if old.metric is not None and new.metric is not None:
        drop = old.metric - new.metric if new.higher_is_better else new.metric - old.metric
        status = status_of(drop, max_drop * abs(old.metric))
        yield Finding(status, where, "your metric", number(old.metric), number(new.metric))


def _share(where: str, what: str, old: float, new: float, rows: tuple[int, int], max_drop: float) -> Finding:
    if rows[0] == rows[1]:
        return Finding(status_of(old - new, max_drop), where, what, percent(old), percent(new))
    # Other samples give another figure by chance alone.
    status = status_of(old - new, max(max_drop, Z_95 * _standard_error(old, new, rows)))
    return Finding(status, where, what, percent(old), percent(new), f"on {rows[0]} samples before, {rows[1]} after")


def _worst_class(where: str, old: ClassFigures, new: ClassFigures, max_drop: float, same_source: bool) -> Finding:
    """The class may differ. Being the worst of many is partly luck, so the two intervals must not even overlap."""
    (old_low, old_high), (new_low, new_high) = old.recall_interval(), new.recall_interval()
    status = status_of(old.recall - new.recall, max_drop) if new_high < old_low or new_low > old_high else "same"
    note = ""
    if (old.source_recall is None) != (new.source_recall is None):
        status, note = "not_compared", "only one side has labels"
    elif status == "regression" and same_source and new.source_recall is not None and new_high >= new.source_recall:
        status, note = "change", "on other samples: the unchanged source model does no better"
    return Finding(status, where, "worst class", _recall(old), _recall(new), note)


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
