"""One variant of the model: its file, or the reason that there is none."""

from typing import Literal

from litepick.records.base import Record
from litepick.records.names import Delegate, Format, Options
from litepick.records.rewrite import AppliedRule
from litepick.records.source import HalfPrecision, TensorSpec
from litepick.records.vision import VisionModel

# As read from the file, not as asked for. `fp16` and `dynamic` shrink the weights alone.
Precision = Literal["fp32", "fp16", "dynamic", "int8", "int16"]


class CoverageChange(Record):
    """A delegate's predicted share of the float graph's nodes."""

    before: float
    after: float


class Rewriting(Record):
    rules: list[AppliedRule]
    coverage: dict[Delegate, CoverageChange]


class Artifact(Record):
    name: str
    format: Format
    # `skipped`: it does not apply or is not needed. `failed`: building it went wrong.
    status: Literal["built", "skipped", "failed"]
    reason: str | None = None
    parent: str | None = None  # the float graph that it was made from; of a compiled file, the variant
    soc: str | None = None  # the chip that it is compiled for, as Android's Build.SOC_MODEL names it
    compiler: str | None = None  # with its version, such as `QAIRT 2.50.40`
    compiler_options: Options = {}  # those that cured wrong answers
    half_precision: HalfPrecision | None = None  # of that graph
    rewriting: Rewriting | None = None  # what made that graph of the converted one
    file: str | None = None  # beside this record
    sha256: str | None = None
    bytes: int | None = None
    precision: Precision | None = None
    fp16_arithmetic: bool = False  # its metadata asks XNNPACK to compute in fp16, which it does from ARMv8.2 on
    inputs: list[TensorSpec] = []
    outputs: list[TensorSpec] = []
    min_runtime: str | None = None  # the oldest TensorFlow Lite, or for Core ML the oldest iOS
    flex_ops: list[str] = []
    float_layers: list[str] = []  # what a mixed variant keeps in float
    compute: int | None = None  # multiply-accumulates and other operations in one inference
    integer_compute_share: float | None = None
    relative_cost: float | None = None  # its time on XNNPACK against the converted graph's, estimated from the graphs
    vision: VisionModel | None = None
    unchecked_because: str | None = None  # why this machine could not run a Core ML file
    notes: list[str] = []
