"""Scores outputs against the labels, by top-1 accuracy for classes and by R² for numbers."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

from litepick.accuracy.answers import class_count, top_classes
from litepick.records.roles import Classes, Role
from litepick.records.rows import Array, Row


def read_labels(path: Path) -> Array | None:
    return np.load(path, allow_pickle=False) if path.exists() else None


class Score(ABC):
    """One output's score, for the candidate and for the source. A score is `1 - loss / possible loss`."""

    name: str

    def __init__(self, output: str, labels: Array) -> None:
        self.output = output
        self._labels = labels.reshape(len(labels), -1)
        self._loss = self._source_loss = self._possible = 0.0

    def add(self, number: int, output: Row, reference: Row) -> None:
        labels = self._labels[number]
        self._loss += self._loss_of(output[self.output], labels)
        self._source_loss += self._loss_of(reference[self.output], labels)
        self._possible += self._possible_loss(labels)

    @property
    def value(self) -> float:
        return (self._possible - self._loss) / self._possible if self._possible else 0.0

    @property
    def source_value(self) -> float:
        return (self._possible - self._source_loss) / self._possible if self._possible else 0.0

    @abstractmethod
    def _loss_of(self, values: Array, labels: Array) -> float: ...

    @abstractmethod
    def _possible_loss(self, labels: Array) -> float: ...


class Top1(Score):
    name = "top-1 accuracy"

    def __init__(self, output: str, labels: Array, role: Classes) -> None:
        super().__init__(output, labels)
        self._role = role

    def _loss_of(self, values: Array, labels: Array) -> float:
        return float(((top_classes(self._role, values) != labels) & self._is_scored(labels)).sum())

    def _possible_loss(self, labels: Array) -> float:
        return float(self._is_scored(labels).sum())

    def _is_scored(self, labels: Array) -> Array:
        """Masks mark the pixels to ignore with a number that is no class, such as 255 or -1."""
        if self._role.scores == "indices":
            return np.ones(labels.shape, bool)
        return (labels >= 0) & (labels < class_count(self._role))


class RSquared(Score):
    name = "R²"

    def __init__(self, output: str, labels: Array) -> None:
        super().__init__(output, labels)
        self._mean = self._labels.mean(axis=0, dtype=np.float64)

    def _loss_of(self, values: Array, labels: Array) -> float:
        return float(np.square(values.ravel().astype(np.float64) - labels).sum())

    def _possible_loss(self, labels: Array) -> float:
        return float(np.square(labels - self._mean).sum())


def score_for(output: str, role: Role, labels: Array) -> Score:
    if isinstance(role, Classes) and role.exclusive and labels.dtype.kind in "iu":
        return Top1(output, labels, role)
    return RSquared(output, labels)
