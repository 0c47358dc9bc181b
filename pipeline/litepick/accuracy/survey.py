"""Sorts samples by the source's own answers, so that the draw can cover each class without labels."""

from collections import defaultdict
from collections.abc import Hashable

from litepick.accuracy.answers import compare_answers
from litepick.accuracy.comparison import Comparison, finite_row
from litepick.accuracy.roles.classes import AnswersMeasure
from litepick.accuracy.roles.detections import DetectionsMeasure
from litepick.accuracy.roles.numbers import NumbersMeasure
from litepick.records.roles import Roles
from litepick.records.rows import Row


class Survey:
    def __init__(self, roles: Roles, examples: list[Row]) -> None:
        """From a few samples' outputs."""
        self._measures = Comparison(roles, examples).measures
        self._members: defaultdict[Hashable, list[int]] = defaultdict(list)
        self._samples = 0

    def add(self, outputs: Row) -> Row:
        """Returns the outputs that are plain numbers."""
        outputs, plain = finite_row(outputs), {}
        for measure in self._measures:
            values, classes = outputs[measure.name], []
            if isinstance(measure, DetectionsMeasure):
                classes = measure.detected(outputs, outputs).classes.tolist()
            elif isinstance(measure, AnswersMeasure):
                classes = compare_answers(measure.role, values, values, None).classes.tolist() if measure.counts else []
            else:
                plain[measure.name] = values
            if isinstance(measure, NumbersMeasure):
                measure.add_distance(values)
            for index in set(classes):
                self._members[measure, index].append(self._samples)
        self._samples += 1
        return plain

    def classes(self) -> list[list[int]]:
        """The samples of each class, numbered as they were added. An output's unusual rows count as a class."""
        unusual = (each.unusual_rows.tolist() for each in self._measures if isinstance(each, NumbersMeasure))
        return [*self._members.values(), *filter(None, unusual)]
