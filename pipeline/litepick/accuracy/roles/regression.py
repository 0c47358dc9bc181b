"""Numbers that the app uses as they are, such as a forecast, a price or a position.

An error that is small against an output's spread can still be most of what the model knows: a forecast varies with
the level of its series, which its input gives away. So a file is held to the source's own error on the labels. With
no labels, it is held to a small share of what no single input value predicts.
"""

import math
from collections.abc import Iterator

import numpy as np

from litepick.accuracy.differences import Differences, channel_axes, rms
from litepick.accuracy.roles.evidence import Evidence
from litepick.accuracy.roles.measure import Pair, over_limit
from litepick.accuracy.roles.numbers import NumbersMeasure
from litepick.config.accuracy import AccuracySettings
from litepick.core.wording import number, percent
from litepick.records.roles import Regression
from litepick.records.rows import Array

# Up to these sizes, each value of the output has a spread of its own, and is compared with each value of the inputs.
_MAX_SEPARATE_VALUES, _MAX_INPUT_VALUES = 1024, 4096
_MIN_ROWS = 16
# As shares of the values' size. Below them, float32's own rounding would decide.
_MIN_SPREAD, _MIN_LABEL_ERROR = 1e-3, 1e-5
_COPY = 1e-9  # as a share of the variance
_FOLLOWING = 0.4  # the share of the spread that is left by a correlation of 0.92
_WIDE_SPAN = 30  # the ratio of large values to small ones, from which relative errors are judged
_CHANNEL_FACTOR = 10  # one value among many may lose this many times what all may lose together


def as_regression(evidence: Evidence, labels: Array | None = None) -> Regression:
    """`labels` are those of the evidence's rows, if they belong to this output."""
    values = evidence.values.astype(np.float64)
    if _has_separate_values(values):
        spread, size = _unpredicted_spread(values, evidence), np.sqrt(np.square(values).mean(axis=0))
    else:
        spread, size = _spread_by_channel(values)
    spread = np.maximum(spread, _MIN_SPREAD * size)
    # A value that is always 0 has nothing of its own to be measured by.
    spread = np.where(spread > 0, spread, spread[spread > 0].min() if spread.any() else 1)
    label_error = None
    if labels is not None and _labels_say_something(values, targets := labels.reshape(values.shape).astype(float)):
        label_error = rms((values - targets) / spread)
    return Regression(
        spread=spread.ravel().tolist(),
        spread_shape=list(spread.shape),
        small_value=_small_value(values),
        label_error=label_error,
    )


def follows_its_inputs(evidence: Evidence) -> bool:
    """Whether one input value each gives most of the values away, as it does in a forecast of many series."""
    if not _has_separate_values(evidence.values):
        return False
    values = evidence.values.astype(np.float64)
    return bool(np.mean(_unpredicted_spread(values, evidence) < _FOLLOWING * values.std(axis=0)) > 0.5)


def _has_separate_values(values: Array) -> bool:
    return bool(values[0].size <= _MAX_SEPARATE_VALUES and len(values) >= _MIN_ROWS)


def _unpredicted_spread(values: Array, evidence: Evidence) -> Array:
    """Each value's deviation from the best straight line through any one input value, such as the last of a series."""
    inputs, spread = evidence.inputs, values.std(axis=0)
    if len(inputs) < len(values) or not 0 < sum(each.size for each in inputs[0].values()) <= _MAX_INPUT_VALUES:
        return np.asarray(spread)
    given = np.array([np.concatenate([each.ravel() for each in row.values()]) for row in inputs], np.float64)
    correlations = _standardised(given).T @ _standardised(values.reshape(len(values), -1)) / len(values)
    unexplained = 1 - np.minimum(np.square(correlations).max(axis=0), 1)
    # A value that only repeats an input has no finer part to lose.
    unexplained[unexplained < _COPY] = 1
    return np.asarray(spread * np.sqrt(unexplained).reshape(spread.shape))


def _standardised(table: Array) -> Array:
    return np.asarray((table - table.mean(axis=0)) / np.maximum(table.std(axis=0), 1e-30))


def _spread_by_channel(values: Array) -> tuple[Array, Array]:
    """The spread and the size of each channel, along the axis on which they differ most."""

    def along(axis: int) -> tuple[Array, Array]:
        others = tuple(other for other in range(values.ndim) if other != axis + 1)
        return values.std(others, keepdims=True)[0], np.sqrt(np.square(values).mean(others, keepdims=True))[0]

    return max(map(along, channel_axes(values.shape[1:])), key=lambda found: found[0].std())


def _labels_say_something(values: Array, targets: Array) -> bool:
    """They do not if they are the source's own answers, or if it is further from them than their mean is."""
    return _MIN_LABEL_ERROR * rms(values) < rms(values - targets) < rms(targets - targets.mean(axis=0))


def _small_value(values: Array) -> float | None:
    """None unless the values span orders of magnitude, as sales and prices do."""
    table = np.abs(values.reshape(len(values), -1))
    if len(table) < _MIN_ROWS or table.shape[1] > _MAX_SEPARATE_VALUES or not table.any():
        return None
    # Signed values pass through 0, where a relative error means nothing, so half of them count as small.
    is_signed = min(np.mean(values < 0), np.mean(values > 0)) > 0.05
    nonzero = np.where(table > 0, table, np.nan)[:, table.any(axis=0)]
    small, large = np.nanquantile(nonzero, [0.5 if is_signed else 0.1, 0.99], axis=0)
    is_wide = large > _WIDE_SPAN * small
    return float(np.median(small[is_wide])) if is_wide.any() else None


