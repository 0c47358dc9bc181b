"""What `build` sends to its worker, and what it gets back. With these here, `build` imports no heavy library."""

from dataclasses import dataclass, field

from litepick.config.accuracy import AccuracySettings
from litepick.config.runtime_names import Version
from litepick.records.prepared import PreparedSource
from litepick.variants.parents import Parent, Skipped
from litepick.variants.quantize.scheme import Scheme


@dataclass(frozen=True)
class QuantizeRequest:
    scheme: Scheme
    runtime: Version  # the oldest that an app ships
    parent: Parent
    prepared: PreparedSource
    limits: AccuracySettings

    def require_ranges(self) -> None:
        """Raises `Skipped`, with the reason, if the parent graph has no calibration ranges."""
        samples = self.prepared.source.main_entry_point.samples
        if samples.kind == "generated":
            raise Skipped("It needs real samples to calibrate on, and is never calibrated on noise. Set model.samples.")
        if not samples.calibration_rows:
            raise Skipped("There are too few samples to set some aside for calibration. Add more.")
        if not self.parent.ranges.exists():
            raise Skipped("The model was not calibrated: see the warnings of the convert stage.")


@dataclass(frozen=True)
class BuildNotes:
    """The fields of an artifact that cannot be read from its file afterwards."""

    float_layers: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
