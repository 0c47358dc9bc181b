"""The `convert` stage: from the user's model and samples to all that the later stages need to know of them."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from litepick.accuracy.digest import digest_answers
from litepick.accuracy.warnings import sample_warnings
from litepick.config.model import ModelSettings
from litepick.config.samples import SampleSettings
from litepick.core.errors import ModelError, SampleError
from litepick.core.files import sha256
from litepick.core.hosted import Hosted
from litepick.core.layout import EntryPointFolder, SourceFolder
from litepick.core.terminal import say
from litepick.core.worker import Worker, WorkerFailed
from litepick.records.prepared import PreparedSource
from litepick.records.roles import Roles
from litepick.records.source import EntryPoint, HalfPrecision, SampleInfo, Source
from litepick.samples.prepare import PreparedSamples, prepare_samples
from litepick.samples.statistics import summarize_values
from litepick.sources import steps, tensor_specs
from litepick.sources.app_notes import find_classifier, write_metadata
from litepick.sources.class_order import answers_follow_labels, settle_class_order
from litepick.sources.kinds import KINDS, format_of
from litepick.sources.labels import labels_in, labels_that_fit, read_labels
from litepick.sources.loading import tensorflow_worker
from litepick.sources.missing_ops import require_ops
from litepick.sources.origin import locate
from litepick.sources.probe import GraphProbe
from litepick.sources.roles import require_known_outputs, roles_of, with_role
from litepick.sources.shapes import fix_shapes
from litepick.sources.stress_rows import write_stress_rows
from litepick.tflite.reader import read_graph
from litepick.tflite.state import is_stateful
from litepick.variants.profile import profile

_UNCHECKED = HalfPrecision(safe=False, detail="not checked")
_FLEX_WARNING = (
    "This machine's LiteRT has no Flex delegate, so the .tflite is not checked. The app must link Select TF Ops."
)
_NOT_LABELS = (
    "The table's column of text was not used, since the source model's answers do not follow it. "
    "If it does hold the labels, name it in samples.label."
)


def prepare_source(model: ModelSettings, samples: SampleSettings, folder: SourceFolder) -> Source:
    """Replaces `folder`, and leaves none behind on failure. The caller shows the record's warnings."""
    shutil.rmtree(folder.root, ignore_errors=True)
    # Inside the stage's output, where the next run clears what a killed one left.
    scratch = folder.root / "scratch"
    scratch.mkdir(parents=True)
    try:
        source = _convert(model, samples, folder, scratch)
        shutil.rmtree(scratch)
        write_metadata(folder.model, source)
        if not source.flex_ops:
            source = _profiled(PreparedSource(source, folder), model.timeout_s)
        source.write(folder.record)
    except BaseException:
        shutil.rmtree(folder.root, ignore_errors=True)
        raise
    return source


def _profiled(prepared: PreparedSource, timeout_s: float) -> Source:
    """Calibrates each entry point, and returns the source with each one's verdict on half precision."""
    entry_points, warnings = [], list(prepared.source.warnings)
    with Worker(timeout_s) as worker:
        for entry_point in prepared.source.entry_points:
            folder = prepared.folder_of(entry_point)
            half, more_warnings = profile(worker, folder.model, folder.ranges, prepared, entry_point)
            entry_points.append(entry_point.model_copy(update={"half_precision": half}))
            warnings += more_warnings
    return prepared.source.model_copy(update={"entry_points": entry_points, "warnings": warnings})


