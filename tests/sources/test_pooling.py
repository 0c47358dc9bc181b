"""The nodes that turn the vectors of a text's tokens into one embedding."""

import itertools

import numpy as np
import pytest

from litepick.backends.predict import predict
from litepick.config.model import ModelSettings
from litepick.core.errors import ConfigError
from litepick.records.card import ModelCard, Pooling
from litepick.records.rows import Rows
from litepick.sources import tflite
from litepick.sources.extensions.pooling import add_pooling
from litepick.sources.origin import locate
from litepick.tflite.half_precision import assess_half_precision
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.variants.quantize import build
from tests.support.graphs import SIGNATURE, classifier
from tests.support.sources import source_folder
from tests.support.text_models import VOCABULARY, encoder
from tests.support.variants import InProcessWorker, Variant

MODES = {"mean": lambda x: x.mean(0), "max": lambda x: x.max(0), "cls": lambda x: x[0], "last_token": lambda x: x[-1]}


def pooled(net, folder, card=None, **settings):
    """Returns the extended model, and the path of its graph."""
    net.write(folder / "encoder.tflite")
    settings = ModelSettings(path=str(folder / "encoder.tflite"), **settings)
    inner = tflite.load(locate(settings, folder), settings, folder)
    inner.card = card or inner.card
    model = add_pooling(inner, settings)
    model.write_float(model.inputs, folder, folder / "pooled.tflite")
    return model, folder / "pooled.tflite"


def padded_rows(count, tokens=12, batch=1):
    """Returns rows with texts of every length. The padding is on the left in half of them."""
    random, rows = np.random.default_rng(0), []
    for number in range(count):
        mask = np.arange(tokens) < random.integers(1, tokens + 1, (batch, 1))
        ids = random.integers(0, len(VOCABULARY), (batch, tokens))
        rows.append({"input_ids": ids.astype("int32"), "attention_mask": mask[:, :: (-1) ** number].astype("int32")})
    return rows


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_the_graph_and_the_reference_pool_only_the_tokens(tmp_path, mode, normalize):
    model, path = pooled(encoder(batch=2), tmp_path, pooling=mode, normalize=normalize)
    plain, session = Session(tmp_path / "encoder.tflite", SIGNATURE), Session(path, SIGNATURE)
    for row in padded_rows(20, batch=2):
        texts = zip(plain.run(row)["last_hidden_state"], row["attention_mask"], strict=True)
        expected = np.array([MODES[mode](vectors[mask == 1]) for vectors, mask in texts])
        if normalize:
            expected /= np.linalg.norm(expected, axis=1, keepdims=True)
        for outputs in (session.run(row), model.run(row)):
            assert list(outputs) == ["embedding"]
            np.testing.assert_allclose(outputs["embedding"], expected, atol=1e-5)
    assert (model.card.embedding, model.card.roles) == ("embedding", {"embedding": "embedding"})
    assert "TANH" not in {node.op for node in read_graph(path).all_nodes()}


@pytest.mark.parametrize("mode", MODES)
def test_the_graph_and_the_reference_agree_on_every_mask_that_generated_rows_can_have(tmp_path, mode):
    model, path = pooled(encoder(4), tmp_path, pooling=mode, normalize=True)
    session = Session(path, SIGNATURE)
    for mask in itertools.product((0, 1), repeat=4):
        row = {"input_ids": np.array([[5, 6, 7, 8]], "int32"), "attention_mask": np.array([mask], "int32")}
        np.testing.assert_allclose(session.run(row)["embedding"], model.run(row)["embedding"], atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "output", "is_unit"),
    [
        ({}, "embedding", True),
        ({"pooling": "max"}, "embedding", True),
        ({"normalize": False}, "embedding", False),
        ({"pooling": "none"}, "pooler_output", False),
    ],
)
def test_the_settings_override_the_card(tmp_path, settings, output, is_unit):
    model, _ = pooled(encoder(), tmp_path, ModelCard(pooling=Pooling(mode="mean", normalize=True)), **settings)
    assert np.isclose(np.linalg.norm(model.run(padded_rows(1)[0])[output]), 1) == is_unit


