import numpy as np
import pytest

from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.tflite.variables import keep_in_variables
from litepick.tflite.writer import save_graph
from tests.support.graphs import SIGNATURE, Net, build_model

WIDTH = 10_000


@pytest.fixture
def file(tmp_path):
    """A model that gives the sum of its inputs so far, and the input before this one."""
    net = Net()
    x, total, last = (net.input(name, [1, WIDTH]) for name in ("x", "total", "last"))
    next_total = net.op("ADD", [total, x])
    net.output("next_total", next_total).output("next_last", net.op("ABS", [x]))
    net.output("sum", net.op("ABS", [next_total])).output("before", net.op("ABS", [last]))
    graph = read_graph(build_model([net]))
    keep_in_variables(graph, SIGNATURE, {"total": "next_total", "last": "next_last"})
    save_graph(graph, tmp_path / "m.tflite")
    return tmp_path / "m.tflite"


@pytest.mark.parametrize("xnnpack", [True, False])
def test_the_state_starts_as_zeros_and_stays_between_calls(file, xnnpack):
    session = Session(file, SIGNATURE, xnnpack=xnnpack)
    for x, total, before in ((1, 1, 0), (2, 3, 1), (4, 7, 2)):
        outputs = session.run({"x": np.full((1, WIDTH), x, np.float32)}, keep_state=True)
        assert {name: set(values.flat) for name, values in outputs.items()} == {"sum": {total}, "before": {before}}


def test_the_state_is_neither_an_input_nor_stored_in_the_file(file):
    assert list(read_graph(file).signatures[SIGNATURE].inputs) == ["x"]
    assert file.stat().st_size < WIDTH
