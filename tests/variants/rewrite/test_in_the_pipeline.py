"""Rewriting between converting and quantizing."""

import numpy as np
import pytest

from litepick.backends.predict import predict
from litepick.config.model import ModelSettings
from litepick.config.runtime import RuntimeSettings
from litepick.config.samples import SampleSettings
from litepick.config.variant import VariantSettings
from litepick.core.layout import SourceFolder
from litepick.records.prepared import PreparedSource
from litepick.stages.convert import prepare_source
from litepick.tflite.reader import read_graph
from litepick.variants import rewriting
from litepick.variants.quantize.build import Quantize
from tests.support.nets import Layers
from tests.support.networks import shuffle_net

RUNTIME = RuntimeSettings().oldest

pytestmark = pytest.mark.slow


def converted(net, folder):
    source = SourceFolder(folder / "source")
    np.save(folder / "x.npy", np.random.default_rng(0).normal(size=(40, *net.inputs["x"].shape[1:])).astype("float32"))
    model = ModelSettings(path=str(net.write(folder / "model.tflite")), samples=str(folder / "x.npy"))
    prepare_source(model, SampleSettings(), source)
    return source


def variants(source, name, **settings):
    folder = source.root.parent / name
    artifacts = Quantize(name, VariantSettings(**settings), RuntimeSettings()).apply_to_graphs(
        PreparedSource.read(source), folder
    )
    return {one.name: (one, read_graph(next(folder.rglob(one.file)))) for one in artifacts}


def test_an_int8_file_gains_too_and_a_layer_is_still_kept_float_by_its_name(tmp_path):
    source = converted(shuffle_net(), tmp_path)
    rewriting.rewrite_source(source, RUNTIME, 120)
    artifact, graph = variants(source, "int8", precision="int8", keep_float=["stem"])["int8"]
    assert predict(graph, "gpu").share == 1
    assert artifact.rewriting.coverage["gpu"].before < artifact.rewriting.coverage["gpu"].after == 1
    stem, head = (node for node in graph.subgraph().nodes if node.op == "CONV_2D")
    assert (stem.layer, stem.input(1).dtype, head.input(1).dtype) == ("stem", "float32", "int8")


def test_where_the_cpu_and_an_accelerator_pull_apart_both_are_candidates(tmp_path):
    net = Layers()
    net.output("y", net.op("TANH", [net.op("LEAKY_RELU", [net.input("x", [1, 64, 64, 16])], alpha=0.2)]))
    source = converted(net, tmp_path)
    rewriting.rewrite_source(source, RUNTIME, 120)
    shares = {name: predict(graph, "coreml").share for name, (_, graph) in variants(source, "fp32").items()}
    assert shares == {"fp32": 0, "fp32_accelerated": 1}
