"""The decision for one platform, as it stands in the manifest."""

from pydantic import Field

from litepick.records.base import Record
from litepick.records.candidate import Candidate
from litepick.records.coverage import GpuBackend
from litepick.records.generation import GenerationSpeed
from litepick.records.match import Match
from litepick.records.measurement import Statistic
from litepick.records.names import Delegate, Evidence, Options


class Latency(Record):
    typical: float  # the sustained latency, if it was measured
    statistic: Statistic
    p95: float | None = None
    low: float | None = None  # the confidence interval of `typical`
    high: float | None = None
    cold: float | None = None  # `cold` and `sustained` are set only after a sustained run
    sustained: float | None = None
    best: float | None = None  # `diff` uses `best` and `yardstick` to allow for a shared machine's changes of speed
    yardstick: float | None = None


class StepEvidence(Record):
    latency: Evidence | None
    coverage: Evidence | None
    accuracy: Evidence | None


class Step(Record):
    delegate: Delegate
    artifact: str
    options: Options
    # The keys are min_api and max_api (int), neural_engine and native_api (bool), and min_os (a dotted version).
    requires: Options = {}
    # The GPU backend that was measured, which the loader must force. It is not among `options`, since loaders refuse
    # options that they do not know.
    gpu_backend: GpuBackend | None = None
    coverage: float | None
    compute_share: float | None = None
    latency_ms: Latency | None
    measured_on: list[str] = []
    evidence: StepEvidence
    notes: list[str] = []

    @property
    def candidate(self) -> Candidate:
        return Candidate(variant=self.artifact, delegate=self.delegate, options=self.options)


class DeviceClass(Record):
    """An app takes the first class of which every `match` entry holds."""

    name: str
    match: Match
    chain: list[Step]
    # These replace the platform's trials, which may include a delegate that is denied to these devices.
    trials: list[Step] = []


class SetAside(Record):
    """A candidate that is in no chain."""

    delegate: Delegate
    artifact: str
    options: Options = {}
    reason: str  # a `Reason`, or one that a later release added
    detail: str


class Budgets(Record):
    """What `tune` holds a trial to on the device. Denials and the size budget are applied already."""

    load_ms: float | None = None
    memory_mb: float | None = None
    enough_ms: float | None = None  # under the policy `sufficient`, a chain that is this fast is kept


class RunnerUp(Record):
    """The file that would have shipped next. Each figure sets it against the file that `instead_of` names."""

    artifact: str
    instead_of: str
    size_ratio: float
    latency_ratio: float | None = None  # null where no timing or estimate compares the two
    latency_evidence: Evidence | None = None
    accuracy_figure: str | None = None  # the figure that was compared, such as `cosine`
    accuracy_change: float | None = None  # above 0 if the runner-up is the more accurate
    summary: str


class EntryPointPlan(Record):
    """The chain of a generator's `decode`, for when an accelerator runs the first entry point.

    A step on the CPU runs both entry points in one runtime.
    """

    why: str
    chain: list[Step]
    device_classes: list[DeviceClass] = []
    rejected: list[SetAside] = []


class Plan(Record):
    """For a generator, the chains are those of the first entry point, and each latency is that of a typical text."""

    delegate: Delegate
    why: str
    runtime: str | None = None  # the runtime that the app ships; a target's own runtime is in its `device`
    chain: list[Step]
    trials: list[Step] = []  # steps that passed every check, but were not timed on the devices that get `chain`
    budgets: Budgets = Field(default_factory=Budgets)
    file_evidence: Evidence | None = None  # how the speed of this file against the other files is known
    runner_up: RunnerUp | None = None
    device_classes: list[DeviceClass] = []
    entry_points: dict[str, EntryPointPlan] = {}  # for each later entry point, by its signature
    speed: GenerationSpeed | None = None  # a generator's, if its first step was timed
    worth_measuring: list[SetAside] = []
    rejected: list[SetAside] = []
