"""Writes an entry point's samples and the source's answers on them, and describes its inputs and outputs."""

from contextlib import AbstractContextManager
from pathlib import Path

from litepick.accuracy.digest import digest_answers
from litepick.accuracy.warnings import sample_warnings
from litepick.config.model import ModelSettings
from litepick.config.samples import SampleSettings
from litepick.core.errors import SampleError
from litepick.core.layout import SourceFolder
from litepick.core.worker import Worker
from litepick.prepare.app_notes import find_classifier
from litepick.prepare.class_order import answers_follow_labels, read_labelled_answers, settle_class_order
from litepick.prepare.detector import describe_detector, with_class_names
from litepick.prepare.detector_checks import check_detector
from litepick.prepare.labels import labels_in, labels_that_fit
from litepick.prepare.probe import GraphProbe
from litepick.prepare.roles import require_known_outputs, roles_of, with_role
from litepick.prepare.sound_check import check_sound
from litepick.prepare.stress_rows import write_stress_rows
from litepick.prepare.text import TextPreparation
from litepick.records.roles import Roles
from litepick.records.source import EntryPoint, HalfPrecision, SampleInfo, TensorSpec
from litepick.samples.prepare import PreparedSamples, prepare_samples
from litepick.samples.statistics import summarize_values
from litepick.sources import tensor_specs
from litepick.sources.conversion import Conversion, FloatGraph, LoadedModel, explaining_failures
from litepick.tflite.reader import read_graph
from litepick.tflite.state import is_stateful

_UNCHECKED = HalfPrecision(safe=False, detail="not checked")
_NOT_LABELS = (
    "The table's column of text was not used, since the source model's answers do not follow it. "
    "If it does hold the labels, name it in samples.label."
)


