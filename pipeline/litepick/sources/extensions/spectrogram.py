"""Puts a spectrogram, or another extractor of features, before the graph, so that the model takes a waveform."""

from pathlib import Path

import numpy as np

from litepick.config.model import ModelSettings
from litepick.core.errors import ConfigError
from litepick.records.rows import Row
from litepick.records.sound import Sound
from litepick.records.source import TensorSpec
from litepick.sources.base import SourceModel
from litepick.sources.extensions.base import Extension
from litepick.sources.extensions.sound.extractors import extractor_features
from litepick.sources.extensions.sound.layout import fit_to_input
from litepick.sources.extensions.sound.libraries import described_features
from litepick.sources.extensions.sound.nodes import SoundNodes
from litepick.sources.extensions.sound.steps import Features, Frames
from litepick.tflite.graph import Graph
from litepick.tflite.reader import read_graph
from litepick.tflite.tensor import NEW, Tensor
from litepick.tflite.writer import save_graph

WAVEFORM = "waveform"


def add_spectrogram(model: SourceModel, settings: ModelSettings) -> SourceModel:
    if settings.spectrogram:
        return WaveformModel(model, fit_to_input(described_features(settings.spectrogram), _only_input(model)))
    if model.card.feature_extractor:
        return WaveformModel(model, extractor_features(model.card.feature_extractor))
    return model


class WaveformModel(Extension):
    """A model whose only input is `WAVEFORM`, of the shape [batch, length]."""

    def __init__(self, inner: SourceModel, features: Features) -> None:
        super().__init__(inner)
        self._features, self._input = features, _only_input(inner)
        self.inputs = [TensorSpec(name=WAVEFORM, shape=[self._input.shape[0], features.length or -1], dtype="float32")]
        self.card = self.card.model_copy(update={"sound": Sound(rate=features.rate) if features.rate else None})

    def write_float(self, inputs: list[TensorSpec], scratch: Path, path: Path) -> None:
        batch, length = inputs[0].shape
        self._input = self._input.model_copy(update={"shape": self._inner_shape(batch, length)})
        # A .tflite source runs the file that it wrote, so that file must stay as it is.
        inner_path = scratch / "before_spectrogram.tflite"
        super().write_float([self._input], scratch, inner_path)
        self.rescaled_inputs = ()
        graph = read_graph(inner_path)
        self._add_nodes(graph, Tensor(NEW, WAVEFORM, "float32", (batch, length)))
        save_graph(graph, path)

    def inner_row(self, row: Row) -> Row:
        values = self._features.compute(row[WAVEFORM])
        ordered = values if self._features.is_time_first else values.swapaxes(1, 2)
        return {self._input.name: np.ascontiguousarray(ordered, np.float32).reshape(self._input.shape)}

    def _inner_shape(self, batch: int, length: int) -> list[int]:
        if any(isinstance(step, Frames) and not step.count(length) for step in self._features.steps):
            raise ConfigError(f"A clip of {length} samples is too short for one frame. Check model.shapes.")
        _, frames, bins = self._features.compute(np.zeros((1, length))).shape
        sizes = iter((frames, bins) if self._features.is_time_first else (bins, frames))
        # The two sizes go to the axes that are not 1, in order. A fixed axis is known to fit already.
        filled = (size if size == 1 else max(size, next(sizes)) for size in self._input.shape[1:])
        return [batch, *filled]

    def _add_nodes(self, graph: Graph, waveform: Tensor) -> None:
        nodes = SoundNodes(graph, self.signature, "spectrogram")
        old_input = graph.signatures[self.signature].inputs[self._input.name]
        values = nodes.reshape(waveform, (*waveform.shape, 1, 1))
        for step in self._features.steps:
            values = step.add_nodes(nodes, values)
        if not self._features.is_time_first:
            values = nodes.transpose(values, (0, 3, 2, 1))
        values = nodes.reshape(values, old_input.shape)
        if old_input.quantization and old_input.dtype != "float32":
            values = nodes.op("QUANTIZE", [values], values.shape, old_input.dtype)
            values.quantization = old_input.quantization
        elif old_input.dtype != "float32":
            raise ConfigError(
                f"The input {self._input.name!r} is {old_input.dtype} with no scale, so it cannot take a spectrogram. "
                "Export the model with a float32 input."
            )
        nodes.subgraph.substitute(old_input, values)
        nodes.set_interface(inputs={WAVEFORM: waveform})
        nodes.subgraph.drop_unused_tensors()


def _only_input(model: SourceModel) -> TensorSpec:
    if len(model.inputs) != 1 or len(model.inputs[0].shape) < 2:
        shapes = ", ".join(f"{spec.name!r} {spec.shape}" for spec in model.inputs)
        raise ConfigError(
            f"model.spectrogram needs a model with one input whose first axis is the batch, and this one takes "
            f"{shapes}. Unset it, and give the samples as arrays."
        )
    return model.inputs[0]
