"""Writes generated rows in place of samples, for a project that has none."""

from litepick.config.samples import SampleSettings
from litepick.core.layout import EntryPointFolder
from litepick.records.rows import Rows
from litepick.records.source import SampleInfo, TensorSpec
from litepick.samples import values
from litepick.samples.hints import ModelHints
from litepick.samples.synthetic import synthetic_rows

_MAX_GENERATED_ROWS = 32


def write_generated_rows(
    settings: SampleSettings, inputs: list[TensorSpec], folder: EntryPointFolder, hints: ModelHints
) -> SampleInfo:
    """Writes rows for evaluation only, since ranges that are calibrated on noise would not suit real inputs."""
    affordable = int(settings.max_megabytes * 2**20) // (values.input_bytes(inputs) + hints.output_bytes)
    count = max(min(_MAX_GENERATED_ROWS, settings.evaluation_rows, affordable), 1)
    bounded = [
        spec.model_copy(update={"range": values.quantized_bounds(spec, bounds)})
        if (bounds := settings.range_of(spec.name))
        else spec
        for spec in inputs
    ]
    Rows.write(folder.evaluation, synthetic_rows(bounded, count, hints=hints, seed=settings.seed), generated=True)
    Rows.write(folder.calibration, [], generated=True)
    warning = (
        "There are no samples, so accuracy is checked on generated inputs and nothing can be calibrated. "
        "Set model.samples to a few hundred real inputs."
    )
    return SampleInfo(
        kind="generated", evaluation_rows=count, calibration_rows=0, stream=hints.is_stateful, warnings=[warning]
    )
