"""Which of several files to prefer when they are equally fast: the more accurate, then the smaller."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from litepick.records.accuracy import Accuracy
from litepick.records.check import CheckedVariant

_NEAREST_TO_SOURCE_FIRST = ("fp32", "fp16", "int8", "dynamic", "int16")
_SAME_SIZE = 1.1
_SIZE_WORTH_A_RANGE = 1.5


class Shortfall(NamedTuple):
    """How far a file falls short of the source model, by the figure that says most about its use."""

    figure: str
    value: float
    tie: float  # two files that differ by no more are equally accurate


def shortfall(accuracy: Accuracy | None) -> Shortfall | None:
    if accuracy is None or accuracy.status != "passed":
        return None
    if accuracy.label_error is not None and accuracy.source_label_error:
        return Shortfall("error on the labels", max(accuracy.label_error / accuracy.source_label_error - 1, 0), 0.01)
    if accuracy.metric is not None and accuracy.source_metric:
        drop = (accuracy.source_metric - accuracy.metric) / abs(accuracy.source_metric)
        return Shortfall("metric", max(drop if accuracy.higher_is_better else -drop, 0), 0.005)
    if accuracy.cosine is not None:
        return Shortfall("cosine", 1 - accuracy.cosine, 0.002)
    if accuracy.top1 is not None and accuracy.source_top1 is not None:
        # On a few hundred labels, changed answers can cancel out by luck.
        changed = 0 if accuracy.agreement is None else 1 - accuracy.agreement
        return Shortfall("top-1", max(accuracy.source_top1 - accuracy.top1, changed, 0), 0.005)
    if accuracy.agreement is not None:
        return Shortfall("agreement", 1 - accuracy.agreement, 0.005)
    return Shortfall("error", accuracy.error or 0, 0.02)


def can_clip(variant: CheckedVariant) -> bool:
    """Calibrated ranges end a little past the samples', and this model's inputs have no bound that keeps them there."""
    return variant.artifact.precision in ("int8", "int16") and bool(variant.accuracy and variant.accuracy.pushed_rows)


def preferred(variants: Iterable[CheckedVariant]) -> CheckedVariant:
    """Of those as accurate as the best and about as small as the smallest, the nearest to the source.

    A file that can clip gives way to a dynamic-range one, which cannot, unless it is much smaller.
    """
    losses = [(one, _loss_in_ties(one)) for one in variants]
    least = min(loss for _, loss in losses)
    accurate = [one for one, loss in losses if loss <= least + 1]
    unlimited = [one.artifact.bytes or 0 for one in accurate if one.artifact.precision == "dynamic"]
    worthwhile = min(unlimited, default=math.inf) / _SIZE_WORTH_A_RANGE
    accurate = [one for one in accurate if not can_clip(one) or (one.artifact.bytes or 0) < worthwhile]
    smallest = min(one.artifact.bytes or 0 for one in accurate)
    return min((one for one in accurate if (one.artifact.bytes or 0) <= smallest * _SAME_SIZE), key=_distance)


def more_accurate_at_no_cost_in_size(one: CheckedVariant, other: CheckedVariant) -> bool:
    no_larger = (one.artifact.bytes or 0) <= (other.artifact.bytes or 0) * _SAME_SIZE
    return no_larger and _loss_in_ties(one) + 1 < _loss_in_ties(other)


def preference_order(variants: Iterable[CheckedVariant]) -> list[str]:
    """Names, best first. Ties are not transitive, so this picks the best again and again and does not sort."""
    left, order = {one.artifact.name: one for one in variants}, []
    while left:
        order.append(left.pop(preferred(left.values()).artifact.name).artifact.name)
    return order


def _loss_in_ties(variant: CheckedVariant) -> float:
    found = shortfall(variant.accuracy)
    return round(found.value / found.tie, 6) if found else math.inf


def _distance(variant: CheckedVariant) -> tuple[int, int, bool, int, str]:
    artifact = variant.artifact
    precision = _NEAREST_TO_SOURCE_FIRST.index(artifact.precision or "fp32")
    # Where fp16 arithmetic is allowed, a source that asks for it gets it.
    return precision, len(artifact.float_layers), not artifact.fp16_arithmetic, artifact.bytes or 0, artifact.name
