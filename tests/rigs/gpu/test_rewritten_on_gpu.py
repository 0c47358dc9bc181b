"""Rewritten graphs on LiteRT's real GPU accelerator: it must take them, and compute what the original does."""

import shutil

import numpy as np
import pytest

from litepick.backends.predict import predict
from litepick.config.model import ModelSettings
from litepick.config.samples import SampleSettings
from litepick.core.layout import SourceFolder
from litepick.records.candidate import Candidate
from litepick.stages.convert import prepare_source
from litepick.targets.litert.bench import LiteRtBench
from litepick.targets.lock import FOLDER_VARIABLE
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.tflite.writer import save_graph
from litepick.variants.rewrite.model import rewrite_model
from tests.support.graphs import SIGNATURE
from tests.support.measuring import hand_over
from tests.support.nets import Layers
from tests.support.networks import NETWORKS

pytestmark = pytest.mark.rig

MODERN = [
    "flatten_classifier",
    "squeeze_excite_net",
    "shuffle_net",
    "sequence_gru",
    "vision_transformer",
    "text_encoder",
]
EITHER_RUNTIME = pytest.mark.parametrize("compiled_model", [False, True], ids=["1.4", "2.3"])


@pytest.fixture(autouse=True)
def _own_locks(tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "locks"))


@pytest.fixture(scope="module")
def bench():
    bench = LiteRtBench("software")
    assert bench.open().software_gpu
    yield bench
    bench.close()


def check_on_gpu(bench, original, folder, *, scale=1, allow_fp16=False, compiled_model=False):
    """What the accelerator took, and what is predicted for the runtime that the graph was rewritten for."""
    # For two delegates, so that the forms made for Core ML run on the GPU as well.
    rewritten = folder / "rewritten.tflite"
    found = rewrite_model(original, {"gpu": {}, "coreml": {}}, (2, 17), compiled_model=compiled_model)
    if found:
        save_graph(found.graph, rewritten)
    else:
        shutil.copy(original, rewritten)
    graph, random = read_graph(rewritten), np.random.default_rng(0)
    row = {
        name: (random.integers(0, 100, x.shape) if x.dtype == "int32" else random.normal(0, scale, x.shape)).astype(
            x.dtype
        )
        for name, x in graph.signatures[SIGNATURE].inputs.items()
    }
    candidate = Candidate(variant="fp32", delegate="gpu", options={"allow_fp16": allow_fp16, "threads": 1})
    proof = bench.prove(hand_over(folder, {"fp32": rewritten}, [row]).job(candidate))
    for name, expected in Session(original, SIGNATURE, xnnpack=False).run(row).items():
        tolerance = (1e-2 if allow_fp16 else 1e-4) * np.abs(expected).max()
        np.testing.assert_allclose(proof.outputs[0][name], expected, rtol=0, atol=tolerance)
    own = predict(graph, "gpu", compiled_model=True)
    assert (proof.coverage.delegated, proof.coverage.total) == (own.delegated, own.total)
    return proof.coverage, own if compiled_model else predict(graph, "gpu")


@EITHER_RUNTIME
@pytest.mark.parametrize("name", NETWORKS)
def test_networks_of_every_kind(bench, tmp_path, name, compiled_model):
    original = NETWORKS[name]().write(tmp_path / "model.tflite")
    measured, predicted = check_on_gpu(bench, original, tmp_path, compiled_model=compiled_model)
    assert not predicted.expected_to_fail
    assert measured.delegated == predicted.delegated >= predicted.total - 1


@EITHER_RUNTIME
@pytest.mark.parametrize("name", MODERN)
def test_the_modern_models(bench, tmp_path, test_data, name, compiled_model):
    source = SourceFolder(tmp_path / "signed")
    prepare_source(ModelSettings(path=str(test_data / "modern-models" / f"{name}.tflite")), SampleSettings(), source)
    measured, predicted = check_on_gpu(bench, source.model, tmp_path, compiled_model=compiled_model)
    assert measured.delegated >= predicted.delegated >= 0.9 * predicted.total
    assert predicted.compute_share >= 0.98 and not predicted.expected_to_fail


@pytest.mark.parametrize("scale", [0, 1e-3, 5e3])
def test_a_normalization_survives_fp16_where_its_squares_would_not(bench, tmp_path, scale):
    net = Layers()
    net.output("y", net.op("L2_NORMALIZATION", [net.op("NEG", [net.input("x", [1, 32])])]))
    measured, _ = check_on_gpu(bench, net.write(tmp_path / "model.tflite"), tmp_path, scale=scale, allow_fp16=True)
    assert measured.delegated == measured.total
