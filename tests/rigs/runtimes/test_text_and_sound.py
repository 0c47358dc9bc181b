"""The nodes that compute a spectrogram or pool a text's vectors, on the apps' releases of the runtime."""

import json

import numpy as np
import pytest

from litepick.tflite.tested_forms import TESTED_RELEASES
from tests.sources.test_pooling import MODES, padded_rows, pooled
from tests.sources.test_spectrogram import CALLS, RECORDED, extended, passing_on, written
from tests.support.other_releases import Job
from tests.support.spectrograms import EXTRACTORS, TF_SIGNAL, clip
from tests.support.text_models import encoder

pytestmark = pytest.mark.rig


def assert_same_as_the_references(run_on, release, cases, tolerance):
    """Each case is an extended model, the path of its graph, and its rows."""
    runs = [(model, Job(path, rows, xnnpack)) for model, path, rows in cases for xnnpack in (True, False)]
    for (model, job), answers in zip(runs, run_on(release, [job for _, job in runs]), strict=True):
        assert not isinstance(answers, str), f"{job.model}: {answers}"
        for row, answer in zip(job.rows, answers, strict=True):
            for name, expected in model.run(row).items():
                allowed = tolerance * max(np.abs(expected).max(), 1)
                np.testing.assert_allclose(answer[name], expected, rtol=0, atol=allowed, err_msg=str(job.model))


@pytest.mark.parametrize("release", TESTED_RELEASES[:2])
def test_each_spectrogram_is_that_of_the_reference(run_on, tmp_path, release):
    described = CALLS | {name: {"library": "tf.signal", **calls} for name, calls in TF_SIGNAL.items()}
    settings = {name: {"spectrogram": calls | {"layout": "frequency_first"}} for name, calls in described.items()}
    settings |= {name: {"extractor": json.loads(str(RECORDED[f"{name} settings"]))} for name in EXTRACTORS}
    cases = []
    for name, options in settings.items():
        (folder := tmp_path / name).mkdir()
        model = extended(passing_on([-1] * (2 if name.startswith("Wav2Vec2") else 3)), folder, **options)
        sound = np.pad(clip(), (0, max(model.inputs[0].shape[1] - len(clip()), 0)))
        waveforms = np.stack([sound, np.zeros_like(sound)])
        cases.append((model, written(model, folder, waveforms.shape), [{"waveform": waveforms}]))
    assert_same_as_the_references(run_on, release, cases, 2e-4)


@pytest.mark.parametrize("release", TESTED_RELEASES[:2])
def test_each_mode_of_pooling_gives_the_embedding_of_the_reference(run_on, tmp_path, release):
    cases = []
    for mode in MODES:
        (folder := tmp_path / mode).mkdir()
        cases.append((*pooled(encoder(batch=2), folder, pooling=mode, normalize=True), padded_rows(4, batch=2)))
    assert_same_as_the_references(run_on, release, cases, 1e-5)
