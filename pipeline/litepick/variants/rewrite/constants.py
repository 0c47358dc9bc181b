"""Constants. Weights are worked out only when the file is written, so a trial copies none and needs no numpy."""

import math
import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from litepick.tflite.tensor import Quantization, Tensor
from litepick.variants.rewrite.draft import Shape, require

NEW = 2**31  # the index of a tensor that is not in the file yet

_CODES = {
    **{"float32": "f", "float16": "e", "bool": "?"},
    **{"int8": "b", "uint8": "B", "int16": "h", "int32": "i", "int64": "q"},
}


@dataclass(slots=True, eq=False)
class Deferred(Tensor):
    """Its values are `change` of those of `source`."""

    source: Tensor | None = None
    change: Callable[[Any], Any] | None = None


def constant(numbers: Iterable[float], shape: Shape | None = None, dtype: str = "int32") -> Tensor:
    listed = list(numbers)
    data = memoryview(struct.pack(f"<{len(listed)}{_CODES[dtype]}", *listed))
    return Tensor(NEW, "", dtype, (len(listed),) if shape is None else shape, data=data)


def scalar(number: float) -> Tensor:
    return constant([number], (), "float32")


def filled(number: float, shape: Shape, like: Tensor) -> Tensor:
    data = bytes(constant([number], dtype=like.dtype).data or b"") * math.prod(shape)
    return Tensor(NEW, "", like.dtype, shape, quantization=like.quantization, data=memoryview(data))


def from_array(array: Any, quantization: Quantization | None = None) -> Tensor:
    return Tensor(NEW, "", array.dtype.name, array.shape, quantization=quantization, data=memoryview(array.tobytes()))


def derived(
    source: Tensor,
    shape: Shape,
    change: Callable[[Any], Any] | None = None,
    quantization: Quantization | None = None,
    dtype: str | None = None,
) -> Tensor:
    """Without a `change`, the same bytes in another shape."""
    require(is_readable(source))
    if change is None and not isinstance(source, Deferred):
        return Tensor(NEW, source.name, source.dtype, shape, quantization=quantization, data=source.data)
    kind = dtype or source.dtype
    return Deferred(NEW, source.name, kind, shape, (), quantization, memoryview(b""), source=source, change=change)


def is_readable(tensor: Tensor) -> bool:
    """A constant of whole bytes, kept densely in this file."""
    if isinstance(tensor, Deferred):
        return True
    if tensor.data is None or tensor.is_sparse or tensor.dtype not in _CODES:
        return False
    return len(tensor.data) == size_in_bytes(tensor)


def size_in_bytes(tensor: Tensor) -> int:
    require(tensor.dtype in _CODES)
    return tensor.size * struct.calcsize(_CODES[tensor.dtype])


def numbers(tensor: Tensor) -> tuple[Any, ...]:
    """A constant's values, as they are stored."""
    require(is_readable(tensor))
    if isinstance(tensor, Deferred):
        return tuple(values(tensor).ravel().tolist())
    return struct.unpack(f"<{tensor.size}{_CODES[tensor.dtype]}", tensor.data or b"")


def values(tensor: Tensor) -> Any:
    """A constant's array, as it is stored."""
    import numpy as np

    require(is_readable(tensor))
    if not isinstance(tensor, Deferred) or tensor.source is None:
        return np.frombuffer(tensor.data or b"", tensor.dtype).reshape(tensor.shape)
    stored = values(tensor.source)
    return np.asarray(tensor.change(stored) if tensor.change else stored, tensor.dtype).reshape(tensor.shape)
