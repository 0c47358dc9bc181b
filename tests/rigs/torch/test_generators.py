"""Tiny models that write text, against the library's own `generate`. save_generators.py makes them."""

import functools
import json
import random
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer

from litepick.config.model import ModelSettings
from litepick.core.errors import ModelError
from litepick.records.generation import Decoding
from litepick.sources.child_process import ChildProcess
from litepick.sources.extensions.chain import load_extended
from litepick.sources.origin import Origin
from litepick.tflite.decoding import DecodingSession
from litepick.tflite.reader import read_graph
from tests.support.projects import BRIEF, Project

pytestmark = pytest.mark.rig

MAX_TOKENS, PROMPT_LENGTH, RECORDING_LENGTH = 16, 32, 16000  # the first two add up to a model's positions
ANY_TOKEN = 77  # prompts are padded with this, since the mask must hide whatever the padding is


@pytest.fixture(scope="module")
def saved(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("generators")
    subprocess.run([python, Path(__file__).with_name("save_generators.py"), folder], check=True, timeout=600)
    return folder


@pytest.fixture(scope="module")
def shared_child():
    return functools.cache(ChildProcess)


@pytest.fixture
def load(saved, python, shared_child, monkeypatch, tmp_path):
    """Uses the same two processes for every model, so that the libraries are imported only once."""
    for source in ("hub", "pytorch"):
        monkeypatch.setattr(f"litepick.sources.{source}.model.ChildProcess", shared_child)

    def load(name, **settings):
        settings = ModelSettings(**{"python": str(python), "max_tokens": MAX_TOKENS, **settings})
        return load_extended("hub", Origin(saved / name, "m", "m"), settings, tmp_path)

    return load


def cases_of(folder):
    return json.loads((folder / "expected.json").read_text())


def row_for(case, card):
    if "waveform" in case:
        return {"waveform": np.float32([np.pad(case["waveform"], (0, RECORDING_LENGTH - len(case["waveform"])))])}
    ids = Tokenizer.from_str(card.tokenizer.content).encode(case["prompt"]).ids
    assert ids == case["ids"]
    return padded_row(ids, card.tokenizer.padding_side)


def padded_row(ids, side):
    padding = (PROMPT_LENGTH - len(ids), 0) if side == "left" else (0, PROMPT_LENGTH - len(ids))
    return {
        "input_ids": np.int32([np.pad(ids, padding, constant_values=ANY_TOKEN)]),
        "attention_mask": np.int32([np.pad([1] * len(ids), padding)]),
    }


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("name", ["llama", "gemma_with_one_key_head", "gpt_neo", "t5", "marian", "whisper"])
def test_the_float_file_writes_the_librarys_tokens_and_stores_each_weight_once(saved, load, name, tmp_path):
    model, cases, file = load(name), cases_of(saved / name), tmp_path / "m.tflite"
    decoding, rows = model.card.decoding, [row_for(case, model.card) for case in cases]
    inputs = [spec.model_copy(update={"shape": list(rows[0][spec.name].shape)}) for spec in model.inputs]
    model.write_float(inputs, tmp_path, file)

    session = DecodingSession(file, model.signature)  # each text finds the last one's values in the cache
    for case, row in zip(cases, rows, strict=True):
        calls, source = list(session.calls(row, decoding)), model.generate(row, MAX_TOKENS)
        tokens = [int(call["next_token"][0]) for call in calls]
        assert tokens[: len(case["tokens"])] == case["tokens"]
        assert tokens == source["tokens"].tolist()
        logits = np.concatenate([call["logits"] for call in calls])
        chosen = logits[range(len(tokens)), tokens] - np.logaddexp.reduce(logits, axis=1)
        np.testing.assert_allclose(chosen, source["log_probabilities"], atol=1e-3)

    constants = {bytes(tensor.data) for tensor in read_graph(file).all_tensors() if tensor.is_dense_constant}
    checkpoint_bytes = (saved / name / "model.safetensors").stat().st_size * (2 if name == "llama" else 1)  # bfloat16
    assert sum(map(len, constants)) < 1.1 * checkpoint_bytes


def test_a_text_ends_at_any_of_the_end_tokens(saved, load):
    last_tokens = {case["tokens"][-1] for case in cases_of(saved / "llama") if len(case["tokens"]) < MAX_TOKENS}
    assert len(last_tokens) > 1 and last_tokens <= set(load("llama").card.decoding.end_tokens)


@pytest.mark.parametrize(
    ("name", "language", "prefix_length"),
    [("whisper", None, 3), ("whisper_in_german", "de", 3), ("english_whisper", None, 1), ("old_whisper", None, 2)],
)
def test_whispers_first_tokens_follow_its_config(saved, load, name, language, prefix_length):
    model, case = load(name, language=language), cases_of(saved / name)[0]
    assert model.card.decoding.prefix_length == prefix_length
    tokens = model.generate(row_for(case, model.card), MAX_TOKENS)["tokens"].tolist()
    assert tokens[: len(case["tokens"])] == case["tokens"]


def test_a_sentencepiece_tokenizer_with_merges_and_a_language_token_is_rebuilt(saved, load):
    tokenizer = Tokenizer.from_str(load("m2m").card.tokenizer.content)
    for case in cases_of(saved / "m2m"):
        assert tokenizer.encode(case["prompt"]).ids == case["ids"]
        assert tokenizer.decode(case["ids"]) == case["prompt"]


def test_the_prompt_and_the_text_share_the_positions(load):
    assert load("llama").card.tokenizer.max_length == PROMPT_LENGTH
    assert load("llama", max_tokens=None).card.decoding.max_tokens == (PROMPT_LENGTH + MAX_TOKENS) // 2


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("no_cache", {}, "m keeps no cache of keys and values"),
        ("bart_decoder", {}, "m writes another text when its prompt is padded"),
        ("llama", {"max_tokens": 47}, "positions for at most 46 tokens"),
        ("whisper", {"language": "xx"}, "Choose from: de, en, fr"),
        ("english_whisper", {"language": "en"}, "has no choice of languages"),
    ],
)
def test_what_only_the_loaded_model_shows_is_refused_before_the_export(load, name, settings, message):
    with pytest.raises(ModelError, match=message):
        load(name, **settings)


