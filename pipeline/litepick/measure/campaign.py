"""Measures all candidates on one target, through any kind of bench."""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from litepick.config.accuracy import AccuracySettings
from litepick.config.delegate import DelegateSettings
from litepick.config.measure import MeasureSettings
from litepick.core.errors import ModelError
from litepick.core.files import sha256
from litepick.core.layout import SourceFolder
from litepick.core.redact import redact
from litepick.core.terminal import say
from litepick.measure.batches import BatchSchedule
from litepick.measure.candidates import drop_early, list_candidates
from litepick.measure.clock import Clock
from litepick.measure.journal import Journal
from litepick.measure.reference import Reference
from litepick.measure.retrying import RetryingBench
from litepick.measure.schedule import Schedule
from litepick.measure.warnings import target_warnings
from litepick.records.check import Index
from litepick.records.coverage import GpuBackend
from litepick.records.measurement import TargetResult
from litepick.records.prepared import PreparedSource
from litepick.targets.batch import BatchBench
from litepick.targets.bench import Bench, BenchJob, TargetAbsent
from litepick.targets.lock import exclusive_use


def measure_target(
    name: str,
    bench: Bench,
    *,
    optional: bool,
    index: Index,
    delegates: DelegateSettings,
    settings: MeasureSettings,
    accuracy: AccuracySettings,
    source: SourceFolder,
    state: Path,
    fingerprint: str,
    clock: Clock = time,
) -> TargetResult:
    """Measures every candidate. An absent target raises `TargetAbsent`, or is skipped if it is optional.

    Work that was cut short, or that met an accident, is kept in `state`. It is resumed only on the same
    device under the same `fingerprint`.
    """
    _refuse_changed_files(index)
    entries = {entry.name: entry for entry in index.variants}
    blank = TargetResult(
        target=name,
        status="measured",
        source_sha256=index.source_sha256,
        artifacts={entry.name: entry.sha256 for entry in index.variants},
    )
    retrying = RetryingBench(name, bench, settings.link_retries, clock)
    try:
        identity = retrying.identify()
        with exclusive_use(name, identity), closing(retrying):
            device = retrying.open()
            journal = Journal(state, f"{fingerprint} {identity} {device.model_dump_json()} {index.model_dump_json()}")
            prepared = PreparedSource.read(source)
            reference = Reference(index, prepared, settings, accuracy)
            candidates = list_candidates(index, device, delegates)
            dropped = {
                candidate: drop_early(candidate, entries[candidate.variant], index, device) for candidate in candidates
            }
            gpu_backend: GpuBackend | None = "opengl" if device.opencl_for_apps is False else None
            jobs = {
                candidate: BenchJob(
                    candidate,
                    entries[candidate.variant],
                    index.signature,
                    reference.samples,
                    settings.timeout_s,
                    gpu_backend,
                    is_later_entry_point=index.signature in prepared.source.later_signatures,
                )
                for candidate in candidates
                if dropped[candidate] is None
            }
            schedule = partial(BatchSchedule, bench) if isinstance(bench, BatchBench) else Schedule
            schedule(name, retrying, device, jobs, journal, settings, clock).run(reference.judge)
    except TargetAbsent as error:
        if not optional:
            raise
        return blank.model_copy(update={"status": "skipped", "reason": redact(str(error))})
    measurements = [dropped[candidate] or journal[candidate] for candidate in candidates]
    warnings = list(target_warnings(name, device, settings, measurements))
    accident = any(measurement.accident for measurement in measurements)
    if not accident:
        journal.discard()
    fields = {"device": device, "measurements": measurements, "warnings": warnings, "accident": accident}
    return blank.model_copy(update=fields)


def measure_entry_points(measure: Callable[[Index, Path], TargetResult], index: Index, state: Path) -> TargetResult:
    """Measures one entry point after the other. `measure` takes the `index` and the `state` of `measure_target`."""
    result = measure(index, state)
    for later in index.later_entry_points if result.status == "measured" else ():
        say(f"{result.target}: measuring {later.signature}")
        own = measure(later, state / later.signature)
        if own.status == "skipped":  # the target has gone in between
            return own.model_copy(update={"artifacts": result.artifacts})
        warnings = [f"For {later.signature}: {warning}" for warning in own.warnings if warning not in result.warnings]
        changes = {
            "entry_points": result.entry_points | {later.signature: own.measurements},
            "warnings": result.warnings + warnings,
            "accident": result.accident or own.accident,
        }
        result = result.model_copy(update=changes)
    return result


def _refuse_changed_files(index: Index) -> None:
    """Checks each file against its hash in the index, because the result says that those files were run."""
    for entry in index.variants:
        path = Path(entry.path)
        if not path.exists() or sha256(path) != entry.sha256:
            raise ModelError(
                f"{path} is missing, or is not the file that was checked. Run `dvc pull` or `dvc repro` to restore it."
            )
