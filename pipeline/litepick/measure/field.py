"""Turns the tuning records that `tune` returned on users' devices into a `field` target's result.

The records come from outside, so every one is checked before it is used.
"""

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


class _IgnoredRecord(Exception):
    """A record is left out. The message completes the phrase "these records are", and goes into a warning."""


def read_field(name: str, folder: Path, index: Index, delegates: DelegateSettings, *, optional: bool) -> TargetResult:
    """Reads the folder's records, and leaves out the bad ones with a warning.

    A missing folder raises `TargetAbsent`, unless the target is optional.
    """
    artifacts = {entry.name: entry.sha256 for entry in index.variants}
    blank = TargetResult(target=name, status="measured", source_sha256=index.source_sha256, artifacts=artifacts)
    try:
        files = record_files(folder)
    except TargetAbsent as error:
        if not optional:
            raise
        return blank.model_copy(update={"status": "skipped", "reason": str(error)})

    known = _known_candidates(index, delegates)
    positions = {
        _key(candidate.variant, candidate.delegate, candidate.options): position
        for position, candidate in enumerate(known)
    }
    by_device: dict[tuple[FieldDevice, str | None], list[dict[int, float]]] = {}
    seen: set[str] = set()
    ignored: Counter[str] = Counter()
    first_file: dict[str, Path] = {}
    for file, item in _read_items(folder, files):
        try:
            record = _current_record(item, index)
            timings = _timings(record, positions, artifacts)
            if (text := record.model_dump_json()) in seen:
                raise _IgnoredRecord("repeated")
        except _IgnoredRecord as reason:
            ignored[str(reason)] += 1
            first_file.setdefault(str(reason), file)
            continue
        seen.add(text)
        by_device.setdefault((record.device, record.runtime), []).append(timings)

    devices = [
        DeviceTimings(device=device, runtime=runtime, records=records)
        for (device, runtime), records in by_device.items()
    ]
    warnings = [] if files else [f"{name} has no records: {folder} holds no .json or .jsonl file."]
    if ignored:
        examples = {reason: ascii(file.relative_to(folder).as_posix()) for reason, file in first_file.items()}
        reasons = "; ".join(f"{count:,} {reason}, as in {examples[reason]}" for reason, count in ignored.most_common())
        warnings.append(f"{name} uses {len(seen):,} records and leaves out {ignored.total():,}: {reasons}.")
    return blank.model_copy(update={"field": FieldTimings(candidates=known, devices=devices), "warnings": warnings})


def _known_candidates(index: Index, delegates: DelegateSettings) -> list[Candidate]:
    """Lists the candidates that the project allows.

    A record can only refer to one of these, so options that a record makes up never reach a manifest.
    """
    candidates = (
        Candidate(variant=entry.name, delegate=backend.name, options=backend.options_on(None, options)[0])
        for backend in all_backends().values()
        for entry in index.variants
        if backend.runs_file(entry)
        for options in delegates.combinations(backend.name)
    )
    return list(dict.fromkeys(candidates))


def _key(variant: str, delegate: Delegate, options: Options) -> str:
    """Returns a candidate's label without its null options, since many JSON libraries and stores drop those."""
    given = {name: value for name, value in options.items() if value is not None}
    return Candidate(variant=variant, delegate=delegate, options=given).label


def _read_items(folder: Path, files: list[Path]) -> Iterator[tuple[Path, object]]:
    """Yields each record's file with its JSON value, or with an `_IgnoredRecord` if it cannot be read.

    Each limit is checked before the work that it bounds.
    """

    def over_limit(limit: str) -> TargetError:
        return TargetError(f"{folder} holds more than {limit}. Keep the newest records, and move the rest out.")

    if len(files) > MAX_RECORDS:
        raise over_limit(f"{MAX_RECORDS:,} files")
    sizes = {file: file.stat().st_size for file in files}
    if sum(size for size in sizes.values() if size <= MAX_FILE_BYTES) > _MAX_FOLDER_BYTES:
        raise over_limit(f"{_MAX_FOLDER_BYTES >> 20} MB")
    remaining = MAX_RECORDS
    for file, size in sizes.items():
        too_large = _IgnoredRecord(f"in a file over {MAX_FILE_BYTES >> 20} MB")
        items = [too_large] if size > MAX_FILE_BYTES else _values_in(file, remaining + 1)
        if (remaining := remaining - len(items)) < 0:
            raise over_limit(f"{MAX_RECORDS:,} records")
        yield from ((file, item) for item in items)


def _values_in(file: Path, max_lines: int) -> list[object]:
    """Returns the JSON values in a file that holds one record, an array of records, or one record on each line."""
    try:
        text = read_text(file)
    except OSError as error:
        raise TargetError(f"Cannot read {file}: {error.strerror}.") from error
    whole = _parsed(text)
    if isinstance(whole, _IgnoredRecord) and file.suffix.lower() == ".jsonl":
        lines = (line for line in text.split("\n") if line.strip())
        return list(map(_parsed, islice(lines, max_lines)))
    return whole if isinstance(whole, list) else [whole]


def _parsed(text: str) -> object:
    try:
        return json.loads(text, parse_float=_parse_number)
    except (ValueError, RecursionError):
        return _IgnoredRecord("not JSON")


def _parse_number(text: str) -> float:
    """Reads a whole number as an int. Many stores give 1 back as 1.0, which as an option would be taken for `true`."""
    return int(value) if (value := float(text)).is_integer() else value


def _current_record(item: object, index: Index) -> TuningRecord:
    if isinstance(item, _IgnoredRecord):
        raise item
    try:
        record = TuningRecord.model_validate(item)
    except ValidationError:
        raise _IgnoredRecord("not in the form that `tune` returns") from None
    if record.source_sha256 != index.source_sha256:
        raise _IgnoredRecord("of another model")
    if record.outcome not in _FINISHED:
        raise _IgnoredRecord("unfinished")
    if record.device.emulator:
        raise _IgnoredRecord("from an emulator")
    return record


def _timings(record: TuningRecord, positions: dict[str, int], artifacts: dict[str, str]) -> dict[int, float]:
    """Returns the median milliseconds of each step that is still valid, by its candidate's position."""
    timed = [step for step in record.steps if step.outcome == "ok" and step.rounds_ms]
    timings = {}
    for step in timed:
        # A file is known by its hash, since its variant may have had another name when the record was made.
        names = [name for name, sha256 in artifacts.items() if sha256 == step.sha256]
        position = positions.get(_key(names[0], step.delegate, step.options)) if names else None
        if position is not None and step.delegate in delegates_on(record.device.platform):
            timings[position] = median(step.rounds_ms)
    if not timings:
        raise _IgnoredRecord("of other files or options" if timed else "unfinished")
    return timings
