import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import data

from litepick.config.accuracy import AccuracySettings
from litepick.core.errors import ConfigError
from litepick.records.accuracy import Accuracy
from tests.support.entry_points import gate_of
from tests.support.outputs import delegate_gate, detections, gate, noise, rounded, rows, sigmoid, softmax, source_with

DEFAULTS = AccuracySettings()
LOGITS = 4 * noise(200, 10)
CLASSIFIERS = {
    "softmax": softmax(LOGITS),
    "8-bit softmax": rounded(softmax(noise(50, 300)), 1 / 256),
    "logits": LOGITS,
    "sigmoid": sigmoid(4 * noise(200, 1)),
    "per-pixel logits": 4 * noise(4, 16, 16, 5),
    "per-pixel softmax, classes first": softmax(4 * noise(4, 3, 16, 16), axis=1),
    "per-pixel sigmoid": sigmoid(4 * noise(4, 16, 16, 1)),
    "class numbers": LOGITS.argmax(axis=1),
}


def judged(outputs, reference, role=None, **limits):
    return gate(iter(rows(out=outputs)), rows(out=reference), AccuracySettings(**limits), role=role)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_classifiers_are_recognised_and_held_to_their_answers(kind):
    reference = CLASSIFIERS[kind]
    assert (judged(reference, reference).status, judged(reference, reference).agreement) == ("passed", 1)
    found = judged(np.roll(reference, 1, axis=0), reference, max_error=None, max_channel_error=None)
    assert found.status == "failed" and found.agreement < 0.7
    assert "accuracy.min_agreement" in found.detail


@pytest.mark.parametrize("reference", [100 + 30 * noise(50, 8), sigmoid(noise(50, 6)), 50 + 9 * noise(50, 1)])
def test_other_outputs_have_no_agreement(reference):
    assert judged(reference, reference).agreement is None


def test_near_ties_are_reported_but_forgiven():
    reference = np.array([[0.52, 0.48], [0.99, 0.01], [0.01, 0.99], [0.9, 0.1]], np.float32)
    found = judged(np.vstack([[0.48, 0.52], reference[1:]]), reference)
    assert (found.status, found.agreement) == ("passed", 0.75)


def test_logits_of_many_classes_are_a_classifiers_though_a_few_classes_win_every_row():
    reference = noise(16, 1000) * np.linspace(0.4, 1.2, 1000, dtype=np.float32)
    reference[np.arange(16), np.arange(16) % 4] = 20
    assert judged(reference, reference).agreement == 1
    reference[:, 0] = 20  # as an embedding's outlying dimension is
    assert judged(reference, reference).agreement is None


def test_logits_pass_as_their_softmax_would():
    certain = LOGITS + 40 * np.eye(10, dtype=np.float32)[LOGITS.argmax(axis=1)]
    assert judged(np.minimum(certain, 25), certain).status == "passed"
    assert judged(LOGITS / 4, LOGITS).status == "failed"


def test_error_is_relative_to_the_spread_not_the_offset():
    reference = 10 + noise(500, 3)
    assert judged(reference + 0.1, reference).error == pytest.approx(0.1, rel=0.05)
    assert "accuracy.max_error" in judged(reference + 0.3, reference).detail


@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize("score_offset", [0, -12], ids=["dense scores", "sparse scores"])
def test_scores_that_share_a_scale_with_boxes_are_judged_by_themselves(channels_first, score_offset):
    boxes, scores = 320 + 100 * noise(20, 400, 4), sigmoid(3 * noise(20, 400, 2, seed=1) + score_offset)

    def joined(*parts):
        return np.concatenate(parts, axis=-1).swapaxes(1, 2 if channels_first else 1)

    found = judged(rounded(joined(boxes, scores), 2.5), joined(boxes, scores))
    assert (found.status, found.error < 0.02) == ("failed", True)
    assert found.detail.startswith(("channel 4", "channel 5"))
    own_scales = joined(rounded(boxes, 2.5), rounded(scores, 1 / 256))
    assert judged(own_scales, joined(boxes, scores), role="detections").status == "passed"


