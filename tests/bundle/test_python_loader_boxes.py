"""The Python loader's detections."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.support.pictures import turned
from tests.support.python_loader import HERE, loader
from tests.support.task_bundles import detector_bundle

PICTURE = Image.new("RGB", (200, 100))


def detect(root, picture=PICTURE, min_score=None, resize="stretch", **fields):
    with loader.LitepickModel(detector_bundle(root, HERE, resize, **fields), state=root) as model:
        return model.detect(picture, min_score)


def test_detections_come_best_first_with_names_and_clipped_boxes(tmp_path):
    expected = [("dog", 2, 0.875, (0, 0, 200, 100)), ("cat", 1, 0.625, (75, 25, 125, 50))]
    assert detect(tmp_path, label_offset=1) == expected


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        ({"min_score": 0}, ["cat", "background", "7"]),
        ({"min_score": 0, "count": "count"}, ["cat", "background"]),
        ({"min_score": 0.875}, ["cat"]),
        ({"labels": None}, ["1", "0"]),
    ],
)
def test_the_threshold_and_the_count_leave_detections_out(tmp_path, arguments, names):
    assert [detection.name for detection in detect(tmp_path, **arguments)] == names


@pytest.mark.parametrize(("resize", "crop_fraction"), [("stretch", 1), ("pad", 1), ("crop", 1), ("crop", 0.7)])
def test_a_box_drawn_on_the_picture_lands_where_the_model_saw_it(tmp_path, resize, crop_fraction):
    seen = np.zeros((32, 48))
    seen[8:16, 18:30] = 255  # the first of `BOXES`
    with loader.LitepickModel(detector_bundle(tmp_path, HERE, resize, crop_fraction), state=tmp_path) as model:
        for size in [(1300, 500), (610, 1000), (960, 640)]:
            picture = Image.new("RGB", size)
            box = model.detect(picture)[1].box
            picture.paste("white", tuple(map(round, box)))
            pixels = model.embed(picture).reshape(32, 48, 3)[..., 0]
            # Resizing blurs an edge that lies between two pixels by an eighth, and a corner by nearly a quarter.
            assert np.abs(pixels - seen).max() < 255 * 0.28
            stored = turned(picture, 6)
            assert model.detect(stored) == model.detect(ImageOps.exif_transpose(stored))


def test_a_crop_fraction_keeps_the_middle_of_the_largest_crop(tmp_path):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (100, 200, 3), np.uint8))
    expected = picture.resize((48, 32), Image.Resampling.BILINEAR, (62.5, 25, 137.5, 75))
    with loader.LitepickModel(detector_bundle(tmp_path, HERE, "crop", 0.5), state=tmp_path) as model:
        np.testing.assert_array_equal(model.prepare(picture=picture)["image"][0], expected)


def test_a_call_that_does_not_suit_a_detector_says_what_does(tmp_path):
    with loader.LitepickModel(detector_bundle(tmp_path, HERE, "pad"), state=tmp_path) as model:
        with pytest.raises(ValueError, match=r"takes a picture, as a Pillow image\. It was given a value of type str"):
            model.detect("cat.jpg")
        with pytest.raises(ValueError, match="Call `detect`"):
            model.classify(picture=PICTURE)
