"""The part of `convert` that needs a training framework: writing the float graph, and running the source model.

A conversion is reused until this module, or any module that it imports, changes. So it imports nothing that only
draws samples, judges accuracy or rewrites a graph. What those parts decide arrives here as arguments.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from litepick.config.model import ModelSettings
from litepick.core.errors import ModelError
from litepick.core.files import sha256
from litepick.core.hosted import Hosted
from litepick.core.layout import EntryPointFolder, StressFolder
from litepick.core.terminal import say
from litepick.core.worker import Worker, WorkerFailed
from litepick.records.base import Record
from litepick.records.card import ModelCard
from litepick.records.source import TensorSpec
from litepick.sources import steps
from litepick.sources.extensions.chain import load_extended
from litepick.sources.journal import Journal
from litepick.sources.kinds import format_of
from litepick.sources.missing_ops import require_ops
from litepick.sources.onnx.files import sha256_with_weights
from litepick.sources.origin import Origin


class LoadedModel(Record):
    signature: str
    inputs: list[TensorSpec]  # -1 where a dimension is open
    warnings: list[str]
    card: ModelCard


class FloatGraph(Record):
    warnings: list[str]  # from loading and from converting
    rescaled_inputs: list[str]  # as in `SourceModel`
    flex_ops: list[str]
    card: ModelCard  # with what converting found out


class ReferenceRun(Record):
    output_shapes: dict[str, list[int]]  # as the .tflite gives them when it runs; empty if nothing could run
    conversion_fault: str | None


class StressRun(Record):
    answered_rows: int


class TextsRun(Record):
    texts: int


class Conversion:
    """Loads the source model, converts it and runs it.

    Call the methods in the order in which they are defined. The model is loaded in `worker`, and stays there.
    """

    def __init__(
        self, worker: Worker, origin: Origin, settings: ModelSettings, scratch: Path, journal: Journal
    ) -> None:
        self._worker, self._origin, self._settings = worker, origin, settings
        self._scratch, self._journal = scratch, journal
        self.format = format_of(origin.path)
        self.source_sha256 = sha256_with_weights(origin.path)
        self.running_title = f"Running {origin.label} on the samples"

    def load(self) -> LoadedModel:
        origin = self._origin

        def run() -> LoadedModel:
            with _announced(f"Loading {origin.label}"):
                self._model = Hosted(self._worker, load_extended, self.format, origin, self._settings, self._scratch)
                signature, inputs, warnings, card = self._model.call(steps.describe)
            if not inputs:
                raise ModelError(
                    f"{origin.label} takes no inputs, so there is nothing to judge. Check model.signature."
                )
            return LoadedModel(signature=signature, inputs=inputs, warnings=warnings, card=card)

        # The files are hashed because the same MLflow URI names another model on another server.
        arguments = [origin.label, self.source_sha256, *map(sha256, origin.pickles), self._settings.detector]
        return self._journal.step(LoadedModel, arguments, [], run)

    def write_float(self, inputs: list[TensorSpec], path: Path) -> FloatGraph:
        """Writes the float .tflite for `inputs`, whose shapes must be fixed."""
        label = self._origin.label

        def run() -> FloatGraph:
            with _announced(f"Converting {label}"):
                warnings, rescaled, card = self._model.call(steps.write_float, inputs, self._scratch, path)
                flex_ops = self._worker.call(require_ops, path, label, allow_flex=self._settings.allow_flex)
            return FloatGraph(warnings=warnings, rescaled_inputs=list(rescaled), flex_ops=flex_ops, card=card)

        return self._journal.step(FloatGraph, inputs, [path], run)

    def write_reference(
        self, folder: EntryPointFolder, stream_state: dict[str, str] | None, *, needs_flex: bool, is_quantized: bool
    ) -> ReferenceRun:
        """Writes the source's answers on the evaluation rows, and compares the float graph's answers with them.

        `stream_state` is None unless the rows are also run as a stream. It then gives the output that feeds each input.
        """

        def run() -> ReferenceRun:
            is_comparable = self.format != "tflite" and not needs_flex and not is_quantized
            with _announced(self.running_title):
                shapes = self._model.call(steps.write_reference, folder, stream_state, needs_flex=needs_flex)
                fault = self._model.call(steps.check_conversion, folder) if is_comparable else None
            return ReferenceRun(output_shapes=shapes, conversion_fault=fault)

        arguments = [sha256(folder.evaluation), stream_state, needs_flex, is_quantized]
        return self._journal.step(ReferenceRun, arguments, [folder.reference, folder.stream_reference], run)

    def write_texts(self, rows: Path, max_tokens: list[int], min_texts: int, enough_tokens: int, texts: Path) -> int:
        """Writes a generator's own texts for the first rows, until both minimums are met. Returns their number."""

        def run() -> TextsRun:
            with _announced(f"Having {self._origin.label} write a text for each sample"):
                count = self._model.call(steps.write_texts, rows, max_tokens, min_texts, enough_tokens, texts)
            return TextsRun(texts=count)

        return self._journal.step(TextsRun, [sha256(rows), max_tokens, min_texts, enough_tokens], [texts], run).texts

    def write_stress_answers(self, rows: Path, stress: StressFolder, shapes: dict[str, list[int]], title: str) -> None:
        """Writes to `stress` those of the `rows` that the source can run, with its answers in these `shapes`."""

        def run() -> StressRun:
            with explaining_failures(self.running_title):
                return StressRun(answered_rows=self._model.call(steps.write_answers, rows, stress, shapes, title))

        self._journal.step(StressRun, [sha256(rows), shapes], [stress.inputs, stress.reference], run)


@contextmanager
def explaining_failures(activity: str) -> Iterator[None]:
    """Turns a worker's crash, hang or unforeseen error into a `ModelError` that names the activity and a next step."""
    try:
        yield
    except WorkerFailed as failure:
        next_step = (
            "Raise model.timeout_s" if failure.outcome == "timed_out" else "The log in build/logs has the details"
        )
        raise ModelError(f"{activity} failed: {failure.detail.rstrip('.')}. {next_step}.") from failure


@contextmanager
def _announced(activity: str) -> Iterator[None]:
    say(activity)
    with explaining_failures(activity):
        yield
