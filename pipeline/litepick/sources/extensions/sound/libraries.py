"""Turns `model.spectrogram` into steps, by the conventions of the library that it names."""

import math

import numpy as np

from litepick.config import spectrogram as calls
from litepick.core.errors import ConfigError
from litepick.records.rows import Array
from litepick.sources.extensions.sound.filters import cosine_transform, mel_filters, window
from litepick.sources.extensions.sound.steps import (
    Features,
    Frames,
    LimitRange,
    Logarithm,
    Project,
    Scale,
    Shift,
    Spectrum,
    Standardize,
    Step,
    SubtractMaximum,
)

_VARIANCE_EPSILON = 1e-10  # keeps a silent clip from being divided by zero
_SYMMETRIC_WINDOWS = {"np.hanning": "hann", "np.hamming": "hamming"}
# torchaudio has these three built in.
_TORCH_MIN_AMPLITUDE, _TORCH_MFCC_TOP_DB, _TORCH_MFCC_LOG_OFFSET = 1e-10, 80, 1e-6


def described_features(settings: calls.TfSignal | calls.Torchaudio | calls.Librosa) -> Features:
    match settings:
        case calls.TfSignal():
            steps, rate = _tf_signal(settings)
        case calls.Torchaudio():
            steps, rate = _torchaudio(settings)
        case calls.Librosa():
            steps, rate = _librosa(settings)
    if settings.standardize:
        steps.append(Standardize(_VARIANCE_EPSILON))
    if settings.normalize:
        steps += [Shift(-settings.normalize.mean), Scale(1 / settings.normalize.std)]
    return Features(steps, rate, settings.length, settings.layout == "time_first" if settings.layout else None)


def _tf_signal(settings: calls.TfSignal) -> tuple[list[Step], int | None]:
    stft, mel = settings.stft, settings.linear_to_mel_weight_matrix
    assert stft is not None
    size = stft.fft_length or 1 << (stft.frame_length - 1).bit_length()
    # tf.signal's "periodic" window is symmetric if its length is odd.
    taper = window(stft.window_fn, stft.frame_length, periodic=stft.frame_length % 2 == 0)[:size]
    frames = Frames(size, stft.frame_step, covered=1 if stft.pad_end else stft.frame_length)
    steps: list[Step] = [frames, Scale(np.pad(taper, (0, size - len(taper)))), Spectrum(settings.power)]
    bins = size // 2 + 1
    if mel:
        if mel.num_spectrogram_bins not in (None, bins):
            raise ConfigError(
                f"model.spectrogram: num_spectrogram_bins is {mel.num_spectrogram_bins}, but an FFT of {size} values "
                f"gives {bins} bins. Check it and stft.fft_length."
            )
        frequencies, band = np.linspace(0, mel.sample_rate / 2, bins), (mel.lower_edge_hertz, mel.upper_edge_hertz)
        steps.append(Project(mel_filters(frequencies, mel.num_mel_bins, band, straight_in_mels=True)))
        bins = mel.num_mel_bins
    steps += _logarithm(settings.log)
    if mfccs := settings.mfccs_from_log_mel_spectrograms:
        steps.append(Project(cosine_transform(bins, mfccs.count or bins, None) / math.sqrt(2 * bins)))
    return steps, mel.sample_rate if mel else None


def _torchaudio(settings: calls.Torchaudio) -> tuple[list[Step], int | None]:
    if mfcc := settings.MFCC:
        mel = mfcc.melkwargs or calls.TorchMelArguments()
        steps = _torch_mel_spectrogram(mel, mfcc.sample_rate)
        if mfcc.log_mels:
            steps += [Shift(_TORCH_MFCC_LOG_OFFSET), Logarithm()]
        else:
            steps += _decibels(10, _TORCH_MIN_AMPLITUDE, _TORCH_MFCC_TOP_DB)
        return [*steps, Project(cosine_transform(mel.n_mels, mfcc.n_mfcc, mfcc.norm))], mfcc.sample_rate
    rate = None
    if settings.MelSpectrogram:
        rate = settings.MelSpectrogram.sample_rate
        steps = _torch_mel_spectrogram(settings.MelSpectrogram, rate)
    else:
        assert settings.Spectrogram is not None
        steps = _torch_spectrogram(settings.Spectrogram)
    if to_db := settings.AmplitudeToDB:
        steps += _decibels(10 if to_db.stype == "power" else 20, _TORCH_MIN_AMPLITUDE, to_db.top_db)
    return steps + _logarithm(settings.log), rate


