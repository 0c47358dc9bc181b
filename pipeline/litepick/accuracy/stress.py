"""Judges a file on the made-up rows that show what the samples cannot: see `pushed_rows` and `borderline_rows`."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from litepick.accuracy.arithmetic import rms
from litepick.accuracy.comparison import Comparison
from litepick.accuracy.measures.classes import AnswersMeasure
from litepick.accuracy.measures.measure import Measure
from litepick.config.accuracy import AccuracySettings
from litepick.core.wording import percent
from litepick.records.rows import Row

# This share of the pushed rows, the worst ones, is compared with as many of the worst samples.
_WORST_SHARE = 0.25
_MAX_ERROR_GROWTH = 3  # the error on those pushed rows may be this many times the error on those samples


class StressRow(NamedTuple):
    output: Row
    reference: Row
    inputs: Row


class Stress(NamedTuple):
    pushed: Iterable[StressRow] = ()
    borderline: Iterable[StressRow] = ()


def add_stress(comparison: Comparison, stress: Stress) -> dict[Measure, list[float]]:
    """Adds the stress rows, which must come after the samples. Returns each measure's errors on the pushed rows."""
    for row in stress.borderline:
        pair = comparison.pair(*row)
        for measure in comparison.measures:
            measure.add_borderline(pair)
    errors: dict[Measure, list[float]] = {measure: [] for measure in comparison.measures}
    for row in stress.pushed:
        pair = comparison.pair(*row)
        for measure in comparison.measures:
            errors[measure].append(measure.pushed_error(pair))
            if isinstance(measure, AnswersMeasure):
                measure.note_answers(pair)
    return errors


def clipping(measure: Measure, pushed_errors: list[float], limits: AccuracySettings) -> Iterator[str]:
    """Yields a problem if the error grows beyond the samples' range, as it does with clipping but not with rounding."""
    if not pushed_errors or (tolerance := measure.tolerance(limits)) is None:
        return
    count = max(round(len(pushed_errors) * _WORST_SHARE), 1)
    beyond, within = (
        rms(np.sort(errors_by_row)[-count:]) / measure.row_scale
        for errors_by_row in (pushed_errors, measure.row_errors)
    )
    if beyond > max(tolerance, _MAX_ERROR_GROWTH * within):
        yield (
            f"on inputs beyond the samples' range, {measure.name!r} is off by {percent(beyond)} "
            f"{measure.row_error_is}, against {percent(within)} on the worst samples. Add samples from the whole "
            "range that the app will see"
        )
