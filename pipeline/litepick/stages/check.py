"""Judges each variant's accuracy, predicts its coverage and compiles it for NPUs, all without a device."""

from litepick.accuracy.gate import Gate
from litepick.check.compiled import with_compiled_files
from litepick.check.downloads import with_exact_downloads
from litepick.check.half_precision import with_float32_copies
from litepick.check.index import index_of
from litepick.check.variants import check_variants
from litepick.config.accuracy import AccuracySettings
from litepick.config.delegate import DelegateSettings
from litepick.config.runtime import RuntimeSettings
from litepick.core import layout
from litepick.core.accidents import note_accident
from litepick.core.terminal import say
from litepick.dvc_support.fleet_job import FleetJob
from litepick.dvc_support.handover import read_config
from litepick.records.prepared import PreparedSource
from litepick.variants.compile.installed import without_compiler


def run() -> None:
    config = read_config("check")
    folders = [layout.VARIANTS / key for key in config["variants"].values()]
    # A variant that was made from two graphs has the second in a folder of its own.
    folders += [record.parent for folder in folders for record in sorted(folder.glob("*/artifact.json"))]
    folders += [layout.COREML / name for name in config["coreml"]]
    source = layout.SourceFolder()
    accuracy, runtime = AccuracySettings(**config["accuracy"]), RuntimeSettings(**config["runtime"])
    check = check_variants(
        source,
        list(with_float32_copies([layout.ArtifactFolder(folder) for folder in folders], source, layout.FLOAT32_COPIES)),
        accuracy,
        runtime,
        DelegateSettings(**config["delegate"]),
    )
    gate = Gate.read(PreparedSource(check.source, source), check.source.main_entry_point, accuracy)
    check = with_compiled_files(check, gate, runtime, layout.COMPILED)
    if config["has_download_budget"]:
        check = with_exact_downloads(check)
    if FleetJob.current() and (socs := without_compiler(runtime.socs)):
        # A fleet's fingerprints leave out which compilers are installed, so only an accident makes the stage run again.
        note_accident(f"this job has no NPU compiler for {', '.join(socs)}")
    check.write(layout.CHECK)
    index_of(check, source, accuracy).write(layout.INDEX)
    for name, variant in check.variants.items():
        if variant.accuracy and not variant.same_as:
            say(f"{name} {variant.accuracy.status.replace('_', ' ')}: {variant.accuracy.detail}")
