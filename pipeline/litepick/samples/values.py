"""The one step that turns a sample's numbers, however they were saved, into an input's own type and scale."""

import math
from collections.abc import Callable

import numpy as np

from litepick.core.errors import SampleError
from litepick.records.rows import Array
from litepick.records.source import TensorSpec
from litepick.samples.hints import ModelHints
from litepick.tflite.session import quantize

Bounds = tuple[float, float]
Converter = Callable[[Array, str], Array]  # takes the values, and their place for error messages


def for_numbers(spec: TensorSpec, examples: list[Array], hints: ModelHints) -> Converter:
    """Returns a converter that checks saved numbers and gives them the input's type.

    The `examples` decide, once for the whole set, whether the values for a quantized input are quantized already.
    """
    dtype, table_rows = numeric_dtype(spec), hints.table_rows(spec.name)
    needs_quantizing = _needs_quantizing(spec, examples)

    def convert(values: Array, place: str) -> Array:
        subject = f"{place}, for the input {spec.name!r},"
        if values.dtype.kind not in "biuf":
            raise SampleError(f"{subject} is of type {values.dtype}. Give numbers.")
        if not np.isfinite(values).all():
            raise SampleError(
                f"{subject} has NaN or infinite values. Fill them in as the app will, or drop the sample."
            )
        if needs_quantizing:
            _require_within(values, _with_slack(_dequantized_range(spec)), subject, "its quantization")
            return _quantized(values, spec)
        if (dtype.kind != "f" or table_rows) and not _are_whole(values):
            raise SampleError(f"{subject} has fractions, but the model takes whole numbers there.")
        _require_within(values, _type_bounds(dtype), subject, spec.dtype)
        if table_rows:
            # Keras counts negative indices from the table's end.
            _require_within(values, (-table_rows, table_rows - 1), subject, "the table that it indexes")
        return values.astype(dtype)

    return convert


def as_input(values: Array, spec: TensorSpec) -> Array:
    """Converts real values to the input's own type."""
    dtype = numeric_dtype(spec)
    if spec.quantization:
        return _quantized(values, spec)
    return np.asarray(values if dtype.kind == "f" else np.clip(np.round(values), *_type_bounds(dtype)), dtype)


def quantized_bounds(spec: TensorSpec, bounds: Bounds | None) -> Bounds | None:
    """Converts a range from the settings, which may be real or quantized, to the values that the tensor holds."""
    if bounds and _bounds_need_quantizing(spec, bounds):
        low, high = _quantized(np.array(bounds), spec)
        return float(low), float(high)
    return bounds


def real_bounds(spec: TensorSpec, bounds: Bounds) -> Bounds:
    """Converts a range from the settings, which may be real or quantized, to real values."""
    return bounds if _bounds_need_quantizing(spec, bounds) else dequantized_bounds(spec, bounds)


def dequantized_bounds(spec: TensorSpec, bounds: Bounds) -> Bounds:
    scale, zero_point = (spec.quantization.scale, spec.quantization.zero_point) if spec.quantization else (1, 0)
    return (bounds[0] - zero_point) * scale, (bounds[1] - zero_point) * scale


def _needs_quantizing(spec: TensorSpec, examples: list[Array]) -> bool:
    """Returns False for values of the input's own type, and for whole numbers that fit only as quantized values."""
    if not spec.quantization or any(v.dtype == spec.dtype or v.dtype.kind not in "biuf" for v in examples):
        return False
    bounds = (min(float(v.min()) for v in examples), max(float(v.max()) for v in examples))
    return not all(map(_are_whole, examples)) or _bounds_need_quantizing(spec, bounds)


def _bounds_need_quantizing(spec: TensorSpec, bounds: Bounds) -> bool:
    """Returns whether a range is in real values: it fits the input's real range, or overflows the integer type."""
    return spec.quantization is not None and (
        _contains(_with_slack(_dequantized_range(spec)), bounds)
        or not _contains(_type_bounds(np.dtype(spec.dtype)), bounds)
    )


def _quantized(values: Array, spec: TensorSpec) -> Array:
    assert spec.quantization is not None
    return quantize(values.astype(np.float64), spec.dtype, spec.quantization.scale, spec.quantization.zero_point)


def _dequantized_range(spec: TensorSpec) -> Bounds:
    return dequantized_bounds(spec, _type_bounds(np.dtype(spec.dtype)))


def _with_slack(bounds: Bounds) -> Bounds:
    """Widens a range by its own width at each end.

    Real samples overshoot the calibrated range now and then, and are clipped as they would be in the app.
    """
    width = bounds[1] - bounds[0]
    return bounds[0] - width, bounds[1] + width


def _type_bounds(dtype: np.dtype[np.generic]) -> Bounds:
    if dtype.kind == "b":
        return 0, 1
    if dtype.kind == "f":
        return float(np.finfo(dtype.name).min), float(np.finfo(dtype.name).max)
    return np.iinfo(dtype.name).min, np.iinfo(dtype.name).max


def _contains(outer: Bounds, inner: Bounds) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def _are_whole(values: Array) -> bool:
    return values.dtype.kind != "f" or np.array_equal(values, np.round(values))


def _require_within(values: Array, bounds: Bounds, subject: str, limit: str) -> None:
    low, high = values.min().item(), values.max().item()
    if not _contains(bounds, (low, high)):
        raise SampleError(
            f"{subject} runs from {low:g} to {high:g}, beyond what {limit} can hold. Prepare it as the app will."
        )


def numeric_dtype(spec: TensorSpec) -> np.dtype[np.generic]:
    if not spec.dtype.startswith(("float", "int", "uint", "bool")) or spec.dtype.endswith(("int2", "int4")):
        raise SampleError(
            f"Input {spec.name!r} is of type {spec.dtype}, and litepick can feed only numbers. "
            "Export the model without the step that turns it into numbers, such as a tokenizer."
        )
    return np.dtype(spec.dtype)


def input_bytes(inputs: list[TensorSpec]) -> int:
    """Returns the size of one row of inputs, and at least 1 so that it can divide a budget."""
    return max(sum(math.prod(spec.shape) * numeric_dtype(spec).itemsize for spec in inputs), 1)
