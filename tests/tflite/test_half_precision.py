import numpy as np
import pytest

from litepick.records.rows import Rows
from litepick.tflite.half_precision import assess_half_precision
from tests.support.graphs import SIGNATURE, Net

PICTURE = [1, 32, 32, 2]


def assessed(tmp_path, build, *inputs, shape=PICTURE, tensor=("float32", None), generated=False):
    """Each of `inputs` fills one row."""
    net = Net()
    net.output("out", build(net, net.input("x", shape, *tensor)))
    rows = ({"x": np.broadcast_to(np.float32(values), shape)} for values in inputs)
    return assess_half_precision(
        net.write(tmp_path / "m.tflite"), SIGNATURE, Rows.write(tmp_path / "rows", rows, generated=generated)
    )


def up_and_down(net, x):
    return net.op("MUL", [net.op("MUL", [x, net.constant([1000.0])], name="up"), net.constant([0.001])])


def mean(net, x):
    return net.op("MEAN", [x, net.constant([1, -2])], [1, 2], keep_dims=False)


def pool(size):
    window = {"filter_width": size, "filter_height": size, "stride_w": size, "stride_h": size}
    return lambda net, x: net.op("AVERAGE_POOL_2D", [x], [1, 32 // size, 32 // size, 2], **window)


def cancelling(op, kernel, **options):
    """Its weights add up to nothing, so only the sum on the way is large."""

    def build(net, x):
        weights = np.full(kernel, 100, np.float32)
        weights[:, 0] *= -1
        bias = net.constant(np.zeros(kernel[-1] if op.startswith("DEPTH") else kernel[0], np.float32))
        return net.op(op, [x, net.constant(weights), bias], **options)

    return build


STEPS = {"stride_w": 1, "stride_h": 1, "padding": "VALID"}


@pytest.mark.parametrize(
    ("build", "shape", "value", "found"),
    [
        (up_and_down, PICTURE, 70, "the output of MUL 'up' reaches 70,000, past"),
        (up_and_down, PICTURE, -40, "reaches 40,000, too near"),
        (up_and_down, PICTURE, 40.125, "reaches 40,200, too near"),
        (mean, PICTURE, 100, "the running sum in MEAN 't2' reaches 102,400"),
        (pool(32), PICTURE, 100, "the running sum in AVERAGE_POOL_2D 't1' reaches 102,400"),
        (cancelling("FULLY_CONNECTED", [1, 2]), [1, 2], 700, "could reach 70,000"),
        (cancelling("CONV_2D", [1, 2, 2, 2], **STEPS), PICTURE, 200, "could reach 80,000"),
        (
            cancelling("DEPTHWISE_CONV_2D", [1, 2, 2, 2], depth_multiplier=1, **STEPS),
            PICTURE,
            400,
            "could reach 80,000",
        ),
        (lambda net, x: net.op("L2_NORMALIZATION", [x], fused_activation_function="NONE"), [1, 8], 100, "80,000"),
        (
            lambda net, x: net.op("BATCH_MATMUL", [x, x], [1, 2, 2], adj_y=False),
            [1, 2, 2],
            [[300, 300], [-300, -300]],
            "90,000",
        ),
    ],
)
def test_tensors_and_running_sums_near_the_limit(tmp_path, build, shape, value, found):
    large = assessed(tmp_path, build, 1, value, shape=shape)
    assert not large.safe and found in large.detail
    assert assessed(tmp_path, build, 1, np.divide(value, 10), shape=shape).safe


def test_small_pooling_window_is_not_charged_for_the_whole_plane(tmp_path):
    assert assessed(tmp_path, pool(2), 100).safe


def test_quantized_file_counts_by_its_real_values(tmp_path):
    assert "reaches 102,400" in assessed(tmp_path, mean, 100, tensor=("int8", (1.0, -28))).detail
    assert assessed(tmp_path, mean, 1, tensor=("int8", (0.01, -28))).safe


@pytest.mark.parametrize(("op", "safe"), [("DIV", False), ("MINIMUM", True)])
def test_constant_past_the_limit_matters_unless_it_is_only_a_bound(tmp_path, op, safe):
    assert assessed(tmp_path, lambda net, x: net.op(op, [x, net.constant([1e9])]), 1).safe == safe


def test_one_loud_row_among_many_is_found(tmp_path):
    assert not assessed(tmp_path, up_and_down, *[1] * 601, 70, 1, shape=[1, 2]).safe


def test_it_says_when_it_rests_on_generated_inputs(tmp_path):
    assert "generated inputs" in assessed(tmp_path, mean, 1, generated=True).detail
    assert "generated" not in assessed(tmp_path, mean, 1).detail
