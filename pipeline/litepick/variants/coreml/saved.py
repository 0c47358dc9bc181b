"""Describes a saved Core ML file, and runs it with the source model's tensors. It does not import coremltools."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from litepick.records.artifact import Precision
from litepick.records.rows import Array, Row
from litepick.records.source import EntryPoint, HalfPrecision, TensorSpec
from litepick.tflite.session import dequantize

if TYPE_CHECKING:
    from litepick.variants.coreml.evaluate import Runner


@dataclass(frozen=True)
class Saved:
    """Facts that were read from the saved file. The tensors are in the order of the source's."""

    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    precision: Precision
    oldest_ios: str
    notes: list[str]
    half_precision: HalfPrecision | None = None  # set only if the file is less safe in fp16 than its graph


def run_as_source(runner: "Runner", saved: Saved, entry_point: EntryPoint, row: Row) -> Row:
    """Runs the file on one row. Inputs and outputs have the source's names, shapes and types."""
    pairs = zip(entry_point.inputs, saved.inputs, strict=True)
    outputs = runner.run(
        {
            converted.name: np.asarray(row[source.name], converted.dtype).reshape(converted.shape)
            for source, converted in pairs
        }
    )
    results = zip(entry_point.outputs, saved.outputs, strict=True)
    return {
        source.name: real_values(outputs[converted.name].reshape(source.shape), source) for source, converted in results
    }


def real_values(values: Array, spec: TensorSpec) -> Array:
    """Returns an output in the form of the reference outputs: in the source's type, or dequantized."""
    values = np.asarray(values, spec.dtype)
    return dequantize(values, spec.quantization.scale, spec.quantization.zero_point) if spec.quantization else values
