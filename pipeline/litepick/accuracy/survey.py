"""Groups samples by the source's own answers, so that the draw can cover each class even without labels."""

from collections import defaultdict

from litepick.accuracy.answers import compare_answers, has_countable_classes
from litepick.accuracy.outputs import example_rows, finite_row
from litepick.accuracy.roles.detections import confident_classes
from litepick.accuracy.unusual_rows import UnusualRows
from litepick.records.roles import Classes, DetectionList, Detections, Embedding, Features, Roles
from litepick.records.rows import Row


class Survey:
    def __init__(self, roles: Roles, examples: list[Row]) -> None:
        """`examples` holds the source's outputs on a few samples."""
        self._classifiers: list[tuple[str, Classes | DetectionList]] = []
        self._plain_outputs: list[str] = []
        self._unusual: list[tuple[str, UnusualRows]] = []
        rows = example_rows(examples)
        for name in rows[0]:
            values = [row[name] for row in rows]
            for role in roles.by_output[name]:
                match role:
                    case Classes():
                        if has_countable_classes(role, values):
                            self._classifiers.append((name, role))
                    case Detections(listed=listed) if listed and name in (listed.boxes, listed.classes):
                        if name == listed.classes:
                            self._classifiers.append((name, listed))
                    case Embedding() | Features():
                        self._plain_outputs.append(name)
                    case _:
                        self._plain_outputs.append(name)
                        self._unusual.append((name, UnusualRows(values)))
        # The keys are a position in `_classifiers`, and a class.
        self._members: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
        self._samples = 0

    def add(self, outputs: Row) -> Row:
        """Records the next sample's answers, and returns those of its outputs that are plain numbers."""
        outputs = finite_row(outputs)
        for position, (name, classifier) in enumerate(self._classifiers):
            if isinstance(classifier, DetectionList):
                classes = confident_classes(classifier, outputs)
            else:
                classes = compare_answers(classifier, outputs[name], outputs[name], None).classes
            for index in set(classes.tolist()):
                self._members[position, index].append(self._samples)
        for name, unusual in self._unusual:
            unusual.add(outputs[name])
        self._samples += 1
        return {name: outputs[name] for name in self._plain_outputs}

    def classes(self) -> list[list[int]]:
        """Returns the samples of each class, numbered as they were added. An output's unusual rows count as a class."""
        unusual_samples = (unusual.numbers.tolist() for _, unusual in self._unusual)
        return [*self._members.values(), *filter(None, unusual_samples)]
