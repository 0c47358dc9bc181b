"""Picks the samples that go to a device, and judges the device's outputs on them."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from litepick.accuracy.delegate import judge_delegate
from litepick.accuracy.generation.gate import TextGate
from litepick.backends import CPU_PATHS, DEFAULT_CPU
from litepick.config.accuracy import AccuracySettings
from litepick.config.measure import MeasureSettings
from litepick.core.errors import ModelError
from litepick.core.worker import Worker, WorkerFailed
from litepick.records.accuracy import Accuracy
from litepick.records.check import Index
from litepick.records.prepared import PreparedSource
from litepick.records.rows import Row, Rows

# A generator's context that is further than this from the host's, as a share of its spread, is also judged by the texts
# that it leads to.
_HARMLESS_ERROR = 0.02


class Reference:
    """Compares a .tflite with its own outputs on this machine's CPU, and a Core ML file with the source's."""

    def __init__(
        self, index: Index, prepared: PreparedSource, settings: MeasureSettings, accuracy: AccuracySettings
    ) -> None:
        source = prepared.source
        entry_point = source.entry_point(index.signature)
        folder = prepared.folder_of(entry_point)
        evaluation = Rows(folder.evaluation)
        count = min(settings.samples, len(evaluation))
        # The samples are spread evenly over the rows, because data sets are often sorted by class.
        numbers = [position * len(evaluation) // count for position in range(count)]
        self.samples = [evaluation[number] for number in numbers]
        self._kind, self._roles = entry_point.samples.kind, entry_point.roles
        self._accuracy, self._timeout_s = accuracy, settings.timeout_s * count
        self._files = {entry.name: Path(entry.path) for entry in index.variants if entry.format == "tflite"}
        self._float_graph, self._text_gate = prepared.folder.model, None
        if source.generation and index.signature not in source.later_signatures:
            # The limits that are turned off need many texts.
            limits = AccuracySettings(
                max_score_error=index.max_score_error,
                min_agreement=None,
                max_word_error_increase=None,
                max_changed_words=None,
            )
            self._text_gate = TextGate.read(prepared.folder, entry_point, source.generation, limits).subset(numbers)
        # On generated inputs, an integer model's outputs differ widely between XNNPACK and the plain CPU, and neither
        # is wrong. So a device may then agree with either.
        path_count = len(CPU_PATHS) if self._kind == "generated" else 1
        self._expected: dict[str, list[list[Row]]] = {}
        with Worker(settings.timeout_s * count) as worker:
            for entry in index.variants:
                if entry.parent:
                    self._expected[entry.name] = self._expected[entry.parent]  # no host runs a compiled file
                elif entry.format == "tflite":
                    outputs_by_path = _on_the_host(worker, Path(entry.path), index.signature, self.samples)
                    self._expected[entry.name] = list(islice(outputs_by_path, path_count))
                else:
                    source_outputs = Rows(folder.reference)  # empty for a .tflite source that this machine cannot run
                    self._expected[entry.name] = (
                        [[source_outputs[number] for number in numbers]] if source_outputs else []
                    )

    def judge(self, variant: str, outputs: Sequence[Row] | None) -> Accuracy:
        if outputs is None or not self._expected[variant]:
            why = "the runner returns no outputs" if outputs is None else "the host cannot run this file"
            return Accuracy(status="not_checked", detail=why, samples=self._kind)
        verdicts = [
            judge_delegate(outputs, list(map(self._judged, expected)), self._roles, self._accuracy, self.samples)
            for expected in self._expected[variant]
        ]
        verdict = next((attempt for attempt in verdicts if attempt.status == "passed"), verdicts[0])
        if self._text_gate and verdict.status == "passed" and (verdict.error or 0) > _HARMLESS_ERROR:
            with Worker(self._timeout_s) as worker:
                file = self._files.get(variant, self._float_graph)
                written = worker.call(_judge_contexts, self._text_gate, file, list(outputs))
            if written.status == "failed":
                verdict = written.model_copy(update={"detail": f"with its outputs, {written.detail}"})
        if verdict.status == "failed" and self._kind == "generated":
            detail = f"{verdict.detail}, on generated inputs; real ones in model.samples may clear it"
            verdict = verdict.model_copy(update={"detail": detail})
        return verdict.model_copy(update={"samples": self._kind})

    def _judged(self, row: Row) -> Row:
        """Leaves out a generator's next token, which has no role because rounding may change it."""
        return {name: values for name, values in row.items() if name in self._roles.by_output}


def _on_the_host(worker: Worker, model: Path, signature: str, samples: list[Row]) -> Iterator[list[Row]]:
    """Yields the outputs on each CPU path that can run the file.

    Each path is a separate call to the worker, so that a crash on one still lets the other run.
    """
    for delegate in CPU_PATHS:
        try:
            yield worker.call(_run, model, signature, samples, delegate == DEFAULT_CPU)
        except WorkerFailed as failure:
            # After an accident, going on would record every output as unchecked although the file may well run.
            if failure.accident:
                remedy = "Raise measure.timeout_s" if failure.outcome == "timed_out" else "Run again"
                raise ModelError(f"Running {model} on this machine was cut short: {failure}. {remedy}.") from failure


def _judge_contexts(gate: TextGate, model: Path, outputs: list[Row]) -> Accuracy:
    from litepick.tflite.decoding import DecodingSession

    return gate.judge_contexts(DecodingSession(model, gate.entry_point.signature), outputs)


def _run(model: Path, signature: str, samples: list[Row], xnnpack: bool) -> list[Row]:
    from litepick.tflite.session import Session

    session = Session(model, signature, xnnpack=xnnpack)
    return [session.run(sample) for sample in samples]
