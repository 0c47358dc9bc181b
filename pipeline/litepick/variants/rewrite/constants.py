"""Makes and reads the constants that rules work with."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from litepick.tflite.tensor import NEW, Quantization, Shape, Tensor, constant_of_numbers
from litepick.variants.rewrite.matching import require

if TYPE_CHECKING:
    from litepick.records.rows import Array

ArrayFunction = Callable[["Array"], "Array"]


@dataclass(slots=True, eq=False)
class DeferredConstant(Tensor):
    """A constant that is computed from another one only when its values are asked for. Its `data` is empty.

    Most trials are thrown away, and this way they copy no weights and need no NumPy.
    """

    source: Tensor = field(kw_only=True)
    change: ArrayFunction | None = field(kw_only=True)

    @property
    def is_dense_constant(self) -> bool:
        return True

    def values(self) -> "Array":
        values = self.source.values()
        changed = self.change(values) if self.change else values
        return changed.reshape(self.shape).astype(self.dtype, copy=False)

    def numbers(self) -> tuple[Any, ...]:
        return tuple(self.values().ravel().tolist())


def scalar(number: float) -> Tensor:
    return constant_of_numbers([number], (), "float32")


def filled(number: float, shape: Shape, like: Tensor) -> Tensor:
    """Returns a constant with this number everywhere, in the type of the float tensor `like`."""
    require(like.dtype.startswith("float") and like.item_size, "the values are not floats")
    data = bytes(constant_of_numbers([number], dtype=like.dtype).data or b"") * math.prod(shape)
    return Tensor(NEW, "", like.dtype, shape, quantization=like.quantization, data=memoryview(data))


def derived(
    source: Tensor,
    shape: Shape,
    change: ArrayFunction | None = None,
    quantization: Quantization | None = None,
    dtype: str | None = None,
) -> Tensor:
    """Returns a constant that holds `change` of the source's values. Without `change` it shares the source's bytes."""
    require_dense_constant(source)
    require(change or math.prod(shape) == source.size, "a constant's size does not fit the node")
    if change is None and not isinstance(source, DeferredConstant):
        return Tensor(NEW, source.name, source.dtype, shape, quantization=quantization, data=source.data)
    return DeferredConstant(
        NEW, source.name, dtype or source.dtype, shape, (), quantization, memoryview(b""), source=source, change=change
    )


def require_dense_constant(tensor: Tensor) -> None:
    require(tensor.is_constant, "an operand that would have to be a constant is computed during inference")
    require(tensor.is_dense_constant, "a constant is sparse, has less than a byte for each value, or is incomplete")


def constant_numbers(tensor: Tensor) -> tuple[Any, ...]:
    """Returns `tensor.numbers()`, or raises `NoMatch` if the tensor is not a dense constant."""
    require_dense_constant(tensor)
    return tensor.numbers()
