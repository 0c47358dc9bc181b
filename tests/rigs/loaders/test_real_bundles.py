"""The three loaders agree on a text, a sound and a detection bundle, each from a whole run of the pipeline."""

import base64

import numpy as np
import pytest
from PIL import Image

from tests.support.phone import Question
from tests.support.projects import Project
from tests.support.python_loader import HERE
from tests.support.same_answers import assert_same_answers
from tests.support.sounds import RATE, TONES, tone, tone_folders, tone_model
from tests.support.text_models import sentences, sentiment, word_piece
from tests.support.text_nets import transformer

pytestmark = pytest.mark.rig


def run_pipeline(folder, model, samples, *settings):
    project = Project(folder)
    project.run("litepick", "init", ".", "--model", model, "--samples", samples)
    platforms = f"platforms=[android,ios,{HERE}]"
    project.run("litepick", "run", "targets=[]", "variants=[fp32]", "coreml=[]", platforms, *settings)
    return folder / "dist"


@pytest.fixture
def phones(android, ios):
    return {"android": android, "ios": ios}


def test_a_text_classifier(phones, tmp_path):
    word_piece().save(str(tmp_path / "words.json"))
    (tmp_path / "labels.txt").write_text("bad\ngood\n")
    (tmp_path / "texts.txt").write_text("".join(f"{text}\n" for text, _ in sentences(60)))
    model = sentiment().write(tmp_path / "sentiment.tflite")
    dist = run_pipeline(tmp_path, model, "texts.txt", "model.tokenizer=words.json", "model.labels=labels.txt")
    # The last text is too long, and only its bad words are kept.
    texts = ["A LOVELY Café! 🙂", "東京 was dull, and awful", "poor " * 14 + "good " * 50]
    for platform, phone in phones.items():
        questions = [Question("classify", text) for text in texts]
        launch = assert_same_answers(dist / HERE, phone.install(dist / platform), questions, 1e-5, tokenizer="right")
        assert [labels[0][0] for labels in launch.answers] == ["good", "bad", "bad"]


def test_a_text_encoder_with_several_lengths(phones, tmp_path):
    word_piece().save(str(tmp_path / "words.json"))
    (tmp_path / "texts.txt").write_text("".join(f"{text}\n" for text, _ in sentences(60)))
    model = transformer().write(tmp_path / "encoder.tflite")
    dist = run_pipeline(tmp_path, model, "texts.txt", "model.tokenizer=words.json", "model.lengths=[8,16,32]")
    questions = [Question("embed", "good " * words) for words in (6, 7, 14, 15)]
    for platform, phone in phones.items():
        launch = assert_same_answers(dist / HERE, phone.install(dist / platform), questions, 1e-5, tokenizer="right")
        ids = [base64.b64decode(call["inputs"]["input_ids"]) for call in launch.made("run")[-4:]]
        assert [np.frombuffer(one, np.int32).size for one in ids] == [8, 16, 16, 32]


def test_a_sound_classifier(phones, tmp_path):
    (tmp_path / "tones.tflite").write_bytes(tone_model(stated_rate=RATE))
    dist = run_pipeline(tmp_path, "tones.tflite", tone_folders(tmp_path / "tones"))
    high, low = (np.float32(tone(hertz)) for hertz in TONES.values())
    sounds = [high, low[:700], np.int16(32767 * np.stack([low, low / 2], axis=1))]
    for platform, phone in phones.items():
        questions = [Question("classify", sound, RATE) for sound in sounds]
        launch = assert_same_answers(dist / HERE, phone.install(dist / platform), questions, 1e-5)
        assert [labels[0][0] for labels in launch.answers] == ["high", "low", "low"]


def test_a_published_detector(phones, tmp_path, test_data):
    photos = test_data / "models" / "photos"
    dist = run_pipeline(tmp_path, test_data / "models" / "ssd_mobilenet_v1_uint8.tflite", photos)
    cat = Image.open(photos / "cat.png")
    assert cat.width != cat.height
    for platform, phone in phones.items():
        launch = assert_same_answers(dist / HERE, phone.install(dist / platform), [Question("detect", cat)], 1e-4)
        assert launch.answers[0][0][0] == "cat"
