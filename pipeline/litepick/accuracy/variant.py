"""Judges a variant against the source model, on the rows that `convert` wrote."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from litepick.accuracy.gate import judge, with_metric
from litepick.accuracy.metric import metric_scores
from litepick.accuracy.scores import read_labels
from litepick.accuracy.stress import Stress, StressRow
from litepick.config.accuracy import AccuracySettings
from litepick.core.layout import SourceFolder, StressFolder
from litepick.core.terminal import progress
from litepick.records.accuracy import Accuracy
from litepick.records.artifact import Precision
from litepick.records.rows import Row, Rows
from litepick.records.source import Source
from litepick.tflite.state import Runs, run_stream

# These limits tell a quantized file from the source. A file that is the source, but for its converter, cannot be
# replaced by a better one, so it is not held to them.
_FINE_LIMITS = ["max_score_error", "max_regression_error", "min_neighbour_recall"]
_REPLACED_BY_METRIC = [
    *["min_relative_score", "min_agreement", "max_error", "max_channel_error", "max_fp16_error", "min_cosine"],
    *_FINE_LIMITS,
]


def judge_file(
    model: Runs,
    source: SourceFolder,
    settings: AccuracySettings,
    precision: Precision | None = None,
    title: str = "",
    limit: int | None = None,
) -> Accuracy:
    """Runs at most `limit` evaluation rows, each from a fresh state. A model with state runs them as a stream too."""
    rows, samples = Rows(source.evaluation, limit), Source.read(source.record).samples

    def shown() -> Iterable[Row]:
        return progress(rows, len(rows), title) if title else rows

    stress = stress_of(source, lambda folder: map(model.run, Rows(folder.inputs)))
    fresh = judge_variant(map(model.run, shown()), source, settings, precision, stress)
    if fresh.status != "passed" or not source.stream_reference.exists():
        return fresh
    # Rounding builds up in a state, so a float file gets the general limits here.
    outputs = run_stream(model, shown(), samples.state)
    stream = _judge_against(
        source.stream_reference, outputs, source, _limits(settings, source, precision), None, Stress()
    )
    if stream.status == "passed" and (fresh.source_top1 or 0) > (stream.source_top1 or 0):
        return fresh  # the labels show that the app resets the state for each sample
    return stream.model_copy(update={"detail": f"over a stream, {stream.detail}", "pushed_rows": fresh.pushed_rows})


def judge_variant(
    outputs: Iterable[Row],
    source: SourceFolder,
    settings: AccuracySettings,
    precision: Precision | None = None,
    stress: Stress | None = None,
) -> Accuracy:
    """`outputs` follow the order of `source.evaluation`, and may stop short of its end."""
    limits = _limits(settings, source, precision)
    return _judge_against(source.reference, outputs, source, limits, precision, stress or Stress())


def stress_of(source: SourceFolder, outputs_on: Callable[[StressFolder], Iterable[Row]]) -> Stress:
    def rows(folder: StressFolder) -> Iterator[StressRow]:
        if folder.inputs.exists():
            yield from map(StressRow, outputs_on(folder), Rows(folder.reference), Rows(folder.inputs))

    return Stress(rows(source.pushed), rows(source.borderline))


def _limits(settings: AccuracySettings, source: SourceFolder, precision: Precision | None) -> AccuracySettings:
    is_copy = precision == "fp32" or Source.read(source.record).quantized
    return settings.model_copy(update=dict.fromkeys(_FINE_LIMITS)) if is_copy else settings


def _judge_against(
    expected: Path,
    outputs: Iterable[Row],
    source: SourceFolder,
    settings: AccuracySettings,
    precision: Precision | None,
    stress: Stress,
) -> Accuracy:
    record, labels = Source.read(source.record), read_labels(source.labels)
    inputs = Rows(source.evaluation, without=record.samples.state)
    # A quantized source's own answers are rounded to integers, so no limit of a float file applies.
    precision = None if record.quantized else precision
    gate = partial(
        judge, roles=record.roles, inputs=inputs, class_names=record.labels, precision=precision, stress=stress
    )
    if inputs.generated:
        found = gate(outputs, Rows(expected), settings=settings)
        return found.model_copy(update={"samples": "generated", "detail": f"on generated inputs: {found.detail}"})
    if settings.metric is None:
        return gate(outputs, Rows(expected), settings=settings, labels=labels)
    # A metric such as mAP needs the whole set, perhaps more than once, so it gets rows that are read on demand.
    with tempfile.TemporaryDirectory() as scratch:
        kept = Rows.write(Path(scratch, "outputs"), outputs)
        reference, labels = Rows(expected, len(kept)), None if labels is None else labels[: len(kept)]
        unlimited = settings.model_copy(update=dict.fromkeys(_REPLACED_BY_METRIC))
        found = gate(kept, reference, settings=unlimited, labels=labels)
        if found.status != "passed":
            return found
        return with_metric(found, *metric_scores(settings.metric, kept, reference, labels), settings)
