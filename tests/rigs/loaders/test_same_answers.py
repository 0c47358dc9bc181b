"""The Kotlin and Swift loaders give the Python loader's answers for texts, sound and boxes."""

import random

import numpy as np
import pytest
from PIL import Image

from tests.support.bundles import edit_manifest
from tests.support.phone import Question
from tests.support.pictures import turned
from tests.support.python_loader import HERE
from tests.support.same_answers import assert_same_answers
from tests.support.task_bundles import RATE, TEXT_INPUTS, WORDS, detector_bundle, sound_bundle, text_bundle, text_net

pytestmark = pytest.mark.rig

PICTURE = Image.new("RGB", (4, 3))
SILENCE = np.zeros(4, np.float32)


@pytest.fixture(params=["android", "ios"])
def platform(request):
    return request.param


@pytest.fixture
def phone(request, platform):
    return request.getfixturevalue(platform)


def text_questions(pair):
    generator = random.Random(0)

    def text():
        return " ".join(generator.choices([*WORDS, "?"], k=generator.randint(1, 12)))

    return [Question(method, (text(), text()) if pair else text()) for method in ["embed"] * 60 + ["classify"]]


def noise(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


@pytest.mark.parametrize(
    ("pair", "length", "cut", "pad"),
    [(False, 8, "left", "left"), (True, 10, "right", "right"), (True, 9, "left", "left")],
)
def test_texts(phone, platform, tmp_path, pair, length, cut, pad):
    settings = {"pair": pair, "length": length, "truncation_side": cut, "padding_side": pad}
    folders = [text_bundle(tmp_path / name, name, **settings) for name in (HERE, platform)]
    for output in ("ids out", "mask out", "types out"):
        for folder in folders:
            with edit_manifest(folder) as content:
                content["model"]["embedding"] = output
        assert_same_answers(folders[0], phone.install(folders[1]), text_questions(pair), tokenizer="right")


def test_ids_reach_core_ml_exactly(ios, tmp_path):
    ios.install(text_bundle(tmp_path / "ios", "ios", core_ml=True))
    ios.core_ml_model = text_net(8, TEXT_INPUTS | {"ids": "int32"}).build()
    with edit_manifest(ios.folder / "model") as content:
        (ids,) = (spec for spec in content["artifacts"]["mlmodel"]["inputs"] if spec["name"] == "ids")
        ids["feature"]["dtype"] = "int32"  # Core ML has no int64
    launch = assert_same_answers(text_bundle(tmp_path / HERE, HERE), ios, text_questions(False), tokenizer="right")
    assert launch.delegate == "coreml_native"


def test_a_wrong_tokenizer_fails_the_load_and_a_missing_one_fails_only_texts(phone, platform, tmp_path):
    phone.install(text_bundle(tmp_path, platform))
    launch = phone.launch(tokenizer="adds special tokens")
    assert launch.failure.startswith("The tokenizer turns 'A Café 東京 🙂' into [101, 250001, ")
    launch = phone.launch([dict.fromkeys(TEXT_INPUTS, range(8))], questions=[Question("embed", "a")])
    assert launch.outputs[0]["ids out"] == list(range(8))
    assert launch.answers == ["A text needs a tokenizer. Pass one when you load the model."]


@pytest.mark.parametrize(("dtype", "full_scale"), [("float32", 1), ("int16", 32768)])
def test_sound(phone, platform, tmp_path, dtype, full_scale):
    here, there = (sound_bundle(tmp_path / name, name, dtype, full_scale) for name in (HERE, platform))
    sounds = [noise(5), noise(12), noise(40), noise(9, 2), noise(30, 3), np.float32([-1, 1])]
    sounds += [np.int16(sound * 32767) for sound in sounds]
    questions = [Question(method, sound, RATE) for sound in sounds for method in ("embed", "classify")]
    assert_same_answers(here, phone.install(there), questions)


@pytest.mark.parametrize(
    ("resize", "settings"),
    [
        ("stretch", {"labels": None}),
        ("pad", {"count": "count", "label_offset": 1}),
        ("crop", {"label_offset": -1}),
        ("crop", {"crop_fraction": 0.7}),
    ],
)
def test_boxes_and_the_pixels_that_they_came_from(phone, platform, tmp_path, resize, settings):
    here, there = (detector_bundle(tmp_path / name, name, resize, **settings) for name in (HERE, platform))
    sizes = [(50, 131), (101, 61), (5, 4), (2, 400)]
    pictures = [Image.fromarray(np.uint8(127 * noise(*size, 3) + 128)) for size in sizes]
    if platform == "ios":
        pictures += [turned(pictures[0], orientation) for orientation in (3, 6, 7)]
    questions = [Question("detect", picture, min_score=score) for picture in pictures for score in (None, 0, 0.875)]
    assert_same_answers(here, phone.install(there), questions)
    # Pillow may resize a tall, narrow picture vertically first, which changes how it rounds.
    assert_same_answers(here, phone, [Question("embed", picture) for picture in pictures], tolerance=1)
    photos = [Image.fromarray(np.uint8(127 * noise(*size, 3) + 128)) for size in [(50, 131), (241, 183), (5, 4)]]
    assert_same_answers(here, phone, [Question("embed", photo) for photo in photos])


@pytest.mark.parametrize(
    ("make_bundle", "refusals"),
    [
        (
            text_bundle,
            [
                (Question("classify", ""), "The text is empty"),
                (Question("embed", " \n"), "The text is empty"),
                (Question("embed", "\u200b"), "only characters that the tokenizer drops"),
                (Question("classify", ("a", "b")), "The model takes one text. It was given a pair of texts."),
                (Question("classify", PICTURE), "The model takes one text. It was given a picture."),
                (Question("classify", SILENCE, RATE), "The model takes one text. It was given sound."),
                (Question("detect", PICTURE), "The model is not a detector. Call `classify`."),
            ],
        ),
        (
            sound_bundle,
            [
                (Question("classify", SILENCE, 44100), "takes 16000 samples per second, not 44100"),
                (Question("classify", SILENCE[:0], RATE), "no samples"),
                (Question("classify", np.float32([0, np.nan]), RATE), "NaN"),
                (Question("classify", np.float32([0, -300]), RATE), "reach 300.0, and full scale is 1"),
                (Question("classify", noise(2, 50), RATE), "100 samples cannot be 50 channels"),
                (Question("classify", "a"), "takes sound with 16000 samples per second. It was given one text."),
            ],
        ),
        (
            lambda root, platform: detector_bundle(root, platform, "pad"),
            [
                (Question("classify", PICTURE), "Call `detect`."),
                (Question("classify", "a"), "The model takes a picture. It was given one text."),
            ],
        ),
    ],
    ids=["text", "sound", "detector"],
)
def test_what_could_be_misread_is_refused(phone, platform, tmp_path, make_bundle, refusals):
    questions, messages = zip(*refusals, strict=True)
    tokenizer = {"tokenizer": "right"} if make_bundle is text_bundle else {}
    launch = phone.install(make_bundle(tmp_path, platform)).launch(questions=questions, **tokenizer)
    for answer, message in zip(launch.answers, messages, strict=True):
        assert message in answer


def test_a_manifest_from_before_these_fields_still_works(phone, platform, tmp_path):
    here, there = (detector_bundle(tmp_path / name, name, "crop") for name in (HERE, platform))
    for folder in (here, there):
        with edit_manifest(folder) as content:
            model = content["model"]
            del model["text"], model["detector"], model["embedding"]
            del model["inputs"][0]["sound"], model["inputs"][0]["image"]["crop_fraction"]
            model |= {"labels": ["red", "green", "blue"], "classifier": {"output": "pixels", "scores": "per_label"}}
    picture = Image.new("RGB", (90, 20), (30, 200, 90))
    launch = assert_same_answers(here, phone.install(there), [Question("classify", picture)])
    assert launch.answers == [[["green", 1, 200], ["blue", 2, 90], ["red", 0, 30]]]
