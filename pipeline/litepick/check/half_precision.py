"""Finds out whether the model still answers rightly in half precision, by running it so."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from litepick.accuracy import judge_file
from litepick.config.accuracy import AccuracySettings
from litepick.core.errors import ModelError
from litepick.core.files import sha256
from litepick.core.layout import ArtifactFolder, SourceFolder
from litepick.core.wording import listed
from litepick.core.worker import Worker, WorkerFailed
from litepick.records.accuracy import Accuracy
from litepick.records.artifact import Artifact
from litepick.records.source import HalfPrecision
from litepick.sources.tflite import open_session
from litepick.tflite.compute import affordable_runs
from litepick.tflite.graph import FP16_METADATA, read_graph
from litepick.tflite.half_rounding import rounding_to_half
from litepick.tflite.model_file import ModelFile
from litepick.tflite.tree import without_metadata
from litepick.variants.transform import ACCELERATED, REWRITTEN, Gate, Parent

_MIN_ROWS = 32
_RUNS_PER_CHECK = 20  # XNNPACK is about this much faster than the kernels that `affordable_runs` counts on


def judge_half_precision(worker: Worker, gate: Gate) -> HalfPrecision:
    """Completes the verdict of `convert`, which looked for overflow. It holds for every graph that files come from."""
    source = gate.source
    if not source.half_precision.safe:
        return source.half_precision
    if others := read_graph(gate.folder.model).other_signatures(source.signature):
        return HalfPrecision(safe=False, detail=f"there are no samples to try the signature {listed(others)} on")
    graphs = [Parent.converted(gate), *(Parent.rewritten(gate, name) for name in (REWRITTEN, ACCELERATED))]
    details = []
    for graph in filter(None, graphs):
        try:
            found = worker.call(_judge_rounded, graph.model, gate.folder, source.signature, gate.limits)
        except (WorkerFailed, ModelError) as error:
            return HalfPrecision(safe=False, detail=f"it could not be run with fp16 rounding: {error}")
        if found.status != "passed":
            return HalfPrecision(safe=False, detail=f"with fp16 rounding, {found.detail}")
        details.append(found.detail)
    return HalfPrecision(safe=True, detail=f"{source.half_precision.detail}; with fp16 rounding, {details[0]}")


def _judge_rounded(model: Path, folder: SourceFolder, signature: str, limits: AccuracySettings) -> Accuracy:
    rows = max(affordable_runs(read_graph(model), signature) * _RUNS_PER_CHECK, _MIN_ROWS)
    with tempfile.TemporaryDirectory() as scratch:
        rounding_to_half(ModelFile.read(model).tree).write(path := Path(scratch, "rounded.tflite"))
        return judge_file(open_session(path, signature), folder, limits, "fp16", "Checking half precision", rows)


def with_float32_copies(built: list[ArtifactFolder], folder: Path) -> Iterator[ArtifactFolder]:
    """After each file whose metadata asks for fp16 arithmetic comes a copy that does not ask for it."""
    for files in built:
        yield files
        artifact = Artifact.read(files.record)
        if artifact.fp16_arithmetic and artifact.file:
            name = f"{artifact.name}_no_fp16"
            copy, file = ArtifactFolder(folder / name), ModelFile.read(files.root / artifact.file)
            copy.root.mkdir(parents=True, exist_ok=True)
            ModelFile(without_metadata(file.tree, FP16_METADATA), file.attachments).write(
                path := copy.root / artifact.file
            )
            changes = {"name": name, "fp16_arithmetic": False, "sha256": sha256(path), "bytes": path.stat().st_size}
            artifact.model_copy(update=changes).write(copy.record)
            yield copy
