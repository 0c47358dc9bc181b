"""Which lengths a text model is built for."""

import numpy as np
import pytest
from pydantic import ValidationError

from litepick.config.model import ModelSettings
from litepick.core.errors import ConfigError
from litepick.prepare.lengths import best_lengths
from tests.support.graphs import classifier
from tests.support.text_models import sentences, sentiment, word_piece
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
