"""Sums up the samples, and the source's outputs on them, for the manifest."""

import math
from collections.abc import Iterator

import numpy as np

from litepick.core.layout import EntryPointFolder
from litepick.records.rows import Array, Rows, spread_over
from litepick.records.source import TensorSpec
from litepick.records.values import OutputKind, Statistics, Values
from litepick.tflite.session import dequantize

_MAX_ROWS = 1000
_MAX_VALUES_PER_ROW = 4096
_MAX_CHANNELS = 64
_MAX_COLORS = 4
_MIN_ROWS = 4
_MIN_VALUES = 30  # an average of fewer values would reveal too much about a single row
_MAX_ROWS_FOR_KIND = 64
_TOLERANCE = 0.01


def summarize_values(folder: EntryPointFolder, inputs: list[TensorSpec], outputs: list[TensorSpec]) -> Values:
    samples, reference = Rows(folder.evaluation), Rows(folder.reference)
    inputs = [] if samples.generated else list(filter(_holds_quantities, inputs))
    outputs = list(filter(_holds_quantities, outputs)) if reference else []
    return Values(
        inputs={
            spec.name: statistics for spec in inputs if (statistics := _statistics(samples, spec, _channel_axis(spec)))
        },
        outputs={spec.name: statistics for spec in outputs if (statistics := _statistics(reference, spec, None))},
        output_kinds={spec.name: _kind(reference, spec) for spec in outputs},
    )


def _holds_quantities(spec: TensorSpec) -> bool:
    """Returns False for ids, counts and masks. A `uint8` tensor with no scale counts, as it is most often a picture."""
    numeric = spec.dtype.startswith("float") or spec.dtype == "uint8" or spec.quantization is not None
    return numeric and math.prod(spec.shape) > 0


def _channel_axis(spec: TensorSpec) -> int | None:
    shape = spec.shape
    if len(shape) == 4 and shape[1] <= _MAX_COLORS < min(shape[2:]):
        return 1
    return -1 if shape and shape[-1] <= _MAX_CHANNELS else None


def _real_values(rows: Rows, spec: TensorSpec, max_rows: int) -> Iterator[Array]:
    for number in spread_over(len(rows), max_rows):
        values, scaled = rows[number][spec.name], spec.quantization
        yield dequantize(values, scaled.scale, scaled.zero_point) if scaled else values.astype(np.float32)


def _statistics(rows: Rows, spec: TensorSpec, axis: int | None) -> Statistics | None:
    channels = 1 if axis is None else spec.shape[axis]
    positions = math.prod(spec.shape) // channels
    # The positions are drawn at random, since even steps could hit the same few columns of a picture.
    drawn = np.random.default_rng(0).choice(positions, min(positions, _MAX_VALUES_PER_ROW // channels), replace=False)
    if len(rows) < _MIN_ROWS or len(rows) * positions < _MIN_VALUES:
        return None
    table = np.array(
        [
            (values if axis is None else np.moveaxis(values, axis, 0)).reshape(channels, positions)[:, drawn]
            for values in _real_values(rows, spec, _MAX_ROWS)
        ]
    )
    if not np.isfinite(table).all():
        return None
    by_channel = [_channel_statistics(table[:, channel]) for channel in range(channels)]
    mean, deviation, error = map(list, zip(*by_channel, strict=True))
    return Statistics(mean=mean, deviation=deviation, error=error)


def _channel_statistics(values: Array) -> tuple[float, float, float]:
    """Returns the mean, the deviation and their standard error, coarsely rounded, from a table of [row, position].

    The most extreme hundredth of the rows is left out, since they may be faulty. A flag or a constant gets zeros.
    """
    values = values.astype(np.float64)
    by_distance = np.argsort(np.abs(values - np.median(values)).mean(axis=1), kind="stable")
    values = values[by_distance[: len(values) - math.ceil(len(values) / 100)]]
    if np.isin(values, (values.min(), values.max())).all():
        return 0, 0, 0
    means, deviations = values.mean(axis=1), np.abs(values - values.mean()).mean(axis=1)
    deviation = float(f"{deviations.mean():.2g}")
    error = max(means.std(ddof=1), deviations.std(ddof=1)) / math.sqrt(len(values)) / deviation
    step = deviation / 10
    return float(f"{round(means.mean() / step) * step:.6g}"), deviation, float(f"{error:.1g}")


def _kind(rows: Rows, spec: TensorSpec) -> OutputKind:
    """Returns the most specific kind that fits every row."""
    step = spec.quantization.scale if spec.quantization else 0
    kinds_by_row = [list(_kinds_of(values, step)) for values in _real_values(rows, spec, _MAX_ROWS_FOR_KIND)]
    return next(kind for kind in kinds_by_row[0] if all(kind in kinds for kinds in kinds_by_row))


def _kinds_of(values: Array, step: float) -> Iterator[OutputKind]:
    """Yields each kind that fits the values, the most specific first. `step` is their quantization scale, or 0."""

    def sums_to_one(terms: Array) -> bool:
        # Each quantized term may be off by half a step.
        return any(
            size > 1 and np.abs(terms.sum(axis) - 1).max() <= _TOLERANCE + min(size * step / 2, 0.5)
            for axis, size in enumerate(terms.shape)
        )

    bounded = values.min() >= -_TOLERANCE and values.max() <= 1 + _TOLERANCE
    if bounded and sums_to_one(values):
        yield "probabilities"
    if values.max() <= _TOLERANCE and sums_to_one(np.exp(values)):
        yield "log_probabilities"
    if np.abs(values).max() <= 1 + _TOLERANCE and sums_to_one(values**2):
        yield "unit_vectors"
    if bounded:
        yield "scores"
    yield "unbounded"
