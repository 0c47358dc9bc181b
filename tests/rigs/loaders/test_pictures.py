"""The Kotlin and Swift loaders' pictures against the pipeline's, and the file's metadata against MediaPipe."""

import json
import subprocess

import numpy as np
import pytest
from PIL import Image

from litepick.tflite.session import Session
from tests.support.bundles import edit_manifest
from tests.support.graphs import SIGNATURE
from tests.support.pictures import (
    FORMS,
    IMAGENET,
    LABELS,
    PictureModel,
    converted,
    drawings,
    photos,
    picture_net,
    turned,
)

pytestmark = pytest.mark.rig

# Each library rounds in its own way when it blends a pixel with the background, and these pictures all have alpha.
LEVELS = 2
MEDIAPIPE = """
import json, sys
import mediapipe as mp
from mediapipe.tasks.python.vision import ImageClassifier
with ImageClassifier.create_from_model_path(sys.argv[1]) as classifier:
    (found,) = classifier.classify(mp.Image.create_from_file(sys.argv[2])).classifications
print(json.dumps({category.category_name: category.score for category in found.categories}))
"""


@pytest.fixture(params=["android", "ios"])
def platform(request):
    return request.param


@pytest.mark.parametrize("form", FORMS)
def test_a_picture_is_prepared_as_the_samples_were(request, platform, tmp_path, form):
    subject = PictureModel(tmp_path, form)
    # Where a model takes alpha, the colour of a nearly transparent pixel is mostly rounding.
    pictures = photos() if form == "with alpha" else [*photos(), *drawings()]
    launch = request.getfixturevalue(platform).install(subject.bundle(platform)).launch(pictures=pictures)
    for picture, (values, labels) in zip(pictures, launch.pictures, strict=True):
        subject.check(picture, values, labels, LEVELS)


def test_swift_turns_a_picture_upright(ios, tmp_path):
    subject = PictureModel(tmp_path, "cropped planes")
    pictures = [turned(photos()[0], orientation) for orientation in range(1, 9)]
    launch = ios.install(subject.bundle("ios")).launch(pictures=pictures)
    for picture, (values, labels) in zip(pictures, launch.pictures, strict=True):
        subject.check(picture, values, labels, LEVELS)


def test_one_value_ranks_two_labels_and_no_image_is_explained(request, platform, tmp_path):
    subject = PictureModel(tmp_path, "stretched")
    subject.model = picture_net(subject.tensor, classes=1).build()
    phone = request.getfixturevalue(platform).install(subject.bundle(platform))
    with edit_manifest(phone.folder / "model") as content:
        content["model"] |= {"labels": ["no", "yes"], "classifier": {"output": "scores", "scores": "one_probability"}}
    ((values, labels),) = phone.launch(pictures=photos()[:1]).pictures
    value = Session(subject.model, SIGNATURE).run({"image": np.float32(values).reshape(1, 12, 10, 3)})["scores"].item()
    assert {name: score for name, _, score in labels} == pytest.approx({"no": 1 - value, "yes": value}, abs=1e-4)
    with edit_manifest(phone.folder / "model") as content:
        content["model"]["inputs"][0]["image"] = None
    assert "Set samples.range" in phone.launch(pictures=photos()[:1]).failure


@pytest.mark.parametrize("form", ["stretched", "quantized"])
def test_mediapipe_reads_the_scaling_and_the_labels(rigs, tmp_path, form):
    tensor, _ = FORMS[form]
    settings = {} if tensor.quantization else {"range": [0, 1], "image": {"mean": [0.45], "std": [0.25]}}
    # Over metadata that says otherwise, since that is the harder file to write.
    _, first = converted(tmp_path / "first", picture_net(tensor).build(), ["a", "b", "c"], range=[0, 255])
    source, file = converted(tmp_path, first.read_bytes(), **settings)
    pixels = np.random.default_rng(0).integers(0, 256, tensor.shape[1:], np.uint8)
    Image.fromarray(pixels).save(tmp_path / "photo.png")
    printed = subprocess.check_output([rigs / "mediapipe/bin/python", "-c", MEDIAPIPE, file, tmp_path / "photo.png"])
    gain, offset = source.main_entry_point.inputs[0].image.scaling()
    scores = Session(file, SIGNATURE).run({"image": np.float32(pixels * gain + offset)[None]})["scores"].ravel()
    assert json.loads(printed) == pytest.approx(dict(zip(LABELS, scores, strict=True)), abs=1e-3)


def test_mediapipe_refuses_a_mean_for_each_channel_and_does_not_misread_it(rigs, tmp_path):
    _, file = converted(tmp_path, picture_net(FORMS["stretched"][0]).build(), range=[0, 1], image=IMAGENET)
    result = subprocess.run([rigs / "mediapipe/bin/python", "-c", MEDIAPIPE, file, ""], capture_output=True, text=True)
    assert "Per-channel image normalization is not available" in result.stderr
