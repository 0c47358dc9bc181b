"""A retrained model, from its answers on the samples to the findings about each class and each sample."""

import numpy as np
import pytest

from litepick.accuracy.digest import digest_answers
from litepick.diff.manifests import compare
from litepick.records.rows import Rows
from litepick.records.source import TensorSpec
from tests.support.entry_points import entry_folder, entry_point_of, gate_of
from tests.support.outputs import noise, softmax, source_with
from tests.support.results import a_check, a_hash, a_manifest, a_variant

LABELS = np.arange(1000) % 50
SWAP = np.array([0, 1, 2, 8, 4, 5, 6, 7, 3, *range(9, 50)])


@pytest.fixture
def manifest(tmp_path_factory):
    def build(outputs, labels=None, *, kept=slice(None), batch=1):
        def batched(name, values):
            return [{name: part} for part in values[kept].reshape(-1, batch, *values.shape[1:])]

        labels = None if labels is None else labels[kept]
        folder = source_with(tmp_path_factory.mktemp("source"), batched("y", outputs), labels)
        Rows.write(entry_folder(folder).evaluation, batched("x", noise(len(outputs), 3)))
        entry_point = entry_point_of(folder)
        answers = digest_answers(entry_folder(folder), entry_point.roles, entry_point.samples)
        variant = a_variant("fp32", accuracy=gate_of(folder).judge_outputs(Rows(entry_folder(folder).reference)))
        spec = TensorSpec(name="y", shape=[batch, *outputs.shape[1:]], dtype="float32")
        found = a_manifest(a_check(variant, source_sha256=a_hash(str(outputs.tolist())), outputs=[spec]))
        return found.model_copy(update={"model": found.model.model_copy(update={"answers": answers})})

    return build


def scores(answers):
    return softmax(np.float32(9 * np.eye(50)[answers]))


def retrained(seed, right=0.9):
    """It gets each sample right by chance, whatever another training did."""
    random = np.random.default_rng(seed)
    return np.where(random.random(1000) < right, LABELS, random.integers(0, 50, 1000))


def regressions(old, new):
    return {one.what: one for one in compare(old, new, max_accuracy_drop=0.03).findings if one.status == "regression"}


def test_a_class_that_falls_is_found_behind_one_that_was_always_weak(manifest):
    weak = np.where((LABELS == 0) & (np.arange(1000) < 700), 1, LABELS)
    fallen = np.where((LABELS == 7) & (np.arange(1000) < 500), np.arange(1000) // 50 + 10, weak)
    found = regressions(manifest(scores(weak), LABELS), manifest(scores(fallen), LABELS))
    assert found.keys() == {"recall of class 7"}
    assert found["recall of class 7"].new == "class 7, 50% of 20 rows"


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("kept", [slice(None), slice(200, None)], ids=["the same samples", "fewer samples"])
def test_classes_that_are_swapped_in_the_model_and_the_labels_alike_are_a_regression(manifest, labelled, kept):
    old = manifest(scores(retrained(0)), LABELS if labelled else None)
    new = manifest(scores(SWAP[retrained(1)]), SWAP[LABELS] if labelled else None, kept=kept)
    note = regressions(old, new)["answers of output y"].note
    assert "class 3 became class 8" in note and "class 8 became class 3" in note


def test_samples_are_recognised_in_another_batch(manifest):
    old, new = manifest(scores(LABELS), batch=4), manifest(scores(SWAP[LABELS]), kept=slice(2, 998), batch=4)
    assert "class 3 became class 8" in regressions(old, new)["answers of output y"].note


@pytest.mark.parametrize("seed", range(1, 6))
def test_plain_retraining_is_no_regression(manifest, seed):
    assert not regressions(manifest(scores(retrained(0)), LABELS), manifest(scores(retrained(seed)), LABELS))


def test_a_model_that_learns_a_class_has_not_regressed(manifest):
    assert not regressions(manifest(scores(np.maximum(LABELS, 1)), LABELS), manifest(scores(LABELS), LABELS))


def test_numbers_that_change_places_or_sign_are_a_regression(manifest):
    points = 300 + 50 * noise(300, 2, seed=1)
    old = manifest(points)
    assert not regressions(old, manifest(points + 10 * noise(300, 2, seed=2)))
    for changed in (points[:, ::-1], 600 - points):
        assert regressions(old, manifest(changed)).keys() == {"answers of output y"}


def test_an_error_that_doubles_is_a_regression_though_r_squared_stays_near_one(manifest):
    targets = 60 + 20 * noise(300, 1, seed=1)
    old, new = (manifest(targets + size * noise(300, 1, seed=2), targets) for size in (0.01, 0.02))
    assert regressions(old, new).keys() == {"mean error on the labels"}


def test_the_apps_manifest_has_nothing_of_any_sample(manifest):
    whole = manifest(scores(LABELS), LABELS)
    own = whole.for_the_app()
    assert whole.model.answers and whole.artifacts["fp32"].accuracy.classes
    assert not own.model.answers and not own.artifacts["fp32"].accuracy.classes
    assert not regressions(own, whole)
