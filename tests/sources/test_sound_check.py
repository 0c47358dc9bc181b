"""What litepick assumes about a model's sound is checked against the source's answers."""

import numpy as np
import pytest

from litepick.core.errors import SampleError
from litepick.core.layout import SourceFolder
from litepick.records.rows import Rows
from litepick.records.sound import Sound
from tests.support.sounds import RATE, convert_with_sound, tone, tone_folders, tone_model


@pytest.fixture
def prepared(convert, tmp_path):
    def prepare(content, samples, **sound):
        (tmp_path / "model.tflite").write_bytes(content)
        return convert_with_sound(tmp_path / "model.tflite", samples, sound)

    return prepare


def sound_warnings(entry_point):
    return [warning for warning in entry_point.samples.warnings if "samples.sound" in warning]


def test_assumptions_that_the_answers_bear_out_are_recorded_and_said(prepared, tmp_path):
    entry_point = prepared(tone_model(), tone_folders(tmp_path / "set"))
    assert (entry_point.inputs[0].sound, entry_point.labels) == (Sound(rate=RATE), ["high", "low"])
    (warning,) = sound_warnings(entry_point)
    assert "8000 Hz with values from -1 to 1" in warning
    assert "secret" not in entry_point.model_dump_json()


def test_a_model_that_takes_integers_is_refused_until_its_scale_is_set(prepared, tmp_path):
    model, folder = tone_model(full_scale=32768), tone_folders(tmp_path / "set")
    with pytest.raises(SampleError, match=r"50% of the samples right on values from -1 to 1, and 100% on 16-bit"):
        prepared(model, folder, rate=RATE)
    entry_point = prepared(model, folder, rate=RATE, full_scale=32768)
    assert (entry_point.inputs[0].sound.full_scale, sound_warnings(entry_point)) == (32768, [])


def test_clips_that_fill_the_input_at_another_rate_are_refused(prepared, tmp_path):
    with pytest.raises(SampleError, match=r"does not show that it takes sound at 4000 Hz.*Set samples\.sound\.rate"):
        prepared(tone_model(), tone_folders(tmp_path / "set", rate=4000, seconds=0.2), full_scale=1)


def test_without_labels_the_scale_is_asked_for(prepared, tmp_path):
    folder = tone_folders(tmp_path / "set") / "low"
    with pytest.raises(SampleError, match=r"Set samples\.sound\.full_scale"):
        prepared(tone_model(), folder)
    assert prepared(tone_model(), folder, full_scale=1).inputs[0].sound == Sound(rate=RATE)


def test_a_tflites_metadata_gives_the_rate(prepared, tmp_path):
    entry_point = prepared(tone_model(stated_rate=RATE), tone_folders(tmp_path / "set", rate=44100))
    assert (entry_point.inputs[0].sound, sound_warnings(entry_point)) == (Sound(rate=RATE), [])


def test_arrays_describe_sound_only_if_its_rate_is_set(prepared, tmp_path):
    np.savez(tmp_path / "set.npz", x=[tone(500), tone(1500)])
    assert prepared(tone_model(), tmp_path / "set.npz").inputs[0].sound is None
    assert prepared(tone_model(), tmp_path / "set.npz", rate=RATE).inputs[0].sound == Sound(rate=RATE)


def test_clips_that_end_in_silence_judge_and_calibrate_too(prepared, tmp_path):
    entry_point = prepared(tone_model(), tone_folders(tmp_path / "set", 40))
    folder = SourceFolder(tmp_path / "source").entry_point(entry_point.signature)
    for rows in (Rows(folder.pushed.inputs), Rows(folder.pushed_calibration)):
        assert any(row["sound"][0, :600].any() and not row["sound"][0, 600:].any() for row in rows)


@pytest.mark.parametrize("rate", [RATE, 44100])
def test_a_rate_that_contradicts_the_model_gets_a_warning(prepared, tmp_path, rate):
    entry_point = prepared(tone_model(stated_rate=RATE), tone_folders(tmp_path / "set", rate=44100) / "low", rate=rate)
    assert any("the model is made for 8000" in warning for warning in sound_warnings(entry_point)) == (rate != RATE)
