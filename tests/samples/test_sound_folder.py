import sys

import numpy as np
import pytest

from litepick.config.samples import SampleSettings
from litepick.core.errors import SampleError
from litepick.project.first_look import what_is_missing
from litepick.records.card import ModelCard
from litepick.records.sound import Sound
from litepick.samples.reading import open_samples, sample_shapes
from tests.support.samples import prepare, spec
from tests.support.sounds import LENGTH, RATE, save, tone, tone_folders, tone_model

WAVEFORM = spec([1, LENGTH], name="sound")
STATED = {"rate": RATE}
TONE = tone(440)

# Each form has its values, its rate, the options for saving it, and the error that its precision allows.
FORMS = {
    "16.wav": (TONE, RATE, {}, 1e-4),
    "8 bits.wav": (TONE, RATE, {"subtype": "PCM_U8"}, 1e-2),
    "24.WAV": (TONE, RATE, {"subtype": "PCM_24"}, 1e-6),
    "32 é.wav": (TONE, RATE, {"subtype": "PCM_32"}, 1e-6),
    "float.wav": (TONE, RATE, {"subtype": "FLOAT"}, 1e-6),
    "extensible.wav": (TONE, RATE, {"format": "WAVEX", "subtype": "PCM_24"}, 1e-6),
    "stereo.wav": (np.stack([1.5 * TONE, 0.5 * TONE], 1), RATE, {}, 1e-4),
    "cd.FLAC": (np.stack([tone(440, 44100)] * 2, 1), 44100, {}, 2e-3),
    "slow.wav": (tone(440, 4000), 4000, {}, 2e-3),
    "iphone.caf": (TONE, RATE, {}, 1e-4),
    "sun.au": (TONE, RATE, {}, 1e-4),
    "really a flac.wav": (TONE, RATE, {"format": "FLAC"}, 1e-4),
}


def waveforms(tmp_path, folder, waveform=WAVEFORM, **sound):
    return prepare(tmp_path, folder, waveform, sound=STATED | sound).judging("sound")


def opened(folder, waveform=WAVEFORM, card=None, **sound):
    return open_samples(str(folder), SampleSettings(sound=sound), [waveform], ModelCard(sound=card))


@pytest.mark.parametrize("name", FORMS)
def test_sound_as_people_save_it_gives_the_same_waveform(tmp_path, name):
    values, rate, options, tolerance = FORMS[name]
    found = prepare(tmp_path, save(tmp_path / "set" / name, values, rate, **options), WAVEFORM, sound=STATED)
    np.testing.assert_allclose(found.judging("sound"), [TONE], atol=tolerance)
    assert found.info.warnings == []


@pytest.mark.parametrize("size", [0x7FFFF000, 0xFFFFFFFF], ids=["espeak-ng", "ffmpeg"])
def test_a_file_that_was_written_to_a_pipe_is_not_taken_for_cut_short(tmp_path, size):
    file = save(tmp_path / "set" / "a.wav", TONE) / "a.wav"
    content, placeholder = file.read_bytes(), size.to_bytes(4, "little")
    file.write_bytes(content[:4] + placeholder + content[8:40] + placeholder + content[44:])
    np.testing.assert_allclose(waveforms(tmp_path, file.parent), [TONE], atol=1e-4)


def test_a_flac_file_that_states_no_length_reads_as_any_other(tmp_path):
    file = save(tmp_path / "set" / "a.flac", TONE) / "a.flac"
    content = file.read_bytes()
    file.write_bytes(content[:22] + bytes(20) + content[42:])  # the number of samples, and their checksum
    np.testing.assert_allclose(waveforms(tmp_path, file.parent), [TONE], atol=1e-4)
    assert sample_shapes(str(file.parent), SampleSettings(sound=STATED), [spec([1, -1])]) == {"image": [1, LENGTH]}


@pytest.mark.parametrize("name", ["a.m4a", "a.3gp", "a.webm"])
def test_a_recording_that_cannot_be_read_is_not_taken_for_a_missing_picture(tmp_path, name):
    (tmp_path / name).write_bytes(bytes(100))
    with pytest.raises(SampleError, match="Use WAV or FLAC"):
        opened(tmp_path, rate=RATE)


