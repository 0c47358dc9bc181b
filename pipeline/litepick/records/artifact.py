"""One variant of the model: its file, or the reason that there is none."""

from typing import Literal

from litepick.records.base import Record
from litepick.records.names import Delegate, Format, Options
from litepick.records.rewrite import AppliedRule
from litepick.records.source import HalfPrecision, TensorSpec
from litepick.records.vision import VisionModel

# What a file really holds, which may differ from what was asked for. `fp16` and `dynamic` shrink only the weights.
Precision = Literal["fp32", "fp16", "dynamic", "int8", "int16"]


def has_float_weights(precision: Precision | None) -> bool:
    return precision in ("fp32", "fp16")


def has_integer_activations(precision: Precision | None) -> bool:
    """Whether the tensors between layers are integers, whose ranges calibration has fixed."""
    return precision in ("int8", "int16")


class CoverageChange(Record):
    """A delegate's predicted share of the float graph's nodes."""

    before: float
    after: float


class Rewriting(Record):
    rules: list[AppliedRule]
    coverage: dict[Delegate, CoverageChange]


class Artifact(Record):
    name: str
    # The variant `fp32` is the source as it is. If that is not float32, the file is named for what it is, and this
    # keeps the name that the user listed.
    listed_as: str | None = None
    format: Format
    # `skipped`: it does not apply or is not needed. `failed`: building it went wrong.
    status: Literal["built", "skipped", "failed"]
    reason: str | None = None
    parent: str | None = None  # the float graph that it was made from, or for a compiled file, the variant
    soc: str | None = None  # the chip that it is compiled for, as Android's Build.SOC_MODEL names it
    compiler: str | None = None  # with its version, such as `QAIRT 2.50.40`
    compiler_options: Options = {}  # the options without which the compiled file gave wrong answers
    half_precision: HalfPrecision | None = None  # whether the parent graph's values fit in fp16
    rewriting: Rewriting | None = None  # how the parent graph was made from the converted one
    file: str | None = None  # its name in the folder that holds this record
    sha256: str | None = None
    bytes: int | None = None
    download_bytes: int | None = None  # compressed, as an app store sends it
    for_size_budget: bool = False  # whether the search for a size budget made it, or tried to
    precision: Precision | None = None
    fp16_arithmetic: bool = False  # its metadata asks XNNPACK to compute in fp16, which it does from ARMv8.2 on
    inputs: list[TensorSpec] = []
    outputs: list[TensorSpec] = []
    has_shorter_signatures: bool = False  # those of the entry point's `lengths`
    min_runtime: str | None = None  # the oldest TensorFlow Lite, or for Core ML the oldest iOS
    flex_ops: list[str] = []
    float_layers: list[str] = []  # the layers that `keep_float` or the search kept in float
    compute: int | None = None  # multiply-accumulates and other operations in one inference
    integer_compute_share: float | None = None
    relative_cost: float | None = None  # its time on XNNPACK against the converted graph's, estimated from the graphs
    vision: VisionModel | None = None
    unchecked_because: str | None = None  # why this machine could not run a Core ML file
    notes: list[str] = []

    @property
    def is_float32(self) -> bool:
        return self.precision == "fp32"

    @property
    def has_float_weights(self) -> bool:
        return has_float_weights(self.precision)

    @property
    def has_integer_weights(self) -> bool:
        return self.is_dynamic_range or self.has_integer_activations

    @property
    def is_dynamic_range(self) -> bool:
        """Whether its weights are integers, and the tensors between its layers are floats."""
        return self.precision == "dynamic"

    @property
    def has_integer_activations(self) -> bool:
        return has_integer_activations(self.precision)

    @property
    def has_int8_activations(self) -> bool:
        return self.precision == "int8"

    @property
    def has_int16_activations(self) -> bool:
        return self.precision == "int16"
