"""Rewrites the float graph for the phones' accelerators, before anything is quantized."""

import hashlib
import shutil
from concurrent.futures import wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from litepick.backends import all_backends
from litepick.backends.predict import registry
from litepick.config.runtime_names import Version
from litepick.core.errors import LitepickError, ModelError
from litepick.core.layout import ArtifactFolder, SourceFolder
from litepick.core.terminal import progress
from litepick.core.worker import Worker
from litepick.core.worker_pool import WorkerPool
from litepick.records.artifact import Artifact, CoverageChange, Rewriting
from litepick.records.names import Delegate
from litepick.records.prepared import PreparedSource
from litepick.records.rewrite import AppliedRule
from litepick.records.rows import Rows, spread_over
from litepick.records.source import Source
from litepick.tflite.compute import affordable_runs
from litepick.tflite.layers import WEIGHTED_OPS
from litepick.tflite.reader import read_graph
from litepick.tflite.writer import save_graph
from litepick.variants.lengths.trial import obstacle_to_lengths
from litepick.variants.parents import ACCELERATED, REWRITTEN, Parent, Skipped, record
from litepick.variants.profile import profile, profile_source
from litepick.variants.rewrite.equivalence import CannotRun, find_difference
from litepick.variants.rewrite.losses import (
    LIMITS,
    Coverages,
    coverages,
    crashing_nodes,
    default_options,
    is_acceptable,
    usable,
)
from litepick.variants.rewrite.model import rewrite_model
from litepick.variants.rewrite.rules.dense import saves_unpriced_time

_FILE = "model.tflite"
# The number of samples on which a rewritten graph is compared with the original.
_MIN_ROWS, _MAX_ROWS = 2, 8
# Each partition costs two copies between the CPU and the accelerator, so more than a few are rarely worth it.
_MAX_PARTITIONS = 3
_MAX_GROWTH = 1.01


class _Attempt(NamedTuple):
    applied: tuple[AppliedRule, ...]
    coverage: Coverages

    def suits(self, delegate: Delegate, min_share: float) -> bool:
        """Says whether the delegate takes this share of the graph or more, in few partitions and with no failure."""
        coverage = self.coverage[delegate]
        return (
            coverage.share >= min_share
            and (coverage.partitions or 0) <= _MAX_PARTITIONS
            and not coverage.expected_to_fail
        )


@dataclass(frozen=True)
class Rewrite:
    """Makes a graph that is no slower on the CPU, and a second one if only that lets an accelerator lead a chain."""

    runtime: Version
    timeout_s: float
    compiled_model: bool = False  # the Android app is on LiteRT 2, whose GPU has other rules

    def search(self, worker: Worker, prepared: PreparedSource) -> dict[str, _Attempt]:
        """Writes the rewritten graphs, unchecked. It needs neither the converted graph's ranges nor its verdict."""
        source, model, folder = prepared.source, prepared.folder.model, prepared.folder.root
        attempts = worker.call(_rewrite, model, source.main_entry_point.signature, self, folder)
        for signature in source.later_signatures:
            attempts = worker.call(_rewrite_for_the_cpu, attempts, model, signature, self, folder)
        return {name: attempt for name, attempt in attempts.items() if attempt.applied}


def rewrite_source(
    folder: SourceFolder, runtime: Version, timeout_s: float, compiled_model: bool = False, *, is_profiled: bool = True
) -> Source:
    """Adds the rewritten graphs to the convert stage's folder. A graph that fails is dropped with a warning.

    If the converted graph is not profiled yet, that is done meanwhile.
    """
    prepared, problems = PreparedSource.read(folder), list[str]()
    if prepared.source.flex_ops:  # this machine could not compare the outputs
        return prepared.source
    with WorkerPool.for_model(folder.model, timeout_s) as pool:
        search = pool.submit(Rewrite(runtime, timeout_s, compiled_model).search, prepared)
        if not is_profiled:
            prepared = PreparedSource(pool.submit(profile_source, prepared).result(), folder)
        try:
            for name, attempt in search.result().items():
                parent, files = Parent.converted(prepared), ArtifactFolder(folder.root / name)
                check = partial(_checked, pool, name, attempt, parent, prepared, files, compiled_model)
                problems += filter(None, [record(name, "tflite", parent, files, check).reason])
        except LitepickError as error:
            problems = [str(error)]
    warnings = [f"A rewritten graph was dropped, so the original is used: {problem}" for problem in problems]
    source = prepared.source.model_copy(update={"warnings": [*prepared.source.warnings, *dict.fromkeys(warnings)]})
    source.write(folder.record)
    return source