def test_a_file_that_counts_its_header_as_sound_is_not_taken_for_cut_short(tmp_path):
    file = save(tmp_path / "set" / "a.wav", TONE) / "a.wav"
    content = file.read_bytes()
    file.write_bytes(content[:40] + len(content).to_bytes(4, "little") + content[44:])
    np.testing.assert_allclose(waveforms(tmp_path, file.parent), [TONE], atol=1e-4)


def test_resampling_leaves_out_what_the_models_rate_cannot_hold(tmp_path):
    folder = save(tmp_path / "set" / "a.wav", tone(440, 48000) + tone(7000, 48000, loudness=0.3), 48000)
    np.testing.assert_allclose(waveforms(tmp_path, folder), [TONE], atol=2e-3)


def test_a_short_clip_gets_silence_at_its_end(tmp_path):
    found = waveforms(tmp_path, save(tmp_path / "set" / "a.wav", TONE[:500]))
    np.testing.assert_allclose(found[0], [*TONE[:500], *[0] * 300], atol=1e-4)


def test_a_long_clip_loses_its_end_and_only_the_terminal_names_it(tmp_path, capsys):
    folder = save(tmp_path / "set" / "secret.wav", np.concatenate([TONE, np.full(9000, 0.5)]))
    found = prepare(tmp_path, folder, WAVEFORM, sound=STATED)
    np.testing.assert_allclose(found.judging("sound"), [TONE], atol=1e-4)
    (warning,) = found.info.warnings
    assert warning.startswith("Cut the end off 1 of the clips") and "secret" not in warning
    assert "secret.wav" in "".join(capsys.readouterr())


def test_bad_files_are_left_out_and_only_the_terminal_names_them(tmp_path, capsys):
    folder = save(tmp_path / "set" / "good.wav", TONE)
    (folder / "text.wav").write_text("This is no sound.")
    (folder / "nothing.wav").touch()
    save(folder / "header.wav", TONE[:0])
    save(folder / "nan.wav", TONE * np.nan, subtype="FLOAT")
    save(folder / "integers.wav", TONE * 32768, subtype="FLOAT")
    save(folder / "crawling.wav", TONE, 1)
    for name in ("cut.wav", "cut.flac"):
        file = save(folder / name, TONE) / name
        file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    found = prepare(tmp_path, folder, WAVEFORM, sound=STATED)
    assert found.info.evaluation_rows == 1
    assert found.info.warnings == ["Left out 8 of the sound files as unreadable. build/logs/convert.log names them."]
    shown = " ".join("".join(capsys.readouterr()).split())
    assert all(part in shown for part in ("cut.wav (cut short)", "nothing.wav (empty)", "header.wav (empty)"))


def test_a_folder_with_no_readable_sound_is_refused(tmp_path):
    (tmp_path / "a.wav").write_text("This is no sound.")
    with pytest.raises(SampleError, match=r"cannot be read, such as a.wav \(Format not recognised\)"):
        opened(tmp_path, rate=RATE)


def test_the_layout_of_speech_commands_reads_as_a_clean_set_does(tmp_path):
    clean, folder = (tone_folders(tmp_path / name, 3) for name in ("clean", "commands"))
    save(folder / "_background_noise_" / "dishes.wav", tone(100, seconds=3))
    save(folder / ".cache" / "a.wav", TONE)
    for name in ("README.md", "LICENSE", "testing_list.txt", "cover.png", "low/._secret0.wav", "low/.DS_Store"):
        (folder / name).write_text("stray")
    expected, found = (prepare(path, path, WAVEFORM, classes=2, sound=STATED) for path in (clean, folder))
    assert (found.class_names, found.info) == (["high", "low"], expected.info)
    assert found.labelled("sound") == expected.labelled("sound")


def test_short_clips_of_background_noise_are_a_class(tmp_path):
    save(tone_folders(tmp_path, 1) / "_background_noise_" / "a.wav", TONE)
    assert opened(tmp_path).known_labels == {"_background_noise_", "high", "low"}


def test_the_rate_comes_from_the_setting_then_the_card_then_clips_that_fill_the_input(tmp_path):
    save(tone_folders(tmp_path, 1) / "low" / "cd.wav", tone(500, 44100), 44100)
    inputs = [opened(tmp_path, card=Sound(rate=4000), rate=2000), opened(tmp_path, card=Sound(rate=4000))]
    found = [(samples.input.sound.rate, samples.input.is_rate_assumed) for samples in (*inputs, opened(tmp_path))]
    assert found == [(2000, False), (4000, False), (RATE, True)]


