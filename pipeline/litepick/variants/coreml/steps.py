"""The steps of the `coreml` stage that run in its `Worker`. Only they import coremltools."""

from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from litepick.config.coreml import CoreMlSettings
from litepick.core.layout import ArtifactFolder, EntryPointFolder
from litepick.core.terminal import progress
from litepick.records.artifact import Precision
from litepick.records.prepared import PreparedSource
from litepick.records.rows import Rows
from litepick.records.source import EntryPoint
from litepick.records.vision import VisionModel
from litepick.tflite.compute import work_per_node
from litepick.tflite.reader import read_graph
from litepick.variants.coreml.integers import rounded_integers
from litepick.variants.coreml.saved import Saved, run_as_source
from litepick.variants.parents import Parent

# The work that checking one file may take. It is in multiply-adds, not seconds, so that every machine checks the same
# rows.
_CHECK_BUDGET = 10**10
# An fp32 file needs fewer rows. It has no rounding error to average over, so it is either right or far off.
_CHECK_BUDGET_FP32 = 4 * 10**9
# The evaluator's overhead for each op, in multiply-adds.
_WORK_PER_OP = 30_000
_MIN_ROWS = 16


def save(settings: CoreMlSettings, parent: Parent, entry_point: EntryPoint, path: Path) -> Saved:
    from litepick.variants.coreml import converter, files

    graph = read_graph(parent.model)
    model = converter.convert(graph, entry_point, settings, half=parent.half_precision.safe)
    spec = files.save(model, path, files.feature_names(entry_point))
    inputs = files.tensors(spec.description.input, entry_point.inputs)
    outputs = files.tensors(spec.description.output, entry_point.outputs)
    renamed = zip([*entry_point.inputs, *entry_point.outputs], [*inputs, *outputs], strict=True)
    notes = [f"{old.name!r} is {new.name!r} in Core ML" for old, new in renamed if old.name != new.name]
    unsafe = rounded_integers(graph, entry_point) if settings.format == "mlmodel" else None
    notes += [unsafe.detail] if unsafe else []
    return Saved(inputs, outputs, files.precision(spec), files.oldest_ios(spec), notes, unsafe)


def save_for_vision(
    settings: CoreMlSettings,
    parent: Parent,
    prepared: PreparedSource,
    entry_point: EntryPoint,
    base_path: Path,
    saved: Saved,
    path: Path,
) -> VisionModel:
    from litepick.variants.coreml import vision

    with np.errstate(all="ignore"):
        return vision.make(settings, parent, prepared, entry_point, base_path, saved, path)


def write_outputs(
    path: Path, saved: Saved, parent: Parent, entry_point: EntryPoint, samples: EntryPointFolder, folder: ArtifactFolder
) -> None:
    """Runs the saved file on the first evaluation rows, and writes its outputs under the source's names."""
    from litepick.variants.coreml.evaluate import load_runner

    runner, rows = load_runner(path), Rows(samples.evaluation)
    run = partial(run_as_source, runner, saved, entry_point)
    # An overflow is a result, for the accuracy gate to judge.
    with np.errstate(all="ignore"):
        first = run(rows[0])
        count = min(len(rows), _affordable_rows(parent.model, entry_point.signature, saved.precision, runner.ops_run))
        others = progress(islice(rows, 1, count), count - 1, f"Checking {path.name}")
        Rows.write(folder.outputs, chain([first], map(run, others)))
        for stress in (samples.pushed, samples.borderline):
            if saved.precision != "fp32" and stress.inputs.exists():
                Rows.write(folder.outputs_on(stress), map(run, Rows(stress.inputs, count)))


def _affordable_rows(tflite: Path, signature: str, precision: Precision, ops_run: int) -> int:
    """Returns how many rows fit in the budget. `ops_run` is the ops of one run, with every loop iteration."""
    graph = read_graph(tflite)
    work = sum(work_per_node(graph, graph.subgraph(signature))) + ops_run * _WORK_PER_OP
    budget = _CHECK_BUDGET_FP32 if precision == "fp32" else _CHECK_BUDGET
    return max(_MIN_ROWS, int(budget // max(work, 1)))
