"""Rows that lie beyond the samples' range. The app will meet such inputs, and an integer file clips them.

The most extreme samples are moved away from the samples' mean. An input that keeps hitting the same lowest or highest
value, as pixels and flags do, cannot go past it and is not moved past it. A picture whose range is known goes as far
as that range.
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

Run = Callable[[Row], Row | None]  # None where the model cannot run the row

# Calibration goes further than the gate does, so that a file has room to spare on the rows that judge it.
JUDGING_FACTOR, CALIBRATING_FACTOR = 1.25, 1.35
_ROWS = 32
# An alarm that no sample raises may take a much stronger input.
_FAR_FACTORS = (2, 3, 4)
_FAR_ROWS = 16
_FEW_CLASSES = 20
_MAX_CHANNELS = 4096
_PICTURE_RANK = 4
# A value is a bound if this many of the rows reach it, and this share.
_ROWS_AT_BOUND, _SHARE_AT_BOUND = 3, 0.03


@dataclass(frozen=True)
class _Input:
    """Each array has a value for each channel."""

    mean: Array
    low: Array
    high: Array
    floor: Array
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
        enough = max(_ROWS_AT_BOUND, _SHARE_AT_BOUND * len(rows))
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
        """How far the row goes above and below the mean, in widths of the range."""
        shares = (values.reshape(-1, len(self.mean)) - self.mean) / np.maximum(self.high - self.low, 1e-30)
        return float(shares.max()), float(-shares.min())

    def pushed(self, values: Array, factor: float) -> Array:
        given = values.reshape(-1, len(self.mean))
        moved = self.mean + factor * (given - self.mean)
        # An amount that is never negative shrinks towards 0, and does not cross it.
        moved = np.where(self.low >= 0, np.maximum(moved, given / factor), moved)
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
        found = {spec.name: _Input.of(spec, samples, stated.get(spec.name)) for spec in floats}
        self._inputs = {name: each for name, each in found.items() if each.can_go_further}
        self._roles, self._run = roles, run

    def rows(self, samples: Sequence[Row], factor: float) -> list[Row]:
        """None if no input can leave the samples' range."""
        if not self._inputs:
            return []
        figures, shown = {}, set[tuple[str, int]]()
        for number, row in enumerate(samples):
            if (outputs := self._run(row)) is not None:
                figures[number] = self._extremes(row, finite_row(outputs))
                shown |= self._confident_classes(outputs)
        if not figures:
            return []
        # The most extreme row by each figure, then the second most extreme by each, and so on.
        places = np.argsort(-np.array(list(figures.values())), axis=0, kind="stable").ravel()
        ranked = list(dict.fromkeys(np.array(list(figures))[places].tolist()))
        near = [self._pushed(samples[number], factor) for number in ranked[:_ROWS]]
        return [row for row in near if self._run(row) is not None] + self._far_rows(samples, ranked, shown)

    def _extremes(self, row: Row, outputs: Row) -> list[float]:
        of_inputs = (figure for name, each in self._inputs.items() for figure in each.reach(row[name]))
        of_outputs = (figure for each in outputs.values() for figure in (float(each.max()), -float(each.min())))
        return [*of_inputs, *of_outputs]

    def _far_rows(self, samples: Sequence[Row], ranked: list[int], shown: set[tuple[str, int]]) -> list[Row]:
        """Rows on which the model is confident of a class that it is confident of on no sample."""
        missing = {(name, index) for name, role in self._few_classes() for index in range(class_count(role))} - shown
        found: list[Row] = []
        for factor in _FAR_FACTORS:
            reached = set()
            for number in ranked[: 2 * _ROWS] if missing else ():
                outputs = self._run(row := self._pushed(samples[number], factor))
                if outputs and len(found) < _FAR_ROWS and (new := self._confident_classes(outputs) & missing):
                    found.append(row)
                    reached |= new
            missing -= reached
        return found

    def _few_classes(self) -> Iterator[tuple[str, Classes]]:
        for name, (role, *others) in self._roles.by_output.items():
            is_certain = all(each.name == "classes" for each in (role, *others))
            if is_certain and isinstance(role, Classes) and class_count(role) <= _FEW_CLASSES:
                yield name, role

    def _confident_classes(self, outputs: Row) -> set[tuple[str, int]]:
        best = {name: probabilities(role, finite_row(outputs)[name]).max(axis=0) for name, role in self._few_classes()}
        return {(name, index) for name, scores in best.items() for index in np.flatnonzero(scores > CONFIDENT).tolist()}

    def _pushed(self, row: Row, factor: float) -> Row:
        return row | {name: each.pushed(row[name], factor) for name, each in self._inputs.items()}