def test_a_model_that_gives_one_vector_can_be_normalized(tmp_path):
    _, path = pooled(classifier(classes=8), tmp_path, normalize=True)
    session = Session(path, SIGNATURE)
    (name,) = read_graph(path).signatures[SIGNATURE].inputs
    assert np.linalg.norm(session.run({name: np.ones((1, 4), "float32")})["embedding"]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("net", "settings", "message"),
    [
        (encoder(names=["ids", "second"]), {"pooling": "mean"}, "no input is named as the mask"),
        (encoder(names=["src", "padding_mask"]), {"pooling": "max"}, "no input is named as the mask"),
        (classifier(), {"pooling": "mean"}, r"\[batch, tokens, width\], but the model gives"),
        (encoder(), {"normalize": True}, "set model.pooling too"),
    ],
)
def test_pooling_that_cannot_be_right_is_refused(tmp_path, net, settings, message):
    with pytest.raises(ConfigError, match=message):
        pooled(net, tmp_path, **settings)


@pytest.mark.parametrize("mode", MODES)
def test_large_vectors_do_not_overflow_in_fp16(tmp_path, mode):
    net = encoder(128, gain=1000)
    _, path = pooled(net, tmp_path, pooling=mode, normalize=True)
    assert assess_half_precision(path, SIGNATURE, Rows.write(tmp_path / "rows", padded_rows(8, 128))).safe


@pytest.mark.parametrize("compiled_model", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_the_gpu_takes_the_new_nodes(tmp_path, mode, compiled_model):
    _, path = pooled(encoder(), tmp_path, pooling=mode, normalize=True)
    graph = read_graph(path)
    new_nodes = {node.index for node in graph.all_nodes() if node.layer.startswith("pooling/")}
    coverage = predict(graph, "gpu", compiled_model=compiled_model)
    assert new_nodes and not coverage.expected_to_fail
    assert [left for left in coverage.left_on_cpu if left.node in new_nodes] == []


@pytest.mark.parametrize("mode", MODES)
def test_an_int8_file_keeps_the_embedding(tmp_path, monkeypatch, mode):
    monkeypatch.setattr(build, "Worker", InProcessWorker)
    _, path = pooled(encoder(128), tmp_path, pooling=mode, normalize=True)
    source = source_folder(tmp_path / "source", path.read_bytes(), padded_rows(64, 128), role="embedding")
    assert Variant(source, precision="int8", all_integer=True).accuracy().cosine > 0.999


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
def test_core_ml_computes_the_same_embedding(convert, tmp_path, mode):
    encoder().write(tmp_path / "encoder.tflite")
    rows = padded_rows(64)
    np.savez(tmp_path / "rows.npz", **{name: np.concatenate([row[name] for row in rows]) for name in rows[0]})
    converted = convert(tmp_path / "encoder.tflite", samples=tmp_path / "rows.npz", pooling=mode, normalize=True)
    assert converted.entry_point.embedding == "embedding"
    assert converted.coreml("mlpackage_fp32")["mlpackage_fp32"].status == "built"
    assert converted.coreml_error("mlpackage_fp32") < 1e-5


@pytest.mark.parametrize("mode", ["cls", "last_token"])
def test_a_text_of_over_2048_tokens_is_pooled_at_its_end(tmp_path, mode):
    model, path = pooled(encoder(2100, width=4), tmp_path, pooling=mode)
    places = np.arange(2100)[None]
    row = {"input_ids": np.int32(places % 7), "attention_mask": np.int32((places > 2) & (places < 2090))}
    np.testing.assert_allclose(Session(path, SIGNATURE).run(row)["embedding"], model.run(row)["embedding"], atol=1e-5)
