from litepick.config.model import ModelSettings
from litepick.config.samples import SampleSettings
from litepick.core.layout import SourceFolder
from litepick.core.terminal import say, warn
from litepick.dvc_support.handover import read_config
from litepick.dvc_support.registry_access import reach_registry_of
from litepick.sources.prepare import prepare_source
from litepick.variants.rewriting import rewrite_source


def run() -> None:
    config = read_config("convert")
    model = ModelSettings(**config["model"])
    reach_registry_of(model)
    source = prepare_source(model, SampleSettings(**config["samples"]), SourceFolder())
    if model.rewrite:
        source = rewrite_source(
            SourceFolder(), tuple(config["oldest_runtime"]), model.timeout_s, config["compiled_model"]
        )
    entry_point = source.main_entry_point
    samples = entry_point.samples
    say(
        f"{source.name}: {samples.evaluation_rows} {samples.kind} rows judge accuracy, "
        f"and {samples.calibration_rows} calibrate."
    )
    for warning in (*filter(None, [entry_point.conversion_fault]), *source.warnings, *samples.warnings):
        warn(warning)
