"""Changes to how texts, sounds and pictures go in, and to how embeddings and boxes come out."""

import pytest

from litepick.diff.manifests import compare
from litepick.records.card import Pooling
from litepick.records.detector import Detector
from litepick.records.lengths import Length, Lengths
from litepick.records.sound import Sound
from litepick.records.source import Classifier, Image, Quantization, TensorSpec
from tests.support.results import a_check, a_manifest, a_variant
from tests.support.text_models import text_encoder, word_piece

LENGTHS = Lengths(input="x", padding=0, shorter=[Length(tokens=4, signature="four")], typical_tokens=4)
TEXT = text_encoder().describe()
MEAN = {"embedding": "embedding", "pooling": Pooling(mode="mean", normalize=True)}
DETECTOR = Detector(boxes="boxes", classes="classes", scores="scores")
PICTURE = Image(layout="nhwc", channels="rgb", height=8, width=8, resize="crop", range=(0, 1))


def one_input(length=16, **fields):
    return {"inputs": [TensorSpec(name="input_ids", shape=[1, length], dtype="int32", **fields)]}


def changed(record, **fields):
    return record.model_copy(update=fields)


def regressions(old, new):
    base = a_manifest(a_check(a_variant("fp32")))
    diff = compare(*(changed(base, model=changed(base.model, **fields)) for fields in (old, new)))
    return [finding.what for finding in diff.findings if finding.status == "regression" and finding.where == "model"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"text": TEXT}, {"text": text_encoder(word_piece(lowercase=False)).describe()}, ["tokenizer"]),
        ({"text": TEXT}, {"text": text_encoder(text_count=2).describe()}, ["special tokens"]),
        ({"text": TEXT}, {"text": changed(TEXT, pad_id=1)}, ["padding"]),
        ({"text": TEXT}, {"text": changed(TEXT, padding_side="left")}, ["padding"]),
        ({"text": TEXT}, {"text": changed(TEXT, truncation_side="left")}, ["text length"]),
        ({"lengths": LENGTHS}, {}, ["shorter lengths"]),
        ({"text": TEXT} | one_input(16), {"text": TEXT} | one_input(32), ["input input_ids", "text length"]),
        ({"text": TEXT}, {}, ["tokenizer"]),
        (MEAN, MEAN | {"pooling": Pooling(mode="cls", normalize=True)}, ["pooling"]),
        (MEAN, MEAN | {"pooling": Pooling(mode="mean")}, ["pooling"]),
        (MEAN, {}, ["embedding"]),
        ({"detector": DETECTOR}, {"detector": changed(DETECTOR, label_offset=1)}, ["first class among the labels"]),
        ({"detector": DETECTOR}, {"detector": changed(DETECTOR, min_score=0.3)}, ["default score threshold"]),
        ({"detector": DETECTOR}, {"detector": changed(DETECTOR, count="n")}, ["outputs of the detections"]),
        ({"detector": DETECTOR}, {}, ["detector"]),
        (one_input(sound=Sound(rate=16000)), one_input(sound=Sound(rate=8000)), ["sound of input input_ids"]),
        (
            one_input(sound=Sound(rate=8000)),
            one_input(sound=Sound(rate=8000, full_scale=2)),
            ["sound of input input_ids"],
        ),
        (one_input(sound=Sound(rate=16000)), one_input(), ["sound of input input_ids"]),
        (
            one_input(image=PICTURE),
            one_input(image=changed(PICTURE, crop_fraction=0.875)),
            ["preprocessing of input input_ids"],
        ),
    ],
)
def test_a_change_that_an_app_would_notice_is_a_regression(old, new, expected):
    assert regressions(old, new) == expected
    assert regressions(old, old) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({}, {"text": TEXT} | MEAN),
        ({}, {"detector": DETECTOR}),
        ({"classifier": Classifier(output="scores", scores="per_label")}, {"classifier": None, "detector": DETECTOR}),
        (one_input(), one_input(sound=Sound(rate=16000))),
        ({"text": TEXT}, {"text": changed(TEXT, tokenizer="ios/tokenizer.json")}),
        ({"text": TEXT} | one_input(range=(0, 2000)), {"text": TEXT} | one_input(range=(0, 30000))),
    ],
)
def test_what_only_adds_to_the_loaders_or_comes_from_other_samples_is_no_regression(old, new):
    assert regressions(old, new) == []


def test_a_baseline_from_before_these_fields_is_no_worse_than_a_manifest_with_them():
    base = a_manifest(a_check(a_variant("fp32")))
    text = changed(TEXT, tokenizer_bytes=10**8)
    fields = {"text": text, "detector": DETECTOR} | MEAN | one_input(image=PICTURE, sound=Sound(rate=16000))
    new = changed(base, model=changed(base.model, **fields))
    stored = new.model_dump(exclude={"model": {"text", "detector", "embedding", "pooling"}})
    del stored["model"]["inputs"][0]["sound"], stored["model"]["inputs"][0]["image"]["crop_fraction"]
    assert not compare(type(base).model_validate(stored), new).regressed
    smaller = changed(new, model=changed(new.model, text=TEXT))
    assert {finding.what for finding in compare(smaller, new).findings if finding.status == "regression"} == {"size"}


@pytest.mark.parametrize(("std", "expected"), [(128, []), (132, ["preprocessing of input input_ids"])])
def test_a_quantized_picture_may_be_scaled_otherwise_by_one_step(std, expected):
    def scaled_by(number):
        image = changed(PICTURE, range=(0, 255), mean=[number], std=[number])
        return one_input(image=image, quantization=Quantization(scale=1 / 128, zero_point=128))

    assert regressions(scaled_by(127.5), scaled_by(std)) == expected
