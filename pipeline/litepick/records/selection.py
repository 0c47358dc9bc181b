"""What `select` decided, with a verdict on every candidate."""

from enum import StrEnum, auto

from litepick.records.accuracy import Accuracy
from litepick.records.base import Record
from litepick.records.candidate import Candidate
from litepick.records.coverage import Coverage
from litepick.records.measurement import CurvePoint
from litepick.records.names import Evidence, Platform
from litepick.records.plan import Latency, Plan


class Reason(StrEnum):
    """Where a candidate stands, or why it was rejected. report/reasons.py explains each."""

    CHOSEN = auto()
    FALLBACK = auto()
    WORTH_MEASURING = auto()
    # The file
    NOT_BUILT = auto()
    SKIPPED = auto()
    DUPLICATE = auto()
    UNFIT = auto()
    CANNOT_RUN = auto()
    INACCURATE = auto()
    NOT_CHECKED = auto()
    HALF_PRECISION = auto()
    # The delegate, as predicted or as a target found
    COVERAGE = auto()
    EXPECTED_TO_FAIL = auto()
    UNAVAILABLE = auto()
    REFUSED = auto()
    UNPROVEN = auto()
    FAILED = auto()
    CRASHED = auto()
    TIMED_OUT = auto()
    NOT_TRIED = auto()
    SOFTWARE_GPU = auto()
    DEVICE_SPECIFIC = auto()
    LOADER = auto()
    # A setting
    PRECISION = auto()
    NATIVE_API = auto()
    DENIED = auto()
    NOT_IN_ORDER = auto()
    OVER_BUDGET = auto()
    # The other candidates
    SLOWER = auto()
    TIE = auto()
    NOT_EVERYWHERE = auto()
    NOT_NEEDED = auto()
    OTHER_FILE = auto()
    UNMEASURED = auto()
    NO_CHAIN = auto()


class Verdict(Record):
    """One candidate on one target, or on a platform where no target tried it."""

    platform: Platform
    target: str | None
    candidate: Candidate
    outcome: Reason
    detail: str
    coverage: Coverage | None = None  # the coverage that the decision used
    predicted_coverage: Coverage | None = None  # set only if a measurement disagrees with it
    accuracy: Accuracy | None = None  # the variant's accuracy against the source model
    delegate_accuracy: Accuracy | None = None  # this delegate's accuracy against the host's CPU
    bytes: int | None = None
    latency_ms: Latency | None = None
    latency_evidence: Evidence | None = None
    load_ms: float | None = None
    first_ms: float | None = None
    peak_memory_mb: float | None = None
    curve: list[CurvePoint] = []


class SizeChoice(Record):
    """What it would take to ship one file, after a size budget has stopped the run."""

    variant: str
    settings: list[str] = []  # overrides such as `policy.budget_size_mb=17.7`, all of which are needed
    detail: str = ""  # why no settings are given


class Selection(Record):
    policy: str
    # The reasons why nothing may be published. Each names the candidates that came closest.
    problems: list[str] = []
    warnings: list[str] = []
    plans: dict[Platform, Plan]  # a platform with a problem may have none
    verdicts: list[Verdict]
    size_choices: list[SizeChoice] = []  # the smallest file first; empty unless no file met a size budget
