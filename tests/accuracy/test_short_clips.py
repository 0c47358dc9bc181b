"""Rows that end in silence."""

import numpy as np
import pytest

from litepick.accuracy.short_clips import short_clips
from litepick.records.sound import Sound
from litepick.records.source import TensorSpec


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_each_clip_of_a_batch_loses_its_last_quarter(dtype):
    spec = TensorSpec(name="x", shape=[2, 4], dtype=dtype, sound=Sound(rate=8000))
    (row,) = short_clips([spec], [{"x": np.ones([2, 4], dtype)}], lambda row: row)
    assert (row["x"].tolist(), row["x"].dtype) == ([[1, 1, 1, 0]] * 2, dtype)
