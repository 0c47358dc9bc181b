"""Measuring a library's preprocessing. The processors here take the steps that timm and transformers take."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from litepick.records.card import PictureCard
from litepick.sources.hub.child.base import Refusal
from litepick.sources.hub.child.preprocessing import measure_preprocessing

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def scaled(picture, shortest, longest=10**6, step=1):
    factor = min(shortest / min(picture.size), longest / max(picture.size))
    return picture.resize([int(side * factor + 1e-6) // step * step for side in picture.size], Image.Resampling.BICUBIC)


def middle(picture, side):
    left, top = (picture.width - side) // 2, (picture.height - side) // 2
    return picture.crop((left, top, left + side, top + side))


def measured(resize, colors=lambda values: values / 255, channels=3):
    def preprocess(picture):
        return colors(np.atleast_3d(resize(picture))).astype(np.float32).transpose(2, 0, 1)

    return PictureCard(**measure_preprocessing(preprocess, channels))


def stretched(picture):
    return picture.resize((48, 32))


@pytest.mark.parametrize(("shortest", "side"), [(256, 224), (235, 224), (438, 384), (37, 32), (64, 64)])
def test_a_centre_crop_gives_its_exact_fraction(shortest, side):
    card = measured(lambda picture: middle(scaled(picture, shortest), side))
    assert card == PictureCard(size=(side, side), resize="crop", crop_fraction=round(side / shortest, 6))


@pytest.mark.parametrize(
    ("colors", "channels", "fields"),
    [
        (lambda values: (values / 255 - MEAN) / STD, 3, {"mean": MEAN, "std": STD}),
        (lambda values: values / 127.5 - 1, 3, {"range": (-1, 1)}),
        (lambda values: values[..., ::-1] / 255, 3, {"channels": "bgr"}),
        (lambda values: values, 1, {"channels": "grey", "range": (0, 255)}),
    ],
)
def test_the_scale_and_order_of_the_colours_are_found(colors, channels, fields):
    assert measured(stretched, colors, channels) == PictureCard(size=(32, 48), **fields)


def test_a_size_that_follows_the_picture_gives_its_edges():
    assert measured(lambda picture: scaled(picture, 200, 333)) == PictureCard(shortest_edge=200, longest_edge=333)
    assert measured(lambda picture: scaled(picture, 128, step=16)) == PictureCard(shortest_edge=128, size_step=16)
    assert measured(lambda picture: picture) == PictureCard()


def test_a_size_that_is_only_rounded_is_left_to_the_samples():
    assert measured(lambda picture: scaled(picture, min(picture.size), step=32)) == PictureCard()


def test_a_processor_that_scales_as_little_as_it_can_has_no_longest_edge():
    def as_depth_anything(picture):
        factor = min((518 / side for side in picture.size), key=lambda factor: abs(1 - factor))
        return picture.resize([round(side * factor / 14) * 14 for side in picture.size])

    assert measured(as_depth_anything) == PictureCard(shortest_edge=518, size_step=14)


@pytest.mark.parametrize(
    ("resize", "words"),
    [
        (
            lambda picture: middle(picture.resize((256, 256)), 224),
            "stretches a picture and then keeps the middle 87.5%",
        ),
        (lambda picture: middle(picture.resize((320, 256)), 224), "crops a picture by another rule"),
        (lambda picture: ImageOps.pad(picture, (64, 64), color="grey"), "pads a picture"),
        (lambda picture: scaled(picture, 64).crop((0, 0, 64, 64)), "away from its centre"),
    ],
)
def test_resizing_that_the_loaders_cannot_do_is_described(resize, words):
    assert words in measured(resize).other_resizing


def test_the_share_that_is_kept_after_stretching_is_found():
    assert measured(lambda picture: middle(picture.resize((256, 256)), 224)).crop_fraction == 0.875


def test_colours_that_are_not_just_scaled_are_refused():
    with pytest.raises(Refusal, match="more than a mean and a deviation"):
        measured(stretched, lambda values: np.sqrt(values / 255))
