"""The form in which the labelled boxes of a picture are stored."""

import numpy as np

from litepick.records.rows import Array

# `box` has the top, left, bottom and right as shares of the model's input. A detection inside a `crowd` counts as
# neither right nor wrong. Every picture's list has the same length, and its unused places have the class `NO_OBJECT`.
LABELLED_BOX = np.dtype([("box", "float32", (4,)), ("class", "int32"), ("crowd", "bool")])
NO_OBJECT = -1


def are_boxes(labels: Array | None) -> bool:
    return labels is not None and labels.dtype == LABELLED_BOX


def objects_in(labels: Array) -> Array:
    return np.asarray(labels[labels["class"] != NO_OBJECT])
