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
    source: TensorSpec
    converted: TensorSpec

    def for_core_ml(self, values: Array) -> Array:
        return _fitted(values, self.converted)

    def from_core_ml(self, values: Array) -> Array:
        """As the reference holds it: in the source's type, or dequantized."""
        values, steps = _fitted(values, self.source), self.source.quantization
        return dequantize(values, steps.scale, steps.zero_point) if steps else values


def features_of(entry: IndexEntry) -> tuple[list[Feature], list[Feature]]:
    """Its inputs, and its outputs."""
    entry_point = Source.read(SourceFolder().record).main_entry_point
    converted = Artifact.read(ArtifactFolder(Path(entry.path).parent).record)
    return list(map(Feature, entry_point.inputs, converted.inputs)), list(
        map(Feature, entry_point.outputs, converted.outputs)
    )


def _fitted(values: Array, spec: TensorSpec) -> Array:
    """Values of the wrong size keep their shape, for the comparison of outputs to report."""
    return np.asarray(values.reshape(spec.shape) if values.size == math.prod(spec.shape) else values, spec.dtype)
