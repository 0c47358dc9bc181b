"""Finds the role of each output, from the graph, the labels and the source's answers.

Where the evidence leaves several roles open, the output gets all of them. Regression is the strictest, so it is the
role of anything that is not recognised.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from litepick.accuracy.answers import class_count, top_classes
from litepick.accuracy.outputs import finite_row, row_bytes
from litepick.accuracy.roles import classifiers, detections, embedding, residual
from litepick.accuracy.roles.classifiers import as_classes
from litepick.accuracy.roles.evidence import Evidence
from litepick.accuracy.roles.regression import as_regression, follows_its_inputs
from litepick.accuracy.scores import score_for
from litepick.core.errors import ConfigError
from litepick.records.boxes import are_boxes
from litepick.records.roles import (
    Classes,
    DetectionList,
    Detections,
    Embedding,
    Features,
    Regression,
    Role,
    RoleName,
    Roles,
)
from litepick.records.rows import Array, Row, spread_over
from litepick.tflite.heads import Head

_MAX_ROWS, _MIN_ROWS = 512, 4
_MAX_BYTES = 32 * 2**20  # limits the outputs that are held at once, and likewise the inputs
_ROWS_OF_LARGE_INPUTS = 16
_MIN_ROWS_FOR_CORRELATION = 16
_MIN_FEATURES = 32  # a narrower output is not taken for a hidden layer
_MIXED_UNITS_RATIO = 30  # a value this many times the highest possible score must be in another unit
_MOSTLY_ONE_SIGN = 0.6  # the size of the mean sign when four values in five have the same sign
_FEW_NUMBERS = 4  # such as the coordinates of a point or a box


@dataclass(frozen=True)
class Clues:
    """What is known of the outputs, besides the source's answers."""

    heads: Mapping[str, Head] = field(default_factory=dict)
    class_names: int = 0  # how many class names the model has
    state: Collection[str] = ()  # the outputs that are fed back as inputs
    declared: Mapping[str, RoleName] = field(default_factory=dict)
    listed: DetectionList | None = None  # the outputs of a graph that is known to end in final boxes


def find_roles(
    reference: Sequence[Row], inputs: Sequence[Row] = (), labels: Array | None = None, clues: Clues | None = None
) -> Roles:
    """Works out what each output means, from the source's answers in `reference`.

    `inputs` and `labels`, if they are known, belong to the same rows as `reference`.
    """
    if not reference:
        return Roles()
    clues, numbers = clues or Clues(), _rows_to_read(reference)
    rows = [finite_row(reference[number]) for number in numbers]
    are_small = bool(inputs) and row_bytes(inputs[0]) * len(numbers) <= _MAX_BYTES
    known_inputs = (
        [inputs[number] for number in numbers[: None if are_small else _ROWS_OF_LARGE_INPUTS]] if inputs else []
    )
    outputs = {
        name: Evidence(
            name,
            np.stack([row[name] for row in rows]),
            known_inputs,
            clues.heads.get(name, "unknown"),
            clues.class_names,
        )
        for name in rows[0]
    }
    listed = clues.listed or detections.recognise_list(outputs)
    roles: dict[str, list[Role]] = {}
    for name, evidence in outputs.items():
        if declared := clues.declared.get(name):
            roles[name] = [
                Detections(listed=listed) if declared == "detections" else _declared_role(declared, evidence)
            ]
        elif listed and (evidence.values[0].size == 1 or evidence.shape[:2] == outputs[listed.scores].shape):
            roles[name] = [Detections(listed=listed)]
        elif name in clues.state and not evidence.holds_indices:
            roles[name] = [Features()]
        else:
            roles[name] = _roles_without_labels(evidence, outputs)
    if labels is None:
        return Roles(by_output=roles)
    if are_boxes(labels):
        return Roles(by_output=roles, labelled=listed.classes if listed else None)
    return _with_labels(roles, outputs, rows, labels[numbers], clues.declared)


