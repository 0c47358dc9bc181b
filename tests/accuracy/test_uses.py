"""Outputs that are judged as an app reads them: differences, outliers and embeddings. And the limits of float files."""

import numpy as np
import pytest

from litepick.config.accuracy import AccuracySettings
from tests.support.outputs import delegate_gate, gate, noise, rounded, rows

DEFAULTS = AccuracySettings()
SIGNAL = 3 * noise(60, 64)


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (255, 0), (127.5, 127.5)])
def test_an_output_close_to_its_input_is_judged_by_their_difference(gain, offset):
    inputs, reference = rows(x=SIGNAL * gain + offset), SIGNAL + 0.05 * noise(60, 64, seed=1)
    found = gate(rows(out=rounded(reference, 0.1)), rows(out=reference), DEFAULTS, inputs=inputs)
    assert (found.status, found.agreement, found.worst_class) == ("failed", None, None)
    assert found.error == pytest.approx(0.1 / 12**0.5 / 0.05, rel=0.1)
    assert "the difference of 'out' from the input 'x'" in found.detail
    assert gate(rows(out=rounded(reference, 0.01)), rows(out=reference), DEFAULTS, inputs=inputs).status == "passed"
    assert delegate_gate(rows(out=rounded(reference, 0.1)), rows(out=reference), DEFAULTS, inputs).status == "failed"


@pytest.mark.parametrize("reference", [SIGNAL, 3 * noise(60, 64, seed=2)], ids=["a copy", "unrelated"])
def test_other_outputs_of_the_inputs_size_are_not(reference):
    found = gate(rows(out=rounded(reference, 0.1)), rows(out=reference), DEFAULTS, inputs=rows(x=SIGNAL))
    assert found.status == "passed"


def test_a_score_that_is_clipped_on_its_rare_high_rows_fails():
    reference = 5 + noise(1000, 1)
    reference[1:5] = 11
    lenient = AccuracySettings(max_regression_error=None)
    found = gate(rows(out=np.minimum(reference, 8.5)), rows(out=reference), lenient)
    assert (found.status, found.error < 0.2, "most unusual rows" in found.detail) == ("failed", True, True)
    assert gate(rows(out=reference + 0.15 * noise(1000, 1, seed=1)), rows(out=reference), lenient).status == "passed"


@pytest.mark.parametrize(
    ("precision", "error", "status"),
    [
        ("fp32", 1e-5, "passed"),
        ("fp32", 0.01, "failed"),
        ("fp16", 0.01, "passed"),
        ("fp16", 0.16, "failed"),
        ("int8", 0.16, "passed"),
    ],
)
def test_a_float_file_may_differ_by_rounding_only(precision, error, status):
    reference = noise(50, 8)
    found = gate(rows(out=reference + error), rows(out=reference), DEFAULTS, role="features", precision=precision)
    assert (found.status, f"accuracy.max_{precision}_error" in found.detail) == (status, status == "failed")


def test_a_float_file_may_flip_an_arg_max_now_and_then():
    reference = noise(50, 8)
    outputs = np.vstack([reference[:1] + 0.5, reference[1:]])
    assert gate(rows(out=outputs), rows(out=reference), DEFAULTS, role="features", precision="fp32").status == "passed"


def nearest(vectors):
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return [set(np.argsort(-unit @ each)[1:6]) for each in unit]


def test_an_embedding_reports_its_cosine_and_the_neighbours_kept():
    reference = noise(100, 128) / 11
    outputs = reference + noise(100, 128, seed=1) / 110
    found = gate(rows(out=outputs), rows(out=reference), DEFAULTS)
    kept = np.mean([len(ours & theirs) / 5 for ours, theirs in zip(nearest(outputs), nearest(reference), strict=True)])
    assert (found.cosine, found.neighbour_recall) == pytest.approx((1.01**-0.5, kept), abs=1e-3)
    assert 0.5 < kept < 1 and f"cosine 0.995, {kept:.0%} of the 5 nearest" in found.detail


def test_token_embeddings_are_pooled_over_their_mask():
    reference, mask = noise(30, 6, 96), (np.arange(6) < 2 + np.arange(30)[:, np.newaxis] % 4).astype(np.int32)
    outputs = reference + 0.1 * (1 - mask[..., np.newaxis]).astype(np.float32)
    found = gate(rows(out=outputs), rows(out=reference), DEFAULTS, inputs=rows(ids=7 * mask, mask=mask))
    assert (found.cosine, found.neighbour_recall, found.error > 0) == (1, 1, True)
