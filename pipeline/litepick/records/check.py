"""What `check` knows with no device, and the part of it that `measure` may depend on."""

from litepick.records.accuracy import Accuracy
from litepick.records.artifact import Artifact, Precision
from litepick.records.base import Record
from litepick.records.coverage import Coverage
from litepick.records.names import Delegate, Format, Platform
from litepick.records.source import Source


class Cause(Record):
    """Nodes that a delegate refuses for one reason, and its share of the nodes once they are mended."""

    nodes: list[int]
    reason: str
    remedy: str | None = None
    share_alone: float | None = None
    share_with_earlier: float | None = None  # with the causes that are listed before it


class CheckedVariant(Record):
    artifact: Artifact
    path: str | None = None  # of its file, from the project folder
    same_as: str | None = None  # an earlier variant with the same bytes; this one then takes no further part
    # The verdict against the source model, which is that of its worst entry point. None when there is no file.
    accuracy: Accuracy | None = None
    accuracy_by_signature: dict[str, Accuracy] = {}  # the verdict of each entry point that was judged
    # Why the host's runtime could not run it on `cpu` or on `xnnpack`.
    cannot_run: dict[Delegate, str] = {}
    # Why an app on that platform could not use the file, such as a runtime that is too old for it.
    unfit_for: dict[Platform, str] = {}
    # By platform, the delegates on which the app's runtime fails or answers wrongly, although others are right.
    faulty_on: dict[Platform, dict[Delegate, str]] = {}
    # Predicted, under the default options. `cpu` takes every node; `coreml_native` has no entry.
    # A compiled file has just `npu`, as its compiler reported it.
    coverage: dict[Delegate, Coverage] = {}
    # By `Backend.coverage_key`, for configured options that change the prediction.
    coverage_with_other_options: dict[str, Coverage] = {}
    causes: dict[Delegate, list[Cause]] = {}  # of `coverage`, the largest gain first


class Check(Record):
    source: Source
    variants: dict[str, CheckedVariant]
    app_runtimes: dict[Platform, str] = {}
    warnings: list[str] = []


class IndexEntry(Record):
    name: str
    format: Format
    precision: Precision
    path: str
    sha256: str
    # Of a compiled file: its chip, and the variant that it was made from.
    soc: str | None = None
    parent: str | None = None
    # Delegates that are predicted to take no node of it, or that cannot run it.
    excluded: list[Delegate] = []


class Index(Record):
    """The variants worth a device's time. While this is unchanged, nothing is measured again."""

    source_sha256: str
    samples_sha256: str
    signature: str
    half_precision_safe: bool
    variants: list[IndexEntry]