@pytest.mark.parametrize(("rate", "length"), [(44100, LENGTH), (RATE, -1), (RATE, 2 * LENGTH)])
def test_a_common_rate_alone_is_no_evidence(tmp_path, rate, length):
    with pytest.raises(SampleError, match=f"Set samples.sound.rate .* Most of the files have {rate}"):
        opened(tone_folders(tmp_path, 2, rate=rate), spec([1, length]))


@pytest.mark.parametrize(
    ("dtype", "quantization", "stated", "factor"),
    [
        ("float32", None, {"full_scale": 32768}, 32768),
        ("int16", None, {}, 32768),
        ("int8", (1 / 128, 0), {}, 128),
        ("int8", (256, 0), {}, 128),
    ],
)
def test_the_waveform_has_the_inputs_scale(tmp_path, dtype, quantization, stated, factor):
    folder = save(tmp_path / "set" / "a.wav", TONE, subtype="FLOAT")
    found = waveforms(tmp_path, folder, spec([1, LENGTH], dtype, quantization, "sound"), **stated)
    np.testing.assert_allclose(found, [TONE * factor], atol=0.51)


@pytest.mark.parametrize("shape", [[LENGTH], [1, LENGTH, 1], [1, 1, LENGTH], [2, LENGTH]])
def test_a_waveform_may_have_other_axes_of_one_and_a_batch(tmp_path, shape):
    found = prepare(tmp_path, tone_folders(tmp_path / "set", 2), spec(shape), sound=STATED)
    assert list(found.evaluation[0]["image"].shape) == shape and found.judging().size == 4 * LENGTH


def test_an_open_length_holds_all_but_the_rare_long_clips(tmp_path):
    for number, seconds in enumerate([0.05] * 20 + [0.1] * 20 + [5]):
        save(tmp_path / f"{number}.wav", tone(440, 16000, seconds), 16000)
    assert sample_shapes(str(tmp_path), SampleSettings(sound=STATED), [spec([1, -1])]) == {"image": [1, LENGTH]}


@pytest.mark.parametrize(
    ("shape", "advice"), [([1, 49, 10, 1], "model.spectrogram"), ([1, 800, 2], "one channel"), ([1], "model.shapes")]
)
def test_an_input_that_is_no_waveform_is_refused(tmp_path, shape, advice):
    with pytest.raises(SampleError, match=advice):
        opened(save(tmp_path / "a.wav", TONE), spec(shape), rate=RATE)


def test_arrays_on_another_scale_than_the_apps_are_refused(tmp_path):
    np.savez(tmp_path / "set.npz", x=[TONE * 32768])
    with pytest.raises(SampleError, match=r"set samples\.sound\.full_scale"):
        prepare(tmp_path, tmp_path / "set.npz", WAVEFORM, sound=STATED)


def test_a_missing_soundfile_is_named(tmp_path, monkeypatch):
    save(tmp_path / "a.wav", TONE)
    monkeypatch.setitem(sys.modules, "soundfile", None)
    with pytest.raises(SampleError, match=r"pip install 'litepick\[sound\]'"):
        opened(tmp_path)


def test_init_asks_for_no_pixel_range(tmp_path):
    model = tmp_path / "model.tflite"
    model.write_bytes(tone_model(shape=[1, LENGTH, 1]))
    assert what_is_missing(str(model), str(tone_folders(tmp_path / "set", 1))) == []


def test_a_rate_that_contradicts_a_feature_extractor_is_refused(tmp_path):
    card = ModelCard(sound=Sound(rate=RATE), feature_extractor={"sampling_rate": RATE})
    origin = str(tone_folders(tmp_path, 1, rate=44100))
    assert open_samples(origin, SampleSettings(sound=STATED), [WAVEFORM], card).input.sound.rate == RATE
    with pytest.raises(SampleError, match="is 44100, but the model's feature extractor takes 8000"):
        open_samples(origin, SampleSettings(sound={"rate": 44100}), [WAVEFORM], card)
