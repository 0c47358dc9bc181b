"""Text models, from a file of texts to what `convert` records for the loaders."""

from types import SimpleNamespace

import numpy as np
import pytest
from tokenizers import Tokenizer

from litepick.core.errors import ConfigError, SampleError
from litepick.core.files import sha256
from litepick.records.card import ModelCard, TokenizerCard
from litepick.records.rows import Rows
from litepick.sources.extensions.tokenizer import add_tokenizer
from tests.support.nets import Layers
from tests.support.text_models import VOCABULARY, encoder, sentences, sentiment, word_piece

THREE_INPUTS = ("input_ids", "attention_mask", "token_type_ids")


@pytest.fixture
def convert_text(convert, tmp_path):
    def run(net, samples=None, tokenizer=None, **settings):
        (tokenizer or word_piece()).save(str(tmp_path / "words.json"))
        if samples is None:
            samples = tmp_path / "texts.csv"
            samples.write_text("text,label\n" + "".join(f"{text},{label}\n" for text, label in sentences(60)))
        model = net.write(tmp_path / "text.tflite")
        return convert(model, samples=samples, tokenizer=tmp_path / "words.json", **settings)

    return run


def arrays(folder, texts, tokenizer=None, side="right"):
    tokenizer = tokenizer or word_piece()
    tokenizer.enable_padding(length=24, direction=side)
    encodings = tokenizer.encode_batch(texts)
    parts = ([getattr(encoding, part) for encoding in encodings] for part in ("ids", "attention_mask", "type_ids"))
    np.savez(folder / "tokens.npz", **dict(zip(THREE_INPUTS, parts, strict=True)))
    return folder / "tokens.npz"


def test_a_classifier_gets_its_length_its_labels_and_its_tokenizer(convert_text):
    converted = convert_text(sentiment(-1))
    entry_point, text = converted.entry_point, converted.entry_point.text
    assert [spec.shape for spec in entry_point.inputs] == [[1, 128]] * 2
    assert (text.ids_input, text.mask_input, text.special_ids, text.pad_id) == (
        "input_ids",
        "attention_mask",
        [2, 3],
        0,
    )
    assert sha256(converted.folder.root / text.tokenizer) == text.sha256
    answers = [row["logits"].argmax() for row in Rows(converted.entry_folder.reference)]
    assert np.load(converted.entry_folder.labels).tolist() == answers
    assert entry_point.embedding is None


def test_rows_between_the_classes_are_texts_that_a_loader_could_have_made(convert_text):
    converted = convert_text(sentiment(names=THREE_INPUTS))
    rows = list(Rows(converted.entry_folder.borderline.inputs))
    assert rows
    for row in rows:
        ids, count = row["input_ids"][0].tolist(), row["attention_mask"].sum()
        assert ids[:1] + ids[count - 1 :] == [2, 3] + [0] * (16 - count)
        assert min(ids[1 : count - 1]) > 3 and not row["token_type_ids"].any()


@pytest.mark.parametrize("is_pair", [False, True])
def test_arrays_of_tokens_show_whether_the_model_takes_pairs(convert_text, tmp_path, is_pair):
    texts = [(text, "the film") if is_pair else text for text, _ in sentences(20)]
    text = convert_text(sentiment(24, names=THREE_INPUTS), arrays(tmp_path, texts)).entry_point.text
    assert (text.takes_pairs, text.type_ids_input) == (is_pair, "token_type_ids")


def test_arrays_that_the_tokenizer_would_not_make_are_refused(convert_text, tmp_path):
    samples = arrays(tmp_path, [text for text, _ in sentences(20)], side="left")
    with pytest.raises(SampleError, match="special tokens and the padding"):
        convert_text(sentiment(24, names=THREE_INPUTS), samples)


def test_a_tokenizer_with_more_tokens_than_the_table_is_refused(convert_text):
    tokenizer = word_piece()
    tokenizer.add_tokens(["unseen"])
    with pytest.raises(ConfigError, match=f"ids up to {len(VOCABULARY)}, but the model's table has only"):
        convert_text(sentiment(), tokenizer=tokenizer)


