import numpy as np
import pytest

from litepick.core.errors import SampleError
from litepick.tflite import metadata
from litepick.tflite.reader import read_graph
from tests.support.graphs import build_model
from tests.support.pictures import IMAGENET, photos, picture_net
from tests.support.samples import prepare, spec

RGB = spec([1, 6, 5, 3])
UNIT = np.random.default_rng(0).random((20, 6, 5, 3), np.float32)


def stating(tensor, mean, std):
    """A model whose metadata has this normalisation."""
    notes = [metadata.TensorNote("image", metadata.Pixels([mean], [std], "rgb"))], [metadata.TensorNote("scores")]
    content = metadata.with_notes(read_graph(picture_net(tensor).build()), "tiny", 0, *notes)
    return build_model([picture_net(tensor)], {metadata.NAME: content})


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "photos").mkdir()
    photos()[0].save(tmp_path / "photos" / "only.png")
    return tmp_path / "photos"


@pytest.mark.parametrize(
    ("arrays", "settings", "fits"),
    [
        ((UNIT - IMAGENET["mean"]) / IMAGENET["std"], {"range": [0, 1], "image": IMAGENET}, True),
        (UNIT, {"range": [0, 1], "image": IMAGENET}, False),
        (UNIT, {"range": [0, 1], "image": {"channels": "rgb"}}, True),
        (UNIT, {"range": [-1, 1], "image": {"channels": "rgb"}}, False),
        (UNIT * 2 - 1, {"range": [0, 1], "image": {"channels": "rgb"}}, False),
    ],
)
def test_arrays_are_held_against_what_the_loaders_make_of_a_picture(tmp_path, arrays, settings, fits):
    np.save(tmp_path / "x.npy", arrays)
    warnings = prepare(tmp_path, tmp_path / "x.npy", RGB, **settings).info.warnings
    assert ["in the app, but the samples run from" in warning for warning in warnings] == ([] if fits else [True])


def test_arrays_that_do_not_fit_the_models_own_range_are_refused(tmp_path):
    np.save(tmp_path / "x.npy", UNIT)
    with pytest.raises(SampleError, match=r"as -0\.992 to 1 in the app, but the samples run from"):
        prepare(tmp_path, tmp_path / "x.npy", RGB, model=stating(RGB, 127, 128))


def test_a_range_that_contradicts_the_model_gets_a_warning(tmp_path, folder):
    model = stating(RGB, 127, 128)
    (warning,) = prepare(tmp_path, folder, RGB, model=model, range=[0, 1]).info.warnings
    assert "as 0 to 1, but by its metadata or its first step the model takes -0.992 to 1." in warning
    assert prepare(tmp_path, folder, RGB, model=model, range=[-1, 1]).info.warnings == []


@pytest.mark.parametrize(("mean", "std"), [(0, 1), (128, 128)])
def test_a_quantized_input_gets_plain_pixels_whether_its_metadata_speaks_of_stored_or_real_values(
    tmp_path, folder, mean, std
):
    tensor = spec(RGB.shape, "uint8", (1 / 128, 128))
    found = prepare(tmp_path, folder, tensor, model=stating(tensor, mean, std))
    np.testing.assert_allclose(found.images["image"].scaling(), [[1 / 128] * 3, [-1] * 3])
