"""Runs each variant against the source model's outputs, and predicts what each delegate takes of it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from litepick.accuracy.gate import Gate
from litepick.backends import CPU_PATHS, DEFAULT_CPU, PLAIN_CPU, backend_for
from litepick.backends.estimates import estimate_latency
from litepick.backends.fixes import Fix, rank_fixes
from litepick.backends.predict import Prediction, predict, registry, rules_for
from litepick.check.app_runtimes import runtime_findings
from litepick.check.fallback import fallback_problem
from litepick.check.gates import SECONDS_TO_LOAD, AnyGate, gates_of, judging, seconds_to_judge
from litepick.check.half_precision import judge_half_precision, judge_on_arm
from litepick.config.accuracy import AccuracySettings
from litepick.config.delegate import DelegateSettings
from litepick.config.runtime import RuntimeSettings
from litepick.core.errors import ModelError
from litepick.core.layout import ArtifactFolder, EntryPointFolder, SourceFolder
from litepick.core.worker import Worker, WorkerFailed
from litepick.core.worker_pool import WorkerPool
from litepick.records.accuracy import Accuracy
from litepick.records.artifact import Artifact
from litepick.records.check import Cause, Check, CheckedVariant
from litepick.records.coverage import Coverage
from litepick.records.generation import DECODE
from litepick.records.names import Delegate
from litepick.records.prepared import PreparedSource
from litepick.records.rows import Row, Rows
from litepick.tflite.graph import Graph
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session

_WORST_STATUS_FIRST = ["failed", "not_checked", "passed"]
_NO_ESTIMATES = {"estimates": [], "no_estimates_because": "no model that writes text was timed on the published phones"}


def check_variants(
    folder: SourceFolder,
    built: list[ArtifactFolder],
    accuracy: AccuracySettings,
    runtime: RuntimeSettings,
    delegates: DelegateSettings,
) -> Check:
    prepared = PreparedSource.read(folder)
    gates = gates_of(prepared, accuracy)
    main = prepared.source.main_entry_point
    artifacts = _by_name(built)
    paths = {name: files.root / artifact.file for name, (artifact, files) in artifacts.items() if artifact.file}
    first_name_by_hash: dict[str | None, str] = {}
    first_names = {name: first_name_by_hash.setdefault(artifacts[name][0].sha256, name) for name in paths}
    distinct = [artifacts[name] for name in first_name_by_hash.values()]
    with WorkerPool.for_model(folder.model, SECONDS_TO_LOAD) as pool:
        for signature, gate in gates.items():
            half_precision = judge_half_precision(pool, prepared, gate)
            entry_point = gate.entry_point.model_copy(update={"half_precision": half_precision})
            gates[signature] = replace(gate, entry_point=entry_point)
        # A file that asks for fp16 takes several times as long to judge as the others, so it starts first.
        runs = {
            artifact.name: pool.submit(_run_entry_points, artifact, paths[artifact.name], gates)
            for artifact, _ in sorted(distinct, key=lambda pair: not pair[0].fp16_arithmetic)
            if artifact.format == "tflite"
        }
        fields: dict[str, dict[str, object]] = {}
        for artifact, files in distinct:
            if artifact.format == "tflite":
                graph = read_graph(paths[artifact.name])
                fields[artifact.name] = {
                    **runtime_findings(artifact, graph, main, runtime),
                    **_predictions(graph, main.signature, delegates, runtime.compiled_model),
                }
                if prepared.source.generation:
                    decode = _predictions(graph, DECODE, delegates, runtime.compiled_model)
                    fields[artifact.name] |= {"coverage_by_signature": {DECODE: decode["coverage"]}, **_NO_ESTIMATES}
            else:
                # A Core ML model holds a single entry point.
                verdict = _judge_coreml(artifact, files, Gate.read(prepared, main, accuracy), prepared.folder_of(main))
                fields[artifact.name] = {"accuracy": verdict, "accuracy_by_signature": {main.signature: verdict}}
        for name, run in runs.items():
            fields[name] |= run.result()
    variants = {name: CheckedVariant(artifact=artifact) for name, (artifact, _) in artifacts.items()}
    for name, first_name in first_names.items():
        own = {"artifact": artifacts[name][0], "path": str(paths[name])}
        same_as = None if first_name == name else first_name
        variants[name] = CheckedVariant.model_validate({**fields[first_name], **own, "same_as": same_as})
    entry_points = [
        gates[entry.signature].entry_point if entry.signature in gates else entry
        for entry in prepared.source.entry_points
    ]
    source = prepared.source.model_copy(update={"entry_points": entry_points})
    return Check(source=source, variants=variants, app_runtimes=runtime.by_platform)


def _by_name(built: list[ArtifactFolder]) -> dict[str, tuple[Artifact, ArtifactFolder]]:
    """Returns the first artifact of each name that has a file, or else the first of that name.

    An extra file may have the name of the user's own variant, and so may a source that is not float32.
    """
    found: dict[str, tuple[Artifact, ArtifactFolder]] = {}
    for files in built:
        artifact = Artifact.read(files.record)
        if artifact.name not in found or (artifact.file and not found[artifact.name][0].file):
            found[artifact.name] = artifact, files
    return found


def _predictions(graph: Graph, signature: str, delegates: DelegateSettings, compiled_model: bool) -> dict[str, object]:
    """Predicts what each delegate takes and how long it needs, and returns those fields of a `CheckedVariant`."""
    defaults = {PLAIN_CPU: predict(graph, PLAIN_CPU, signature=signature)}
    with_other_options: dict[str, Coverage] = {}
    causes: dict[str, list[Cause]] = {}
    for delegate in registry(compiled_model):
        key_of, (default_options, *other_options) = backend_for(delegate).coverage_key, delegates.combinations(delegate)
        prediction = Prediction(graph, rules_for(delegate, default_options, None, compiled_model), signature)
        defaults[delegate], causes[delegate] = prediction.coverage, list(map(_cause, rank_fixes(prediction)))
        for options in other_options:
            if key_of(options) not in (key_of(default_options), *with_other_options):
                with_other_options[key_of(options)] = predict(
                    graph, delegate, options, signature=signature, compiled_model=compiled_model
                )
    estimates = estimate_latency(graph, signature, defaults)
    return {
        "coverage": defaults,
        "coverage_with_other_options": with_other_options,
        "causes": causes,
        "estimates": estimates.entries,
        "no_estimates_because": estimates.why_none,
    }


def _cause(fix: Fix) -> Cause:
    return Cause(
        nodes=sorted(fix.indices),
        reason=fix.reason,
        remedy=fix.remedy,
        share_alone=fix.after.nodes if fix.after else None,
        share_with_earlier=fix.with_earlier.nodes if fix.with_earlier else None,
    )


def _run_entry_points(worker: Worker, artifact: Artifact, path: Path, gates: dict[str, AnyGate]) -> dict[str, object]:
    """Judges every entry point of a .tflite, and returns the fields of a `CheckedVariant` that hold the outcome."""
    verdicts: dict[str, Accuracy] = {}
    cannot_run: dict[Delegate, str] = {}
    for signature, gate in gates.items():
        verdicts[signature], failures = _run_tflite(worker, artifact, path, gate)
        cannot_run = failures | cannot_run
        if artifact.fp16_arithmetic and isinstance(gate, Gate) and verdicts[signature].status != "failed":
            verdicts[signature] = _with_verdict_on_arm(worker, artifact, path, gate, verdicts[signature])
    return {"accuracy": _worst_verdict(verdicts), "accuracy_by_signature": verdicts, "cannot_run": cannot_run}


def _with_verdict_on_arm(worker: Worker, artifact: Artifact, path: Path, gate: Gate, on_host: Accuracy) -> Accuracy:
    """Returns the verdict on a file that asks for fp16. Older phones ignore that, so it must pass in fp32 too."""
    worker.timeout_s = seconds_to_judge(gate)
    try:
        on_arm = worker.call(judge_on_arm, path, artifact.precision, gate)
    except (WorkerFailed, ModelError) as error:
        return Accuracy(status="failed", detail=f"its fp16 arithmetic could not be checked: {error}")
    if on_arm.status != "passed":
        return on_arm
    return on_host.model_copy(update={"detail": f"{on_host.detail}; {on_arm.detail}"})


def _worst_verdict(verdicts: dict[str, Accuracy]) -> Accuracy:
    """A variant passes only if every entry point does. Where there are several, the verdict names its entry point."""
    signature = min(verdicts, key=lambda key: _WORST_STATUS_FIRST.index(verdicts[key].status))
    worst = verdicts[signature]
    if len(verdicts) == 1:
        return worst
    return worst.model_copy(update={"detail": f"in the signature {signature!r}, {worst.detail}"})


def _run_tflite(worker: Worker, artifact: Artifact, path: Path, gate: AnyGate) -> tuple[Accuracy, dict[Delegate, str]]:
    """Judges the gate's entry point on the first CPU path that runs it, and finds out whether the other is usable."""
    verdict = None
    cannot_run: dict[Delegate, str] = {}
    for delegate in CPU_PATHS:
        try:
            worker.timeout_s = seconds_to_judge(gate)
            if verdict is None:
                verdict = worker.call(_judge, artifact, path, delegate, gate)
            elif verdict.status == "passed":
                if problem := worker.call(fallback_problem, path, artifact.precision, gate):
                    cannot_run[delegate] = problem
            else:
                worker.timeout_s = SECONDS_TO_LOAD
                worker.call(_run_one_row, path, gate.entry_point.signature, delegate, gate.inputs)
        except (WorkerFailed, ModelError) as error:
            cannot_run[delegate] = str(error)
    if verdict is not None:
        return verdict, cannot_run
    if artifact.flex_ops:
        # The app brings the Flex library, which this machine's runtime lacks.
        return _not_checked(gate, "its Flex ops cannot run on this machine"), {}
    return Accuracy(status="failed", detail=f"it does not run: {cannot_run[PLAIN_CPU]}"), cannot_run


def _judge(artifact: Artifact, path: Path, delegate: Delegate, gate: AnyGate) -> Accuracy:
    judge = judging(gate, path, xnnpack=delegate == DEFAULT_CPU)
    return judge(artifact.precision, title=f"Checking {artifact.name}")


def _run_one_row(path: Path, signature: str, delegate: Delegate, rows: Rows) -> None:
    Session(path, signature, xnnpack=delegate == DEFAULT_CPU).run(rows[0])


def _judge_coreml(artifact: Artifact, files: ArtifactFolder, gate: Gate, folder: EntryPointFolder) -> Accuracy:
    if not files.outputs.exists():
        return _not_checked(gate, artifact.unchecked_because or "it was not run")
    return gate.judge_outputs(
        Rows(files.outputs),
        artifact.precision,
        pushed=_saved_rows(files.outputs_on(folder.pushed)),
        borderline=_saved_rows(files.outputs_on(folder.borderline)),
    )


def _saved_rows(folder: Path) -> Sequence[Row]:
    return Rows(folder) if folder.exists() else ()


def _not_checked(gate: AnyGate, reason: str) -> Accuracy:
    return Accuracy(status="not_checked", detail=reason, samples=gate.entry_point.samples.kind)
