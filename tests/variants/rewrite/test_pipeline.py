"""Rewriting as the convert and quantize stages use it."""

import json

import pytest

from litepick.config.runtime import RuntimeSettings
from litepick.config.variant import VariantSettings
from litepick.records.prepared import PreparedSource
from litepick.records.source import HalfPrecision
from litepick.tflite.reader import read_graph
from litepick.variants import rewriting
from litepick.variants.quantize.build import Quantize
from tests.support.graphs import Net, classifier
from tests.support.sources import source_folder
from tests.support.variants import InProcessWorker


def shuffle_net():
    """A channel shuffle, whose rank-5 tensors the GPU refuses, between convolutions."""
    net = Net()
    x = net.conv(net.input("image", [1, 8, 8, 3]), 8, name="first")
    groups = net.op("TRANSPOSE", [net.reshape(x, [1, 8, 8, 2, 4]), net.constant([0, 1, 2, 4, 3])], [1, 8, 8, 4, 2])
    flat = net.reshape(net.reshape(groups, [1, 64, 8], name="needless"), [1, 8, 8, 8])
    return net.output("y", net.conv(flat, 4, name="last"))


@pytest.fixture(autouse=True)
def no_worker(monkeypatch):
    monkeypatch.setattr("litepick.core.worker_pool.Worker", InProcessWorker)
    monkeypatch.setattr("litepick.variants.quantize.build.Worker", InProcessWorker)


def variants(tmp_path, net, **settings):
    folder = source_folder(tmp_path / "source", net.build())
    source = rewriting.rewrite_source(folder, RuntimeSettings().oldest, 60)
    quantize = Quantize("made", VariantSettings(**settings), RuntimeSettings())
    return source, quantize.apply_to_graphs(PreparedSource.read(folder), tmp_path / "made")


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_variants_are_made_from_the_rewritten_graph(tmp_path, precision):
    source, (artifact,) = variants(tmp_path, shuffle_net(), precision=precision)
    assert (artifact.parent, artifact.precision, source.warnings) == ("rewritten", precision, [])
    assert artifact.rewriting.coverage["gpu"].before < 0.5
    assert artifact.rewriting.coverage["gpu"].after == 1
    nodes = read_graph(tmp_path / "made" / artifact.file).subgraph().nodes
    assert max(node.output.rank for node in nodes) == 4


def test_with_nothing_to_gain_the_file_keeps_its_bytes(tmp_path):
    _, (artifact,) = variants(tmp_path, classifier())
    assert (artifact.parent, artifact.rewriting) == ("source", None)
    assert (tmp_path / "made" / artifact.file).read_bytes() == classifier().build()


def test_a_recipe_gets_the_graph_that_it_was_written_for(tmp_path):
    rule = {"regex": ".*", "operation": "*", "algorithm_key": "no_quantize"}
    (tmp_path / "recipe.json").write_text(json.dumps([rule]))
    assert variants(tmp_path, shuffle_net(), recipe=tmp_path / "recipe.json")[1][0].parent == "source"


def test_keep_float_may_name_a_layer_that_was_rewritten_away(tmp_path):
    _, (artifact,) = variants(tmp_path / "a", shuffle_net(), precision="int8", keep_float=["needless", "last"])
    assert (artifact.status, "last" in artifact.float_layers) == ("built", True)
    _, (artifact,) = variants(tmp_path / "b", shuffle_net(), precision="int8", keep_float=["lost"])
    assert "names no layer 'lost'" in artifact.reason


def test_a_rewrite_that_changes_the_answers_is_dropped_with_a_warning(tmp_path, monkeypatch):
    def faulty(*args, real=rewriting.rewrite_model, **options):
        found = real(*args, **options)
        weights = max((x for x in found.graph.all_tensors() if x.is_constant), key=lambda x: x.size)
        weights.set_values(0 * weights.values())
        return found

    monkeypatch.setattr(rewriting, "rewrite_model", faulty)
    source, (artifact,) = variants(tmp_path, shuffle_net())
    assert (artifact.parent, artifact.rewriting) == ("source", None)
    assert "the original is used: the output 'y' differs" in source.warnings[0]


def test_a_rewrite_that_is_less_safe_in_fp16_is_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(rewriting, "profile", lambda *_: (HalfPrecision(safe=False, detail="a sum overflows"), []))
    source, (artifact,) = variants(tmp_path, shuffle_net())
    assert artifact.parent == "source"
    assert "less safe in fp16" in source.warnings[0]


@pytest.mark.parametrize(("precision", "parents"), [("fp16", ["source", "accelerated"]), ("int8", ["source"])])
def test_where_the_cpu_and_an_accelerator_pull_apart_both_are_candidates(tmp_path, monkeypatch, precision, parents):
    def costly(*args, spare_cpu, real=rewriting.rewrite_model, **more):
        return None if spare_cpu else real(*args, spare_cpu=False, **more)

    monkeypatch.setattr(rewriting, "rewrite_model", costly)
    _, artifacts = variants(tmp_path, shuffle_net(), precision=precision)
    assert [artifact.parent for artifact in artifacts] == parents
    assert [artifact.name for artifact in artifacts] == ["made", "made_accelerated"][: len(parents)]
