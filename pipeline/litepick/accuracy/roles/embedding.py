"""Recognises an output that is an embedding."""

import math

import numpy as np

from litepick.accuracy.roles.evidence import Evidence
from litepick.records.roles import Embedding

# A shorter unit vector is a direction in space, such as a gaze or a quaternion.
_MIN_UNIT_WIDTH = 8


def has_unit_length(evidence: Evidence) -> bool:
    lengths = np.linalg.norm(evidence.vectors(), axis=1)
    # After a ReLU, a vector can be all zeros.
    is_unit = np.abs(lengths - 1) < 0.02
    return bool(evidence.width >= _MIN_UNIT_WIDTH and (is_unit | (lengths == 0)).all() and is_unit.mean() > 0.5)


def vector_per_sample(evidence: Evidence) -> Embedding | None:
    """Describes the output as an embedding, or returns None.

    It must be one vector, or have a vector for each token while an input masks the tokens.
    """
    shape, inputs = evidence.shape, evidence.inputs
    if math.prod(shape[1:] or shape) == evidence.width:
        return Embedding(width=evidence.width)
    for name in inputs[0] if inputs and len(shape) == 3 else ():
        masks = [row[name] for row in inputs]
        if masks[0].shape == shape[:-1] and all(mask.any() and np.isin(mask, (0, 1)).all() for mask in masks):
            return Embedding(width=shape[-1], mask=name)
    return None
