"""The `field` runner: reads a folder of the records that `tune` returned on users' devices. None of it is trusted."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import median

from pydantic import ValidationError

from litepick.backends import all_backends, delegates_on
from litepick.config.delegate import DelegateSettings
from litepick.core.errors import TargetError
from litepick.core.files import read_text
from litepick.records.candidate import Candidate
from litepick.records.check import Index
from litepick.records.field import DeviceTimings, FieldDevice, FieldTimings, TuningRecord
from litepick.records.measurement import TargetResult
from litepick.records.names import Delegate, Options
from litepick.targets.bench import TargetAbsent
from litepick.targets.field_folder import record_files

MAX_RECORDS = 20_000
MAX_FILE_BYTES = 32 * 2**20
_MAX_FOLDER_BYTES = 256 * 2**20
_FINISHED = ("adopted", "kept")


class _DoesNotCount(Exception):
    """Its message says what such records are."""


def read_field(name: str, folder: Path, index: Index, delegates: DelegateSettings, *, optional: bool) -> TargetResult:
    """A bad record costs only itself. Raises `TargetAbsent` for a missing folder, unless the target is optional."""
    artifacts = {entry.name: entry.sha256 for entry in index.variants}
    blank = TargetResult(target=name, status="measured", source_sha256=index.source_sha256, artifacts=artifacts)
    try:
        files = record_files(folder)
    except TargetAbsent as error:
        if not optional:
            raise
        return blank.model_copy(update={"status": "skipped", "reason": str(error)})

    known = _known_candidates(index, delegates)
    positions = {_key(one.variant, one.delegate, one.options): at for at, one in enumerate(known)}
    by_device: dict[tuple[FieldDevice, str | None], list[dict[int, float]]] = {}
    seen: set[str] = set()
    ignored: Counter[str] = Counter()
    first_in: dict[str, Path] = {}
    for file, item in _items(folder, files):
        try:
            record = _current_record(item, index)
            timings = _timings(record, positions, artifacts)
            if (text := record.model_dump_json()) in seen:
                raise _DoesNotCount("repeated")
        except _DoesNotCount as why:
            ignored[str(why)] += 1
            first_in.setdefault(str(why), file)
            continue
        seen.add(text)
        by_device.setdefault((record.device, record.runtime), []).append(timings)

    devices = [DeviceTimings(device=one, runtime=on, records=records) for (one, on), records in by_device.items()]
    warnings = [] if files else [f"{name} has no records: {folder} holds no .json or .jsonl file."]
    if ignored:
        examples = {why: ascii(file.relative_to(folder).as_posix()) for why, file in first_in.items()}
        reasons = "; ".join(f"{count:,} {why}, as in {examples[why]}" for why, count in ignored.most_common())
        warnings.append(f"{name} uses {len(seen):,} records and leaves out {ignored.total():,}: {reasons}.")
    return blank.model_copy(update={"field": FieldTimings(candidates=known, devices=devices), "warnings": warnings})


def _known_candidates(index: Index, delegates: DelegateSettings) -> list[Candidate]:
    """A record can only point to one of these, so no option of its own reaches a manifest."""
    found = (
        Candidate(variant=entry.name, delegate=backend.name, options=backend.options_on(None, options)[0])
        for backend in all_backends().values()
        for entry in index.variants
        if backend.runs_file(entry)
        for options in delegates.combinations(backend.name)
    )
    return list(dict.fromkeys(found))


def _key(variant: str, delegate: Delegate, options: Options) -> str:
    """Many JSON libraries and stores drop a null on the way."""
    given = {name: value for name, value in options.items() if value is not None}
    return Candidate(variant=variant, delegate=delegate, options=given).label


def _items(folder: Path, files: list[Path]) -> Iterator[tuple[Path, object]]:
    """Each record's JSON value, or a `_DoesNotCount`. The limits are checked before the work that they bound."""

    def over(limit: str) -> TargetError:
        return TargetError(f"{folder} holds more than {limit}. Keep the newest records, and move the rest out.")

    if len(files) > MAX_RECORDS:
        raise over(f"{MAX_RECORDS:,} files")
    sizes = {file: file.stat().st_size for file in files}
    if sum(size for size in sizes.values() if size <= MAX_FILE_BYTES) > _MAX_FOLDER_BYTES:
        raise over(f"{_MAX_FOLDER_BYTES >> 20} MB")
    room = MAX_RECORDS
    for file, size in sizes.items():
        too_large = _DoesNotCount(f"in a file over {MAX_FILE_BYTES >> 20} MB")
        items = [too_large] if size > MAX_FILE_BYTES else _values_in(file, room + 1)
        if (room := room - len(items)) < 0:
            raise over(f"{MAX_RECORDS:,} records")
        yield from ((file, item) for item in items)


def _values_in(file: Path, most: int) -> list[object]:
    """One record, an array of them, or one on each line."""
    try:
        text = read_text(file)
    except OSError as error:
        raise TargetError(f"Cannot read {file}: {error.strerror}.") from error
    whole = _parsed(text)
    if isinstance(whole, _DoesNotCount) and file.suffix.lower() == ".jsonl":
        lines = (line for line in text.split("\n") if line.strip())
        return list(map(_parsed, islice(lines, most)))
    return whole if isinstance(whole, list) else [whole]


def _parsed(text: str) -> object:
    try:
        return json.loads(text, parse_float=_number)
    except (ValueError, RecursionError):
        return _DoesNotCount("not JSON")


def _number(text: str) -> float:
    """Many stores give 1 back as 1.0, which as an option would be taken for `true`."""
    return int(value) if (value := float(text)).is_integer() else value


def _current_record(item: object, index: Index) -> TuningRecord:
    if isinstance(item, _DoesNotCount):
        raise item
    try:
        record = TuningRecord.model_validate(item)
    except ValidationError:
        raise _DoesNotCount("not in the form that `tune` returns") from None
    if record.source_sha256 != index.source_sha256:
        raise _DoesNotCount("of another model")
    if record.outcome not in _FINISHED:
        raise _DoesNotCount("unfinished")
    if record.device.emulator:
        raise _DoesNotCount("from an emulator")
    return record


def _timings(record: TuningRecord, positions: dict[str, int], artifacts: dict[str, str]) -> dict[int, float]:
    timed = [step for step in record.steps if step.outcome == "ok" and step.rounds_ms]
    timings = {}
    for step in timed:
        at = positions.get(_key(step.artifact, step.delegate, step.options))
        current = artifacts.get(step.artifact) == step.sha256 and step.delegate in delegates_on(record.device.platform)
        if at is not None and current:
            timings[at] = median(step.rounds_ms)
    if not timings:
        raise _DoesNotCount("of other files or options" if timed else "unfinished")
    return timings
