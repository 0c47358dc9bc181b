"""Reads the classes that an output names, in one form for every kind of classifier."""

import math
from typing import NamedTuple

import numpy as np

from litepick.records.roles import Classes
from litepick.records.rows import Array

WRONG, RIGHT, UNLABELLED = range(3)
# A changed answer is a near-tie if the reference rates its own answer at most this many times as likely.
NEAR_TIE_ODDS = 1.5
# A probability is confident if it is above this, or as near to 0 as this is to 1.
CONFIDENT = 0.9
# Indices from this number on are too many to be judged class by class.
MAX_CLASSES = 4096


class Answers(NamedTuple):
    """One entry for each class that the source, the candidate or the labels give to a sample, pixel or time step."""

    classes: Array
    by_source: Array
    by_candidate: Array
    near_tie: Array
    label: Array  # RIGHT, WRONG or UNLABELLED


def class_count(role: Classes) -> int:
    """Returns the number of classes.

    A single score stands for two. Indices do not show the number, so they get `MAX_CLASSES`.
    """
    if role.scores == "indices":
        return MAX_CLASSES
    return max(role.width, 2) if role.exclusive else role.width


def has_countable_classes(role: Classes, examples: list[Array]) -> bool:
    """Returns False for large indices, such as token ids, which are too many to judge one by one."""
    return role.scores != "indices" or all(values.min() >= -1 and values.max() < MAX_CLASSES for values in examples)


def top_classes(role: Classes, output: Array) -> Array:
    """Returns the best class of each sample, pixel or time step."""
    if role.scores == "indices":
        return output.ravel().astype(np.int64)
    return np.asarray(_score_of_each_class(role, output).argmax(axis=1))


def probabilities(role: Classes, output: Array) -> Array:
    """Returns a table with a row for each sample, pixel or time step, and a column for each class."""
    scores = _score_of_each_class(role, output).astype(np.float64)
    if role.scores == "probabilities":
        return scores
    if not role.exclusive:
        return np.asarray((1 + np.tanh(scores / 2)) / 2)  # a sigmoid that cannot overflow
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def near_ties(role: Classes, answers: Array, reference: Array) -> Array:
    """Returns, for each answer, whether the reference rates it as highly as its own answer, or almost as highly."""
    if role.scores == "indices":
        return np.zeros(len(answers), bool)
    scores = _score_of_each_class(role, reference)
    best, of_answer = scores.max(axis=1), scores[np.arange(len(scores)), answers]
    if role.scores == "probabilities":
        return np.asarray(best <= NEAR_TIE_ODDS * of_answer)
    # Large logits have large rounding errors, so the margin grows with them.
    return np.asarray(best - of_answer <= np.maximum(math.log(NEAR_TIE_ODDS), scores.std(axis=1) / 4))


def compare_answers(role: Classes, output: Array, reference: Array, labels: Array | None) -> Answers:
    """Lists the source's answers, then the candidate's where they differ, then the labels that both missed."""
    if not role.exclusive:
        return _independent_answers(role, output, reference, labels)
    source, candidate = (
        np.clip(top_classes(role, values), -1, MAX_CLASSES * role.width) for values in (reference, output)
    )
    near_tie = near_ties(role, candidate, reference)
    if labels is None or labels.size != source.size:
        labels = np.full(source.size, -1)
    # A label that is no class, such as a mask's 255, counts as none.
    labelled = (labels >= 0) & (labels < class_count(role))
    changed = np.flatnonzero(source != candidate)
    missed = np.flatnonzero(labelled & (labels != source) & (labels != candidate))
    positions = np.concatenate([np.arange(source.size), changed, missed])
    named = np.concatenate([source, candidate[changed], labels[missed].astype(np.int64)])
    label = np.where(labelled[positions], named == labels[positions], UNLABELLED)
    return Answers(named, named == source[positions], named == candidate[positions], near_tie[positions], label)


def _independent_answers(role: Classes, output: Array, reference: Array, labels: Array | None) -> Answers:
    """Compares classes that do not exclude each other. A class is present where its own score is above even odds."""
    is_probability = role.scores == "probabilities"
    threshold = 0.5 if is_probability else 0
    margin = NEAR_TIE_ODDS / (1 + NEAR_TIE_ODDS) - 0.5 if is_probability else math.log(NEAR_TIE_ODDS)
    source, candidate = reference > threshold, output > threshold
    label = np.full(reference.shape, UNLABELLED, np.int8)
    if labels is not None and labels.size == reference.size:
        label = (labels.reshape(reference.shape) == 1).astype(np.int8)
    named = np.nonzero(source | candidate | (label == RIGHT))
    near_tie = np.abs(reference[named] - threshold) <= margin
    return Answers(named[role.axis], source[named], candidate[named], near_tie, label[named])


def _score_of_each_class(role: Classes, output: Array) -> Array:
    scores = np.moveaxis(output, role.axis, -1).reshape(-1, role.width)
    if role.width > 1 or not role.exclusive:
        return scores
    return np.hstack([1 - scores if role.scores == "probabilities" else np.zeros_like(scores), scores])
