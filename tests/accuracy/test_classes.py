import numpy as np
import pytest

from litepick.config.accuracy import AccuracySettings
from tests.support.outputs import detections, gate, noise, rows, sigmoid, softmax

# So that only the check of each class can object.
BY_CLASS = AccuracySettings(max_error=None, max_channel_error=None)
LABELS = np.where(np.arange(600) < 8, 3, np.arange(600) % 3)
WITHOUT_RARE = LABELS % 3


def logits(labels):
    return (9 * np.eye(4)[labels] - 2 + noise(len(labels), 4) / 2).astype(np.float32)


def is_rare(labels):
    return (labels == 3).astype(np.int64)


def multi_hot(labels):
    return np.eye(4, dtype=np.int64)[labels] * (np.arange(len(labels)) % 3 == 0)[:, np.newaxis] | np.outer(
        labels == 3, [0, 0, 0, 1]
    )


def masks(labels):
    """A patch of the row's class on a background of class 0."""
    found = np.zeros((len(labels), 6, 6), np.int64)
    found[:, :2, :2] = labels[:, np.newaxis, np.newaxis]
    return found


# The output for these classes, the labels that go with it, and the rare class's number.
KINDS = {
    "softmax": (lambda y: softmax(logits(y)), LABELS, 3),
    "logits": (logits, LABELS, 3),
    "log-softmax": (lambda y: np.log(softmax(logits(y))), LABELS, 3),
    "class numbers": (lambda y: y, LABELS, 3),
    "sigmoid": (lambda y: sigmoid(logits(y)[:, 3:] - 3), is_rare(LABELS), 1),
    "one logit": (lambda y: logits(y)[:, 3:] - 3, is_rare(LABELS), None),
    "multi-label": (lambda y: sigmoid(np.float32(10 * multi_hot(y) - 5) + noise(600, 4)), multi_hot(LABELS), 3),
    "multi-label logits": (lambda y: np.float32(10 * multi_hot(y) - 6) + noise(600, 4), multi_hot(LABELS), 3),
    "mask": (lambda y: softmax(np.float32(9 * np.eye(4)[masks(y)])), masks(LABELS), 3),
}


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_a_lost_rare_class_fails_and_is_named(kind, labelled):
    output_for, labels, index = KINDS[kind]
    reference, labels = rows(out=output_for(LABELS)), labels if labelled else None
    assert gate(reference, reference, BY_CLASS, labels).worst_class.verdict == "kept"
    found = gate(rows(out=output_for(WITHOUT_RARE)), reference, BY_CLASS, labels)
    worst = found.worst_class
    assert (found.status, worst.verdict, worst.rows, worst.recall) == ("failed", "lost", 8, 0)
    assert worst.source_recall == (1 if labelled else None)
    assert index in (None, worst.index) and f"class {worst.index} of 'out'" in found.detail


@pytest.mark.parametrize("labels", [LABELS, None])
def test_false_alarms_of_a_rare_class_fail(labels):
    alarms = np.where(np.arange(600) < 18, 3, LABELS)
    found = gate(rows(out=logits(alarms)), rows(out=logits(LABELS)), BY_CLASS, labels)
    assert (found.status, found.worst_class.index, found.agreement > 0.98) == ("failed", 3, True)


def test_a_loss_that_chance_could_explain_passes_with_a_warning():
    two_lost = np.where(np.arange(600) < 2, WITHOUT_RARE, LABELS)
    found = gate(rows(out=logits(two_lost)), rows(out=logits(LABELS)), BY_CLASS, LABELS, class_names=list("abcd"))
    assert (found.status, found.worst_class.verdict, found.worst_class.recall) == ("passed", "unclear", 0.75)
    assert found.warnings[0].startswith("Class 3 'd' of 'out' is found 6 times where the source finds it 8 times")


def test_the_limit_is_that_of_agreement():
    settings = BY_CLASS.model_copy(update={"min_agreement": None})
    found = gate(rows(out=logits(WITHOUT_RARE)), rows(out=logits(LABELS)), settings)
    assert (found.status, found.worst_class.index, found.worst_class.recall) == ("passed", 3, 0)


def test_a_class_that_the_source_itself_misses_is_the_worst():
    reference = rows(out=logits(WITHOUT_RARE))
    worst = gate(reference, reference, BY_CLASS, LABELS).worst_class
    assert (worst.index, worst.recall, worst.source_recall, worst.verdict) == (3, 0, 0, "kept")


@pytest.mark.parametrize("classes", [2, 10, 300])
def test_a_sound_file_passes_however_many_classes_there_are(classes):
    """Noise changes a few percent of the answers, of common and rare classes alike."""
    random = np.random.default_rng(classes)
    labels = np.minimum(random.zipf(1.3, 600) - 1, classes - 1)
    reference = np.float32(6 * np.eye(classes)[labels] + 1.6 * random.normal(size=(600, classes)))
    for seed in range(3):
        outputs = softmax(reference + 0.15 * noise(600, classes, seed=seed))
        found = gate(rows(out=outputs), rows(out=softmax(reference)), BY_CLASS, labels if seed else None)
        assert found.worst_class.verdict != "lost"


def test_the_pixels_of_one_picture_are_not_independent_evidence():
    def judged(pictures):
        outputs = KINDS["mask"][0](np.where(np.arange(600) < pictures, 0, LABELS))
        return gate(rows(out=outputs), rows(out=KINDS["mask"][0](LABELS)), BY_CLASS).status

    assert (judged(1), judged(5)) == ("passed", "failed")


def test_a_detector_that_loses_one_kind_of_object_fails():
    found = detections(100)
    found["classes"] = np.where(found["classes"] == 0, 1, found["classes"] % 3 + 1)
    found["classes"][:5, 0] = 0
    verdict = gate(rows(**{**found, "classes": np.maximum(found["classes"], 1)}), rows(**found), BY_CLASS)
    assert (verdict.status, verdict.worst_class.index, verdict.agreement > 0.95) == ("failed", 0, True)
