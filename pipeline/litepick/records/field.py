"""Timings from users' devices: the record that a loader's `tune` returns, and what `measure` keeps of a folder."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from litepick.records.base import Record
from litepick.records.candidate import Candidate
from litepick.records.names import Options, Platform

# These names are restricted, since anyone can send a record and they end up in the manifest and the report.
_Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=64, pattern=r"^[\w .,()+/&@'-]*$")]
_Word = Annotated[str, StringConstraints(max_length=200)]
_Milliseconds = Annotated[float, Field(gt=0, le=600_000, strict=True)]


class FieldDevice(Record):
    platform: Platform
    emulator: bool = False
    manufacturer: _Name | None = None
    model: _Name | None = None
    soc_model: _Name | None = None
    api_level: Annotated[int, Field(ge=1, le=999)] | None = None


class TunedStep(Record):
    delegate: _Word
    artifact: _Word
    sha256: _Word
    options: Options
    outcome: _Word
    rounds_ms: Annotated[list[_Milliseconds], Field(max_length=64)] = []


class TuningRecord(Record):
    """The fields that litepick reads of a loader's tuning record. It does not read the record's own `winner`."""

    litepick_tuning: Literal[1]
    outcome: _Word
    source_sha256: _Word
    runtime: _Word | None = None
    device: FieldDevice
    steps: Annotated[list[TunedStep], Field(max_length=32)] = []


class DeviceTimings(Record):
    """The records of devices that describe themselves alike."""

    device: FieldDevice
    runtime: str | None = None
    records: list[dict[int, float]]  # each record's median milliseconds, by position in `FieldTimings.candidates`


class FieldTimings(Record):
    candidates: list[Candidate] = []
    devices: list[DeviceTimings] = []
