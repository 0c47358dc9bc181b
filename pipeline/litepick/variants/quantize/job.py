"""What passes between `build` and its worker. It stands apart so that `build` need not import the quantizer."""

from dataclasses import dataclass, field

from litepick.config.accuracy import AccuracySettings
from litepick.config.runtime import RuntimeSettings
from litepick.config.variant import VariantSettings
from litepick.records.prepared import PreparedSource
from litepick.variants.parents import Parent, Skipped


@dataclass(frozen=True)
class Job:
    settings: VariantSettings
    runtime: RuntimeSettings
    parent: Parent
    prepared: PreparedSource
    limits: AccuracySettings

    def require_ranges(self) -> None:
        samples = self.prepared.source.main_entry_point.samples
        if samples.kind == "generated":
            raise Skipped("It needs real samples to calibrate on, and is never calibrated on noise. Set model.samples.")
        if not samples.calibration_rows:
            raise Skipped("There are too few samples to set some aside for calibration. Add more.")
        if not self.parent.ranges.exists():
            raise Skipped("The model was not calibrated: see the warnings of the convert stage.")


@dataclass(frozen=True)
class Remarks:
    """What cannot be read from the file afterwards."""

    float_layers: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
