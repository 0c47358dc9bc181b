"""Tells from an output's values whether they are a classifier's."""

import math
from statistics import NormalDist
from typing import Literal

import numpy as np

from litepick.accuracy.roles.evidence import Evidence
from litepick.records.roles import Classes
from litepick.records.rows import Array

_MAX_LOGIT = 100
_MAX_LOGIT_SIZE_RATIO = 10  # limits the ratio of the channel with the largest values to that with the smallest
_MIN_MARGIN = 2  # a trained model's best logit exceeds the mean of its logits by more than this
_MANY_CLASSES = 20
_UNDECIDED_SCORES = (0.2, 0.8)
_MAX_UNDECIDED_SHARE = 0.25
_UNLIKELY_LOGIT = -2
_MIN_EMPTY_SHARE = 0.25  # at least this share of the rows must show no class at all


def as_classes(evidence: Evidence, axis: int | None = None, *, exclusive: bool = True) -> Classes:
    """Describes the output as classes along this axis, whether or not its values look like class scores."""
    name: Literal["mask", "classes"] = "mask" if evidence.is_map else "classes"
    if evidence.holds_indices:
        return Classes(name="mask" if sum(size > 1 for size in evidence.shape[1:]) >= 2 else name, scores="indices")
    axis = evidence.channel_axes[0] if axis is None else axis
    bounded = within_0_and_1(evidence) and evidence.head != "linear"
    scores: Literal["probabilities", "logits"] = "probabilities" if bounded else "logits"
    width = evidence.shape[axis]
    return Classes(name=name, scores=scores, axis=axis, width=width, exclusive=exclusive)


def within_0_and_1(evidence: Evidence) -> bool:
    return evidence.low >= 0 and evidence.high <= 1.001


def softmax_axis(evidence: Evidence) -> int | None:
    """Returns the axis along which the values, or their exponentials, add up to 1. Returns None if there is none."""
    for axis in (axis for axis in evidence.channel_axes if evidence.shape[axis] > 1):
        vectors = evidence.vectors(axis)
        if evidence.high <= 0.001 and evidence.low < 0:
            vectors = np.exp(vectors)
        elif not within_0_and_1(evidence):
            return None
        # An 8-bit softmax rounds each class to a 256th, which takes most of the small ones to 0.
        is_8_bit = np.array_equal(vectors * 256, np.round(vectors * 256))
        slack = min(vectors.shape[1] / 512, 0.75) if is_8_bit else 0
        if np.abs(vectors.sum(axis=1) - 1).max() <= slack + 0.01:
            return axis
    return None


def are_decided(evidence: Evidence) -> bool:
    """Returns whether most scores lie near 0 or 1, as those of a trained classifier do and measurements do not."""
    values = evidence.vectors()
    return bool(np.mean((values > _UNDECIDED_SCORES[0]) & (values < _UNDECIDED_SCORES[1])) <= _MAX_UNDECIDED_SHARE)


def often_find_nothing(evidence: Evidence) -> bool:
    """Returns whether many rows have only negative values, as logits do when each stands for a class by itself."""
    empty = [logits.max() <= 0 and np.median(logits) < _UNLIKELY_LOGIT for logits in evidence.values]
    return evidence.low > -_MAX_LOGIT and bool(np.mean(empty) >= _MIN_EMPTY_SHARE)


def could_be_logits(evidence: Evidence) -> bool:
    """Returns whether the values come from a layer with no activation, are signed, and are alike in size by class."""
    if evidence.head not in ("linear", "unknown") or not -_MAX_LOGIT < evidence.low < 0 or evidence.high > _MAX_LOGIT:
        return False
    squares = np.square(evidence.vectors())
    # Among many classes, one that wins a few rows has a far larger mean than the smallest class has. A channel in
    # another unit is larger on every row, so the median tells the two cases apart.
    usual = np.median(squares, axis=0) if evidence.width >= _MANY_CLASSES else squares.mean(axis=0)
    return bool(usual.max() < _MAX_LOGIT_SIZE_RATIO**2 * squares.mean(axis=0).min())


def are_trained_logits(evidence: Evidence) -> bool:
    """Returns whether the values behave as a trained classifier's logits do.

    Either one value stands out, and not always the same one, or the values compete so that their sum hardly varies.
    """
    vectors = evidence.vectors()
    if evidence.width < 2 or np.mean(vectors.max(axis=1) - vectors.mean(axis=1)) <= _MIN_MARGIN:
        return False
    if len(set(vectors.argmax(axis=1).tolist())) < 2:
        return False
    if evidence.width < _MANY_CLASSES and vectors.sum(axis=1).var() < vectors.var(axis=0).sum() / 4:
        return True
    # A wide embedding can have a channel that is always large. In a mask, the background is such a channel.
    return _has_winner(vectors if evidence.is_map or evidence.width < _MANY_CLASSES else vectors - vectors.mean(axis=0))


def _has_winner(vectors: Array) -> bool:
    """Returns whether the largest value of a row tends to lie well above the largest of as many random values."""
    width = vectors.shape[1]
    deviations = (vectors.max(axis=1) - vectors.mean(axis=1)) / np.maximum(vectors.std(axis=1, ddof=1), 1e-30)
    # This is Blom's approximation of the expected maximum of `width` standard normal values.
    by_chance = NormalDist().inv_cdf((width - math.pi / 8) / (width - math.pi / 4 + 1))
    return bool(deviations.mean() > 1.2 * by_chance)
