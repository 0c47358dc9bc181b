"""Conversions between real values and the types that a model file's tensors hold."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from litepick.bundle.loaders.python import Json


def quantize(values: ArrayLike, spec: Json) -> NDArray[Any]:
    """Converts values to the type and shape of the input that `spec` describes.

    Integers are taken to be quantized already. The batch axis may be left out.
    """
    array, dtype, quantization = np.asarray(values), np.dtype(spec["dtype"]), spec.get("quantization")
    if spec["shape"] not in ([*array.shape], [1, *array.shape]):
        raise ValueError(f"The input {spec['name']!r} has the shape {spec['shape']}, not {[*array.shape]}.")
    if array.dtype.kind == "f" and dtype.kind != "f":
        array = np.rint(array / quantization["scale"]) + quantization["zero_point"] if quantization else np.rint(array)
        if dtype.kind != "b":
            array = np.clip(array, np.iinfo(dtype.name).min, np.iinfo(dtype.name).max)
    elif array.dtype.kind in "iu" and dtype.kind in "iu" and np.any(array.astype(dtype) != array):
        raise ValueError(f"The input {spec['name']!r} is {dtype}, which cannot hold {array.min()} to {array.max()}.")
    return np.asarray(array, dtype, order="C").reshape(spec["shape"])


def _dequantize(values: NDArray[Any], spec: Json) -> NDArray[Any]:
    if quantization := spec.get("quantization"):
        return np.asarray((values.astype(np.float32) - quantization["zero_point"]) * quantization["scale"], np.float32)
    return values
