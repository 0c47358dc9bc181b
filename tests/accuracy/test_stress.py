"""The app will see values that the samples did not: beyond their range, and between their classes."""

import numpy as np
import pytest

from litepick.accuracy.pushed_rows import JUDGING_FACTOR, Pusher
from litepick.records.roles import Roles
from litepick.records.rows import Rows
from litepick.records.source import TensorSpec
from litepick.tflite.session import Session
from litepick.variants.quantize.calibration import calibrate
from tests.support.entry_points import entry_folder, gate_of
from tests.support.graphs import SIGNATURE, Net
from tests.support.outputs import noise, rows
from tests.support.variants import Variant, dense_with

pytestmark = pytest.mark.usefixtures("in_process")


def pushed(values, **stated):
    samples = rows(x=np.float32(values))
    spec = TensorSpec(name="x", shape=[1, *values.shape[1:]], dtype="float32")
    found = Pusher([spec], samples, Roles(), lambda row: {"y": row["x"].sum(keepdims=True)}, stated)
    return np.array([row["x"][0] for row in found.rows(samples, JUDGING_FACTOR)])


def test_each_column_is_pushed_as_far_as_its_kind_allows():
    signed, flag = 50 * noise(200), noise(200, seed=1) > 0
    amount, count = np.exp(noise(200, seed=2)), np.round(100 + 20 * noise(200, seed=3))
    found = pushed(np.stack([signed, flag, amount, count], axis=1)).T
    assert found[0].min() < 1.2 * signed.min() and found[0].max() > 1.2 * signed.max()
    assert set(found[1]) == {0, 1}
    assert found[2].min() > 0 and found[2].max() > amount.max()
    assert found[3].max() > count.max() and not (found[3] % 1).any()


def test_pixels_have_nowhere_to_go():
    assert not len(pushed(np.clip(128 + 80 * noise(60, 8, 8, 3), 0, 255)))


def test_dim_pictures_are_pushed_into_the_rest_of_their_stated_range():
    dim = np.clip(100 + 40 * noise(60, 8, 8, 3), 0, 149)
    assert 149 < pushed(dim, x=(0, 255)).max() <= 255
    assert not len(pushed(dim, x=(0, 149)))


def mean_of_a_series(head):
    """Two layers that average the input, with a sigmoid or nothing after them."""
    net = Net()
    hidden = dense_with(net, net.input("x", [1, 16]), np.full((64, 16), 1 / 16), fused_activation_function="RELU")
    if head == "sigmoid":
        return net.output("y", net.op("LOGISTIC", [dense_with(net, hidden, np.full((1, 64), 4 / 64), [-12])]))
    return net.output("y", dense_with(net, hidden, np.full((1, 64), 1 / 64)))


def answers(variant, levels):
    session = Session(variant.path, SIGNATURE)
    return [session.run({"x": np.full((1, 16), level, "float32")})["y"].item() for level in levels]


def verdict(variant):
    return gate_of(variant.source).judge_model(Session(variant.path, SIGNATURE), variant.artifact.precision)


def series(low, high):
    return np.float32(np.linspace(low, high, 300)[:, np.newaxis] + noise(300, 16) * high / 500)


@pytest.mark.parametrize("settings", [{}, {"all_integer": True}], ids=["ends in float", "headroom"])
def test_int8_follows_an_input_a_tenth_past_the_samples_range(prepared, settings):
    x = series(20, 100)
    folder, _ = prepared(mean_of_a_series("none"), x=x, y=x.mean(axis=1) + 4 * noise(300, seed=1))
    variant = Variant(folder, precision="int8", **settings)
    assert answers(variant, [110]) == pytest.approx([110], abs=0.5)
    assert verdict(variant).status == "passed"


def test_a_file_that_clips_at_the_samples_range_fails(prepared):
    x = series(20, 100)
    folder, _ = prepared(mean_of_a_series("none"), x=x, y=x.mean(axis=1) + 4 * noise(300, seed=1))
    calibrate(folder.model, SIGNATURE, Rows(entry_folder(folder).calibration), entry_folder(folder).ranges)
    variant = Variant(folder, precision="int8")
    assert variant.accuracy().status == "passed"  # on the samples alone
    assert verdict(variant).detail.startswith("on inputs beyond the samples' range, 'y' is off by")


@pytest.mark.parametrize("settings", [{}, {"all_integer": True}], ids=["ends in float", "headroom"])
def test_an_alarm_that_no_sample_raises_still_fires(prepared, settings):
    folder, _ = prepared(mean_of_a_series("sigmoid"), x=series(0.1, 2.5))
    assert max(row["y"].item() for row in Rows(entry_folder(folder).reference)) < 0.2
    variant = Variant(folder, precision="int8", **settings)
    assert verdict(variant).status == "passed"
    assert answers(variant, [1, 3.1, 9]) == pytest.approx([0, 0.6, 1], abs=0.06)


def test_an_alarm_that_nothing_can_raise_gets_no_integer_activations(prepared):
    folder, _ = prepared(mean_of_a_series("sigmoid"), x=np.clip(1.2 + 2 * noise(300, 16), 0, 2.5))
    assert "no sample makes the source's 'y' give class 1" in verdict(Variant(folder, precision="int8")).detail
    assert verdict(Variant(folder, precision="fp16")).status == "passed"


class Changed:
    """The source, with a change to its output."""

    def __init__(self, folder, change):
        self.session, self.change = Session(folder.model, SIGNATURE), change

    def run(self, row):
        return {"y": np.float32(self.change(self.session.run(row)["y"]))}


@pytest.mark.parametrize("kind", ["numbers", "tokens"])
def test_easy_samples_do_not_hide_an_error_near_the_border(prepared, kind):
    net, sign = Net(), np.where(np.arange(200) % 2, 1, -1)[:, np.newaxis]
    if kind == "numbers":
        features, x = net.input("x", [1, 12]), np.float32(sign + noise(200, 12) / 10)
    else:
        # Even tokens are positive words, and odd ones negative.
        table = net.constant(np.float32([[0], *[[-1], [1]] * 50]))
        features = net.op("GATHER", [table, net.input("x", [1, 12], "int32")], [1, 12, 1], axis=0)
        x = 2 * np.random.default_rng(0).integers(1, 50, (200, 12)) + (sign < 0)
    folder, _ = prepared(net.output("y", dense_with(net, features, [[0.5] * 12, [-0.5] * 12])), x=x)
    found = gate_of(folder).judge_model(Changed(folder, lambda y: y + np.float32([1.8, 0])))
    assert (found.status, found.agreement) == ("failed", 1)
    assert "on blends of two samples" in found.detail
    assert gate_of(folder).judge_model(Changed(folder, lambda y: y + np.float32([0.2, 0]))).status == "passed"


def test_rounding_that_grows_with_an_exponential_output_is_not_taken_for_clipping(prepared):
    net = Net()
    net.output("y", net.op("EXP", [dense_with(net, net.input("x", [1, 4]), np.full((1, 4), 1.2))]))
    folder, _ = prepared(net, x=noise(600, 4))
    largest = max(row["y"].item() for row in Rows(entry_folder(folder).reference))
    found = gate_of(folder).judge_model(Changed(folder, lambda y: 1.005 * y))
    assert (found.status, found.pushed_rows > 0) == ("passed", True), found.detail
    found = gate_of(folder).judge_model(Changed(folder, lambda y: np.minimum(y, largest)))
    assert "beyond the samples' range" in found.detail
