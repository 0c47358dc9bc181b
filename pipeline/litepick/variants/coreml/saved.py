"""Describes a saved Core ML file, and runs it with the source model's tensors. It does not import coremltools."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from litepick.records.artifact import Precision
from litepick.records.rows import Array, Row
from litepick.records.source import EntryPoint, TensorSpec
from litepick.tflite.session import dequantize

if TYPE_CHECKING:
    from litepick.variants.coreml.evaluate import Runner


@dataclass(frozen=True)
class Saved:
    """As read from the file. The tensors are in the order of the source's."""

    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    precision: Precision
    oldest_ios: str
    notes: list[str]


def run_as_source(runner: "Runner", saved: Saved, entry_point: EntryPoint, row: Row) -> Row:
    """Takes and gives tensors with the source's names, shapes and types."""
    pairs = zip(entry_point.inputs, saved.inputs, strict=True)
    found = runner.run({new.name: np.asarray(row[old.name], new.dtype).reshape(new.shape) for old, new in pairs})
    results = zip(entry_point.outputs, saved.outputs, strict=True)
    return {old.name: real_values(found[new.name].reshape(old.shape), old) for old, new in results}


def real_values(values: Array, spec: TensorSpec) -> Array:
    """An output as the reference holds it: in the source's type, or dequantized."""
    values = np.asarray(values, spec.dtype)
    return dequantize(values, spec.quantization.scale, spec.quantization.zero_point) if spec.quantization else values
