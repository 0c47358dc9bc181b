"""Turning a detector's outputs into boxes in the original picture."""

from typing import NamedTuple

import numpy as np

from litepick.bundle.loaders.python import Json, Tensors
from litepick.bundle.loaders.python.pictures import _placement


class Box(NamedTuple):
    """The edges of a box, in pixels of the upright picture."""

    left: float
    top: float
    right: float
    bottom: float


class Detection(NamedTuple):
    name: str  # the number as text, if the class has no label
    number: int  # the class's position in the labels
    score: float
    box: Box


def _detections(outputs: Tensors, model: Json, size: tuple[int, int], min_score: float | None) -> list[Detection]:
    """Returns the detections, best first, in a picture whose width and height are `size`."""
    detector, labels, image = model["detector"], model.get("labels") or [], model["inputs"][0]["image"]
    min_score = detector["min_score"] if min_score is None else min_score
    scores, classes = outputs[detector["scores"]].ravel(), outputs[detector["classes"]].ravel()
    boxes = outputs[detector["boxes"]].reshape(-1, 4).tolist()
    count = detector.get("count")
    is_real = np.arange(len(scores)) < round(outputs[count].item()) if count else scores > 0

    detections = []
    for place in np.flatnonzero(is_real & (scores >= np.float32(min_score))):
        number = round(classes[place].item()) + detector["label_offset"]
        name = labels[number] if 0 <= number < len(labels) else str(number)
        detections.append(Detection(name, number, float(scores[place]), _box_in_picture(boxes[place], size, image)))
    return sorted(detections, key=lambda detection: -detection.score)


def _box_in_picture(shares: list[float], size: tuple[int, int], image: Json) -> Box:
    """Undoes the resizing for a box whose top, left, bottom and right are given as shares of the model's input."""
    top, left, bottom, right = shares
    across, down = _placement(size, image)
    return Box(across.in_picture(left), down.in_picture(top), across.in_picture(right), down.in_picture(bottom))
