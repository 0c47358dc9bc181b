"""Compares a candidate's outputs with the reference's, row by row. It gathers figures, and callers apply limits."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from litepick.accuracy.answers import class_count
from litepick.accuracy.differences import Differences
from litepick.accuracy.listed_objects import comparable_scores
from litepick.accuracy.measures.classes import AnswersMeasure, ScoresMeasure
from litepick.accuracy.measures.detections import DetectionsMeasure, ListedScoresMeasure
from litepick.accuracy.measures.embedding import EmbeddingMeasure
from litepick.accuracy.measures.features import FeaturesMeasure
from litepick.accuracy.measures.measure import Agreement, Measure, Pair
from litepick.accuracy.measures.numbers import NumbersMeasure
from litepick.accuracy.measures.regression import RegressionMeasure
from litepick.accuracy.measures.residual import ResidualMeasure
from litepick.accuracy.outputs import example_rows, finite_row
from litepick.accuracy.per_class import ClassCounts
from litepick.accuracy.scores import score_for
from litepick.records.roles import Classes, Detections, Embedding, Features, Regression, Residual, Role, Roles
from litepick.records.rows import Array, Row


class Mismatch(Exception):
    """The outputs have other names or sizes than the reference's."""


class Comparison:
    def __init__(
        self, roles: Roles, reference: Sequence[Row], labels: Array | None = None, inputs: Sequence[Row] = ()
    ) -> None:
        """`labels` and `inputs` belong to the reference's rows. Residuals and masked embeddings need the inputs."""
        examples = example_rows(reference)
        self.roles = roles
        self.measures: list[Measure] = []
        # This has only the outputs whose values can be compared one by one, so no indices and no listed boxes.
        self.differences: dict[str, Differences] = {}
        for name in examples[0]:
            values = [row[name] for row in examples]
            differences = Differences(values[0].shape)
            for role in roles.by_output[name]:
                self.measures += _measures(name, role, differences, values)
                if _has_quantities(name, role):
                    self.differences[name] = differences
        self._lists = {m.name: m.listed for m in self.measures if isinstance(m, ListedScoresMeasure)}
        every_role = [role for own_roles in roles.by_output.values() for role in own_roles]
        needs_inputs = any(isinstance(role, Residual) or getattr(role, "mask", None) for role in every_role)
        self._inputs = inputs if needs_inputs else ()
        self._labels = labels if roles.labelled else None
        self.score = None
        if labels is not None and roles.labelled:
            self.score = score_for(roles.labelled, roles.by_output[roles.labelled][0], labels)
        self.non_finite: dict[str, int] = {}
        self.rows = 0

    def add(self, output: Row, reference: Row) -> None:
        """Adds the next row to every figure."""
        pair = self.pair(output, reference, self._inputs[self.rows] if self._inputs else {})
        labelled = pair if self._labels is None else pair._replace(labels=self._labels[self.rows].ravel())
        for name, differences in self.differences.items():
            if name in self._lists:
                differences.add(*comparable_scores(self._lists[name], pair.output, pair.reference))
            else:
                differences.add(pair.output[name], pair.reference[name])
        for measure in self.measures:
            measure.add(labelled if measure.name == self.roles.labelled else pair)
        if self.score:
            self.score.add(self.rows, pair.output, pair.reference)
        self.rows += 1

    def pair(self, output: Row, reference: Row, inputs: Row) -> Pair:
        """Returns the row with finite values in the reference's shapes, and counts the values that were not finite."""
        aligned = {name: self._aligned(name, output, expected) for name, expected in reference.items()}
        return Pair(finite_row(aligned), finite_row(reference), inputs)

    def _aligned(self, name: str, output: Row, expected: Array) -> Array:
        if name not in output:
            raise Mismatch(f"there is no output {name!r}, only {', '.join(map(repr, output)) or 'none'}")
        if output[name].size != expected.size:
            raise Mismatch(f"{name!r} has the shape {list(output[name].shape)}, not {list(expected.shape)}")
        values = output[name].reshape(expected.shape)
        # The reference may have infinities of its own, such as masked logits. The candidate must match them exactly.
        not_finite = ~(np.isfinite(values) & np.isfinite(expected))
        if not_finite.any():
            wrong = not_finite & (values != expected) & ~(np.isnan(values) & np.isnan(expected))
            if wrong.any():
                self.non_finite[name] = self.non_finite.get(name, 0) + int(wrong.sum())
        return values

    @property
    def finite_measures(self) -> list[Measure]:
        """Leaves out the outputs with unexpected NaNs or infinities, whose figures would mean nothing."""
        return [measure for measure in self.measures if measure.name not in self.non_finite]

    @property
    def finite_differences(self) -> dict[str, Differences]:
        return {name: differences for name, differences in self.differences.items() if name not in self.non_finite}

    @property
    def agreements(self) -> list[Agreement]:
        return [measure.agreement for measure in self.finite_measures if measure.agreement and measure.agreement.total]

    @property
    def class_counts(self) -> list[ClassCounts]:
        return [measure.counts for measure in self.finite_measures if measure.counts]

    def class_name(self, output: str, index: int, names: list[str] | None) -> str | None:
        """Returns the class's name, or None if `names` cannot be the list of this output's classes.

        For indices the list may have any length, since they do not show how many classes there are.
        """
        for measure in self.measures:
            if isinstance(measure, DetectionsMeasure) and measure.name == output:
                place = index + measure.listed.label_offset
                return names[place] if names and place in range(len(names)) else None
        role = self.roles.classes(output)
        if not (role and names and index in range(len(names))):
            return None
        return names[index] if role.scores == "indices" or class_count(role) == len(names) else None

    def hard_failures(self) -> Iterator[str]:
        """Yields the failures that no setting can turn off."""
        for name, count in self.non_finite.items():
            yield f"{name!r} has {count:,} NaN or infinite values"
        for name, differences in self.finite_differences.items():
            if differences.ignores_input:
                yield f"{name!r} is the same for every sample"


def _measures(name: str, role: Role, differences: Differences, examples: list[Array]) -> Iterable[Measure]:
    match role:
        case Classes(name="classes", scores="probabilities" | "logits"):
            return [ScoresMeasure(name, role, differences, examples)]
        case Classes():
            return [AnswersMeasure(name, role, differences, examples)]
        case Detections(listed=listed) if listed and name in (listed.boxes, listed.classes):
            return [DetectionsMeasure(name, role, differences)] if name == listed.classes else []
        case Detections(listed=listed) if listed and name == listed.scores:
            return [ListedScoresMeasure(name, role, differences, examples)]
        case Detections():
            return [NumbersMeasure(name, role, differences, examples)]
        case Regression():
            return [RegressionMeasure(name, role, differences, examples)]
        case Embedding():
            return [EmbeddingMeasure(name, role, differences)]
        case Features():
            return [FeaturesMeasure(name, role, differences)]
        case Residual():
            return [ResidualMeasure(name, role, differences, examples)]


def _has_quantities(name: str, role: Role) -> bool:
    """Returns whether the output's values can be subtracted from the reference's, position by position."""
    if isinstance(role, Detections) and role.listed:
        return name not in (role.listed.boxes, role.listed.classes)
    return not (isinstance(role, Classes) and role.scores == "indices")
