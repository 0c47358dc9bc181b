import numpy as np
import pytest

from litepick.config.accuracy import AccuracySettings
from tests.support.outputs import delegate_gate, noise, rounded, rows, sigmoid, softmax

EXPECTED = {
    "classes": softmax(3 * noise(4, 10)),
    "left": noise(4, 6, seed=1),
    "right": noise(4, 6, seed=2),
    "found": np.hstack([300 + 90 * noise(4, 4), sigmoid(2 * noise(4, 1, seed=3))]),
}
LEFT = EXPECTED["left"]


def judged(count=4, expected=EXPECTED, **changed):
    return delegate_gate(rows(**{**expected, **changed})[:count], rows(**expected)[:count], AccuracySettings())


@pytest.mark.parametrize("count", [1, 4])
def test_half_precision_and_other_kernels_pass(count):
    assert judged(count, **{name: values.astype(np.float16) for name, values in EXPECTED.items()}).status == "passed"
    assert judged(count, left=LEFT + 0.1 * noise(4, 6, seed=9)).status == "passed"


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize(
    "left",
    [np.zeros_like(LEFT), noise(4, 6, seed=7), EXPECTED["right"], LEFT[:, ::-1], 2 * LEFT, LEFT * np.nan, LEFT[:, :5]],
    ids=["zeros", "garbage", "swapped", "reordered", "scaled", "NaN", "short"],
)
def test_one_broken_output_among_good_ones_fails(count, left):
    found = judged(count, left=left)
    assert found.status == "failed"
    assert "'left'" in found.detail and "'right'" not in found.detail


def test_stale_outputs_fail():
    assert "the same for every sample" in judged(left=LEFT[[0, 0, 0, 0]]).detail
    assert judged(left=LEFT[[0, 0, 1, 2]]).status == "failed"


def test_one_row_may_jump_but_not_be_garbage():
    assert judged(left=np.vstack([-LEFT[:1], LEFT[1:]])).status == "passed"
    assert "on one sample" in judged(left=np.vstack([1e4 * LEFT[:1], LEFT[1:]])).detail


def test_lost_score_beside_large_boxes_fails():
    assert "channel 4 of 'found' is constant" in judged(found=EXPECTED["found"] * [1, 1, 1, 1, 0]).detail


def test_8_bit_probabilities_computed_in_float_pass():
    in_float = 0.002 * sigmoid(noise(4, 3))
    assert judged(expected={"out": rounded(in_float, 1 / 256)}, out=in_float).status == "passed"


def test_constant_8_bit_probabilities_fail_on_a_single_changed_class():
    expected = np.eye(3, dtype=np.float32)[[0, 0, 0, 1]] * 255 / 256
    expected[1, 0] -= 1 / 256
    assert judged(expected={"out": expected}, out=expected[[0, 0, 0, 0]]).status == "failed"


def test_indices_must_mostly_be_equal():
    expected = {"ids": np.arange(40).reshape(4, 10)}
    assert judged(expected=expected, ids=expected["ids"] + np.eye(4, 10, dtype=int)).status == "passed"
    assert judged(expected=expected, ids=expected["ids"] + 1).status == "failed"


def test_nothing_to_compare_is_not_a_pass():
    assert judged(0).status == "not_checked"
