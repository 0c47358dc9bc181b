"""What `measure` is handed, built from ready .tflite files. Typed, because the benchmarks use it too."""

import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from litepick.accuracy.recognition import Clues, find_roles
from litepick.config.accuracy import AccuracySettings
from litepick.config.delegate import DelegateSettings
from litepick.config.measure import MeasureSettings
from litepick.core.files import sha256
from litepick.core.layout import SourceFolder
from litepick.measure.campaign import measure_target
from litepick.measure.candidates import list_candidates
from litepick.measure.journal import Journal
from litepick.measure.retrying import RetryingBench
from litepick.measure.schedule import Schedule
from litepick.records.accuracy import Accuracy
from litepick.records.candidate import Candidate
from litepick.records.check import Index, IndexEntry
from litepick.records.measurement import Device, Measurement, TargetResult
from litepick.records.roles import Roles
from litepick.records.rows import Row, Rows
from litepick.records.source import HalfPrecision, SampleInfo
from litepick.targets.bench import Bench, BenchJob
from litepick.tflite.heads import heads_of
from litepick.tflite.reader import read_graph
from litepick.tflite.session import open_session
from tests.support.entry_points import a_source, change_entry_point, entry_folder
from tests.support.simulated_phone import SimulatedPhone

SIGNATURE = "serving_default"


@dataclass
class Handover:
    index: Index
    source: SourceFolder
    state: Path

    def measure(self, bench: Bench, **changes: Any) -> TargetResult:
        arguments: dict[str, Any] = {
            "optional": False,
            "index": self.index,
            "delegates": DelegateSettings(),
            "settings": MeasureSettings(),
            "accuracy": AccuracySettings(),
            "source": self.source,
            "state": self.state,
            "fingerprint": "first",
        }
        return measure_target("device", bench, **{**arguments, **changes})

    def set_reference(self, answers: list[Row]) -> None:
        """As if the source model had given these."""
        Rows.write(entry_folder(self.source).reference, answers)
        change_entry_point(self.source, roles=find_roles(answers))

    def job(self, candidate: Candidate, timeout_s: float = 120) -> BenchJob:
        entry = next(entry for entry in self.index.variants if entry.name == candidate.variant)
        return BenchJob(
            candidate, entry, self.index.signature, list(Rows(entry_folder(self.source).evaluation)), timeout_s
        )


def hand_over(folder: Path, files: Mapping[str, Path], samples: Sequence[Row], signature: str = SIGNATURE) -> Handover:
    source = SourceFolder(folder / "source")
    Rows.write(source.entry_point(signature).evaluation, samples)
    a_source(
        name="model",
        source_sha256="source",
        format="tflite",
        signature=signature,
        inputs=[],
        outputs=[],
        roles=_roles_of(next(iter(files.values())), signature, samples),
        samples=SampleInfo(kind="real", evaluation_rows=len(samples), calibration_rows=0),
        half_precision=HalfPrecision(safe=True, detail=""),
    ).write(source.record)
    entries = [entry(name, path=str(file), sha256=sha256(file)) for name, file in files.items()]
    return Handover(index_of(entries, signature=signature), source, folder / "state")


def _roles_of(model: Path, signature: str, samples: Sequence[Row]) -> Roles:
    """Those that `convert` would find. A model that cannot run the samples has none."""
    try:
        answers = list(map(open_session(model, signature).run, samples))
    except (RuntimeError, ValueError, KeyError):
        return Roles()
    return find_roles(answers, samples, clues=Clues(heads_of(read_graph(model), signature)))


def entry(name: str, **changes: Any) -> IndexEntry:
    precision = name if name in ("fp16", "int8") else "fp32"
    return IndexEntry(**{"name": name, "format": "tflite", "precision": precision, "path": "", "sha256": "", **changes})


def index_of(entries: Sequence[IndexEntry], **changes: Any) -> Index:
    usual = {"source_sha256": "source", "samples_sha256": "", "signature": SIGNATURE, "half_precision_safe": True}
    return Index(**{**usual, "variants": entries, **changes})


def jobs_without_files(
    device: Device, variants: Sequence[str], delegates: DelegateSettings | None = None
) -> dict[Candidate, BenchJob]:
    index = index_of([entry(name) for name in variants])
    return {
        candidate: BenchJob(candidate, entry(candidate.variant), SIGNATURE, [{}] * MeasureSettings().samples, 60)
        for candidate in list_candidates(index, device, delegates or DelegateSettings())
    }


def run_schedule(
    phone: SimulatedPhone, jobs: Mapping[Candidate, BenchJob], settings: MeasureSettings, state: Path
) -> list[Measurement]:
    """The measuring logic alone, with no file and no process. Every output passes."""
    journal = Journal(state, "key")
    link = RetryingBench("phone", phone, settings.link_retries, phone)
    link.identify()
    Schedule("phone", link, phone.device, jobs, journal, settings, phone).run(
        lambda *_: Accuracy(status="passed", detail="")
    )
    journal.discard()
    return [journal[candidate] for candidate in jobs]


def killed(*_: object) -> None:
    """In a worker, dies as it would for lack of memory."""
    signal.raise_signal(signal.SIGKILL)
