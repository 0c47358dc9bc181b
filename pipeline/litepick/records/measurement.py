"""What `measure` found on one target. Raw samples are kept; statistics are derived on reading."""

from enum import StrEnum
from statistics import median
from typing import Annotated, Literal

from pydantic import AfterValidator

from litepick.core.wording import plain_line
from litepick.records.accuracy import Accuracy
from litepick.records.base import Record
from litepick.records.candidate import Candidate
from litepick.records.coverage import Coverage
from litepick.records.field import FieldTimings
from litepick.records.names import Delegate, Options, Platform

Outcome = Literal[
    "ok",
    "unavailable",  # the target or its tool has no such delegate or option
    "refused",  # the delegate took no node, or could not be applied
    "unproven",  # it ran, with no positive evidence that the delegate took part
    "failed",  # loading or inference returned an error
    "crashed",
    "timed_out",
    "inaccurate",
    "not_tried",  # dropped before it reached the target
]
Statistic = Literal["median", "mean"]
ThermalState = Literal["nominal", "fair", "serious", "critical"]  # iOS's words, to which Android's are mapped

FIRST_API_WITH_SOC_MODEL = 31  # before this API level, an app cannot read which chip it runs on

# A device's description of itself goes to terminals and reports, so it is cut short and made one plain line.
Name = Annotated[str, AfterValidator(lambda text: plain_line(text[:400]))]


class Device(Record):
    platform: Platform
    emulator: bool = False
    manufacturer: Name | None = None
    model: Name | None = None
    soc_model: Name | None = None
    api_level: int | None = None
    os_version: Name | None = None
    abi: Name | None = None
    cores: int | None = None
    gpu: Name | None = None
    software_gpu: bool = False
    # Whether an app can load OpenCL, which a shell may be able to where an app cannot. None if unknown.
    opencl_for_apps: bool | None = None
    nnapi_accelerators: list[Name] = []
    delegates: list[Delegate] = []  # the delegates that can be tried on it
    missing: dict[Delegate, str] = {}  # the platform's other delegates, and why each cannot be tried
    fixed_options: dict[Delegate, Options] = {}  # the options that its runner cannot vary, with the values that it uses
    in_process: bool = False  # litepick runs the model itself, so a round costs almost nothing to start
    in_app: bool = False  # the model ran inside the app, and so on the app's own runtime
    runtime: Name | None = None  # the program that ran the model, with its version or hash
    # The release that `runtime` was built from, such as `LiteRT 1.4`, if it is known.
    runtime_release: Name | None = None

    @property
    def is_phone(self) -> bool:
        return self.platform in ("android", "ios")


class Round(Record):
    """One turn of one candidate. Runs within a round share their noise, so statistics count rounds."""

    typical_ms: float
    statistic: Statistic = "median"
    p95_ms: float | None = None
    mean_ms: float | None = None
    best_ms: float | None = None  # the fastest run
    # The time of a fixed piece of work straight after the round, which shows how fast the machine was.
    yardstick_ms: float | None = None
    runs: int
    turn: int | None = None  # which pass over the candidates; rounds of one pass were taken side by side
    samples_ms: list[float] = []  # evenly thinned when there are many; empty where the runner gives only a summary
    warmup_ms: list[float] = []
    load_ms: float | None = None
    first_ms: float | None = None
    peak_memory_mb: float | None = None
    thermal_state: ThermalState | None = None  # at the end of the round
    saving_power: bool = False


class CurvePoint(Record):
    seconds: float
    latency_ms: float
    p95_ms: float | None = None
    temperature_c: float | None = None
    battery_percent: float | None = None
    thermal_state: ThermalState | None = None


class TimingStop(StrEnum):
    """Why a candidate that works gets no more rounds."""

    EMULATOR = "emulator"
    SOFTWARE_GPU = "software_gpu"
    NO_TIMING = "no_timing"
    NO_MORE_TIMINGS = "no_more_timings"
    FAR_BEHIND = "far_behind"


class Measurement(Record):
    candidate: Candidate
    outcome: Outcome
    detail: str = ""  # an explanation for people, which no code reads
    accident: bool = False  # the candidate did not cause the failure, so the next run tries it again
    timing_stop: TimingStop | None = None
    coverage: Coverage | None = None  # None where the runner proves the delegate but gives no count
    accuracy: Accuracy | None = None  # against the same file's outputs on the host's CPU
    rounds: list[Round] = []  # empty for a software GPU and on an emulator
    curve: list[CurvePoint] = []  # the sustained run, which only the finalists get


class TargetResult(Record):
    schema_version: Literal[1] = 1
    target: str
    status: Literal["measured", "skipped"]
    reason: str | None = None
    accident: bool = False  # at least one measurement is marked as an `accident`
    attempt: int = 0  # only results stored by release 0.1.0 have this counter
    source_sha256: str
    artifacts: dict[str, str]  # the hash of each variant that this result covers
    device: Device | None = None
    measurements: list[Measurement] = []
    # `measurements` are those of the first entry point. This has those of each later one, by its signature.
    entry_points: dict[str, list[Measurement]] = {}
    # Replaces `device` and `measurements`, for a folder of records from users' devices.
    field: FieldTimings | None = None
    warnings: list[str] = []


def cold_ms(measurement: Measurement) -> float:
    """Returns the median over the rounds, which the heat of a sustained run has not slowed."""
    return median(round_.typical_ms for round_ in measurement.rounds)
