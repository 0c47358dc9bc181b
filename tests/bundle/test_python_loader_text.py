"""The Python loader's texts, against the tokenizers library's own cutting and padding."""

import random
import sys

import pytest
from PIL import Image

from litepick.tflite.session import Session
from tests.support.bundles import edit_manifest
from tests.support.graphs import SIGNATURE
from tests.support.python_loader import HERE, loader
from tests.support.task_bundles import (
    END,
    FULL_LENGTH,
    PAD,
    START,
    WORDS,
    lengths_bundle,
    summing_net,
    text_bundle,
    word_tokenizer,
)


@pytest.mark.parametrize("pair", [False, True])
@pytest.mark.parametrize(("length", "cut", "pad"), [(8, "right", "right"), (9, "left", "right"), (12, "right", "left")])
def test_texts_are_cut_and_padded_as_the_library_does_it(tmp_path, pair, length, cut, pad):
    folder = text_bundle(tmp_path, HERE, pair=pair, length=length, truncation_side=cut, padding_side=pad)
    library = word_tokenizer()
    library.enable_truncation(length, strategy="longest_first", direction=cut)
    library.enable_padding(direction=pad, pad_id=PAD, length=length)
    generator = random.Random(0)
    with loader.LitepickModel(folder, state=tmp_path) as model:
        for _ in range(200):
            texts = [" ".join(generator.choices([*WORDS, "?"], k=generator.randint(1, 16))) for _ in range(1 + pair)]
            outputs = model.run(model.prepare(tuple(texts) if pair else texts[0]))
            expected = library.encode(*texts)
            assert {name: values[0].tolist() for name, values in outputs.items()} == {
                "ids out": expected.ids,
                "mask out": expected.attention_mask,
                "types out": expected.type_ids,
            }, texts


def test_a_text_is_classified_and_embedded(tmp_path):
    with loader.LitepickModel(text_bundle(tmp_path, HERE, length=5), state=tmp_path) as model:
        assert model.embed("A 東京").tolist() == [START, WORDS["a"], WORDS["東京"], END, PAD]
        assert model.classify("A 東京", top=1) == [("place 2", 2, WORDS["東京"])]


@pytest.mark.parametrize(
    ("pair", "arguments", "message"),
    [
        (False, [""], "The text is empty"),
        (False, [" \n"], "The text is empty"),
        (False, ["\u200b"], "only characters that the tokenizer drops"),
        (False, [("a", "b")], "takes one text. It was given a value of type tuple"),
        (False, [["a", "b"]], "takes one text"),
        (False, [Image.new("RGB", (2, 2))], "takes one text. It was given a picture"),
        (True, ["a"], "takes a pair of texts"),
        (True, ["a", "b"], "as one tuple"),
        (True, [("a", "")], "The text is empty"),
    ],
)
def test_what_is_not_the_models_kind_of_text_is_refused(tmp_path, pair, arguments, message):
    folder = text_bundle(tmp_path, HERE, pair=pair)
    with loader.LitepickModel(folder, state=tmp_path) as model, pytest.raises(ValueError, match=message):
        model.classify(*arguments)


def test_a_wrong_tokenizer_fails_the_load(tmp_path):
    folder = text_bundle(tmp_path, HERE)
    file = folder / "tokenizer.json"
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))  # as git may do, which does no harm
    loader.LitepickModel(folder, state=tmp_path).close()
    with edit_manifest(folder) as content:
        content["model"]["text"]["checks"].append({"text": "b c", "ids": [5]})
    with pytest.raises(loader.LoadError, match=r"turns 'b c' into \[250003, 250005\], and the model needs \[5\]"):
        loader.LitepickModel(folder, state=tmp_path)
    file.write_bytes(file.read_bytes().replace(b"250001", b"250002"))
    with pytest.raises(loader.LoadError, match="does not have the manifest's hash"):
        loader.LitepickModel(folder, state=tmp_path)
    file.unlink()
    with pytest.raises(loader.LoadError, match="Cannot read the tokenizer"):
        loader.LitepickModel(folder, state=tmp_path)


def test_only_a_text_needs_the_library(tmp_path, monkeypatch):
    folder = text_bundle(tmp_path, HERE, length=3)
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with loader.LitepickModel(folder, state=tmp_path) as model:
        assert model.run(dict.fromkeys(["ids", "mask", "types"], (1, 2, 3)))["ids out"].tolist() == [[1, 2, 3]]
        with pytest.raises(ImportError, match="tokenizers"):
            model.embed("a")


def test_a_tagger_that_has_labels_is_not_told_to_set_them(tmp_path):
    folder = text_bundle(tmp_path, HERE)
    with edit_manifest(folder) as content:
        del content["model"]["classifier"], content["model"]["embedding"]
    with loader.LitepickModel(folder, state=tmp_path) as model, pytest.raises(ValueError, match=r"label\. Call `run`"):
        model.classify("a")


def test_a_short_text_runs_on_a_shorter_signature_and_gets_the_same_answer(tmp_path, monkeypatch):
    ran, real = [], loader._CpuRuntime.run
    with loader.LitepickModel(lengths_bundle(tmp_path, HERE), state=tmp_path) as model:
        monkeypatch.setattr(loader._CpuRuntime, "run", lambda *call: ran.append(call[1]) or real(*call))
        full_length = Session(summing_net(FULL_LENGTH).build(), SIGNATURE)
        for texts in [("a", "b"), ("a b", "c"), ("a b", "c d")]:
            assert model.embed(texts).tolist() == full_length.run(model.prepare(texts))["sums"].tolist()
    assert ran == ["six", "six", SIGNATURE]
