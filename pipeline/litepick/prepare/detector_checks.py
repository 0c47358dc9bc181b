"""Checks a detector's description against the samples' annotations, and says how to get boxes where there are none."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from litepick.accuracy.average_precision import MeanAveragePrecision, Objects, iou
from litepick.accuracy.listed_objects import MIN_IOU, detected_objects
from litepick.accuracy.scores import read_labels
from litepick.config.detector import FORM_CHOICES
from litepick.config.model import ModelSettings
from litepick.core.errors import ConfigError
from litepick.core.layout import EntryPointFolder
from litepick.records.boxes import are_boxes, objects_in
from litepick.records.roles import DetectionList
from litepick.records.rows import Array, Rows, spread_over
from litepick.records.source import EntryPoint
from litepick.samples.annotation_files import annotation_files

_MAX_ROWS = 100
# These are values of mAP at an overlap of 0.5. The first confirms that the boxes are read rightly, unless another way
# of reading them reaches the second and is better by `_CLEARLY_BETTER_FACTOR`.
_CONFIRMING_MAP, _CONTRADICTING_MAP = 0.1, 0.25
_CLEARLY_BETTER_FACTOR = 2
_MIN_VOTES = 2  # one object under another name is a mistake of the model, and says nothing about the classes' order
_SET_THE_FORM = f"set model.detector.form to {FORM_CHOICES}. docs/detection.md describes each"


def check_detector(
    entry_point: EntryPoint, folder: EntryPointFolder, settings: ModelSettings, *, names_are_guessed: bool
) -> list[str]:
    """Returns warnings, and raises `ConfigError` if the annotations ask for boxes that would be missing or wrong."""
    if entry_point.detector is None:
        return list(_without_decoding(entry_point, settings))
    labels = read_labels(folder.labels)
    if labels is None or not are_boxes(labels):
        return []
    reference, names = Rows(folder.reference), DetectionList.of(entry_point.detector)
    pictures = [
        (detected_objects(names, reference[number]), objects_in(labels[number]))
        for number in spread_over(len(reference), _MAX_ROWS)
    ]
    own_map = _map(pictures)
    if own_map is None:
        return []
    for problem, other_map in _other_readings(pictures):
        if other_map >= max(_CONTRADICTING_MAP, _CLEARLY_BETTER_FACTOR * own_map):
            raise ConfigError(
                f"The annotations contradict the way that the model's outputs are read. Its mAP at an overlap of 0.5 "
                f"is {own_map:.2f}, and would be {other_map:.2f} {problem}."
            )
    is_form_guessed = settings.detector.form == "auto" and entry_point.detector.decoded_from in ("yolov8", "yolov5")
    if is_form_guessed:
        # mAP only ranks the scores. A class that is mistaken for an objectness keeps their order, but makes them tiny.
        min_score = entry_point.detector.min_score
        own_map = _map([(objects.where(objects.scores >= min_score), truth) for objects, truth in pictures]) or 0
    if own_map < _CONFIRMING_MAP and (is_form_guessed or names_are_guessed):
        subject = "the form of its output" if is_form_guessed else "the order of its classes"
        advice = _SET_THE_FORM if is_form_guessed else "list the classes in order in model.labels"
        raise ConfigError(
            f"The model finds few of the annotated objects (its mAP at an overlap of 0.5 is {own_map:.2f}), so nothing "
            f"confirms {subject}. Check samples.range, and that the annotations are for these pictures. Then {advice}."
        )
    return []


def _without_decoding(entry_point: EntryPoint, settings: ModelSettings) -> Iterator[str]:
    takes_picture = any(len(spec.shape) == 4 for spec in entry_point.inputs)
    could_be_decoded = takes_picture and any(spec.role == "detections" for spec in entry_point.outputs)
    could_be_decoded &= settings.detector.form != "raw"
    is_annotated = bool(annotation_files(settings.samples))
    if is_annotated and could_be_decoded:
        raise ConfigError(
            "The samples have COCO annotations, but litepick cannot tell how the model's outputs hold their boxes. "
            f"To judge it by them, {_SET_THE_FORM}. To ship the outputs as they are, set it to raw."
        )
    if is_annotated:
        yield "The COCO annotations were not used, since the model's outputs are not decoded (see model.detector)."
    elif could_be_decoded:
        yield (
            f"The app gets this detector's outputs as they are. For the loaders' `detect`, {_SET_THE_FORM}. "
            "Setting it to raw ends this warning."
        )


def _other_readings(pictures: list[tuple[Objects, Array]]) -> Iterator[tuple[str, float]]:
    """Yields each usual way of misreading a detector, as the end of a sentence, with the mAP once it is undone."""
    changes: dict[str, Callable[[Array], Array]] = {
        "with x and y swapped. Set model.detector.boxes, or transpose the boxes": lambda boxes: boxes[:, [1, 0, 3, 2]],
        "if its boxes were two corners. Set model.detector.boxes=xyxy": _centres_and_sizes,
        "if its boxes were a corner and a size. Set model.detector.boxes=xywh": partial(_moved, by=0.5),
        "if its boxes were a centre and a size. Set model.detector.boxes=cxcywh": partial(_moved, by=-0.5),
    }
    for problem, change in changes.items():
        changed = [(objects._replace(boxes=change(objects.boxes)), truth) for objects, truth in pictures]
        yield problem, _map(changed) or 0
    yield (
        "with its classes in another order. Check model.labels and model.detector.form",
        _map(_renumbered(pictures)) or 0,
    )


def _centres_and_sizes(boxes: Array) -> Array:
    return np.concatenate([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]], axis=1)


def _moved(boxes: Array, by: float) -> Array:
    """Moves each box down and right by a share of its own size."""
    return np.asarray(boxes + by * np.tile(boxes[:, 2:] - boxes[:, :2], 2))


def _renumbered(pictures: list[tuple[Objects, Array]]) -> list[tuple[Objects, Array]]:
    """Gives each of the model's classes the number of the annotated class that its best boxes overlap most often."""
    votes: Counter[tuple[int, int]] = Counter()
    for objects, truth in pictures:
        scores = (iou(objects.boxes, truth["box"]) >= MIN_IOU) * objects.scores[:, np.newaxis]
        for column in np.flatnonzero(scores.any(axis=0)):
            votes[int(objects.classes[scores[:, column].argmax()]), int(truth["class"][column])] += 1
    numbers: dict[int, int] = {}
    for (own, annotated), count in votes.most_common():
        if count >= _MIN_VOTES and own not in numbers and annotated not in numbers.values():
            numbers[own] = annotated
    return [
        (objects._replace(classes=np.array([numbers.get(own, -1) for own in objects.classes.tolist()], int)), truth)
        for objects, truth in pictures
    ]


def _map(pictures: list[tuple[Objects, Array]]) -> float | None:
    precision = MeanAveragePrecision(np.array([MIN_IOU]))
    for objects, truth in pictures:
        precision.add(objects, truth["box"], truth["class"], truth["crowd"])
    return precision.value
