"""In every role, the gate passes an honest file and rejects one that is clipped, shifted, coarsened or swapped."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.strategies import integers

from litepick.accuracy.recognition import Clues, find_roles
from tests.support.outputs import FAULTS, detections, gate, noise, rounded, rows, sigmoid, softmax

ROWS = 120
SEEDS = integers(0, 2**16)


class Case(NamedTuple):
    """A model whose last layer gives `values`. A file gets those wrong, and the app reads `finish` of them."""

    role: str
    values: np.ndarray
    honest_noise: float
    finish: Callable = np.asarray
    head: str = "linear"
    labels: np.ndarray | None = None
    inputs: np.ndarray | None = None


def logits(seed, *shape, classes):
    answers = np.random.default_rng(seed).integers(0, classes, (ROWS, *shape))
    return np.float32(5 * np.eye(classes)[answers] + 1.5 * noise(ROWS, *shape, classes, seed=seed)), answers


def classes(seed, labelled=False, finish=softmax, head="unknown"):
    values, answers = logits(seed, classes=6)
    return Case("classes", values, 0.03, finish, head, answers if labelled else None)


def forecast(seed, labelled=True):
    """The level of the series is most of the spread, and the model's skill is in the small rest."""
    level, trend = 60 + 20 * noise(ROWS, 1, seed=seed), noise(ROWS, 1, seed=seed + 1) / 10
    series = np.float32(level + trend * np.arange(10))
    labels = series[:, 8:] + noise(ROWS, 2, seed=seed + 2) / 50
    return Case("regression", series[:, 8:], 3e-4, labels=labels if labelled else None, inputs=series[:, :8])


def unit_length(values):
    return values / np.linalg.norm(values, axis=-1, keepdims=True)


def autoencoder(seed):
    signal = 3 * noise(ROWS, 24, seed=seed)
    return Case("residual", signal + noise(ROWS, 24, seed=seed + 1) / 10, 0.005, inputs=signal)


def raw_detector(seed):
    pictures = noise(ROWS, 4, 4, 3, seed=seed)
    return Case("detections", 3 * noise(ROWS, 100, 6, seed=seed), 0.1, head="concatenation", inputs=pictures)


CASES = {
    "softmax": classes,
    "softmax with labels": lambda seed: classes(seed, labelled=True),
    "logits": lambda seed: classes(seed, finish=np.asarray, head="linear"),
    "multi-label": lambda seed: Case("classes", 2 * logits(seed, classes=6)[0] - 5, 0.03, sigmoid, "sigmoid"),
    "mask": lambda seed: Case("mask", logits(seed, 5, 5, classes=6)[0], 0.03, softmax, "unknown"),
    "regression with labels": forecast,
    "regression": lambda seed: forecast(seed, labelled=False),
    "embedding": lambda seed: Case("embedding", noise(ROWS, 16, seed=seed), 0.02, unit_length, "hidden"),
    "features": lambda seed: Case("features", noise(ROWS, 5, 32, seed=seed), 0.05, head="hidden"),
    "residual": autoencoder,
    "raw detections": raw_detector,
}


def verdict(case, values):
    inputs = () if case.inputs is None else rows(x=case.inputs)
    expected = rows(out=np.float32(case.finish(case.values)))
    assert find_roles(expected, inputs, case.labels, Clues({"out": case.head})).names("out") == [case.role]
    return gate(rows(out=np.float32(case.finish(values))), expected, None, case.labels, inputs=inputs, head=case.head)


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=5)
@given(SEEDS)
def test_an_honest_file_passes_and_each_wrong_one_fails(name, seed):
    case = CASES[name](seed)
    honest = verdict(case, case.values + case.honest_noise * noise(*case.values.shape, seed=seed + 9))
    assert honest.status == "passed", honest.detail
    assert [fault for fault, spoil in FAULTS.items() if verdict(case, spoil(case.values)).status != "failed"] == []


@settings(max_examples=5)
@given(SEEDS)
def test_so_it_is_for_a_list_of_detections(seed):
    found = detections(40, seed)

    def status(**changed):
        return gate(rows(**{**found, **changed}), rows(**found)).status

    assert status(boxes=found["boxes"] + noise(40, 5, 4) / 300) == "passed"
    assert status(scores=np.minimum(found["scores"], 0.55)) == "failed"
    assert status(boxes=found["boxes"] + 0.15) == "failed"
    assert status(boxes=rounded(found["boxes"], 0.5)) == "failed"
    assert status(classes=89 - found["classes"]) == "failed"


@pytest.mark.parametrize("labelled", [True, False])
def test_a_forecast_that_is_worse_than_its_last_value_fails_though_its_error_is_under_one_percent(labelled):
    case = forecast(0, labelled)
    found = verdict(case, rounded(case.values, 0.5))
    assert (found.status, found.error < 0.01) == ("failed", True)
    assert ("min_relative_score" if labelled else "max_regression_error") in found.detail


def test_labels_allow_an_error_that_is_small_beside_the_sources_own():
    values = 50 + 10 * noise(400, 1)
    outputs, labels = rows(out=values + 0.4 * noise(400, 1, seed=1)), values + 5 * noise(400, 1, seed=2)
    assert gate(outputs, rows(out=values)).status == "failed"
    found = gate(outputs, rows(out=values), None, labels)
    assert found.status == "passed"
    assert found.source_label_error == pytest.approx(np.abs(values - labels).mean())


@pytest.mark.parametrize("labelled", [True, False])
def test_small_values_must_not_become_zero_where_large_ones_set_the_scale(labelled):
    sales = np.exp(2 * noise(400, 1))
    labels = sales * np.exp(0.3 * noise(400, 1, seed=1)) if labelled else None
    found = gate(rows(out=np.where(sales < 0.15, 0, sales)), rows(out=sales), None, labels)
    assert (found.status, found.error < 0.01) == ("failed", True)
    assert ("mean relative error" if labelled else "orders of magnitude") in found.detail
    assert gate(rows(out=sales * 1.002), rows(out=sales), None, labels).status == "passed"


def test_probabilities_that_cannot_reach_one_fail_though_every_answer_agrees():
    scores = sigmoid(6 * noise(300, 1))
    found = gate(rows(out=np.minimum(scores, 0.92)), rows(out=scores), head="sigmoid")
    assert (found.status, found.agreement) == ("failed", 1)
    assert "near 1" in found.detail and "accuracy.max_score_error" in found.detail


def test_one_quiet_channel_does_not_fail_an_embedding_or_features():
    reference = noise(60, 384) * np.where(np.arange(384) == 7, 0.01, 1).astype("float32")
    found = gate(rows(out=reference + noise(60, 384, seed=1) / 30), rows(out=reference), head="hidden")
    assert (found.status, found.cosine > 0.999, found.worst_class) == ("passed", True, None)


def test_an_embedding_that_loses_its_neighbours_fails_at_a_high_cosine():
    reference = unit_length(10 + noise(100, 64))
    found = gate(rows(out=unit_length(reference + noise(100, 64, seed=1) / 100)), rows(out=reference))
    assert (found.status, found.cosine > 0.99) == ("failed", True)
    assert "accuracy.min_neighbour_recall" in found.detail


def test_the_worst_rows_and_every_class_are_recorded():
    case = classes(0, labelled=True)
    values = case.values.copy()
    values[17] = -values[17]
    found = verdict(case, values)
    assert [(each.role, each.rows) for each in found.worst_rows] == [("classes", [17])]
    assert [(each.index, each.rows) for each in found.classes] == list(enumerate(np.bincount(case.labels)))
    assert [each.index for each in found.classes if each.recall < each.source_recall] == [case.labels[17]]
