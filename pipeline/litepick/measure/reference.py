"""The samples that go to a device, and what its outputs on them are held against."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from litepick.accuracy.delegate import judge_delegate
from litepick.backends import CPU_PATHS, DEFAULT_CPU
from litepick.config.accuracy import AccuracySettings
from litepick.config.measure import MeasureSettings
from litepick.core.errors import ModelError
from litepick.core.layout import EntryPointFolder
from litepick.core.worker import Worker, WorkerFailed
from litepick.records.accuracy import Accuracy
from litepick.records.check import Index
from litepick.records.rows import Row, Rows
from litepick.records.source import EntryPoint


class Reference:
    """A .tflite is held against its own outputs on this machine's CPU, and a Core ML file against the source's."""

    def __init__(
        self,
        index: Index,
        entry_point: EntryPoint,
        folder: EntryPointFolder,
        settings: MeasureSettings,
        accuracy: AccuracySettings,
    ) -> None:
        evaluation = Rows(folder.evaluation)
        count = min(settings.samples, len(evaluation))
        # Spread out, because data sets are often sorted by class.
        numbers = [position * len(evaluation) // count for position in range(count)]
        self.samples = [evaluation[number] for number in numbers]
        self._kind, self._roles = entry_point.samples.kind, entry_point.roles
        self._accuracy = accuracy
        # On noise, an integer model's outputs differ widely between XNNPACK and plain CPU, and neither is wrong.
        answers = 2 if self._kind == "generated" else 1
        self._right: dict[str, list[list[Row]]] = {}
        with Worker(settings.timeout_s * count) as worker:
            for entry in index.variants:
                if entry.parent:
                    self._right[entry.name] = self._right[entry.parent]  # no host runs a compiled file
                elif entry.format == "tflite":
                    found = _on_the_host(worker, Path(entry.path), index.signature, self.samples)
                    self._right[entry.name] = list(islice(found, answers))
                else:
                    own = Rows(folder.reference)  # empty for a .tflite source that this machine cannot run
                    self._right[entry.name] = [[own[number] for number in numbers]] if own else []

    def judge(self, variant: str, outputs: Sequence[Row] | None) -> Accuracy:
        if outputs is None or not self._right[variant]:
            why = "the runner returns no outputs" if outputs is None else "the host cannot run this file"
            return Accuracy(status="not_checked", detail=why, samples=self._kind)
        verdicts = [
            judge_delegate(outputs, expected, self._roles, self._accuracy, self.samples)
            for expected in self._right[variant]
        ]
        verdict = next((one for one in verdicts if one.status == "passed"), verdicts[0])
        if verdict.status == "failed" and self._kind == "generated":
            detail = f"{verdict.detail}, on generated inputs; real ones in model.samples may clear it"
            verdict = verdict.model_copy(update={"detail": detail})
        return verdict.model_copy(update={"samples": self._kind})


def _on_the_host(worker: Worker, model: Path, signature: str, samples: list[Row]) -> Iterator[list[Row]]:
    """The outputs with XNNPACK and then without, from whichever can run the file."""
    for delegate in CPU_PATHS:
        try:
            yield worker.call(_run, model, signature, samples, delegate == DEFAULT_CPU)
        except WorkerFailed as failure:
            # Going on would record every output as unchecked.
            if failure.accident:
                remedy = "Raise measure.timeout_s" if failure.outcome == "timed_out" else "Run again"
                raise ModelError(f"Running {model} on this machine was cut short: {failure}. {remedy}.") from failure


def _run(model: Path, signature: str, samples: list[Row], xnnpack: bool) -> list[Row]:
    from litepick.tflite.session import Session

    session = Session(model, signature, xnnpack=xnnpack)
    return [session.run(sample) for sample in samples]
