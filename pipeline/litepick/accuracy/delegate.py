"""Judges a delegate's outputs on a few rows, against the same file's outputs on this machine's CPU."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from litepick.accuracy.comparison import Comparison, Mismatch
from litepick.accuracy.differences import RowErrors
from litepick.accuracy.measures.residual import ResidualMeasure
from litepick.config.accuracy import AccuracySettings
from litepick.core.wording import percent
from litepick.records.accuracy import Accuracy
from litepick.records.roles import Classes, Roles
from litepick.records.rows import Array, Row

# A few rows show little of an output's spread, so it counts as at least this share of the output's size.
_MIN_SPREAD = 0.1
# A single row or channel fails only when it is this many times over the limit, since rounding can flip an arg-max.
_OUTLIER_FACTOR = 20
_MIN_AGREEMENT = 0.5
_PROBABILITY_STEPS = 256  # an 8-bit softmax or sigmoid gives multiples of one over this


def judge_delegate(
    outputs: Sequence[Row],
    expected: Sequence[Row],
    roles: Roles,
    settings: AccuracySettings,
    inputs: Sequence[Row] = (),
) -> Accuracy:
    """Looks only for broken outputs. Half precision, other kernels, and an int8 file computed in float all pass."""
    rows = min(len(outputs), len(expected))
    if not rows:
        return Accuracy(status="not_checked", detail="there are no outputs to compare")
    comparison = Comparison(roles, expected, inputs=inputs)
    try:
        for pair in zip(_without_8_bit_rounding(outputs[:rows], expected[:rows]), expected, strict=False):
            comparison.add(*pair)
    except Mismatch as mismatch:
        return Accuracy(status="failed", detail=str(mismatch))
    min_spread = max(_MIN_SPREAD, 1 / rows)
    errors = {name: differences.row_errors(min_spread) for name, differences in comparison.finite_differences.items()}
    problems = list(comparison.hard_failures())
    if limit := settings.max_delegate_error:
        for name, error in errors.items():
            problems += islice(_problems(name, error, comparison, limit), 1)
        problems += (str(matches) for matches in comparison.agreements if matches.rate_with_ties < _MIN_AGREEMENT)
    agreement = min((matches.rate for matches in comparison.agreements), default=None)
    typical = max((error.typical for error in errors.values()), default=None)
    figures = {"agreement": agreement, "error": typical}
    summary = ", ".join(f"{name} {percent(value)}" for name, value in figures.items() if value is not None)
    return Accuracy(
        status="failed" if problems else "passed",
        detail="; ".join(problems) or summary or "the outputs are empty",
        rows=rows,
        agreement=agreement,
        error=typical,
        non_finite=sum(comparison.non_finite.values()),
    )


def _problems(name: str, error: RowErrors, comparison: Comparison, limit: float) -> Iterator[str]:
    setting, differences = f"(accuracy.max_delegate_error is {limit})", comparison.differences[name]
    if error.typical > limit:
        yield f"{name!r} differs from the CPU's by {percent(error.typical)} of its spread {setting}"
    for measure in comparison.measures:
        if measure.name == name and isinstance(measure, ResidualMeasure) and measure.error > limit:
            problem = (
                f"the difference of {name!r} from the input {measure.role.input!r} is off by {percent(measure.error)}"
            )
            yield f"{problem} {setting}"
    if error.worst > _OUTLIER_FACTOR * limit:
        yield f"on one sample, {name!r} differs from the CPU's by {percent(error.worst)} of its spread"
    # Classes that exclude each other share one scale, and one near-tie can be most of a rare class's spread.
    likeliest_role = comparison.roles.by_output[name][0]
    if isinstance(likeliest_role, Classes) and likeliest_role.exclusive:
        return
    if differences.lost_channel:
        yield f"{differences.lost_channel} of {name!r} is constant, and the CPU's is not"
    if (worst := differences.worst_channel) and worst.error > _OUTLIER_FACTOR * limit:
        yield f"{worst.place} of {name!r} differs from the CPU's by {percent(worst.error)} of its spread"


def _without_8_bit_rounding(outputs: Sequence[Row], expected: Sequence[Row]) -> list[Row]:
    """Returns the outputs with each value that is within one step of an 8-bit probability replaced by the expected one.

    An 8-bit softmax or sigmoid gives 0 where float gives 0.001. That is no error, however small the other values are.
    """
    rows = [dict(row) for row in outputs]
    for name, example in expected[0].items():
        if not all(name in row and row[name].size == example.size for row in rows):
            continue
        reference = np.stack([row[name] for row in expected])
        if not _are_8_bit_probabilities(reference):
            continue
        values = np.stack([row[name].reshape(example.shape) for row in rows])
        close = np.abs(values - reference) <= 1 / _PROBABILITY_STEPS
        # Leave a constant output unchanged, so that the check for constant outputs sees it.
        if close.all() or (values != values[0]).any():
            for row, snapped in zip(rows, np.where(close, reference, values), strict=True):
                row[name] = snapped
    return rows


def _are_8_bit_probabilities(values: Array) -> bool:
    if values.dtype.kind != "f" or not np.all((values >= 0) & (values <= 1)):
        return False
    return np.array_equal(values * _PROBABILITY_STEPS, np.round(values * _PROBABILITY_STEPS))
