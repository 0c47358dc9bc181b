"""Writes the made-up rows that the gate adds to the samples, with the source's own answers. It runs in the worker."""

import itertools
from collections.abc import Iterable, Mapping

import numpy as np

from litepick.accuracy.borderline_rows import borderline_rows
from litepick.accuracy.pushed_rows import CALIBRATING_FACTOR, JUDGING_FACTOR, Pusher
from litepick.core.layout import EntryPointFolder, StressFolder
from litepick.core.terminal import progress
from litepick.records.rows import Row, Rows
from litepick.records.source import EntryPoint
from litepick.samples.hints import ModelHints
from litepick.samples.values import Bounds
from litepick.sources.base import SourceModel
from litepick.tflite.session import open_session


def write_stress_rows(
    model: SourceModel, folder: EntryPointFolder, entry_point: EntryPoint, stated_ranges: Mapping[str, Bounds]
) -> None:
    """The float graph picks the rows, since it is much quicker than the source."""
    session = open_session(folder.model, entry_point.signature)
    samples, calibration = Rows(folder.evaluation), Rows(folder.calibration)
    shapes = {spec.name: spec.shape for spec in entry_point.outputs}

    def run(row: Row) -> Row | None:
        """A made-up row may hold an index past a table's end, or a value outside a function's domain."""
        try:
            outputs = session.run(row)
        except (RuntimeError, ValueError):
            return None
        are_sound = (list(each.shape) == shapes[name] and not np.isnan(each).any() for name, each in outputs.items())
        return outputs if all(are_sound) else None

    def write(stress: StressFolder, rows: Iterable[Row], title: str) -> None:
        rows = list(rows)
        answers = [_own_answer(model, row, shapes) for row in progress(rows, len(rows), title)] if rows else []
        if any(answers):
            Rows.write(stress.inputs, itertools.compress(rows, answers))
            Rows.write(stress.reference, filter(None, answers))

    hints = ModelHints(folder.model, entry_point.inputs)
    tokens = [spec.name for spec in entry_point.inputs if hints.table_rows(spec.name)]
    free_inputs = [spec for spec in entry_point.inputs if spec.name not in (*entry_point.samples.state, *tokens)]
    pusher = Pusher(free_inputs, samples, entry_point.roles, run, stated_ranges)
    write(folder.pushed, pusher.rows(samples, JUDGING_FACTOR), "Running rows beyond the samples' range")
    if rows := pusher.rows(calibration, CALIBRATING_FACTOR):
        Rows.write(folder.pushed_calibration, rows)
    blends = borderline_rows(samples, Rows(folder.reference), entry_point.roles, run, tokens)
    write(folder.borderline, blends, "Running rows between the classes")


def _own_answer(model: SourceModel, row: Row, shapes: dict[str, list[int]]) -> Row | None:
    """None for a row that the source refuses, as it may with checks that the converter drops."""
    try:
        outputs = {name: np.reshape(values, shapes[name]) for name, values in model.run(row).items()}
    except Exception:  # noqa: BLE001 - each framework has errors of its own
        return None
    return None if any(np.isnan(values).any() for values in outputs.values()) else outputs
