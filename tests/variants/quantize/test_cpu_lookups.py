"""Lookups in integer tables, in a form that no GPU takes."""

import numpy as np
import pytest

from litepick.backends.predict import predict
from tests.support.nets import Layers
from tests.support.variants import Variant

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.mark.parametrize("op", ["EMBEDDING_LOOKUP", "GATHER"])
@pytest.mark.parametrize("compiled_model", [False, True])
def test_the_table_stays_on_the_cpu_and_the_gpu_gets_the_layers_after_it(make_source, op, compiled_model):
    net = Layers()
    ids, table = net.input("ids", [4], "int32"), net.kernel([64, 64], 1)
    inputs, options = ([table, ids], {"axis": 0}) if op == "GATHER" else ([ids, table], {})
    source = make_source(net.output("y", net.linear(net.op(op, inputs, [4, 64], "float32", **options), 64)).build())
    variant = Variant(source, precision="dynamic")
    coverage = predict(variant.graph, "gpu", compiled_model=compiled_model)
    left = {node.op for node in coverage.left_on_cpu}
    assert "GATHER" in left and "FULLY_CONNECTED" not in left and not coverage.expected_to_fail
    assert variant.accuracy().status == "passed"


def test_a_gather_whose_indices_vary_in_number_is_left_as_it_is(make_source):
    net = Layers()
    x = net.input("x", [1, 64])
    is_positive = net.op("GREATER", [net.reshape(x, [64]), net.constant(0.0)], [64], "bool")
    indices = net.op("RESHAPE", [net.op("WHERE", [is_positive], [1, 1], "int64"), net.ints([-1])], [1], "int64")
    rows = net.op("GATHER", [net.kernel([64, 64], 1), indices], [1, 64], "float32", axis=0)
    model = net.output("y", net.binary("ADD", net.linear(x, 64), net.reduce("SUM", rows, [0]))).build()
    samples = [{"x": row} for row in np.float32(np.random.default_rng(0).normal(size=[32, 1, 64]))]
    assert Variant(make_source(model, samples), precision="dynamic").accuracy().status == "passed"
