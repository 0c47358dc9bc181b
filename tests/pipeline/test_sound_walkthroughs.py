import sys
import sysconfig

import numpy as np
import pytest
from scipy.signal import chirp

from litepick.bundle.loaders.python.model import LitepickModel
from tests.support.manual import follow
from tests.support.projects import Project
from tests.support.sounds import save

PROGRAMS = sysconfig.get_path("scripts")
RATE = 16000
WORDS = {"no": (3000, 300), "yes": (300, 3000)}  # each word is a sweep between two frequencies

# Both models tell the words apart by whether the low bands are loud early or late.
MODELS = """
import keras, numpy

def save(name, layers, shape):
    first, second = (numpy.linspace(-1, 1, size) for size in shape)
    model = keras.Sequential([*layers, keras.layers.Flatten(), keras.layers.Dense(2, "softmax", use_bias=False)])
    model.set_weights([numpy.outer(first, second).reshape(-1, 1) * [-0.02, 0.02]])
    model.save(name)

mel = keras.layers.MelSpectrogram(512, 320, num_mel_bins=32, max_freq=4000)
save("keywords.keras", [keras.Input([16000], name="waveform"), mel], (32, 51))
save("log_mel.keras", [keras.Input([49, 40])], (49, 40))
"""


def spoken(word, seed):
    random, (start, end) = np.random.default_rng(seed), WORDS[word]
    return random.uniform(0.1, 0.8) * chirp(np.arange(RATE) / RATE, start, 1, end) + random.normal(0, 0.01, RATE)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    Project(folder).run(sys.executable, "-c", MODELS)
    for word in WORDS:
        for seed in range(20):
            save(folder / "clips" / word / f"{seed}.wav", spoken(word, seed), RATE)
    save(folder / "recording.wav", np.stack([spoken("yes", 99)[:15000]] * 2, axis=1), RATE)
    return folder


@pytest.mark.slow
def test_a_model_that_takes_a_waveform(folder):
    printed = follow("A model that takes a waveform", folder, PROGRAMS, "sound.md")
    assert "The model is taken to expect sound at 16000 Hz with values from -1 to 1" in printed
    assert "Sound for waveform: one channel at 16,000 Hz" in (folder / "keywords/build/review/summary.md").read_text()
    assert printed.splitlines()[-1] == "yes"


@pytest.mark.slow
def test_a_model_that_takes_a_spectrogram(folder):
    follow("A model that takes a spectrogram", folder, PROGRAMS, "sound.md")
    with LitepickModel(folder / "commands/dist/linux", state=folder / "state") as model:
        assert [model.classify(spoken(word, 99), rate=RATE)[0].name for word in WORDS] == list(WORDS)
        with pytest.raises(ValueError, match=r"16,?000"):
            model.classify(spoken("yes", 99), rate=44100)
