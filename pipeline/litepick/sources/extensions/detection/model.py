"""A source whose raw detections are decoded, as its card or `model.detector` asks."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from litepick.config.detector import DetectorSettings
from litepick.config.model import ModelSettings
from litepick.core.errors import ConfigError
from litepick.core.names import distinct
from litepick.records.detector import Detector
from litepick.records.rows import Row
from litepick.records.source import TensorSpec
from litepick.sources.base import SourceModel
from litepick.sources.conversion_check import find_fault
from litepick.sources.extensions.base import Extension
from litepick.sources.extensions.detection.layout import DEFAULTS, Layout
from litepick.sources.extensions.detection.nodes import DecodingNodes
from litepick.sources.extensions.detection.recognition import (
    class_count_of,
    find_layout,
    require_fitting_values,
    yolo_form_for,
)
from litepick.sources.extensions.detection.reference import decode
from litepick.tflite.adding import NodeAdder
from litepick.tflite.reader import read_graph
from litepick.tflite.writer import save_graph

_CHANNEL_COUNTS = (1, 3, 4)


def add_box_decoding(model: SourceModel, settings: ModelSettings) -> SourceModel:
    form = settings.detector.form or model.card.detector_form
    return model if form in (None, "raw") else DecodedDetector(model, settings.detector)


class DecodedDetector(Extension):
    """With the form `auto`, a model that fits no form stays as it is."""

    def __init__(self, inner: SourceModel, settings: DetectorSettings) -> None:
        super().__init__(inner)
        self._settings = settings
        self._layout: Layout | None = None

    def write_float(self, inputs: list[TensorSpec], scratch: Path, path: Path) -> None:
        # The inner model keeps a file of its own, since a .tflite source runs the file that it wrote.
        self._undecoded = scratch / "undecoded.tflite"
        super().write_float(inputs, scratch, self._undecoded)
        example = {name: np.asarray(values) for name, values in self.inner.run(_noise(inputs)).items()}
        self._layout = self._find_layout(inputs, example)
        if self._layout is None:
            shutil.copyfile(self._undecoded, path)
        else:
            self._write_decoded(self._layout, example, path)

    def run(self, row: Row, *, keep_state: bool = False) -> Row:
        outputs = self.inner.run(row, keep_state=keep_state)
        if self._layout is None:
            return outputs
        outputs = {name: np.asarray(values) for name, values in outputs.items()}
        require_fitting_values(self._layout, outputs)
        others = {name: values for name, values in outputs.items() if name not in self._layout.raw.names}
        return dict(zip(self._new_names, decode(self._layout, outputs), strict=True)) | others

    def conversion_fault(self, rows: Iterable[Row]) -> str | None:
        """Checks the conversion before the decoding, where rounding cannot make two detections change places."""
        return find_fault(self.inner, self._undecoded, self.signature, ((row, self.inner.run(row)) for row in rows))

    def _find_layout(self, inputs: list[TensorSpec], example: Row) -> Layout | None:
        class_count = self._settings.class_count or len(self.card.labels or ()) or None
        picture_size = _picture_size(inputs)
        form = self._settings.declared_form or self.card.detector_form
        if form is None and picture_size:
            form = yolo_form_for(example, class_count)
        if form is None:
            return None
        if picture_size is None:
            shapes = ", ".join(f"{spec.name!r} {spec.shape}" for spec in inputs)
            raise ConfigError(
                f"Decoding boxes needs a model that takes one picture at a time, and this one takes {shapes}. "
                "Set model.batch=1, or set model.detector.form=raw to ship the outputs as they are."
            )
        return find_layout(form, self._settings, example, picture_size, class_count)

    def _write_decoded(self, layout: Layout, example: Row, path: Path) -> None:
        graph = read_graph(self._undecoded)
        outputs = graph.signatures[self.signature].outputs
        for name in layout.raw.names:
            if outputs[name].size != example[name].size:  # some ops set their shape only when they run
                outputs[name].shape = outputs[name].shape_signature = example[name].shape
        adder = NodeAdder(graph, self.signature, "decode_boxes")
        detections = DecodingNodes(adder, layout).add(outputs)
        others = {name: tensor for name, tensor in outputs.items() if name not in layout.raw.names}
        self._new_names = boxes, classes, scores = distinct([*others, "boxes", "classes", "scores"])[len(others) :]
        adder.set_interface(outputs=dict(zip(self._new_names, detections, strict=True)) | others)
        save_graph(graph, path)
        detector = Detector(
            boxes=boxes,
            classes=classes,
            scores=scores,
            min_score=DEFAULTS[layout.raw.form].min_score,
            class_count=class_count_of(layout.raw, example),
            decoded_from=layout.raw.form,
        )
        roles = {name: role for name, role in self.card.roles.items() if name in others}
        self.card = self.card.model_copy(update={"detector": detector, "roles": roles})


def _picture_size(inputs: list[TensorSpec]) -> tuple[int, int] | None:
    """Returns the height and width of the model's picture, or None unless it takes exactly one."""
    shapes = [spec.shape for spec in inputs if len(spec.shape) == 4]
    if len(shapes) != 1 or shapes[0][0] != 1:
        return None
    _, first, second, third = shapes[0]
    return (first, second) if third in _CHANNEL_COUNTS else (second, third)


def _noise(inputs: list[TensorSpec]) -> Row:
    """Returns values from 0 to 1, which every usual range of pixels includes. An integer input gets zeros."""
    random = np.random.default_rng(0)
    return {spec.name: random.random(spec.shape).astype(spec.dtype) for spec in inputs}