def _torch_spectrogram(call: calls.TorchSpectrogram) -> list[Step]:
    window_length = call.win_length or call.n_fft
    taper = _centred_window(call.window_fn, window_length, call.n_fft)
    if call.normalized:
        taper = taper / (math.sqrt(call.n_fft) if call.normalized == "frame_length" else np.linalg.norm(taper))
    hop = call.hop_length or max(window_length // 2, 1)
    return [_centred_frames(call, hop, call.pad), Scale(taper), Spectrum(call.power)]


def _torch_mel_spectrogram(call: calls.TorchMelArguments, rate: int) -> list[Step]:
    frequencies, band = np.linspace(0, rate // 2, call.n_fft // 2 + 1), (call.f_min, call.f_max or rate // 2)
    filters = mel_filters(frequencies, call.n_mels, band, scale=call.mel_scale, equal_areas=call.norm == "slaney")
    return [*_torch_spectrogram(call), Project(filters)]


def _librosa(settings: calls.Librosa) -> tuple[list[Step], int | None]:
    if mfcc := settings.mfcc:
        matrix, to_db = cosine_transform(mfcc.n_mels, mfcc.n_mfcc, mfcc.norm), calls.LibrosaPowerToDb()
        if mfcc.lifter:
            matrix = matrix * (1 + mfcc.lifter / 2 * np.sin(np.pi * np.arange(1, matrix.shape[1] + 1) / mfcc.lifter))
        steps = _librosa_mel_spectrogram(mfcc, mfcc.mel_norm)
        return [*steps, *_decibels(10, to_db.amin, to_db.top_db), Project(matrix)], mfcc.sr
    rate = None
    if mel := settings.melspectrogram:
        steps, rate = _librosa_mel_spectrogram(mel, mel.norm), mel.sr
    else:
        assert settings.stft is not None and settings.power is not None
        steps = _librosa_stft(settings.stft, settings.power)
    for multiplier, call in ((10, settings.power_to_db), (20, settings.amplitude_to_db)):
        if call:
            steps += _decibels(multiplier, call.amin, call.top_db)
            steps.append(
                SubtractMaximum() if call.ref == "max" else Shift(-multiplier * math.log10(max(call.ref, call.amin)))
            )
    return steps + _logarithm(settings.log), rate


def _librosa_stft(call: calls.LibrosaStft, power: float) -> list[Step]:
    window_length = call.win_length or call.n_fft
    frames = _centred_frames(call, call.hop_length or max(window_length // 4, 1))
    return [frames, Scale(_centred_window(call.window, window_length, call.n_fft)), Spectrum(power)]


def _librosa_mel_spectrogram(call: calls.LibrosaMelArguments, norm: str | None) -> list[Step]:
    frequencies, band = np.fft.rfftfreq(call.n_fft, 1 / call.sr), (call.fmin, call.fmax or call.sr / 2)
    filters = mel_filters(frequencies, call.n_mels, band, scale="htk" if call.htk else "slaney", equal_areas=bool(norm))
    return [*_librosa_stft(call, call.power), Project(filters)]


def _centred_frames(call: calls.TorchSpectrogram | calls.LibrosaStft, hop: int, zeros: int = 0) -> Frames:
    margin = call.n_fft // 2 if call.center else 0
    if call.pad_mode == "reflect":
        return Frames(call.n_fft, hop, covered=call.n_fft, zeros=zeros, reflected=margin)
    return Frames(call.n_fft, hop, covered=call.n_fft, zeros=zeros + margin)


def _centred_window(name: str, length: int, size: int) -> Array:
    if length > size:
        raise ConfigError(f"model.spectrogram: win_length is {length}, which is more than n_fft ({size}). Check both.")
    before = (size - length) // 2
    taper = window(_SYMMETRIC_WINDOWS.get(name, name), length, periodic=name not in _SYMMETRIC_WINDOWS)
    return np.pad(taper, (before, size - length - before))


def _decibels(multiplier: int, floor: float, top_db: float | None) -> list[Step]:
    steps: list[Step] = [Logarithm(floor), Scale(multiplier / math.log(10))]
    return steps if top_db is None else [*steps, LimitRange(top_db)]


def _logarithm(call: calls.Log | None) -> list[Step]:
    return [Shift(call.offset), Logarithm(call.floor)] if call else []
