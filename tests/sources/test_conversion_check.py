"""Naming the place at which a converted file departs from its source."""

import numpy as np
import pytest

from litepick.records.card import NO_CARD
from litepick.sources.conversion_check import find_fault
from litepick.sources.extensions.base import Extension
from litepick.tflite.graph import new_node
from litepick.tflite.tensor import NEW, Tensor
from litepick.tflite.writer import save_graph
from tests.sources.test_pytorch_graphs import graph_of

ROW = {"x": np.float32([[-1, 0.5, 2]])}


class Source:
    """Computes `exp(tanh(x))`. Another layer reads the same tensor before `head` does."""

    signature, inputs, warnings, rescaled_inputs, card, runs_flex_ops = "main", (), (), (), NO_CARD, False

    def run(self, row, *, keep_state=False):
        return {"y": np.exp(np.tanh(row["x"]))}

    def intermediates(self, row):
        hidden, slice_end = np.tanh(row["x"]), np.int64([2**63 - 1])
        return [("body", row["x"]), ("side", slice_end), ("side", hidden), ("head", hidden)]


class Negated(Extension):
    def run(self, row, *, keep_state=False):
        return self.inner.run({"x": -row["x"]})


class Hashing(Source):
    def intermediates(self, row):
        return [("table", np.int64([3, 2**31])), *super().intermediates(row)]


@pytest.fixture
def fault_of(tmp_path):
    """Takes a source, and the file's ops by the names of their layers."""

    def fault_of(source, **ops):
        tensors = [Tensor(NEW, name, "float32", (1, 3)) for name in ("x", *ops)]
        nodes = [new_node(op, [tensors[place]], [tensors[place + 1]]) for place, op in enumerate(ops.values())]
        save_graph(graph_of(nodes, {"x": tensors[0]}, {"y": tensors[-1]}), tmp_path / "net.tflite")
        return find_fault(source, tmp_path / "net.tflite", "main", [(ROW, source.run(ROW))])

    return fault_of


def test_the_layer_is_chosen_among_those_that_read_the_last_right_tensor(fault_of):
    assert "from its SIN, at the layer 'head'." in fault_of(Source(), body="TANH", head="SIN")


def test_a_layer_is_named_inside_an_extension_that_changes_the_inputs(fault_of):
    assert "from its SIN, at the layer 'head'." in fault_of(Negated(Source()), front="NEG", body="TANH", head="SIN")


def test_an_overflow_is_named_only_if_an_output_is_wrong(fault_of):
    assert "The layer 'table' reads integers that overflow 32 bits" in fault_of(Hashing(), body="TANH", head="SIN")
    assert fault_of(Hashing(), body="TANH", head="EXP") is None
