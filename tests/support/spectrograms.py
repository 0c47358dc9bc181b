"""Settings for spectrograms, and what the real libraries compute with them.

Run this file with a Python that has librosa, torchaudio and transformers to record their results again. The recorded
ones are from librosa 0.11.0, torchaudio 2.11 and transformers 5.27.1.
"""

import json
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).with_name("spectrograms.npz")

_MEL = {"n_fft": 256, "hop_length": 100, "n_mels": 20}
TORCHAUDIO = {
    "torch defaults": {"MelSpectrogram": {}, "AmplitudeToDB": {}},
    "torch magnitudes": {
        "Spectrogram": {"n_fft": 150, "win_length": 101, "hop_length": 170, "pad": 7, "power": 1, "normalized": True},
        "AmplitudeToDB": {"stype": "magnitude", "top_db": 40},
    },
    "torch uncentred": {
        "Spectrogram": {"n_fft": 67, "hop_length": 200, "center": False, "power": 0.5, "normalized": "frame_length"}
    },
    "torch slaney": {
        "MelSpectrogram": _MEL
        | {"sample_rate": 8000, "f_min": 50, "f_max": 3000, "norm": "slaney", "mel_scale": "slaney"}
        | {"pad_mode": "constant", "window_fn": "torch.hamming_window"},
        "log": {"offset": 1e-6},
    },
    "torch mfcc": {"MFCC": {}},
    "torch log mfcc": {"MFCC": {"n_mfcc": 10, "norm": None, "log_mels": True, "melkwargs": _MEL}},
}
LIBROSA = {
    "librosa defaults": {"melspectrogram": {}, "power_to_db": {}},
    "librosa htk": {
        "melspectrogram": _MEL | {"sr": 16000, "n_fft": 255, "htk": True, "norm": None, "pad_mode": "reflect"},
        "power_to_db": {"ref": "np.max", "top_db": 50},
    },
    "librosa stft": {
        "stft": {"n_fft": 200, "win_length": 160, "window": "hamming", "center": False},
        "power": 1,
        "amplitude_to_db": {"ref": 2, "top_db": None},
    },
    "librosa mfcc": {"mfcc": {}},
    "librosa lifter": {"mfcc": _MEL | {"sr": 8000, "n_mfcc": 13, "lifter": 22, "fmin": 100, "fmax": 3500}},
}
_TF_MEL = {"num_mel_bins": 40, "sample_rate": 16000, "lower_edge_hertz": 20, "upper_edge_hertz": 4000}
TF_SIGNAL = {
    "tf odd window": {"stft": {"frame_length": 255, "frame_step": 128}, "power": 1},
    "tf defaults": {
        "stft": {"frame_length": 200, "frame_step": 80, "pad_end": True, "window_fn": "tf.signal.hamming_window"},
        "power": 2,
        "linear_to_mel_weight_matrix": {},
    },
    "tf no window": {"stft": {"frame_length": 90, "frame_step": 99, "fft_length": 150, "window_fn": None}, "power": 1},
    "tf mfcc": {
        "stft": {"frame_length": 480, "frame_step": 320},
        "power": 1,
        "linear_to_mel_weight_matrix": _TF_MEL,
        "log": {"offset": 1e-6},
        "mfccs_from_log_mel_spectrograms": {"count": 10},
    },
}
EXTRACTORS = {
    "Wav2Vec2FeatureExtractor": {},
    "WhisperFeatureExtractor": {"chunk_length": 1},
    "ASTFeatureExtractor": {"max_length": 12},
}


def clip():
    """A rising tone in noise. It ends in silence, which reaches every floor."""
    times = np.arange(1500)
    sound = 0.4 * np.sin(0.1 * times + 5e-4 * times**2) + np.random.RandomState(0).normal(0.01, 0.02, len(times))
    return np.pad(sound, (0, 500)).astype(np.float32)


def by_tf_signal(calls, waveforms):
    """Returns [batch, frames, bins]."""
    import tensorflow as tf

    stft = dict(calls["stft"])
    if stft.get("window_fn"):
        stft["window_fn"] = tf.signal.hamming_window
    x = tf.abs(tf.signal.stft(waveforms, **stft)) ** calls["power"]
    if (mel := calls.get("linear_to_mel_weight_matrix")) is not None:
        x = tf.tensordot(x, tf.signal.linear_to_mel_weight_matrix(num_spectrogram_bins=x.shape[-1], **mel), 1)
    if "log" in calls:
        x = tf.math.log(x + calls["log"]["offset"])
    if mfccs := calls.get("mfccs_from_log_mel_spectrograms"):
        x = tf.signal.mfccs_from_log_mel_spectrograms(x)[..., : mfccs["count"]]
    return x


def tf_signal_result(name):
    return by_tf_signal(TF_SIGNAL[name], clip()[None]).numpy()


def _by_torchaudio(calls):
    import torch
    import torchaudio

    x = torch.from_numpy(clip())
    for name, arguments in calls.items():
        window = {"window_fn": torch.hamming_window} if "window_fn" in arguments else {}
        if name == "log":
            x = torch.log(x + arguments["offset"])
        else:
            x = getattr(torchaudio.transforms, name)(**arguments | window)(x)
    return x.numpy()


def _by_librosa(calls):
    import librosa

    if "stft" in calls:
        x = np.abs(librosa.stft(clip(), **calls["stft"])) ** calls["power"]
    else:
        name = next(iter(calls))
        x = getattr(librosa.feature, name)(y=clip(), **calls[name])
    for name in calls.keys() & {"power_to_db", "amplitude_to_db"}:
        reference = {"ref": np.max} if calls[name].get("ref") == "np.max" else {}
        x = getattr(librosa, name)(x, **calls[name] | reference)
    return x


def _record():
    import transformers

    results = {name: _by_torchaudio(calls) for name, calls in TORCHAUDIO.items()}
    results |= {name: _by_librosa(calls) for name, calls in LIBROSA.items()}
    for name, arguments in EXTRACTORS.items():
        extractor = getattr(transformers, name)(**arguments)
        results[name] = extractor(clip(), sampling_rate=16000)[extractor.model_input_names[0]][0]
        settings = json.loads(extractor.to_json_string())
        results[f"{name} settings"] = json.dumps(
            {key: settings[key] for key in settings if np.size(settings[key]) == 1}
        )
    np.savez_compressed(RECORDED, **results)


if __name__ == "__main__":
    _record()
