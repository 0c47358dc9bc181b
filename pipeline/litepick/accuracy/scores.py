"""Scores outputs against the labels, by top-1 accuracy for classes, by R² for numbers and by mAP for boxes."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

from litepick.accuracy.answers import class_count, top_classes
from litepick.accuracy.average_precision import MeanAveragePrecision
from litepick.accuracy.listed_objects import detected_objects
from litepick.records.boxes import objects_in
from litepick.records.roles import Classes, DetectionList, Detections, Role
from litepick.records.rows import Array, Row


def read_labels(path: Path) -> Array | None:
    return np.load(path, allow_pickle=False) if path.exists() else None


class Score(ABC):
    """One output's score, for the candidate and for the source."""

    name: str
    figure: str  # its name in `Accuracy`
    min_source_value = 0.0  # unless the source scores more than this, a share of its score means nothing

    def __init__(self, output: str, labels: Array) -> None:
        self.output = output
        self._labels = labels.reshape(len(labels), -1)

    @abstractmethod
    def add(self, number: int, output: Row, reference: Row) -> None: ...

    @property
    @abstractmethod
    def value(self) -> float: ...

    @property
    @abstractmethod
    def source_value(self) -> float: ...


class _LossScore(Score):
    """A score of the form `1 - loss / possible loss`."""

    def __init__(self, output: str, labels: Array) -> None:
        super().__init__(output, labels)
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


class Top1(_LossScore):
    name, figure = "top-1 accuracy", "top1"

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


class RSquared(_LossScore):
    name, figure = "R²", "metric"

    def __init__(self, output: str, labels: Array) -> None:
        super().__init__(output, labels)
        self._mean = self._labels.mean(axis=0, dtype=np.float64)

    def _loss_of(self, values: Array, labels: Array) -> float:
        return float(np.square(values.ravel().astype(np.float64) - labels).sum())

    def _possible_loss(self, labels: Array) -> float:
        return float(np.square(labels - self._mean).sum())


class BoxScore(Score):
    name, figure = "mAP", "map"
    min_source_value = 0.01

    def __init__(self, listed: DetectionList, labels: Array) -> None:
        super().__init__(listed.classes, labels)
        self._listed = listed
        self._candidate, self._source = MeanAveragePrecision(), MeanAveragePrecision()

    def add(self, number: int, output: Row, reference: Row) -> None:
        truth = objects_in(self._labels[number])
        for precision, outputs in ((self._candidate, output), (self._source, reference)):
            objects = detected_objects(self._listed, outputs)
            # The loaders cut a box off at the picture's edges too.
            precision.add(
                objects._replace(boxes=objects.boxes.clip(0, 1)), truth["box"], truth["class"], truth["crowd"]
            )

    @property
    def value(self) -> float:
        return self._candidate.value or 0.0

    @property
    def source_value(self) -> float:
        return self._source.value or 0.0


def score_for(output: str, role: Role, labels: Array) -> Score:
    if isinstance(role, Detections) and role.listed:
        return BoxScore(role.listed, labels)
    if isinstance(role, Classes) and role.exclusive and labels.dtype.kind in "iu":
        return Top1(output, labels, role)
    return RSquared(output, labels)
