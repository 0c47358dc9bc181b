"""Which lengths a text model is built for."""

import numpy as np
import pytest
from pydantic import ValidationError

from litepick.config.model import ModelSettings
from litepick.core.errors import ConfigError
from litepick.prepare.lengths import best_lengths
from tests.support.graphs import classifier
from tests.support.nets import Layers
from tests.support.text_models import VOCABULARY, sentences, sentiment, word_piece
from tests.support.text_nets import token_arrays, transformer

LARGE = {"tokens": 128, "width": 128}  # it does enough work to get lengths by default


def built_for(source):
    entry_point = source.main_entry_point
    shorter = entry_point.lengths.shorter if entry_point.lengths else []
    return [*(length.tokens for length in shorter), entry_point.inputs[0].shape[-1]]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([10] * 100, [16]),
        ([10] * 60 + [40] * 40, [16, 48]),
        ([10] * 99 + [40], [16]),  # a length for one text in a hundred is not worth its memory
        ([120] * 90 + [10] * 10, []),
    ],
)
def test_the_default_lengths_are_those_that_save_the_most_padding(counts, expected):
    assert best_lengths(counts, 128) == expected


def test_the_samples_decide_by_default(prepared):
    _, source = prepared(transformer(**LARGE), **token_arrays([8, 12, 14, 40] * 10, 128))
    assert built_for(source) == [16, 48, 128]
    lengths = source.main_entry_point.lengths
    assert (lengths.input, lengths.padding, lengths.typical_tokens) == ("attention_mask", 0, 16)


def test_a_tiny_model_has_one_length_unless_more_are_asked_for(prepared):
    samples = token_arrays([3, 9] * 10, 32)
    assert built_for(prepared(transformer(), **samples)[1]) == [32]
    assert built_for(prepared(transformer(), settings={"lengths": [32, 4, 12]}, **samples)[1]) == [4, 12, 32]


def test_listing_one_length_turns_the_others_off(prepared):
    assert built_for(prepared(transformer(**LARGE), settings={"lengths": 128}, **token_arrays([8] * 20, 128))[1]) == [
        128
    ]


def test_the_longest_length_fixes_an_open_input(prepared, tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(text for text, _ in sentences(40)))
    word_piece().save(str(tmp_path / "tokenizer.json"))
    settings = {"samples": str(tmp_path / "texts.txt"), "tokenizer": str(tmp_path / "tokenizer.json")}
    _, source = prepared(sentiment(-1), settings={**settings, "lengths": [8, 200]})
    assert built_for(source) == [8, 200]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"masked": False}, "its output 'embedding' changes by"),
        ({"pooling": None}, "the output 'embedding' has values for each token"),
        ({"pooling": "last_position"}, "the STRIDED_SLICE of"),
    ],
)
def test_a_model_that_cannot_be_shortened_keeps_one_length_and_says_why(prepared, capsys, options, cause):
    samples = token_arrays([8, 12] * 10, 128)
    assert built_for(prepared(transformer(**LARGE, **options), **samples)[1]) == [128]
    assert f"Every text takes as long as one of 128 tokens, because {cause}" in capsys.readouterr().err
    with pytest.raises(ConfigError, match=f"model.lengths: this model can have only one length, because {cause}"):
        prepared(transformer(**LARGE, **options), settings={"lengths": [16, 128]}, **samples)


def test_lengths_that_do_not_suit_the_model_are_refused(prepared):
    with pytest.raises(ConfigError, match=r"ends at 64, but .* fixes the input 'input_ids' at 32 tokens"):
        prepared(transformer(), settings={"lengths": [16, 64]}, **token_arrays([3] * 20, 32))
    with pytest.raises(ConfigError, match=r"model\.lengths is for a model that takes the tokens of a text"):
        prepared(classifier(), settings={"lengths": [4]}, x=np.zeros([20, 4], "float32"))


@pytest.mark.parametrize("lengths", [[0], [-8, 16], ["short"], list(range(8, 20))])
def test_a_list_that_makes_no_sense_is_refused(lengths):
    with pytest.raises(ValidationError):
        ModelSettings(lengths=lengths)


def test_lengths_may_be_quoted_and_in_any_order():
    assert ModelSettings(lengths=["32", 8.0, 32]).lengths == [8, 32]


def bag_of_words(pool):
    net = Layers()
    ids, mask = (net.input(name, [1, 32], "int32") for name in ("input_ids", "attention_mask"))
    words = net.gather_rows(net.constant(net.random.normal(size=(len(VOCABULARY), 8)), "float32"), ids)
    return net.output("y", pool(net, words, ids, mask))


def keeping(net, words, is_token):
    return net.binary("MUL", words, net.reshape(net.op("CAST", [is_token], dtype="float32"), [1, 32, 1]))


@pytest.mark.parametrize("head", ["ARG_MAX", "SOFTMAX"])
def test_a_confident_classifier_cannot_hide_that_it_averages_over_its_padding(prepared, head):
    def pool(net, words, _, mask):
        mean = net.reduce("MEAN", keeping(net, words, mask), [1], keep_dims=False)
        scores = net.binary("ADD", mean, net.constant([50.0] + [0.0] * 7))
        if head == "SOFTMAX":
            return net.op(head, [scores], beta=1.0)
        return net.op(head, [scores, net.ints(1)], [1], "int32", output_type=2)

    with pytest.raises(ConfigError, match=r"changes by .* when a text is padded to only 8 tokens"):
        prepared(bag_of_words(pool), settings={"lengths": [8, 32]}, **token_arrays([3, 20] * 10))


def test_a_model_that_finds_its_padding_by_the_ids_is_tried_with_the_samples_own(prepared):
    def pool(net, words, ids, _):
        is_token = net.binary("NOT_EQUAL", ids, net.ints(3), dtype="bool")
        return net.reduce("SUM", keeping(net, words, is_token), [1], keep_dims=False)

    samples = token_arrays([3, 20] * 10)
    samples["input_ids"][samples["attention_mask"] == 0] = 3
    assert built_for(prepared(bag_of_words(pool), settings={"lengths": [8, 32]}, **samples)[1]) == [8, 32]


@pytest.mark.parametrize("mode", ["mean", "cls", "max", "last_token"])
def test_each_of_litepicks_own_modes_of_pooling_can_be_shortened(prepared, mode):
    settings = {"pooling": mode, "normalize": True, "lengths": [8, 32]}
    assert built_for(prepared(transformer(pooling=None), settings=settings, **token_arrays([3, 20] * 10))[1]) == [8, 32]
