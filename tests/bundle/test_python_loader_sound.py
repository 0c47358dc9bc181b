"""The Python loader's sound."""

import numpy as np
import pytest

from tests.support.python_loader import HERE, loader
from tests.support.task_bundles import RATE, SOUND_LENGTH, sound_bundle

RAMP = np.arange(-8, 8) / 8
STEREO = np.stack([RAMP * 1.5, RAMP * 0.5])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    root = tmp_path_factory.mktemp("sound")
    with loader.LitepickModel(sound_bundle(root, HERE), state=root) as model:
        yield model


@pytest.mark.parametrize(
    "samples",
    [RAMP, RAMP.tolist(), RAMP[None], STEREO, STEREO.T, np.int16(RAMP * 32768), (RAMP * 32768).astype(">i2")],
)
def test_every_form_of_a_sound_gives_the_same_input(model, samples):
    assert model.embed(samples, rate=RATE).tolist() == RAMP[:SOUND_LENGTH].tolist()


def test_a_short_sound_gets_silence_at_its_end(model):
    assert model.embed([0.25, 0.5], rate=RATE).tolist() == [0.25, 0.5] + [0] * (SOUND_LENGTH - 2)
    assert model.classify([0.25, 0.5], rate=RATE, top=1) == [("place 1", 1, 0.5)]


def test_an_input_of_integers_gets_its_own_scale(tmp_path):
    with loader.LitepickModel(sound_bundle(tmp_path, HERE, "int16", 32768), state=tmp_path) as model:
        assert model.embed([-1.0, 0.5, 1.0], rate=RATE)[:3].tolist() == [-32768, 16384, 32767]
        assert model.embed(np.int16([-32768, 1, 32767]), rate=RATE)[:3].tolist() == [-32768, 1, 32767]


@pytest.mark.parametrize(
    ("samples", "rate", "message"),
    [
        (RAMP, 44100, "takes 16000 samples per second, not 44100"),
        (RAMP, None, "as in rate=16000"),
        ([], RATE, "no samples"),
        ([0.0, np.nan], RATE, "NaN"),
        (RAMP * 32768, RATE, "reach 32768, and full scale is 1"),
        (np.int32([1, 2]), RATE, "not as int32"),
        (np.zeros((2, 4)), RATE, "which axis"),
        (np.zeros((40, 100)), RATE, "which axis"),
        (np.zeros((1, 2, 100)), RATE, "which axis"),
        ("yes.wav", RATE, "takes sound, as an array with 16000 samples per second"),
    ],
)
def test_sound_that_could_be_misread_is_refused(model, samples, rate, message):
    with pytest.raises(ValueError, match=message):
        model.classify(samples, rate=rate)


def test_a_call_for_another_kind_of_model_names_the_right_one(model):
    with pytest.raises(ValueError, match=r"not a detector\. Call `classify`"):
        model.detect(RAMP)
