"""Runs a float graph on the samples, to find whether its values fit in fp16 and what their ranges are."""

from pathlib import Path

from litepick.core.errors import LitepickError
from litepick.core.worker import Worker
from litepick.records.generation import DECODE, PREFILL
from litepick.records.prepared import PreparedSource
from litepick.records.rows import Rows
from litepick.records.source import EntryPoint, HalfPrecision, Source
from litepick.tflite.half_precision import assess_half_precision
from litepick.variants.quantize.calibration import calibrate


def profile_source(worker: Worker, prepared: PreparedSource) -> Source:
    """Calibrates each entry point, and returns the source with each one's verdict on half precision."""
    entry_points, warnings = [], list(prepared.source.warnings)
    for entry_point in prepared.source.entry_points:
        if prepared.source.generation and entry_point.signature == DECODE:
            entry_points.append(entry_point)  # it never computes in fp16, and never has integer activations
            continue
        folder = prepared.folder_of(entry_point)
        half, more_warnings = profile(worker, folder.model, folder.ranges, prepared, entry_point)
        entry_points.append(entry_point.model_copy(update={"half_precision": half}))
        warnings += more_warnings
    return prepared.source.model_copy(update={"entry_points": entry_points, "warnings": warnings})


def profile(
    worker: Worker, model: Path, ranges: Path, prepared: PreparedSource, entry_point: EntryPoint
) -> tuple[HalfPrecision, list[str]]:
    """Returns the verdict on half precision and any warnings, and writes `ranges` if the graph can be calibrated.

    A failure gives only a warning, since the float variants can still ship.
    """
    folder, samples = prepared.folder_of(entry_point), entry_point.samples
    warnings, state = [], samples.state if samples.stream else None
    try:
        half = worker.call(assess_half_precision, model, entry_point.signature, Rows(folder.evaluation), state)
    except LitepickError as error:
        half = HalfPrecision(safe=False, detail=f"not checked: {error}")
        warnings.append(f"Half precision could not be checked, so it is treated as unsafe: {error}")
    # A prompt's entry point shares its weights with `decode`, and so never gets integer activations.
    is_prefill = prepared.source.generation and entry_point.signature == PREFILL
    if samples.kind == "real" and samples.calibration_rows and not (prepared.source.quantized or is_prefill):
        pushed = Rows(folder.pushed_calibration) if folder.pushed_calibration.exists() else ()
        try:
            worker.call(calibrate, model, entry_point.signature, Rows(folder.calibration), ranges, state, pushed)
        except LitepickError as error:
            ranges.unlink(missing_ok=True)
            warnings.append(f"Calibration failed, so the calibrated variants are skipped: {error}")
    return half, warnings
