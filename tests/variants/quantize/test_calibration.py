import numpy as np
import pytest

from litepick.records.rows import Rows
from litepick.variants.quantize.calibration import calibrate
from litepick.variants.quantize.ranges import Ranges
from tests.support.graphs import SIGNATURE, Net


@pytest.fixture
def ranges_of(tmp_path):
    def run(net, rows):
        rows = Rows.write(tmp_path / "rows", ({k: np.float32([v]) for k, v in row.items()} for row in rows))
        calibrate(net.write(tmp_path / "model.tflite"), SIGNATURE, rows, tmp_path / "ranges.json")
        return Ranges.read(tmp_path / "ranges.json")

    return run


def test_inputs_are_fed_by_name_and_every_row_counts(ranges_of):
    net = Net()
    z, a = net.input("z", [1, 1]), net.input("a", [1, 1])
    total = net.op("ADD", [z, a])
    rows = [{"a": [-2], "z": [500]}] + [{"a": [1], "z": [100]}] * 50
    found = ranges_of(net.output("y", total), rows).tensors
    assert found == {z.index: (0, 500), a.index: (-2, 1), total.index: (0, 498)}


def test_zero_and_infinite_tensors_have_no_range(ranges_of):
    net = Net()
    x = net.input("x", [1, 2])
    net.output("zero", net.op("SUB", [x, x])).output("nan", net.op("SQRT", [x])).output("inf", net.op("EXP", [x]))
    assert ranges_of(net, [{"x": [-1, 500]}, {"x": [1, 2]}]).tensors == {x.index: (-1, 500)}


def test_a_relu_spares_its_input_the_negative_range(ranges_of):
    net = Net()
    x = net.input("x", [1, 2])
    assert ranges_of(net.output("y", net.op("RELU", [x])), [{"x": [-9, 2]}]).tensors[x.index] == (0, 2)


def test_state_is_reset_between_rows(ranges_of):
    net = Net()
    x, state = net.input("x", [1, 1]), net.tensor([1, 1], variable=True)
    one = net.constant([[1.0]])
    total = net.op("RNN", [x, one, one, net.constant([0.0]), state], fused_activation_function="NONE")
    assert ranges_of(net.output("y", total), [{"x": [1]}] * 5).tensors[total.index] == (0, 1)


def test_means_are_per_input_channel(ranges_of):
    net = Net()
    net.output("y", net.dense(net.input("x", [1, 2]), 3))
    assert ranges_of(net, [{"x": [1, 10]}, {"x": [3, 30]}]).input_means == {0: [2, 20]}