class EntryPointPreparation:
    """Prepares the signature that was loaded. The float graph must be in `folder` already, and runs in `worker`."""

    def __init__(
        self,
        worker: Worker,
        conversion: Conversion,
        loaded: LoadedModel,
        float_graph: FloatGraph,
        settings: ModelSettings,
        folder: SourceFolder,
    ) -> None:
        self._worker, self._conversion, self._card = worker, conversion, float_graph.card
        self._settings = settings.model_copy(update={"outputs": self._card.roles | settings.outputs})
        self._loaded, self._float_graph = loaded, float_graph
        self._signature = loaded.signature
        self._folder = folder.entry_point(loaded.signature)
        self._graph = read_graph(folder.model)
        self.is_quantized = tensor_specs.is_quantized(self._graph)

    def write(self, samples: SampleSettings, labels: list[str] | None, scratch: Path) -> tuple[EntryPoint, list[str]]:
        """Returns the entry point, and any warnings about its class names. `labels` are those of `model.labels`."""
        folder, signature, needs_flex = self._folder, self._signature, bool(self._float_graph.flex_ops)
        inputs = tensor_specs.inputs_of(self._graph, signature)
        outputs = tensor_specs.outputs_of(self._graph, signature)
        require_known_outputs(self._settings, outputs)
        labels, label_warnings = labels or self._card.labels or labels_in(folder.model), list[str]()
        if detector := describe_detector(self._card.detector, self._graph, signature, self._settings):
            detector, labels, label_warnings = with_class_names(detector, labels)
        elif labels:
            labels, label_warnings = labels_that_fit(labels, outputs)
        self._card = self._card.model_copy(update={"detector": detector, "labels": labels})

        text = TextPreparation(self._card, self._settings, samples, inputs, folder)
        prepared = self._write_samples(samples, inputs, labels)
        stream_state = prepared.info.state if prepared.info.stream else None
        reference = self._conversion.write_reference(
            folder, stream_state, needs_flex=needs_flex, is_quantized=self.is_quantized
        )
        shapes = reference.output_shapes
        outputs = [spec.model_copy(update={"shape": shapes.get(spec.name, spec.shape)}) for spec in outputs]
        roles, labels, info = self._read_answers(prepared, labels)
        if sound_input := prepared.sound_input:
            run = None if needs_flex else self._probe().run
            sound_warnings = check_sound(sound_input, folder, roles, self._settings, samples.sound, run)
            info = info.model_copy(update={"warnings": [*info.warnings, *sound_warnings]})
            inputs = [spec.model_copy(update={"sound": sound_input.sound}) for spec in inputs]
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
            classifier=None if detector else find_classifier(outputs, labels, folder.reference),
            detector=detector,
            roles=roles,
            stateful=is_stateful(self._graph, signature),
            conversion_fault=reference.conversion_fault,
            samples=info,
            values=summarize_values(folder, inputs, outputs),
            answers=digest_answers(folder, roles, info),
            half_precision=_UNCHECKED,
        )
        entry_point = text.complete(entry_point, None if needs_flex or self.is_quantized else self._probe().run)
        label_warnings += check_detector(entry_point, folder, self._settings, names_are_guessed=not self._card.labels)
        # A source that is quantized already has the same ranges as every file that is made from it.
        if info.kind == "real" and not (needs_flex or reference.conversion_fault or self.is_quantized):
            self._write_stress_rows(entry_point, prepared, scratch)
        return entry_point, label_warnings

    def _write_samples(
        self, samples: SampleSettings, inputs: list[TensorSpec], labels: list[str] | None
    ) -> PreparedSamples:
        folder = self._folder
        try:
            return prepare_samples(
                self._settings.samples,
                samples,
                inputs,
                folder,
                model=folder.model,
                class_names=labels,
                probe=None if self._float_graph.flex_ops else self._probe(),
                rescaled=self._float_graph.rescaled_inputs,
                card=self._card,
            )
        except SampleError as error:
            # A warning from loading may explain the error, such as the one that says that the signature was a guess.
            raise SampleError(" ".join([str(error), *self._loaded.warnings])) from error

    def _read_answers(
        self, prepared: PreparedSamples, stated_names: list[str] | None
    ) -> tuple[Roles, list[str] | None, SampleInfo]:
        """Returns the outputs' roles, the class names to publish, and the samples' record with all its warnings."""
        folder, info, guessed_order = self._folder, prepared.info, prepared.labels.guessed
        names = stated_names or prepared.class_names or None
        roles = roles_of(folder, self._signature, self._settings, info, names, self._card.detector)
        answers = read_labelled_answers(folder, roles)
        warnings = list(info.warnings)
        other_warnings = [warning for warning in warnings if warning != prepared.labels.warning]
        if guessed_order and prepared.labels_may_be_notes and not (answers and answers_follow_labels(answers)):
            folder.labels.unlink()
            info, names = info.model_copy(update={"labelled": False}), stated_names
            roles = roles_of(folder, self._signature, self._settings, info, names)
            warnings = [*other_warnings, _NOT_LABELS]
        elif answers and (renumbered := settle_class_order(answers, folder.labels, stated_names, guessed_order)):
            names = stated_names or renumbered.names
            warnings = [*other_warnings, renumbered.warning]
        warnings += sample_warnings(folder, info, roles, names)
        return roles, names, info.model_copy(update={"warnings": warnings})

    def _write_stress_rows(self, entry_point: EntryPoint, prepared: PreparedSamples, scratch: Path) -> None:
        folder, pushed, borderline = self._folder, scratch / "pushed", scratch / "borderline"
        with self._explaining_failures():
            self._worker.call(write_stress_rows, folder, entry_point, prepared.stated_ranges, pushed, borderline)
        shapes = {spec.name: spec.shape for spec in entry_point.outputs}
        self._conversion.write_stress_answers(pushed, folder.pushed, shapes, "Running rows beyond the samples' range")
        self._conversion.write_stress_answers(borderline, folder.borderline, shapes, "Running rows between the classes")

    def _probe(self) -> GraphProbe:
        return GraphProbe(self._worker, self._folder.model, self._signature, self._explaining_failures)

    def _explaining_failures(self) -> AbstractContextManager[None]:
        return explaining_failures(self._conversion.running_title)