@pytest.mark.parametrize("architectures", [None, ["T5WithLMHeadModel"]])
def test_a_config_with_no_known_class_loads_by_its_type(saved, load, architectures, tmp_path):
    folder = shutil.copytree(saved / "t5", tmp_path / "old")
    edit_json(folder / "config.json", architectures=architectures)
    model, case = load(folder), cases_of(folder)[1]
    assert model.generate(row_for(case, model.card), MAX_TOKENS)["tokens"].tolist() == case["tokens"]


def test_greedy_turns_off_sampling_and_penalties(saved, load):
    model, case = load("gpt2", greedy=True), cases_of(saved / "gpt2")[0]
    assert model.generate(row_for(case, model.card), MAX_TOKENS)["tokens"].tolist() == case["tokens"]


def test_the_users_tokenizer_gets_the_models_chat_template(saved, load, tmp_path):
    own = shutil.copy(saved / "llama/tokenizer.json", tmp_path / "own.json")
    edit_json(own, normalizer={"type": "Lowercase"})
    card, case = load("llama", tokenizer=str(own)).card, cases_of(saved / "llama")[1]
    assert Tokenizer.from_str(card.tokenizer.content).encode(case["prompt"].upper()).ids == case["ids"]


def test_the_users_tokenizer_serves_a_model_that_has_none(saved, load, tmp_path):
    folder = shutil.copytree(saved / "gpt_neo", tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer*"))
    model, case = load(folder, tokenizer=str(saved / "gpt_neo/tokenizer.json")), cases_of(folder)[1]
    assert (model.card.tokenizer.padding_side, model.card.tokenizer.max_length) == ("left", PROMPT_LENGTH)
    assert model.generate(row_for(case, model.card), MAX_TOKENS)["tokens"].tolist() == case["tokens"]


def test_a_text_that_may_run_on_gets_a_warning(saved, load, tmp_path):
    (warning,) = load("llama").warnings
    assert "ends an answer with <|end|>" in warning
    folder = shutil.copytree(saved / "gpt_neo", tmp_path / "endless")
    edit_json(folder / "generation_config.json", eos_token_id=None)
    (warning,) = load(folder).warnings
    assert "names no token that ends a text" in warning


def test_init_and_run_make_a_bundle_that_writes_the_librarys_tokens(saved, python, tmp_path):
    cases, project = cases_of(saved / "gpt2"), Project(tmp_path)
    words, draw = cases[-1]["prompt"].split(), random.Random(0)
    (tmp_path / "prompts.txt").write_text("\n".join(" ".join(draw.sample(words, 3 + n % 5)) for n in range(24)))
    ran = project.run("litepick", "init", ".", "--model", saved / "gpt2", "--samples", "prompts.txt")
    assert "model.greedy=true" in ran.output
    project.edit("params.yaml", "[fp32, fp16, dynamic, int8, int8_mixed]", "[fp32]")
    shapes = f"model.shapes={{input_ids: [1, {PROMPT_LENGTH}], attention_mask: [1, {PROMPT_LENGTH}]}}"
    overrides = [f"model.python={python}", "model.greedy=true", f"model.max_tokens={MAX_TOKENS}", shapes, *BRIEF]
    project.edit("params.yaml", "overrides: []", f"overrides: {json.dumps(overrides)}")
    project.run("litepick", "run")

    assert project.manifest["schema_version"] == 2
    session = DecodingSession(next((tmp_path / "dist").rglob("*.tflite")), "prefill")
    for case in cases:
        calls = session.calls(padded_row(case["ids"], "left"), Decoding(end_tokens=[], max_tokens=len(case["tokens"])))
        assert [int(call["next_token"][0]) for call in calls] == case["tokens"]
