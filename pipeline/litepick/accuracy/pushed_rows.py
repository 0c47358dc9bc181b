"""Makes rows that lie beyond the samples' range. The app will meet such inputs, and an integer file clips them.

The most extreme samples are moved away from the samples' mean. If an input keeps reaching the same lowest or highest
value, as pixels and flags do, that value is taken as a bound and no row is moved past it. A picture whose range is
known is moved no further than that range.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from litepick.accuracy.answers import CONFIDENT, class_count, probabilities
from litepick.accuracy.outputs import finite_row
from litepick.records.roles import Classes, Roles
from litepick.records.rows import Array, Row
from litepick.records.source import TensorSpec

Run = Callable[[Row], Row | None]  # returns None if the model cannot run the row

# Calibration goes further than the gate does, so that a file has room to spare on the rows that judge it.
JUDGING_FACTOR, CALIBRATING_FACTOR = 1.25, 1.35
_MAX_NEAR_ROWS = 32
# A class that no sample shows, such as an alarm, may need a much stronger input. These factors are tried in turn.
_FAR_FACTORS = (2, 3, 4)
_MAX_FAR_ROWS = 16
_MAX_CLASSES_TO_SEEK = 20
_MAX_CHANNELS = 4096
_PICTURE_RANK = 4
# A value counts as a bound if at least this many of the rows reach it, and at least this share of them.
_MIN_ROWS_AT_BOUND, _MIN_SHARE_AT_BOUND = 3, 0.03


@dataclass(frozen=True)
class _InputRange:
    """The range of one input in the samples, and how far it may be pushed. Each array has a value for each channel."""

    mean: Array
    low: Array  # the extremes in the samples
    high: Array
    floor: Array  # the bounds that no pushed value may cross
    ceiling: Array
    is_whole: Array

    @classmethod
    def of(cls, spec: TensorSpec, rows: Sequence[Row], stated: tuple[float, float] | None) -> Self:
        channels = spec.shape[-1] if 1 < len(spec.shape) < _PICTURE_RANK and spec.shape[-1] <= _MAX_CHANNELS else 1
        summaries = []
        for values in (row[spec.name].reshape(-1, channels).astype(np.float64) for row in rows):
            summaries.append([values.mean(axis=0), values.min(axis=0), values.max(axis=0), (values % 1).max(axis=0)])
        means, lows, highs, fractions = np.moveaxis(np.array(summaries), 1, 0)
        low, high = lows.min(axis=0), highs.max(axis=0)
        enough = max(_MIN_ROWS_AT_BOUND, _MIN_SHARE_AT_BOUND * len(rows))
        floor = np.where((lows == low).sum(axis=0) >= enough, low, np.where(low >= 0, 0, -np.inf))
        ceiling = np.where((highs == high).sum(axis=0) >= enough, high, np.inf)
        if spec.image:
            stated = spec.image.value_range()
        if stated and (spec.image or len(spec.shape) == _PICTURE_RANK):
            floor, ceiling = np.full(channels, stated[0]), np.full(channels, stated[1])
        return cls(
            means.mean(axis=0), low, high, np.minimum(floor, low), np.maximum(ceiling, high), fractions.max(0) == 0
        )

    @property
    def can_go_further(self) -> bool:
        margin = (self.high - self.low) / 100
        return bool(((self.floor < self.low - margin) | (self.ceiling > self.high + margin)).any())

    def reach(self, values: Array) -> tuple[float, float]:
        """Returns how far the row goes above and below the mean, in widths of the samples' range."""
        shares = (values.reshape(-1, len(self.mean)) - self.mean) / np.maximum(self.high - self.low, 1e-30)
        return float(shares.max()), float(-shares.min())

    def pushed(self, values: Array, factor: float) -> Array:
        original = values.reshape(-1, len(self.mean))
        moved = self.mean + factor * (original - self.mean)
        # An amount that is never negative shrinks towards 0, and does not cross it.
        moved = np.where(self.low >= 0, np.maximum(moved, original / factor), moved)
        moved = np.where(self.is_whole, np.round(moved), moved).clip(self.floor, self.ceiling)
        return np.asarray(moved.reshape(values.shape), values.dtype)


