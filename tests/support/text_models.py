"""Tiny text models and tokenizers, which need no training framework and no download."""

import string

import numpy as np
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from litepick.records.card import TokenizerCard
from litepick.records.source import TensorSpec
from litepick.records.token_inputs import token_inputs
from litepick.samples.tokenizer import TextEncoder
from tests.support.bundles import Build
from tests.support.nets import Layers

GOOD, BAD = ["good", "great", "fine", "lovely"], ["bad", "awful", "dull", "poor"]
OTHER_WORDS = ["the", "film", "was", "a", "plot", "and", "very", "cafe", "story", "is"]
VOCABULARY = list(
    dict.fromkeys(
        ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *GOOD, *BAD, *OTHER_WORDS, ",", ".", '"', "!"]
        + [f"{prefix}{letter}" for prefix in ("", "##") for letter in string.ascii_lowercase]
    )
)


def word_piece(*, lowercase=True):
    """Returns a tokenizer like BERT's."""
    tokenizer = Tokenizer(models.WordPiece({word: id_ for id_, word in enumerate(VOCABULARY)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(VOCABULARY[:4])
    return tokenizer


def sentences(count, seed=0):
    """Returns different sentences, each with its class, which is 1 if it has good words and 0 if it has bad ones."""
    random, by_text = np.random.default_rng(seed), {}
    while len(by_text) < count:
        label = len(by_text) % 2
        words = [*random.choice(OTHER_WORDS, random.integers(1, 6)), *random.choice([BAD, GOOD][label], 3)]
        by_text[" ".join(random.permutation(words))] = label
    return list(by_text.items())


def encoder(tokens=12, *, batch=1, names=("input_ids", "attention_mask"), gain=1.0, words=None, width=16):
    """Returns a network that gives a vector for each token, and a second output as BERT does."""
    net = Layers()
    ids, *_ = (net.input(name, [batch, tokens], "int32") for name in names)
    table = net.constant(net.random.normal(0, gain, (words or len(VOCABULARY), width)), "float32")
    vectors = net.linear(net.gather_rows(table, ids), width)
    net.output("last_hidden_state", vectors)
    return net.output("pooler_output", net.op("TANH", [net.reduce("MEAN", vectors, [1], keep_dims=False)]))


def sentiment(tokens=16, *, names=("input_ids", "attention_mask")):
    """Returns a network that counts the good and the bad words. With -1 tokens, it takes texts of any length."""
    net = Layers()
    ids, mask, *_ = (net.input(name, [1, tokens], "int32") for name in names)
    values = net.random.normal(0, 0.1, (len(VOCABULARY), 2))
    for label, words in enumerate((BAD, GOOD)):
        values[[VOCABULARY.index(word) for word in words], label] += 1
    scores = net.op("GATHER", [net.constant(values, "float32"), ids], [1, tokens, 2], axis=0)
    weights = net.op("EXPAND_DIMS", [net.op("CAST", [mask], dtype="float32"), net.ints(2)], [1, tokens, 1])
    total = net.op("SUM", [net.op("MUL", [scores, weights]), net.ints([1])], [1, 2], keep_dims=False)
    return net.output("logits", total)


def text_encoder(tokenizer=None, text_count=1):
    inputs = [TensorSpec(name=name, shape=[1, 16], dtype="int32") for name in ("input_ids", "attention_mask")]
    return TextEncoder(TokenizerCard(content=(tokenizer or word_piece()).to_str()), token_inputs(inputs), text_count)


def sentiment_build(root, tokenizer=None):
    """Returns what the stages before `bundle` leave behind for `sentiment`."""
    encoder = text_encoder(tokenizer)
    text = encoder.describe()
    build = Build(root, sentiment().build(), input_range=None, text=text)
    (build.folder.root / text.tokenizer).write_bytes(encoder.file_content)
    return build
