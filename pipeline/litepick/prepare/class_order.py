"""Checks the order of the classes against the source's answers, wherever the labels and their names came from."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from litepick.accuracy.answers import top_classes
from litepick.accuracy.scores import read_labels
from litepick.core.errors import SampleError
from litepick.core.layout import EntryPointFolder
from litepick.core.wording import listed
from litepick.records.accuracy import class_title
from litepick.records.roles import Roles
from litepick.records.rows import Array, Rows

_MIN_SAMPLES_PER_CLASS = 3
# A model that cannot tell two classes apart gives each the other's answer half of the time. A wrong order does so on
# at least this share of the samples.
_MIN_MOVED_SHARE = 0.75
_SIGNIFICANCE = 0.02  # the p-value below which chance is no explanation


class LabelledAnswers(NamedTuple):
    labels: Array  # in the shape in which they are stored
    answers: Array  # the source's top class for each label, as a flat array


class Renumbered(NamedTuple):
    names: list[str]
    warning: str


def read_labelled_answers(folder: EntryPointFolder, roles: Roles) -> LabelledAnswers | None:
    """Returns None unless each sample has exactly one class as its label."""
    role, labels = roles.classes(roles.labelled), read_labels(folder.labels)
    if labels is None or role is None or role.name != "classes" or not role.exclusive or labels.dtype.kind == "f":
        return None
    answers = np.concatenate([top_classes(role, row[str(roles.labelled)]) for row in Rows(folder.reference)])
    return LabelledAnswers(labels, answers) if answers.size == labels.size else None


def settle_class_order(
    labelled: LabelledAnswers, labels_file: Path, names: list[str] | None, guessed: list[str] | None
) -> Renumbered | None:
    """Raises `SampleError` if the source numbers its classes in another way than the labels do.

    `guessed` is the order in which the samples' own labels were numbered, if nothing stated it. Where another order
    fits the answers, the labels in `labels_file` are renumbered and that order is returned.
    """
    labels, answers = labelled
    numbers = _better_numbering(labels.ravel(), answers, guessed) if guessed else None
    if guessed and numbers is not None:
        np.save(labels_file, numbers[labels])
        order = [guessed[index] for index in np.argsort(numbers)]
        warning = "The samples' classes were numbered in the order that fits the source model's answers."
        return Renumbered(order, f"{warning} To be sure of it, list them in the model's order in model.labels.")
    if moved := _misplaced(labels.ravel(), answers):
        raise SampleError(_contradiction(moved, names or guessed, is_stated=bool(names and not guessed)))
    return None


def answers_follow_labels(labelled: LabelledAnswers) -> bool:
    """Says whether, in some order of the classes, the source gets at least half way from chance to a perfect score."""
    from scipy.optimize import linear_sum_assignment
    from scipy.stats import chi2_contingency, contingency

    counts = contingency.crosstab(labelled.labels.ravel(), labelled.answers).count
    recalls = counts / counts.sum(axis=1, keepdims=True)
    best = recalls[linear_sum_assignment(recalls, maximize=True)].sum() / len(recalls)
    return bool(best > (1 + 1 / len(recalls)) / 2 and chi2_contingency(counts).pvalue < _SIGNIFICANCE)


def _better_numbering(labels: Array, answers: Array, guessed: list[str]) -> Array | None:
    """Returns a new number for each guessed class, or None if no other order fits the answers better."""
    # Keras and torchvision sort class folders as text, which puts 10 before 2.
    as_text = np.argsort(np.argsort(guessed))
    right, right_as_text = np.sum(labels == answers), np.sum(as_text[labels] == answers)
    if right_as_text > max(right, len(labels) / 2) and not _misplaced(as_text[labels], answers):
        return as_text
    moved = _misplaced(labels, answers)
    numbers = np.array([moved.get(label, label) for label in range(len(guessed))])
    return numbers if moved and sorted(numbers.tolist()) == list(range(len(guessed))) else None


def _misplaced(labels: Array, answers: Array) -> dict[int, int]:
    """Finds the labels that have changed places, and maps each to the answer that most of its samples get."""
    from scipy.special import bdtrc

    moved = {}
    counts = {}  # for each moved label, how many samples get its usual answer and how many are right
    for label in np.unique(labels).tolist():
        given = answers[labels == label]
        values, times = np.unique(given, return_counts=True)
        if (answer := int(values[times.argmax()])) != label and times.max() > len(given) / 2:
            moved[label], counts[label] = answer, (int(times.max()), int(np.sum(given == label)))
    moved = {
        label: answer for label, answer in moved.items() if counts[label][0] >= _MIN_MOVED_SHARE * sum(counts[label])
    }
    # A weak model may mistake a rare class for a common one, but only a wrong order misplaces the common class too.
    linked = {label: answer for label, answer in moved.items() if answer in moved and moved[answer] != answer}
    if not any(counts[label][0] >= _MIN_SAMPLES_PER_CLASS for label in linked):
        return {}
    wrong, right = np.sum([counts[label] for label in {*linked, *linked.values()}], axis=0)
    return linked if bdtrc(wrong - 1, wrong + right, 0.5) < _SIGNIFICANCE else {}


def _contradiction(moved: dict[int, int], names: list[str] | None, *, is_stated: bool) -> str:
    def title(index: int) -> str:
        return class_title(index, names[index] if names and index in range(len(names)) else None)

    mix_ups = listed(
        (f"{title(answer)} to most samples of {title(label)}" for label, answer in sorted(moved.items())), 3
    )
    remedy = (
        "List the classes in the model's own order in model.labels, or correct the samples' labels."
        if is_stated
        else "Number the labels as the model does, or name them and list the model's classes in model.labels."
    )
    return f"The source model answers {mix_ups}, so an app would read those classes wrongly. {remedy}"
