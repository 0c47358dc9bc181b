"""dist/manifest.json. Its JSON Schema is generated from these classes."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field

from litepick.records.accuracy import Accuracy
from litepick.records.artifact import Precision, Rewriting
from litepick.records.base import Record
from litepick.records.card import Pooling
from litepick.records.detector import Detector
from litepick.records.estimate import Estimate
from litepick.records.generation import Generation
from litepick.records.lengths import Lengths
from litepick.records.measurement import Device
from litepick.records.names import Format, Options, Platform
from litepick.records.plan import EntryPointPlan, Plan, Step
from litepick.records.source import Classifier, HalfPrecision, SampleInfo, TensorSpec
from litepick.records.text import Text, TokenizerFile
from litepick.records.values import AnswerDigest, Values
from litepick.records.vision import VisionModel

SchemaVersion = Literal[1, 2]
# Only a bundle with several entry points has version 2, so that a loader which would run only one refuses it.
NEWEST_SCHEMA_VERSION = 2


class Model(Record):
    """What the app feeds and gets back."""

    name: str
    source_sha256: str
    signature: str
    labels: list[str] | None
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    classifier: Classifier | None = None
    text: Text | None = None
    lengths: Lengths | None = None  # a file has these signatures only if its `entry_points` lists them
    embedding: str | None = None  # the output that holds one vector for the whole input
    pooling: Pooling | None = None  # how litepick's own nodes make that vector from the vectors of the tokens
    detector: Detector | None = None
    generation: Generation | None = None  # set for a generator; the other fields describe its first entry point
    stateful: bool = False
    samples: SampleInfo | None = None
    values: Values | None = None
    answers: dict[str, AnswerDigest] = {}  # by output; only `diff` reads them, so a platform's own manifest has none
    half_precision: HalfPrecision | None = None

    @property
    def tokenizer_file(self) -> TokenizerFile | None:
        """A model that both reads and writes text has one tokenizer for both."""
        return self.text or self.generation


class Pattern(Record):
    """A synthetic input: a `grid` of seeded values from `low` to `high`, stretched over the input's shape."""

    seed: int
    grid: list[int]
    low: float
    high: float
    whole: bool = False  # the values are rounded


class Expected(Record):
    """Some of an output's values. Their root-mean-square error must not exceed `tolerance`."""

    positions: Annotated[list[int], Field(min_length=1)]  # in the flattened output
    values: list[float]
    tolerance: Annotated[float, Field(ge=0)]


class SelfCheckCase(Record):
    """One inference from a fresh state. All values are real ones, also for quantized tensors."""

    inputs: dict[str, Pattern]
    outputs: dict[str, Expected]


class Binding(TensorSpec):
    """An input or output of one file, under the source model's name."""

    feature: TensorSpec | None = None  # the same tensor in a Core ML file, which allows fewer names and types


class ShippedEntryPoint(Record):
    """A shorter signature of a file, or a later entry point. Its self-check does not depend on earlier calls."""

    inputs: list[Binding]
    outputs: list[Binding]
    self_check: list[SelfCheckCase] = []


class ShippedArtifact(Record):
    """A model file. `path` is relative to the manifest."""

    format: Format
    path: str
    sha256: str
    bytes: int
    download_bytes: int | None = None  # compressed, as an app store sends it
    precision: Precision
    accuracy: Accuracy
    fp16_arithmetic: bool = False  # its metadata asks XNNPACK to compute in fp16
    compute: int | None = None  # operations in one inference; null for Core ML
    estimates: list[Estimate] = []  # of its latency on published phones; empty if it is unlike the networks timed there
    min_runtime: str | None = None
    float_layers: list[str] = []
    rewriting: Rewriting | None = None
    flex_ops: list[str] = []
    # A file that is compiled for one chip's NPU has the inputs, outputs and self-check of its plain `parent`.
    soc: str | None = None
    parent: str | None = None
    compiler: str | None = None
    compiler_options: Options = {}
    pack_asset: str | None = None  # its path among the assets of the Play AI pack, on a phone with its chip
    inputs: list[Binding] = []
    outputs: list[Binding] = []
    vision: VisionModel | None = None
    self_check: list[SelfCheckCase] = []  # empty if the host could not compute one
    entry_points: dict[str, ShippedEntryPoint] = {}  # by signature; the fields above describe the first one


class Loader(Record):
    """A loader or a build file. The hash is that of its text with Unix line ends, which git may change."""

    path: str
    sha256: str


class Library(Record):
    name: str
    version: str
    compile_only: bool = False  # the loader mentions it, but no step runs it
    for_trials: bool = False  # an app that never calls `tune` can do without it, as if it were `compile_only`
    excludes: list[str] = []  # its own dependencies that the app should leave out, as `group:module`


class Declarations(Record):
    """What the app must declare for every step of its chains to work."""

    min_os: str | None = None  # Android's API level, or the iOS version
    libraries: list[Library] = []
    native_libraries: list[str] = []  # each a <uses-native-library> with required="false"
    linker_flags: list[str] = []  # for Xcode's OTHER_LDFLAGS
    unused_permissions: list[str] = []  # Android permissions that the libraries add and the loader does not need
    unused_native_files: list[str] = []  # patterns for the libraries' .so files that no step loads


class ShippedPlan(Plan):
    """The decision for one platform, and what its app needs."""

    model_config = ConfigDict(from_attributes=True)  # lets a plain `Plan` be passed for this

    loader: Loader | None = None
    build_files: list[Loader] = []  # the scripts and rules that add the bundle to an app's build
    app: Declarations | None = None

    @property
    def text_files(self) -> list[Loader]:
        return [self.loader, *self.build_files] if self.loader else self.build_files


class TargetNote(Record):
    status: Literal["measured", "skipped"]
    reason: str | None = None
    device: Device | None = None


class Manifest(Record):
    """Which file to run on which delegate, and what to try next. Readers must ignore unknown fields."""

    schema_version: SchemaVersion
    litepick_version: str
    policy: str
    model: Model
    artifacts: dict[str, ShippedArtifact]
    platforms: dict[Platform, ShippedPlan]
    platform_manifests: dict[Platform, str] = {}  # the path of each platform's own manifest; empty in those manifests
    targets: dict[str, TargetNote] = {}
    warnings: list[str] = []

    def for_the_app(self) -> Self:
        """Returns a copy without the figures of each class and each sample, which only `diff` reads."""
        artifacts = {
            name: artifact.model_copy(update={"accuracy": artifact.accuracy.model_copy(update={"classes": []})})
            for name, artifact in self.artifacts.items()
        }
        model = self.model.model_copy(update={"answers": {}})
        return self.model_copy(update={"model": model, "artifacts": artifacts})


def chains_of(plan: Plan) -> list[list[Step]]:
    """Returns every chain, including those of the later entry points."""
    parts: list[Plan | EntryPointPlan] = [plan, *plan.entry_points.values()]
    return [chain for part in parts for chain in (part.chain, *(entry.chain for entry in part.device_classes))]


def steps_of(plan: Plan) -> list[Step]:
    return [step for chain in chains_of(plan) for step in chain]


def trials_of(plan: Plan) -> list[Step]:
    return [*plan.trials, *(step for device_class in plan.device_classes for step in device_class.trials)]


def all_steps_of(plan: Plan) -> list[Step]:
    """Returns every step that a loader may start: the steps of the chains, and then the trials."""
    return [*steps_of(plan), *trials_of(plan)]
