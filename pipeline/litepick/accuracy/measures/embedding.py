"""Measures what an app reads from an embedding: its direction, and each sample's nearest neighbours."""

import math
from collections.abc import Iterator

import numpy as np

from litepick.accuracy.arithmetic import rms
from litepick.accuracy.differences import Differences
from litepick.accuracy.measures.measure import Measure, Pair
from litepick.config.accuracy import AccuracySettings
from litepick.core.wording import percent
from litepick.records.roles import Embedding
from litepick.records.rows import Array, Row

NEIGHBOURS = 5
_MIN_VECTORS, _MAX_VECTORS = 4 * NEIGHBOURS, 500
# Two neighbours are a near-tie if their similarities differ by this share of the deviation of all similarities.
_NEAR_TIE = 0.1


class EmbeddingMeasure(Measure):
    """A row's error is the distance between the two unit vectors. Neighbours are sought among the first 500 vectors."""

    row_error_is = "of its length"
    role: Embedding

    def __init__(self, name: str, role: Embedding, differences: Differences) -> None:
        super().__init__(name, role, differences)
        self._outputs: list[Array] = []
        self._references: list[Array] = []

    def add(self, pair: Pair) -> None:
        super().add(pair)
        for row, kept in ((pair.output, self._outputs), (pair.reference, self._references)):
            kept.extend(self._unit_vectors(row, pair.inputs)[: _MAX_VECTORS - len(kept)].astype(np.float32))

    def row_error(self, pair: Pair) -> float:
        output, reference = (self._unit_vectors(row, pair.inputs) for row in (pair.output, pair.reference))
        return rms(np.linalg.norm(output - reference, axis=1))

    @property
    def row_scale(self) -> float:
        return 1

    def tolerance(self, limits: AccuracySettings) -> float | None:
        return None if limits.min_cosine is None else math.sqrt(2 * (1 - limits.min_cosine))

    def figures(self) -> dict[str, float]:
        recalls = self._neighbours_kept()
        by_name = {"cosine": self._cosine, "error": self.differences.error}
        return by_name | ({"neighbour_recall": recalls[0]} if recalls else {})

    def problems(self, limits: AccuracySettings) -> Iterator[str]:
        if limits.min_cosine is not None and self._cosine < limits.min_cosine:
            problem = f"{self.name!r} has a cosine of {self._cosine:.3f} with the source's"
            yield f"{problem} (accuracy.min_cosine is {limits.min_cosine})"
        limit, recalls = limits.min_neighbour_recall, self._neighbours_kept()
        if limit is not None and recalls and recalls[1] < limit:
            yield (
                f"{self.name!r} keeps {percent(recalls[0], 0)} of each sample's {NEIGHBOURS} nearest neighbours, "
                f"or {percent(recalls[1], 0)} with near-ties (accuracy.min_neighbour_recall is {limit})"
            )

    @property
    def _cosine(self) -> float:
        return 1 - rms(np.array(self.row_errors)) ** 2 / 2

    def _unit_vectors(self, row: Row, inputs: Row) -> Array:
        vectors = row[self.name].astype(np.float64)
        if self.role.mask:
            vectors = np.einsum("btd,bt->bd", vectors, inputs[self.role.mask])
        vectors = vectors.reshape(-1, self.role.width)
        return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30))

    def _neighbours_kept(self) -> tuple[float, float] | None:
        """Returns the share of the candidate's neighbours that are the source's too, without and with near-ties.

        Returns None if there are too few vectors to tell.
        """
        if len(self._outputs) < _MIN_VECTORS:
            return None
        by_candidate, by_source = _similarities(self._outputs), _similarities(self._references)
        in_source = np.take_along_axis(
            by_source, np.argsort(-by_candidate, axis=1, kind="stable")[:, :NEIGHBOURS], axis=1
        )
        farthest_neighbour = np.sort(by_source, axis=1)[:, -NEIGHBOURS, np.newaxis]
        margin = _NEAR_TIE * by_source.std(axis=1, keepdims=True) + 1e-6  # the last term is float32's rounding
        return float(np.mean(in_source >= farthest_neighbour)), float(np.mean(in_source >= farthest_neighbour - margin))


def _similarities(vectors: list[Array]) -> Array:
    """Returns the cosine of each unit vector with each of the others."""
    stacked, count = np.stack(vectors).astype(np.float64), len(vectors)
    return np.asarray((stacked @ stacked.T)[~np.eye(count, dtype=bool)].reshape(count, count - 1))
