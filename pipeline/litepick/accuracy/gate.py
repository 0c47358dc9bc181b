"""The accuracy gate, which judges one entry point of a variant against the source model's outputs."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

from litepick.accuracy.metric import metric_scores, with_metric
from litepick.accuracy.scores import read_labels
from litepick.accuracy.stress import Stress, StressRow
from litepick.accuracy.verdict import judge
from litepick.config.accuracy import AccuracySettings
from litepick.core.layout import StressFolder
from litepick.core.terminal import progress
from litepick.records.accuracy import Accuracy
from litepick.records.artifact import Precision
from litepick.records.prepared import PreparedSource
from litepick.records.rows import Array, Row, Rows
from litepick.records.source import EntryPoint
from litepick.tflite.state import Runs, run_stream

# These limits are fine enough to tell a quantized file from the source. They do not apply to a file that is only the
# converted source, since no better file could replace it.
_FINE_LIMITS = ["max_score_error", "max_regression_error", "min_neighbour_recall"]
_REPLACED_BY_METRIC = [
    *["min_relative_score", "min_agreement", "max_error", "max_channel_error", "max_fp16_error", "min_cosine"],
    "min_map_against_source",
    *_FINE_LIMITS,
]


@dataclass(frozen=True)
class StressSet:
    """Made-up inputs, and the source model's outputs on them."""

    inputs: Sequence[Row] = ()
    reference: Sequence[Row] = ()

    @classmethod
    def read(cls, folder: StressFolder) -> Self:
        return cls(Rows(folder.inputs), Rows(folder.reference)) if folder.inputs.exists() else cls()

    def paired_with(self, outputs: Iterable[Row]) -> Iterator[StressRow]:
        return map(StressRow, outputs, self.reference, self.inputs)