def test_near_constant_channels_do_not_fail_on_rounding():
    lively, steady, never_seen = noise(100, 2), 5 + 1e-6 * noise(100, 1), 1e-5 * sigmoid(noise(100, 1))
    reference = np.hstack([lively, steady, never_seen, sigmoid(lively), np.zeros((100, 1))])
    assert judged(rounded(reference, 0.02), reference, role="detections").status == "passed"


def test_small_channel_with_no_larger_score_beside_it_still_counts():
    reference = np.hstack([500 * noise(100, 2), 0.01 * sigmoid(noise(100, 1))])
    assert judged(rounded(reference, 4), reference).detail.startswith("channel 2")


def test_seldom_firing_features_do_not_fail_a_good_embedding():
    before = 3 * noise(30, 500) - np.linspace(-3, 8, 500)
    found = judged(np.maximum(before + 0.2 * noise(30, 500, seed=1), 0), np.maximum(before, 0))
    assert found.status == "passed"


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_one_non_finite_value_fails_whatever_the_limits(bad):
    outputs = LOGITS.copy()
    outputs[7, 3] = bad
    found = judged(outputs, LOGITS, min_agreement=None, max_error=None, max_channel_error=None)
    assert (found.status, found.non_finite) == ("failed", 1)


def test_the_sources_own_infinities_must_be_matched():
    masked = np.where(np.arange(10) == 0, -np.inf, LOGITS)
    assert (judged(masked, masked).status, judged(LOGITS, masked).status) == ("passed", "failed")


def test_constant_output_fails_even_where_position_explains_most_of_it():
    reference = 100 + np.linspace(-99, 99, 600).reshape(1, 300, 2) + 5 * noise(20, 300, 2)
    found = judged(np.broadcast_to(reference.mean(axis=0), reference.shape), reference)
    assert found.error < 0.2 and found.detail.startswith("'out' is the same for every sample")


def test_missing_or_misshapen_output():
    assert "no output 'out'" in gate(rows(other=LOGITS), rows(out=LOGITS), DEFAULTS).detail
    assert "shape [1, 9]" in judged(LOGITS[:, :9], LOGITS).detail
    assert gate([], rows(out=LOGITS), DEFAULTS).status == "not_checked"


def test_detections_are_compared_as_sets():
    found = detections(20)
    reordered = {**found, **{name: found[name][:, [1, 0, 2, 4, 3]] for name in ("boxes", "classes")}}
    assert gate(rows(**reordered), rows(**found), DEFAULTS).status == "passed"
    for name, shift in [("boxes", 0.2), ("classes", 1)]:
        assert "detected objects" in gate(rows(**{**found, name: found[name] + shift}), rows(**found), DEFAULTS).detail


@pytest.mark.parametrize(("mistakes", "status"), [(2, "passed"), (3, "failed")])
def test_labelled_variant_keeps_98_percent_of_the_sources_accuracy(tmp_path, mistakes, status):
    labels = np.arange(100) % 4
    reference = softmax(9 * np.eye(4)[labels])
    reference[:5] = softmax(9 * np.eye(4)[labels[:5]] + 8.9 * np.eye(4)[(labels[:5] + 1) % 4])
    outputs = reference.copy()
    outputs[range(mistakes), labels[:mistakes]] -= 0.06
    boxes = sigmoid(noise(100, 4))  # the labels would fit this output too
    source = source_with(tmp_path, rows(boxes=boxes, out=reference), labels)
    found = gate_of(source, DEFAULTS).judge_outputs(rows(boxes=boxes, out=outputs))
    assert (found.status, found.top1, found.source_top1) == (status, 1 - mistakes / 100, 1)


def test_labels_make_a_classifier_of_a_single_logit(tmp_path):
    logit = noise(50, 1)
    found = gate_of(source_with(tmp_path, rows(out=logit), (logit[:, 0] > 0).astype(int)), DEFAULTS).judge_outputs(
        rows(out=logit)
    )
    assert (found.top1, found.agreement) == (1, 1)


