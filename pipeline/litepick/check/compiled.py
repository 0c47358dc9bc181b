"""Adds a file for each chip in `runtime.socs` to every variant that passed. Only then is it worth compiling."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from litepick.accuracy.gate import Gate
from litepick.backends import NPU
from litepick.config.runtime import RuntimeSettings
from litepick.core.names import distinct
from litepick.core.terminal import progress
from litepick.core.worker import Worker
from litepick.records.check import Check, CheckedVariant
from litepick.records.chips import as_identifier
from litepick.variants.compile.build import Compile


def with_compiled_files(check: Check, gate: Gate, runtime: RuntimeSettings, folder: Path) -> Check:
    shutil.rmtree(folder, ignore_errors=True)
    variants = dict(check.variants)
    jobs = [(soc, plain) for soc in runtime.socs for plain in check.variants.values() if _is_worth_compiling(plain)]
    with Worker(runtime.simulate_s, fork=True) as worker:
        for soc, plain in progress(jobs, len(jobs), "Compiling for the NPU") if jobs else ():
            name = distinct([*variants, f"{plain.artifact.name}_{as_identifier(soc)}"])[-1]
            job = Compile(name, soc, plain.artifact, Path(str(plain.path)), check.source.name, gate, runtime.simulate_s)
            artifact, coverage, accuracy = job.apply(folder, worker)
            variants[name] = CheckedVariant(
                artifact=artifact,
                path=artifact.file and str(folder / artifact.file),
                accuracy=accuracy,
                accuracy_by_signature={gate.entry_point.signature: accuracy} if accuracy else {},
                unfit_for=plain.unfit_for,
                coverage={NPU: coverage} if coverage else {},
            )
    warnings = [*check.warnings, *_chips_left_out(runtime.socs, list(variants.values()))]
    return check.model_copy(update={"variants": variants, "warnings": warnings})


def _is_worth_compiling(variant: CheckedVariant) -> bool:
    passed = variant.accuracy is not None and variant.accuracy.status == "passed"
    return passed and variant.artifact.format == "tflite" and not variant.same_as


def _chips_left_out(socs: list[str], variants: list[CheckedVariant]) -> Iterator[str]:
    for soc in socs:
        own = [variant for variant in variants if variant.artifact.soc == soc]
        if any(variant.accuracy and variant.accuracy.status == "passed" for variant in own):
            continue
        # The file that came furthest says the most.
        nearest = min(own, key=lambda one: (not one.accuracy, one.artifact.status == "skipped"), default=None)
        if nearest is None:
            why = "No variant passed the gate."
        elif nearest.accuracy:
            why = f"{nearest.artifact.name}: {nearest.accuracy.detail}."
        else:
            why = str(nearest.artifact.reason)
        yield f"No file is known to be right on the NPU of {soc}. {why}"
