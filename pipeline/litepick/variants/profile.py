"""What a float graph's values do on the samples: whether they fit in fp16, and their ranges for quantizing."""

from pathlib import Path

from litepick.core.errors import LitepickError
from litepick.core.worker import Worker
from litepick.records.prepared import PreparedSource
from litepick.records.rows import Rows
from litepick.records.source import EntryPoint, HalfPrecision
from litepick.tflite.half_precision import assess_half_precision
from litepick.variants.quantize.calibration import calibrate


def profile(
    worker: Worker, model: Path, ranges: Path, prepared: PreparedSource, entry_point: EntryPoint
) -> tuple[HalfPrecision, list[str]]:
    """Writes `ranges` where it can. A failure gives only a warning, since the float variants can still ship."""
    folder, samples = prepared.folder_of(entry_point), entry_point.samples
    warnings, state = [], samples.state if samples.stream else None
    try:
        half = worker.call(assess_half_precision, model, entry_point.signature, Rows(folder.evaluation), state)
    except LitepickError as error:
        half = HalfPrecision(safe=False, detail=f"not checked: {error}")
        warnings.append(f"Half precision could not be checked, so it is treated as unsafe: {error}")
    if samples.kind == "real" and samples.calibration_rows and not prepared.source.quantized:
        pushed = Rows(folder.pushed_calibration) if folder.pushed_calibration.exists() else ()
        try:
            worker.call(calibrate, model, entry_point.signature, Rows(folder.calibration), ranges, state, pushed)
        except LitepickError as error:
            ranges.unlink(missing_ok=True)
            warnings.append(f"Calibration failed, so the calibrated variants are skipped: {error}")
    return half, warnings