def test_masks_are_scored_per_pixel_without_the_ignored_ones(tmp_path):
    logits = 4 * noise(4, 8, 8, 3)
    masks = logits.argmax(axis=-1)
    masks[:, 0], masks[:2, 1] = 255, (masks[:2, 1] + 1) % 3
    assert (
        gate_of(source_with(tmp_path, rows(out=logits), masks), DEFAULTS).judge_outputs(rows(out=logits)).top1
        == 13 / 14
    )


def test_regression_is_scored_by_r_squared(tmp_path):
    targets = noise(400, 1)
    source = source_with(tmp_path, rows(out=targets), targets[:, 0])
    found = gate_of(source, DEFAULTS).judge_outputs(rows(out=targets + 0.17))
    assert (found.status, found.source_metric, found.top1) == ("failed", 1, None)
    assert found.metric == pytest.approx(1 - 0.17**2 / targets.var())


def test_generated_inputs_are_named_as_such(tmp_path):
    found = gate_of(source_with(tmp_path, rows(out=LOGITS), generated=True), DEFAULTS).judge_outputs(
        rows(out=LOGITS[:9])
    )
    assert (found.status, found.samples, found.rows) == ("passed", "generated", 9)
    assert "generated inputs" in found.detail


def with_metric(tmp_path, expression, outputs, **more):
    file = tmp_path / "my_metric.py"
    file.write_text(f"import numpy as np\ndef score(outputs, reference, labels):\n    return {expression}\n")
    chosen = AccuracySettings(metric=f"{file}:score", **more)
    assert chosen.watched_files() == [file]
    return gate_of(source_with(tmp_path, rows(out=LOGITS), LOGITS.argmax(1)), chosen).judge_outputs(
        iter(rows(out=outputs))
    )


def test_users_metric_takes_the_place_of_the_limits(tmp_path):
    hits = "np.mean([o['out'].argmax() == y for o, _, y in zip(outputs, reference, labels, strict=True)])"
    found = with_metric(tmp_path, hits, 3 * LOGITS[:50])
    assert (found.status, found.metric, found.source_metric, found.error > 0.2) == ("passed", 1, 1, True)
    assert with_metric(tmp_path, hits, -LOGITS).status == "failed"
    assert with_metric(tmp_path, "1", LOGITS * np.nan).status == "failed"


@pytest.mark.parametrize(("factor", "status"), [(0.5, "passed"), (1.01, "passed"), (1.03, "failed")])
def test_metric_where_lower_is_better(tmp_path, factor, status):
    assert (
        with_metric(tmp_path, "abs(outputs[0]['out']).sum()", factor * LOGITS, higher_is_better=False).status == status
    )


@pytest.mark.parametrize(
    ("expression", "message"), [("{}['a']", "KeyError"), ("None", "one number"), ("np.nan", "finite")]
)
def test_broken_metric_is_the_users_to_mend(tmp_path, expression, message):
    with pytest.raises(ConfigError, match=message):
        with_metric(tmp_path, expression, LOGITS)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=80)
@given(data(), array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3))
def test_any_outputs_give_a_verdict_that_can_be_stored(drawn, shape):
    outputs, reference = ([{"out": row} for row in drawn.draw(arrays(np.float32, (9, *shape)))] for _ in range(2))
    for verdict in (gate, delegate_gate):
        found = verdict(outputs, reference, DEFAULTS)
        assert Accuracy.parse(found.model_dump_json(), "verdict") == found
        assert verdict(reference, reference, DEFAULTS).status == "passed"


def test_a_subset_of_the_gate_keeps_each_row_with_its_reference_and_its_label(tmp_path):
    whole = gate_of(source_with(tmp_path, rows(out=LOGITS), LOGITS.argmax(1)))
    numbers = list(range(199, 0, -3))
    verdict = whole.subset(numbers).judge_outputs(rows(out=LOGITS[numbers]))
    assert (verdict.status, verdict.rows, verdict.top1) == ("passed", len(numbers), 1)
    assert whole.judge_outputs(rows(out=LOGITS[numbers])).status == "failed"