class Pusher:
    def __init__(
        self,
        inputs: list[TensorSpec],
        samples: Sequence[Row],
        roles: Roles,
        run: Run,
        stated: Mapping[str, tuple[float, float]],
    ) -> None:
        """`stated` has the inputs' ranges that the settings or the model give."""
        floats = [spec for spec in inputs if spec.dtype == "float32" and all(spec.shape)]
        ranges = {spec.name: _InputRange.of(spec, samples, stated.get(spec.name)) for spec in floats}
        self._inputs = {name: input_range for name, input_range in ranges.items() if input_range.can_go_further}
        self._roles, self._run = roles, run

    def rows(self, samples: Sequence[Row], factor: float) -> list[Row]:
        """Returns the most extreme samples, moved `factor` times as far from the mean, and rows that show new classes.

        The list is empty if no input can leave the samples' range.
        """
        if not self._inputs:
            return []
        figures, seen_classes = {}, set[tuple[str, int]]()
        for number, row in enumerate(samples):
            if (outputs := self._run(row)) is not None:
                figures[number] = self._extremes(row, finite_row(outputs))
                seen_classes |= self._confident_classes(outputs)
        if not figures:
            return []
        # Rank first the most extreme row by each figure, then the second most extreme by each, and so on.
        places = np.argsort(-np.array(list(figures.values())), axis=0, kind="stable").ravel()
        ranked = list(dict.fromkeys(np.array(list(figures))[places].tolist()))
        near = [self._pushed(samples[number], factor) for number in ranked[:_MAX_NEAR_ROWS]]
        return [row for row in near if self._run(row) is not None] + self._far_rows(samples, ranked, seen_classes)

    def _extremes(self, row: Row, outputs: Row) -> list[float]:
        of_inputs = (figure for name, limits in self._inputs.items() for figure in limits.reach(row[name]))
        of_outputs = (figure for values in outputs.values() for figure in (float(values.max()), -float(values.min())))
        return [*of_inputs, *of_outputs]

    def _far_rows(self, samples: Sequence[Row], ranked: list[int], seen_classes: set[tuple[str, int]]) -> list[Row]:
        """Pushes samples much further, to find rows on which the model is confident of a class that no sample shows."""
        missing = {
            (name, index) for name, role in self._small_classifiers() for index in range(class_count(role))
        } - seen_classes
        far_rows: list[Row] = []
        for factor in _FAR_FACTORS:
            reached = set()
            for number in ranked[: 2 * _MAX_NEAR_ROWS] if missing else ():
                outputs = self._run(row := self._pushed(samples[number], factor))
                if outputs and len(far_rows) < _MAX_FAR_ROWS and (new := self._confident_classes(outputs) & missing):
                    far_rows.append(row)
                    reached |= new
            missing -= reached
        return far_rows

    def _small_classifiers(self) -> Iterator[tuple[str, Classes]]:
        """Yields the outputs that can only be classes, and that have few enough classes to look for each."""
        for name, (role, *others) in self._roles.by_output.items():
            is_certain = all(candidate.name == "classes" for candidate in (role, *others))
            if is_certain and isinstance(role, Classes) and class_count(role) <= _MAX_CLASSES_TO_SEEK:
                yield name, role

    def _confident_classes(self, outputs: Row) -> set[tuple[str, int]]:
        best = {
            name: probabilities(role, finite_row(outputs)[name]).max(axis=0) for name, role in self._small_classifiers()
        }
        return {(name, index) for name, scores in best.items() for index in np.flatnonzero(scores > CONFIDENT).tolist()}

    def _pushed(self, row: Row, factor: float) -> Row:
        return row | {name: input_range.pushed(row[name], factor) for name, input_range in self._inputs.items()}
