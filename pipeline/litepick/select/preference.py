"""Orders files that are equally fast: the more accurate comes first, then the smaller."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from litepick.records.accuracy import Accuracy
from litepick.records.check import CheckedVariant

_NEAREST_TO_SOURCE_FIRST = ("fp32", "fp16", "int8", "dynamic", "int16")
_SAME_SIZE_FACTOR = 1.1  # files whose sizes are within this factor count as equally large
# A file that can clip must be this many times smaller than a dynamic-range file to be preferred to it.
_MIN_SHRINK_TO_RISK_CLIPPING = 1.5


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
    if accuracy.same_texts is not None:  # on a few hundred words, changed ones can cancel out by luck
        return Shortfall("score error", accuracy.score_error or 0, 0.01)
    if accuracy.map_against_source is not None:  # on a few hundred annotations, changed boxes can cancel out by luck
        return Shortfall("mAP on the source's boxes", 1 - accuracy.map_against_source, 0.02)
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
    """Whether an input unlike the samples could fall outside the file's calibrated ranges.

    Those ranges end a little past the samples' values, which matters when the model's inputs have no natural bound.
    """
    return variant.artifact.has_integer_activations and bool(variant.accuracy and variant.accuracy.pushed_rows)


def preferred(variants: Iterable[CheckedVariant]) -> CheckedVariant:
    """Returns the best of equally fast files.

    It keeps the files that are as accurate as the best, then those that are about as small as the smallest, and takes
    the one whose precision is nearest to the source's. A file that can clip loses to a dynamic-range file, which cannot
    clip, unless it is much smaller.
    """
    losses = [(variant, _loss_in_ties(variant)) for variant in variants]
    least = min(loss for _, loss in losses)
    accurate = [variant for variant, loss in losses if loss <= least + 1]
    dynamic_sizes = [variant.artifact.bytes or 0 for variant in accurate if variant.artifact.is_dynamic_range]
    max_bytes_if_clipping = min(dynamic_sizes, default=math.inf) / _MIN_SHRINK_TO_RISK_CLIPPING
    accurate = [
        variant
        for variant in accurate
        if not can_clip(variant) or (variant.artifact.bytes or 0) < max_bytes_if_clipping
    ]
    smallest = min(variant.artifact.bytes or 0 for variant in accurate)
    return min(
        (variant for variant in accurate if (variant.artifact.bytes or 0) <= smallest * _SAME_SIZE_FACTOR),
        key=_distance_from_source,
    )


def more_accurate_at_no_cost_in_size(variant: CheckedVariant, other: CheckedVariant) -> bool:
    no_larger = (variant.artifact.bytes or 0) <= (other.artifact.bytes or 0) * _SAME_SIZE_FACTOR
    return no_larger and _loss_in_ties(variant) + 1 < _loss_in_ties(other)


def preference_order(variants: Iterable[CheckedVariant]) -> list[str]:
    """Returns the variants' names, best first.

    Ties are not transitive, so it picks the best of the remaining files repeatedly instead of sorting.
    """
    left, order = {variant.artifact.name: variant for variant in variants}, []
    while left:
        best = preferred(left.values()).artifact.name
        order.append(best)
        del left[best]
    return order


def _loss_in_ties(variant: CheckedVariant) -> float:
    """Returns the loss of accuracy in multiples of the gap that counts as a tie, or infinity if it is unknown."""
    loss = shortfall(variant.accuracy)
    return round(loss.value / loss.tie, 6) if loss else math.inf


def _distance_from_source(variant: CheckedVariant) -> tuple[int, int, bool, float, int, str]:
    artifact = variant.artifact
    precision = _NEAREST_TO_SOURCE_FIRST.index(artifact.precision or "fp32")
    # Of two dynamic-range files, the one with a scale per channel is a few bytes larger, and nearer to the source.
    error = (variant.accuracy.error or 0) if variant.accuracy and artifact.is_dynamic_range else 0
    # Where fp16 arithmetic is allowed, a source that asks for it gets it.
    return (
        precision,
        len(artifact.float_layers),
        not artifact.fp16_arithmetic,
        error,
        artifact.bytes or 0,
        artifact.name,
    )