def _checked(
    pool: WorkerPool,
    name: str,
    attempt: _Attempt,
    parent: Parent,
    prepared: PreparedSource,
    folder: ArtifactFolder,
    compiled_model: bool,
) -> Artifact:
    """Profiles a rewritten graph and returns its record. Deletes it and raises if it is worse than the original."""
    source, file = prepared.source, folder.root / _FILE
    entry_point = source.main_entry_point
    entry_folder = prepared.folder_of(entry_point)
    compared = pool.submit(_require_equivalent, parent.model, file, prepared)
    profiled = pool.submit(profile, file, folder.ranges_of(entry_folder), prepared, entry_point)
    wait([profiled])  # it writes to the folder, which a failure deletes
    try:
        compared.result()
        half_precision, warnings = profiled.result()
        if not set(warnings) <= set(source.warnings):
            raise ModelError(" ".join(warnings))
        if parent.half_precision.safe and not half_precision.safe:
            raise ModelError(f"it is less safe in fp16: {half_precision.detail}")
    except BaseException:
        shutil.rmtree(folder.root)
        raise
    before = coverages(read_graph(parent.model), entry_point.signature, compiled_model)
    changes = {
        delegate: CoverageChange(before=before[delegate].share, after=after.share)
        for delegate, after in attempt.coverage.items()
    }
    rewriting = Rewriting(rules=list(attempt.applied), coverage=changes)
    return Artifact(
        name=name, format="tflite", status="built", file=_FILE, half_precision=half_precision, rewriting=rewriting
    )


def _require_equivalent(worker: Worker, original: Path, file: Path, prepared: PreparedSource) -> None:
    source, lengths = prepared.source, prepared.source.main_entry_point.lengths
    for entry in source.entry_points:
        if difference := worker.call(
            _difference, original, file, entry.signature, prepared.folder_of(entry).evaluation
        ):
            raise ModelError(difference)
    if lengths and (obstacle := obstacle_to_lengths(worker, file, prepared, lengths)):
        raise ModelError(f"it could have only one length, because {obstacle}")
    if source.generation and _weight_bytes(file) > _MAX_GROWTH * _weight_bytes(original):
        raise ModelError("it changes weights that the entry points share, which would then be stored twice")