@dataclass(frozen=True)
class Gate:
    """An entry point's rows, the source model's outputs on them, and how far a variant's outputs may differ."""

    entry_point: EntryPoint
    limits: AccuracySettings
    inputs: Rows
    reference: Rows
    labels: Array | None = None
    stream_reference: Rows | None = None  # the source's outputs when its state is carried from row to row
    pushed: StressSet = StressSet()  # inputs that are pushed beyond the samples' range
    borderline: StressSet = StressSet()  # inputs that lie between two classes
    source_is_quantized: bool = False

    @classmethod
    def read(cls, prepared: PreparedSource, entry_point: EntryPoint, limits: AccuracySettings) -> Self:
        """Returns the gate over the evaluation rows that `convert` wrote for the entry point."""
        folder = prepared.folder_of(entry_point)
        return cls(
            entry_point,
            limits,
            inputs=Rows(folder.evaluation),
            reference=Rows(folder.reference),
            labels=read_labels(folder.labels),
            stream_reference=Rows(folder.stream_reference) if folder.stream_reference.exists() else None,
            pushed=StressSet.read(folder.pushed),
            borderline=StressSet.read(folder.borderline),
            source_is_quantized=prepared.source.quantized,
        )

    def subset(self, numbers: Sequence[int]) -> Self:
        """Returns a gate over just these rows, with no stress rows. It reads and writes no file.

        For a model with state, the numbers must count up from 0, since each output depends on the rows before it.
        """
        return replace(
            self,
            inputs=self.inputs.subset(numbers),
            reference=self.reference.subset(numbers),
            labels=None if self.labels is None else self.labels[list(numbers)],
            stream_reference=None if self.stream_reference is None else self.stream_reference.subset(numbers),
            pushed=StressSet(),
            borderline=StressSet(),
        )

    def judge_model(
        self, model: Runs, precision: Precision | None = None, *, title: str = "", max_rows: int | None = None
    ) -> Accuracy:
        """Runs the model on each row from a fresh state, and judges it. A model with state also runs them as a stream.

        With `max_rows`, only the first samples are run, but all the stress rows are. A `title` shows the progress.
        """
        rows = self.inputs.subset(range(len(self.inputs))[:max_rows])

        def rows_with_progress() -> Iterable[Row]:
            return progress(rows, len(rows), title) if title else rows

        fresh = self.judge_outputs(
            map(model.run, rows_with_progress()),
            precision,
            pushed=map(model.run, self.pushed.inputs),
            borderline=map(model.run, self.borderline.inputs),
            finds_looser_limits=True,
        )
        if self.stream_reference is None:
            return fresh
        if fresh.status != "passed":
            return fresh.model_copy(update={"passes_with": {}})  # under looser limits, the stream could still fail
        # Rounding builds up in a state, so a float file gets the general limits here.
        outputs = run_stream(model, rows_with_progress(), self.entry_point.samples.state)
        stream = self._compare(outputs, self.stream_reference, self._limits_for(precision), None, Stress(), True)
        if stream.status == "passed" and (fresh.source_top1 or 0) > (stream.source_top1 or 0):
            return fresh  # the labels show that the app resets the state for each sample
        return stream.model_copy(update={"detail": f"over a stream, {stream.detail}", "pushed_rows": fresh.pushed_rows})

    def judge_outputs(
        self,
        outputs: Iterable[Row],
        precision: Precision | None = None,
        *,
        pushed: Iterable[Row] = (),
        borderline: Iterable[Row] = (),
        finds_looser_limits: bool = False,
    ) -> Accuracy:
        """Judges a variant by its outputs on the samples and on the two sets of stress rows.

        Each iterable follows the order of its inputs, and may stop before their end.
        """
        stress = Stress(self.pushed.paired_with(pushed), self.borderline.paired_with(borderline))
        return self._compare(
            outputs, self.reference, self._limits_for(precision), precision, stress, finds_looser_limits
        )

    def _limits_for(self, precision: Precision | None) -> AccuracySettings:
        if self.source_is_quantized:
            # Its own boxes are rounded, and an accelerator's file rounds them in another way that is no worse.
            return self.limits.model_copy(update=dict.fromkeys([*_FINE_LIMITS, "min_map_against_source"]))
        return self.limits.model_copy(update=dict.fromkeys(_FINE_LIMITS)) if precision == "fp32" else self.limits

    def _compare(
        self,
        outputs: Iterable[Row],
        expected: Rows,
        limits: AccuracySettings,
        precision: Precision | None,
        stress: Stress,
        finds_looser_limits: bool,
    ) -> Accuracy:
        compare = partial(
            judge,
            roles=self.entry_point.roles,
            inputs=self.inputs.without(self.entry_point.samples.state),
            class_names=self.entry_point.labels,
            # A quantized source's own answers are rounded to integers, so no limit of a float file applies.
            precision=None if self.source_is_quantized else precision,
            stress=stress,
            # The user's metric is asked only after these checks have passed, so it could fail the file after all.
            finds_looser_limits=finds_looser_limits and limits.metric is None,
        )
        if self.inputs.generated:
            verdict = compare(outputs, expected, settings=limits)
            detail = f"on generated inputs: {verdict.detail}"
            return verdict.model_copy(update={"samples": "generated", "detail": detail})
        if limits.metric is None:
            return compare(outputs, expected, settings=limits, labels=self.labels)
        # A metric such as mAP needs the whole set, perhaps more than once, so it gets rows that are read on demand.
        with tempfile.TemporaryDirectory() as scratch:
            kept = Rows.write(Path(scratch, "outputs"), outputs)
            reference = expected.subset(range(len(expected))[: len(kept)])
            # The user's function gets a copy, so that it cannot change the labels that judge the next variant.
            labels = None if self.labels is None else self.labels[: len(kept)].copy()
            unlimited = limits.model_copy(update=dict.fromkeys(_REPLACED_BY_METRIC))
            verdict = compare(kept, reference, settings=unlimited, labels=labels)
            if verdict.status != "passed":
                return verdict
            return with_metric(verdict, *metric_scores(limits.metric, kept, reference, labels), limits)
