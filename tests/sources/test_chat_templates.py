"""A chat template becomes the tokens that a tokenizer.json puts around a text."""

import string

import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from litepick.core.errors import ModelError
from litepick.sources.hub.chat_template import MESSAGES, end_of_turn_warnings, with_chat_template

START, END = 0, 1
NEW_MESSAGES = ["Where", "three fruits come from the rain", "7?"]
STYLES = {
    "bytes": (None, pre_tokenizers.ByteLevel(add_prefix_space=False)),
    "metaspace": (None, pre_tokenizers.Metaspace(prepend_scheme="first")),
    "older SentencePiece": (
        normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]),
        pre_tokenizers.Split("▁", "merged_with_next"),
    ),
}


def tokenizer_of(style):
    """It puts a start token before each text, as the templates do too."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer, tokenizer.pre_tokenizer = STYLES[style]
    alphabet = [*string.printable, *pre_tokenizers.ByteLevel.alphabet()]
    trainer = trainers.BpeTrainer(special_tokens=["<s>", "<end>"], initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([*MESSAGES, " ".join(MESSAGES)], trainer)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", START)])
    return tokenizer


def applied(tokenizer, render):
    prompts = {message: render(message) for message in MESSAGES}
    return Tokenizer.from_str(with_chat_template(tokenizer.to_str(), prompts, "m"))


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("template", ["<s>user\n{}<end>\nmodel\n", "<s>[INST] {} [/INST]", "<s>{}<end>", "{}"])
def test_a_text_gets_the_tokens_of_the_whole_prompt(style, template):
    original = tokenizer_of(style)
    tokenizer = applied(original, template.format)
    for message in NEW_MESSAGES:
        assert tokenizer.encode(message).ids == original.encode(template.format(message), add_special_tokens=False).ids


@pytest.mark.parametrize("render", [str.upper, "{0} Again: {0}".format], ids=["changed", "repeated"])
def test_a_template_that_does_more_than_surround_the_message_is_refused(render):
    with pytest.raises(ModelError, match="m has a chat template that changes the tokens"):
        applied(tokenizer_of("bytes"), render)


def test_an_end_of_turn_that_ends_no_text_gets_a_warning():
    content = tokenizer_of("bytes").to_str()
    (warning,) = end_of_turn_warnings(content, " <end>\n<s>", [START])
    assert f"Add {END} to eos_token_id" in warning
    assert end_of_turn_warnings(content, " <end>\n<s>", [END]) == []
    assert end_of_turn_warnings(content, "\n\n", [END]) == []