def _rewrite(model: Path, signature: str, settings: Rewrite, folder: Path) -> dict[str, _Attempt]:
    """Writes each rewritten graph to its own folder, and returns the attempts by name. This runs in the worker."""
    compiled_model, original = settings.compiled_model, read_graph(model)
    converted = coverages(original, signature, compiled_model)

    def attempt(name: str, delegates: list[Delegate], before: Coverages, *, spare_cpu: bool = True) -> _Attempt:
        """Rewrites the graph for `delegates`, and returns an attempt with no rules if no result is acceptable.

        `before` has the converted graph's coverage on each delegate that matters. The first try keeps only the usable
        ones from losing coverage. If another of them then loses too much, the second try protects them all.
        """
        file = folder / name / _FILE
        for protected in (usable(before), list(before)):
            file.unlink(missing_ok=True)
            rewritten = rewrite_model(
                model,
                {delegate: default_options(delegate) for delegate in delegates},
                settings.runtime,
                signature,
                protected={delegate: default_options(delegate) for delegate in protected},
                spare_cpu=spare_cpu,
                compiled_model=compiled_model,
            )
            if rewritten is None:
                break
            file.parent.mkdir(parents=True, exist_ok=True)
            save_graph(rewritten.graph, file)
            graph = read_graph(file)
            after = coverages(graph, signature, compiled_model)
            is_faster = saves_unpriced_time(applied.rule for applied in rewritten.applied)
            if is_acceptable(before, after, is_faster=is_faster) or crashing_nodes(graph) < crashing_nodes(original):
                return _Attempt(rewritten.applied, after)
        file.unlink(missing_ok=True)
        return _Attempt((), before)

    # A device-specific delegate such as NNAPI is left out, since its rules are only an upper bound on what a phone
    # takes. The GPUs come first, since they take the most kinds of model.
    backends = [all_backends()[name] for name in registry(compiled_model)]
    backends = sorted((b for b in backends if not b.on_cpu and not b.device_specific), key=lambda b: not b.on_gpu)
    wanted = [backend.name for backend in backends]

    def for_those_it_suits(name: str, first: _Attempt, before: Coverages, *, spare_cpu: bool = True) -> _Attempt:
        """Makes the first attempt again without the accelerators that still could not run enough of its graph."""
        suited = [b.name for b in backends if b.on_gpu or first.suits(b.name, LIMITS.min_coverage)]
        return first if suited == wanted else attempt(name, suited, before, spare_cpu=spare_cpu)

    main = for_those_it_suits(REWRITTEN, attempt(REWRITTEN, wanted, converted), converted)
    attempts = {REWRITTEN: main}
    if unable_to_lead := [name for name in wanted if not main.suits(name, LIMITS.lead_coverage)]:
        # The files of the main graph stay on offer, so a device-specific delegate loses nothing by this second graph.
        protected = {name: old for name, old in converted.items() if not all_backends()[name].device_specific}
        slower = attempt(ACCELERATED, wanted, protected, spare_cpu=False)
        if any(slower.suits(name, LIMITS.lead_coverage) for name in unable_to_lead):
            slower = for_those_it_suits(ACCELERATED, slower, protected, spare_cpu=False)
        if any(slower.suits(name, LIMITS.lead_coverage) for name in unable_to_lead):
            attempts[ACCELERATED] = slower
        else:
            (folder / ACCELERATED / _FILE).unlink(missing_ok=True)
    return attempts


def _rewrite_for_the_cpu(
    attempts: dict[str, _Attempt], model: Path, signature: str, settings: Rewrite, folder: Path
) -> dict[str, _Attempt]:
    """Rewrites a generator's `decode` in each graph, so that XNNPACK takes more of it. This runs in the worker."""
    attempts = dict(attempts)
    for name, attempt in attempts.items():
        file = folder / name / _FILE
        if rewritten := rewrite_model(file if attempt.applied else model, {}, settings.runtime, signature):
            file.parent.mkdir(parents=True, exist_ok=True)
            save_graph(rewritten.graph, file)
            attempts[name] = attempt._replace(applied=attempt.applied + rewritten.applied)
    return attempts


def _weight_bytes(model: Path) -> int:
    """Counts the weights of the layers and tables as the file stores them, which is once for equal ones."""
    weights = (node.input(1).data for node in read_graph(model).all_nodes() if node.op in WEIGHTED_OPS)
    return sum({hashlib.sha256(data).digest(): len(data) for data in weights if data}.values())


def _difference(original: Path, rewritten: Path, signature: str, samples: Path) -> str | None:
    rows, affordable = Rows(samples), affordable_runs(read_graph(original), signature)
    chosen = [rows[number] for number in spread_over(len(rows), min(max(affordable, _MIN_ROWS), _MAX_ROWS))]
    try:
        return find_difference(original, rewritten, signature, progress(chosen, len(chosen), "Checking the rewrites"))
    except CannotRun as error:
        raise Skipped(f"the original does not run here, so nothing could be compared: {error}") from None
