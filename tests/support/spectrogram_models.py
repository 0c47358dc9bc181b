"""Models that compute their own spectrogram. Each builder runs in a `Worker`, and takes a folder."""

import numpy as np

from tests.support.source_models import described, keras_of
from tests.support.spectrograms import TF_SIGNAL, by_tf_signal, clip

_SAMPLES = {"x": np.stack([np.roll(clip(), 100 * number) for number in range(4)])}


def _saved_with_open_batch(folder, function):
    import tensorflow as tf

    traced = tf.function(function, [tf.TensorSpec([None, len(clip())], name="x")], autograph=False)
    tf.saved_model.save(tf.Module(), str(folder / "model"), traced)
    return described(folder / "model", _SAMPLES, {})


def tf_signal(folder):
    return _saved_with_open_batch(
        folder, lambda x: {name.replace(" ", "_"): by_tf_signal(calls, x) for name, calls in TF_SIGNAL.items()}
    )


def keras_layers(folder):
    keras = keras_of(3)
    x = keras.Input([len(clip())], name="x")
    mel = keras.layers.MelSpectrogram(400, 160, num_mel_bins=20, name="mel")(x)
    stft = keras.layers.STFTSpectrogram("magnitude", 128, 64, name="stft")(keras.layers.Reshape([-1, 1])(x))
    keras.Model(x, [mel, stft]).save(folder / "model.keras")
    return described(folder / "model.keras", _SAMPLES, {})


def complex_arithmetic(folder):
    import tensorflow as tf

    def function(x):
        spectrum = tf.signal.stft(x, 256, 128)
        mask = tf.cast(tf.sigmoid(tf.abs(spectrum)), tf.complex64)
        return {
            "power": tf.math.real(spectrum * tf.math.conj(spectrum)),
            "masked": tf.signal.irfft(spectrum * mask, [256]),
            "change": tf.math.imag(tf.transpose(spectrum[:, 1:] - spectrum[:, :-1], [0, 2, 1])),
            "joined": tf.cast(tf.concat([spectrum, -spectrum], 1), tf.float32),
            "phase": tf.cos(tf.math.angle(tf.signal.rfft(x, [2048])[:, 1:100])),
        }

    return _saved_with_open_batch(folder, function)
