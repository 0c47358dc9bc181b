"""Compiles each variant that passed the gate for each chip in `runtime.socs`. The others are not worth the time."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from litepick.accuracy.gate import Gate
from litepick.backends import NPU
from litepick.config.runtime import RuntimeSettings
from litepick.core.names import distinct
from litepick.core.terminal import progress
from litepick.core.worker import Worker
from litepick.records.artifact import Artifact
from litepick.records.check import Check, CheckedVariant
from litepick.records.chips import as_identifier
from litepick.records.source import EntryPoint
from litepick.tflite.reader import read_graph
from litepick.variants.compile.build import Compile
from litepick.variants.lengths.shortening import drop_signatures

_NO_GENERATORS = "Nothing was compiled for runtime.socs, since an NPU's compiler cannot hold a generator's cache."


def with_compiled_files(check: Check, gate: Gate, runtime: RuntimeSettings, folder: Path) -> Check:
    shutil.rmtree(folder, ignore_errors=True)
    if check.source.generation and runtime.socs:
        return check.model_copy(update={"warnings": [*check.warnings, _NO_GENERATORS]})
    variants = dict(check.variants)
    jobs = [(soc, parent) for soc in runtime.socs for parent in check.variants.values() if _is_worth_compiling(parent)]
    with Worker(runtime.simulate_s, fork=True) as worker:
        for soc, parent in progress(jobs, len(jobs), "Compiling for the NPU") if jobs else ():
            name = distinct([*variants, f"{parent.artifact.name}_{as_identifier(soc)}"])[-1]
            with _at_full_length(parent, gate.entry_point) as (plain, file):
                job = Compile(name, soc, plain, file, check.source.name, gate, runtime.simulate_s)
                artifact, coverage, accuracy = job.apply(folder, worker)
            variants[name] = CheckedVariant(
                artifact=artifact,
                path=artifact.file and str(folder / artifact.file),
                accuracy=accuracy,
                accuracy_by_signature={gate.entry_point.signature: accuracy} if accuracy else {},
                unfit_for=parent.unfit_for,
                coverage={NPU: coverage} if coverage else {},
            )
    warnings = [*check.warnings, *_warnings_for_chips_without_a_file(runtime.socs, list(variants.values()))]
    return check.model_copy(update={"variants": variants, "warnings": warnings})


@contextmanager
def _at_full_length(variant: CheckedVariant, entry_point: EntryPoint) -> Iterator[tuple[Artifact, Path]]:
    """Yields the file without its shorter signatures. A compiled file would hold the weights again for each."""
    artifact, file = variant.artifact, Path(str(variant.path))
    if not (entry_point.lengths and artifact.has_shorter_signatures):
        yield artifact, file
        return
    from litepick.tflite.writer import save_graph

    graph = read_graph(file)
    drop_signatures(graph, [length.signature for length in entry_point.lengths.shorter])
    with tempfile.TemporaryDirectory() as scratch:
        save_graph(graph, copy := Path(scratch, file.name))
        yield artifact.model_copy(update={"has_shorter_signatures": False}), copy


def _is_worth_compiling(variant: CheckedVariant) -> bool:
    passed = variant.accuracy is not None and variant.accuracy.status == "passed"
    # A compiler ignores a request for fp16, so it would make the same file as from the copy that has none.
    is_copy = variant.same_as or variant.artifact.fp16_arithmetic
    return passed and variant.artifact.format == "tflite" and not is_copy


def _warnings_for_chips_without_a_file(socs: list[str], variants: list[CheckedVariant]) -> Iterator[str]:
    for soc in socs:
        for_chip = [variant for variant in variants if variant.artifact.soc == soc]
        if any(variant.accuracy and variant.accuracy.status == "passed" for variant in for_chip):
            continue
        # Report the failure from the latest step: a wrong answer first, then a failed compilation, then a skip.
        furthest = min(for_chip, key=lambda file: (not file.accuracy, file.artifact.status == "skipped"), default=None)
        if furthest is None:
            reason = "No variant passed the gate."
        elif furthest.accuracy:
            reason = f"{furthest.artifact.name}: {furthest.accuracy.detail}."
        else:
            reason = str(furthest.artifact.reason)
        yield f"No file is known to be right on the NPU of {soc}. {reason}"
