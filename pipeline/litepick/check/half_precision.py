"""Finds out whether the model still gives right answers in half precision, by running it in half precision."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from litepick.accuracy.gate import Gate
from litepick.accuracy.generation.gate import TextGate
from litepick.check.gates import AnyGate, seconds_to_judge
from litepick.core.errors import ModelError
from litepick.core.files import sha256
from litepick.core.layout import ArtifactFolder, SourceFolder
from litepick.core.terminal import progress
from litepick.core.wording import listed
from litepick.core.worker import Worker, WorkerFailed
from litepick.core.worker_pool import WorkerPool
from litepick.records.accuracy import Accuracy
from litepick.records.artifact import Artifact, Precision
from litepick.records.prepared import PreparedSource
from litepick.records.rows import Row
from litepick.records.source import HalfPrecision
from litepick.tflite.compute import affordable_runs
from litepick.tflite.decoding import DecodingSession
from litepick.tflite.extract import PART, extract
from litepick.tflite.graph import Graph
from litepick.tflite.half_precision import rows_to_inspect
from litepick.tflite.half_rounding import ARM_ERROR_FACTORS, in_float32, rounding_to_half, with_arm_errors
from litepick.tflite.half_sums import measure_sum_errors, samples_per_layer
from litepick.tflite.reader import read_graph
from litepick.tflite.session import open_session
from litepick.tflite.state import Runs
from litepick.tflite.writer import save_graph
from litepick.variants.parents import ACCELERATED, REWRITTEN, Parent

_FORCE_FP16_FLAGS = 0b111  # XNNPACK's flag for fp16, and its two flags for 8-bit kernels, which are on by default
_MIN_ROWS = 32
_MIN_TEXTS = 16
_XNNPACK_SPEEDUP = 20  # XNNPACK is about this much faster than the kernels that `affordable_runs` counts on
_ARM_COPY_SPEEDUP = 2  # the same figure for a copy with ARM's errors, which has a dozen nodes for each of the model's
_SAMPLES_PER_PUSHED_ROW = 4


def judge_half_precision(pool: WorkerPool, prepared: PreparedSource, gate: AnyGate) -> HalfPrecision:
    """Completes the verdict of `convert` on the gate's entry point, which only looked for overflow.

    The result holds for every graph that files are made from.
    """
    overflow_check = gate.entry_point.half_precision
    if not overflow_check.safe:
        return overflow_check
    if others := [repr(key) for key in _signatures_without_samples(prepared)]:
        return HalfPrecision(safe=False, detail=f"there are no samples to try the signature {listed(others)} on")
    graphs = [Parent.converted(prepared), *(Parent.rewritten(prepared, name) for name in (REWRITTEN, ACCELERATED))]
    tasks = [pool.submit(_judge_graph, graph.model, gate) for graph in filter(None, graphs)]
    for task in tasks:
        if not task.result().safe:
            for later in tasks:
                later.cancel()
            return task.result()
    return HalfPrecision(safe=True, detail=f"{overflow_check.detail}; {tasks[0].result().detail}")


def _judge_graph(worker: Worker, model: Path, gate: AnyGate) -> HalfPrecision:
    worker.timeout_s = seconds_to_judge(gate)
    try:
        rounded = worker.call(_judge_rounded, model, gate)
    except (WorkerFailed, ModelError) as error:
        return HalfPrecision(safe=False, detail=f"it could not be run with fp16 rounding: {error}")
    if rounded.status == "passed":
        # XNNPACK's own fp16 also rounds inside each node. It is only a further check, since it does not work for every
        # model or on every processor.
        with contextlib.suppress(WorkerFailed):
            if (on_xnnpack := worker.call(_judge_on_xnnpack, model, gate)) and on_xnnpack.status != "passed":
                return HalfPrecision(safe=False, detail=f"in XNNPACK's fp16, {on_xnnpack.detail}")
    return HalfPrecision(safe=rounded.status == "passed", detail=f"with fp16 rounding, {rounded.detail}")


def _signatures_without_samples(prepared: PreparedSource) -> list[str]:
    """Returns the file's signatures that are neither an entry point nor another name for one."""
    graph = read_graph(prepared.folder.model)
    others = [graph.other_signatures(entry_point.signature) for entry_point in prepared.source.entry_points]
    return [key for key in graph.signatures if all(key in keys for keys in others)]


