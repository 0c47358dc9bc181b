"""`litepick inspect` tells what litepick will mend from what only the model's author can."""

import random
import subprocess
import sys

import pytest

import litepick
from litepick.backends.inspection import inspect
from litepick.tflite.reader import read_graph
from litepick.tflite.writer import graph_bytes
from litepick.variants.rewrite.command import rewrite_file
from litepick.variants.rewrite.model import rewrite_model
from litepick.variants.rewrite.preview import preview
from tests.support.networks import shuffle_net
from tests.support.random_nets import FLOAT_STEPS, RandomNet


def rounded_shuffle_net(folder):
    net = shuffle_net()
    return net.output("y", net.op("CEIL", [net.outputs["y"]])).write(folder / "model.tflite")


def test_each_cause_is_mended_or_has_a_remedy_and_the_figures_are_those_of_the_rewritten_file(tmp_path):
    model = rounded_shuffle_net(tmp_path)
    found = litepick.inspect(model)["delegates"]
    assert [(fix["nodes"], fix["mended"]) for fix in found["gpu"]["fixes"]] == [([2, 3, 4], [2, 3, 4]), ([6], [])]
    assert found["xnnpack"]["rewritten"] is None
    written = rewrite_file(model, tmp_path / "out.tflite", ["gpu"]).as_json()["delegates"]["gpu"]["after"]
    for key in ("delegated", "total", "compute_share", "partitions"):
        assert found["gpu"]["rewritten"][key] == written[key]
    text = inspect(model, mend=preview).as_text()
    assert "After litepick has rewritten" in text and "litepick mends this" in text and "Merge axes" not in text


@pytest.mark.parametrize("seeds", [range(20), pytest.param(range(20, 200), marks=pytest.mark.slow)])
def test_a_graph_whose_nodes_make_no_sense_raises_nothing(tmp_path, seeds):
    for seed in seeds:
        rng, net = random.Random(seed), RandomNet(seed, FLOAT_STEPS, 3).net
        for _ in range(2):
            node, tensor = rng.choice(net.nodes)[0], rng.choice(net.tensors)[0]
            match rng.randrange(4):
                case 0:
                    node.inputs = node.inputs[:-1]
                case 1:
                    node.inputs[rng.randrange(len(node.inputs) or 1) :] = [rng.choice([-1, 0])]
                case 2:
                    tensor.shape = [rng.choice([0, 1, 3, 2**30]) for _ in range(rng.randrange(6))]
                case 3:
                    tensor.type = rng.choice([0, 2, 6, 9])
        assert litepick.inspect(net.write(tmp_path / "model.tflite"))["delegates"]["gpu"]["total"], f"seed {seed}"
        if result := rewrite_model(tmp_path / "model.tflite", {"gpu": {}}, (2, 17)):
            assert read_graph(graph_bytes(result.graph)).subgraph().nodes


def test_the_preview_loads_no_heavy_library(tmp_path):
    script = "import sys, litepick; litepick.inspect(sys.argv[1]); print({'numpy', 'pydantic'} & sys.modules.keys())"
    assert (
        subprocess.check_output([sys.executable, "-c", script, rounded_shuffle_net(tmp_path)], text=True) == "set()\n"
    )
