"""Turns the user's model into a float .tflite, prepares its samples, and then calibrates and rewrites the graph."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from litepick.config.model import ModelSettings
from litepick.config.samples import SampleSettings
from litepick.core.layout import SourceFolder
from litepick.core.terminal import say, warn
from litepick.core.worker import Worker
from litepick.dvc_support.handover import read_config
from litepick.dvc_support.kept_conversion import KeptConversion
from litepick.dvc_support.registry_access import reach_registry_of
from litepick.prepare.app_notes import write_metadata
from litepick.prepare.detector import with_implied_decoding
from litepick.prepare.entry_point import EntryPointPreparation
from litepick.prepare.generator import GeneratorPreparation, check_generator_settings
from litepick.prepare.labels import read_labels
from litepick.prepare.lengths import with_lengths
from litepick.records.prepared import PreparedSource
from litepick.records.source import Source
from litepick.samples.card_settings import with_card_defaults
from litepick.sources.conversion import Conversion
from litepick.sources.journal import Journal, NotRecorded, Recorder
from litepick.sources.loading import tensorflow_worker
from litepick.sources.origin import locate
from litepick.sources.shapes import fix_shapes
from litepick.variants.profile import profile_source
from litepick.variants.rewriting import rewrite_source

_FLEX_WARNING = (
    "This machine's LiteRT has no Flex delegate, so the .tflite is not checked. The app must link Select TF Ops."
)


def run() -> None:
    config = read_config("convert")
    model, folder = ModelSettings(**config["model"]), SourceFolder()
    reach_registry_of(model)
    kept = KeptConversion(config, folder.model)
    source = prepare_source(model, SampleSettings(**config["samples"]), folder, kept, profile=not model.rewrite)
    kept.drop_needless_copy()
    if model.rewrite:
        runtime = tuple(config["oldest_runtime"])
        source = rewrite_source(folder, runtime, model.timeout_s, config["compiled_model"], is_profiled=False)
    entry_point = source.main_entry_point
    samples = entry_point.samples
    say(
        f"{source.name}: {samples.evaluation_rows} {samples.kind} rows judge accuracy, "
        f"and {samples.calibration_rows} calibrate."
    )
    for warning in (*filter(None, [entry_point.conversion_fault]), *source.warnings, *samples.warnings):
        warn(warning)


def prepare_source(
    model: ModelSettings,
    samples: SampleSettings,
    folder: SourceFolder,
    kept: KeptConversion | None = None,
    *,
    profile: bool = True,
) -> Source:
    """Does all of the stage's work but the rewriting. It replaces `folder`, and leaves no folder behind on failure.

    Without `profile`, it also leaves the ranges and the verdict on half precision to `rewrite_source`.
    """
    try:
        if kept is None:
            source = _convert(model, samples, folder, Recorder())
        else:
            source = _reuse_or_convert(model, samples, folder, kept)
        with Worker(model.timeout_s) as worker:
            source = with_lengths(worker, PreparedSource(source, folder), model)
            write_metadata(folder.model, source)
            if profile and not source.flex_ops:
                source = profile_source(worker, PreparedSource(source, folder))
        source.write(folder.record)
    except BaseException:
        shutil.rmtree(folder.root, ignore_errors=True)
        raise
    return source


def _reuse_or_convert(
    model: ModelSettings, samples: SampleSettings, folder: SourceFolder, kept: KeptConversion
) -> Source:
    if replayer := kept.replayer():
        # The rows are drawn anew. If they come out differently, the source has to answer again.
        with suppress(NotRecorded):
            source = _convert(model, samples, folder, replayer)
            say(f"Reused the last conversion of {model.path}, since nothing that it depends on has changed.")
            return source
    kept.discard()
    recorder = Recorder()
    source = _convert(model, samples, folder, recorder, kept.save_float_graph)
    kept.save_steps(recorder)
    return source


def _convert(
    model: ModelSettings,
    samples: SampleSettings,
    folder: SourceFolder,
    journal: Journal,
    on_converted: Callable[[], None] = lambda: None,
) -> Source:
    """Replaces `folder` with the float graph, the samples and the source's answers."""
    shutil.rmtree(folder.root, ignore_errors=True)
    # The scratch folder is inside the stage's output, so that the next run clears what a killed run left.
    scratch = folder.root / "scratch"
    scratch.mkdir(parents=True)
    origin = locate(model, scratch)
    labels = read_labels(Path(model.labels)) if model.labels else None
    model = with_implied_decoding(model, labels)
    with tensorflow_worker(model.timeout_s, scratch) as worker:
        conversion = Conversion(worker, origin, model, scratch, journal)
        loaded = conversion.load()
        samples = with_card_defaults(samples, loaded.card, model.samples)
        check_generator_settings(loaded, model)
        float_graph = conversion.write_float(fix_shapes(loaded.inputs, model, samples, loaded.card), folder.model)
        on_converted()
        generation, label_warnings, is_quantized = None, list[str](), False
        if loaded.card.decoding:
            entry_points, generation = GeneratorPreparation(worker, conversion, loaded, model, folder).write(samples)
        else:
            preparation = EntryPointPreparation(worker, conversion, loaded, float_graph, model, folder)
            entry_point, label_warnings = preparation.write(samples, labels, scratch)
            entry_points, is_quantized = [entry_point], preparation.is_quantized
    shutil.rmtree(scratch)
    return Source(
        name=origin.name,
        source_sha256=conversion.source_sha256,
        format=conversion.format,
        entry_points=entry_points,
        generation=generation,
        quantized=is_quantized,
        flex_ops=float_graph.flex_ops,
        warnings=float_graph.warnings + label_warnings + ([_FLEX_WARNING] if float_graph.flex_ops else []),
    )
