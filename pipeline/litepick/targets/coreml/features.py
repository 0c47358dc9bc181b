"""Core ML restricts names, types and shapes, so a converted model's tensors may differ from the source's."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from litepick.core.layout import ArtifactFolder, SourceFolder
from litepick.records.artifact import Artifact
from litepick.records.check import IndexEntry
from litepick.records.rows import Array
from litepick.records.source import Source, TensorSpec
from litepick.tflite.session import dequantize


@dataclass(frozen=True)
class Feature:
    """An input or output of the source model, with the tensor that stands for it in Core ML."""

    source: TensorSpec
    converted: TensorSpec

    def for_core_ml(self, values: Array) -> Array:
        return _fitted(values, self.converted)

    def from_core_ml(self, values: Array) -> Array:
        """Returns an output in the form of the reference outputs: in the source's type, or dequantized."""
        values, quantization = _fitted(values, self.source), self.source.quantization
        return dequantize(values, quantization.scale, quantization.zero_point) if quantization else values


def features_of(entry: IndexEntry) -> tuple[list[Feature], list[Feature]]:
    """Returns the input features and the output features of a Core ML variant."""
    entry_point = Source.read(SourceFolder().record).main_entry_point
    converted = Artifact.read(ArtifactFolder(Path(entry.path).parent).record)
    inputs = list(map(Feature, entry_point.inputs, converted.inputs))
    outputs = list(map(Feature, entry_point.outputs, converted.outputs))
    return inputs, outputs


def _fitted(values: Array, spec: TensorSpec) -> Array:
    """Gives the values the spec's type and shape.

    Values of the wrong size keep their shape, so that the comparison of outputs reports them.
    """
    return np.asarray(values.reshape(spec.shape) if values.size == math.prod(spec.shape) else values, spec.dtype)
