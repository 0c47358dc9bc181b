"""The rule by which texts become inputs, against the tokenizers library's own encoding."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from litepick.core.errors import ConfigError
from litepick.records.card import TokenizerCard
from litepick.records.source import TensorSpec
from litepick.records.token_inputs import TokenInputs
from litepick.samples.tokenizer import TextEncoder
from tests.support.text_models import GOOD, word_piece

IDS, MASK = (TensorSpec(name=name, shape=[1, 8], dtype="int32") for name in ("input_ids", "attention_mask"))
PROCESSORS = {
    "bert": processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2)),
    "roberta": processors.RobertaProcessing(("[SEP]", 3), ("[CLS]", 2)),
    "xlnet": processors.TemplateProcessing(
        "$A [SEP] [CLS]:2", "$A [SEP] $B:1 [SEP]:1 [CLS]:2", [("[SEP]", 3), ("[CLS]", 2)]
    ),
    "template, then bytes": processors.Sequence(
        [processors.TemplateProcessing("[CLS] $A", "[CLS] $A [CLS]:1 $B:1", [("[CLS]", 2)]), processors.ByteLevel()]
    ),
    "gpt2": processors.ByteLevel(),
    "none": None,
}


def encoder(tokenizer, text_count=1, mask=MASK, **card):
    return TextEncoder(TokenizerCard(content=tokenizer.to_str(), **card), TokenInputs(IDS, mask, None), text_count)


@pytest.mark.parametrize("style", PROCESSORS)
@settings(max_examples=20, deadline=None)
@given(
    texts=st.lists(st.lists(st.sampled_from(GOOD), min_size=1, max_size=20).map(" ".join), min_size=1, max_size=2),
    length=st.integers(6, 24),
    sides=st.tuples(*[st.sampled_from(["left", "right"])] * 2),
)
def test_texts_are_encoded_as_the_library_encodes_them(style, texts, length, sides):
    library = word_piece()
    library.post_processor = PROCESSORS[style]
    ours = encoder(library, len(texts), padding_side=sides[0], truncation_side=sides[1])
    library.enable_padding(direction=sides[0], length=length)
    library.enable_truncation(length, direction=sides[1])
    theirs = library.encode(*texts)
    assert ours.encode(list(map(ours.tokenize, texts)), length) == (theirs.ids, theirs.attention_mask, theirs.type_ids)


def test_the_files_own_padding_and_truncation_reach_neither_the_ids_nor_the_app():
    tokenizer = word_piece()
    tokenizer.enable_padding(length=32, pad_id=1)
    tokenizer.enable_truncation(3)
    ours = encoder(tokenizer)
    assert (ours.tokenize("good great fine lovely"), ours.pad_id) == ([4, 5, 6, 7], 1)
    assert json.loads(ours.file_content) == json.loads(word_piece().to_str())
    assert b"\n" not in ours.file_content


@pytest.mark.parametrize(
    "difference",
    [{"lowercase": False, "strip_accents": True}, {"strip_accents": False}, {"handle_chinese_chars": False}],
)
def test_the_checks_tell_similar_tokenizers_apart(difference):
    other = word_piece()
    other.normalizer = normalizers.BertNormalizer(**difference)
    assert encoder(other).describe().checks != encoder(word_piece()).describe().checks


def test_padding_that_the_model_would_read_is_never_guessed():
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "good": 1}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    assert encoder(tokenizer).pad_id == 0
    with pytest.raises(ConfigError, match="no token for padding"):
        encoder(tokenizer, mask=None)


def test_a_tokenizer_that_fails_on_unknown_words_is_refused():
    with pytest.raises(ConfigError, match="a token for unknown words"):
        encoder(Tokenizer(models.WordLevel({"good": 0}, unk_token="missing")))


def test_a_template_that_the_loaders_cannot_repeat_is_refused():
    tokenizer = word_piece()
    tokenizer.post_processor = processors.TemplateProcessing("$A [SEP] $A", special_tokens=[("[SEP]", 3)])
    with pytest.raises(ConfigError, match="the loaders cannot repeat"):
        encoder(tokenizer)