def _convert(model: ModelSettings, samples: SampleSettings, source_folder: SourceFolder, scratch: Path) -> Source:
    origin = locate(model, scratch)
    source_format = format_of(origin.path)
    own_labels = read_labels(Path(model.labels)) if model.labels else None
    with tensorflow_worker(model.timeout_s, scratch) as worker:
        with _step(f"Loading {origin.label}"):
            loaded = Hosted(worker, KINDS[source_format].load, origin, model, scratch)
            signature, open_inputs, first_warnings = loaded.call(steps.describe)
        if not open_inputs:
            raise ModelError(f"{origin.label} takes no inputs, so there is nothing to judge. Check model.signature.")
        folder = source_folder.entry_point(signature)
        fixed = fix_shapes(open_inputs, model, samples)
        with _step(f"Converting {origin.label}"):
            model_warnings, rescaled = loaded.call(steps.write_float, fixed, scratch, folder.model)
            flex_ops = worker.call(require_ops, folder.model, origin.label, allow_flex=model.allow_flex)
        graph = read_graph(folder.model)
        inputs, outputs = tensor_specs.inputs_of(graph, signature), tensor_specs.outputs_of(graph, signature)
        require_known_outputs(model, outputs)
        labels, label_warnings = own_labels or labels_in(folder.model), list[str]()
        if labels:
            labels, label_warnings = labels_that_fit(labels, outputs)
        doing = f"Running {origin.label} on the samples"
        probe = None if flex_ops else GraphProbe(worker, folder.model, signature, lambda: _worker_failures(doing))
        try:
            prepared = prepare_samples(
                model.samples,
                samples,
                inputs,
                folder,
                model=folder.model,
                class_names=labels,
                probe=probe,
                rescaled=rescaled,
            )
        except SampleError as error:
            # Such as that the signature was a guess.
            raise SampleError(" ".join([str(error), *first_warnings])) from error
        with _step(doing):
            shapes = loaded.call(steps.write_reference, folder, prepared.info, needs_flex=bool(flex_ops))
            is_comparable = source_format != "tflite" and not flex_ops and not tensor_specs.is_quantized(graph)
            fault = loaded.call(steps.check_conversion, folder) if is_comparable else None
        outputs = [spec.model_copy(update={"shape": shapes.get(spec.name, spec.shape)}) for spec in outputs]
        roles, labels, info = _read_answers(folder, signature, model, prepared, labels)
        entry_point = EntryPoint(
            signature=signature,
            inputs=[
                spec.model_copy(
                    update={"range": prepared.ranges.get(spec.name), "image": prepared.images.get(spec.name)}
                )
                for spec in inputs
            ],
            outputs=[with_role(spec, roles) for spec in outputs],
            labels=labels,
            classifier=find_classifier(outputs, labels, folder.reference),
            roles=roles,
            stateful=is_stateful(graph, signature),
            conversion_fault=fault,
            samples=info,
            values=summarize_values(folder, inputs, outputs),
            answers=digest_answers(folder, roles, info),
            half_precision=_UNCHECKED,
        )
        source = Source(
            name=origin.name,
            source_sha256=sha256(origin.path),
            format=source_format,
            entry_points=[entry_point],
            quantized=tensor_specs.is_quantized(graph),
            flex_ops=flex_ops,
            warnings=model_warnings + label_warnings + ([_FLEX_WARNING] if flex_ops else []),
        )
        # A source that is quantized already has the same ranges as every file that is made from it.
        if info.kind == "real" and not (flex_ops or fault or source.quantized):
            with _worker_failures(doing):
                loaded.call(write_stress_rows, folder, entry_point, prepared.stated_ranges)
    return source


def _read_answers(
    folder: EntryPointFolder, signature: str, model: ModelSettings, prepared: PreparedSamples, stated: list[str] | None
) -> tuple[Roles, list[str] | None, SampleInfo]:
    """The outputs' roles, the class names to publish, and the samples' record with the warnings that they earn."""
    info, names = prepared.info, stated or prepared.class_names or None
    roles = roles_of(folder, signature, model, info, names)
    warnings = list(info.warnings)
    without_the_guess = [each for each in warnings if each != prepared.labels.warning]
    if prepared.labels.guessed and prepared.labels_may_be_notes and not answers_follow_labels(folder, roles):
        folder.labels.unlink()
        info, names = info.model_copy(update={"labelled": False}), stated
        roles, warnings = roles_of(folder, signature, model, info, names), [*without_the_guess, _NOT_LABELS]
    elif renumbered := settle_class_order(folder, roles, stated, prepared.labels.guessed):
        names, warnings = stated or renumbered.names, [*without_the_guess, renumbered.warning]
    warnings += sample_warnings(folder, info, roles, names)
    return roles, names, info.model_copy(update={"warnings": warnings})


@contextmanager
def _step(doing: str) -> Iterator[None]:
    say(doing)
    with _worker_failures(doing):
        yield


@contextmanager
def _worker_failures(doing: str) -> Iterator[None]:
    try:
        yield
    except WorkerFailed as failure:
        next_step = (
            "Raise model.timeout_s" if failure.outcome == "timed_out" else "The log in build/logs has the details"
        )
        raise ModelError(f"{doing} failed: {failure.detail.rstrip('.')}. {next_step}.") from failure
