import numpy as np
import pytest

from litepick.accuracy.warnings import sample_warnings
from tests.support.entry_points import entry_folder, entry_point_of
from tests.support.outputs import noise, rows, softmax, source_with

SCORES = softmax(3 * noise(80, 5))
ANSWERS = SCORES.argmax(axis=1)


def doubted(tmp_path, outputs, labels=None):
    source = source_with(tmp_path, rows(out=outputs, size=np.full((len(outputs), 2), 224.0)), labels)
    entry_point = entry_point_of(source)
    return sample_warnings(entry_folder(source), entry_point.samples, entry_point.roles)


def test_good_samples_raise_none(tmp_path):
    assert doubted(tmp_path, SCORES, ANSWERS) == []


@pytest.mark.parametrize(
    ("outputs", "labels", "message"),
    [
        (SCORES[:8], None, "only 8 of the samples"),
        (SCORES[:1], None, "only 1 of the samples"),
        (7 + 0.001 * noise(80, 3), None, "hardly vary"),
        (softmax(noise(80, 5) / 2 + [0, 0, 3, 0, 0]), None, "class 2 for every sample"),
        (np.where(SCORES > 0.9, np.nan, SCORES), None, "NaN"),
        (SCORES, (ANSWERS + 1) % 5, "gets only 0%"),
        (SCORES, ANSWERS + 3, "fit none of the model's outputs"),
        (SCORES[ANSWERS != 4], None, "class 4 (in 0)"),
        (softmax(9 * np.eye(3)[[0] * 300 + [1] * 100 + [2] * 40]), None, "of 'out': class 2 (in 40). A variant"),
        (noise(80, 1), noise(80, seed=1), "further from the samples' labels"),
    ],
)
def test_each_weakness_gets_one_warning(tmp_path, outputs, labels, message):
    (warning,) = doubted(tmp_path, outputs, labels)
    assert message in warning
