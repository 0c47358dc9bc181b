"""Makes rows that end in silence, as the loaders make them from a short clip.

Samples that all fill the input have no such silence, whose spectrogram lies far below that of any recording.
"""

from collections.abc import Sequence

from litepick.accuracy.pushed_rows import Run
from litepick.records.rows import Row, spread_over
from litepick.records.source import TensorSpec

_MAX_ROWS = 8
_KEPT_SHARE = 0.75


def short_clips(inputs: list[TensorSpec], samples: Sequence[Row], run: Run) -> list[Row]:
    """Returns some of the samples with their ends silenced. The list is empty unless an input takes sound."""
    rows = []
    for spec in (spec for spec in inputs if spec.sound and not spec.quantization):
        length = max(spec.shape)
        for row in (samples[number] for number in spread_over(len(samples), _MAX_ROWS)):
            clips = row[spec.name].reshape(-1, length).copy()
            clips[:, round(_KEPT_SHARE * length) :] = 0
            rows.append(row | {spec.name: clips.reshape(spec.shape)})
    return [row for row in rows if run(row) is not None]
