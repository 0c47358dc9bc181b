"""What `convert` keeps of a generator's samples, and what it refuses."""

import json

import numpy as np
import pytest

from litepick.config.model import ModelSettings
from litepick.core.errors import ConfigError, SampleError
from litepick.core.files import size_in_bytes
from litepick.prepare.generator import check_generator_settings
from litepick.records.card import NO_CARD
from litepick.records.rows import Rows
from litepick.records.source_texts import SourceText
from litepick.sources.conversion import LoadedModel
from litepick.tflite.reader import read_graph
from tests.support.generators import END, PROMPT_TOKENS, WORDS, TinyGenerator, prepare_generator, prompts, write_samples


def labels_of(prepared):
    return json.loads(prepared.folder.texts.labels.read_text())


def test_the_context_is_kept_for_only_a_few_samples(tmp_path):
    model = TinyGenerator("speech")
    prepared = prepare_generator(tmp_path, model, samples=write_samples(model, tmp_path, 80), evaluation_rows=9999)
    first, decode = map(prepared.folder_of, prepared.source.entry_points)
    assert (len(Rows(prepared.folder.texts.inputs)), len(Rows(first.calibration))) == (64, 16)
    assert (len(Rows(first.reference)), len(Rows(decode.evaluation))) == (4, 2)
    assert size_in_bytes(decode.root) < 4 * size_in_bytes(first.reference)
    assert prepared.source.main_entry_point.samples.labelled


def test_samples_are_judged_until_the_source_has_written_enough_tokens(tmp_path):
    model = TinyGenerator()
    prepared = prepare_generator(tmp_path, model, samples=write_samples(model, tmp_path, 99), evaluation_rows=900)
    lengths = [len(SourceText.from_row(row).tokens) for row in Rows(prepared.folder.texts.reference)]
    assert sum(lengths[:-1]) < 900 <= sum(lengths)
    assert prepared.source.generation.typical_tokens == np.ceil(np.mean(lengths))


def test_calibration_and_the_gate_share_no_sample(tmp_path):
    (tmp_path / "twice.txt").write_text("\n".join(prompts(24) * 2))
    prepared = prepare_generator(tmp_path, TinyGenerator(), samples=tmp_path / "twice.txt")
    folders = prepared.folder.texts.inputs, prepared.folder_of(prepared.source.main_entry_point).calibration
    rows = [row["input_ids"].tobytes() for folder in folders for row in Rows(folder)]
    assert len(rows) == len(set(rows)) == 24


@pytest.mark.parametrize("header", ["text,target", "prompt,label", "question,answer"])
def test_a_tables_second_column_is_the_right_text(tmp_path, header):
    (tmp_path / "table.csv").write_text("\n".join([header, *(f"{text},{len(text)}" for text in prompts(20))]))
    prepared = prepare_generator(tmp_path, TinyGenerator(), samples=tmp_path / "table.csv")
    assert set(labels_of(prepared)) <= {str(len(text)) for text in prompts(20)}
    assert not prepared.source.main_entry_point.text.takes_pairs


def test_a_target_column_comes_before_the_second_text_of_a_pair(tmp_path):
    (tmp_path / "table.csv").write_text(
        "\n".join(["question,answer,target", *(f"{text},no,yes" for text in prompts(20))])
    )
    assert set(labels_of(prepare_generator(tmp_path, TinyGenerator(), samples=tmp_path / "table.csv"))) == {"yes"}


def test_samples_on_which_the_source_writes_nothing_are_refused(tmp_path):
    model = TinyGenerator("speech")
    model.successors[END] = 100
    with pytest.raises(SampleError, match="writes an empty text for every sample"):
        prepare_generator(tmp_path, model)


def test_prompts_that_the_loaders_would_refuse_get_a_warning(tmp_path):
    (tmp_path / "long.txt").write_text("\n".join([*prompts(30), " ".join(WORDS[:PROMPT_TOKENS])]))
    prepared = prepare_generator(tmp_path, TinyGenerator(), samples=tmp_path / "long.txt")
    (warning,) = prepared.source.main_entry_point.samples.warnings
    assert warning.startswith("Cut 1 of the prompts short")


def test_too_few_samples_are_refused(tmp_path):
    (tmp_path / "few.txt").write_text("\n".join(prompts(3)))
    with pytest.raises(SampleError, match=r"has 3 usable samples\. Give at least 4"):
        prepare_generator(tmp_path, TinyGenerator(), samples=tmp_path / "few.txt")


def test_the_output_layer_is_centered_and_its_weights_stay_shared(tmp_path):
    model = TinyGenerator()
    decode = read_graph(prepare_generator(tmp_path, model).folder.model).subgraph("decode")
    layer = [node for node in decode.nodes if node.op == "FULLY_CONNECTED"][-1]
    assert np.abs(decode.producers[layer.input()].input(1).values()).max() > 0.1
    np.testing.assert_array_equal(layer.input(1).values(), model.table)


@pytest.mark.parametrize(
    ("kind", "settings", "error", "message"),
    [
        ("speech", {}, SampleError, "Set model.samples to a folder of recordings"),
        ("speech", {"samples": "a.txt"}, SampleError, "a folder of recordings"),
        ("text", {}, SampleError, "a .txt file with a prompt on each line"),
        ("text", {"samples": "tokens.npz"}, SampleError, "a .txt file with a prompt on each line"),
        ("text", {"samples": "a.txt", "pooling": "mean"}, ConfigError, "model.pooling does not apply"),
        ("prompt", {"samples": "a.txt", "shapes": {"input_ids": [99]}}, ConfigError, "has positions for 32"),
        (None, {"max_tokens": 9}, ConfigError, "model.max_tokens does not apply to a model that writes no text"),
    ],
)
def test_what_cannot_work_is_refused_before_converting(kind, settings, error, message):
    model = TinyGenerator(kind or "text")
    card = model.card.model_copy(update={"tokenizer": model.card.tokenizer.model_copy(update={"max_length": 32})})
    loaded = LoadedModel(signature=model.signature, inputs=[], warnings=[], card=card if kind else NO_CARD)
    with pytest.raises(error, match=message):
        check_generator_settings(loaded, ModelSettings(**settings))
