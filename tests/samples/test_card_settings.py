"""A model's card fills in the picture settings, and the user's own settings override it."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from litepick.config.samples import SampleSettings
from litepick.core.errors import SampleError
from litepick.core.layout import SourceFolder
from litepick.records.card import ModelCard, PictureCard
from litepick.records.rows import Rows
from litepick.samples.card_settings import with_card_defaults
from litepick.samples.prepare import prepare_samples
from litepick.stages import configure
from tests.support.graphs import SIGNATURE
from tests.support.samples import model_taking, spec

CROPPING = PictureCard(size=(8, 12), resize="crop", crop_fraction=0.5, mean=[0.5, 0.4, 0.3], std=[0.2, 0.25, 0.5])
INPUT = spec([1, 3, 8, 12])
PIXELS = np.random.default_rng(0).integers(0, 256, (40, 100, 3), np.uint8)


def prepared(tmp_path, samples=None, picture=CROPPING, **settings):
    """Returns the description of the input's picture, and the first row."""
    if samples is None:
        samples = tmp_path / "pictures"
        samples.mkdir(exist_ok=True)
        Image.fromarray(PIXELS).save(samples / "a.png")
    folder, card = SourceFolder(tmp_path / "source").entry_point(SIGNATURE), ModelCard(picture=picture)
    folder.root.mkdir(parents=True, exist_ok=True)
    folder.model.write_bytes(model_taking([INPUT]))
    filled = with_card_defaults(SampleSettings(**settings), card, str(samples))
    result = prepare_samples(str(samples), filled, [INPUT], folder, model=folder.model, class_names=None, card=card)
    return result.images["image"], Rows(folder.evaluation)[0]["image"]


def test_pictures_are_cropped_and_scaled_as_the_card_says(tmp_path):
    image, row = prepared(tmp_path)
    assert (image.resize, image.crop_fraction, image.mean, image.std) == ("crop", 0.5, CROPPING.mean, CROPPING.std)
    # The largest centred box with the input's proportions is 60 by 40, and half of each side is kept.
    middle = Image.fromarray(PIXELS).resize((12, 8), Image.Resampling.BILINEAR, box=(35, 10, 65, 30))
    expected = (np.asarray(middle) / 255 - CROPPING.mean) / CROPPING.std
    np.testing.assert_allclose(row[0], expected.transpose(2, 0, 1), atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "changes"),
    [
        ({"image": {"resize": "stretch"}}, {"resize": "stretch", "crop_fraction": 1}),
        ({"image": {"crop_fraction": 1}}, {"crop_fraction": 1}),
        ({"range": (0, 1)}, {}),
        ({"range": (-1, 1)}, {"range": (-1, 1), "mean": None, "std": None}),
        ({"range": (0, 255), "image": {"mean": [9]}}, {"range": (0, 255), "mean": [9], "std": None}),
    ],
)
def test_the_users_settings_override_the_card(tmp_path, settings, changes):
    assert prepared(tmp_path, **settings)[0] == prepared(tmp_path)[0].model_copy(update=changes)


def test_arrays_that_were_not_prepared_as_the_card_says_are_refused(tmp_path):
    np.save(tmp_path / "raw.npy", np.random.default_rng(0).uniform(0, 255, (4, 3, 8, 12)).astype(np.float32))
    with pytest.raises(SampleError, match="prepare arrays as the app will"):
        prepared(tmp_path, tmp_path / "raw.npy")


def test_resizing_that_the_loaders_cannot_do_needs_the_users_choice(tmp_path):
    picture = PictureCard(size=(8, 12), other_resizing="pads a picture")
    with pytest.raises(SampleError, match=r"own processor pads a picture.*samples\.image\.resize"):
        prepared(tmp_path, picture=picture)
    assert prepared(tmp_path, picture=picture, image={"resize": "pad"})[0].resize == "pad"


def test_stretching_before_a_crop_gets_the_nearest_settings(tmp_path):
    picture = PictureCard(size=(8, 12), other_resizing="stretches a picture", crop_fraction=0.875)
    with pytest.raises(SampleError, match=r"samples\.image\.resize=crop samples\.image\.crop_fraction=0\.875`"):
        prepared(tmp_path, picture=picture)
    assert prepared(tmp_path, picture=picture, image={"resize": "stretch"})[0].crop_fraction == 1


def test_a_crop_fraction_needs_a_crop():
    assert SampleSettings(image={"crop_fraction": 0.9}).image.resizing == "crop"
    with pytest.raises(ValueError, match="crop_fraction does not apply"):
        SampleSettings(image={"crop_fraction": 0.9, "resize": "pad"})


@pytest.mark.parametrize(
    ("sizes", "step", "expected"),
    [
        ([(30, 30), (48, 64), (24, 32)], 1, (800, 1066)),
        ([(64, 48)], 16, (1056, 800)),
        ([(10, 40)], 1, (333, 1333)),
        ([], 1, (800, 800)),
    ],
)
def test_an_open_size_follows_the_commonest_proportions(tmp_path, sizes, step, expected):
    for number, (height, width) in enumerate(sizes):
        Image.new("L", (width, height)).save(tmp_path / f"{number}.png")
    card = ModelCard(picture=PictureCard(shortest_edge=800, longest_edge=1333, size_step=step))
    assert with_card_defaults(SampleSettings(), card, str(tmp_path)).image.size == expected


def test_the_stretch_in_an_earlier_releases_file_is_not_the_users_choice(project):
    def resize():
        configure.run()
        return json.loads(Path("build/config/convert.json").read_text())["samples"]["image"]["resize"]

    project.edit("conf/samples.yaml", "resize: null", "resize: stretch")
    assert resize() == "stretch"
    project.edit("conf/samples.yaml", "  crop_fraction: null", "#")
    assert resize() is None
    project.edit("params.yaml", "overrides: [", "overrides: [samples.image.resize=stretch, ")
    assert resize() == "stretch"
