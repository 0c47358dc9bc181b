"""What `check` finds out without a device, and the part of it that `measure` may depend on."""

from collections.abc import Iterable

from litepick.records.accuracy import Accuracy
from litepick.records.artifact import Artifact, Precision
from litepick.records.base import Record
from litepick.records.coverage import Coverage
from litepick.records.estimate import Estimate
from litepick.records.names import Delegate, Format, Platform
from litepick.records.source import Source


class Cause(Record):
    """The nodes that a delegate refuses for one reason, and the share that it would take if they were fixed."""

    nodes: list[int]
    reason: str
    remedy: str | None = None
    share_alone: float | None = None  # if only this cause were fixed
    share_with_earlier: float | None = None  # if the causes that are listed before it were fixed too


class CheckedVariant(Record):
    artifact: Artifact
    path: str | None = None  # the path of its file, relative to the project folder
    # An earlier variant with the same bytes, which is measured and selected in place of this one.
    same_as: str | None = None
    # The verdict against the source model, which is that of its worst entry point. None when there is no file.
    accuracy: Accuracy | None = None
    accuracy_by_signature: dict[str, Accuracy] = {}  # the verdict of each entry point that was judged
    # Why the host's runtime could not run it on `cpu` or on `xnnpack`, or gave wrong answers only on `cpu`.
    cannot_run: dict[Delegate, str] = {}
    # Why an app on that platform could not use the file, such as a runtime that is too old for it.
    unfit_for: dict[Platform, str] = {}
    # By platform, the delegates on which the app's runtime fails or answers wrongly, although others are right.
    faulty_on: dict[Platform, dict[Delegate, str]] = {}
    # The predicted coverage under the default options. `cpu` takes every node, and `coreml_native` has no entry. A
    # compiled file has only `npu`, as its compiler reported it.
    coverage: dict[Delegate, Coverage] = {}
    # The coverage under configured options that change the prediction, by `Backend.coverage_key`.
    coverage_with_other_options: dict[str, Coverage] = {}
    # `coverage` is that of the first entry point. This has the same for each later one.
    coverage_by_signature: dict[str, dict[Delegate, Coverage]] = {}
    causes: dict[Delegate, list[Cause]] = {}  # why `coverage` leaves nodes out, the largest possible gain first
    estimates: list[Estimate] = []
    no_estimates_because: str | None = None

    def estimated_relatives(self, variants: Iterable["CheckedVariant"]) -> list["CheckedVariant"]:
        """Returns the files whose estimates are quoted for a dynamic-range file that has none: an int8 and a float one.

        Nobody published timings of dynamic-range files, which multiply in int8 and do the rest of their work in float.
        """
        if self.estimates or not self.artifact.is_dynamic_range:
            return []
        estimated = [variant for variant in variants if variant.estimates]
        in_int8 = [variant for variant in estimated if variant.artifact.precision == "int8"]
        in_float = [variant for variant in estimated if variant.artifact.has_float_weights]
        return [*in_int8[:1], *in_float[:1]]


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
    # For a compiled file, these are its chip and the variant that it was made from.
    soc: str | None = None
    parent: str | None = None
    # Delegates that are predicted to take no node of it, or that cannot run it.
    excluded: list[Delegate] = []


class Index(Record):
    """The variants that are worth measuring on a device. While this is unchanged, nothing is measured again."""

    source_sha256: str
    samples_sha256: str
    signature: str
    half_precision_safe: bool
    variants: list[IndexEntry]
    max_score_error: float | None = None  # for the texts that a generator writes from a delegate's outputs
    cpu_only: bool = False
    later_entry_points: list["Index"] = []  # each is measured after this one