def _judge_rounded(model: Path, gate: AnyGate) -> Accuracy:
    if isinstance(gate, TextGate):
        return _judge_rounded_context(model, gate)
    return _judge(open_session(rounding_to_half(read_graph(model)), gate.entry_point.signature), model, gate)


def _judge_rounded_context(model: Path, gate: TextGate) -> Accuracy:
    """Only a generator's first entry point may run in fp16, so only that is rounded."""
    graph, signature = read_graph(model), gate.entry_point.signature
    subgraph, (*_, inputs, outputs) = graph.subgraph(signature), graph.signatures[signature]
    rounded = open_session(rounding_to_half(extract(graph, subgraph, subgraph.nodes, inputs, outputs)), PART)
    rows = gate.inputs.subset(range(len(gate.inputs))[:_MIN_TEXTS])
    contexts = map(rounded.run, progress(rows, len(rows), "Checking half precision"))
    return gate.judge_contexts(DecodingSession(model, signature), contexts, "fp16")


def _judge_on_xnnpack(model: Path, gate: AnyGate) -> Accuracy | None:
    """Returns the verdict with XNNPACK forced to fp16, or None if the model cannot be run that way."""
    if isinstance(gate, TextGate):
        return None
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


def judge_on_arm(model: Path, precision: Precision | None, gate: Gate) -> Accuracy:
    """Judges a file that asks for fp16 as an ARM phone would compute it, with a margin. Call it in a `Worker`.

    The gate's entry point must hold the verdict of `judge_half_precision`.
    """
    signature, half_precision = gate.entry_point.signature, gate.entry_point.half_precision
    if not half_precision.safe:
        return Accuracy(status="failed", detail=f"the model is not safe in fp16: {half_precision.detail}")
    graph = in_float32(read_graph(model))
    state = None if gate.stream_reference is None else gate.entry_point.samples.state
    errors = measure_sum_errors(graph, signature, _rows_to_measure(graph, gate), state)
    if layer := next(iter(errors.overflows.values()), None):
        return Accuracy(status="failed", detail=f"the running sum in {layer!r} overflows in fp16")
    max_rows = max(affordable_runs(graph, signature) * _ARM_COPY_SPEEDUP, _MIN_ROWS)
    for factor in ARM_ERROR_FACTORS:
        session = open_session(with_arm_errors(graph, errors, factor), signature)
        verdict = gate.judge_model(
            session, "fp16" if precision == "fp32" else precision, title="Checking sums in fp16", max_rows=max_rows
        )
        if verdict.status != "passed":
            break
    basis = f"with {abs(factor):g} times the error of adding in fp16"
    return verdict.model_copy(update={"detail": f"{basis}, {verdict.detail}"})


def _rows_to_measure(graph: Graph, gate: Gate) -> list[Row]:
    """Returns samples, and a few of the rows beyond the samples' range, where sums are largest."""
    signature = gate.entry_point.signature
    values_per_row = sum(tensor.size for node in graph.subgraph(signature).counted for tensor in node.outputs)
    samples = rows_to_inspect(gate.inputs, values_per_row, samples_per_layer(graph, signature))
    pushed = rows_to_inspect(gate.pushed.inputs, values_per_row, max(len(samples) // _SAMPLES_PER_PUSHED_ROW, 2))
    return [*(gate.inputs[number] for number in samples), *(gate.pushed.inputs[number] for number in pushed)]


def with_float32_copies(built: list[ArtifactFolder], source: SourceFolder, folder: Path) -> Iterator[ArtifactFolder]:
    """Yields each built file. If the source asks for fp16 arithmetic, each is followed by a copy that does not ask."""
    source_asks = read_graph(source.model).asks_for_fp16
    for files in built:
        yield files
        artifact = Artifact.read(files.record)
        if source_asks and artifact.fp16_arithmetic and artifact.file:
            name = f"{artifact.name}_no_fp16"
            copy, graph = ArtifactFolder(folder / name), in_float32(read_graph(files.root / artifact.file))
            copy.root.mkdir(parents=True, exist_ok=True)
            save_graph(graph, path := copy.root / artifact.file)
            changes: dict[str, object] = {"name": name, "listed_as": None, "fp16_arithmetic": False}
            changes |= {"sha256": sha256(path), "bytes": path.stat().st_size}
            artifact.model_copy(update=changes).write(copy.record)
            yield copy