def test_a_tokenizer_with_far_fewer_tokens_than_the_table_gets_a_warning(convert_text):
    warnings = convert_text(encoder(words=1000), pooling="mean").entry_point.samples.warnings
    assert any("table has 1,000 rows" in warning for warning in warnings)


@pytest.mark.parametrize("content", ["[PAD]\n[UNK]\n", '{"do_lower_case": true}', '{"model": {"type": "Wor'])
def test_a_file_that_is_no_tokenizer_is_refused(convert, tmp_path, content):
    (tmp_path / "words.json").write_text(content)
    with pytest.raises(ConfigError, match=r"not a whole tokenizer\.json"):
        convert(sentiment().write(tmp_path / "text.tflite"), tokenizer=tmp_path / "words.json")


@pytest.mark.parametrize(
    ("pooling", "embedding", "is_advised"), [(None, None, True), ("none", None, False), ("cls", "embedding", False)]
)
def test_a_pooling_mode_is_never_guessed(convert_text, pooling, embedding, is_advised):
    entry_point = convert_text(encoder(width=32), pooling=pooling).entry_point
    assert entry_point.embedding == embedding
    assert (entry_point.pooling and entry_point.pooling.mode) == (pooling if embedding else None)
    assert any("set model.pooling" in warning for warning in entry_point.samples.warnings) == is_advised


def test_any_model_that_gives_one_embedding_says_so(convert, tmp_path):
    net = Layers()
    net.output("face", net.op("L2_NORMALIZATION", [net.linear(net.input("x", [1, 6]), 16)]))
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(40, 6)))
    assert convert(net.write(tmp_path / "face.tflite"), samples=tmp_path / "x.npy").entry_point.embedding == "face"


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_nothing_is_recorded_of_the_samples_ids(convert_text, dtype):
    net = Layers()
    ids = net.input("input_ids", [1, 12], dtype)
    table = net.constant(net.random.normal(size=(len(VOCABULARY), 2)), "float32")
    vectors = net.gather_rows(table, ids if dtype == "int32" else net.op("CAST", [ids], dtype="int32"))
    entry_point = convert_text(net.output("logits", net.reduce("MEAN", vectors, [1], keep_dims=False))).entry_point
    assert entry_point.inputs[0].range == (0, len(VOCABULARY) - 1)
    assert not entry_point.values.inputs


def test_padding_with_an_assumed_id_must_not_change_the_answer(convert_text):
    tokenizer = Tokenizer.from_str(word_piece().to_str().replace("[PAD]", "[ZERO]"))
    assert convert_text(sentiment(), tokenizer=tokenizer).entry_point.text.pad_id == 0
    with pytest.raises(ConfigError, match="'pooler_output' depends on which one is used"):
        convert_text(encoder(), tokenizer=tokenizer)


@pytest.mark.parametrize(("token", "pad_id"), [("[SEP]", 3), ("[END]", None)])
def test_the_sources_id_for_padding_outlives_a_tokenizer_with_the_same_token(tmp_path, token, pad_id):
    content = word_piece().to_str()
    (tmp_path / "words.json").write_text(content.replace("[SEP]", token))
    source = SimpleNamespace(card=ModelCard(tokenizer=TokenizerCard(content=content, pad_id=3)))
    assert add_tokenizer(source, SimpleNamespace(tokenizer=tmp_path / "words.json")).card.tokenizer.pad_id == pad_id


@pytest.mark.parametrize("step", ["padding", "truncation"])
def test_a_side_that_transformers_saved_beside_the_tokenizer_is_not_lost(tmp_path, step):
    tokenizer, settings = word_piece(), SimpleNamespace(tokenizer=tmp_path / "tokenizer.json")
    tokenizer.save(str(settings.tokenizer))
    (tmp_path / "tokenizer_config.json").write_text(f'{{"{step}_side": "left"}}')
    with pytest.raises(ConfigError, match=f"call enable_{step}"):
        add_tokenizer(SimpleNamespace(card=ModelCard()), settings)
    tokenizer.enable_padding(direction="left")
    tokenizer.enable_truncation(512, direction="left")
    tokenizer.save(str(settings.tokenizer))
    card = add_tokenizer(SimpleNamespace(card=ModelCard()), settings).card.tokenizer
    assert (card.padding_side, card.truncation_side) == ("left", "left")
