"""Checks which tensors are dynamic against the runtime, which allocates nothing after the first until inference."""

import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from litepick.backends.dynamic import dynamic_nodes
from litepick.tflite.reader import read_graph
from tests.support.graphs import Net, build_model, loop


def shape_of(net, x):
    return net.op("SHAPE", [x], [len(x.shape)], "int32", out_type=2)


def packed_shape(net, x):
    """Builds the nodes that Keras emits for a reshape that keeps an open batch dimension."""
    bounds = [net.constant([value]) for value in (0, 1, 1)]
    batch = net.op("STRIDED_SLICE", [shape_of(net, x), *bounds], [], shrink_axis_mask=1)
    return net.op("PACK", [batch, net.constant(4)], [2], values_count=2)


def fed(net, shape):
    return net.input("parameter", shape, "int32")


CASES = {
    "an open batch alone": (False, lambda net, x: net.reshape(x, [-1, 4])),
    "reshape to a shape": (False, lambda net, x: net.op("RESHAPE", [x, shape_of(net, x)])),
    "reshape to a packed shape": (True, lambda net, x: net.op("RESHAPE", [x, packed_shape(net, x)])),
    "fill of a shape": (False, lambda net, x: net.op("FILL", [shape_of(net, x), net.constant(0.0)], x.shape, x.dtype)),
    "tile by an input": (True, lambda net, x: net.op("TILE", [x, fed(net, [2])])),
    "pad by an input": (True, lambda net, x: net.op("PAD", [x, fed(net, [2, 2])])),
    "mean over an input": (True, lambda net, x: net.op("MEAN", [x, fed(net, [1])], keep_dims=True)),
    "gather by an input": (False, lambda net, x: net.op("GATHER", [x, fed(net, [1])], axis=0)),
    "open slice": (True, lambda net, x: net.op("SLICE", [x, net.constant([0, 0]), net.constant([-1, 4])])),
    "fixed slice": (False, lambda net, x: net.op("SLICE", [x, fed(net, [2]), net.constant([1, 4])], [1, 4])),
    "where": (True, lambda net, x: net.op("CAST", [net.op("WHERE", [x], [-1, 2], "int64")], dtype="float32")),
}


@pytest.mark.parametrize("case", CASES)
def test_agrees_with_the_runtime(case):
    is_dynamic, step = CASES[case]
    net = Net()
    result = net.op("ABS", [step(net, net.input("x", [-1, 4]))])
    model = net.output("y", result).build()
    assert bool(dynamic_nodes(read_graph(model))[0]) == is_dynamic

    plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=plain)
    interpreter.allocate_tensors()
    if is_dynamic:
        with pytest.raises(ValueError, match="data is null"):
            interpreter.get_tensor(result.index)
    else:
        assert interpreter.get_tensor(result.index).size == 4


def test_a_loop_is_dynamic_if_its_state_grows():
    nets = loop(turns=3)
    assert dynamic_nodes(read_graph(build_model(nets))) == [[], [], []]
    body = nets[2]
    body.output("x", body.op("CONCATENATION", [body.outputs["x"]] * 2, [2, 4], axis=0))
    assert [node.op for node in dynamic_nodes(read_graph(build_model(nets)))[0]] == ["WHILE"]
