"""Made-up outputs of the usual kinds of model, and a source folder that holds them."""

import numpy as np

from litepick.accuracy.delegate import judge_delegate
from litepick.accuracy.recognition import Clues, find_roles
from litepick.accuracy.verdict import judge
from litepick.config.accuracy import AccuracySettings
from litepick.core.layout import SourceFolder
from litepick.records.rows import Rows
from litepick.records.source import HalfPrecision, SampleInfo
from tests.support.entry_points import a_source


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def softmax(logits, axis=-1):
    powers = np.exp(logits - logits.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def rounded(values, step):
    return np.round(values / step) * np.float32(step)


def rows(**outputs):
    """From arrays whose first axis counts the samples."""
    count = len(next(iter(outputs.values())))
    return [{name: values[number : number + 1] for name, values in outputs.items()} for number in range(count)]


def gate(outputs, expected, settings=None, labels=None, *, inputs=(), head="unknown", role=None, **more):
    """The verdict, in the roles that `convert` would find. `head` and `role` hold for every output."""
    expected, names = list(expected), more.get("class_names") or ()
    every = list(expected[0]) if expected else []
    clues = Clues(dict.fromkeys(every, head), len(names), declared=dict.fromkeys(every if role else (), role))
    roles = find_roles(expected, inputs, labels, clues)
    return judge(outputs, expected, roles, settings or AccuracySettings(), labels, inputs=inputs, **more)


def delegate_gate(outputs, expected, settings, inputs=()):
    return judge_delegate(outputs, expected, find_roles(expected, inputs), settings, inputs)


def source_with(folder, reference, labels=None, *, generated=False):
    source = SourceFolder(folder)
    entry = source.entry_point("serving_default")
    Rows.write(entry.evaluation, ({"x": np.zeros(1)} for _ in reference), generated=generated)
    Rows.write(entry.reference, reference)
    if labels is not None:
        np.save(entry.labels, labels)
    a_source(
        name="net",
        source_sha256="0" * 64,
        format="tflite",
        signature="serving_default",
        inputs=[],
        outputs=[],
        roles=find_roles(reference, labels=labels),
        samples=SampleInfo(
            kind="generated" if generated else "real", evaluation_rows=len(reference), calibration_rows=0
        ),
        half_precision=HalfPrecision(safe=True, detail=""),
    ).write(source.record)
    return source


def detections(count, seed=0):
    """Boxes, classes and falling scores, five to a picture."""
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 0.7, (count, 5, 2))
    return {
        "boxes": np.concatenate([corners, corners + 0.3], axis=-1).astype(np.float32),
        "classes": random.integers(0, 90, (count, 5)).astype(np.float32),
        "scores": -np.sort(-random.uniform(0.4, 1, (count, 5))).astype(np.float32),
    }


# The ways in which a file goes wrong.
FAULTS = {
    "clipped": lambda values: np.minimum(values, np.quantile(values, 0.75)),
    "shifted": lambda values: values + values.std() * (np.arange(values.shape[-1]) % 2),
    "coarsened": lambda values: rounded(values, 1.5 * values.std()),
    "swapped": lambda values: values[..., [1, 0, *range(2, values.shape[-1])]],
}