def _rows_to_read(reference: Sequence[Row]) -> list[int]:
    count = min(max(_MAX_BYTES // max(row_bytes(reference[0]), 1), _MIN_ROWS), _MAX_ROWS)
    # The first rows of a draw hold the rarest classes.
    return sorted({*range(min(count // 4, len(reference))), *spread_over(len(reference), count)})


def _roles_without_labels(evidence: Evidence, outputs: Mapping[str, Evidence]) -> list[Role]:
    if evidence.holds_indices:
        return [as_classes(evidence)]
    if (axis := classifiers.softmax_axis(evidence)) is not None:
        return [_as_softmax(evidence, axis)]
    if embedding.has_unit_length(evidence):
        return [Embedding(width=evidence.width)]
    if close_input := residual.recognise_residual(evidence):
        return [close_input]
    if detections.holds_candidates(evidence, outputs):
        return [Detections(), *_as_detector_scores(evidence)]
    if detections.could_be_grid(evidence) and _has_mixed_units(evidence):
        return [Detections()]
    if evidence.values.dtype.kind != "f":
        return [as_regression(evidence)]
    if classifiers.within_0_and_1(evidence) and evidence.head in ("sigmoid", "unknown"):
        return _roles_of_sigmoids(evidence)
    if (evidence.has_class_names and evidence.head != "concatenation") or classifiers.could_be_logits(evidence):
        return _roles_of_possible_logits(evidence)
    return _roles_of_plain_numbers(evidence)


def _as_softmax(evidence: Evidence, axis: int) -> Classes:
    """Describes a softmax output. Negative values are those of a log-softmax, which are logits."""
    return as_classes(evidence, axis).model_copy(update={"scores": "logits" if evidence.low < 0 else "probabilities"})


def _as_detector_scores(evidence: Evidence) -> list[Role]:
    bounded = classifiers.within_0_and_1(evidence)
    are_scores = classifiers.are_decided(evidence) if bounded else classifiers.often_find_nothing(evidence)
    # They are judged as a mask is, since a detector's many unsure candidates never reach the app.
    return [as_classes(evidence, exclusive=False).model_copy(update={"name": "mask"})] if are_scores else []


def _roles_of_sigmoids(evidence: Evidence) -> list[Role]:
    """Returns the roles that a sigmoid's output may have, the likelier first.

    A sigmoid may give class scores, but it may also squeeze a measurement, a coordinate or a pixel into 0 to 1.
    """
    classes = as_classes(evidence, exclusive=evidence.width == 1)
    if evidence.has_class_names or classifiers.are_decided(evidence):
        return [classes]
    return [classes, as_regression(evidence)] if evidence.width == 1 else [as_regression(evidence), classes]


def _roles_of_possible_logits(evidence: Evidence) -> list[Role]:
    classes: list[Role] = [as_classes(evidence)]
    if evidence.width > 1 and classifiers.often_find_nothing(evidence):
        classes.append(as_classes(evidence, exclusive=False))
    if evidence.has_class_names or classifiers.are_trained_logits(evidence):
        return classes
    others = _roles_of_plain_numbers(evidence)
    # Hidden layers are nearly always a multiple of 32 wide, and the number of classes seldom is.
    if _neighbours_move_together(evidence) or evidence.width % _MIN_FEATURES == 0:
        return others
    return [*others, *classes] if evidence.width <= _FEW_NUMBERS or evidence.is_map else [*classes, *others]


def _roles_of_plain_numbers(evidence: Evidence) -> list[Role]:
    signs_of_regression = (_neighbours_move_together, _has_mixed_units, follows_its_inputs)
    if evidence.width < _MIN_FEATURES or any(shows(evidence) for shows in signs_of_regression):
        return [as_regression(evidence)]
    vector = embedding.vector_per_sample(evidence)
    roles: list[Role] = [Features()]
    if vector:
        # An input that masks the tokens makes an embedding the likelier role.
        roles.insert(0 if vector.mask else 1, vector)
    return [*roles, as_regression(evidence)] if _could_be_measurements(evidence) else roles


def _could_be_measurements(evidence: Evidence) -> bool:
    """Returns whether a wide output could be measured quantities, and not features for another model.

    Features from a linear layer are about as often negative as positive, and have a hidden layer's width.
    """
    if evidence.head == "concatenation":
        return True  # each channel may have a meaning and a unit of its own
    is_signed = abs(np.mean(np.sign(evidence.vectors()))) < _MOSTLY_ONE_SIGN
    return evidence.head == "linear" and not (is_signed and evidence.width % _MIN_FEATURES == 0)


def _has_mixed_units(evidence: Evidence) -> bool:
    """Returns whether scores of 0 to 1 stand beside much larger values, such as boxes in pixels.

    This never holds after a ReLU, where small channels are only features that seldom fire.
    """
    for vectors in map(evidence.vectors, evidence.channel_axes if evidence.head != "hidden" else ()):
        low, high = vectors.min(axis=0), vectors.max(axis=0)
        if ((low >= 0) & (high > 0) & (high <= 1)).any() and high.max() > _MIXED_UNITS_RATIO:
            return True
    return False


def _neighbours_move_together(evidence: Evidence) -> bool:
    """Returns whether neighbouring values are correlated, as the steps of a forecast or the points of an outline are.

    Features and logits are in no order, so theirs are not.
    """
    vectors = evidence.vectors(limit=256)
    vectors = vectors[:, vectors.std(axis=0) > 0]
    count, width = vectors.shape
    if width < 2 or count < _MIN_ROWS_FOR_CORRELATION:
        return False
    vectors = (vectors - vectors.mean(axis=0)) / vectors.std(axis=0)

    def correlation(distance: int) -> float:
        return float(np.mean(vectors[:, distance:] * vectors[:, :-distance]))

    # A point has up to four coordinates, so the same coordinate of the next point is up to four places away.
    near = max(map(correlation, range(1, min(max(width // 4, 1), 4) + 1)))
    return near > 0.9 or (width >= _MIN_FEATURES and near - correlation(width // 2) > 0.3)


def _declared_role(name: RoleName, evidence: Evidence) -> Role:
    start = f"model.outputs gives {evidence.name!r} the role {name}"
    if name in ("classes", "mask"):
        return _as_stated_classes(evidence, None).model_copy(update={"name": name})
    if name == "regression":
        return as_regression(evidence)
    if name == "features":
        return Features()
    if name == "residual":
        if close_input := residual.nearest_input(evidence):
            return close_input
        raise ConfigError(f"{start}, but no input has its size of {math.prod(evidence.shape)}. Choose another role.")
    if evidence.width == 1:
        raise ConfigError(f"{start}, but its shape is {list(evidence.shape)}, which is no vector. Choose another role.")
    return embedding.vector_per_sample(evidence) or Embedding(width=evidence.shape[-1])


def _as_stated_classes(evidence: Evidence, axis: int | None) -> Classes:
    """Describes an output as classes, because the user or the labels say that it holds classes."""
    if not evidence.holds_indices and (softmax_axis := classifiers.softmax_axis(evidence)) is not None:
        return _as_softmax(evidence, softmax_axis)
    return as_classes(evidence, axis, exclusive=evidence.head != "sigmoid" or evidence.width == 1 or axis is not None)


def _with_labels(
    roles: dict[str, list[Role]],
    outputs: Mapping[str, Evidence],
    rows: list[Row],
    labels: Array,
    declared: Mapping[str, RoleName],
) -> Roles:
    """Gives the labels to the output that scores best on them, and lets them settle that output's role."""
    best: tuple[tuple[bool, float], str, list[Role]] | None = None
    for name, evidence in outputs.items():
        for reading in _roles_given_labels(evidence, roles[name], labels):
            if name in declared and type(reading[0]) is not type(roles[name][0]):
                continue
            if name in declared:
                reading = [reading[0].model_copy(update={"name": declared[name]})]
            score = score_for(name, reading[0], labels)
            for number, row in enumerate(rows):
                score.add(number, row, row)
            rank = roles[name] == reading and isinstance(reading[0], Classes), score.source_value
            if best is None or rank > best[0]:
                best = rank, name, reading
    if best is None:
        return Roles(by_output=roles)
    return Roles(by_output=roles | {best[1]: best[2]}, labelled=best[1])


def _roles_given_labels(evidence: Evidence, known_roles: list[Role], labels: Array) -> Iterator[list[Role]]:
    """Yields each list of roles that the output could have if the labels belonged to it."""
    first, size, per_row = known_roles[0], evidence.values[0].size, labels[0].size
    are_whole = labels.dtype.kind in "iu"
    if isinstance(first, Detections):
        return
    if evidence.holds_indices:
        yield from [known_roles] if are_whole and per_row == size else []
        return
    is_softmax = classifiers.softmax_axis(evidence) is not None
    are_flags = are_whole and labels.min() >= 0 and labels.max() <= 1
    is_score = evidence.low < 0 or classifiers.within_0_and_1(evidence)
    if per_row == size and not is_softmax:
        if are_flags and is_score and not _is_trained_to_0_and_1(evidence, labels):
            yield [as_classes(evidence, exclusive=evidence.width == 1)]
        elif not embedding.has_unit_length(evidence):
            yield [as_regression(evidence, labels), *(role for role in known_roles if role.name == "residual")]
    elif per_row == size:
        yield known_roles
    for axis in evidence.channel_axes if are_whole and per_row < size else ():
        if per_row * evidence.shape[axis] == size:
            role = _as_stated_classes(evidence, axis)
            in_range = labels.max() < class_count(role) or per_row > 1  # a mask marks pixels to ignore with 255
            if in_range and role.axis == axis and _labels_fit_classes(role, evidence, known_roles, labels):
                yield [role]


def _is_trained_to_0_and_1(evidence: Evidence, labels: Array) -> bool:
    """Returns whether a linear output was trained towards 0 and 1. Its threshold is then 0.5, so it is no logit."""
    if classifiers.within_0_and_1(evidence) and evidence.head != "linear":
        return False
    values, targets = evidence.values.ravel(), labels.ravel()
    return bool(np.mean((values > 0.5) == targets) > np.mean((values > 0) == targets) + 0.1)


def _labels_fit_classes(role: Classes, evidence: Evidence, known_roles: list[Role], labels: Array) -> bool:
    """Returns whether the labels can be this output's classes.

    The samples of an embedding often have class labels too, but the position of its largest value does not follow them.
    """
    if isinstance(known_roles[0], Classes):
        return True
    answers = np.concatenate([top_classes(role, values) for values in evidence.values])
    commonest = np.unique(labels, return_counts=True)[1].max() / labels.size
    follows_labels = np.mean(answers == labels.ravel()) > (commonest + 1) / 2 - 0.2 > commonest
    covers_classes = len(np.unique(labels)) >= role.width / 2 and isinstance(known_roles[0], Regression)
    return bool(follows_labels or covers_classes or len(np.unique(labels)) == role.width)
