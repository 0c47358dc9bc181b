"""Makes up the rows that the gate adds to the samples: rows beyond their range, and rows between two classes."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from litepick.accuracy.borderline_rows import borderline_rows
from litepick.accuracy.pushed_rows import CALIBRATING_FACTOR, JUDGING_FACTOR, Pusher
from litepick.accuracy.short_clips import short_clips
from litepick.core.layout import EntryPointFolder
from litepick.records.rows import Row, Rows
from litepick.records.source import EntryPoint
from litepick.samples.hints import ModelHints
from litepick.samples.values import Bounds
from litepick.tflite.session import open_session


def write_stress_rows(
    folder: EntryPointFolder,
    entry_point: EntryPoint,
    stated_ranges: Mapping[str, Bounds],
    pushed: Path,
    borderline: Path,
) -> None:
    """Writes the rows for the source to answer to `pushed` and `borderline`, and more calibration rows to `folder`.

    The float graph picks the rows, since it is much quicker than the source. Call this in a `Worker`.
    """
    session = open_session(folder.model, entry_point.signature)
    samples, calibration = Rows(folder.evaluation), Rows(folder.calibration)
    shapes = {spec.name: spec.shape for spec in entry_point.outputs}

    def run(row: Row) -> Row | None:
        """Returns None for a row that fails, as with an index past a table's end or a value outside an op's domain."""
        try:
            outputs = session.run(row)
        except (RuntimeError, ValueError):
            return None
        if any(list(values.shape) != shapes[name] or np.isnan(values).any() for name, values in outputs.items()):
            return None
        return outputs

    hints = ModelHints(folder.model, entry_point.inputs)
    text = entry_point.text
    tokens = text.input_names if text else [spec.name for spec in entry_point.inputs if hints.table_rows(spec.name)]
    free_inputs = [spec for spec in entry_point.inputs if spec.name not in (*entry_point.samples.state, *tokens)]
    pusher = Pusher(free_inputs, samples, entry_point.roles, run, stated_ranges)
    Rows.write(pushed, pusher.rows(samples, JUDGING_FACTOR) + short_clips(free_inputs, samples, run))
    if rows := pusher.rows(calibration, CALIBRATING_FACTOR) + short_clips(free_inputs, calibration, run):
        Rows.write(folder.pushed_calibration, rows)
    Rows.write(borderline, borderline_rows(samples, Rows(folder.reference), entry_point.roles, run, tokens, text))
