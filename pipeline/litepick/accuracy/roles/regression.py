"""Describes an output as a regression, by finding the scale on which the errors of each value are judged."""

import numpy as np

from litepick.accuracy.arithmetic import channel_axes, rms
from litepick.accuracy.roles.evidence import Evidence
from litepick.records.roles import Regression
from litepick.records.rows import Array

# Each value of an output gets a spread of its own if there are at most this many values, and at least this many rows.
_MAX_SEPARATE_VALUES = 1024
_MIN_ROWS = 16
# These are shares of the values' size. Below them, float32's own rounding would decide the verdict.
_MIN_SPREAD, _MIN_LABEL_ERROR = 1e-3, 1e-5
_MAX_UNPREDICTED_SHARE = 0.4  # the share of the spread that a correlation of 0.92 leaves unexplained
_WIDE_SPAN = 30  # relative errors are judged too if large values are this many times the small ones


def as_regression(evidence: Evidence, labels: Array | None = None) -> Regression:
    """Describes the output as a regression.

    `labels` are those of the evidence's rows, if they belong to this output.
    """
    values = evidence.values.astype(np.float64)
    if _has_separate_values(values):
        spread, size = evidence.unpredicted_spread, np.sqrt(np.square(values).mean(axis=0))
    else:
        spread, size = _spread_by_channel(values)
    spread = np.maximum(spread, _MIN_SPREAD * size)
    # A value that is always 0 has no scale of its own, so it gets the smallest spread of the others.
    spread = np.where(spread > 0, spread, spread[spread > 0].min() if spread.any() else 1)
    label_error = None
    if labels is not None and _labels_are_informative(values, targets := labels.reshape(values.shape).astype(float)):
        label_error = rms((values - targets) / spread)
    return Regression(
        spread=spread.ravel().tolist(),
        spread_shape=list(spread.shape),
        small_value=_small_value(values),
        label_error=label_error,
    )


def follows_its_inputs(evidence: Evidence) -> bool:
    """Returns whether most values are each predicted well by a single input value, as in a forecast of many series."""
    if not _has_separate_values(evidence.values):
        return False
    values = evidence.values.astype(np.float64)
    return bool(np.mean(evidence.unpredicted_spread < _MAX_UNPREDICTED_SHARE * values.std(axis=0)) > 0.5)


def _has_separate_values(values: Array) -> bool:
    return bool(values[0].size <= _MAX_SEPARATE_VALUES and len(values) >= _MIN_ROWS)


def _spread_by_channel(values: Array) -> tuple[Array, Array]:
    """Returns the spread and the size of each channel, along the axis on which the spreads differ most."""

    def along(axis: int) -> tuple[Array, Array]:
        others = tuple(other for other in range(values.ndim) if other != axis + 1)
        return values.std(others, keepdims=True)[0], np.sqrt(np.square(values).mean(others, keepdims=True))[0]

    return max(map(along, channel_axes(values.shape[1:])), key=lambda spread_and_size: spread_and_size[0].std())


def _labels_are_informative(values: Array, targets: Array) -> bool:
    """Returns False if the labels are the source's own answers, or if their mean predicts them better than it does."""
    return _MIN_LABEL_ERROR * rms(values) < rms(values - targets) < rms(targets - targets.mean(axis=0))


def _small_value(values: Array) -> float | None:
    """Returns a typical small value if the values span orders of magnitude, as sales and prices do, or else None."""
    table = np.abs(values.reshape(len(values), -1))
    if not _has_separate_values(values) or not table.any():
        return None
    # Signed values pass through 0, where a relative error means nothing, so half of them count as small.
    is_signed = min(np.mean(values < 0), np.mean(values > 0)) > 0.05
    nonzero = np.where(table > 0, table, np.nan)[:, table.any(axis=0)]
    small, large = np.nanquantile(nonzero, [0.5 if is_signed else 0.1, 0.99], axis=0)
    is_wide = large > _WIDE_SPAN * small
    return float(np.median(small[is_wide])) if is_wide.any() else None
