"""Measures numbers that the app uses as they are, such as a forecast, a price or a position.

An error that is small against an output's spread can still be most of what the model knows. For example, a forecast
varies with the level of its series, which the input already shows. So a file's error on the labels must stay close to
the source's own. With no labels, its error must be a small share of the spread that no single input value predicts.
"""

import math
from collections.abc import Iterator

import numpy as np

from litepick.accuracy.arithmetic import rms
from litepick.accuracy.differences import Differences
from litepick.accuracy.measures.measure import Pair, over_limit
from litepick.accuracy.measures.numbers import NumbersMeasure
from litepick.config.accuracy import AccuracySettings
from litepick.core.wording import number, percent
from litepick.records.roles import Regression
from litepick.records.rows import Array

# The source's error on one value counts as at least this share of its mean error on all values.
_MIN_ERROR_SHARE = 1e-3
_CHANNEL_FACTOR = 10  # the error of a single value may grow this many times as much as the mean error may


class RegressionMeasure(NumbersMeasure):
    role: Regression

    def __init__(self, name: str, role: Regression, differences: Differences, examples: list[Array]) -> None:
        super().__init__(name, role, differences, examples)
        self._spread = np.reshape(role.spread, role.spread_shape)
        self._pooled = tuple(axis for axis, size in enumerate(role.spread_shape) if size == 1)
        self._squares = np.zeros(self._spread.shape)
        self._relative_squares = 0.0
        # For each kind of error, this holds the candidate's and the source's sums over the labelled rows, by value.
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
        kinds = {"mean": errors, "squared": [np.square(error) for error in errors]}
        if small := self.role.small_value:
            kinds["relative"] = [error / np.maximum(np.abs(targets), small) for error in errors]
        for kind, sides in kinds.items():
            self._label_errors[kind] = self._label_errors.get(kind, 0) + np.array(list(map(self._by_channel, sides)))
        self._labelled_rows += 1

    def row_error(self, pair: Pair) -> float:
        return max(rms(self._difference(pair) / self._spread), self._relative_error(pair))

    def pushed_error(self, pair: Pair) -> float:
        """Scales the error down if the output is larger than on any sample, since rounding errors grow with the output.

        An exponential output gets that large quickly.
        """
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
        by_name = super().figures() | {"regression_error": max(self._error, self._relative)}
        if self._labelled_rows:
            by_name["label_error"], by_name["source_label_error"] = self._on_labels("mean").reshape(2, -1).mean(axis=1)
        return by_name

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
            errors, source_errors = self._on_labels(kind).reshape(2, -1)
            # The growth is relative, so that each value counts alike, whatever its unit.
            growth = (errors - source_errors) / np.maximum(
                source_errors, _MIN_ERROR_SHARE * source_errors.mean() + 1e-30
            )
            place = ""
            if growth.mean() <= allowed:
                if growth.max() <= _CHANNEL_FACTOR * allowed:
                    continue
                worst = growth.argmax()
                errors, source_errors, place = errors[worst], source_errors[worst], f"value {worst} of "
            format_error = percent if kind == "relative" else number
            error, source_error = format_error(errors.mean()), format_error(source_errors.mean())
            yield (
                f"the {titles[kind]} error of {place}{self.name!r} on the labels is {error}, and the "
                f"source's is {source_error} (accuracy.min_relative_score is {limits.min_relative_score})"
            )

    def _on_labels(self, kind: str) -> Array:
        means = self._label_errors[kind] / self._labelled_rows
        return np.sqrt(means) if kind == "squared" else means

    @property
    def _error(self) -> float:
        """The error of the worst value or channel, in units of its spread."""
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
