"""Runs each variant against the source model's outputs, and predicts what each delegate takes of it."""

from pathlib import Path

from litepick.accuracy.variant import judge_file, judge_variant, stress_of
from litepick.backends import CPU_PATHS, DEFAULT_CPU, PLAIN_CPU, backend_for
from litepick.backends.fixes import Fix, rank_fixes
from litepick.backends.predict import Prediction, predict, registry, rules_for
from litepick.check.app_runtimes import runtime_findings
from litepick.check.half_precision import judge_half_precision
from litepick.config.accuracy import AccuracySettings
from litepick.config.delegate import DelegateSettings
from litepick.config.runtime import RuntimeSettings
from litepick.core.errors import ModelError
from litepick.core.layout import ArtifactFolder, SourceFolder
from litepick.core.worker import Worker, WorkerFailed
from litepick.records.accuracy import Accuracy
from litepick.records.artifact import Artifact
from litepick.records.check import Cause, Check, CheckedVariant
from litepick.records.coverage import Coverage
from litepick.records.names import Delegate
from litepick.records.rows import Rows
from litepick.records.source import Source
from litepick.tflite.graph import Graph
from litepick.tflite.reader import read_graph
from litepick.tflite.session import SEVERAL_THREADS, Session
from litepick.variants.transform import Gate

_SECONDS_TO_LOAD = 120
_SECONDS_PER_ROW = 10


def check_variants(
    folder: SourceFolder,
    built: list[ArtifactFolder],
    accuracy: AccuracySettings,
    runtime: RuntimeSettings,
    delegates: DelegateSettings,
) -> Check:
    source = Source.read(folder.record)
    variants: dict[str, CheckedVariant] = {}
    first_with: dict[str | None, str] = {}
    with Worker(_SECONDS_TO_LOAD + _SECONDS_PER_ROW * source.samples.evaluation_rows) as worker:
        half_precision = judge_half_precision(worker, Gate(source, folder, accuracy))
        source = source.model_copy(update={"half_precision": half_precision})
        for files in built:
            artifact = Artifact.read(files.record)
            if artifact.name in variants:  # the user's own variant has the name of an extra file
                continue
            if artifact.file is None:
                variants[artifact.name] = CheckedVariant(artifact=artifact)
                continue
            path = files.root / artifact.file
            twin = first_with.setdefault(artifact.sha256, artifact.name)
            found: dict[str, object]
            if twin != artifact.name:
                found = {**dict(variants[twin]), "same_as": twin}
            elif artifact.format == "tflite":
                verdict, cannot_run = _run_tflite(worker, artifact, path, source, folder, accuracy)
                graph = read_graph(path)
                found = {
                    "accuracy": verdict,
                    "cannot_run": cannot_run,
                    **runtime_findings(artifact, graph, source, runtime),
                    **_predictions(graph, source.signature, delegates, runtime.compiled_model),
                }
            else:
                found = {"accuracy": _judge_coreml(artifact, files, source, folder, accuracy)}
            variants[artifact.name] = CheckedVariant.model_validate({**found, "artifact": artifact, "path": str(path)})
    return Check(source=source, variants=variants, app_runtimes=runtime.by_platform)


def _predictions(graph: Graph, signature: str, delegates: DelegateSettings, compiled_model: bool) -> dict[str, object]:
    """The coverage fields of a `CheckedVariant`."""
    defaults = {PLAIN_CPU: predict(graph, PLAIN_CPU, signature=signature)}
    others: dict[str, Coverage] = {}
    causes: dict[str, list[Cause]] = {}
    for delegate in registry(compiled_model):
        key_of, (first, *rest) = backend_for(delegate).coverage_key, delegates.combinations(delegate)
        prediction = Prediction(graph, rules_for(delegate, first, None, compiled_model), signature)
        defaults[delegate], causes[delegate] = prediction.coverage, list(map(_cause, rank_fixes(prediction)))
        for options in rest:
            if key_of(options) not in (key_of(first), *others):
                others[key_of(options)] = predict(
                    graph, delegate, options, signature=signature, compiled_model=compiled_model
                )
    return {"coverage": defaults, "coverage_with_other_options": others, "causes": causes}


def _cause(fix: Fix) -> Cause:
    return Cause(
        nodes=sorted(fix.indices),
        reason=fix.reason,
        remedy=fix.remedy,
        share_alone=fix.after.nodes if fix.after else None,
        share_with_earlier=fix.with_earlier.nodes if fix.with_earlier else None,
    )


def _run_tflite(
    worker: Worker, artifact: Artifact, path: Path, source: Source, folder: SourceFolder, settings: AccuracySettings
) -> tuple[Accuracy, dict[Delegate, str]]:
    """Judges it on the first CPU path that runs it, and tries one row on the other."""
    verdict = None
    cannot_run: dict[Delegate, str] = {}
    for delegate in CPU_PATHS:
        try:
            if verdict is None:
                worker.timeout_s = _SECONDS_TO_LOAD + _SECONDS_PER_ROW * source.samples.evaluation_rows
                verdict = worker.call(_judge, artifact, path, source.signature, delegate, folder, settings)
            else:
                worker.timeout_s = _SECONDS_TO_LOAD
                worker.call(_run_one_row, path, source.signature, delegate, folder)
        except (WorkerFailed, ModelError) as error:
            cannot_run[delegate] = str(error)
    if verdict is not None:
        return verdict, cannot_run
    if artifact.flex_ops:
        # The app brings the Flex library, which this machine's runtime lacks.
        return _not_checked(source, "its Flex ops cannot run on this machine"), {}
    return Accuracy(status="failed", detail=f"it does not run: {cannot_run[PLAIN_CPU]}"), cannot_run


def _judge(
    artifact: Artifact, path: Path, signature: str, delegate: Delegate, folder: SourceFolder, settings: AccuracySettings
) -> Accuracy:
    session = Session(path, signature, xnnpack=delegate == DEFAULT_CPU, threads=SEVERAL_THREADS)
    return judge_file(session, folder, settings, artifact.precision, f"Checking {artifact.name}")


def _run_one_row(path: Path, signature: str, delegate: Delegate, folder: SourceFolder) -> None:
    Session(path, signature, xnnpack=delegate == DEFAULT_CPU).run(Rows(folder.evaluation)[0])


def _judge_coreml(
    artifact: Artifact, files: ArtifactFolder, source: Source, folder: SourceFolder, settings: AccuracySettings
) -> Accuracy:
    if files.outputs.exists():
        stress = stress_of(folder, lambda rows: Rows(saved) if (saved := files.outputs_on(rows)).exists() else ())
        return judge_variant(Rows(files.outputs), folder, settings, artifact.precision, stress)
    return _not_checked(source, artifact.unchecked_because or "it was not run")


def _not_checked(source: Source, why: str) -> Accuracy:
    return Accuracy(status="not_checked", detail=why, samples=source.samples.kind)
