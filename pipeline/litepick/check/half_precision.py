"""Finds out whether the model still gives right answers in half precision, by running it in half precision."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from litepick.accuracy.gate import Gate
from litepick.core.errors import ModelError
from litepick.core.files import sha256
from litepick.core.layout import ArtifactFolder
from litepick.core.wording import listed
from litepick.core.worker import Worker, WorkerFailed
from litepick.records.accuracy import Accuracy
from litepick.records.artifact import Artifact
from litepick.records.prepared import PreparedSource
from litepick.records.source import HalfPrecision
from litepick.tflite.compute import affordable_runs
from litepick.tflite.graph import FP16_METADATA
from litepick.tflite.half_rounding import rounding_to_half
from litepick.tflite.reader import read_graph
from litepick.tflite.session import open_session
from litepick.tflite.state import Runs
from litepick.tflite.writer import save_graph
from litepick.variants.parents import ACCELERATED, REWRITTEN, Parent

_FORCE_FP16_FLAGS = 0b111  # XNNPACK's flag for fp16, and its two flags for 8-bit kernels, which are on by default
_MIN_ROWS = 32
_XNNPACK_SPEEDUP = 20  # XNNPACK is about this much faster than the kernels that `affordable_runs` counts on


def judge_half_precision(worker: Worker, prepared: PreparedSource, gate: Gate) -> HalfPrecision:
    """Completes the verdict of `convert` on the gate's entry point, which only looked for overflow.

    The result holds for every graph that files are made from.
    """
    overflow_check = gate.entry_point.half_precision
    if not overflow_check.safe:
        return overflow_check
    if others := [repr(key) for key in _signatures_without_samples(prepared)]:
        return HalfPrecision(safe=False, detail=f"there are no samples to try the signature {listed(others)} on")
    graphs = [Parent.converted(prepared), *(Parent.rewritten(prepared, name) for name in (REWRITTEN, ACCELERATED))]
    verdicts = []
    for graph in filter(None, graphs):
        try:
            verdicts.append(worker.call(_judge_rounded, graph.model, gate))
        except (WorkerFailed, ModelError) as error:
            return HalfPrecision(safe=False, detail=f"it could not be run with fp16 rounding: {error}")
        if verdicts[-1].status != "passed":
            return HalfPrecision(safe=False, detail=f"with fp16 rounding, {verdicts[-1].detail}")
        # XNNPACK's own fp16 also rounds inside each node. It is only a further check, since it does not work for every
        # model or on every processor.
        with contextlib.suppress(WorkerFailed):
            if (on_xnnpack := worker.call(_judge_on_xnnpack, graph.model, gate)) and on_xnnpack.status != "passed":
                return HalfPrecision(safe=False, detail=f"in XNNPACK's fp16, {on_xnnpack.detail}")
    return HalfPrecision(safe=True, detail=f"{overflow_check.detail}; with fp16 rounding, {verdicts[0].detail}")


def _signatures_without_samples(prepared: PreparedSource) -> list[str]:
    """Returns the file's signatures that are neither an entry point nor another name for one."""
    graph = read_graph(prepared.folder.model)
    others = [graph.other_signatures(entry_point.signature) for entry_point in prepared.source.entry_points]
    return [key for key in graph.signatures if all(key in keys for keys in others)]


def _judge_rounded(model: Path, gate: Gate) -> Accuracy:
    return _judge(open_session(rounding_to_half(read_graph(model)), gate.entry_point.signature), model, gate)


def _judge_on_xnnpack(model: Path, gate: Gate) -> Accuracy | None:
    """Returns the verdict with XNNPACK forced to fp16, or None if the model cannot be run that way."""
    from ai_edge_litert.compiled_model import HardwareAccelerator
    from ai_edge_litert.options import CpuOptions, Options

    from litepick.tflite.compiled_session import CompiledSession, unpassable_tensor

    entry_point = gate.entry_point
    signature = entry_point.signature
    if entry_point.stateful or gate.source_is_quantized or unpassable_tensor(read_graph(model).signatures[signature]):
        return None
    options = Options(HardwareAccelerator.CPU, cpu_options=CpuOptions(xnnpack_flags=_FORCE_FP16_FLAGS))
    try:
        return _judge(CompiledSession(model, signature, options), model, gate)
    except RuntimeError:
        return None


def _judge(session: Runs, model: Path, gate: Gate) -> Accuracy:
    rows = max(affordable_runs(read_graph(model), gate.entry_point.signature) * _XNNPACK_SPEEDUP, _MIN_ROWS)
    return gate.judge_model(session, "fp16", title="Checking half precision", max_rows=rows)


def with_float32_copies(built: list[ArtifactFolder], folder: Path) -> Iterator[ArtifactFolder]:
    """Yields each built file. One whose metadata asks for fp16 arithmetic is followed by a copy that does not ask."""
    for files in built:
        yield files
        artifact = Artifact.read(files.record)
        if artifact.fp16_arithmetic and artifact.file:
            name = f"{artifact.name}_no_fp16"
            copy, graph = ArtifactFolder(folder / name), read_graph(files.root / artifact.file)
            del graph.metadata[FP16_METADATA]
            copy.root.mkdir(parents=True, exist_ok=True)
            save_graph(graph, path := copy.root / artifact.file)
            changes = {"name": name, "fp16_arithmetic": False, "sha256": sha256(path), "bytes": path.stat().st_size}
            artifact.model_copy(update=changes).write(copy.record)
            yield copy