class RegressionMeasure(NumbersMeasure):
    role: Regression

    def __init__(self, name: str, role: Regression, differences: Differences, examples: list[Array]) -> None:
        super().__init__(name, role, differences, examples)
        self._spread = np.reshape(role.spread, role.spread_shape)
        self._pooled = tuple(axis for axis, size in enumerate(role.spread_shape) if size == 1)
        self._squares = np.zeros(self._spread.shape)
        self._relative_squares = 0.0
        # Summed over the labelled rows, for each value: the candidate's errors, then the source's.
        self._label_errors: dict[str, Array] = {}
        self._labelled_rows = 0
        self._largest = 0.0

    def add(self, pair: Pair) -> None:
        super().add(pair)
        self._squares += self._by_channel(np.square(self._difference(pair) / self._spread))
        self._largest = max(self._largest, self._size(pair))
        self._relative_squares += self._relative_error(pair) ** 2
        if pair.labels is not None and self.role.label_error:
            self._add_labelled(pair, pair.labels.reshape(pair.reference[self.name].shape).astype(np.float64))

    def _add_labelled(self, pair: Pair, targets: Array) -> None:
        errors = [np.abs(row[self.name] - targets) for row in (pair.output, pair.reference)]
        kinds = {"mean": errors, "squared": [np.square(each) for each in errors]}
        if small := self.role.small_value:
            kinds["relative"] = [each / np.maximum(np.abs(targets), small) for each in errors]
        for kind, sides in kinds.items():
            self._label_errors[kind] = self._label_errors.get(kind, 0) + np.array(list(map(self._by_channel, sides)))
        self._labelled_rows += 1

    def row_error(self, pair: Pair) -> float:
        return max(rms(self._difference(pair) / self._spread), self._relative_error(pair))

    def pushed_error(self, pair: Pair) -> float:
        """Rounding grows with an output that is larger than on any sample, as an exponential soon is."""
        return self.row_error(pair) / (max(self._size(pair) / self._largest, 1) if self._largest else 1)

    @property
    def row_scale(self) -> float:
        return 1

    def tolerance(self, limits: AccuracySettings) -> float | None:
        if not self.role.label_error:
            return limits.max_regression_error
        if not limits.min_relative_score:
            return None
        # Noise of this size, added to the source's own error, raises it by as much as the limit allows.
        return self.role.label_error * math.sqrt(limits.min_relative_score**-2 - 1)

    def figures(self) -> dict[str, float]:
        found = super().figures() | {"regression_error": max(self._error, self._relative)}
        if self._labelled_rows:
            found["label_error"], found["source_label_error"] = self._on_labels("mean").reshape(2, -1).mean(axis=1)
        return found

    def problems(self, limits: AccuracySettings) -> Iterator[str]:
        name = repr(self.name)
        yield from super().problems(limits)
        if self._labelled_rows:
            yield from self._problems_on_labels(limits)
        elif not self.role.label_error:
            setting, unlabelled = "max_regression_error", "and there are no labels to show that this does no harm"
            after = f"of the spread that no single input value predicts, {unlabelled}"
            yield from over_limit(self._error, limits, setting, f"{name} is off by", after)
            after = f"of its own values, which span orders of magnitude, {unlabelled}"
            yield from over_limit(self._relative, limits, setting, f"{name} is off by", after)
        elif (limit := self.tolerance(limits)) and rms(np.array(self.row_errors)) > limit:
            setting = f"accuracy.min_relative_score is {limits.min_relative_score}"
            yield f"{name} is too far off to keep the source's error on the labels ({setting})"

    def _problems_on_labels(self, limits: AccuracySettings) -> Iterator[str]:
        if not limits.min_relative_score:
            return
        allowed = 1 / limits.min_relative_score - 1
        titles = {"mean": "mean", "squared": "root mean square", "relative": "mean relative"}
        for kind in self._label_errors:
            ours, theirs = self._on_labels(kind).reshape(2, -1)
            # Each value counts alike, whatever its unit.
            growth = (ours - theirs) / np.maximum(theirs, _MIN_SPREAD * theirs.mean() + 1e-30)
            place = ""
            if growth.mean() <= allowed:
                if growth.max() <= _CHANNEL_FACTOR * allowed:
                    continue
                ours, theirs, place = ours[growth.argmax()], theirs[growth.argmax()], f"value {growth.argmax()} of "
            shown = percent if kind == "relative" else number
            yield (
                f"the {titles[kind]} error of {place}{self.name!r} on the labels is {shown(ours.mean())}, and the "
                f"source's is {shown(theirs.mean())} (accuracy.min_relative_score is {limits.min_relative_score})"
            )

    def _on_labels(self, kind: str) -> Array:
        means = self._label_errors[kind] / self._labelled_rows
        return np.sqrt(means) if kind == "squared" else means

    @property
    def _error(self) -> float:
        """That of the worst value or channel."""
        return math.sqrt(self._squares.max() / len(self.row_errors))

    @property
    def _relative(self) -> float:
        return math.sqrt(self._relative_squares / len(self.row_errors))

    def _relative_error(self, pair: Pair) -> float:
        small = self.role.small_value
        return rms(self._difference(pair) / np.maximum(np.abs(pair.reference[self.name]), small)) if small else 0

    def _size(self, pair: Pair) -> float:
        return rms(pair.reference[self.name] / self._spread)

    def _difference(self, pair: Pair) -> Array:
        return np.asarray(pair.output[self.name].astype(np.float64) - pair.reference[self.name])

    def _by_channel(self, values: Array) -> Array:
        return np.asarray(values.mean(self._pooled, keepdims=True))
