"""Seeded graphs whose batch the app may change: rewritten for one sample, they must be right for three."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from litepick.backends.predict import registry
from litepick.tflite.writer import graph_bytes
from litepick.variants.rewrite.model import rewrite_model
from tests.support.random_nets import FLOAT_STEPS, RandomNet

BATCH = 3


def run(model, x):
    plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=plain)
    interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], x.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    return interpreter, [interpreter.get_tensor(spec["index"]) for spec in interpreter.get_output_details()]


def open_the_batch(net, x):
    """Marks as open whatever size changes with the batch, as a converter would. Raises if the graph cannot take it."""
    for node, op, _ in net.nodes:
        if op == "RESHAPE" and (target := net.tensors[node.inputs[1]])[1] and target[1][:4] == np.int32(1).tobytes():
            net.tensors[node.inputs[1]] = (target[0], np.int32(-1).tobytes() + target[1][4:])
    interpreter, outputs = run(net.build(), x)
    for spec in interpreter.get_tensor_details():
        if spec["index"] < len(net.tensors) and (tensor := net.tensors[spec["index"]][0]).shape != list(spec["shape"]):
            tensor.shapeSignature = [
                old if old == new else -1 for old, new in zip(tensor.shape, spec["shape"], strict=True)
            ]
    return outputs


@pytest.mark.parametrize("seeds", [range(80), pytest.param(range(80, 500), marks=pytest.mark.slow)])
def test_a_rewritten_graph_is_right_for_any_batch(tmp_path, seeds):
    steps, delegates, checked = [step for step in FLOAT_STEPS if step != "lookup"], list(registry()), 0
    for seed in seeds:
        net = RandomNet(seed, steps, 1 + seed % 3, leading=(1,)).net
        x = np.random.default_rng(seed).normal(size=(BATCH, *net.inputs["x"].shape[1:])).astype("float32")
        try:
            expected = open_the_batch(net, x)
        except (RuntimeError, ValueError):
            continue
        delegate = delegates[seed % len(delegates)]
        if result := rewrite_model(net.write(tmp_path / "in.tflite"), {delegate: {}}, (2, 17)):
            checked += 1
            for got, wanted in zip(run(graph_bytes(result.graph), x)[1], expected, strict=True):
                np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4, strict=True, err_msg=f"seed {seed}")
    assert checked > len(seeds) / 10
